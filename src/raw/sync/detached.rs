//! Work in a job of its own, which nobody waits for: the caller's finish neither counts it nor cancels it.

use super::call::{AfterPanic, Call, Surroundings};
use super::scope::Scope;
use super::{call_as_child, within};
use crate::primitives::Parker;
use crate::raw::hooks::{HookSet, Start, Switch};
use crate::raw::observe::{self, Logical};
use crate::raw::ops::AbortOnUnwind;
use crate::raw::scope::{EnteredScope, UnitGuard, catch, contain};
use crate::raw::task::{Detached, Unstarted};
use crate::raw::worker::{Current, EnclosingJoins, Runner, Worker};
use crate::raw::{Arrival, PoolId, Scheduler};
use std::sync::{Arc, LazyLock};

/// Opens a job that ends with the guard and its tasks. It starts out cancelled if the pool has shut down.
fn open_job(pool: Arc<dyn Scheduler>) -> UnitGuard {
    let current = Current::get();
    let (joins, mut owner) = (current.enclosing_joins.get(), None);
    let entered = EnteredScope::open_root(current, pool);
    let job = entered.scope.try_hold().expect("a scope is open while it is entered");
    entered.leave(&mut owner);
    current.enclosing_joins.set(joins);
    owner.expect("`leave` gives the scope an owner").let_run();
    job
}

/// Queues `future` at `place`, with no hooks. If the pool has shut down, it is dropped here.
pub(crate) fn start_job(
    pool: Arc<dyn Scheduler>,
    place: usize,
    why: Arrival,
    future: impl Future<Output = ()> + Send + 'static,
) {
    let job = open_job(pool);
    let scope = job.scope();
    if !scope.is_cancelled() {
        let frame = Unstarted::new(future);
        within(scope, || {
            // SAFETY: the future is `Send` and borrows nothing, and `scope` is the current one.
            let task = unsafe { Detached::start(frame, Current::get(), scope, None) };
            scope.scheduler().schedule(task, place, why);
        });
    }
}

/// Calls `code` on this thread, in a new job of `pool`. The tasks that it starts are not waited for.
pub(crate) fn in_own_job(pool: Arc<dyn Scheduler>, code: impl FnOnce()) {
    let (current, job, mut ended) = (Current::get(), open_job(pool), Ok(()));
    let from_depth = current.local().map_or(0, |local| local.depth());
    let joins = current.enclosing_joins.replace(EnclosingJoins { task: None, from_depth });
    within(job.scope(), || ended = catch(code));
    current.enclosing_joins.set(joins);
    drop(job);
    ended.unwrap_or_else(|failure| failure.raise());
}

/// Calls `code` in a job of its own, with this thread as `worker`, and then puts that back. The thread is no pool's.
pub(crate) fn as_worker(pool: Arc<dyn Scheduler>, worker: &mut Option<Worker>, code: impl FnOnce()) {
    let current = Current::get();
    assert!(current.home.get().is_none(), "a thread works for one pool at a time");
    let taken = worker.take().expect("a worker is used by one call at a time");
    // The thread may be polling a finish. That stays open, since we keep its credits and give them back.
    let (guard, outer) = (AbortOnUnwind, (current.scope.take(), current.credits.take()));
    let mut runner = Runner::new(pool.clone());
    let joins = current.enclosing_joins.get();
    runner.set_worker(taken, None);
    let ended = catch(|| in_own_job(pool, code));
    *worker = runner.take_worker();
    drop(runner);
    current.enclosing_joins.set(joins);
    current.scope.set(outer.0);
    current.credits.set(outer.1);
    guard.disarm();
    ended.unwrap_or_else(|failure| failure.raise());
}

/// A call with no owner and one closure, and the finish that an owner would have kept open for it.
pub(super) struct Ownerless {
    scope: Scope<'static>,
    _job: UnitGuard,
}

// SAFETY: a scope is made to be shared, and any thread may give a unit back.
unsafe impl Send for Ownerless {}
// SAFETY: the same.
unsafe impl Sync for Ownerless {}

/// Stands for the parker of an owner that does not exist.
static NOBODY: LazyLock<Arc<Parker>> = LazyLock::new(Arc::default);

/// Queues `closure` for one worker of `pool`, as [`Scope::spawn_on`] does. It must not panic.
///
/// After a shutdown only a job that is still live keeps the threads, so the closure then becomes part of the caller's.
/// If the caller is in none of this pool's, it is dropped.
#[track_caller]
pub(crate) fn spawn_on(pool: Arc<dyn Scheduler>, worker: usize, closure: impl FnOnce() + Send + 'static) {
    let id = PoolId::of(&*pool);
    let callers = || Current::get().scope.get().filter(|it| PoolId::of(it.scheduler()) == id)?.try_hold();
    let Some(job) = Some(open_job(pool)).filter(|job| !job.scope().is_cancelled()).or_else(callers) else {
        return;
    };
    let surroundings = Surroundings { scope: job.scope(), hooks: None };
    // SAFETY: the guard of the finish stays beside the call, which keeps both alive until its one closure has run.
    // That closure borrows nothing, and never sees the scope.
    let call = unsafe {
        let scope = Scope::ownerless(Call::new(surroundings, None, &NOBODY, 0, AfterPanic::RunTheRest));
        Arc::new(Ownerless { scope, _job: job })
    };
    call.scope.call().keep_until_released(call.clone());
    call.scope.spawn_on(worker, |_| closure());
}

/// The task-locals and span of a spawn, for a closure that waits in a queue outside the core.
pub struct Inherited(Option<HookSet>);

impl Inherited {
    /// Those of the running code, for a child of it.
    #[inline]
    #[track_caller]
    pub fn capture() -> Inherited {
        Inherited(HookSet::for_child(Current::get(), Start::Spawn))
    }

    /// For a closure that is a job of `pool`, if that has an observer which is not following the running code.
    #[inline]
    #[track_caller]
    pub(crate) fn adopted_by(pool: &dyn Scheduler) -> Option<Inherited> {
        let adopted = if Logical::is_wanted() { return None } else { observe::adopt(pool)? };
        let _switch = adopted.switch();
        Some(Inherited(HookSet::for_child(Current::get(), Start::Root)))
    }

    /// Calls `closure` as that child, whatever the running code has.
    #[inline]
    pub fn run(self, closure: impl FnOnce()) {
        if self.0.is_none() && Current::get().hook_set.get().is_none() {
            return closure();
        }
        let switch = self.0.is_none().then(|| Switch::to(None));
        let ended = call_as_child(self.0.as_ref(), closure);
        drop(switch);
        // Whoever waits for the running code has waited for this child too.
        contain(|| self.0.into_iter().for_each(HookSet::joined));
        ended.unwrap_or_else(|failure| failure.raise());
    }
}

opaque_debug!(Inherited);

/// The index of this thread's worker, if that is one of `pool`'s.
#[inline]
pub(crate) fn index_in(pool: PoolId) -> Option<usize> {
    Current::get().worker().filter(|worker| worker.pool == pool).map(Worker::index)
}

/// Whether this thread is one of `pool`'s, with or without a worker just now.
pub(crate) fn is_at_home(pool: PoolId) -> bool {
    Current::get().home.get() == Some(pool)
}

/// Whether this thread's worker has work in its own queues.
pub(crate) fn has_queued() -> bool {
    Current::get().local().is_some_and(|local| local.has_work())
}

/// Whether this thread's worker has been asked to return to its loop.
pub(crate) fn must_give_way() -> bool {
    Current::get().local().is_some_and(|local| local.must_give_way())
}
