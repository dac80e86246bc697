//! A pool's threads: starting and joining them.

use super::pool::{Config, Pool};
use super::ticker::Ticker;
use super::{Waiting, wrappers};
use crate::error::{Error, ErrorKind};
use crate::primitives::{CORE_LOOM, Mutex, affinity, fork, thread};
use crate::raw::Worker;
use std::sync::{Arc, mpsc};

/// Inline polls get a quarter of the stack, up to this. Deeper nests would gain nothing.
const MAX_INLINE_STACK: usize = 512 << 10;

#[derive(Default)]
pub(super) struct Threads {
    handles: Mutex<Vec<thread::JoinHandle<()>>>,
    pub(super) ticker: Ticker,
    process: fork::Process,
    /// The workers of a pool from `start_later`, until its threads start.
    unstarted: Option<Mutex<Vec<Worker>>>,
}

impl Threads {
    pub(super) fn worker_woke(&self) {
        self.ticker.worker_woke();
    }

    pub(super) fn worker_rests(&self) {
        self.ticker.worker_rests();
    }

    pub(super) fn wake_ticker(&self) {
        self.ticker.wake();
    }
}

impl Config {
    /// How much stack inline polls may use. A blocking pool runs nothing inline.
    pub(super) fn inline_stack(&self) -> Option<usize> {
        (self.waiting == Waiting::Cooperative).then(|| (self.stack_size / 4).min(MAX_INLINE_STACK))
    }
}

impl Pool {
    /// Starts every thread. If one fails to, the others are joined.
    pub(crate) fn start(config: Config) -> Result<Arc<Pool>, Error> {
        let (pool, workers) = Pool::new(config);
        let pool = Arc::new(pool);
        pool.staff(workers).map(|()| pool)
    }

    fn staff(self: &Arc<Self>, workers: Vec<Worker>) -> Result<(), Error> {
        crate::raw::track_panic_order();
        let started = self.start_workers(workers).and_then(|()| self.start_ticker());
        if started.is_err() {
            self.shut_down();
            self.join_threads();
        }
        started
    }

    /// A pool for an explored program, which needs no threads. It may outlive the run, in a static perhaps, so
    /// `start_if_unstarted` still starts them.
    pub(crate) fn start_later(config: Config) -> Arc<Pool> {
        let (mut pool, workers) = Pool::new(config);
        pool.threads.unstarted = Some(Mutex::new(workers));
        Arc::new(pool)
    }

    pub(crate) fn start_if_unstarted(self: &Arc<Self>) -> Result<(), Error> {
        let workers = self.threads.unstarted.as_ref().map(|workers| std::mem::take(&mut *workers.lock()));
        workers
            .filter(|workers| !workers.is_empty() && !self.is_shut_down())
            .map_or(Ok(()), |it| self.staff(it))
    }

    /// Whether there is a thread to join.
    pub(crate) fn has_threads(&self) -> bool {
        !self.threads.handles.lock().is_empty()
    }

    /// A pool in which no worker is ever idle, so that the caller of a `sync` call runs all of it.
    pub(crate) fn without_threads(config: Config) -> Arc<Pool> {
        Arc::new(Pool::new(config).0)
    }

    fn start_workers(self: &Arc<Self>, workers: Vec<Worker>) -> Result<(), Error> {
        let (report, reports) = mpsc::channel::<Result<(), Error>>();
        for worker in workers {
            let (index, report) = (worker.index(), report.clone());
            self.spawn(&index.to_string(), Some(self.config.stack_size), move |pool| {
                let pinned = if pool.config.pin_workers { affinity::pin(index) } else { Ok(()) };
                let pinned = pinned.map_err(|cause| {
                    Error::new(
                        ErrorKind::ThreadStart,
                        format!("could not pin worker {index} to a core: {cause}"),
                    )
                });
                wrappers::main(pool, index, Some(worker), move |started| {
                    _ = report.send(pinned.and(started))
                });
            })?;
        }
        drop(report);
        if CORE_LOOM { Ok(()) } else { reports.iter().collect() }
    }

    /// Starts a spare thread of a blocking pool. If the user's code wraps it, this waits to hear that it works.
    pub(super) fn start_spare(self: &Arc<Self>, index: usize) -> Result<(), Error> {
        let (report, reports) = mpsc::channel();
        self.spawn(&index.to_string(), Some(self.config.stack_size), move |pool| {
            wrappers::main(pool, index, None, move |started| _ = report.send(started));
        })?;
        if CORE_LOOM || self.config.wrappers.is_empty() { Ok(()) } else { reports.iter().collect() }
    }

    pub(super) fn start_ticker(self: &Arc<Self>) -> Result<(), Error> {
        if CORE_LOOM { Ok(()) } else { self.spawn("tick", None, |pool| pool.tick_until_stopped()) }
    }

    fn spawn(
        self: &Arc<Self>,
        suffix: &str,
        stack_size: Option<usize>,
        main: impl FnOnce(&Arc<Pool>) + Send + 'static,
    ) -> Result<(), Error> {
        let name = format!("{}-{suffix}", self.config.thread_name);
        let mut builder = thread::Builder::new().name(name.clone());
        if let Some(bytes) = stack_size {
            builder = builder.stack_size(bytes);
        }
        let pool = self.clone();
        let handle = affinity::unpinned(|| builder.spawn(move || main(&pool))).map_err(|cause| {
            Error::new(ErrorKind::ThreadStart, format!("could not start the thread {name:?}: {cause}"))
        })?;
        self.threads.handles.lock().push(handle);
        Ok(())
    }

    /// Whether this process got the pool through `fork()`. It then has none of the threads, and any of the pool's
    /// locks may be held for ever.
    pub(crate) fn is_inherited(&self) -> bool {
        !self.threads.process.is_current()
    }

    /// Waits for every thread of a pool that is shutting down. The caller is none of them.
    pub(crate) fn join_threads(&self) {
        // A thread records any spare that it starts before it ends, so none is missed.
        while let Some(handle) = { self.threads.handles.lock().pop() } {
            // User code cannot end a thread; if a fault of ours did, the panic hook has said so.
            _ = handle.join();
        }
    }
}
