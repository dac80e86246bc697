//! What the runners of one loop tell each other.
//!
//! Every atomic here is a hint. The pieces and results are behind the loop's lock, and its carrier waits for every
//! runner, so a stale value only costs time.

use super::pace::{TRIFLE, now};
use crate::primitives::Parker;
use crate::primitives::explorer;
use crate::raw::demand;
use crate::raw::observe;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

/// A thread that waits for the runners yields its core for this long before it sleeps.
const EAGER: Duration = Duration::from_micros(20);

/// How the runners of a loop get their threads: as tasks, or as closures of a `sync` scope.
pub(super) trait Carrier {
    /// Queues one more runner, which calls [`Crew::arrive`] and then takes part.
    fn invite(&self);

    /// Asked after every run, with the time if it has just been read.
    fn must_leave(&mut self, now: Option<Instant>) -> bool;

    /// The same before a unit, under an explorer, which has no clock. A model may switch threads here.
    fn must_leave_explored(&mut self) -> bool {
        self.must_leave(None)
    }
}

/// Why a runner is no longer taking part.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Exit {
    /// It found nothing more to take.
    Idle,
    /// It has put down what is left of its piece.
    Left,
}

#[derive(Default)]
pub(super) struct Crew {
    /// Raised to end every runner's run after its present leaf.
    pub(super) alarms: AtomicU32,
    /// How many runners have a piece. It changes under the loop's lock, as does `offers`.
    busy: AtomicUsize,
    offers: AtomicU32,
    /// Runners that are queued and have not started.
    invited: AtomicUsize,
    /// A runner has left for want of work, while others were in the middle of a stride.
    is_hungry: AtomicBool,
    /// The first runner hopes to complete the loop before another would have started on it.
    is_dashing: AtomicBool,
    is_paused: AtomicBool,
    has_failed: AtomicBool,
    /// Set once there is nothing left to run. The runners that are still queued then return at once.
    is_complete: AtomicBool,
    /// Whether one of the runners is a thread outside the pool, which then has the place of a worker.
    pub(super) has_outsider: AtomicBool,
    is_awaited: AtomicBool,
    owner: Parker,
}

impl Crew {
    /// For a loop that starts with a dash, whose runner queues one other.
    #[inline(always)]
    pub(super) fn dashing() -> Crew {
        Crew { busy: 1.into(), invited: 1.into(), is_dashing: true.into(), ..Crew::default() }
    }

    #[inline]
    pub(super) fn end_dash(&self, is_complete: bool) {
        self.is_complete.store(is_complete, Relaxed);
        self.is_dashing.store(false, Relaxed);
    }

    /// Gives a dash the time of a trifle, and then ends it.
    #[cold]
    fn await_dash(&self) {
        let end = now().map(|now| now + TRIFLE);
        while self.is_dashing.load(Relaxed) {
            if now() >= end {
                self.alarms.fetch_add(1, SeqCst);
                break;
            }
            (0..4).for_each(|_| std::hint::spin_loop());
        }
    }

    pub(super) fn raise_alarm(&self) {
        if self.busy() > 1 {
            self.alarms.fetch_add(1, Relaxed);
        }
    }

    #[inline]
    pub(super) fn busy(&self) -> usize {
        self.busy.load(Relaxed)
    }

    /// For the holder of the loop's lock, when a runner had a piece or now has one.
    #[inline]
    pub(super) fn note_busy(&self, was_busy: bool, is_busy: bool) {
        if was_busy != is_busy {
            self.busy.store(self.busy() + usize::from(is_busy) - usize::from(was_busy), Relaxed);
            if self.busy() == 0 && self.is_awaited.load(Relaxed) {
                self.owner.unpark();
            }
        }
    }

    /// For the holder of the loop's lock, when there is something new to take.
    #[inline]
    pub(super) fn note_offer(&self) {
        self.offers.store(self.offers().wrapping_add(1), Relaxed);
    }

    #[inline]
    pub(super) fn offers(&self) -> u32 {
        self.offers.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_hungry(&self) -> bool {
        self.is_hungry.load(Relaxed)
    }

    /// Sees to it that a runner is queued. A worker with nothing on offer queues its own, for its thieves to find.
    pub(super) fn recruit(&self, carrier: &dyn Carrier) {
        let demand = demand();
        let is_full = demand.is_some_and(|is| self.has_outsider.load(Relaxed) && self.busy() > is.thieves);
        if !is_full && (self.invited.load(Relaxed) == 0 || demand.is_some_and(|demand| demand.is_bare)) {
            self.invite(carrier);
        }
    }

    pub(super) fn invite(&self, carrier: &dyn Carrier) {
        self.is_hungry.store(false, Relaxed);
        self.invited.fetch_add(1, Relaxed);
        carrier.invite();
    }

    /// For a runner that was queued: whether it is still needed.
    #[inline]
    pub(super) fn arrive(&self) -> bool {
        if self.is_dashing.load(Relaxed) {
            self.await_dash();
        }
        // A model sees no race with a runner that stays away, and so would never let it come in time.
        (!self.is_complete() || explorer::is_on_loom()) && self.invited.fetch_sub(1, Relaxed) > 0
    }

    #[inline]
    pub(super) fn is_complete(&self) -> bool {
        self.is_complete.load(Relaxed)
    }

    /// For the holder of the loop's lock, who has found nothing to take.
    #[inline]
    pub(super) fn note_nothing_left(&self) {
        if self.busy() == 0 {
            self.is_complete.store(true, Relaxed);
        }
    }

    /// For a runner that has found nothing since there were `offers`: says whether to look again. The strides of the
    /// others should be trifles, so if they outlast this wait it has them put their iterations on offer.
    pub(super) fn linger(&self, offers: u32) -> bool {
        let mut end = None;
        while self.busy() > 0 && !self.must_stop() {
            if self.offers() != offers {
                return true;
            }
            let Some(now) = now() else { break };
            if now >= *end.get_or_insert(now + TRIFLE) {
                self.is_hungry.store(true, Relaxed);
                self.alarms.fetch_add(1, SeqCst);
                return self.offers() != offers;
            }
            (0..4).for_each(|_| std::hint::spin_loop());
        }
        false
    }

    #[inline]
    pub(super) fn must_stop(&self) -> bool {
        self.is_paused.load(Relaxed) | self.has_failed()
    }

    #[inline]
    pub(super) fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    /// Has every runner put its piece down after its present leaf.
    pub(super) fn pause(&self) {
        self.is_paused.store(true, Relaxed);
        self.alarms.fetch_add(1, SeqCst);
    }

    #[inline]
    pub(super) fn resume(&self) {
        self.is_paused.store(false, Relaxed);
    }

    /// For a runner that unwinds.
    pub(super) fn fail(&self) {
        self.has_failed.store(true, Relaxed);
        self.alarms.fetch_add(1, SeqCst);
        self.owner.unpark();
    }

    /// For the loop's owner: waits until no runner has a piece or one has failed, or else returns false at `limit`.
    /// `settle` takes the loop's lock, so that the last runner is sure to see that it must wake this thread.
    pub(super) fn wait_until_idle(&self, limit: Option<Instant>, settle: impl Fn()) -> bool {
        let is_idle = || self.busy() == 0 || self.has_failed();
        let mut began = None;
        while !is_idle() {
            let now = Instant::now();
            if limit.is_some_and(|limit| now >= limit) {
                break;
            }
            if now < *began.get_or_insert(now) + EAGER {
                std::thread::yield_now();
            } else if !self.is_awaited.swap(true, Relaxed) {
                settle();
            } else if let Some(limit) = limit {
                observe::while_blocked(|| self.owner.park_for(limit - now));
            } else {
                observe::while_blocked(|| self.owner.park());
            }
        }
        self.is_awaited.store(false, Relaxed);
        is_idle()
    }
}
