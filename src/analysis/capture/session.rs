//! What the tasks of one recording share: the clock, and either the totals or the journal.

use super::journal::{Journal, Pen, SHARDS, shard_of};
use super::pending::Detail;
use crate::analysis::{Cost, Graph, Metrics};
use crate::primitives::Padded;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

pub(in crate::analysis) struct Session {
    /// Never reused, unlike its address.
    pub(super) id: u64,
    pub(super) cost: Cost,
    began: Instant,
    /// `None` if only work and span are wanted.
    journal: Option<Journal>,
    /// The work and the longest path of the tasks that have ended, by shard. Empty if there is a journal.
    totals: Box<[Padded<(AtomicU64, AtomicU64)>]>,
    locks: Padded<AtomicU32>,
}

impl Session {
    /// With a `limit` in bytes it keeps a log, and without one only the totals.
    pub(in crate::analysis) fn new(cost: Cost, limit: Option<usize>) -> Session {
        static BEGUN: AtomicU64 = AtomicU64::new(0);
        let totals = (0..if limit.is_none() { SHARDS } else { 0 }).map(|_| Padded::default()).collect();
        let id = BEGUN.fetch_add(1, Relaxed);
        Session {
            id,
            cost,
            began: Instant::now(),
            journal: limit.map(Journal::new),
            totals,
            locks: Padded::default(),
        }
    }

    #[inline]
    pub(in crate::analysis) fn is_logging(&self) -> bool {
        self.journal.as_ref().is_some_and(Journal::is_open)
    }

    #[inline]
    pub(super) fn detail(&self) -> Detail {
        if self.is_logging() { Detail::Everything } else { Detail::Totals }
    }

    /// Nanoseconds since the recording began, or 0 if nobody will look.
    #[inline]
    pub(super) fn now(&self) -> u64 {
        let is_wanted = self.journal.as_ref().map_or(self.cost == Cost::Time, Journal::is_open);
        if is_wanted { self.began.elapsed().as_nanos() as u64 } else { 0 }
    }

    /// A thread has one at a time, and takes it before the lock of any note or gather.
    #[inline]
    pub(super) fn pen(&self) -> Pen<'_> {
        Pen::new(self.journal.as_ref())
    }

    pub(super) fn number_lock(&self) -> u32 {
        self.locks.fetch_add(1, Relaxed)
    }

    /// Counts a task that has ended.
    #[inline]
    pub(super) fn add_task(&self, work: u64, path: u64) {
        if let Some((sum, span)) = self.totals.get(shard_of(crate::worker_index())).map(|shard| &**shard) {
            if work > 0 {
                _ = sum.fetch_update(Relaxed, Relaxed, |sum| Some(sum.saturating_add(work)));
            }
            raise(span, path);
        }
    }

    pub(in crate::analysis) fn metrics(&self) -> Metrics {
        let parts = self
            .totals
            .iter()
            .map(|shard| &**shard)
            .map(|(work, span)| (work.load(Relaxed), span.load(Relaxed)));
        let (work, span) = parts.fold((0, 0), |all, part| (part.0.saturating_add(all.0), part.1.max(all.1)));
        Metrics::new(work, span)
    }

    /// With `is_last` it ends the recording. `remedy` says how to raise the limit.
    pub(in crate::analysis) fn graph_so_far(&self, remedy: &str, is_last: bool) -> Graph {
        let journal = self.journal.as_ref().expect("a graph is asked only of a session with a log");
        let (log, error) = journal.read(remedy, is_last);
        Graph::of(log, error, self.cost)
    }
}

/// Most calls change nothing, and then leave the cache line shared.
#[inline]
pub(super) fn raise(maximum: &AtomicU64, to: u64) {
    if maximum.load(Relaxed) < to {
        maximum.fetch_max(to, Relaxed);
    }
}
