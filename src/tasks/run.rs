//! `run`: the way in from plain code.

use super::Cx;
use crate::error::{Error, ErrorKind};
use crate::raw::{self, Failure};
use crate::runtime::{Runtime, RuntimeHandle, conclude_job};
use std::sync::Arc;

impl Runtime {
    /// Runs the future that `root` makes, and blocks until it and every task under it are gone.
    ///
    /// Its tasks may borrow whatever outlives this call, through the [`Cx`]. The closure is called on this
    /// thread, and the future is polled on the workers.
    ///
    /// # On a worker
    /// It may be called from a task or a [`sync`](crate::sync) closure, of any runtime. The thread is then held, and
    /// runs nothing but the new job and what that calls. On its own runtime it runs the job's tasks itself, at its own
    /// [place](crate::Builder::places), and idle workers help, so one worker is enough.
    ///
    /// The caller cannot be cancelled meanwhile, and the job must not wait for a task outside it unless another worker
    /// is free to run that. Async code should await a [`finish`](crate::finish) instead.
    ///
    /// # Panics
    /// Raises the first panic of any task, once all have stopped. Also panics with any error that
    /// [`try_run`](Runtime::try_run) would return.
    #[track_caller]
    pub fn run<'env, F>(&self, root: impl FnOnce(Cx<'env>) -> F) -> F::Output
    where
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        match conclude_job(block_on(self.handle.scheduler(), Box::new(root))) {
            Ok(value) => value,
            Err(error) => raise(&error),
        }
    }

    /// Like [`run`](Runtime::run), with a failure of the pool as an error.
    ///
    /// ```
    /// use serrano::{ErrorKind, Runtime, Waiting};
    ///
    /// let one_thread = Runtime::builder().waiting(Waiting::Blocking { max_threads: 1 }).build()?;
    /// let waited = one_thread.try_run(async |cx| cx.future(async {}).await);
    /// assert_eq!(waited.unwrap_err().kind(), ErrorKind::MaxThreads);
    /// # Ok::<(), serrano::Error>(())
    /// ```
    ///
    /// # Errors
    /// A [blocking](crate::Waiting::Blocking) runtime ran out of threads, or could not start one. Or the caller is a
    /// task whose own runtime has shut down.
    ///
    /// # Panics
    /// Raises the first panic of any task, once all have stopped.
    #[track_caller]
    pub fn try_run<'env, F>(&self, root: impl FnOnce(Cx<'env>) -> F) -> Result<F::Output, Error>
    where
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        conclude_job(block_on(self.handle.scheduler(), Box::new(root)))
    }
}

/// [`Runtime::run`] on the [runtime in force](RuntimeHandle::current): the caller's own, or else the default pool.
///
/// ```
/// let mut rows = vec![vec![3, 1, 2], vec![9, 8, 7]];
/// serrano::run(|cx| {
///     rows.iter_mut().for_each(|row| cx.spawn(async { row.sort() }));
///     async {}
/// });
/// assert_eq!(rows, [[1, 2, 3], [7, 8, 9]]);
/// ```
///
/// # Panics
/// As [`Runtime::run`] does, and if the default pool cannot be [built](crate::Builder::build).
#[doc(alias = "block_on")]
#[track_caller]
pub fn run<'env, F>(root: impl FnOnce(Cx<'env>) -> F) -> F::Output
where
    F: Future<Output: Send + 'env> + Send + 'env,
{
    let scheduler = RuntimeHandle::current().scheduler();
    match conclude_job(block_on(scheduler, Box::new(root))) {
        Ok(value) => value,
        Err(error) => raise(&error),
    }
}

/// A shutdown is about to cancel the task that called `run`, if a task did, so it is no failure of that task's.
/// `root` is boxed because it may have captured a large future, which a debug build would copy at every call.
#[track_caller]
fn block_on<'env, F>(
    scheduler: Arc<dyn raw::Scheduler>,
    root: Box<impl FnOnce(Cx<'env>) -> F>,
) -> raw::Outcome<F::Output>
where
    F: Future<Output: Send + 'env> + Send + 'env,
{
    raw::block_on_root(scheduler, |region| root(Cx::new(region)))
}

#[cold]
#[track_caller]
fn raise(error: &Error) -> ! {
    if error.kind() == ErrorKind::Shutdown && raw::is_worker() {
        Failure::consequence(error.to_string()).raise()
    }
    panic!("{error}")
}
