//! A worker's loop: choose a task, run it, and with none to be found, sleep.

use super::Policy;
use super::fairness::{Aging, Slices, Waits};
use super::pool::{Place, Pool};
use crate::primitives::atomic::Ordering::Acquire;
use crate::primitives::{CORE_LOOM, Parker};
use crate::raw::{ATTEMPTS_PER_FORCE, Runnable, Runner, TaskId, Turn, Worker};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Looks at every queue this often before sleeping. With the pauses, that is some tens of microseconds.
const SEARCH_ROUNDS: usize = if CORE_LOOM || cfg!(miri) { 1 } else { NATIVE_SEARCH_ROUNDS };
const NATIVE_SEARCH_ROUNDS: usize = if cfg!(debug_assertions) { 12 } else { 48 };

/// A yield this slow has given a whole time slice to a busy thread. Work that arrives meanwhile must wait that
/// out, whereas it would wake a sleeper at once. So for a while the worker sleeps early, and does not yield.
const SLOW_YIELD: Duration = Duration::from_micros(500);
const CROWDED_FOR: Duration = Duration::from_millis(100);

/// More continuations than this suggest a task that forks itself for ever, not a recursion.
const DEEP_FORKS: usize = 256;

/// Tasks that yielded get a turn once the worker's own queue has not shrunk for this many ticks.
const STALLED_TICKS: usize = 3;

/// Urgent tasks let an ordinary one run after this many interruptions.
const INTERRUPTIONS_IN_A_ROW: usize = 4;

/// Tasks that keep waking each other let a fresh one run after this many turns.
const WOKEN_IN_A_ROW: usize = 16;

/// The life of a pool's thread. A spare starts without a worker.
pub(super) fn main(pool: &Arc<Pool>, mut worker: Option<Worker>) {
    let mut runner = Runner::new(pool.clone());
    while let Some(worker) = worker.take().or_else(|| pool.blocking.as_ref()?.await_worker(pool)) {
        let (place, index) = (&pool.places[worker.place()], worker.index());
        runner.set_worker(worker, pool.config.inline_stack());
        pool.threads.worker_woke();
        let blocked = WorkerLoop::new(pool, place, index, &mut runner).work();
        pool.threads.worker_rests();
        match (blocked, &pool.blocking) {
            (Some(task), Some(blocking)) => blocking.see_through(pool, &mut runner, task),
            _ => return,
        }
    }
}

struct WorkerLoop<'a> {
    pool: &'a Pool,
    place: &'a Place,
    runner: &'a mut Runner,
    parker: Arc<Parker>,
    next_victim: usize,
    /// Rounds of stealing since the last success.
    attempts: u64,
    /// How many tasks to take from each shared queue before any of its own.
    urgent_due: usize,
    deferred_due: usize,
    /// How long its queue was at the last tick.
    queued_at_tick: usize,
    stalled_ticks: usize,
    woken_in_a_row: usize,
    /// Times that it has given way since it last chose a task in the ordinary order.
    interruptions_in_a_row: usize,
    closures_are_due: bool,
    aging: Aging,
    waits: Waits,
    slices: Slices,
    crowded_until: Option<Instant>,
}

impl<'a> WorkerLoop<'a> {
    fn new(pool: &'a Pool, place: &'a Place, index: usize, runner: &'a mut Runner) -> Self {
        WorkerLoop {
            pool,
            place,
            runner,
            parker: Arc::default(),
            next_victim: index,
            attempts: 0,
            crowded_until: None,
            urgent_due: 0,
            deferred_due: 0,
            queued_at_tick: 0,
            stalled_ticks: 0,
            woken_in_a_row: 0,
            interruptions_in_a_row: 0,
            closures_are_due: false,
            aging: Aging::new(),
            waits: Waits::new(),
            slices: Slices::default(),
        }
    }

    /// Runs tasks until the pool stops, or in a blocking pool until one waits: then it returns that one.
    fn work(mut self) -> Option<TaskId> {
        let blocks = self.pool.blocking.is_some();
        let mut forked = None;
        loop {
            let task = if self.runner.take_give_way() {
                self.give_way(forked.take())
            } else {
                forked.take().map(|child| self.unless_starving(child)).or_else(|| self.next())
            };
            let task = task.or_else(|| self.search())?;
            match self.run(task) {
                Turn::Forked(child) => forked = Some(child),
                Turn::Suspended(task) if blocks => return Some(task),
                Turn::Suspended(_) | Turn::Over => {}
            }
        }
    }

    #[inline(always)]
    fn run(&mut self, task: Runnable) -> Turn {
        let mut turn = self.runner.run(task);
        if self.woken_in_a_row + self.interruptions_in_a_row + self.urgent_due + self.deferred_due > 0 {
            return turn;
        }
        // With nothing else due, `next` would go on taking the newest, which the runner does in a tighter loop.
        if matches!(turn, Turn::Over) && self.runner.is_in_a_scope() && !self.waits.prefers_oldest() {
            self.waits.note(false, || self.runner.queued());
            turn = self.aging.with_turns_left(|turns| self.runner.run_siblings(turns));
        }
        self.waits.note(matches!(turn, Turn::Suspended(_)), || self.runner.queued());
        turn
    }

    /// Looks around, at a tick or for an outside job, and returns the next task.
    #[cold]
    fn give_way(&mut self, forked: Option<Runnable>) -> Option<Runnable> {
        self.aging.tick();
        // Closures get every other tick. They leave at the next one if tasks are waiting, so neither kind starves.
        self.closures_are_due = !self.closures_are_due;
        if let Some(closure) = self.closures_are_due.then(|| self.take_closure()).flatten() {
            forked.into_iter().for_each(|child| self.runner.push(child));
            return Some(closure);
        }
        let forked =
            if self.pool.has_several_jobs() && !CORE_LOOM { self.take_turns(forked) } else { forked };
        self.urgent_due = self.place.urgent.len();
        // A producer that yields should not get ahead of a worker that is still clearing its last batch.
        let queued = self.runner.queued();
        let before = std::mem::replace(&mut self.queued_at_tick, queued);
        self.stalled_ticks = if queued < before { 0 } else { self.stalled_ticks + 1 };
        // Under work-sharing the deferred queue is the ordinary one, and so needs no turn of its own.
        if self.stalled_ticks >= STALLED_TICKS && self.pool.config.policy != Policy::WorkSharing {
            self.stalled_ticks = 0;
            self.deferred_due = self.place.deferred.len();
        }
        // A helper that has just left a `sync` call for these tasks would otherwise go straight back to it.
        if !self.place.posted.is_empty() {
            self.deferred_due = self.place.deferred.len();
        }
        self.interruptions_in_a_row += 1;
        let task = match forked {
            None if self.interruptions_in_a_row > INTERRUPTIONS_IN_A_ROW => {
                self.next_starved().or_else(|| self.next())
            }
            Some(child) if self.urgent_due + self.deferred_due > 0 => {
                self.runner.push(child);
                self.next()
            }
            forked => forked.map(|child| self.unless_starving(child)).or_else(|| self.next()),
        };
        // Tasks of a leaked finish that never suspend would otherwise outrun any cancellation.
        task.inspect(|task| self.runner.expose_to_cancellation(task))
    }

    /// A task that computes past a tick and then wakes itself is urgent every time, and would leave no other a turn.
    fn next_starved(&mut self) -> Option<Runnable> {
        self.interruptions_in_a_row = 0;
        self.runner.pop_woken().or_else(|| self.runner.pop_newest()).or_else(|| self.place.deferred.pop())
    }

    /// Sends the job that is on top of the queue to the back, if it has had its slice. Returns `forked` if not.
    fn take_turns(&mut self, forked: Option<Runnable>) -> Option<Runnable> {
        let is_forked = forked.is_some();
        let newest = forked.or_else(|| self.runner.pop_newest())?;
        let job = newest.job();
        let is_over = self.slices.is_over(job, self.runner.queued());
        if is_forked && !is_over {
            return Some(newest);
        }
        self.runner.push(newest);
        if is_over {
            self.runner.sink(job);
        }
        None
    }

    /// The child of a work-first fork runs at once, unless continuations are piling up on top of older tasks.
    #[inline]
    fn unless_starving(&mut self, child: Runnable) -> Runnable {
        let queued = self.runner.queued();
        if queued > DEEP_FORKS
            && self.aging.is_oldest_due(|| queued)
            && let Some(oldest) = self.runner.pop_oldest()
        {
            self.runner.push(child);
            return oldest;
        }
        child
    }

    #[inline(always)]
    fn next(&mut self) -> Option<Runnable> {
        if self.urgent_due + self.deferred_due > 0
            && let Some(task) = self.next_due()
        {
            return Some(task);
        }
        self.interruptions_in_a_row = 0;
        if self.woken_in_a_row < WOKEN_IN_A_ROW
            && let Some(task) = self.runner.pop_woken()
        {
            self.woken_in_a_row += 1;
            return Some(task);
        }
        self.woken_in_a_row = 0;
        if (self.waits.prefers_oldest() || self.aging.is_oldest_due(|| self.runner.queued()))
            && let Some(task) = self.runner.pop_oldest()
        {
            return Some(task);
        }
        self.runner.pop_newest().or_else(|| self.next_with_queue_empty())
    }

    #[inline(never)]
    fn next_due(&mut self) -> Option<Runnable> {
        let queues =
            [(&mut self.urgent_due, &self.place.urgent), (&mut self.deferred_due, &self.place.deferred)];
        queues.into_iter().filter(|(due, _)| **due > 0).find_map(|(due, queue)| {
            let task = queue.pop();
            *due = if task.is_some() { *due - 1 } else { 0 };
            task
        })
    }

    #[inline(never)]
    fn next_with_queue_empty(&mut self) -> Option<Runnable> {
        (self.aging, self.waits) = (Aging::new(), Waits::new());
        (self.queued_at_tick, self.stalled_ticks) = (0, 0);
        self.runner.pop_woken().or_else(|| self.take_from_others()).or_else(|| {
            // Leaving the last scope may wake its owner, or run destructors that spawn.
            self.runner.leave_scope();
            self.runner.pop_woken().or_else(|| self.runner.pop_newest())
        })
    }

    /// Stealing comes before the deferred queue: a task that yields in a loop may be waiting for one to steal.
    fn take_from_others(&mut self) -> Option<Runnable> {
        self.place
            .urgent
            .pop()
            .or_else(|| self.take_closure())
            .or_else(|| self.steal())
            .or_else(|| self.place.deferred.pop().inspect(|task| self.runner.anticipate_cancellation(task)))
    }

    /// A closure of a `sync` call from outside the workers' deques. It cannot be queued, and must run at once.
    fn take_closure(&self) -> Option<Runnable> {
        self.runner.take_pinned().or_else(|| self.place.posted.take_as_task())
    }

    fn steal(&mut self) -> Option<Runnable> {
        let remotes = &self.place.remotes;
        self.attempts += 1;
        let force = self.attempts.is_multiple_of(ATTEMPTS_PER_FORCE);
        (0..remotes.len())
            .find_map(|_| {
                let task = self.runner.steal(&remotes[self.next_victim % remotes.len()], force);
                self.next_victim = self.next_victim.wrapping_add(usize::from(task.is_none()));
                task
            })
            .inspect(|_| self.attempts = 0)
    }

    /// Searches and sleeps in turn. `None` means that the pool has stopped.
    #[cold]
    fn search(&mut self) -> Option<Runnable> {
        let idle = &self.place.idle;
        idle.start_searching();
        while !self.pool.stopped.load(Acquire) {
            for round in 0..SEARCH_ROUNDS {
                if let Some(task) = self.take_from_others() {
                    // Ticks that came while it was idle are no reason to cut the new task short.
                    self.runner.take_give_way();
                    idle.stop_searching();
                    self.urgent_due = self.place.urgent.len();
                    return Some(task);
                }
                if !self.pause(round) {
                    break;
                }
            }
            self.sleep();
        }
        None
    }

    /// Keeps a thief off its victims' cache lines, and after a few rounds off a core that another thread needs.
    /// Says whether to go on searching.
    fn pause(&mut self, round: usize) -> bool {
        if CORE_LOOM {
            return true;
        }
        (0..32).for_each(|_| std::hint::spin_loop());
        if round < 2 {
            return true;
        }
        let start = Instant::now();
        if self.crowded_until.is_some_and(|end| start < end) {
            return round < ATTEMPTS_PER_FORCE as usize;
        }
        std::thread::yield_now();
        self.crowded_until = (start.elapsed() > SLOW_YIELD).then(|| Instant::now() + CROWDED_FOR);
        true
    }

    fn sleep(&self) {
        let idle = &self.place.idle;
        self.runner.shrink_queue();
        idle.announce_sleep(&self.parker);
        self.place.want_work();
        if (self.place.has_work() || self.runner.has_pinned() || self.pool.stopped.load(Acquire))
            && idle.reconsider(&self.parker)
        {
            return;
        }
        self.pool.threads.worker_rests();
        self.parker.park();
        self.pool.threads.worker_woke();
    }
}
