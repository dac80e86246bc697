//! Pools of workers: building one, running jobs on it, and shutting it down.
//!
//! A program needs none of this until it wants settings of its own, since [`run`](crate::run()) and
//! [`finish`](crate::finish()) start a default pool. A [`Builder`] makes a [`Runtime`], and a [`RuntimeHandle`] reaches
//! it from elsewhere. A *job* is the work of one call such as [`Runtime::run`], with every task that it starts.

mod builder;
pub(crate) mod explored;
mod futures_spawn;
mod global;
mod handle;
mod shutdown;
#[cfg(feature = "tokio")]
mod tokio;
mod unwind_safe;

pub use crate::scheduler::{Policy, Stats, Waiting, WorkerThread};
pub use builder::Builder;
#[cfg(feature = "analysis")]
pub(crate) use builder::from_environment;
pub(crate) use builder::{MAX_WORKERS, default_stack_size, settings_for};
pub(crate) use global::{Global, default_runtime, start_default_with};
pub use handle::{RuntimeHandle, Submission};

use crate::error::Error;
use crate::raw::{self, Outcome, Stop};
use std::fmt;

/// A fixed pool of workers.
///
/// Most programs need none of their own: [`run`](crate::run) and [`finish`](crate::finish) use a default pool, which starts
/// on first use or with [`Builder::build_global`].
///
/// ```
/// let runtime = serrano::Runtime::builder().workers(2).build()?;
/// let words = ["async", "finish"];
/// let letters = runtime.run(async |cx| {
///     let (a, b) = cx.join(async { words[0].len() }, async { words[1].len() }).await;
///     a + b
/// });
/// assert_eq!(letters, 11);
/// # Ok::<(), serrano::Error>(())
/// ```
///
/// # Shutdown
/// Dropping a runtime cancels its jobs, destroys each of their tasks once, and joins every thread. So it waits
/// for running tasks to reach an `.await`. Whoever awaits a [`Submission`] gets [`ErrorKind::Shutdown`].
///
/// Dropped by one of its own tasks it cannot wait. Dropped in the work of another runtime, which its own tasks may be
/// waiting for, it waits at most a second. Either way the threads then end by themselves.
/// [`shutdown_timeout`](Runtime::shutdown_timeout) and [`shutdown_background`](Runtime::shutdown_background) set
/// the wait.
///
/// # After `fork()`
/// The child has none of a runtime's threads, so giving it work there panics. The default pool starts afresh.
///
/// [`ErrorKind::Shutdown`]: crate::ErrorKind::Shutdown
#[doc(alias = "ThreadPool", alias = "Executor")]
pub struct Runtime {
    pub(crate) handle: RuntimeHandle,
}

impl Runtime {
    /// Settings for a new runtime.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Starts `future` as a job of its own, to be awaited from any executor. See [`RuntimeHandle::submit`].
    ///
    /// # Cancel safety
    /// Dropping the submission cancels the job and returns at once.
    ///
    /// # Panics
    /// The `.await` raises the first panic of any of the job's tasks, once all have stopped.
    #[track_caller]
    pub fn submit<F>(&self, future: F) -> Submission<F::Output>
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        // Not through the handle's call: in a debug build each one copies the future on the stack.
        Submission::new(raw::Root::submit(self.handle.scheduler(), raw::Unstarted::new(future)))
    }

    /// Calls `closure` on one of this runtime's workers, so that the [`sync`](crate::sync) calls and each
    /// [`run`](crate::run) inside it use this runtime. It may borrow anything.
    ///
    /// The calling thread is held meanwhile. A worker of this runtime simply makes the call, and one of another still
    /// serves the calls that come back to its own.
    ///
    /// ```
    /// let runtime = serrano::Runtime::builder().workers(2).build()?;
    /// let mut numbers = [3, 1, 2];
    /// runtime.install(|| serrano::sync::forall(&mut numbers, |n| *n *= 10));
    /// assert_eq!(numbers, [30, 10, 20]);
    /// # Ok::<(), serrano::Error>(())
    /// ```
    ///
    /// # Panics
    /// Raises the closure's panic.
    #[track_caller]
    pub fn install<R: Send>(&self, closure: impl FnOnce() -> R + Send) -> R {
        self.handle.install(closure)
    }

    /// A cloneable way to submit jobs, which does not keep the runtime running.
    #[must_use]
    pub fn handle(&self) -> RuntimeHandle {
        self.handle.clone()
    }

    /// The number of workers.
    pub fn workers(&self) -> usize {
        self.handle.workers()
    }

    /// The scheduling policy.
    pub fn policy(&self) -> Policy {
        self.handle.pool.config.policy
    }

    /// What the runtime has done so far.
    ///
    /// ```
    /// let runtime = serrano::Runtime::builder().workers(1).build()?;
    /// runtime.run(async |cx| (0..3).for_each(|_| cx.spawn(async {})));
    /// assert_eq!((runtime.stats().tasks, runtime.stats().peak_threads), (3, 1));
    /// # Ok::<(), serrano::Error>(())
    /// ```
    pub fn stats(&self) -> Stats {
        self.handle.stats()
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("workers", &self.workers()).field("policy", &self.policy()).finish()
    }
}

/// A job's panic goes on in its caller. Anything else that stopped it is an error.
#[track_caller]
pub(crate) fn conclude_job<T>(outcome: Outcome<T>) -> Result<T, Error> {
    match outcome {
        Ok(value) => Ok(value),
        Err(Stop::Cancelled) => Err(Error::cancelled()),
        Err(Stop::Failed(failure)) => match failure.as_halt() {
            Some(error) => Err(error.clone()),
            None => failure.raise(),
        },
    }
}
