//! The unsafe core: task frames, scopes and joins, behind a safe interface.
//!
//! The safety comments in this folder cite these rules.
//!
//! **Scopes**
//! - S1: a scope counts *units*. It is *open* while it has any, and once it has none it never opens again.
//!   An unfinished task holds one, and so does a thread that is polling the scope's body.
//! - S2: while a scope is open, so is its parent. During the body's first poll the poller holds the parent;
//!   before that poll returns, a scope that is still open takes a unit of the parent for itself.
//! - S3: a scope's memory lasts while it is open or a `ScopeRef` to it exists. A `ScopePtr` is dereferenced
//!   only on one of these grounds.
//! - S4: whenever user code runs, the thread's current scope, if it has one, is open.
//!
//! **Regions**
//! - R1: a `Region<'env>` names one scope, and `'env` lasts until that scope has closed.
//! - R2: a future that borrows for `'env` becomes a task only in a scope at or below that one. With S1 and
//!   S2, its borrows last until the task has been destroyed.
//!
//! **Tasks**
//! - T1: a frame lasts while its reference count is not zero. The scheduler holds one reference until the task
//!   is done, its handle holds one, and so does each cloned waker. A poller that has every reference frees the
//!   frame as the future ends, without setting `DONE`.
//! - T2: whoever sets `ACTIVE` owns the right to run the task, which a `Runnable` passes on. Only that owner
//!   touches the future and the header's cells, until it clears `ACTIVE` or sets `DONE`.
//! - T3: after `DONE`, the outcome belongs to the handle if there is one, and else to whoever set `DONE`.
//! - T4: the handle owns the joiner's slot while `JOINER` is clear. Whoever sets `DONE` while `JOINER` is set
//!   takes the waker from it.
//!
//! **Workers**
//! - W1: a worker is installed on a thread only while its `Runner` exists, and is hidden while the current scope
//!   belongs to another pool. Without one, the stack floor is `usize::MAX` and nothing is polled inline.

mod alloc;
mod hooks;
pub(crate) mod observe;
mod ops;
mod scope;
pub(crate) mod sync;
mod task;
mod worker;

#[cfg(feature = "tracing")]
pub(crate) use hooks::Spans;
pub(crate) use hooks::{Hook, HookSet, Start};
pub(crate) use ops::{
    Boxed, InOrder, InPlace, Lent, RawFinish, RawFork, RawJoin, RawLend, Root, block_on_root,
};
pub(crate) use scope::{
    Collector, Failure, JobId, Outcome, Region, ScopeRef, Stop, contain, is_cancelled, is_doomed,
    track_panic_order,
};
pub(crate) use task::{Joinable, RawHandle, Runnable, TaskId, Unstarted};
pub(crate) use worker::{
    ATTEMPTS_PER_FORCE, ForkRule, Remote, Routing, Runner, Turn, Worker, current_place, demand, finish_depth,
    is_inside, is_worker, note_yield, place_count, worker_index,
};

use std::sync::Arc;

/// What the core needs from a pool. None of it is on the path of a task that stays on its worker.
pub(crate) trait Scheduler: Send + Sync + 'static {
    /// Queues a task at `place`, for the stated reason.
    fn schedule(&self, task: Runnable, place: usize, why: Arrival);

    /// Makes sure that an idle worker of `place` looks for work. False if none is idle.
    fn wake_idle(&self, _place: usize) -> bool {
        false
    }

    /// Makes every idle worker of `place` look, for work that only one of them may take.
    fn wake_all(&self, _place: usize) {}

    /// The closures of `sync` calls that wait for a worker of `place`.
    fn posted(&self, place: usize) -> &sync::Posted;

    /// The workers of `place`, in the order of their indices.
    fn remotes(&self, _place: usize) -> &[Arc<Remote>] {
        &[]
    }

    /// Records a root scope, so that shutdown can reach it. Returns its key, or `None` after shutdown.
    fn admit(&self, root: ScopeRef) -> Option<usize>;

    /// The root scope under `key` has closed.
    fn retire(&self, key: usize);

    fn places(&self) -> usize;

    /// Whether a task is waiting at `place` that is in no worker's own queue.
    fn has_shared_tasks(&self, _place: usize) -> bool {
        false
    }

    /// Who follows every job of this pool.
    fn observer(&self) -> Option<&dyn observe::Observer> {
        None
    }
}

/// Why a task goes to its pool rather than to the current worker's own queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    /// Started by a thread that is not a worker of the place.
    Outside,
    /// The root of a job, or a task that was woken during inline work which then gave way.
    Urgent,
    /// It yielded, or the pool shares one queue.
    Deferred,
    /// Woken from suspension: `urgent` if from outside or to be cancelled.
    Woken { urgent: bool },
}

/// Gives the pool for a finish that is polled outside any other.
pub(crate) trait DefaultPool {
    fn scheduler() -> Arc<dyn Scheduler>;
}

/// Names a pool without keeping it alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PoolId(usize);

impl PoolId {
    #[inline]
    pub(crate) fn of(scheduler: &dyn Scheduler) -> PoolId {
        PoolId(std::ptr::from_ref(scheduler).addr())
    }
}
