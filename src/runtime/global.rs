//! The default pool, and which pool a call goes to when it names none.

use super::{Builder, Runtime, RuntimeHandle, explored};
use crate::error::{Error, ErrorKind};
use crate::primitives::{explorer, fork};
use crate::raw::{DefaultPool, Scheduler};
use crate::scheduler::Pool;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// One process's default pool. A child of `fork()` has none of its parent's threads, and may have inherited a held
/// lock, so it takes the next slot in the list.
struct Slot {
    started: OnceLock<(Runtime, Builder)>,
    /// Held while a first use starts the pool, so that racing threads do not start one each.
    starting: Mutex<()>,
    child: OnceLock<Box<Slot>>,
}

impl Slot {
    const fn new() -> Slot {
        Slot { started: OnceLock::new(), starting: Mutex::new(()), child: OnceLock::new() }
    }

    /// This process's slot, and the settings of its nearest ancestor that had a default pool.
    fn of_process() -> (&'static Slot, Option<&'static Builder>) {
        static FIRST: Slot = Slot::new();
        (0..fork::forks()).fold((&FIRST, None), |(slot, inherited), _| {
            let settings = slot.started.get().map(|(_, settings)| settings).or(inherited);
            (slot.child.get_or_init(|| Box::new(Slot::new())), settings)
        })
    }
}

/// Starts the default pool if need be. A failure is not remembered, so the next call tries again.
pub(crate) fn default_runtime() -> Result<&'static Runtime, Error> {
    let (slot, inherited) = Slot::of_process();
    if let Some((runtime, _)) = slot.started.get() {
        return Ok(runtime);
    }
    fork::count_forks();
    let _starting = slot.starting.lock().unwrap_or_else(PoisonError::into_inner);
    if slot.started.get().is_none() {
        let settings = inherited.cloned().unwrap_or_default();
        // If `build_global` has come in between, its pool stands.
        _ = slot.started.set((settings.clone().build_default()?, settings));
    }
    Ok(&slot.started.wait().0)
}

/// Makes the runtime from `start` the default pool, with the settings for a child of `fork()`. `None` if there is one.
pub(crate) fn start_default_with<E>(
    start: impl FnOnce() -> Result<(Runtime, Builder), E>,
) -> Option<Result<(), E>> {
    let (slot, _) = Slot::of_process();
    fork::count_forks();
    let _starting = slot.starting.lock().unwrap_or_else(PoisonError::into_inner);
    if slot.started.get().is_some() {
        return None;
    }
    start().map(|started| slot.started.set(started).ok()).transpose()
}

impl Builder {
    /// Starts the default pool with these settings. Call it early in `main`: otherwise the first use of the pool
    /// starts it, with the defaults.
    ///
    /// The pool lasts as long as the process. After `fork()` the child starts its own on first use, with the same
    /// settings.
    ///
    /// ```standalone_crate
    /// use serrano::{Runtime, RuntimeHandle};
    ///
    /// Runtime::builder().workers(3).thread_name("compute").build_global()?;
    /// assert_eq!(RuntimeHandle::current().workers(), 3);
    /// # Ok::<(), serrano::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`build`](Builder::build), after which it can be called again. [`ErrorKind::AlreadyStarted`] if the
    /// default pool is running.
    pub fn build_global(self) -> Result<(), Error> {
        let too_late = || {
            let message =
                "serrano's default pool has already started; call `build_global` once, before any use";
            Error::new(ErrorKind::AlreadyStarted, message)
        };
        if explorer::is_exploring() {
            return explored::set_default(&Pool::start_later(self.check()?))
                .then_some(())
                .ok_or_else(too_late);
        }
        let (slot, _) = Slot::of_process();
        if slot.started.get().is_some() {
            return Err(too_late());
        }
        slot.started.set((self.clone().build()?, self)).map_err(|_| too_late())
    }
}

impl RuntimeHandle {
    /// The runtime in force, which is where [`run`](crate::run) and every other call that names none does its work.
    ///
    /// In a task or a parallel closure that is the runtime which is running it. Elsewhere it is the default pool,
    /// which this starts if need be.
    ///
    /// ```
    /// use serrano::{Runtime, RuntimeHandle};
    ///
    /// let runtime = Runtime::builder().workers(3).build()?;
    /// assert_eq!(runtime.run(async |_| RuntimeHandle::current().workers()), 3);
    /// # Ok::<(), serrano::Error>(())
    /// ```
    ///
    /// # Panics
    /// If the default pool cannot be [built](Builder::build). The next call tries again.
    #[must_use]
    #[track_caller]
    pub fn current() -> RuntimeHandle {
        if explorer::is_exploring() {
            return or_panic(explored::in_force());
        }
        // A call under `unblock` can outlive its runtime, and then goes on with the default pool.
        if let Some(pool) = Pool::in_force().filter(|pool| crate::raw::is_worker() || !pool.is_shut_down()) {
            return RuntimeHandle { pool };
        }
        or_panic(default_runtime().map(Runtime::handle))
    }
}

#[track_caller]
fn or_panic(default_pool: Result<RuntimeHandle, Error>) -> RuntimeHandle {
    match default_pool {
        Ok(handle) => handle,
        Err(error) => panic!("serrano's default pool could not start: {error}"),
    }
}

/// Names the pool in force for the core, which asks for it outside every finish.
pub(crate) enum Global {}

impl DefaultPool for Global {
    fn scheduler() -> Arc<dyn Scheduler> {
        let handle = RuntimeHandle::current();
        if explorer::is_exploring() { handle.scheduler() } else { handle.pool }
    }
}
