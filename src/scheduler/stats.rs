//! A pool's counters.

use crate::primitives::Padded;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// What a runtime has done since it was built. See [`Runtime::stats`](crate::Runtime::stats).
///
/// Each worker keeps its own counts, so reading them disturbs nobody. While jobs are running they may lag.
///
/// `==` compares only the counts. It leaves out `queued` and `busy`, which depend on when they are read.
#[doc(alias = "RuntimeMetrics")]
#[derive(Clone, Copy, Debug, Default, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Each `spawn`, `fork` and `future`, and one for each `join`. Not the futures given to `run` and `submit`,
    /// nor the bodies of `seq` clauses that held.
    pub tasks: u64,
    /// Tasks that a worker took from another.
    pub steals: u64,
    /// Times that a task stopped to wait. A yield is not a wait.
    pub suspensions: u64,
    /// Forks on a worker at which the parent went first.
    pub help_first: u64,
    /// Forks on a worker at which the child went first.
    pub work_first: u64,
    /// The most threads that the pool has had for running tasks.
    pub peak_threads: usize,
    /// Tasks and closures that are ready to run and wait for a worker, the second branches of joins included. The
    /// queues are read one after another, so it is exact only while none changes.
    pub queued: usize,
    /// The time for which workers have had work, added up over all of them and up to this moment. It never falls.
    ///
    /// A worker that blocks inside a task is busy, and one that searches for work or sleeps is not. Work on other
    /// threads is left out, such as the share that the caller of a `sync` loop takes.
    pub busy: Duration,
}

impl PartialEq for Stats {
    fn eq(&self, other: &Stats) -> bool {
        let counts = |it: &Stats| {
            let Stats {
                tasks,
                steals,
                suspensions,
                help_first,
                work_first,
                peak_threads,
                queued: _,
                busy: _,
            } = *it;
            (tasks, steals, suspensions, help_first, work_first, peak_threads)
        };
        counts(self) == counts(other)
    }
}

/// A stopwatch for each worker. It reads the clock only when it finds work after having none, and when it runs out.
pub(super) struct BusyTime {
    /// Nanoseconds, shifted left by one. A stopped watch holds its total. One that is `RUNNING` holds the instant at
    /// which it would have started had it never stopped, so that a single load gives a reading.
    watches: Box<[Padded<AtomicU64>]>,
    /// The highest sum so far. A reader can run on past the instant at which a worker is about to stop its watch.
    highest: AtomicU64,
}

const RUNNING: u64 = 1;

fn now() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64
}

impl BusyTime {
    pub(super) fn new(workers: usize) -> BusyTime {
        BusyTime { watches: (0..workers).map(|_| Padded::default()).collect(), highest: AtomicU64::new(0) }
    }

    /// Starts or stops a worker's watch, unless it is so already. Only the thread that has the worker calls it.
    pub(super) fn set_busy(&self, worker: usize, is_busy: bool) {
        let (watch, state) = (&self.watches[worker], if is_busy { RUNNING } else { 0 });
        let held = watch.load(Relaxed);
        if held & RUNNING != state {
            watch.store(now().saturating_sub(held >> 1) << 1 | state, Relaxed);
        }
    }

    pub(super) fn total(&self) -> Duration {
        let reading =
            |held: u64| if held & RUNNING == 0 { held >> 1 } else { now().saturating_sub(held >> 1) };
        let sum = self.watches.iter().map(|watch| reading(watch.load(Relaxed))).fold(0, u64::saturating_add);
        Duration::from_nanos(sum.max(self.highest.fetch_max(sum, Relaxed)))
    }
}
