//! Checkpoints: where an `.await` that need not wait suspends all the same.
//!
//! A task is cancelled, and lets others run, only when it suspends. So each of our futures passes a checkpoint if
//! it could be ready at once. That is one load, of the flag by which the timer asks a worker to give way.
//!
//! Call [`checkpoint`] only where the future is about to be ready, or through a [`Checkpoint`] on its first poll.
//! A future that asked on every poll might never get as far as those inside it.

use super::scope::is_cancelled;
use super::worker::{Current, note_yield};
use crate::primitives::CORE_LOOM;
use crate::primitives::explorer::{self, Step};
use std::cell::Cell;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

/// A task that is asked to give way first goes on for this many checkpoints, or for `GRACE_TIME` if that is less.
/// Most suspend or end by themselves before then, and so run in an order that no tick changes.
const GRACE: u32 = 64;
const GRACE_TIME: Duration = Duration::from_millis(1);

/// After the grace this many checkpoints suspend, so that every arm of a `select` does. If the task has still not
/// returned to its worker, another executor's `block_on` is in the way, and the grace starts again.
const REFUSALS: u32 = 64;

/// No timer asks a thread that is not a worker, and nothing says when it has given way. So there the last few of
/// every so many checkpoints suspend.
const PERIOD_WITHOUT_WORKER: u32 = 512;
const REFUSALS_WITHOUT_WORKER: u32 = 4;

thread_local! {
    /// The checkpoints that this thread has passed since it was asked to give way.
    static PASSED: Cell<u32> = const { Cell::new(0) };
    static GRACE_BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// The worker has given way, so the next request starts a new grace.
#[inline]
pub(super) fn note_gave_way() {
    PASSED.set(0);
}

/// Whether the running task is to suspend here. If so, the caller must wake it. This does not unwind.
#[inline(always)]
#[cfg_attr(any(feature = "testing", all(feature = "loom", any(loom, serrano_loom))), track_caller)]
pub(super) fn must_suspend(waker: &Waker) -> bool {
    !CORE_LOOM && Current::get().local().is_none_or(|local| local.must_give_way()) && decide(waker)
}

#[cold]
#[inline(never)]
#[cfg_attr(any(feature = "testing", all(feature = "loom", any(loom, serrano_loom))), track_caller)]
fn decide(waker: &Waker) -> bool {
    // A waker with no data is as a rule a no-op, as in `now_or_never`. Its caller would take `Pending` for an answer.
    if waker.data().is_null() {
        return false;
    }
    if explorer::is_exploring() {
        return explorer::ask(Step::Checkpoint { is_cancelled: is_cancelled(), site: Location::caller() });
    }
    let passed = PASSED.get();
    let (must_suspend, next) = if Current::get().local().is_none() {
        (passed >= PERIOD_WITHOUT_WORKER - REFUSALS_WITHOUT_WORKER, (passed + 1) % PERIOD_WITHOUT_WORKER)
    } else if passed == 0 && is_cancelled() {
        (true, GRACE)
    } else if passed == 0 || passed >= GRACE + REFUSALS {
        GRACE_BEGAN.set(Some(Instant::now()));
        (false, 1)
    } else if passed >= GRACE || GRACE_BEGAN.get().is_some_and(|began| began.elapsed() >= GRACE_TIME) {
        (true, passed.max(GRACE) + 1)
    } else {
        (false, passed + 1)
    };
    PASSED.set(next);
    if must_suspend {
        // As an urgent task it would make the next worker give way, and that one this one, without end.
        note_yield();
    }
    must_suspend
}

/// `Pending`, with the task woken, if it is to give way or be cancelled here.
#[inline(always)]
#[cfg_attr(any(feature = "testing", all(feature = "loom", any(loom, serrano_loom))), track_caller)]
pub(crate) fn checkpoint(waker: &Waker) -> Poll<()> {
    if must_suspend(waker) {
        waker.wake_by_ref();
        return Poll::Pending;
    }
    Poll::Ready(())
}

/// A [`checkpoint`] at the first poll only.
#[derive(Default)]
pub(crate) struct Checkpoint {
    is_passed: bool,
}

impl Checkpoint {
    #[inline(always)]
    #[cfg_attr(any(feature = "testing", all(feature = "loom", any(loom, serrano_loom))), track_caller)]
    pub(crate) fn poll_once(&mut self, waker: &Waker) -> Poll<()> {
        if std::mem::replace(&mut self.is_passed, true) {
            return Poll::Ready(());
        }
        explorer::tell(Step::Once);
        checkpoint(waker)
    }
}

impl Future for Checkpoint {
    type Output = ();

    #[inline(always)]
    #[cfg_attr(any(feature = "testing", all(feature = "loom", any(loom, serrano_loom))), track_caller)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.poll_once(cx.waker())
    }
}
