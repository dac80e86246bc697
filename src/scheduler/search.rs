//! What a worker does with no task of its own: it steals, searches for a while, and sleeps.
//!
//! `idle.rs` has the protocol between searchers, sleepers and those who make work.

use super::pool::{Place, Pool};
use crate::primitives::atomic::Ordering::Acquire;
use crate::primitives::{CORE_LOOM, Parker, yield_unless_crowded};
use crate::raw::{ATTEMPTS_PER_FORCE, Runnable, Runner};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Looks at every queue this often before sleeping. With the pauses, that is some tens of microseconds.
const SEARCH_ROUNDS: usize = if CORE_LOOM || cfg!(miri) { 1 } else { NATIVE_SEARCH_ROUNDS };
const NATIVE_SEARCH_ROUNDS: usize = if cfg!(debug_assertions) { 12 } else { 48 };

/// Spins between two rounds: about a microsecond.
const PAUSE: usize = 32;

/// With more searchers than this, each takes fewer rounds and longer pauses. A busy worker's queues are then read no
/// more often on a hundred cores than on five.
const SEARCHERS_AT_FULL_PACE: usize = 4;

/// While no worker is busy, only another thread can bring work. Searching pays only if that has lately come soon
/// after the worker fell asleep, as it does when a caller starts one job after another.
const SHORT_SLEEP: Duration = Duration::from_micros(200);

/// A worker that has slept this long gives back its free frames.
const KEEPS_MEMORY_FOR: Duration = Duration::from_millis(250);

pub(super) struct Searcher<'a> {
    pool: &'a Pool,
    place: &'a Place,
    parker: Arc<Parker>,
    next_victim: usize,
    /// Rounds of stealing since the last success.
    attempts: u64,
    last_sleep_was_short: bool,
}

impl<'a> Searcher<'a> {
    pub(super) fn new(pool: &'a Pool, place: &'a Place, index: usize) -> Self {
        Searcher {
            pool,
            place,
            parker: Arc::default(),
            next_victim: index,
            attempts: 0,
            last_sleep_was_short: false,
        }
    }

    /// Looks at every queue but the worker's own, once.
    ///
    /// Stealing comes before the deferred queue: a task that yields in a loop may be waiting for one to steal.
    pub(super) fn take_from_others(&mut self, runner: &mut Runner) -> Option<Runnable> {
        (self.place.urgent.pop())
            .or_else(|| self.place.take_closure(self.pool, runner))
            .or_else(|| self.steal(runner))
            .or_else(|| self.place.deferred.pop().inspect(|task| runner.anticipate_cancellation(task)))
    }

    /// Starts with the victim that last had something.
    fn steal(&mut self, runner: &mut Runner) -> Option<Runnable> {
        let remotes = &self.place.remotes;
        if remotes.len() == 1 {
            return None;
        }
        self.attempts += 1;
        let force = self.attempts.is_multiple_of(ATTEMPTS_PER_FORCE);
        (0..remotes.len())
            .find_map(|_| {
                let task = runner.steal(&remotes[self.next_victim % remotes.len()], force);
                self.next_victim = self.next_victim.wrapping_add(usize::from(task.is_none()));
                task
            })
            .inspect(|_| self.attempts = 0)
    }

    /// Searches and sleeps in turn. `None` means that the pool has stopped.
    #[cold]
    pub(super) fn find(&mut self, runner: &mut Runner) -> Option<Runnable> {
        let idle = &self.place.idle;
        if !idle.start_searching() {
            self.sleep(runner);
        }
        while !self.pool.stopped.load(Acquire) {
            if let Some(task) = self.search(runner) {
                let was_last = idle.stop_searching();
                if idle.has_sleepers() && self.sees_work(was_last) {
                    idle.wake_more();
                }
                return Some(task);
            }
            self.sleep(runner);
        }
        None
    }

    fn search(&mut self, runner: &mut Runner) -> Option<Runnable> {
        let (idle, mut rounds) = (&self.place.idle, 0);
        loop {
            if let Some(task) = self.take_from_others(runner) {
                return Some(task);
            }
            if CORE_LOOM {
                return None;
            }
            let slowdown = idle.searchers().div_ceil(SEARCHERS_AT_FULL_PACE);
            rounds += slowdown;
            let may_pay = self.last_sleep_was_short || idle.has_busy_workers();
            if !(rounds < SEARCH_ROUNDS && may_pay && Searcher::pause(rounds, slowdown)) {
                return None;
            }
        }
    }

    /// Keeps a thief off its victims' cache lines, and after a few rounds off a core that another thread needs.
    /// Says whether to go on searching.
    fn pause(rounds: usize, slowdown: usize) -> bool {
        (0..PAUSE * slowdown).for_each(|_| std::hint::spin_loop());
        rounds <= 2 || yield_unless_crowded() || rounds <= ATTEMPTS_PER_FORCE as usize
    }

    /// For one that has stopped searching. The last also makes sure that work which comes later wakes somebody.
    fn sees_work(&self, was_last: bool) -> bool {
        if was_last {
            self.place.want_work();
        }
        self.place.has_work()
    }

    /// Returns as a searcher.
    fn sleep(&mut self, runner: &Runner) {
        let idle = &self.place.idle;
        runner.shrink_queue();
        let was_last = idle.announce_sleep(&self.parker);
        let is_needed =
            (was_last && self.sees_work(true)) || runner.has_pinned() || self.pool.stopped.load(Acquire);
        if is_needed && idle.reconsider(&self.parker) {
            return;
        }
        self.pool.threads.worker_rests();
        let start = Instant::now();
        if !(runner.has_free_frames() && self.parker.park_for(KEEPS_MEMORY_FOR)) {
            runner.give_back_frames();
            self.parker.park();
        }
        self.last_sleep_was_short = start.elapsed() < SHORT_SLEEP;
        self.pool.threads.worker_woke();
    }
}
