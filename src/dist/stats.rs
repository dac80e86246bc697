//! What a rank counts about its traffic.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

macro_rules! stats {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// One rank's totals since its program began, from [`Rank::stats`](super::Rank::stats). They are exact
        /// between epochs. Requests, replies, fences and array operations count as messages too.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Stats {
            $($(#[$doc])* pub $name: u64,)*
        }

        /// The live form of [`Stats`]. Nothing is decided by these, so they are all relaxed.
        #[derive(Default)]
        pub(super) struct Gauges {
            $(pub $name: Gauge,)*
        }

        impl Gauges {
            pub fn read(&self) -> Stats {
                Stats { $($name: self.$name.0.load(Relaxed),)* }
            }
        }
    };
}

stats! {
    /// Messages written into blocks, after reductions. Forwarded ones are included.
    messages,
    /// Messages that ended their journey on this rank.
    handled,
    /// Messages that arrived here on their way to another rank.
    forwarded,
    /// Messages dropped here as duplicates.
    duplicates,
    /// Messages merged here into another with the same key.
    combined,
    /// Per-worker blocks moved into buffers: the first level of coalescing.
    blocks,
    /// Buffers sent to other ranks: the second level of coalescing.
    buffers,
    /// The bytes of those buffers.
    bytes,
    /// Buffers that were handled on a helper thread.
    helped,
    /// The most other ranks that this one kept a buffer for in one epoch. Routing lowers it.
    peak_links,
    /// Times that a sending task had to wait for a slow receiver.
    credit_waits,
    /// The high-water mark that [`Cluster::max_backlog_bytes`](super::Cluster::max_backlog_bytes) limits.
    peak_backlog_bytes,
    /// Times that held messages were released in [`Mode::BulkSynchronous`](super::Mode::BulkSynchronous).
    supersteps,
    /// Rounds of counting that it took to learn that epochs and supersteps had ended.
    waves,
}

#[derive(Default)]
pub(super) struct Gauge(AtomicU64);

impl Gauge {
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }

    pub fn raise_to(&self, value: usize) {
        self.0.fetch_max(value as u64, Relaxed);
    }
}
