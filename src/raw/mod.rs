//! The unsafe core: task frames, scopes and joins, behind a safe interface.
//!
//! Read `README.md` in this folder first. It has the glossary, who owns what, and the numbered rules (S1, T2 and so on)
//! that the safety comments cite.

mod alloc;
mod buffer;
mod checkpoint;
mod contained;
mod hooks;
pub(crate) mod observe;
mod ops;
mod scope;
pub(crate) mod sync;
mod task;
mod ticks;
mod wanted;
mod worker;

pub(crate) use buffer::{Filled, Vacant};
pub(crate) use checkpoint::{Checkpoint, checkpoint};
pub(crate) use contained::Contained;
#[cfg(feature = "tracing")]
pub(crate) use hooks::Spans;
pub(crate) use hooks::{Hook, HookSet, Start};
pub(crate) use ops::{
    Boxed, InOrder, InPlace, Lent, RawFinish, RawFork, RawJoin, RawLend, Root, UntilError, block_on_root,
};
pub(crate) use scope::{
    Collector, Failure, JobId, Outcome, Region, ScopeRef, Stop, catch_poll, contain, drop_each, is_cancelled,
    is_doomed, is_still_raising, track_panic_order,
};
pub(crate) use task::{Joinable, RawHandle, Runnable, TaskId, Unstarted};
pub(crate) use ticks::{note_tick, ticks};
pub(crate) use wanted::{is_worker_wanted, wake_behind_others};
#[allow(unused_imports, reason = "only `serrano::model` uses it")]
pub(crate) use worker::current_job;
pub(crate) use worker::{
    ATTEMPTS_PER_FORCE, ForkRule, Remote, Routing, Runner, Turn, Worker, current_place, current_scheduler,
    demand, finish_depth, is_inside, is_worker, note_yield, place_count, worker_index,
};
#[cfg(feature = "analysis")]
pub(crate) use worker::{First, ForkHistory};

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

    /// Under an explorer, takes a closure that would otherwise be posted.
    fn schedule_closure(&self, closure: sync::Loose) {
        closure.run();
    }

    /// Under an explorer, returns once some closure of `call` may have run. The caller owns that call.
    fn wait_for_closures(&self, _call: usize) {}

    /// The workers of `place`, in the order of their indices.
    fn remotes(&self, _place: usize) -> &[Arc<Remote>] {
        &[]
    }

    /// Records a root scope, so that shutdown can reach it. Returns its key, or `None` after shutdown.
    fn admit(&self, root: ScopeRef) -> Option<usize>;

    /// The root scope under `key` has closed.
    fn retire(&self, key: usize);

    fn places(&self) -> usize;

    /// The size of each worker's stack, if it is known.
    fn stack_size(&self) -> Option<usize> {
        None
    }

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
