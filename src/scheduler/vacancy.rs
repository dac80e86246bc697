//! Pools whose threads somebody else provides.

use super::pool::{Config, Pool};
use super::worker_loop;
use crate::error::Error;
use crate::raw::{self, Worker};
use std::sync::Arc;

/// A worker that has no thread. Others can still steal what it has queued.
pub(crate) struct Vacancy {
    pub(crate) pool: Arc<Pool>,
    pub(crate) index: usize,
    /// `None` while it is installed on a thread.
    worker: Option<Worker>,
}

impl Pool {
    /// Starts only the timer. With `oldest_first`, workers take their own spawned closures in that order.
    pub(crate) fn start_vacant(
        config: Config,
        oldest_first: bool,
    ) -> Result<(Arc<Pool>, Vec<Vacancy>), Error> {
        raw::track_panic_order();
        let (mut pool, workers) = Pool::new(config);
        pool.spawns.oldest_first = oldest_first;
        let pool = Arc::new(pool);
        // There a program brings its own threads, if it has any.
        if !cfg!(target_family = "wasm") {
            pool.start_ticker()?;
        }
        let vacancy =
            |worker: Worker| Vacancy { pool: pool.clone(), index: worker.index(), worker: Some(worker) };
        let vacancies = workers.into_iter().map(vacancy).collect();
        Ok((pool, vacancies))
    }
}

impl Vacancy {
    /// Calls `code` with this thread, which is no pool's, as the worker.
    pub(crate) fn fill_during(&mut self, code: impl FnOnce()) {
        self.pool.in_force_during(|| raw::sync::as_worker(self.pool.clone(), &mut self.worker, code));
    }

    /// Runs the worker's loop on this thread, which is no pool's, until the pool stops.
    pub(crate) fn work(&mut self) {
        self.worker = self.pool.in_force_during(|| worker_loop::main(&self.pool, self.worker.take()));
    }
}
