//! `run`: the way in from plain code.

use super::Cx;
use crate::error::Error;
use crate::raw;
use crate::runtime::{Runtime, RuntimeHandle, conclude_job};

impl Runtime {
    /// Runs the future that `root` makes, and blocks until it and every task under it are gone.
    ///
    /// Its tasks may borrow whatever outlives this call, through the [`Cx`]. The closure is called on this
    /// thread, and the future is polled on the workers.
    ///
    /// # Panics
    /// Raises the first panic of any task, once all have stopped. Also panics with any error that
    /// [`try_run`](Runtime::try_run) would return, and on a worker of any runtime, which it would block.
    #[track_caller]
    pub fn run<'env, F>(&self, root: impl FnOnce(Cx<'env>) -> F) -> F::Output
    where
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        match self.try_run(root) {
            Ok(value) => value,
            Err(error) => panic!("{error}"),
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
    /// Only a [blocking](crate::Waiting::Blocking) runtime fails: when it runs out of threads, or cannot start one.
    ///
    /// # Panics
    /// Raises the first panic of any task, once all have stopped. Also panics on a worker of any runtime.
    #[track_caller]
    pub fn try_run<'env, F>(&self, root: impl FnOnce(Cx<'env>) -> F) -> Result<F::Output, Error>
    where
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        refuse_worker();
        conclude_job(raw::block_on_root(self.handle.scheduler(), |region| root(Cx::new(region))))
    }
}

/// [`Runtime::run`] on the default pool.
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
    refuse_worker();
    let scheduler = RuntimeHandle::current().scheduler();
    match conclude_job(raw::block_on_root(scheduler, |region| root(Cx::new(region)))) {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

#[track_caller]
fn refuse_worker() {
    assert!(
        !raw::is_worker(),
        "`run` was called on a serrano worker, which it would block; \
         use `serrano::finish(..).await`, or `runtime.submit(..).await` for another runtime"
    );
}
