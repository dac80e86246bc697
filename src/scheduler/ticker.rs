//! The ticker: a thread of each pool that asks the busy workers to give way, once a tick.
//!
//! A worker that runs tasks inline reads no clock. It only checks a flag, which this thread sets.

use super::pool::Pool;
use crate::primitives::atomic::Ordering::{Acquire, Relaxed};
use crate::primitives::{CORE_LOOM, Parker};
use crate::raw::{Arrival, Scheduler};
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

/// How long inline work may go on before its worker looks around.
const TICK: Duration = Duration::from_millis(1);

/// While every worker is in a long leaf, or has no core, ticks go unanswered. After this many the ticker slows down,
/// by a tick for each as many again.
const UNANSWERED_TICKS: u32 = 8;
const SLOWEST_TICK: Duration = Duration::from_millis(32);

#[derive(Default)]
pub(super) struct Ticker {
    /// Workers that are neither asleep nor blocked. The ticker rests while there are none.
    awake: AtomicUsize,
    parker: Parker,
}

impl Ticker {
    pub(super) fn worker_woke(&self) {
        self.awake.fetch_add(1, Relaxed);
        self.wake();
    }

    pub(super) fn worker_rests(&self) {
        self.awake.fetch_sub(1, Relaxed);
    }

    pub(super) fn wake(&self) {
        if !CORE_LOOM {
            self.parker.unpark();
        }
    }
}

impl Pool {
    pub(super) fn tick_until_stopped(&self) {
        // Remotes that had a forked child waiting at the last tick.
        let mut waiting = vec![false; self.config.workers];
        let mut unanswered = 0_u32;
        while !self.stopped.load(Acquire) {
            if self.threads.ticker.awake.load(Relaxed) == 0 {
                self.threads.ticker.parker.park();
                unanswered = 0;
                continue;
            }
            if unanswered >= UNANSWERED_TICKS {
                self.threads
                    .ticker
                    .parker
                    .park_for((TICK * (unanswered / UNANSWERED_TICKS)).min(SLOWEST_TICK));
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
