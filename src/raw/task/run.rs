//! Running a task once, and what follows: suspension, completion or another turn.
//!
//! Models: `wake_against_suspend`, `handle_against_completion`.

use super::header::{Delivery, ListKey, Polled, Task};
use super::state::Snapshot;
use crate::primitives::explorer::{self, Step};
use crate::raw::hooks::{HookSet, Switch, tracing};
use crate::raw::observe::Latecomer;
use crate::raw::scope::{JobId, Stop, catch_poll, contain};
use crate::raw::worker::{Current, EnclosingJoins, Local};
use crate::raw::{Arrival, PoolId};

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
pub(in crate::raw) enum AfterPoll {
    /// It ended. Its frame outlived the poll, and a handle finds the outcome there.
    Done,
    /// It ended unshared, so the poll freed its frame. If its handle polled it, the value is in the delivery.
    Gone,
    Suspended,
    /// It was woken during the poll, so the caller must queue it.
    Again(Runnable),
}

/// Who polls a task, which says whether its handle can be in use meanwhile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::raw) enum Poller {
    Anybody,
    /// A join, of one of its branches.
    ItsJoin,
    ItsHandle(Delivery),
}

impl Runnable {
    /// # Safety
    /// The caller has the right to run `task`, and passes it on.
    #[inline(always)]
    pub(in crate::raw) unsafe fn new(task: Task) -> Runnable {
        Runnable(task)
    }

    #[inline(always)]
    pub(in crate::raw) fn task(&self) -> Task {
        self.0
    }

    pub(crate) fn id(&self) -> TaskId {
        TaskId(self.0.0.addr().get())
    }

    pub(crate) fn job(&self) -> JobId {
        self.0.scope.region_data().job
    }

    #[allow(dead_code, reason = "only `serrano::model` asks")]
    pub(crate) fn hook_set(&self) -> Option<HookSet> {
        // SAFETY: by T2 nobody else changes it.
        unsafe { (*self.0.hook_set.get()).clone() }
    }

    /// Polls the task once, or drops its future if it is cancelled. A task that ends gives its unit back to this
    /// thread's credits. No panic of the task's unwinds out of here.
    ///
    /// # Safety
    /// Its scope is the current one. Any poller but `Anybody` has exclusive use of the handle. A delivery has room
    /// for the task's value, and is never given for a join's branch.
    #[inline(always)]
    pub(in crate::raw) unsafe fn run(self, current: &Current, poller: Poller) -> AfterPoll {
        let task = self.0;
        // SAFETY: by T2 the hook set and the future are ours.
        let step = unsafe {
            let state = task.state.load();
            task.contents.write();
            let has_hook_set =
                (*task.hook_set.get()).is_some() | current.hook_set.get().is_some() | Latecomer::exists();
            // The fast path: no wake to consume, no cancellation by a join or a scope, and no hooks or span to switch.
            if state.is_undisturbed()
                && !has_hook_set
                && !task.scope.is_cancelled()
                && !tracing::is_in_the_way()
            {
                poll(task, if let Poller::ItsHandle(delivery) = poller { Some(delivery) } else { None })
            } else {
                poll_slowly(task)
            }
        };
        if step != Polled::Freed {
            return self.after_poll(current, step, poller == Poller::ItsJoin);
        }
        current.return_unit();
        AfterPoll::Gone
    }

    /// Suspends or completes a task whose frame outlived its poll. `has_handle` says that the caller holds the
    /// handle.
    #[inline(never)]
    fn after_poll(self, current: &Current, step: Polled, has_handle: bool) -> AfterPoll {
        if step == Polled::Pending {
            return self.suspend(current);
        }
        // If it still has the state that it was made with, only we know of it. So a plain store can mark it done and
        // drop the scheduler's reference.
        if has_handle && self.0.is_unshared(Snapshot::JOINABLE) {
            self.0.state.set_unshared(Snapshot::settled(step == Polled::Stopped));
        } else {
            self.complete(step == Polled::Stopped);
        }
        current.return_unit();
        AfterPoll::Done
    }

    /// Like `run`, for a task that is polled on top of unrelated code. The joins further up the stack are hidden
    /// from it, so that `raw::is_cancelled`, which answers user code, does not take their failures for its own.
    ///
    /// # Safety
    /// The task's scope is the current one, and `poller` meets the contract of `run`.
    #[inline(always)]
    pub(in crate::raw) unsafe fn run_apart(
        self,
        current: &Current,
        local: Local<'_>,
        poller: Poller,
    ) -> AfterPoll {
        let joins = EnclosingJoins { task: Some(self.0), from_depth: local.depth() };
        let outer = current.enclosing_joins.replace(joins);
        // SAFETY: the caller vouches for the scope and the poller.
        let ran = unsafe { self.run(current, poller) };
        current.enclosing_joins.set(outer);
        ran
    }

    /// Gives up the right to run a task that returned `Pending`, unless it has been woken or cancelled meanwhile.
    ///
    /// The task is listed in its scope first. Once `ACTIVE` is clear it is in no queue, and a wake might never come,
    /// so the list is the only way for a cancellation to find it.
    fn suspend(self, current: &Current) -> AfterPoll {
        let task = self.0;
        if task.state.load().is_notified() {
            return AfterPoll::Again(self);
        }
        let mut list_key = task.list_key.get();
        if list_key.key == ListKey::UNLISTED {
            list_key = task.scope.list_task(task, current.worker().map_or(0, |worker| worker.index));
        }
        task.list_key.set(ListKey { place: current.place.get() as u16, ..list_key });
        task.contents.write();
        // A cancellation that came before the listing did not see the task.
        if task.scope.is_cancelled() || !task.state.try_suspend() {
            return AfterPoll::Again(self);
        }
        if let Some(worker) = current.worker() {
            worker.remote.counters.suspensions.bump();
        }
        AfterPoll::Suspended
    }

    /// Publishes the end of a task that others may know of.
    fn complete(self, stopped: bool) {
        let task = self.0;
        let list_key = task.list_key.get();
        if list_key.key != ListKey::UNLISTED {
            task.scope.unlist_task(list_key);
        }
        let before = task.state.complete(stopped);
        if !before.has_handle() {
            // SAFETY: there was no handle when we set `DONE`, so the outcome is ours (T3).
            unsafe { discard(task) };
        } else if before.has_joiner() {
            // SAFETY: we set `DONE` while `JOINER` was set, so the waker is ours (T4). Only a `Joinable` has a
            // handle.
            let joiner = unsafe { task.joiner().read() };
            contain(|| joiner.wake());
        }
        // SAFETY: this is the scheduler's reference.
        unsafe { task.drop_reference() };
    }

    /// Queues a task that was suspended.
    #[inline]
    pub(in crate::raw) fn resume(self) {
        self.resume_as(false);
    }

    /// Like `resume`, for a task that is to be destroyed. If it goes to the pool it is urgent, so that the cancellation
    /// does not wait behind the very work that it may end.
    pub(in crate::raw) fn resume_to_cancel(self) {
        self.resume_as(true);
    }

    /// Queues the task on this thread's worker if that is of the task's pool and place, and else with the pool.
    fn resume_as(self, urgent: bool) {
        let task = self.0;
        task.contents.read();
        let place = task.list_key.get().place as usize;
        match Current::get().worker() {
            Some(worker) if worker.place == place && worker.pool == PoolId::of(task.scope.scheduler()) => {
                worker.push_woken(self, urgent);
            }
            _ => {
                // Once queued, the task may end and take the last other reference to its pool along.
                let scheduler = task.scope.region_data().share_scheduler();
                // A wake from outside the task's place is always urgent, whatever its reason.
                scheduler.schedule(self, place, Arrival::Woken { urgent: true });
            }
        }
    }
}

/// Polls the future, and drops it if that panics. The panic is caught here, around a call through the vtable, so
/// that the catching code is not compiled again for each type of future.
///
/// # Safety
/// The caller has the right to run the task (T2). With a `delivery` it has the handle too, as `Runnable::run` asks.
#[inline(always)]
unsafe fn poll(task: Task, delivery: Option<Delivery>) -> Polled {
    // SAFETY: the caller may run the task. A poll that unwinds leaves the future in its frame for `stop` to drop.
    // The one exception is a panic of loom's own, which `catch_poll` lets through.
    unsafe {
        // The second closure is for `panic = "abort"`, where a consequence shows as `Pending` and does not unwind.
        catch_poll(|| (task.vtable.poll)(task, delivery), |&step| step == Polled::Pending)
            .unwrap_or_else(|failure| (task.vtable.stop)(task, Stop::Failed(failure)))
    }
}

/// The slow path of `Runnable::run`: the task has a wake to consume or is cancelled, or the thread's hook set must
/// be switched for it.
///
/// # Safety
/// The caller has the right to run the task (T2).
#[inline(never)]
unsafe fn poll_slowly(task: Task) -> Polled {
    let poll_or_stop = || {
        let is_cancelled = task.state.begin_poll().is_cancelled() || task.scope.is_cancelled();
        if is_cancelled {
            explorer::tell(Step::Struck);
        }
        // SAFETY: the caller may run the task, and there is no delivery.
        unsafe { if is_cancelled { (task.vtable.stop)(task, Stop::Cancelled) } else { poll(task, None) } }
    };
    // SAFETY: by T2 the hook set is ours until the task is suspended or complete, which comes after this. Without a
    // delivery, a frame that has a hook set is not freed by its poll.
    let hook_set = unsafe { &*task.hook_set.get() }.as_ref();
    let is_offered = Latecomer::exists() && !task.vtable.is_claim;
    let adopted = is_offered.then(|| Latecomer::adopt(task.scope.scheduler(), hook_set)).flatten();
    let for_turn = adopted.as_ref().map(|(hook_set, _)| hook_set).or(hook_set);
    if for_turn.is_none() && Current::get().hook_set.get().is_none() && !tracing::is_in_the_way() {
        return poll_or_stop();
    }
    let _switch = Switch::to(for_turn);
    let step = poll_or_stop();
    // Switching back runs the user's subscriber, which must not find a freed task if it asks `is_cancelled`.
    let joins = &Current::get().enclosing_joins;
    if step == Polled::Freed && joins.get().task == Some(task) {
        joins.set(EnclosingJoins { task: None, ..joins.get() });
    }
    adopted.iter().for_each(|(_, hook)| contain(|| hook.end()));
    if let Some(hook_set) = hook_set.filter(|_| step != Polled::Pending) {
        hook_set.end();
    }
    step
}

/// Disposes of an outcome that nobody will read, and of the hook set that goes with it.
///
/// # Safety
/// The caller owns the outcome (T3).
pub(in crate::raw) unsafe fn discard(task: Task) {
    // SAFETY: the caller owns the outcome, and the hook set goes with that.
    let (hook_set, discard_outcome) =
        unsafe { (task.take_hook_set(), || (task.vtable.discard_outcome)(task)) };
    // The value's destructor sees its own task's hook set, whoever happens to run it.
    HookSet::overlay_with(hook_set.as_ref(), discard_outcome);
    if let Some(hook_set) = hook_set {
        hook_set.discard();
    }
}
