//! A pool's threads: starting and joining them, and the ticker that makes inline work give way.

use super::pool::{Config, Pool};
use super::{Waiting, wrappers};
use crate::error::{Error, ErrorKind};
use crate::primitives::atomic::Ordering::{Acquire, Relaxed};
use crate::primitives::{CORE_LOOM, Mutex, Parker, system, thread};
use crate::raw::{Arrival, Scheduler, Worker};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// How long inline work may go on before its worker looks around.
const TICK: Duration = Duration::from_millis(1);

/// While every worker is in a long leaf, or has no core, ticks go unanswered. After this many the timer slows down,
/// by a tick for each as many again.
const UNANSWERED_TICKS: u32 = 8;
const SLOWEST_TICK: Duration = Duration::from_millis(32);

/// Inline polls get a quarter of the stack, up to this. Deeper nests would gain nothing.
const MAX_INLINE_STACK: usize = 512 << 10;

#[derive(Default)]
pub(super) struct Threads {
    handles: Mutex<Vec<thread::JoinHandle<()>>>,
    /// Workers that are neither asleep nor blocked. The ticker rests while there are none.
    awake: AtomicUsize,
    ticker: Parker,
}

impl Threads {
    pub(super) fn worker_woke(&self) {
        self.awake.fetch_add(1, Relaxed);
        self.wake_ticker();
    }

    pub(super) fn worker_rests(&self) {
        self.awake.fetch_sub(1, Relaxed);
    }

    pub(super) fn wake_ticker(&self) {
        if !CORE_LOOM {
            self.ticker.unpark();
        }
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
        crate::raw::track_panic_order();
        let (pool, workers) = Pool::new(config);
        let pool = Arc::new(pool);
        let started = pool.start_workers(workers).and_then(|()| pool.start_ticker());
        if started.is_err() {
            pool.shut_down();
            pool.join_threads();
        }
        started.map(|()| pool)
    }

    fn start_workers(self: &Arc<Self>, workers: Vec<Worker>) -> Result<(), Error> {
        let (report, reports) = mpsc::channel::<Result<(), Error>>();
        for worker in workers {
            let (index, report) = (worker.index(), report.clone());
            self.spawn(&index.to_string(), Some(self.config.stack_size), move |pool| {
                let pinned = if pool.config.pin_workers { system::pin_to_core(index) } else { Ok(()) };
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
        let handle = builder.spawn(move || main(&pool)).map_err(|cause| {
            Error::new(ErrorKind::ThreadStart, format!("could not start the thread {name:?}: {cause}"))
        })?;
        self.threads.handles.lock().push(handle);
        Ok(())
    }

    /// Waits for every thread of a pool that is shutting down. The caller is none of them.
    pub(crate) fn join_threads(&self) {
        // A thread records any spare that it starts before it ends, so none is missed.
        while let Some(handle) = { self.threads.handles.lock().pop() } {
            // User code cannot end a thread; if a fault of ours did, the panic hook has said so.
            _ = handle.join();
        }
    }

    fn tick_until_stopped(&self) {
        // Remotes that had a forked child waiting at the last tick.
        let mut waiting = vec![false; self.config.workers];
        let mut unanswered = 0_u32;
        while !self.stopped.load(Acquire) {
            if self.threads.awake.load(Relaxed) == 0 {
                self.threads.ticker.park();
                unanswered = 0;
                continue;
            }
            if unanswered >= UNANSWERED_TICKS {
                self.threads.ticker.park_for((TICK * (unanswered / UNANSWERED_TICKS)).min(SLOWEST_TICK));
            }
            std::thread::sleep(TICK);
            let is_answered = self.remotes().any(|remote| !remote.must_give_way() || remote.has_forked());
            unanswered = if is_answered { 0 } else { unanswered.saturating_add(1) };
            let remotes = self.places.iter().enumerate().flat_map(|(index, place)| {
                place.remotes.iter().map(move |remote| (index, place.remotes.len() > 1, remote))
            });
            for ((place, has_peers, remote), was_waiting) in remotes.zip(&mut waiting) {
                // A parent that ignores a fork's `Pending` and computes on would hide the child.
                let is_stuck = remote.must_give_way() && remote.has_forked();
                if std::mem::replace(was_waiting, is_stuck)
                    && is_stuck
                    && has_peers
                    && let Some(child) = remote.take_forked()
                {
                    self.schedule(child, place, Arrival::Urgent);
                }
                remote.ask_to_give_way();
            }
        }
    }
}
