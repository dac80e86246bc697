//! Running a task once, and what follows: suspension, completion or another turn.
//!
//! Models: `wake_against_suspend`, `handle_against_completion`.

use super::ambient::{Ambient, EnclosingJoins};
use super::context::{Context, Switch};
use super::failure::contain;
use super::frame::{Berth, Step, Task};
use super::own::Own;
use super::region::JobId;
use super::state::Snapshot;
use super::{Arrival, PoolId};

/// The right to run a task (T2), and the duty: a task that is never run keeps its finish open.
#[must_use]
pub(crate) struct Runnable(Task);

// SAFETY: only `Send` futures with `Send` outputs become tasks.
unsafe impl Send for Runnable {}

/// Tells unfinished tasks apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TaskId(usize);

impl TaskId {
    /// What its wakers point to.
    #[allow(dead_code, reason = "only `serrano::model` asks")]
    pub(crate) fn address(self) -> usize {
        self.0
    }
}

/// Where a task stands after a poll.
#[must_use]
pub(super) enum Ran {
    Done,
    Suspended,
    /// It was woken during the poll, so the caller must queue it.
    Again(Runnable),
}

/// Who polls a task, which says whether its handle can be in use meanwhile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Poller {
    Anybody,
    ItsHandle,
}

impl Runnable {
    /// # Safety
    /// The caller has the right to run `task`, and passes it on.
    #[inline(always)]
    pub(super) unsafe fn new(task: Task) -> Runnable {
        Runnable(task)
    }

    #[inline(always)]
    pub(super) fn task(&self) -> Task {
        self.0
    }

    pub(crate) fn id(&self) -> TaskId {
        TaskId(self.0.0.addr().get())
    }

    pub(crate) fn job(&self) -> JobId {
        self.0.scope.realm().job
    }

    #[allow(dead_code, reason = "only `serrano::model` asks")]
    pub(crate) fn context(&self) -> Option<Context> {
        // SAFETY: by T2 nobody else changes it.
        unsafe { (*self.0.context.get()).clone() }
    }

    /// Polls the task once.
    ///
    /// # Safety
    /// Its scope is the ambient one. `ItsHandle` means that the caller has exclusive use of the handle.
    #[inline(always)]
    pub(super) unsafe fn run(self, here: &Ambient, poller: Poller) -> Ran {
        let task = self.0;
        // SAFETY: by T2 the context and the future are ours.
        let step = unsafe {
            if (*task.context.get()).is_none() && here.context.get().is_none() {
                (task.vtable.poll)(task, true)
            } else {
                poll_in_context(task)
            }
        };
        match step {
            Step::Freed => {}
            Step::Pending => return self.suspend(here),
            _ if poller == Poller::ItsHandle
                && task.state.load() == Snapshot::JOINABLE
                && task.berth.get().key == Berth::UNLISTED =>
            {
                // Without a waker or a list, only we and the handle know of the task, and we have both.
                task.state.set_unshared(Snapshot::settled(step == Step::Stopped));
            }
            _ => self.complete(step == Step::Stopped),
        }
        here.return_unit();
        Ran::Done
    }

    /// Like `run`, for a task that is polled inside other code but is no part of it.
    ///
    /// # Safety
    /// As for `run`.
    #[inline(always)]
    pub(super) unsafe fn run_apart(self, here: &Ambient, lane: Own<'_>, poller: Poller) -> Ran {
        let own = EnclosingJoins { task: Some(self.0), from_depth: lane.depth() };
        let outer = here.enclosing_joins.replace(own);
        // SAFETY: passed on.
        let ran = unsafe { self.run(here, poller) };
        here.enclosing_joins.set(outer);
        ran
    }

    #[inline(never)]
    fn suspend(self, here: &Ambient) -> Ran {
        let task = self.0;
        if task.state.load().is_notified() {
            return Ran::Again(self);
        }
        let mut berth = task.berth.get();
        if berth.key == Berth::UNLISTED {
            berth = task.scope.list_task(task, here.seat().map_or(0, |seat| seat.index));
        }
        task.berth.set(Berth { place: here.place.get() as u16, ..berth });
        task.contents.write();
        // A cancellation that came before the listing did not see the task.
        if task.scope.is_cancelled() || !task.state.try_suspend() {
            return Ran::Again(self);
        }
        if let Some(seat) = here.seat() {
            seat.lane.counters.suspensions.bump();
        }
        Ran::Suspended
    }

    /// Publishes the end of a task that others may know of.
    #[inline(never)]
    fn complete(self, stopped: bool) {
        let task = self.0;
        let berth = task.berth.get();
        if berth.key != Berth::UNLISTED {
            task.scope.unlist_task(berth);
        }
        let before = task.state.complete(stopped);
        if !before.has_handle() {
            // SAFETY: T3.
            unsafe { discard(task) };
        } else if before.has_joiner() {
            // SAFETY: T4. Only a `Joinable` has a handle.
            let joiner = unsafe { task.joiner().read() };
            contain(|| joiner.wake());
        }
        // SAFETY: this is the scheduler's reference.
        unsafe { task.drop_reference() };
    }

    /// Queues a task that was suspended.
    #[inline]
    pub(super) fn resume(self) {
        self.resume_as(false);
    }

    /// Like `resume`, ahead of work that the cancellation may be about to end.
    pub(super) fn resume_to_cancel(self) {
        self.resume_as(true);
    }

    fn resume_as(self, urgent: bool) {
        let task = self.0;
        task.contents.read();
        let place = task.berth.get().place as usize;
        match Ambient::get().seat() {
            Some(seat) if seat.place == place && seat.pool == PoolId::of(task.scope.scheduler()) => {
                seat.push_woken(self, urgent);
            }
            _ => {
                // Once queued, the task may end and take the last other reference to its pool along.
                let scheduler = task.scope.realm().share_scheduler();
                scheduler.schedule(self, place, Arrival::Woken { urgent: true });
            }
        }
    }
}

/// # Safety
/// The caller has the right to run the task.
#[cold]
#[inline(never)]
unsafe fn poll_in_context(task: Task) -> Step {
    // SAFETY: by T2 the context is ours until the task is suspended or complete, which comes after this.
    let context = unsafe { &*task.context.get() }.as_ref();
    let _switch = Switch::to(context);
    // SAFETY: passed on.
    let step = unsafe { (task.vtable.poll)(task, false) };
    if let Some(context) = context.filter(|_| step != Step::Pending) {
        context.end();
    }
    step
}

/// Disposes of an outcome that nobody will read, and of the context that goes with it.
///
/// # Safety
/// The caller owns the outcome (T3).
pub(super) unsafe fn discard(task: Task) {
    // SAFETY: passed on.
    let (context, discard_outcome) = unsafe { (task.take_context(), || (task.vtable.discard_outcome)(task)) };
    // The value's destructor sees its own task's context, whoever happens to run it.
    Context::overlay_with(context.as_ref(), discard_outcome);
    if let Some(context) = context {
        context.discard();
    }
}
