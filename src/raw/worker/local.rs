//! What a worker does to its own remote, on the path of every task and join. Nothing here is shared until a thief
//! asks.
//!
//! The second branch of a join on the native stack is *offered*: it is on offer, but not yet a task. Its header has
//! only a vtable, a scope and perhaps an uncounted hook set, and it holds no unit. Whoever takes it makes it a task.
//! Offered branches nest as the native frames do, so the newest is always that of the innermost join.
//!
//! Models: `thief_against_owner_of_a_branch`, `stolen_branch_woken_onto_its_owner`.

use super::current::Current;
use super::deque::BASE;
use super::remote::Remote;
use crate::raw::hooks::HookSet;
use crate::raw::scope::{JobId, ScopePtr};
use crate::raw::sync::is_closure;
use crate::raw::task::{Runnable, Snapshot, Task, VTable};
use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

/// How far down its queue a worker looks for a task whose handle is being awaited.
const REACH: usize = 32;

/// The owner's access to a worker's queues. It cannot leave its thread, so holding one proves that the caller is
/// the owner, as the unsafe calls of `SplitDeque` ask.
#[derive(Clone, Copy)]
pub(in crate::raw) struct Local<'a>(&'a Remote, PhantomData<*const ()>);

impl Deref for Local<'_> {
    type Target = Remote;

    #[inline(always)]
    fn deref(&self) -> &Remote {
        self.0
    }
}

/// Makes a task of an offered branch.
///
/// # Safety
/// The caller took it from an `offered` deque and still holds that deque's lock. The join cannot withdraw it
/// without the lock, and so is still inside its scope.
pub(in crate::raw) unsafe fn adopt(branch: Task) -> Runnable {
    let header = branch.0.as_ptr();
    // SAFETY: `offer` wrote these two fields, and taking the entry made the frame ours. A shared hook set is
    // borrowed by the stack on which the join still is.
    unsafe {
        let (vtable, scope) = ((*header).vtable, (*header).scope);
        // Every worker in a scope reads the line that its count is on, and each tick spills all their branches.
        let current = Current::get();
        if current.scope.get() == Some(scope) {
            current.take_unit(scope)
        } else {
            scope.add_units(1)
        }
        let hook_set = if vtable.shares_hook_set { (*(*header).hook_set.get()).clone() } else { None };
        branch.init(Snapshot::JOINABLE, vtable, scope, hook_set);
        Runnable::new(branch)
    }
}

/// Readies a branch for an offer whose vtable has `shares_hook_set`. False if it needs a hook set of its own.
///
/// # Safety
/// The frame is private, and its offer is withdrawn before the running code's hook set changes back.
#[cold]
#[inline(never)]
pub(in crate::raw) unsafe fn share_hook_set(branch: Task) -> bool {
    // SAFETY: the frame is private, and the hook set outlasts the offer. Whoever makes a task of the branch
    // overwrites the copy without dropping it.
    unsafe { HookSet::copy_if_passive((&raw mut (*branch.0.as_ptr()).hook_set).cast()) }
}

impl<'a> Local<'a> {
    /// # Safety
    /// This thread has the `Worker` that owns `remote`, for as long as it uses the result.
    #[inline(always)]
    pub(in crate::raw) unsafe fn new(remote: &'a Remote) -> Local<'a> {
        Local(remote, PhantomData)
    }

    /// Queues a fresh task.
    #[inline(always)]
    pub(in crate::raw) fn push(self, task: Runnable) {
        if let Err(task) = self.try_push(task) {
            push_slowly(task);
        } else {
            self.announce();
        }
    }

    #[inline(always)]
    pub(super) fn try_push(self, task: Runnable) -> Result<(), Runnable> {
        let index = self.fresh.bottom();
        // SAFETY: we are the owner.
        unsafe {
            if !self.fresh.has_room(index) {
                return Err(task);
            }
            self.fresh.push_at(index, task.task());
        }
        Ok(())
    }

    /// Answers any thief that has asked for work. Call it after each push, or a worker may sleep beside a queued
    /// task.
    #[inline(always)]
    pub(in crate::raw) fn announce(self) {
        if self.has_thieves_waiting() {
            answer_requests();
        }
    }

    /// Takes the newest fresh task.
    #[inline(always)]
    pub(in crate::raw) fn pop(self) -> Option<Runnable> {
        self.pop_if(|_| true)
    }

    /// Takes `task` if it is the newest.
    #[inline(always)]
    pub(in crate::raw) fn pop_exactly(self, task: Task) -> Option<Runnable> {
        self.pop_if(|newest| newest == task)
    }

    /// Takes `task` if it is among the newest. Handles are often awaited in the order that they were made.
    #[inline(always)]
    pub(in crate::raw) fn take_recent(self, task: Task) -> Option<Runnable> {
        self.pop_exactly(task).or_else(|| self.take_buried(task))
    }

    #[inline(never)]
    fn take_buried(self, task: Task) -> Option<Runnable> {
        // SAFETY: we are the owner, and an entry that we win carries the right to run its task.
        let task = unsafe { self.fresh.remove(task, REACH).then(|| Runnable::new(task)) };
        if self.fresh.bottom() > BASE {
            self.announce();
        }
        task
    }

    /// Takes the newest fresh task if `is_wanted`. That sees the pointer before we own it, so it must not
    /// dereference it: a thief may have run and freed the task.
    #[inline(always)]
    fn pop_if(self, is_wanted: impl FnOnce(Task) -> bool) -> Option<Runnable> {
        let index = self.fresh.bottom() - 1;
        // SAFETY: we are the owner, and an entry that we win carries the right to run its task.
        unsafe {
            let task = Task(NonNull::new(self.fresh.entry(index))?);
            let won = is_wanted(task) && (self.fresh.pop_private(index) || self.fresh.reclaim(index, BASE));
            won.then(|| Runnable::new(task))
        }
    }

    pub(super) fn pop_oldest(self) -> Option<Runnable> {
        // SAFETY: we are the owner, and a taken entry carries the right to run its task.
        unsafe {
            self.fresh.publish(false);
            self.fresh.lock_public().take(|task| Runnable::new(task))
        }
    }

    /// Puts the tasks of `job` behind all others.
    pub(super) fn sink(self, job: JobId) {
        // SAFETY: we are the owner, and a queued task keeps its scope open.
        unsafe { self.fresh.sink(|task| task.scope.region_data().job == job) }
    }

    /// The index of the next offered branch.
    #[inline(always)]
    pub(in crate::raw) fn depth(self) -> usize {
        self.offered.bottom()
    }

    /// Puts `branch` on offer, and returns the index to pass to `withdraw`.
    ///
    /// # Safety
    /// The frame is private, matches `vtable`, and holds a `Send` future that may become a task of `scope` (R2).
    /// The caller calls `withdraw` before it leaves `scope`, and after any inner join has. If the vtable has
    /// `shares_hook_set`, then `share_hook_set` has returned true for this frame.
    #[inline(always)]
    pub(in crate::raw) unsafe fn offer(
        self,
        branch: Task,
        vtable: &'static VTable,
        scope: ScopePtr,
    ) -> usize {
        let header = branch.0.as_ptr();
        // SAFETY: the frame is still private, and these two fields are all that `adopt` needs.
        unsafe {
            (&raw mut (*header).vtable).write(vtable);
            (&raw mut (*header).scope).write(scope);
            self.push_offer(branch)
        }
    }

    /// Lists a branch or a join's closure among the offers, and returns the index to pass to `withdraw`.
    ///
    /// # Safety
    /// `entry` is ready for a thief, and stays so until the caller calls `withdraw`, after any inner join has.
    #[inline(always)]
    pub(in crate::raw) unsafe fn push_offer(self, entry: Task) -> usize {
        let index = self.offered.bottom();
        // SAFETY: we are the owner, and growing the offers does not move them.
        unsafe {
            if !self.offered.has_room(index) {
                make_room_for_branches();
            }
            self.offered.push_at(index, entry);
        }
        index
    }

    /// Where the next spawned closure will be, counted so that making room does not change it.
    #[inline(always)]
    pub(in crate::raw) fn spawn_mark(self) -> usize {
        self.spawned.bottom().wrapping_add(self.spawned_shift.load(Relaxed))
    }

    /// Queues a closure of a `sync` scope.
    ///
    /// # Safety
    /// `entry` is such a closure, and this worker pops down to an earlier mark before the closure's call can end.
    #[inline(always)]
    pub(in crate::raw) unsafe fn push_spawned(self, entry: Task) {
        // SAFETY: we are the owner, and there is room for the push.
        unsafe {
            if !self.spawned.has_room(self.spawned.bottom()) {
                self.make_room_for_closures();
            }
            self.spawned.push_at(self.spawned.bottom(), entry);
        }
        self.announce();
    }

    #[cold]
    #[inline(never)]
    fn make_room_for_closures(self) {
        let mark = self.spawn_mark();
        // SAFETY: we are the owner.
        unsafe { self.spawned.make_room(true) };
        self.spawned_shift.store(mark.wrapping_sub(self.spawned.bottom()), Relaxed);
    }

    /// Takes the newest spawned closure, if one that was queued since `mark` is left.
    #[inline(always)]
    pub(in crate::raw) fn pop_spawned(self, mark: usize) -> Option<Task> {
        let bottom = self.spawned.bottom();
        if self.spawn_mark() == mark {
            return None;
        }
        // SAFETY: we are the owner. After a lost race the bottom is put back, so it never falls below a mark.
        unsafe {
            let won = self.spawned.pop_private(bottom - 1) || self.spawned.reclaim(bottom - 1, bottom);
            NonNull::new(self.spawned.entry(bottom - 1)).filter(|_| won).map(Task)
        }
    }

    /// Makes the older half of each deque's private entries public.
    pub(in crate::raw) fn publish(self) {
        // SAFETY: we are the owner.
        [&self.fresh, &self.offered, &self.spawned]
            .into_iter()
            .for_each(|deque| unsafe { deque.publish(false) });
    }

    /// Takes the newest offered branch back. False if it has been made a task.
    ///
    /// # Safety
    /// `index` is from the matching `offer`.
    #[inline(always)]
    pub(in crate::raw) unsafe fn withdraw(self, index: usize) -> bool {
        // SAFETY: we are the owner.
        unsafe { self.offered.pop_private(index) || reclaim_branch(index) }
    }

    /// Makes queued tasks of all the offered branches, oldest first. It comes before the joins on the stack return
    /// `Pending`, innermost first, which would queue them in the wrong order. Their `withdraw` then fails, as after
    /// a theft.
    pub(in crate::raw) fn spill(self) {
        if self.offered.len() == 0 {
            return;
        }
        // SAFETY: we are the owner.
        unsafe { self.offered.publish(true) };
        // This stops at the closure of a `sync::join`, which does not unwind.
        while let Some(branch) = self.steal_branch(false) {
            self.push(branch);
        }
    }

    /// Whether an offered branch from index `depth` on was taken, and has panicked or been cancelled.
    pub(in crate::raw) fn any_taken_has_stopped(self, depth: usize) -> bool {
        (depth.max(BASE)..self.offered.top()).any(|index| {
            // SAFETY: we are the owner, and no more can be taken than were offered.
            let entry = unsafe { self.offered.entry(index) };
            // Its header was complete before `top` rose, and its join, on our stack, has the handle.
            NonNull::new(entry)
                .map(Task)
                .is_some_and(|entry| !is_closure(entry) && entry.state.load().is_stopped())
        })
    }
}

// These find the worker through `Current`, so that the hot path need not keep its address in a register for them.

#[cold]
#[inline(never)]
fn make_room_for_branches() {
    // SAFETY: we are the owner.
    Current::get().local().inspect(|local| unsafe { local.offered.make_room(false) });
}

/// # Safety
/// `pop_private(index)` has just failed on the `offered` deque of this thread's worker.
#[cold]
#[inline(never)]
unsafe fn reclaim_branch(index: usize) -> bool {
    // SAFETY: `Local` says that we are the owner, and the caller's pop has just failed.
    Current::get().local().is_some_and(|local| unsafe { local.offered.reclaim(index, index) })
}

#[cold]
#[inline(never)]
fn push_slowly(task: Runnable) {
    Current::get().worker().expect("a `Remote` is installed only with its worker").push_without_room(task);
}

/// Answers whoever asked this worker for something. Returns whether inline work may go on.
#[cold]
#[inline(never)]
pub(in crate::raw) fn answer_requests() -> bool {
    Current::get().worker().is_some_and(|worker| {
        worker.answer_thieves();
        !worker.remote.must_give_way()
    })
}
