//! The log while it is being written: a part for each worker, under one size limit.

use crate::analysis::log::{Began, LockSet, Log, NONE};
use crate::error::{Error, ErrorKind};
use crate::primitives::{Mutex, MutexGuard, Padded};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};

pub(super) const SHARDS: usize = 64;

/// A shard adds to the shared size once it has grown by this many bytes.
const GRAIN: usize = 4096;

/// A shard reserves this many numbers of steps at a time.
const BLOCK: u32 = 128;

/// Below this many bytes, the numbers of the steps and of the edges fit in 32 bits.
const HIGHEST_LIMIT: u64 = 16 << 30;

pub(super) struct Journal {
    shards: Box<[Padded<Mutex<Shard>>]>,
    steps: Padded<AtomicU32>,
    bytes: Padded<AtomicUsize>,
    limit: usize,
    is_stopped: AtomicBool,
    lock_sets: Padded<Mutex<FxHashMap<LockSet, u32>>>,
}

#[derive(Default)]
struct Shard {
    log: Log,
    counted: usize,
    numbers: Range<u32>,
}

#[inline]
pub(super) fn shard_of(worker: Option<usize>) -> usize {
    worker.map_or(0, |worker| worker + 1) % SHARDS
}

impl Journal {
    pub(super) fn new(limit: usize) -> Journal {
        Journal {
            shards: (0..SHARDS).map(|_| Padded::default()).collect(),
            steps: Padded::default(),
            bytes: Padded::default(),
            limit: usize::try_from(HIGHEST_LIMIT).map_or(limit, |highest| limit.min(highest)),
            is_stopped: AtomicBool::new(false),
            lock_sets: Padded::new(Mutex::new(FxHashMap::from_iter([(LockSet::new(), 0)]))),
        }
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        !self.is_stopped.load(Relaxed)
    }

    /// Locks every shard at one instant, so that no entry refers to one that is left out.
    fn lock_all(&self) -> Vec<MutexGuard<'_, Shard>> {
        self.shards.iter().map(|shard| shard.lock()).collect()
    }

    fn stop(&self) {
        let _shards = self.lock_all();
        self.is_stopped.store(true, Relaxed);
    }

    /// The log so far, and an error if it has passed the limit. `remedy` says how to raise that.
    /// With `is_last` the recording ends, and otherwise this is a copy.
    pub(super) fn read(&self, remedy: &str, is_last: bool) -> (Log, Option<Error>) {
        let (mut shards, mut log) = (self.lock_all(), Log::default());
        self.is_stopped.fetch_or(is_last, Relaxed);
        for shard in &mut shards {
            log.append(if is_last { std::mem::take(&mut **shard).log } else { shard.log.clone() });
        }
        let known = self.lock_sets.lock();
        log.lock_sets = vec![LockSet::new(); known.len()];
        known.iter().for_each(|(set, &number)| log.lock_sets[number as usize].clone_from(set));
        let error = (self.bytes.load(Relaxed).max(log.bytes()) > self.limit).then(|| {
            let message = format!(
                "the recording stopped at its limit of {} bytes; raise it with {remedy}, use a smaller input, \
                 or ask `analysis::measure` for work and span alone",
                self.limit
            );
            Error::new(ErrorKind::RecordingLimit, message)
        });
        (log, error)
    }

    #[inline(never)]
    fn count(&self, mut shard: MutexGuard<'_, Shard>) {
        let growth = shard.log.bytes() - shard.counted;
        if growth >= GRAIN {
            shard.counted += growth;
            drop(shard);
            if self.bytes.fetch_add(growth, Relaxed) + growth > self.limit {
                self.stop();
            }
        }
    }
}

/// The right to write to this worker's part of the log. It writes nothing if there is none, or that has stopped.
pub(super) struct Pen<'a>(Option<(&'a Journal, MutexGuard<'a, Shard>)>);

impl<'a> Pen<'a> {
    #[inline]
    pub(super) fn new(journal: Option<&'a Journal>) -> Pen<'a> {
        let Some(journal) = journal.filter(|journal| journal.is_open()) else { return Pen(None) };
        let shard = journal.shards[shard_of(crate::worker_index())].lock();
        Pen(journal.is_open().then_some((journal, shard)))
    }

    #[inline]
    pub(super) fn write(&mut self, write: impl FnOnce(&mut Log)) {
        if let Some((_, shard)) = &mut self.0 {
            write(&mut shard.log);
        }
    }

    /// Gives the new step's number, or `NONE` without a log. `task` gives the step's task from its number.
    #[inline]
    pub(super) fn begin_step(&mut self, task: impl FnOnce(u32) -> u32, finish: u32, after: u32) -> u32 {
        let Some((journal, shard)) = &mut self.0 else { return NONE };
        let step = shard.numbers.next().unwrap_or_else(|| {
            let first = journal.steps.fetch_add(BLOCK, Relaxed);
            shard.numbers = first + 1..first + BLOCK;
            first
        });
        shard.log.steps.push(Began { step, task: task(step), finish, after });
        step
    }

    pub(super) fn number_lock_set(&mut self, held: &[(u32, bool)]) -> u32 {
        let Some((journal, shard)) = self.0.as_mut().filter(|_| !held.is_empty()) else { return 0 };
        let mut known = journal.lock_sets.lock();
        if let Some(&number) = known.get(held) {
            return number;
        }
        let number = known.len() as u32;
        known.insert(held.to_vec(), number);
        shard.log.bytes_elsewhere += size_of::<(LockSet, u32)>() + size_of_val(held);
        number
    }
}

impl Drop for Pen<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some((journal, shard)) = self.0.take() {
            journal.count(shard);
        }
    }
}
