//! The future of a finish. Its body is polled in place; its scope lives on the heap.
//!
//! A finish has a scope only while it is being polled or has live tasks. If they all end while the body is
//! suspended, the scope closes, and the next poll opens another under whatever is current then.
//!
//! The common case is one poll: open a scope, run the body to its end, run the tasks that it queued, and free the
//! scope. Otherwise the future keeps a `ScopeOwner`, through which it is woken when the scope drains or is
//! cancelled.

use super::no_pool::NoPool;
use crate::primitives::explorer::{self, Step};
use crate::raw::DefaultPool;
use crate::raw::checkpoint::must_suspend;
use crate::raw::observe::{FinishWatch, Origin};
use crate::raw::scope::{EnteredScope, Outcome, ScopeOwner, Stop, catch_poll, contain, is_still_raising};
use crate::raw::task::is_already_woken;
use crate::raw::worker::Current;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

/// Its fields are dropped by hand, so that dropping a spent one is a single comparison.
pub(crate) struct RawFinish<F: Future, P: DefaultPool> {
    stage: Stage<F>,
    owner: ManuallyDrop<Option<ScopeOwner>>,
    phase: Phase,
    watch: FinishWatch,
    _pool: PhantomData<fn() -> P>,
}

/// `repr(C)` puts both fields at its start, so a pointer to it is a pointer to either.
#[repr(C)]
union Stage<F: Future> {
    /// Pinned whenever the finish is.
    body: ManuallyDrop<F>,
    /// `None` if the body panicked or was cancelled.
    output: ManuallyDrop<Option<F::Output>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The stage holds the body, and `owner` is `None`.
    Unpolled,
    /// The stage holds the body, whose destructors may expect a finish around them.
    Suspended,
    /// The stage holds the output, and `owner` is `Some`.
    Draining,
    /// The stage is empty, and `owner` is `None`.
    Spent,
    /// Like `Spent`, and every poll says again that it was cancelled: its task may be polled on for a while.
    Cancelled,
}

impl<F: Future, P: DefaultPool> RawFinish<F, P> {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn new(body: F) -> Self {
        let stage = Stage { body: ManuallyDrop::new(body) };
        RawFinish {
            stage,
            owner: ManuallyDrop::new(None),
            phase: Phase::Unpolled,
            watch: FinishWatch::new(Origin::of_caller()),
            _pool: PhantomData,
        }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome<F::Output>> {
        // SAFETY: the body is never moved: it is polled and dropped where it is.
        let this = unsafe { self.get_unchecked_mut() };
        let poll_guard = this.watch.enter(Some(P::scheduler));
        let polled = RawFinish::poll_scope(this, cx);
        match poll_guard {
            Some(poll_guard) if polled.is_ready() => this.watch.end(poll_guard),
            Some(poll_guard) => {
                poll_guard.suspend(this.owner.as_ref(), this.phase == Phase::Suspended, cx.waker())
            }
            None => {}
        }
        polled
    }

    /// One poll, apart from what observers hear. Nothing may unwind while the scope is entered.
    #[inline(always)]
    #[track_caller]
    fn poll_scope(this: &mut Self, cx: &mut Context<'_>) -> Poll<Outcome<F::Output>> {
        let current = Current::get();
        let (entered, is_cancelled) = match (this.phase, current.scope.get()) {
            (Phase::Unpolled, Some(parent)) => (EnteredScope::open(current, parent), false),
            (Phase::Draining | Phase::Spent | Phase::Cancelled, _) => return this.poll_drained(cx.waker()),
            _ => {
                let entered = EnteredScope::resume(&mut this.owner, P::scheduler).in_registers();
                let is_cancelled = entered.scope.is_cancelled();
                (entered, is_cancelled)
            }
        };
        let (scope, body): (_, *mut F) = (entered.scope, (&raw mut this.stage).cast());
        let (mut output, mut has_panicked) = (None, false);
        // The body of a cancelled finish is not polled again, only dropped.
        if !is_cancelled {
            // SAFETY: in these phases the stage holds the body.
            match catch_poll(|| unsafe { Pin::new_unchecked(&mut *body) }.poll(cx), Poll::is_pending) {
                Ok(Poll::Ready(value)) => output = Some(value),
                Ok(Poll::Pending) if scope.is_cancelled() => {}
                Ok(Poll::Pending) => {
                    this.phase = Phase::Suspended;
                    suspend(entered.in_registers(), &mut this.owner, cx.waker());
                    return Poll::Pending;
                }
                Err(failure) => {
                    has_panicked = true;
                    scope.fail(failure);
                }
            }
        }
        if explorer::is_exploring() && output.is_none() && !has_panicked {
            explorer::tell(Step::Struck);
        }
        // The body is dropped inside the scope, so that what its destructors spawn is waited for too.
        // SAFETY: the stage holds the body, and nothing unwinds before the phase says that it is gone.
        contain(|| unsafe { body.drop_in_place() });

        // Helping gives way between tasks, so only a finish that has none left needs a checkpoint.
        let (is_alone, gives_way) = if entered.is_alone() {
            explorer::tell(Step::Once);
            let gives_way = must_suspend(cx.waker());
            (!gives_way, gives_way)
        } else {
            (entered.help_with_tasks(), false)
        };
        if is_alone && this.owner.is_none() && scope.trailer().is_none() {
            // SAFETY: with no owner, this poll opened the scope. It was found alone, and it has no trailer.
            unsafe { entered.close() };
            this.phase = Phase::Spent;
            return Poll::Ready(output.ok_or(Stop::Cancelled));
        }
        // Some task was stolen or is suspended, or the scope has a trailer and so may have failed.
        this.stage.output = ManuallyDrop::new(output);
        this.phase = Phase::Draining;
        entered.in_registers().leave_to_drain(&mut this.owner);
        if gives_way {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        this.poll_drained(cx.waker())
    }

    #[inline(never)]
    #[track_caller]
    fn poll_drained(&mut self, waker: &Waker) -> Poll<Outcome<F::Output>> {
        if self.phase == Phase::Cancelled {
            return Poll::Ready(Err(Stop::Cancelled));
        }
        if self.phase == Phase::Spent && is_still_raising(waker) {
            return Poll::Pending;
        }
        assert!(
            self.phase == Phase::Draining,
            "a finish was polled again after it gave its result; await it once"
        );
        let ended = ready!(ScopeOwner::poll_drained(&mut self.owner, waker));
        self.phase = if matches!(ended, Err(Stop::Cancelled)) { Phase::Cancelled } else { Phase::Spent };
        // SAFETY: the stage held the output, and the phase now says that it is empty.
        let output = unsafe { ManuallyDrop::take(&mut self.stage.output) };
        Poll::Ready(match ended {
            Ok(()) => output.ok_or(Stop::Cancelled),
            Err(stop) => {
                contain(|| drop(output));
                Err(stop)
            }
        })
    }

    /// Drops a finish that has not given its result. Its tasks are cancelled but not waited for: the scope holds
    /// its parent open until they are gone (S2).
    #[cold]
    #[inline(never)]
    fn abandon(&mut self) {
        let mut owner = self.owner.take();
        // SAFETY: the phase says what the stage holds, and the finish is not used again.
        unsafe {
            match self.phase {
                Phase::Unpolled => ManuallyDrop::drop(&mut self.stage.body),
                Phase::Suspended => {
                    // The body is pinned, so nothing may unwind before it has been dropped.
                    let entered = EnteredScope::resume(&mut owner, NoPool::scheduler);
                    entered.scope.cancel();
                    contain(|| ManuallyDrop::drop(&mut self.stage.body));
                    entered.leave(&mut owner);
                }
                Phase::Draining => {
                    drop(owner);
                    ManuallyDrop::drop(&mut self.stage.output);
                }
                Phase::Spent | Phase::Cancelled => {}
            }
        }
    }
}

impl<F: Future, P: DefaultPool> Drop for RawFinish<F, P> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.phase != Phase::Spent {
            self.abandon();
        }
    }
}

/// Leaves the scope of a body that returned `Pending`.
#[inline(never)]
fn suspend(entered: EnteredScope, owner: &mut Option<ScopeOwner>, waker: &Waker) {
    if owner.is_none() && entered.is_alone() && entered.scope.trailer().is_none() {
        // SAFETY: with no owner, this poll opened the scope, which is alone and has no trailer.
        return unsafe { entered.close() };
    }
    // After a fork or a yield the next poll is near, and finds any cancellation by itself.
    if !is_already_woken(waker) {
        ScopeOwner::watch_for_cancellation(entered.scope, waker);
    }
    entered.leave(owner);
}
