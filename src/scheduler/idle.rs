//! Going to sleep, and being woken for work, without ever sleeping beside a queued task.
//!
//! A worker with nothing to do *searches*, and then sleeps. New work wakes one sleeper only if nobody is
//! searching, and the last searcher to find work wakes the next. So a trickle of tasks wakes two workers at most,
//! and a flood wakes them all.
//!
//! No wake-up is lost. The pusher publishes its task and then reads its remote's requests, or for a shared queue
//! the counts here. The sleeper publishes those, and then looks at every queue once more. A full fence stands
//! between the two steps on each side, so one of them sees the other. For remotes the sleeper can supply both
//! fences, through the system, which leaves a worker's push with none.
//!
//! Model: `spawn_against_going_to_sleep`.

use crate::primitives::atomic::{AtomicUsize, Ordering::*, fence};
use crate::primitives::{Mutex, Parker};
use std::sync::Arc;

/// The idle workers of one place.
#[derive(Default)]
pub(super) struct Idle {
    searching: AtomicUsize,
    /// The length of `sleepers`, to be read without the lock.
    sleeping: AtomicUsize,
    sleepers: Mutex<Vec<Arc<Parker>>>,
}

impl Idle {
    pub(super) fn start_searching(&self) {
        self.searching.fetch_add(1, SeqCst);
    }

    /// Pushers may have left their work to this searcher, so the last one passes the wake-up on.
    pub(super) fn stop_searching(&self) {
        if self.searching.fetch_sub(1, SeqCst) == 1 {
            self.wake_one();
        }
    }

    /// Makes sure that some idle worker looks at the queues. False if none is idle.
    pub(super) fn wake_one(&self) -> bool {
        fence(SeqCst);
        if self.searching.load(Acquire) > 0 {
            return true;
        }
        if self.sleeping.load(Relaxed) == 0 {
            return false;
        }
        let mut sleepers = self.sleepers.lock();
        if self.searching.load(Relaxed) > 0 {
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

    /// Lists a searcher as asleep. It must then fence, look at every queue, and `park` or call `reconsider`.
    pub(super) fn announce_sleep(&self, parker: &Arc<Parker>) {
        let mut sleepers = self.sleepers.lock();
        sleepers.push(parker.clone());
        self.sleeping.fetch_add(1, SeqCst);
        self.searching.fetch_sub(1, SeqCst);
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
