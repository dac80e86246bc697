//! A task's state word: its flags and its reference count. Each transition returns the caller's next duty.

use crate::primitives::atomic::{AtomicUsize, Ordering::*};

/// Queued, running or done, so a wake must not queue it.
const ACTIVE: usize = 1;
/// Woken while it was queued or running, and not polled since.
const NOTIFIED: usize = 1 << 1;
/// The future is gone, and the outcome is in its place.
const DONE: usize = 1 << 2;
/// With `DONE`: the outcome is not a value.
const STOPPED: usize = 1 << 3;
/// Its join no longer wants it. Other tasks are cancelled through their scope.
const CANCEL: usize = 1 << 4;
/// A handle exists.
const HANDLE: usize = 1 << 5;
/// The joiner's slot holds a waker.
const JOINER: usize = 1 << 6;
/// The future given to `run` or `submit`.
const ROOT: usize = 1 << 7;
const REFERENCE: usize = 1 << 8;

/// A value of the state word: the flags above in its low byte, and the number of references in the rest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::raw) struct Snapshot(usize);

impl Snapshot {
    /// New, with no handle.
    pub(in crate::raw) const DETACHED: Snapshot = Snapshot(ACTIVE | REFERENCE);
    /// New, with a handle.
    pub(in crate::raw) const JOINABLE: Snapshot = Snapshot(ACTIVE | HANDLE | (2 * REFERENCE));
    pub(in crate::raw) const ROOT: Snapshot = Snapshot(Snapshot::JOINABLE.0 | ROOT);

    /// Done, with the handle's reference as the only one left.
    #[inline(always)]
    pub(in crate::raw) const fn settled(stopped: bool) -> Snapshot {
        Snapshot(ACTIVE | DONE | HANDLE | REFERENCE | if stopped { STOPPED } else { 0 })
    }

    #[inline(always)]
    pub(super) fn is_notified(self) -> bool {
        self.0 & NOTIFIED != 0
    }

    /// Whether a poll can begin without `begin_poll`, and is not cancelled by its join.
    #[inline(always)]
    pub(super) fn is_undisturbed(self) -> bool {
        self.0 & (NOTIFIED | CANCEL) == 0
    }

    #[inline(always)]
    pub(in crate::raw) fn is_done(self) -> bool {
        self.0 & DONE != 0
    }

    #[inline(always)]
    pub(in crate::raw) fn is_stopped(self) -> bool {
        self.0 & STOPPED != 0
    }

    #[inline(always)]
    pub(in crate::raw) fn is_cancelled(self) -> bool {
        self.0 & CANCEL != 0
    }

    #[inline(always)]
    pub(super) fn has_handle(self) -> bool {
        self.0 & HANDLE != 0
    }

    #[inline(always)]
    pub(super) fn has_joiner(self) -> bool {
        self.0 & JOINER != 0
    }

    #[inline(always)]
    pub(in crate::raw) fn is_root(self) -> bool {
        self.0 & ROOT != 0
    }

    /// How many wakers a suspended task has: its references, less the scheduler's and the handle's (T1). `None` if
    /// it is not suspended.
    pub(super) fn idle_wakers(self) -> Option<usize> {
        (self.0 & ACTIVE == 0).then(|| self.0 / REFERENCE - 1 - usize::from(self.has_handle()))
    }
}

/// What is left to do for a waker that was used up.
#[must_use]
pub(in crate::raw) enum Woken {
    /// It won the right to run the task. The scheduler's reference remains.
    ToQueue,
    /// It had the last reference to a task that is done.
    ToFree,
    /// Nothing: the task was already queued, running or done.
    Already,
}

pub(in crate::raw) struct State(AtomicUsize);

impl State {
    #[inline(always)]
    pub(in crate::raw) fn new(initial: Snapshot) -> State {
        State(AtomicUsize::new(initial.0))
    }

    #[inline(always)]
    pub(in crate::raw) fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    /// Overwrites a state that no other thread can reach.
    #[inline(always)]
    pub(super) fn set_unshared(&self, state: Snapshot) {
        self.0.store(state.0, Relaxed);
    }

    /// Consumes any wake so far, and acquires what its sender wrote. A later one leaves `NOTIFIED` set.
    #[inline(always)]
    pub(super) fn begin_poll(&self) -> Snapshot {
        let state = self.load();
        if state.is_notified() { Snapshot(self.0.fetch_and(!NOTIFIED, AcqRel)) } else { state }
    }

    /// Gives up the right to run, unless a wake came during the poll: then the caller must queue the task.
    #[must_use]
    pub(super) fn try_suspend(&self) -> bool {
        self.0
            .fetch_update(AcqRel, Acquire, |state| (state & NOTIFIED == 0).then_some(state & !ACTIVE))
            .is_ok()
    }

    /// Whether the caller has won the right to run, and so must queue the task.
    #[must_use]
    pub(in crate::raw) fn wake(&self) -> bool {
        self.wake_less(0) & ACTIVE == 0
    }

    /// Like `wake`, and gives up the waker's reference in the same step.
    pub(super) fn wake_and_let_go(&self) -> Woken {
        match self.wake_less(REFERENCE) {
            before if before & ACTIVE == 0 => Woken::ToQueue,
            before if before < 2 * REFERENCE => Woken::ToFree,
            _ => Woken::Already,
        }
    }

    /// Sets `ACTIVE` on a suspended task and `NOTIFIED` on any other, subtracts `references` (a multiple of
    /// `REFERENCE`), and returns the state before.
    ///
    /// It writes even if no flag changes. That releases what the caller wrote before the wake to the task's next
    /// poll.
    fn wake_less(&self, references: usize) -> usize {
        let woken = |state: usize| state | if state & ACTIVE == 0 { ACTIVE } else { NOTIFIED };
        let (Ok(before) | Err(before)) =
            self.0.fetch_update(AcqRel, Relaxed, |state| Some(woken(state) - references));
        before
    }

    /// Like `wake`, and the task's next turn drops its future instead of polling it.
    #[must_use]
    pub(in crate::raw) fn cancel(&self) -> bool {
        self.0.fetch_or(ACTIVE | NOTIFIED | CANCEL, AcqRel) & ACTIVE == 0
    }

    /// Publishes the outcome. The state before says who takes it, and whether to wake a joiner.
    #[must_use]
    pub(super) fn complete(&self, stopped: bool) -> Snapshot {
        Snapshot(self.0.fetch_or(if stopped { DONE | STOPPED } else { DONE }, AcqRel))
    }

    /// Publishes the joiner's waker. If the task was done before, the waker is still the handle's.
    #[must_use]
    pub(super) fn set_joiner(&self) -> Snapshot {
        Snapshot(self.0.fetch_or(JOINER, AcqRel))
    }

    /// Takes the joiner's waker back. If the task was done before, it is already gone.
    #[must_use]
    pub(super) fn unset_joiner(&self) -> Snapshot {
        Snapshot(self.0.fetch_and(!JOINER, AcqRel))
    }

    /// Says that nobody will take the outcome. If the task was done before, the caller must.
    #[must_use]
    pub(super) fn unset_handle(&self) -> Snapshot {
        Snapshot(self.0.fetch_and(!(HANDLE | JOINER), AcqRel))
    }

    pub(in crate::raw) fn add_reference(&self) {
        // As for `Arc`: leaked wakers must not wrap the count around.
        if self.0.fetch_add(REFERENCE, Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
    }

    /// Whether that was the last one, so that the caller must free the frame.
    #[must_use]
    #[inline(always)]
    pub(super) fn drop_reference(&self) -> bool {
        // A sole owner need not write: nobody else could add a reference.
        self.load().0 < 2 * REFERENCE || self.0.fetch_sub(REFERENCE, AcqRel) < 2 * REFERENCE
    }
}
