//! Who searches for work, who sleeps, and who is woken.
//!
//! A worker with nothing to do *searches*, and then sleeps. New work wakes one sleeper, and only if nobody is
//! searching. A searcher that finds a task and sees more wakes two. So a trickle of tasks wakes two workers at most,
//! and a flood wakes them all, in as many steps as it takes to double up to their number.
//!
//! Since pushers leave their work to the searchers, the *last* one to stop, for a task or for sleep, answers for it.
//! It publishes the counts here, asks each worker for word of its next push, and then looks at every queue once more.
//! A pusher publishes its task, and then reads its worker's requests, or for a shared queue the counts. With a full
//! fence between the two steps on each side, one of them sees the other.
//!
//! A push onto a worker's own queue leaves its fence out, which would cost more than the rest of a join. If it comes
//! within nanoseconds of that last look, each can miss the other, and the ticker wakes a sleeper instead. Models have
//! no ticker, so there the push has its fence.
//!
//! Models: `spawn_against_going_to_sleep`, `last_searcher_passes_the_wake_up_on`.

use crate::primitives::atomic::{AtomicUsize, Ordering::*, fence};
use crate::primitives::{Mutex, Parker};
use std::sync::Arc;

/// How many sleepers a searcher wakes when it leaves work behind.
const FAN_OUT: usize = 2;

/// The idle workers of one place.
pub(super) struct Idle {
    workers: usize,
    searching: AtomicUsize,
    /// The length of `sleepers`, to be read without the lock.
    sleeping: AtomicUsize,
    /// The last to fall asleep is the first to be woken, since its cache is the warmest.
    sleepers: Mutex<Vec<Arc<Parker>>>,
}

impl Idle {
    pub(super) fn new(workers: usize) -> Idle {
        Idle {
            workers,
            searching: AtomicUsize::new(0),
            sleeping: AtomicUsize::new(0),
            sleepers: Mutex::default(),
        }
    }

    /// More searchers than this would only slow down the workers whose queues they read.
    fn most_searchers(&self) -> usize {
        (self.workers / 2).max(FAN_OUT)
    }

    pub(super) fn searchers(&self) -> usize {
        self.searching.load(Relaxed)
    }

    pub(super) fn has_sleepers(&self) -> bool {
        self.sleeping.load(Relaxed) > 0
    }

    /// Whether some worker is running a task, and so may make more. It is a hint.
    pub(super) fn has_busy_workers(&self) -> bool {
        self.searchers() + self.sleeping.load(Relaxed) < self.workers
    }

    /// Counts the caller as a searcher. False if there are enough already, and it should go straight to sleep.
    pub(super) fn start_searching(&self) -> bool {
        self.searching.fetch_add(1, SeqCst) < self.most_searchers()
    }

    /// Says whether the caller was the last searcher.
    #[must_use]
    pub(super) fn stop_searching(&self) -> bool {
        self.searching.fetch_sub(1, SeqCst) == 1
    }

    /// Makes sure that some idle worker looks at the queues. False if none is idle.
    pub(super) fn wake_one(&self) -> bool {
        fence(SeqCst);
        self.wake_if_fewer_search_than(1)
    }

    /// For a searcher that has found a task, and has seen more.
    pub(super) fn wake_more(&self) {
        (0..FAN_OUT).for_each(|_| _ = self.wake_if_fewer_search_than(self.most_searchers()));
    }

    /// False if too few are searching, and nobody is asleep.
    fn wake_if_fewer_search_than(&self, enough: usize) -> bool {
        if self.searching.load(Acquire) >= enough {
            return true;
        }
        if !self.has_sleepers() {
            return false;
        }
        let mut sleepers = self.sleepers.lock();
        if self.searchers() >= enough {
            return true;
        }
        let Some(sleeper) = sleepers.pop() else { return false };
        self.became_searcher();
        drop(sleepers);
        sleeper.unpark();
        true
    }

    pub(super) fn wake_all(&self) {
        let mut sleepers = self.sleepers.lock();
        let woken = std::mem::take(&mut *sleepers);
        woken.iter().for_each(|_| self.became_searcher());
        drop(sleepers);
        woken.iter().for_each(|sleeper| sleeper.unpark());
    }

    fn became_searcher(&self) {
        self.searching.fetch_add(1, SeqCst);
        self.sleeping.fetch_sub(1, SeqCst);
    }

    /// Lists a searcher as asleep, and says whether it was the last. It must then `park` or call `reconsider`.
    #[must_use]
    pub(super) fn announce_sleep(&self, parker: &Arc<Parker>) -> bool {
        let mut sleepers = self.sleepers.lock();
        sleepers.push(parker.clone());
        self.sleeping.fetch_add(1, SeqCst);
        self.stop_searching()
    }

    /// Makes the caller a searcher again. False if somebody just has, in which case `park` returns at once.
    pub(super) fn reconsider(&self, parker: &Arc<Parker>) -> bool {
        let mut sleepers = self.sleepers.lock();
        let Some(index) = sleepers.iter().rposition(|sleeper| Arc::ptr_eq(sleeper, parker)) else {
            return false;
        };
        sleepers.remove(index);
        self.became_searcher();
        true
    }
}

#[cfg(all(test, not(serrano_core_model)))]
mod tests {
    use super::*;

    fn all_asleep(workers: usize) -> Idle {
        let idle = Idle::new(workers);
        for _ in 0..workers {
            idle.start_searching();
            assert!(idle.announce_sleep(&Arc::default()));
        }
        idle
    }

    #[test]
    fn pushes_wake_one_worker_while_that_searches() {
        let idle = all_asleep(64);
        assert!((0..10).all(|_| idle.wake_one()));
        assert_eq!(idle.searchers(), 1);
        assert!(!idle.has_busy_workers());
    }

    #[test]
    fn a_flood_wakes_128_workers_in_8_steps() {
        let (idle, mut steps) = (all_asleep(128), 1);
        idle.wake_one();
        while idle.has_sleepers() {
            for _ in 0..idle.searchers() {
                _ = idle.stop_searching();
                idle.wake_more();
                assert!(idle.searchers() <= 64);
            }
            steps += 1;
        }
        assert_eq!(steps, 8);
    }

    #[test]
    fn half_of_the_workers_search_and_only_the_last_answers_for_the_queues() {
        let idle = Idle::new(64);
        assert_eq!((0..64).filter(|_| idle.start_searching()).count(), 32);
        let was_last: Vec<bool> = (0..64).map(|_| idle.announce_sleep(&Arc::default())).collect();
        assert_eq!(was_last.iter().position(|&was_last| was_last), Some(63));
    }
}
