//! Entering a scope: a thread makes it the current one, polls code in it, and gives its units back.
//!
//! The thread enters with `BATCH` units. One keeps the scope open while it is inside (S4). The rest become its
//! credits, from which a new task takes its unit and to which a finished one returns it, with plain arithmetic. So
//! if the shared count equals what this thread holds, no task of the scope is left anywhere.
//!
//! There are two ways out. `close` frees a scope that nobody else has heard of. `leave` is for one that outlives
//! the poll, and gives its future a `ScopeOwner`.

use super::count::{ScopePtr, ScopeRef};
use super::failure::Failure;
use super::owner::ScopeOwner;
use super::region::RegionData;
use crate::error::Error;
use crate::raw::task::{AfterPoll, Poller, Runnable};
use crate::raw::worker::{BATCH, Current, EnclosingJoins, Local, Remote, Worker};
use crate::raw::{PoolId, Scheduler};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::Arc;

/// A thread's presence in a scope. It has no destructor, so it must end with `close` or `leave` on every path: user
/// code runs under it only inside `catch`.
#[must_use]
pub(in crate::raw) struct EnteredScope {
    pub(in crate::raw) scope: ScopePtr,
    outer_scope: Option<ScopePtr>,
    outer_credits: u64,
    hidden: ManuallyDrop<Option<Box<Hidden>>>,
}

/// What a worker's thread puts aside to act as an outsider, in a new job or in another pool's scope (W1). Tasks
/// that it starts there then go to that scope's pool, and not into this worker's queue.
struct Hidden {
    worker: *const Worker,
    remote: *const Remote,
    floor: usize,
    place: usize,
    /// Hiding leaves these in force, since the code is still part of the same task. It saves them for `open_root`,
    /// which clears them.
    enclosing_joins: EnclosingJoins,
}

impl EnteredScope {
    /// Enters a scope of which the caller owns `BATCH` units. One stays out of the credits, so that no spawn can
    /// spend it.
    #[inline(always)]
    fn enter(current: &'static Current, scope: ScopePtr) -> EnteredScope {
        let outer_scope = current.scope.replace(Some(scope));
        EnteredScope {
            scope,
            outer_scope,
            outer_credits: current.credits.replace(BATCH - 1),
            hidden: ManuallyDrop::new(None),
        }
    }

    /// Like `enter`, for a scope that may belong to another pool than this thread's worker.
    fn enter_any(current: &'static Current, scope: ScopePtr) -> EnteredScope {
        let pool = PoolId::of(scope.scheduler());
        // An installed worker is always of the thread's `home`, which is set even when there is none.
        let is_foreign =
            current.home.get() != Some(pool) || current.worker().is_some_and(|worker| worker.pool != pool);
        let mut entered = EnteredScope::enter(current, scope);
        if is_foreign {
            entered.hide_worker();
        }
        entered
    }

    fn hide_worker(&mut self) {
        let current = Current::get();
        if current.home.get().is_some() {
            *self.hidden = Some(Box::new(Hidden {
                worker: current.worker.replace(ptr::null()),
                remote: current.set_remote(ptr::null()),
                floor: current.floor.replace(usize::MAX),
                place: current.place.replace(0),
                enclosing_joins: current.enclosing_joins.get(),
            }));
        }
    }

    /// Opens a scope under `parent`, the current one.
    #[inline(always)]
    pub(in crate::raw) fn open(current: &'static Current, parent: ScopePtr) -> EnteredScope {
        EnteredScope::enter(current, ScopePtr::open(parent))
    }

    /// Opens a scope that begins a region, under the current scope if there is one.
    pub(in crate::raw) fn open_region(
        current: &'static Current,
        default_pool: fn() -> Arc<dyn Scheduler>,
    ) -> EnteredScope {
        match current.scope.get() {
            Some(parent) => EnteredScope::enter(
                current,
                ScopePtr::open_region(Some(parent), RegionData::inside(parent.region_data())),
            ),
            None => EnteredScope::open_root(current, default_pool()),
        }
    }

    /// Opens a scope with no parent. If the pool has shut down, it starts out failed.
    pub(in crate::raw) fn open_root(
        current: &'static Current,
        scheduler: Arc<dyn Scheduler>,
    ) -> EnteredScope {
        let scope = ScopePtr::open_region(None, RegionData::outermost(scheduler));
        let mut entered = EnteredScope::enter(current, scope);
        entered.hide_worker();
        // A job stands alone: no join of the code around it can cancel it.
        current.enclosing_joins.set(EnclosingJoins { task: None, from_depth: 0 });
        // The pool lists its jobs, so that shutdown can reach them. The drain takes this one off the list by its key.
        match scope.scheduler().admit(scope.retain()) {
            Some(key) => scope.synced().key = Some(key),
            None => scope.fail(Failure::halt(Error::shutdown())),
        }
        entered
    }

    /// Enters the scope that `owner` had, if it is still open. Otherwise this opens a new one, which takes over
    /// any failure or cancellation, and clears `owner`.
    #[cold]
    #[inline(never)]
    pub(in crate::raw) fn resume(
        owner: &mut Option<ScopeOwner>,
        default_pool: fn() -> Arc<dyn Scheduler>,
    ) -> EnteredScope {
        let current = Current::get();
        if let Some(scope) = owner.as_ref().map(ScopeOwner::scope)
            && scope.try_add_units(BATCH)
        {
            return EnteredScope::enter_any(current, scope);
        }
        let entered = match current.scope.get() {
            Some(parent) => EnteredScope::open(current, parent),
            None => EnteredScope::open_root(current, default_pool()),
        };
        if let Some(closed) = owner.take() {
            closed.pass_on_to(entered.scope);
        }
        entered
    }

    /// Runs `code`, which does not unwind, in a scope of which the caller holds a unit.
    pub(in crate::raw) fn during(scope: ScopePtr, code: impl FnOnce()) {
        scope.add_units(BATCH);
        let entered = EnteredScope::enter_any(Current::get(), scope);
        code();
        // SAFETY: `restore` returns the units that this thread owns. They can be the last only after the opener has
        // left, and the scope then holds its parent (S2).
        unsafe { scope.release(entered.restore()) };
    }

    /// How many units of the scope this thread owns: its credits, and the one that `enter` kept back.
    #[inline(always)]
    fn units(&self) -> u64 {
        Current::get().credits.get() + 1
    }

    /// Whether no task of the scope is left.
    #[inline(always)]
    pub(in crate::raw) fn is_alone(&self) -> bool {
        self.scope.has_only(self.units())
    }

    /// Runs the scope's tasks from the top of this worker's queue, and returns whether none is left anywhere. It
    /// stops at a task of another scope, which could hold up the finish's continuation for any length of time.
    #[inline(always)]
    pub(in crate::raw) fn help(&self) -> bool {
        self.is_alone() || self.help_with_tasks()
    }

    /// Like `help`, for a caller that has just seen that some task is left.
    #[inline(always)]
    pub(in crate::raw) fn help_with_tasks(&self) -> bool {
        loop {
            let Some(local) = Current::get().local_for_inline() else { return false };
            let Some(task) = local.pop() else { return false };
            if task.task().scope != self.scope {
                put_back(local, task);
                return false;
            }
            // SAFETY: its scope is the current one.
            if let AfterPoll::Again(task) = unsafe { task.run(Current::get(), Poller::Anybody) } {
                // It goes to the pool, so a task that yields cannot make this loop spin. Only one that stepped aside
                // for a fork comes back to this deque, under its child.
                Current::get().requeue_inline(task);
            }
            if self.is_alone() {
                return true;
            }
        }
    }

    /// Puts the outer scope back, and returns the units that the caller now owns.
    #[inline(always)]
    fn restore(self) -> u64 {
        let (current, units) = (Current::get(), self.units());
        current.scope.set(self.outer_scope);
        current.credits.set(self.outer_credits);
        if let Some(hidden) = ManuallyDrop::into_inner(self.hidden) {
            hidden.restore(current);
        }
        units
    }

    /// Leaves the scope and frees it, with no locked instruction.
    ///
    /// # Safety
    /// This `EnteredScope` opened the scope, `is_alone` has held since user code last ran, and after that the scope
    /// was seen to have no trailer.
    #[inline(always)]
    pub(in crate::raw) unsafe fn close(self) {
        let (current, scope) = (Current::get(), self.scope);
        // Unlike `restore`, this need not look at `hidden`. Of the openers only a root's hides the worker, and a root
        // has a trailer.
        current.scope.set(self.outer_scope);
        current.credits.set(self.outer_credits);
        // SAFETY: we own every unit and the opener's reference, and there is no trailer.
        unsafe { scope.discard() };
    }

    /// The same value, copied field by field. Passing the original to or from a call that is not inlined would keep
    /// it in memory on the hot path too.
    #[inline(always)]
    pub(in crate::raw) fn in_registers(self) -> EnteredScope {
        let EnteredScope { scope, outer_scope, outer_credits, hidden } = self;
        EnteredScope { scope, outer_scope, outer_credits, hidden }
    }

    /// Leaves a scope that may have tasks left. `owner` is `None` exactly if this `EnteredScope` opened the scope,
    /// and is `Some` afterwards.
    #[inline(never)]
    pub(in crate::raw) fn leave(self, owner: &mut Option<ScopeOwner>) {
        let (current, scope) = (Current::get(), self.scope);
        let units = self.restore();
        owner.get_or_insert_with(|| {
            // From here on the future can be leaked, so the scope must hold its parent by itself (S2).
            if let Some(parent) = scope.parent {
                current.take_unit(parent);
            }
            // SAFETY: this entry opened the scope.
            ScopeOwner::new(unsafe { ScopeRef::of_opener(scope) })
        });
        // SAFETY: `restore` returned the units that this thread owns, and the scope holds its parent.
        unsafe { scope.release(units) };
    }

    /// Like `leave`, for an owner that will then wait for the scope to drain.
    #[inline(never)]
    pub(in crate::raw) fn leave_to_drain(self, owner: &mut Option<ScopeOwner>) {
        // The last unit records the drain only if there is a trailer, and it may go as soon as we have left.
        self.scope.ensure_trailer();
        self.leave(owner);
    }
}

#[cold]
#[inline(never)]
fn put_back(local: Local<'_>, task: Runnable) {
    local.push(task);
}

impl Hidden {
    #[cold]
    #[expect(clippy::boxed_local, reason = "keeps the deallocation out of the callers' hot path")]
    fn restore(self: Box<Self>, current: &Current) {
        current.worker.set(self.worker);
        current.set_remote(self.remote);
        current.floor.set(self.floor);
        current.place.set(self.place);
        current.enclosing_joins.set(self.enclosing_joins);
    }
}
