//! One rank's count of the work that an epoch still has there.
//!
//! A rank reports to a wave only when it has *settled*: nothing runs, and no message waits to be sent. Work
//! is handed on hand over hand, so that the rank never looks settled in between:
//!
//! - L1: a buffer counts as running from its arrival until its handlers, and the tasks they spawn, have ended.
//! - L2: a lane or a cache counts as waiting from its first message until it is emptied.
//! - L3: a flush counts as waiting from before it empties a lane until it has counted the buffers as sent.
//! - L4: only an arrival unsettles a rank. Anything else that tries comes from outside the epoch, and is refused.
//!
//! Work that panics or is cancelled is never checked out, so a failing rank cannot look settled either.
//! Models: `loom-tests/tests/models/dist.rs`.

use super::waiters::Waiters;
use crate::primitives::Mutex;

pub(crate) struct Ledger {
    counts: Mutex<Counts>,
    changed: Waiters,
}

#[derive(Default)]
struct Counts {
    running: usize,
    waiting: usize,
    buffers: Buffers,
    timer_set: bool,
    closed: bool,
}

impl Counts {
    fn is_live(&self) -> bool {
        !self.closed && self.running + self.waiting > 0
    }
}

/// Data frames so far, those to the rank itself included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Buffers {
    pub sent: u64,
    pub received: u64,
}

/// What is left once nothing runs.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Lull {
    Unflushed,
    Settled(Buffers),
    Closed,
}

/// The answer to a message that wants to wait in a lane or a cache.
#[must_use]
#[derive(PartialEq, Eq)]
pub(crate) enum Admission {
    Admitted,
    /// Admitted, and the caller must start the flush timer.
    StartTimer,
    Refused,
}

impl Ledger {
    /// The epoch's body counts as running from the start.
    pub fn new() -> Self {
        Self { counts: Mutex::new(Counts { running: 1, ..Counts::default() }), changed: Waiters::default() }
    }

    pub fn arrive(&self) {
        let mut counts = self.counts.lock();
        counts.buffers.received += 1;
        counts.running += 1;
    }

    pub fn depart(&self) {
        self.counts.lock().buffers.sent += 1;
    }

    /// Counts one more running piece of work, unless L4 refuses it.
    #[must_use]
    pub fn check_in(&self) -> bool {
        let mut counts = self.counts.lock();
        let live = counts.is_live();
        counts.running += usize::from(live);
        live
    }

    pub fn check_out(&self) {
        let mut counts = self.counts.lock();
        counts.running -= 1;
        if counts.running == 0 {
            drop(counts);
            self.changed.wake();
        }
    }

    pub fn begin_wait(&self) -> Admission {
        let mut counts = self.counts.lock();
        if !counts.is_live() {
            return Admission::Refused;
        }
        counts.waiting += 1;
        if std::mem::replace(&mut counts.timer_set, true) {
            Admission::Admitted
        } else {
            Admission::StartTimer
        }
    }

    /// Counts a flush (L3), unless there is nothing to flush.
    #[must_use]
    pub fn begin_flush(&self) -> bool {
        let mut counts = self.counts.lock();
        let needed = counts.waiting > 0;
        counts.waiting += usize::from(needed);
        needed
    }

    /// Ends a wait or a flush. It wakes nobody, because [`Self::lull`] does not wait for these.
    pub fn end_wait(&self) {
        self.counts.lock().waiting -= 1;
    }

    /// Called before the timer's flush, so that what this flush misses starts the timer again.
    pub fn timer_fired(&self) {
        self.counts.lock().timer_set = false;
    }

    pub fn close(&self) {
        self.counts.lock().closed = true;
        self.changed.wake();
    }

    /// Waits until nothing runs.
    pub fn lull(&self) -> impl Future<Output = Lull> {
        self.changed.until(|| match *self.counts.lock() {
            Counts { closed: true, .. } => Some(Lull::Closed),
            Counts { running: 1.., .. } => None,
            Counts { waiting: 1.., .. } => Some(Lull::Unflushed),
            Counts { buffers, .. } => Some(Lull::Settled(buffers)),
        })
    }
}
