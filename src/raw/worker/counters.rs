//! What a worker has done so far. Any thread may read the counts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub(crate) struct Counters {
    /// Without the forks, which are counted by their choice.
    pub(crate) tasks: Counter,
    pub(crate) steals: Counter,
    pub(crate) suspensions: Counter,
    pub(crate) help_first: Counter,
    pub(crate) work_first: Counter,
    /// Tasks taken from the worker's own woken queue.
    pub(super) resumed: Counter,
}

/// Written only by the thread that has the worker, so it needs no locked instruction.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline(always)]
    pub(in crate::raw) fn bump(&self) {
        self.add(1);
    }

    #[inline(always)]
    pub(in crate::raw) fn add(&self, more: usize) {
        self.0.store(self.get() + more as u64, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
