//! Back-pressure: how many bytes each link has outstanding, and when a receiver gives them back.
//!
//! Buffers always leave at once. It is sending *tasks* that wait, while their link has a window's worth
//! outstanding, so no message is ever stuck behind another. A receiver returns a buffer's bytes when its
//! handlers and their tasks have ended. Those tasks may themselves be waiting for a later message from the
//! sender that they hold back, so a link that is stalled on them is given a loan, which counts as backlog.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// How long suspended handlers may hold a link up before it gets a loan.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Credits {
    window: usize,
    /// Bytes sent to each next hop and not yet returned.
    outstanding: BTreeMap<usize, usize>,
    incoming: BTreeMap<usize, Incoming>,
    /// How many links have a window or more outstanding.
    pub full_links: usize,
    /// Bytes that no credit covers: beyond a window, on loan, or held for the next superstep.
    pub backlog: usize,
}

#[derive(Default)]
struct Incoming {
    /// Done with, and not yet returned.
    owed: usize,
    /// Dispatched since the last loan, with tasks still alive.
    pinned: usize,
    loans: u64,
    stalled_since: Option<Instant>,
}

/// Tells whether a buffer's bytes were lent after it was pinned.
#[derive(Clone, Copy)]
pub(crate) struct Pinned(u64);

impl Credits {
    pub fn new(window: usize) -> Self {
        Self { window, outstanding: BTreeMap::new(), incoming: BTreeMap::new(), full_links: 0, backlog: 0 }
    }

    pub fn has_room(&self, hop: usize) -> bool {
        self.outstanding.get(&hop).is_none_or(|&bytes| bytes < self.window)
    }

    /// How many ranks other than `here` have been sent to.
    pub fn links(&self, here: usize) -> usize {
        self.outstanding.len() - usize::from(self.outstanding.contains_key(&here))
    }

    pub fn spend(&mut self, hop: usize, bytes: usize) {
        self.adjust(hop, |outstanding| outstanding + bytes);
    }

    pub fn regain(&mut self, hop: usize, bytes: usize) {
        self.adjust(hop, |outstanding| outstanding.saturating_sub(bytes));
    }

    fn adjust(&mut self, hop: usize, change: impl FnOnce(usize) -> usize) {
        let outstanding = self.outstanding.entry(hop).or_default();
        let (old, new) = (*outstanding, change(*outstanding));
        *outstanding = new;
        self.full_links = self.full_links + usize::from(new >= self.window) - usize::from(old >= self.window);
        self.backlog = self.backlog + new.saturating_sub(self.window) - old.saturating_sub(self.window);
    }

    /// A buffer has been dispatched, and only its tasks remain.
    pub fn pin(&mut self, from: usize, bytes: usize) -> Pinned {
        let link = self.incoming.entry(from).or_default();
        link.pinned += bytes;
        Pinned(link.loans)
    }

    /// A buffer's tasks have ended. Gives the bytes to return to `from`, once they are worth a frame.
    pub fn release(&mut self, from: usize, bytes: usize, pinned: Pinned) -> Option<usize> {
        let link = self.incoming.entry(from).or_default();
        if pinned.0 < link.loans {
            self.backlog -= bytes;
            return None;
        }
        link.pinned -= bytes;
        link.owed += bytes;
        link.stalled_since = None;
        (link.owed >= self.window / 4).then(|| std::mem::take(&mut link.owed))
    }

    /// Gives the ranks that have been held up for too long by suspended handlers, and what to return to each.
    pub fn lend(&mut self, now: Instant) -> Vec<(usize, usize)> {
        let mut loans = Vec::new();
        for (&from, link) in &mut self.incoming {
            if link.pinned + link.owed >= self.window
                && now - *link.stalled_since.get_or_insert(now) >= PATIENCE
            {
                loans.push((from, link.pinned + link.owed));
                self.backlog += link.pinned;
                *link = Incoming { loans: link.loans + 1, ..Incoming::default() };
            }
        }
        loans
    }
}
