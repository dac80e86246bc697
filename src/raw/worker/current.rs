//! What a thread knows of the code that it is running: the enclosing finish, the hook set and its worker.

use super::local::Local;
use super::queues::Worker;
use super::remote::Remote;
pub(super) use crate::primitives::stack_pointer;
use crate::primitives::thread_state;
use crate::raw::PoolId;
use crate::raw::alloc::Cache;
use crate::raw::hooks::{HookSet, Hooks};
use crate::raw::scope::ScopePtr;
use crate::raw::task::Task;
use std::cell::Cell;
use std::ptr::{self, NonNull};

/// How many units a thread takes from a scope at once. A task that it starts then costs the shared count nothing.
pub(in crate::raw) const BATCH: u64 = 1 << 24;

pub(in crate::raw) struct Current {
    /// The dynamically enclosing finish.
    pub(in crate::raw) scope: Cell<Option<ScopePtr>>,
    /// Units of `scope` that this thread owns. Tasks take theirs from here and return them here, so the shared
    /// count changes only when a thread enters or leaves a scope.
    pub(in crate::raw) credits: Cell<u64>,
    /// The running task's hook set, borrowed from whoever installed it.
    pub(in crate::raw) hook_set: Cell<Option<NonNull<Hooks>>>,
    pub(in crate::raw) worker: Cell<*const Worker>,
    /// The worker's `Remote`, which saves the hot paths a load. It is null exactly when `worker` is.
    pub(in crate::raw) remote: Cell<*const Remote>,
    /// A copy of `remote`, and null too while the hook set wants to hear of each child. One look at it tells a
    /// `sync` call that it may take its fast path. `set_remote` and `set_hook_set` keep it true.
    remote_for_closures: Cell<*const Remote>,
    /// Tasks are polled inline only while the stack pointer is above this.
    pub(in crate::raw) floor: Cell<usize>,
    pub(in crate::raw) enclosing_joins: Cell<EnclosingJoins>,
    /// The running task asked to go behind the others, so its wake is not urgent.
    pub(super) has_yielded: Cell<bool>,
    pub(in crate::raw) place: Cell<usize>,
    /// The pool that this thread works for. Unlike the worker, it is never hidden.
    pub(in crate::raw) home: Cell<Option<PoolId>>,
    /// The index of this thread's worker in that pool, even while the worker is hidden.
    pub(in crate::raw) home_worker: Cell<Option<usize>>,
    pub(in crate::raw) frames: Cache,
}

/// The joins whose cancellation reaches the running code.
#[derive(Clone, Copy)]
pub(in crate::raw) struct EnclosingJoins {
    /// The task that the code is part of, which a join may cancel if it is a branch.
    pub(in crate::raw) task: Option<Task>,
    /// The index in the worker's `offered` deque from which the joins are the running task's, and not those of code
    /// further up the stack.
    pub(in crate::raw) from_depth: usize,
}

thread_state! {
    static CURRENT: Current = Current {
        scope: Cell::new(None),
        credits: Cell::new(0),
        hook_set: Cell::new(None),
        worker: Cell::new(ptr::null()),
        remote: Cell::new(ptr::null()),
        remote_for_closures: Cell::new(ptr::null()),
        floor: Cell::new(usize::MAX),
        enclosing_joins: Cell::new(EnclosingJoins { task: None, from_depth: 0 }),
        has_yielded: Cell::new(false),
        place: Cell::new(0),
        home: Cell::new(None),
        home_worker: Cell::new(None),
        frames: Cache::new(),
    };
}

impl Current {
    #[inline(always)]
    pub(in crate::raw) fn get() -> &'static Current {
        // SAFETY: a thread-local without a destructor lasts as long as its thread, and the reference cannot
        // leave the thread because `Current` is not `Sync`.
        CURRENT.with(|current| unsafe { &*ptr::from_ref(current) })
    }

    /// This thread's worker, unless it has none or that is hidden (W1). Not to be kept beyond the current poll.
    #[inline(always)]
    pub(in crate::raw) fn worker(&self) -> Option<&Worker> {
        // SAFETY: by W1 the `Runner` that owns it is further up this thread's stack.
        unsafe { self.worker.get().as_ref() }
    }

    /// The owner's access to the worker's queues. Not to be kept beyond the current poll.
    #[inline(always)]
    pub(in crate::raw) fn local(&self) -> Option<Local<'_>> {
        // SAFETY: by W1 the `Runner` further up this thread's stack owns the worker, and through it the `Remote`.
        unsafe { self.remote.get().as_ref().map(|remote| Local::new(remote)) }
    }

    /// Like `local`, unless a child of the running code would need a hook set of its own.
    #[inline(always)]
    pub(in crate::raw) fn local_for_closures(&self) -> Option<Local<'_>> {
        // SAFETY: it is null or equal to `remote`, which the installed worker owns (W1).
        unsafe { self.remote_for_closures.get().as_ref().map(|remote| Local::new(remote)) }
    }

    /// Returns the remote that was installed before.
    pub(in crate::raw) fn set_remote(&self, remote: *const Remote) -> *const Remote {
        let before = self.remote.replace(remote);
        self.choose_path_for_closures();
        before
    }

    /// Returns the hook set that was installed before. The caller keeps the new one alive while it is installed.
    #[inline]
    pub(in crate::raw) fn set_hook_set(&self, hooks: Option<NonNull<Hooks>>) -> Option<NonNull<Hooks>> {
        let before = self.hook_set.replace(hooks);
        self.choose_path_for_closures();
        before
    }

    #[inline]
    fn choose_path_for_closures(&self) {
        let is_shared = self.hook_set.get().is_none() || HookSet::current_is_passive();
        self.remote_for_closures.set(if is_shared { self.remote.get() } else { ptr::null() });
    }

    /// Like `local`, if there is stack to spare for inline work. One comparison checks both.
    #[inline(always)]
    pub(in crate::raw) fn local_with_stack(&self) -> Option<Local<'_>> {
        // SAFETY: by W1 a floor below `usize::MAX` means that a worker is installed.
        (stack_pointer() > self.floor.get())
            .then(|| unsafe { Local::new(self.remote.get().as_ref().unwrap_unchecked()) })
    }

    /// Like `local_with_stack`, unless the worker has been asked to give way.
    #[inline(always)]
    pub(in crate::raw) fn local_for_inline(&self) -> Option<Local<'_>> {
        self.local_with_stack().filter(|local| !local.must_give_way())
    }

    /// Spends a credit as a unit of `scope`, which is the current one.
    #[inline(always)]
    pub(in crate::raw) fn take_unit(&self, scope: ScopePtr) {
        let credits = match self.credits.get() {
            0 => Current::refill(scope),
            credits => credits,
        };
        self.credits.set(credits - 1);
    }

    #[cold]
    fn refill(scope: ScopePtr) -> u64 {
        scope.add_units(BATCH);
        BATCH
    }

    /// Keeps a finished task's unit of the current scope as a credit.
    #[inline(always)]
    pub(in crate::raw) fn return_unit(&self) {
        self.credits.set(self.credits.get() + 1);
    }
}

/// The index of the pool's worker that is running the caller.
#[inline]
pub(crate) fn worker_index() -> Option<usize> {
    Current::get().worker().map(|worker| worker.index)
}

/// What the scheduler wants of the running worker, for a loop that decides whether to split.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    /// How many other workers could steal from it.
    pub(crate) thieves: usize,
    /// Whether the running code may run a child's work itself.
    pub(crate) may_inline: bool,
    /// True in a job's root and in a blocking pool, however much stack there is.
    pub(crate) never_inlines: bool,
    pub(crate) must_give_way: bool,
    /// Whether it has nothing queued or offered that a thief could take, so that splitting would feed one.
    pub(crate) is_bare: bool,
    /// Whether it has something there.
    pub(crate) has_spare: bool,
}

/// `None` on a thread that has no worker. On the way it answers thieves, who would otherwise have to use force.
#[inline(always)]
pub(crate) fn demand() -> Option<Demand> {
    let current = Current::get();
    let worker = current.worker()?;
    let has_spare = worker.remote.offered.len() + worker.remote.fresh.len() + worker.remote.spawned.len() > 0;
    if has_spare && worker.remote.has_requests() {
        worker.answer_thieves();
    }
    Some(Demand {
        thieves: worker.thieves,
        may_inline: current.local_with_stack().is_some(),
        never_inlines: current.floor.get() == usize::MAX,
        must_give_way: worker.remote.must_give_way(),
        is_bare: !has_spare && worker.thieves > 0 && worker.pops_newest_first(),
        has_spare,
    })
}

/// The pool of the enclosing finish.
pub(crate) fn current_scheduler() -> Option<std::sync::Arc<dyn crate::raw::Scheduler>> {
    Current::get().scope.get().map(|scope| scope.region_data().share_scheduler())
}

#[allow(dead_code, reason = "only `serrano::model` asks")]
pub(crate) fn current_job() -> Option<crate::raw::JobId> {
    Current::get().scope.get().map(|scope| scope.region_data().job)
}

/// Says that the running task is about to wake itself, only to let others run.
#[inline]
pub(crate) fn note_yield() {
    Current::get().has_yielded.set(true);
}

pub(crate) fn current_place() -> usize {
    Current::get().place.get()
}

/// How many places the enclosing finish's pool has.
pub(crate) fn place_count() -> Option<usize> {
    Current::get().scope.get().map(|scope| scope.scheduler().places())
}

/// How many finishes enclose the running code.
pub(crate) fn finish_depth() -> usize {
    Current::get().scope.get().map_or(0, ScopePtr::depth)
}

/// Whether this thread is one of any pool's.
pub(crate) fn is_worker() -> bool {
    Current::get().home.get().is_some()
}

/// Whether `pool` cannot stop before the caller returns: this is its thread, or is polling one of its scopes.
pub(crate) fn is_inside(pool: PoolId) -> bool {
    let current = Current::get();
    current.home.get() == Some(pool)
        || current.scope.get().is_some_and(|scope| PoolId::of(scope.scheduler()) == pool)
}
