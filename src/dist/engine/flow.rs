//! An epoch's use of `credit`: holding senders back, returning their bytes, and limiting the backlog.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::coalesce::Outlet;
use super::credit::{Credits, Pinned};
use super::state::EpochState;
use super::wire::Kind;
use crate::dist::ErrorKind;

impl EpochState {
    pub(super) fn with_credits<R>(&self, change: impl FnOnce(&mut Credits) -> R) -> R {
        let mut credits = self.credits.lock();
        let result = change(&mut credits);
        if self.is_congested() != (credits.full_links > 0) {
            self.congested.store(credits.full_links > 0, Relaxed);
        }
        self.node.gauges.peak_backlog_bytes.raise_to(credits.backlog);
        result
    }

    pub(super) fn check_backlog(&self) {
        let (backlog, most) = (self.credits.lock().backlog, self.node.settings.max_backlog_bytes);
        if backlog > most {
            let what = "messages that cannot wait for credit (sent by handlers, or held for a superstep)";
            let remedy = "send less in one epoch, or raise `Cluster::max_backlog_bytes`";
            let cause = format!("{what} reached {backlog} bytes, past the limit of {most}; {remedy}");
            self.fail_here(ErrorKind::Backlog, cause);
        }
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        self.congested.load(Relaxed)
    }

    pub fn has_room(&self, destination: usize) -> bool {
        self.credits.lock().has_room(self.next_hop(destination)) || self.ended.get().is_some()
    }

    /// Waits until the link towards `destination` has less than a window outstanding.
    pub async fn room(&self, destination: usize) {
        self.room.until(|| self.has_room(destination).then_some(())).await;
    }

    pub fn pin(&self, from: usize, bytes: usize) -> Pinned {
        self.credits.lock().pin(from, bytes)
    }

    pub fn release(&self, from: usize, bytes: usize, pinned: Pinned) {
        if let Some(bytes) = self.with_credits(|credits| credits.release(from, bytes, pinned)) {
            self.grant(from, bytes);
        }
    }

    /// Called by the communication thread, now and then.
    pub fn lend_to_stalled_links(&self, now: Instant) {
        for (from, bytes) in self.with_credits(|credits| credits.lend(now)) {
            self.check_backlog();
            self.grant(from, bytes);
        }
    }

    fn grant(&self, to: usize, bytes: usize) {
        if to == self.node.id {
            return self.regain(to, bytes);
        }
        self.node.send(to, self.header(Kind::Credit, bytes as u64).frame(&[]));
    }

    pub(super) fn regain(&self, hop: usize, bytes: usize) {
        self.with_credits(|credits| credits.regain(hop, bytes));
        self.room.wake();
    }

    /// Keeps a frame of one-way messages for the next superstep.
    pub fn hold(&self, frame: Vec<u8>) {
        self.with_credits(|credits| credits.backlog += frame.len());
        self.inbox.hold(frame);
        self.check_backlog();
    }

    /// Follows a call that took `bytes` of held frames into the inbox.
    pub fn released_held(&self, bytes: usize) {
        self.with_credits(|credits| credits.backlog -= bytes);
        self.inbox.announce();
    }
}
