//! What the tasks of one recording share: the totals, and the log with its size limit.

use crate::analysis::log::{Began, LockSet, Log};
use crate::analysis::{Cost, Graph, Metrics};
use crate::error::{Error, ErrorKind};
use crate::primitives::{Mutex, Padded};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// Workers write to different parts of the log, which are put together at the end.
const SHARDS: usize = 64;

/// A shard adds to the shared size once it has grown by this many bytes.
const GRAIN: usize = 4096;

/// Below this many bytes, the numbers of the steps and of the edges fit in 32 bits.
const HIGHEST_LIMIT: u64 = 16 << 30;

pub(in crate::analysis) struct Session {
    pub(super) cost: Cost,
    began: Instant,
    /// `None` if only work and span are wanted.
    journal: Option<Journal>,
    work: Padded<AtomicU64>,
    span: Padded<AtomicU64>,
    locks: AtomicU32,
}

struct Journal {
    shards: Box<[Padded<Mutex<Shard>>]>,
    steps: Padded<AtomicU32>,
    bytes: Padded<AtomicUsize>,
    limit: usize,
    is_stopped: AtomicBool,
    lock_sets: Mutex<HashMap<LockSet, u32>>,
}

#[derive(Default)]
struct Shard {
    log: Log,
    counted: usize,
}

/// The right to write to the log. A step's number and its entry go in together, so none is ever missing.
pub(super) struct Pen<'a> {
    pub(super) log: &'a mut Log,
    steps: &'a AtomicU32,
}

impl Pen<'_> {
    /// `task` gives the step's task from its number.
    pub(super) fn begin_step(&mut self, task: impl FnOnce(u32) -> u32, finish: u32, after: u32) -> u32 {
        let step = self.steps.fetch_add(1, Relaxed);
        self.log.steps.push(Began { step, task: task(step), finish, after });
        step
    }
}

impl Session {
    /// With a `limit` in bytes it keeps a log, and without one only the totals.
    pub(in crate::analysis) fn new(cost: Cost, limit: Option<usize>) -> Session {
        let journal = limit.map(|limit| Journal {
            shards: (0..SHARDS).map(|_| Padded::default()).collect(),
            steps: Padded::default(),
            bytes: Padded::default(),
            limit: usize::try_from(HIGHEST_LIMIT).map_or(limit, |highest| limit.min(highest)),
            is_stopped: AtomicBool::new(false),
            lock_sets: Mutex::new(HashMap::from([(LockSet::new(), 0)])),
        });
        let (work, span) = Default::default();
        Session { cost, began: Instant::now(), journal, work, span, locks: AtomicU32::new(0) }
    }

    pub(in crate::analysis) fn is_logging(&self) -> bool {
        self.journal.as_ref().is_some_and(|journal| !journal.is_stopped.load(Relaxed))
    }

    /// Nanoseconds since the recording began, or 0 if nobody will look.
    pub(super) fn now(&self) -> u64 {
        let is_wanted = if self.journal.is_some() { self.is_logging() } else { self.cost == Cost::Time };
        if is_wanted { self.began.elapsed().as_nanos() as u64 } else { 0 }
    }

    /// Calls `write`, unless there is no log or it has stopped.
    #[inline]
    pub(super) fn write<R>(&self, write: impl FnOnce(&mut Pen<'_>) -> R) -> Option<R> {
        let journal = self.journal.as_ref().filter(|_| self.is_logging())?;
        let mut shard = journal.shards[crate::worker_index().map_or(0, |worker| worker + 1) % SHARDS].lock();
        if journal.is_stopped.load(Relaxed) {
            return None;
        }
        let written = write(&mut Pen { log: &mut shard.log, steps: &journal.steps });
        let growth = shard.log.bytes() - shard.counted;
        if growth >= GRAIN {
            shard.counted += growth;
            drop(shard);
            if journal.bytes.fetch_add(growth, Relaxed) + growth > journal.limit {
                drop(journal.stop());
            }
        }
        Some(written)
    }

    pub(super) fn number_lock(&self) -> u32 {
        self.locks.fetch_add(1, Relaxed)
    }

    pub(super) fn number_lock_set(&self, held: &LockSet) -> u32 {
        let Some(journal) = self.journal.as_ref().filter(|_| !held.is_empty()) else { return 0 };
        let mut known = journal.lock_sets.lock();
        if let Some(&number) = known.get(held) {
            return number;
        }
        let number = known.len() as u32;
        known.insert(held.clone(), number);
        number
    }

    /// Counts a task that has ended.
    pub(super) fn add_task(&self, work: u64, path: u64) {
        if self.journal.is_none() {
            if work > 0 {
                _ = self.work.fetch_update(Relaxed, Relaxed, |sum| Some(sum.saturating_add(work)));
            }
            raise(&self.span, path);
        }
    }

    pub(in crate::analysis) fn metrics(&self) -> Metrics {
        Metrics::new(self.work.load(Relaxed), self.span.load(Relaxed))
    }

    /// Ends the recording. `remedy` says how to raise the limit.
    pub(in crate::analysis) fn graph(&self, remedy: &str) -> Graph {
        let journal = self.journal.as_ref().expect("a graph is asked only of a session with a log");
        let mut log = Log::default();
        journal.stop().into_iter().for_each(|part| log.append(part));
        if journal.bytes.load(Relaxed).max(log.bytes()) > journal.limit {
            let message = format!(
                "the recording stopped at its limit of {} bytes; raise it with {remedy}, use a smaller input, \
                 or ask `analysis::measure` for work and span alone",
                journal.limit
            );
            return Graph::failed(Error::new(ErrorKind::RecordingLimit, message));
        }
        let known = std::mem::take(&mut *journal.lock_sets.lock());
        let mut lock_sets = vec![LockSet::new(); known.len()];
        known.into_iter().for_each(|(set, number)| lock_sets[number as usize] = set);
        Graph::of(log, lock_sets, self.cost)
    }
}

impl Journal {
    /// Takes every shard at one instant, so that no entry refers to one that is left behind.
    fn stop(&self) -> Vec<Log> {
        let mut shards: Vec<_> = self.shards.iter().map(|shard| shard.lock()).collect();
        self.is_stopped.store(true, Relaxed);
        shards.iter_mut().map(|shard| std::mem::take(&mut **shard).log).collect()
    }
}

/// Most calls change nothing, and then leave the cache line shared.
pub(super) fn raise(maximum: &AtomicU64, to: u64) {
    if maximum.load(Relaxed) < to {
        maximum.fetch_max(to, Relaxed);
    }
}
