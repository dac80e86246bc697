//! Shutting a runtime down, and how long that waits for its threads.

use super::{Runtime, explored};
use crate::primitives::CORE_LOOM;
use crate::primitives::explorer::{self, Step};
use crate::raw::{self, PoolId};
use crate::scheduler::Pool;
use std::sync::mpsc;
use std::time::Duration;

/// How long a drop waits on a thread that the runtime's tasks may be waiting for in turn.
const WAIT_INSIDE_ANOTHER: Duration = Duration::from_secs(1);

impl Runtime {
    /// Cancels the runtime's jobs as a drop does, and returns at once. The threads end by themselves, once each
    /// running task has reached an `.await`.
    pub fn shutdown_background(self) {
        if !self.is_shut_down() {
            self.shut_down();
        }
    }

    /// Cancels the runtime's jobs as a drop does, and waits at most `limit` for its threads. Returns whether they
    /// have all ended. If not they end by themselves, as after [`shutdown_background`](Runtime::shutdown_background).
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let runtime = serrano::Runtime::builder().build()?;
    /// let _job = runtime.submit(std::future::pending::<()>());
    /// assert!(runtime.shutdown_timeout(Duration::from_secs(60)));
    /// # Ok::<(), serrano::Error>(())
    /// ```
    pub fn shutdown_timeout(self, limit: Duration) -> bool {
        self.handle.pool.is_inherited() || self.stop(Some(limit))
    }

    /// Unlike the handle's call, this is no step for an explorer: only the runtime's owner changes the answer.
    fn is_shut_down(&self) -> bool {
        self.handle.pool.is_inherited() || self.handle.pool.is_shut_down()
    }

    fn shut_down(&self) {
        explorer::tell(Step::Contend);
        self.handle.pool.shut_down();
        if explorer::is_exploring() {
            explored::halt_jobs(&self.handle.pool);
        }
    }

    /// Returns whether every thread has ended.
    fn stop(&self, limit: Option<Duration>) -> bool {
        let pool = &self.handle.pool;
        self.shut_down();
        if explorer::is_exploring() {
            let have_ended = explored::join_jobs(pool);
            if !have_ended || !pool.has_threads() {
                return have_ended;
            }
        }
        if raw::is_inside(PoolId::of(&**pool)) {
            return false;
        }
        // A model has no clock.
        let Some(limit) = limit.filter(|_| !CORE_LOOM) else {
            pool.join_threads();
            return true;
        };
        // A join has no time limit, so another thread does it.
        let ((joined, outcome), pool) = (mpsc::channel(), pool.clone());
        let joiner = std::thread::Builder::new().spawn(move || {
            pool.join_threads();
            drop(pool);
            _ = joined.send(());
        });
        joiner.is_ok_and(|joiner| outcome.recv_timeout(limit).is_ok() && joiner.join().is_ok())
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // Otherwise one of the calls above has done its waiting, or this is a child of `fork()`.
        if !self.is_shut_down() {
            let is_inside_another = Pool::in_force().is_some() || raw::place_count().is_some();
            self.stop(is_inside_another.then_some(WAIT_INSIDE_ANOTHER));
        }
    }
}
