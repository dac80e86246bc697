//! Submitting jobs to a runtime from outside it.

use super::conclude_job;
use super::explored::{self, BlockOnProbe};
use crate::error::Error;
use crate::primitives::explorer::{self, Patience, Step};
use crate::raw::observe::{Construct, Manner};
use crate::raw::{self, Root, Scheduler, Stop, Unstarted};
use crate::scheduler::{Pool, Stats};
use std::fmt;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

/// A cloneable way to submit jobs to a [`Runtime`](crate::Runtime). It does not keep the runtime running.
#[derive(Clone)]
pub struct RuntimeHandle {
    pub(crate) pool: Arc<Pool>,
}

impl RuntimeHandle {
    /// Starts `future` on this runtime, at once, in a finish of its own. The result can be awaited from any
    /// executor, another runtime's workers included.
    ///
    /// The job is no part of the caller's finish.
    ///
    /// ```
    /// let runtime = serrano::Runtime::builder().workers(2).build()?;
    /// let job = runtime.handle().submit(async { serrano::join(async { 6 }, async { 7 }).await });
    /// assert_eq!(futures::executor::block_on(job)?, (6, 7));
    /// # Ok::<(), serrano::Error>(())
    /// ```
    ///
    /// # Errors
    /// The runtime shut down before the job ended, or a blocking one ran out of threads.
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
        Submission::new(Root::submit(self.scheduler(), Unstarted::new(future)))
    }

    /// Calls `closure` with this runtime in force. See [`Runtime::install`](crate::Runtime::install).
    ///
    /// # Panics
    /// Raises the closure's panic. Also panics, without calling it, if the runtime has shut down.
    #[track_caller]
    pub fn install<R: Send>(&self, closure: impl FnOnce() -> R + Send) -> R {
        let _entered = Construct::of_caller(Manner::MovesToPool).enter();
        match raw::sync::install(&self.scheduler(), closure) {
            Ok(value) => value,
            Err(failure) => failure.raise(),
        }
    }

    /// The number of workers.
    pub fn workers(&self) -> usize {
        self.pool.config.workers
    }

    /// What the runtime has done so far. See [`Runtime::stats`](crate::Runtime::stats).
    pub fn stats(&self) -> Stats {
        self.pool.stats()
    }

    /// Whether the runtime has been dropped, so that every new job fails.
    pub fn is_shut_down(&self) -> bool {
        explorer::tell(Step::Contend);
        self.pool.is_inherited() || self.pool.is_shut_down()
    }

    /// For `loom-tests`, whose pools have no timer.
    #[cfg(serrano_core_model)]
    pub fn rescue_forks(&self, on_rescue: impl Fn()) {
        self.pool.rescue_forks(on_rescue);
    }

    #[track_caller]
    pub(crate) fn scheduler(&self) -> Arc<dyn Scheduler> {
        assert!(
            !self.pool.is_inherited(),
            "this serrano runtime was built before `fork()`, and its threads are not in the child process; \
             build a new one there, or use the default pool"
        );
        if explorer::is_exploring() {
            return explored::scheduler_for(&self.pool)
                .expect("an explorer runs a program only during a run");
        }
        if explorer::AVAILABLE
            && let Err(error) = self.pool.start_if_unstarted()
        {
            panic!("this serrano runtime was built by an explored program, and could not start now: {error}");
        }
        self.pool.clone()
    }
}

impl fmt::Debug for RuntimeHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuntimeHandle").field("workers", &self.pool.config.workers).finish_non_exhaustive()
    }
}

/// A running job, from [`RuntimeHandle::submit`].
#[must_use = "dropping a submission cancels its job"]
pub struct Submission<T> {
    job: Root<T>,
    probe: [BlockOnProbe; explorer::AVAILABLE as usize],
}

impl<T> Submission<T> {
    pub(super) fn new(job: Root<T>) -> Submission<T> {
        Submission { job, probe: std::array::from_fn(|_| BlockOnProbe::default()) }
    }
}

impl<T: Send> Future for Submission<T> {
    type Output = Result<T, Error>;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Submission { job, probe } = &mut *self;
        let Some(probe) = probe.first_mut().filter(|_| explorer::is_exploring()) else {
            return Poll::Ready(conclude_job(ready!(job.poll_or_give_way(cx.waker()))));
        };
        if ready!(probe.poll_must_block(cx.waker())) {
            let outcome = explorer::block("a job", Patience::UntilDeadlock, |waker| job.poll(waker));
            return Poll::Ready(conclude_job(outcome.unwrap_or(Err(Stop::Cancelled))));
        }
        explorer::tell(Step::At(Location::caller()));
        let Poll::Ready(outcome) = job.poll_or_give_way(cx.waker()) else {
            explorer::tell(Step::Wait("a job"));
            probe.begin(cx.waker());
            return Poll::Pending;
        };
        Poll::Ready(conclude_job(outcome))
    }
}

opaque_debug!(Submission<T>);
