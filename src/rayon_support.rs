//! What the package in `rayon-core/` needs of the runtime. It is no part of serrano's API, and may change at any time.
//!
//! Unlike the calls in [`sync`](crate::sync), these run every closure whatever panics, and run it on a worker.

pub use crate::raw::sync::{Inherited, Scope, ScopeWith};

use crate::error::Error;
use crate::primitives::HAS_THREADS;
use crate::raw::observe::{Construct, Manner};
use crate::raw::sync::{self, AfterPanic, Elsewhere, Erased, Reach};
use crate::raw::{self, Failure, PoolId, Scheduler};
use crate::runtime::{self, Global, Runtime, RuntimeHandle};
use crate::scheduler;
use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

/// The most workers that a pool can have.
pub const MAX_WORKERS: usize = runtime::MAX_WORKERS;

/// The size of a worker's stack, unless the user chooses one.
pub fn stack_size() -> usize {
    runtime::default_stack_size()
}

/// A worker of a new pool, in need of a thread.
pub struct Vacancy(scheduler::Vacancy);

opaque_debug!(Vacancy);

thread_local! {
    /// The worker that this thread is during each call here, and only then. It is taken out meanwhile.
    static STANDING_BY: RefCell<Option<scheduler::Vacancy>> = const { RefCell::new(None) };
}

impl Vacancy {
    /// The worker's number in its pool.
    pub fn index(&self) -> usize {
        self.0.index
    }

    /// Works on this thread, which is no pool's, until the pool stops. The thread is that worker during `first` and
    /// `last` too.
    pub fn work(mut self, first: Option<impl FnOnce()>, last: Option<impl FnOnce()>) {
        first.into_iter().for_each(|first| self.0.fill_during(first));
        self.0.work();
        last.into_iter().for_each(|last| self.0.fill_during(last));
    }

    /// Makes this thread the worker during each later call of this module.
    pub fn stand_by(self) {
        STANDING_BY.set(Some(self.0));
    }
}

fn standing_by<R>(look: impl FnOnce(&scheduler::Vacancy) -> R) -> Option<R> {
    STANDING_BY.try_with(|slot| slot.borrow().as_ref().map(look)).ok().flatten()
}

/// Calls `code` once, as the worker that this thread stands by for, if there is one.
fn on_duty(code: &mut dyn FnMut()) {
    struct Duty(Option<scheduler::Vacancy>);

    impl Drop for Duty {
        fn drop(&mut self) {
            STANDING_BY.set(self.0.take());
        }
    }

    match STANDING_BY.try_with(RefCell::take) {
        Ok(vacancy @ Some(_)) => {
            Duty(vacancy).0.iter_mut().for_each(|vacancy| vacancy.fill_during(&mut *code))
        }
        _ => code(),
    }
}

/// A pool of workers. It does not keep them running.
#[derive(Clone)]
pub struct Pool(Arc<scheduler::Pool>);

opaque_debug!(Pool);

impl Pool {
    /// A new pool with no threads yet. `None` stands for the default setting.
    pub fn vacant(
        workers: Option<usize>,
        stack_size: Option<usize>,
        oldest_first: bool,
    ) -> Result<(Pool, Vec<Vacancy>), Error> {
        let config = runtime::settings_for(workers, stack_size).check()?;
        let (pool, vacancies) = scheduler::Pool::start_vacant(config, oldest_first)?;
        Ok((Pool(pool), vacancies.into_iter().map(Vacancy).collect()))
    }

    /// The pool of the calls that name none.
    #[track_caller]
    pub fn current() -> Pool {
        crate::primitives::explorer::refuse("a pool of rayon's", "use the calls of `serrano::sync`");
        match standing_by(|vacancy| vacancy.pool.clone()) {
            Some(pool) => Pool(pool),
            None if lacks_threads() => Pool::of_this_thread(),
            None => Pool(RuntimeHandle::current().pool),
        }
    }

    /// What rayon falls back on where threads cannot start.
    fn of_this_thread() -> Pool {
        let (pool, vacancies) = Pool::vacant(Some(1), None, false).unwrap_or_else(|error| panic!("{error}"));
        vacancies.into_iter().for_each(Vacancy::stand_by);
        pool
    }

    /// How many workers it has.
    #[inline]
    pub fn workers(&self) -> usize {
        self.0.config.workers
    }

    /// This thread's index, if it is one of this pool's workers.
    #[inline]
    pub fn worker_index(&self) -> Option<usize> {
        let if_ours = |it: &scheduler::Vacancy| Arc::ptr_eq(&it.pool, &self.0).then_some(it.index);
        self.0.own_worker().or_else(|| standing_by(if_ours)?)
    }

    /// Lets the threads end as soon as no job is left. It cancels nothing.
    pub fn stop_when_idle(&self) {
        if !self.0.is_inherited() {
            self.0.stop_when_idle();
        }
    }

    /// Whether this thread [stands by](Vacancy::stand_by) for this pool, outside any call of it.
    pub fn is_served_by_caller(&self) -> bool {
        self.0.own_worker().is_none() && self.worker_index().is_some()
    }

    /// Runs `closure` on one of the workers, and holds this thread meanwhile.
    #[track_caller]
    pub fn install<R: Send>(&self, closure: impl FnOnce() -> R + Send) -> R {
        let _entered = Construct::of_caller(Manner::MovesToPool).running(&closure).enter();
        // Without its type, so that the rest is compiled only once.
        let (mut closure, mut value) = (Some(closure), None);
        self.install_erased(&mut || value = closure.take().map(|closure| closure()));
        value.expect("a call that returns has run its closure")
    }

    fn install_erased(&self, closure: &mut (dyn FnMut() + Send)) {
        on_duty(&mut || {
            // Even with its worker hidden, a thread of the pool must not wait: it may be the only one.
            if sync::is_at_home(PoolId::of(&*self.0)) {
                return closure();
            }
            self.open_scope(|scope| scope.spawn(|_| closure()));
        });
    }

    /// Calls `body` on this thread, and returns once the workers have run every closure that was spawned.
    #[track_caller]
    pub fn scope<'scope, R>(&self, body: impl FnOnce(&Scope<'scope>) -> R) -> R {
        let _entered = Construct::of_caller(Manner::Splits).running(&body).enter();
        let (mut body, mut value) = (Some(body), None);
        self.scope_erased(&mut |scope| value = body.take().map(|body| body(scope)));
        value.expect("a scope that returns has run its body")
    }

    fn scope_erased<'scope>(&self, body: &mut dyn FnMut(&Scope<'scope>)) {
        on_duty(&mut || self.open_scope(&mut *body));
    }

    /// rayon's unsafe code cannot cope with a join that runs neither closure. So if this pool has shut down, the scope
    /// is on the default one.
    fn open_scope<'scope>(&self, body: impl FnOnce(&Scope<'scope>)) {
        let mut body = Some(body);
        let mut is_refused_by = |pool: Arc<dyn Scheduler>| {
            let call = |scope: &Scope<'scope>| body.take().into_iter().for_each(|body| body(scope));
            match sync::scope_on(&pool, AfterPanic::RunTheRest, call) {
                Err(failure) if failure.as_halt().is_none() => failure.raise(),
                // A shutdown that comes later skips no closure, so it is nothing to report.
                _ => body.is_some(),
            }
        };
        if is_refused_by(self.0.clone()) {
            let default = runtime::default_runtime().unwrap_or_else(|error| panic!("{error}"));
            is_refused_by(default.handle.scheduler());
        }
    }

    /// Queues a closure that nobody waits for, for any worker or for one. It must not panic.
    #[track_caller]
    pub fn spawn(&self, worker: Option<usize>, closure: impl FnOnce() + Send + 'static) {
        let _entered = Construct::of_caller(Manner::Submits).running(&closure).enter();
        let adopted = Inherited::adopted_by(&*self.0);
        if let Some(worker) = worker {
            return sync::spawn_on(self.0.clone(), worker, || match adopted {
                Some(context) => context.run(closure),
                None => closure(),
            });
        }
        let context = match adopted {
            Some(context) => context,
            None => Inherited::capture(),
        };
        let mut closure: Option<Box<dyn FnOnce() + Send>> = Some(Box::new(|| context.run(closure)));
        on_duty(&mut || closure.take().into_iter().for_each(|closure| self.0.spawn_closure(closure)));
    }
}

/// Set once the default pool is one from [`start_default`], whose threads the program has provided.
static HAS_OWN_DEFAULT: OnceLock<()> = OnceLock::new();

/// Whether this is WebAssembly, and no worker would ever come to a call of this thread.
fn lacks_threads() -> bool {
    cfg!(target_family = "wasm")
        && !raw::is_worker()
        && HAS_OWN_DEFAULT.get().is_none()
        && (!HAS_THREADS || runtime::default_runtime().is_err())
}

/// Makes the pool from `start` the default one. `None`, with `start` uncalled, if that has already started.
pub fn start_default<E>(start: impl FnOnce() -> Result<Pool, E>) -> Option<Result<(), E>> {
    runtime::start_default_with(|| {
        let pool = start()?.0;
        HAS_OWN_DEFAULT.get_or_init(|| ());
        let settings = runtime::settings_for(Some(pool.config.workers), Some(pool.config.stack_size));
        Ok((Runtime { handle: RuntimeHandle { pool } }, settings))
    })
}

/// Whether this thread works for a pool, or stands by for one.
pub fn has_pool() -> bool {
    raw::is_worker() || standing_by(|_| ()).is_some()
}

/// How many workers the current pool has.
#[inline]
#[track_caller]
pub fn workers() -> usize {
    match scheduler::Pool::workers_in_force() {
        Some(workers) => workers,
        None => Pool::current().workers(),
    }
}

/// This thread's index in its pool.
#[inline]
pub fn worker_index() -> Option<usize> {
    raw::worker_index().or_else(|| standing_by(|vacancy| vacancy.index))
}

/// Whether this worker has work in its own queues.
pub fn has_queued() -> Option<bool> {
    worker_index().map(|_| on_worker(|| sync::has_queued() || Pool::current().0.has_spawned()))
}

/// On a worker, runs one queued closure, related to the caller or not. Says whether it found one.
pub fn run_queued(from_anywhere: bool) -> Option<bool> {
    let run = |reach| Pool::current().0.run_spawned(reach) || sync::run_queued_closure(reach);
    worker_index().map(|_| on_worker(|| run(Reach::ThisWorker) || from_anywhere && run(Reach::ThePool)))
}

/// Runs `closure` here if this thread is a worker, and otherwise on one of the current pool's.
#[inline]
#[track_caller]
pub fn on_worker<R: Send>(closure: impl FnOnce() -> R + Send) -> R {
    if raw::worker_index().is_some() { closure() } else { on_another_thread(closure) }
}

#[cold]
#[inline(never)]
#[track_caller]
fn on_another_thread<R: Send>(closure: impl FnOnce() -> R + Send) -> R {
    Pool::current().install(closure)
}

/// [`Pool::scope`] on the current pool.
#[inline]
#[track_caller]
pub fn scope<'scope, R>(body: impl FnOnce(&Scope<'scope>) -> R) -> R {
    if raw::worker_index().is_none() {
        return Pool::current().scope(body);
    }
    sync::scope::<Global, R>(AfterPanic::RunTheRest, body).unwrap_or_else(|failure| failure.raise())
}

/// How many workers the scope's pool has.
pub fn workers_of(scope: &Scope<'_>) -> usize {
    scope.workers()
}

/// Queues `closure` for one worker of the scope's pool, which runs it even while it waits.
#[track_caller]
pub fn spawn_on<'scope>(
    scope: &Scope<'scope>,
    worker: usize,
    closure: impl FnOnce(&Scope<'scope>) + Send + 'scope,
) {
    scope.spawn_on(worker, closure);
}

/// Runs both closures in the current pool, and tells each whether it has changed thread.
#[inline(always)]
#[track_caller]
pub fn join<RA: Send, RB: Send>(
    a: impl FnOnce(bool) -> RA + Send,
    b: impl FnOnce(bool) -> RB + Send,
) -> (RA, RB) {
    sync::join::<OnAWorker, _, _, _, _>(AfterPanic::RunTheRest, a, b)
}

/// Moves a join to a worker first.
enum OnAWorker {}

impl Elsewhere for OnAWorker {
    const NAMES_CLOSURES: bool = true;

    fn join(after_panic: AfterPanic, a: Erased<'_>, b: Erased<'_>) -> Result<(), Failure> {
        if raw::worker_index().is_some() {
            // The closure hides the caller's line, which observers have been told already.
            return on_worker(|| Global::join(after_panic, a, b));
        }
        let pool = Pool::current();
        let moves = pool.worker_index().is_none() && !sync::is_at_home(PoolId::of(&*pool.0));
        pool.install_erased(&mut || {
            sync::join::<Global, _, _, _, _>(after_panic, |it| a(it || moves), |it| b(it || moves));
        });
        Ok(())
    }
}
