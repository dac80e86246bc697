//! `Waiting::Blocking`: a task that waits keeps its thread, and the thread's seat goes to a spare.
//!
//! The seat carries the queues, so the spare goes on where the blocked thread stopped. A woken thread sees its
//! own task to the end without a seat, and then becomes a spare itself.

use super::pool::{Place, Pool};
use crate::error::{Error, ErrorKind};
use crate::primitives::atomic::Ordering::{Acquire, Relaxed};
use crate::primitives::{Mutex, Parker};
use crate::raw::{Runnable, Runner, Seat, TaskId, Turn};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) struct Blocking {
    max_threads: usize,
    roster: Mutex<Roster>,
}

#[derive(Default)]
struct Roster {
    threads: usize,
    /// Why there are fewer threads than permitted, if one failed to start.
    start_failure: Option<Error>,
    vacant: Vec<Seat>,
    spares: Vec<Arc<Parker>>,
    /// The threads whose tasks have not been woken.
    blocked: BTreeMap<TaskId, Arc<Parker>>,
    /// Woken tasks that their threads have not picked up.
    woken: BTreeMap<TaskId, Runnable>,
}

impl Blocking {
    pub(super) fn new(workers: usize, max_threads: usize) -> Blocking {
        Blocking { max_threads, roster: Mutex::new(Roster { threads: workers, ..Roster::default() }) }
    }

    /// Threads never end before the pool does, so this is also their peak.
    pub(super) fn threads(&self) -> usize {
        self.roster.lock().threads
    }

    /// Waits as a spare. `None` means that the pool has stopped.
    pub(super) fn await_seat(&self, pool: &Pool) -> Option<Seat> {
        let parker = Arc::new(Parker::default());
        loop {
            let mut roster = self.roster.lock();
            if pool.stopped.load(Acquire) {
                return None;
            }
            if let Some(seat) = roster.vacant.pop() {
                return Some(seat);
            }
            roster.spares.push(parker.clone());
            drop(roster);
            parker.park();
        }
    }

    pub(super) fn dismiss_spares(&self) {
        let spares = std::mem::take(&mut self.roster.lock().spares);
        spares.iter().for_each(|spare| spare.unpark());
    }

    /// Holds this thread for `task`, which has suspended, until that ends or yields.
    pub(super) fn see_through(&self, pool: &Arc<Pool>, runner: &mut Runner, task: TaskId) {
        if let Some(seat) = runner.stand() {
            self.vacate(pool, seat);
        }
        let parker = Arc::new(Parker::default());
        loop {
            let turn = runner.run(self.await_wake(pool, task, &parker));
            runner.leave_scope();
            match turn {
                Turn::Suspended(_) => _ = pool.seatless_suspensions.fetch_add(1, Relaxed),
                Turn::Forked(child) => return runner.push(child),
                Turn::Over => return,
            }
        }
    }

    fn vacate(&self, pool: &Arc<Pool>, seat: Seat) {
        let place = &pool.places[seat.place()];
        let mut roster = self.roster.lock();
        roster.vacant.push(seat);
        if let Some(spare) = roster.spares.pop() {
            drop(roster);
            spare.unpark();
        } else if roster.threads < self.max_threads {
            roster.threads += 1;
            let index = roster.threads - 1;
            drop(roster);
            if let Err(error) = pool.start_spare(index) {
                let mut roster = self.roster.lock();
                roster.threads -= 1;
                roster.start_failure = Some(error);
            }
        } else {
            drop(roster);
        }
        // The seat may stay vacant, with work in its queue.
        place.idle.wake_one();
    }

    fn await_wake(&self, pool: &Pool, task: TaskId, parker: &Arc<Parker>) -> Runnable {
        loop {
            let mut roster = self.roster.lock();
            if let Some(task) = roster.woken.remove(&task) {
                return task;
            }
            roster.blocked.insert(task, parker.clone());
            drop(roster);
            self.halt_if_stuck(pool);
            parker.park();
        }
    }

    /// Gives a woken task to the thread that it kept.
    pub(super) fn hand_back(&self, task: Runnable) {
        let mut roster = self.roster.lock();
        let thread = roster.blocked.remove(&task.id());
        roster.woken.insert(task.id(), task);
        drop(roster);
        if let Some(thread) = thread {
            thread.unpark();
        }
    }

    /// Ends the pool's jobs if work is queued and no thread can take it. That wakes every blocked task.
    pub(super) fn halt_if_stuck(&self, pool: &Pool) {
        let roster = self.roster.lock();
        if roster.blocked.len() < roster.threads || !pool.places.iter().any(Place::has_work) {
            return;
        }
        let error = roster.start_failure.clone().filter(|_| roster.threads < self.max_threads);
        drop(roster);
        pool.halt_jobs(&error.unwrap_or_else(|| {
            let message = format!(
                "max threads: all {} threads are blocked while work is queued; raise `max_threads`, \
                 or use the cooperative mode, `Waiting::Cooperative`, in which a wait keeps no thread",
                self.max_threads
            );
            Error::new(ErrorKind::MaxThreads, message)
        }));
    }
}
