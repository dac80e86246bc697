//! `fork`: a child whose parent either goes on or steps aside for it.
//!
//! To step aside, the parent wakes itself and returns `Pending`. Its worker finds the child waiting, queues the
//! parent where a thief can take it, and runs the child. A combinator that delays, repeats or drops the fork's
//! future can therefore only turn work-first into help-first.
//!
//! Model: `continuation_hand_over`.

use crate::raw::hooks::{Context, Start};
use crate::raw::scope::{Region, RegionId};
use crate::raw::task::{Detached, Poller, Ran, Runnable, Unstarted};
use crate::raw::worker::{Ambient, First, Seat, note_yield};
use std::marker::PhantomData;
use std::task::{Poll, Waker};

impl Seat {
    /// Starts `child`, a task of the ambient scope. `Pending` asks the parent to step aside.
    #[inline(always)]
    fn fork(&self, here: &Ambient, child: Runnable) -> Poll<()> {
        let counters = &self.lane.counters;
        if self.fork_rule.in_place && here.own_for_inline().is_some() {
            counters.work_first.bump();
            // SAFETY: its scope is the ambient one.
            return match unsafe { child.run_apart(here, self.own(), Poller::Anybody) } {
                Ran::Again(child) => self.after_child_stepped_aside(child),
                Ran::Done | Ran::Gone | Ran::Suspended => Poll::Ready(()),
            };
        }
        match self.choose_first() {
            First::Parent => {
                counters.help_first.bump();
                self.own().push(child);
                Poll::Ready(())
            }
            first => self.step_aside(child, first),
        }
    }

    #[inline(never)]
    fn step_aside(&self, child: Runnable, first: First) -> Poll<()> {
        self.lane.counters.work_first.bump();
        if first == First::AllChildren {
            note_yield();
            self.push(child);
        } else {
            if let Some(earlier) = self.finish_fork() {
                self.push(earlier);
            }
            self.lane.set_forked(child);
        }
        Poll::Pending
    }

    /// A child that ran in place has yielded, or stepped aside for a child of its own. In that case its
    /// parent must too, or it would overtake them both.
    #[cold]
    fn after_child_stepped_aside(&self, child: Runnable) -> Poll<()> {
        if self.lane.has_forked() {
            self.unwound.borrow_mut().push(child);
            return Poll::Pending;
        }
        Ambient::get().requeue_inline(child);
        Poll::Ready(())
    }
}

/// Holds the child on the heap, which is why recursion through it needs no box.
pub(crate) struct RawFork<F> {
    /// `None` once the child has started.
    frame: Option<Unstarted<Detached<F>>>,
    region: RegionId,
    _invariant: PhantomData<fn(F) -> F>,
}

// SAFETY: `new` demands a `Send` future.
unsafe impl<F> Send for RawFork<F> {}
// SAFETY: a shared reference reaches nothing.
unsafe impl<F> Sync for RawFork<F> {}

impl<F: Future<Output = ()>> RawFork<F> {
    #[inline(always)]
    pub(crate) fn new<'env>(region: Region<'env>, child: F) -> Self
    where
        F: Send + 'env,
    {
        RawFork { frame: Some(Unstarted::new(child)), region: region.id, _invariant: PhantomData }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<()> {
        let Some(frame) = self.frame.take() else { return Poll::Ready(()) };
        let here = Ambient::get();
        let scope = self.region.scope_for(here, "fork");
        let context = Context::for_child(here, Start::Fork);
        // SAFETY: `new` checked `Send` and the lifetime, and the ambient scope lies in that region (R2).
        let child = unsafe { Detached::start(frame, here, scope, context) };
        let Some(seat) = here.seat() else {
            here.push_new(child);
            return Poll::Ready(());
        };
        let polled = seat.fork(here, child);
        if polled.is_pending() {
            waker.wake_by_ref();
        }
        polled
    }
}
