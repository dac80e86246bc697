//! A worker's loop: choose a task and run it. `fairness.rs` has the rules of that choice, and `search.rs` what the
//! worker does when it has none.

use super::Policy;
use super::fairness::{Aging, Due, Slices, Surroundings, Turns, Waits, WokenBacklog};
use super::pool::{Place, Pool};
use super::search::Searcher;
use crate::primitives::CORE_LOOM;
use crate::raw::{JobId, Runnable, Runner, TaskId, Turn, Worker};
use std::sync::Arc;
use std::time::Instant;

/// The life of a pool's thread. A spare starts without a worker, and may end without one.
pub(super) fn main(pool: &Arc<Pool>, mut worker: Option<Worker>) -> Option<Worker> {
    let mut runner = Runner::new(pool.clone());
    while let Some(worker) = worker.take().or_else(|| pool.blocking.as_ref()?.await_worker(pool)) {
        let (place, index) = (&pool.places[worker.place()], worker.index());
        runner.set_worker(worker, pool.config.inline_stack());
        pool.threads.worker_woke();
        pool.busy_time.set_busy(index, true);
        let blocked = WorkerLoop::new(pool, place, index, &mut runner).work();
        pool.busy_time.set_busy(index, false);
        pool.threads.worker_rests();
        match (blocked, &pool.blocking) {
            (Some(task), Some(blocking)) => blocking.see_through(pool, &mut runner, task),
            _ => break,
        }
    }
    runner.take_worker()
}

struct WorkerLoop<'a> {
    pool: &'a Pool,
    place: &'a Place,
    index: usize,
    runner: &'a mut Runner,
    searcher: Searcher<'a>,
    turns: Turns,
    aging: Aging,
    waits: Waits,
    slices: Slices<JobId>,
    woken_backlog: WokenBacklog,
    /// The job of its newest task at the last tick, if several were live.
    job_on_top: Option<JobId>,
}

impl<'a> WorkerLoop<'a> {
    fn new(pool: &'a Pool, place: &'a Place, index: usize, runner: &'a mut Runner) -> Self {
        WorkerLoop {
            pool,
            place,
            index,
            runner,
            searcher: Searcher::new(pool, place, index),
            turns: Turns::default(),
            aging: Aging::new(),
            waits: Waits::new(),
            slices: Slices::new(),
            woken_backlog: WokenBacklog::default(),
            job_on_top: None,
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
            // A held job's task is woken through the job's owner, and not through a thread that it has kept.
            let blocks = blocks && !task.is_held();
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
        if !self.turns.is_on_fresh_tasks() {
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
    fn give_way(&mut self, mut forked: Option<Runnable>) -> Option<Runnable> {
        self.aging.tick();
        if self.turns.are_closures_due()
            && let Some(closure) = self.place.take_closure(self.pool, self.runner)
        {
            forked.into_iter().for_each(|child| self.runner.push(child));
            return Some(closure);
        }
        let has_several_jobs = self.pool.has_several_jobs();
        if has_several_jobs {
            // A model has no clock.
            if !CORE_LOOM {
                let now = Instant::now();
                forked = self.rotate_fresh_tasks(forked, now);
                self.share_woken_backlog(now);
            }
            self.place.sort_by_job();
        }
        self.turns.tick(&Surroundings {
            urgent: self.place.urgent.len(),
            deferred: self.place.deferred.len(),
            fresh: self.runner.queued(),
            has_other_own_tasks: forked.is_some() || self.runner.woken() > 0,
            has_several_jobs,
            has_posted_closures: !self.place.posted.is_empty(),
            shares_new_tasks: self.pool.config.policy == Policy::WorkSharing,
        });
        let task = match forked {
            Some(child) if self.turns.is_any_due() => {
                self.runner.push(child);
                self.next()
            }
            forked => forked.map(|child| self.unless_starving(child)).or_else(|| self.next()),
        };
        // Tasks of a leaked finish that never suspend would otherwise outrun any cancellation.
        task.inspect(|task| self.runner.expose_to_cancellation(task))
    }

    /// Sends the job that is on top of the queue to the back, if it has had its slice. Returns `forked` if not.
    fn rotate_fresh_tasks(&mut self, forked: Option<Runnable>, now: Instant) -> Option<Runnable> {
        let is_forked = forked.is_some();
        let newest = forked.or_else(|| self.runner.pop_newest());
        self.job_on_top = newest.as_ref().map(Runnable::job);
        let (newest, job) = newest.zip(self.job_on_top)?;
        let is_over = self.turns.was_on_own_tasks() && self.slices.is_over(job, self.runner.queued(), now);
        if is_forked && !is_over {
            return Some(newest);
        }
        self.runner.push(newest);
        if is_over {
            self.runner.sink(job);
        }
        None
    }

    /// Moves the tasks that this worker woke to the urgent queue, if one job's may be holding up another's.
    fn share_woken_backlog(&mut self, now: Instant) {
        if self.woken_backlog.is_slow(self.runner.woken(), self.runner.resumed(), now)
            && self.runner.take_woke_several_jobs()
        {
            std::iter::from_fn(|| self.runner.pop_woken()).for_each(|task| self.place.urgent.push(task));
            self.place.idle.wake_one();
        }
    }

    /// The child of a work-first fork runs at once, unless continuations are piling up on top of older tasks.
    #[inline]
    fn unless_starving(&mut self, child: Runnable) -> Runnable {
        if self.aging.is_oldest_due_before_a_fork(self.runner.queued())
            && let Some(oldest) = self.runner.pop_oldest()
        {
            self.runner.push(child);
            return oldest;
        }
        child
    }

    #[inline(always)]
    fn next(&mut self) -> Option<Runnable> {
        if self.turns.is_any_due()
            && let Some(task) = self.next_due()
        {
            return Some(task);
        }
        if let Some(task) = self.turns.next_woken(|| self.runner.pop_woken()) {
            return Some(task);
        }
        if (self.waits.prefers_oldest() || self.aging.is_oldest_due(|| self.runner.queued()))
            && let Some(task) = self.runner.pop_oldest()
        {
            return Some(task);
        }
        self.runner.pop_newest().or_else(|| self.next_with_queue_empty())
    }

    #[inline(never)]
    fn next_due(&mut self) -> Option<Runnable> {
        let Place { urgent, deferred, .. } = self.place;
        let anticipate = |task: &Runnable| self.runner.anticipate_cancellation(task);
        self.turns.next_due(|due| match due {
            Due::Urgent => urgent.pop(),
            Due::Deferred => deferred.pop().inspect(anticipate),
            Due::DeferredOfOtherJobs => deferred.pop_sorted(self.job_on_top).inspect(anticipate),
        })
    }

    #[inline(never)]
    fn next_with_queue_empty(&mut self) -> Option<Runnable> {
        (self.aging, self.waits) = (Aging::new(), Waits::new());
        self.turns.note_empty_queue();
        self.runner.pop_woken().or_else(|| self.searcher.take_from_others(self.runner)).or_else(|| {
            // Leaving the last scope may wake its owner, or run destructors that spawn.
            self.runner.leave_scope();
            self.runner.pop_woken().or_else(|| self.runner.pop_newest())
        })
    }

    /// `None` means that the pool has stopped.
    #[cold]
    fn search(&mut self) -> Option<Runnable> {
        self.pool.busy_time.set_busy(self.index, false);
        let task = self.searcher.find(self.runner)?;
        self.pool.busy_time.set_busy(self.index, true);
        // Ticks that came while it was idle are no reason to cut the new task short.
        self.runner.take_give_way();
        self.turns.start_afresh(self.place.urgent.len());
        Some(task)
    }
}
