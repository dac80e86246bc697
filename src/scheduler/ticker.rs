//! The ticker: a thread of each pool that asks the busy workers to give way, once a tick.
//!
//! A worker that runs tasks inline reads no clock. It only checks a flag, which this thread sets. The ticker also
//! sees to tasks that would otherwise stay out of the other workers' reach.

use super::pool::{Place, Pool};
use crate::primitives::atomic::Ordering::{Acquire, Relaxed};
use crate::primitives::{CORE_LOOM, Parker};
use crate::raw::{Arrival, Remote, Scheduler};
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

/// How long inline work may go on before its worker looks around.
const TICK: Duration = Duration::from_millis(1);

/// While every worker is in a long leaf, or has no core, ticks go unanswered. The period grows by one `TICK` for
/// every so many of those in a row, up to `SLOWEST_TICK`.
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
        let ticker = &self.threads.ticker;
        let mut watches = vec![Watch::default(); self.config.workers];
        let mut unanswered = 0_u32;
        while !self.stopped.load(Acquire) {
            if ticker.awake.load(Relaxed) == 0 {
                ticker.parker.park();
                unanswered = 0;
                continue;
            }
            if unanswered >= UNANSWERED_TICKS {
                ticker.parker.park_for((TICK * (unanswered / UNANSWERED_TICKS)).min(SLOWEST_TICK));
            }
            std::thread::sleep(TICK);
            let is_answered = self.remotes().any(|remote| !remote.must_give_way() || remote.has_forked());
            unanswered = if is_answered { 0 } else { unanswered.saturating_add(1) };
            let mut watches = watches.iter_mut();
            for (index, place) in self.places.iter().enumerate() {
                for (remote, watch) in place.remotes.iter().zip(&mut watches) {
                    if place.remotes.len() > 1 {
                        self.rescue(remote, index, watch);
                    }
                    remote.ask_to_give_way();
                }
                place.wake_for_unannounced_work();
            }
            crate::raw::note_tick();
        }
    }

    /// Gives the other workers of `place` what is waiting on one that has answered neither of the last two ticks.
    fn rescue(&self, remote: &Remote, place: usize, watch: &mut Watch) {
        let twice = |was: &mut bool, is: bool| std::mem::replace(was, is) && is;
        let is_silent = remote.must_give_way();
        // A parent that ignores a fork's `Pending` and computes on would hide the child.
        if twice(&mut watch.held_a_fork, is_silent && remote.has_forked())
            && let Some(child) = remote.take_forked()
        {
            self.schedule(child, place, Arrival::Urgent);
        }
        // A worker that is busy with one job steals nothing, so another job's task would wait for the whole leaf.
        if twice(&mut watch.held_woken_tasks, is_silent && self.has_several_jobs() && remote.has_woken()) {
            remote.take_woken().for_each(|task| self.schedule(task, place, Arrival::Urgent));
        }
    }
}

/// What the last tick found on a worker that had not answered the one before.
#[derive(Clone, Default)]
struct Watch {
    held_a_fork: bool,
    held_woken_tasks: bool,
}

impl Place {
    /// Makes up for a push that missed a sleeper's request, as `idle.rs` explains.
    fn wake_for_unannounced_work(&self) {
        if self.idle.has_sleepers() && self.idle.searchers() == 0 && self.has_work() {
            self.idle.wake_one();
        }
    }
}

#[cfg(all(test, not(serrano_core_model)))]
mod tests {
    use super::*;
    use crate::scheduler::{Config, Policy, Waiting};
    use std::sync::mpsc;

    #[test]
    fn a_push_that_wakes_nobody_is_noticed() {
        let config = Config {
            workers: 2,
            places: 1,
            policy: Policy::HelpFirst,
            waiting: Waiting::Cooperative,
            thread_name: "ticked".into(),
            stack_size: 1 << 20,
            pin_workers: false,
            wrappers: Default::default(),
            observer: None,
        };
        let pool = Pool::start(config).unwrap();
        let idle = &pool.places[0].idle;
        let has_run = crate::raw::block_on_root(pool.clone(), async |region| {
            while !(idle.has_sleepers() && idle.searchers() == 0) {
                std::thread::yield_now();
            }
            // The push leaves its task to a searcher that never looks.
            let (sender, ran) = mpsc::channel();
            idle.start_searching();
            region.spawn(async move { _ = sender.send(()) });
            _ = idle.stop_searching();
            ran.recv_timeout(Duration::from_secs(120)).is_ok()
        });
        assert!(matches!(has_run, Ok(true)));
        pool.shut_down();
        pool.join_threads();
    }
}
