//! Parallelism within a poll: how long the poll lasts, how it gives way, and what its helpers take along.
//!
//! A future whose work other threads share only during its `poll` may borrow anything. It keeps a [`Slices`], and each
//! poll [begins](Slices::begin) a [`Slice`]. Once that [is over](Slice::is_over), the future stops handing work out,
//! waits for what is running, and [gives way](Slice::give_way).

use super::pace::now;
use crate::primitives::explorer;
use crate::raw::observe::is_a_tasks_own;
use crate::raw::{self, is_cancelled, worker_index};
use std::cell::Cell;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

const SLICE: Duration = Duration::from_millis(1);

/// While nothing is seen to want a worker, its slices double this often. They must still end: the other arm of a
/// `select` may not have been polled yet, and a task further up the stack may have been woken.
const DOUBLINGS: u32 = 4;

/// Waiting for the slowest leaf at the end of a slice idles the other workers. So each wait is earned by this many
/// times as much running, or by more if nothing wants the thread.
const RUNNING_PER_WAIT: u32 = 10;
const RUNNING_PER_NEEDLESS_WAIT: u32 = 100;

/// This much waiting is free, so that a helper that has lost its core for a moment does not lengthen the next slice.
const FREE_WAIT: Duration = Duration::from_millis(3);

/// While a task keeps waking itself, tokio looks at its timers and sockets only once in 61 polls. So after a slice on
/// another executor's thread, our futures there pass that many polls without working.
const IDLE_POLLS: u32 = 61;

/// Idle polls take some microseconds in all. If they take longer than this, the executor is doing other things anyway.
const IDLE_TIME: Duration = Duration::from_micros(if cfg!(debug_assertions) { 400 } else { 40 });

thread_local! {
    /// On another executor's thread: how long polls have worked since one of them gave way, and when that was.
    static WORKED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static GAVE_WAY: Cell<Option<Instant>> = const { Cell::new(None) };
    /// The idle polls that are left since then, and how many slices have ended on this thread.
    static IDLE_LEFT: Cell<u32> = const { Cell::new(0) };
    static ENDED: Cell<u32> = const { Cell::new(0) };
}

/// What a future keeps from one poll to the next.
#[derive(Default)]
pub(crate) struct Slices {
    ended: u32,
    /// How long the last slice waited for its slowest leaf.
    last_wait: Duration,
    /// The running that earlier waits have not been earned by yet.
    debt: Duration,
}

/// One poll.
pub(crate) struct Slice<'a> {
    slices: &'a mut Slices,
    waker: &'a Waker,
    is_on_worker: bool,
    /// On a worker it is the first time that is given to `is_over`, so a short poll reads no clock.
    began: Option<Instant>,
}

impl Slices {
    /// `Pending`, with the task woken, if this poll is to do no work.
    #[inline]
    pub(crate) fn begin<'a>(&'a mut self, waker: &'a Waker) -> Poll<Slice<'a>> {
        if worker_index().is_none() && !explorer::is_exploring() {
            return self.begin_outside(waker);
        }
        if self.ended == 0 && raw::checkpoint(waker).is_pending() {
            self.ended = 1;
            return Poll::Pending;
        }
        Poll::Ready(Slice { slices: self, waker, is_on_worker: true, began: None })
    }

    fn begin_outside<'a>(&'a mut self, waker: &'a Waker) -> Poll<Slice<'a>> {
        let began = now();
        let is_idle_time = GAVE_WAY.get().zip(began).is_some_and(|(then, now)| now < then + IDLE_TIME);
        if self.ended > 0 && IDLE_LEFT.get() > 0 && is_idle_time {
            IDLE_LEFT.set(IDLE_LEFT.get() - 1);
            waker.wake_by_ref();
            return Poll::Pending;
        }
        let slice = Slice { slices: self, waker, is_on_worker: false, began };
        // Many short loops in a row give way like one long one. The last of them does so only once, to be sure to run.
        if slice.slices.ended == 0 && WORKED.get() >= SLICE {
            slice.give_way();
            return Poll::Pending;
        }
        Poll::Ready(slice)
    }
}

impl<'a> Slice<'a> {
    /// Whether its future has given way at most once.
    pub(super) fn is_early(&self) -> bool {
        self.slices.ended <= 1
    }

    pub(super) fn waker(&self) -> &'a Waker {
        self.waker
    }

    /// For the polling thread.
    pub(crate) fn is_over(&mut self, now: Instant) -> bool {
        let age = now.saturating_duration_since(*self.began.get_or_insert(now));
        if age < SLICE {
            return false;
        }
        if self.is_cancelled() {
            return true;
        }
        if now < self.earliest_end(now) {
            return false;
        }
        let Slices { ended, last_wait, .. } = *self.slices;
        let longest = (SLICE * (1 << ended.min(DOUBLINGS))).max(last_wait * RUNNING_PER_NEEDLESS_WAIT);
        !self.is_on_worker
            || !is_a_tasks_own(self.waker)
            || age >= longest
            || raw::is_worker_wanted(self.waker)
    }

    /// For the polling thread: whether its task is to be destroyed, which ends the slice at once.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.is_on_worker && is_cancelled()
    }

    /// When a slice on another executor's thread is over.
    pub(crate) fn earliest_end(&mut self, now: Instant) -> Instant {
        *self.began.get_or_insert(now)
            + SLICE.max(self.slices.debt.saturating_sub(FREE_WAIT * RUNNING_PER_WAIT))
    }

    /// How long to wait for running leaves before going on instead, since one of them may take far longer than the
    /// rest of the work. It doubles with each such try.
    pub(crate) fn patience(&self) -> Option<Duration> {
        (!self.is_cancelled()).then(|| FREE_WAIT.max(2 * self.slices.last_wait))
    }

    /// Follows such a wait, whether it succeeded or not.
    pub(crate) fn note_wait(&mut self, from: Instant, to: Instant) {
        let ran =
            self.began.replace(to).map_or(Duration::ZERO, |began| from.saturating_duration_since(began));
        self.slices.last_wait = to.saturating_duration_since(from);
        self.slices.debt = self.slices.debt.saturating_sub(ran) + self.slices.last_wait * RUNNING_PER_WAIT;
    }

    /// Ends a poll that has work left, and wakes its task. The caller returns `Pending`.
    #[cold]
    pub(crate) fn give_way(mut self) {
        self.slices.ended = self.slices.ended.saturating_add(1);
        if self.is_on_worker {
            return raw::wake_behind_others(self.waker);
        }
        // Futures that share a thread pass the idle polls in turn. With a fixed number, the same one could always be next.
        ENDED.set(ENDED.get().wrapping_add(1));
        IDLE_LEFT.set(IDLE_POLLS + (ENDED.get().wrapping_mul(0x9e37_79b9) >> 28));
        self.began = None;
        WORKED.set(Duration::ZERO);
        GAVE_WAY.set(now());
        self.waker.wake_by_ref();
    }
}

impl Drop for Slice<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_on_worker
            && let Some(began) = self.began
        {
            WORKED.set(WORKED.get() + began.elapsed());
        }
    }
}

/// The caller's tokio runtime, for its helpers to enter. Task-locals and the span follow any `sync` call by themselves.
pub(crate) struct TokioContext {
    #[cfg(feature = "tokio")]
    handle: Option<tokio::runtime::Handle>,
}

impl TokioContext {
    #[inline]
    pub(crate) fn current() -> TokioContext {
        TokioContext {
            #[cfg(feature = "tokio")]
            handle: tokio::runtime::Handle::try_current().ok(),
        }
    }

    #[inline]
    pub(crate) fn around<R>(&self, code: impl FnOnce() -> R) -> R {
        #[cfg(feature = "tokio")]
        let _entered = self.handle.as_ref().map(tokio::runtime::Handle::enter);
        code()
    }
}
