//! The branches of a join once they are tasks: starting, queueing, watching and cancelling them.

use crate::primitives::explorer::{self, Step};
use crate::raw::Arrival;
use crate::raw::hooks::{HookSet, Start};
use crate::raw::observe::Awaited;
use crate::raw::scope::{Outcome, ScopePtr, Stop};
use crate::raw::task::{AfterPoll, Joinable, Polled, Poller, Runnable, Snapshot, Task, VTable};
use crate::raw::worker::Current;
use std::task::{Poll, Waker};

/// Which values of the branch `F` make the other branch useless, so that it is cancelled as it is after a panic.
pub(crate) trait Rule<F: Future> {
    fn stops_the_other(value: &F::Output) -> bool;
}

/// The rule of `join`.
pub(crate) enum Both {}

/// The rule of `try_join`.
pub(crate) enum UntilError {}

impl<F: Future> Rule<F> for Both {
    #[inline(always)]
    fn stops_the_other(_: &F::Output) -> bool {
        false
    }
}

impl<F: Future<Output = Result<T, E>>, T, E> Rule<F> for UntilError {
    #[inline(always)]
    fn stops_the_other(value: &F::Output) -> bool {
        value.is_err()
    }
}

/// The vtable of a branch. One whose value stops the other is marked as stopped, although it keeps that value.
pub(super) const fn branch_vtable<F: Future, R: Rule<F>>(free: unsafe fn(Task)) -> VTable {
    // SAFETY: the caller of `poll` has the right to run the branch, and so owns the outcome until it sets `DONE`.
    let poll = |branch: Task, delivery| unsafe {
        match Joinable::<F>::poll(branch, delivery) {
            Polled::Returned if (*branch.outcome::<F::Output>()).as_ref().is_ok_and(R::stops_the_other) => {
                Polled::Stopped
            }
            step => step,
        }
    };
    VTable { poll, ..Joinable::<F>::vtable(free) }
}

/// Makes a task of a branch, with a unit of `scope`. The join keeps the handle.
///
/// # Safety
/// `branch` is private, matches `vtable`, and holds a future that may become a task of `scope`, the current one.
pub(super) unsafe fn start_branch(
    current: &Current,
    branch: Task,
    vtable: &'static VTable,
    scope: ScopePtr,
    hook_set: Option<HookSet>,
) -> Runnable {
    current.take_unit(scope);
    // SAFETY: the frame is private, and it starts `ACTIVE` (T2) with the unit just taken.
    unsafe {
        branch.init(Snapshot::JOINABLE, vtable, scope, hook_set);
        Runnable::new(branch)
    }
}

/// Makes a task of a branch that was polled inline, and so shares its parent's hook set. Returns it if it is
/// unfinished.
///
/// # Safety
/// `branch` is private and matches `vtable`. If `progress` is `Pending` it holds an `F` that may become a task of
/// the current scope, and otherwise it holds no future.
pub(super) unsafe fn make_task<F: Future>(
    current: &Current,
    branch: Task,
    vtable: &'static VTable,
    progress: Poll<Outcome<F::Output>>,
) -> Option<Runnable> {
    match progress {
        Poll::Pending => {
            // The set is passive, so this is the same one, unless the join did not ask for a span that has moved.
            let hook_set = HookSet::for_child(current, Start::Branch);
            // SAFETY: the branch is private and still holds its future.
            Some(unsafe { start_branch(current, branch, vtable, current.scope.get()?, hook_set) })
        }
        Poll::Ready(mut outcome) => {
            if let Err(Stop::Failed(failure)) = &mut outcome {
                failure.set_home(current.scope.get());
            }
            // SAFETY: the branch is private and its future is gone.
            unsafe { Joinable::<F>::settle(branch, vtable, outcome, HookSet::current()) };
            None
        }
    }
}

/// Queues the unfinished branches of a join that was just promoted.
///
/// The join is about to return `Pending`, and the joins around it will be promoted in turn. Their offered branches
/// are queued first, so that the queue keeps its order: outermost and largest at the thieves' end.
pub(super) fn queue_promoted(current: &Current, first: Option<Runnable>, second: Option<Runnable>) {
    let Some(worker) = current.worker() else { unreachable!("a branch was polled inline without a worker") };
    if first.is_none() && second.is_none() {
        return;
    }
    worker.local().spill();
    // A first branch that merely stepped aside goes on first. One that waits or yields lets the second run.
    let stepped_aside = worker.remote.has_forked() || worker.remote.must_give_way();
    let order = if stepped_aside { [second, first] } else { [first, second] };
    order.into_iter().flatten().for_each(|branch| worker.push(branch));
}

/// Queues both branches, and runs them inline as far as that is allowed.
///
/// # Safety
/// Both are new tasks of the current scope, and the caller has their handles.
pub(super) unsafe fn run_as_tasks(current: &Current, first: Runnable, second: Runnable) {
    let Some(worker) = current.worker() else {
        current.send_to_pool(first, Arrival::Urgent);
        return current.send_to_pool(second, Arrival::Outside);
    };
    let (a, b) = (first.task(), second.task());
    worker.remote.counters.tasks.bump();
    if current.local_for_inline().is_none() {
        worker.local().spill();
        let order = if worker.pops_newest_first() { [second, first] } else { [first, second] };
        return order.into_iter().for_each(|branch| worker.push(branch));
    }
    worker.push(second);
    // SAFETY: both are tasks of the current scope whose handles the caller has, and neither gets a delivery.
    unsafe {
        match first.run_apart(current, worker.local(), Poller::ItsJoin) {
            AfterPoll::Done if !a.state.load().is_stopped() => _ = b.run_if_recent(current, Poller::ItsJoin),
            AfterPoll::Again(first) => current.requeue_inline(first),
            AfterPoll::Done | AfterPoll::Gone | AfterPoll::Suspended => {}
        }
    }
}

/// Cancels a branch that is a task. The caller has its handle, which keeps the frame allocated.
pub(in crate::raw) fn cancel(branch: Task) {
    let _step = explorer::interfere();
    explorer::tell(Step::Cancel);
    if let Some(branch) = claim_by_cancel(branch) {
        branch.resume_to_cancel();
    }
}

/// Marks a branch as cancelled. If it was suspended, the caller gets the duty to queue it.
fn claim_by_cancel(branch: Task) -> Option<Runnable> {
    // SAFETY: we set `ACTIVE` (T2).
    branch.state.cancel().then(|| unsafe { Runnable::new(branch) })
}

/// Returns whether both branches are done. Once one has stopped, the other is cancelled.
///
/// # Safety
/// The caller has exclusive use of both handles.
#[track_caller]
pub(super) unsafe fn watch_both(a: Task, b: Task, waker: &Waker) -> bool {
    explorer::tell(Step::Await(explorer::Arrival::Task));
    // SAFETY: the caller has exclusive use of both handles.
    let (a_is_done, b_is_done) = unsafe { (a.watch(waker), b.watch(waker)) };
    for (branch, is_done) in [(a, a_is_done), (b, b_is_done)] {
        if !is_done {
            // SAFETY: the caller has this branch's handle.
            unsafe { branch.note_wait(|hook_set| Awaited::Branch(hook_set), waker) };
        }
    }
    match (a_is_done, b_is_done) {
        (true, false) if a.state.load().is_stopped() => cancel(b),
        (false, true) if b.state.load().is_stopped() => cancel(a),
        _ => {}
    }
    a_is_done && b_is_done
}

/// Cancels both branches and gives up their handles.
///
/// # Safety
/// The caller has both handles.
pub(super) unsafe fn abandon_both(a: Task, b: Task) {
    let _step = explorer::interfere();
    explorer::tell(Step::Cancel);
    // Both are marked before either can be destroyed, which might break a promise that the other reads.
    let suspended = [claim_by_cancel(a), claim_by_cancel(b)];
    suspended.into_iter().flatten().for_each(Runnable::resume_to_cancel);
    // SAFETY: the caller gives up both handles.
    unsafe {
        a.detach();
        b.detach();
    }
}
