//! Every rule by which a worker takes something other than its newest task. They are plain state machines:
//! `worker_loop.rs` tells them what it sees, and does what they say.
//!
//! | Rule | Keeps this from starving | behind |
//! |---|---|---|
//! | [`Turns`] | each of the urgent, deferred, woken and fresh queues, and closures | the others |
//! | [`Aging`] | old fresh tasks | tasks that respawn |
//! | [`Waits`] | old fresh tasks | newer ones that only wait for them |
//! | [`Slices`] | one job's fresh tasks | another's |
//! | [`RoundRobin`] | one job's tasks in a shared queue | another's |
//! | [`WokenBacklog`] | one job's woken tasks | another's |

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::time::{Duration, Instant};

/// Urgent tasks leave the worker to others for a tick once they have had it at this many in a row.
const URGENT_TICKS_IN_A_ROW: usize = 2;

/// Tasks that yielded get a turn once the worker's own queue has not shrunk for this many ticks.
const STALLED_TICKS: usize = 3;

/// Tasks that keep waking each other let a fresh one run after this many turns.
const WOKEN_IN_A_ROW: usize = 16;

/// A worker's woken tasks are a backlog if it needs longer than this to reach the last of them.
const SLOW_TO_CLEAR: Duration = Duration::from_millis(2);

/// More continuations than this suggest a task that forks itself for ever, not a recursion.
const DEEP_FORKS: usize = 256;

/// Turns between checks, at first.
const PATIENCE: usize = 1024;

/// What a tick counts as, so that long turns reach a check too.
const TURNS_PER_TICK: usize = 64;

/// How much longer the wait gets when an old task left work behind.
const BACK_OFF: usize = 64;

/// The most old tasks served in a row.
const BURST: usize = 64;

/// How long one job may stay on top of a worker's queue while others are live.
const SLICE: Duration = Duration::from_micros(800);

/// Ending a slice looks at every queued task, so the slice grows by this for each.
const SLICE_PER_TASK: Duration = Duration::from_nanos(100);

/// What a worker sees at a tick. The numbers are the lengths of queues.
#[derive(Clone, Copy, Default)]
pub(super) struct Surroundings {
    pub(super) urgent: usize,
    pub(super) deferred: usize,
    pub(super) fresh: usize,
    /// It has woken tasks, or the child of a fork.
    pub(super) has_other_own_tasks: bool,
    pub(super) has_several_jobs: bool,
    pub(super) has_posted_closures: bool,
    /// Under work-sharing the deferred queue is the ordinary one.
    pub(super) shares_new_tasks: bool,
}

/// A shared queue that comes before the worker's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Due {
    Urgent,
    Deferred,
    /// The deferred queue, but for the job whose fresh tasks the worker is running. A producer that yields should
    /// not get ahead of a worker that is still clearing its last batch.
    DeferredOfOtherJobs,
}

/// Shares a worker between its queues.
///
/// At a tick, whatever is then urgent becomes *due*, and some or all of what is deferred. Due tasks come before the
/// worker's own. A queue that uses up its ticks sits one out, so each gets at least one tick in six.
#[derive(Default)]
pub(super) struct Turns {
    /// How many tasks to take from each shared queue.
    urgent_due: usize,
    deferred_due: usize,
    deferred_due_in_any_job: bool,
    /// Where the last task came from. `None` stands for the worker's ordinary order.
    serving: Option<Due>,
    urgent_ticks: usize,
    /// Deferred tasks have had a tick since its own last did.
    own_tasks_are_owed: bool,
    fresh_at_tick: usize,
    stalled_ticks: usize,
    woken_in_a_row: usize,
    closures_were_due: bool,
}

impl Turns {
    /// Asked at each tick. Closures of `sync` calls get every other one, and leave at the next if tasks are waiting.
    pub(super) fn are_closures_due(&mut self) -> bool {
        self.closures_were_due = !self.closures_were_due;
        self.closures_were_due
    }

    pub(super) fn was_on_own_tasks(&self) -> bool {
        self.serving.is_none()
    }

    pub(super) fn tick(&mut self, seen: &Surroundings) {
        let serving = self.serving.take();
        self.urgent_ticks = if serving == Some(Due::Urgent) { self.urgent_ticks + 1 } else { 0 };
        // A task that computes past a tick and then wakes itself is urgent every time.
        let urgent_sits_out = self.urgent_ticks >= URGENT_TICKS_IN_A_ROW;
        self.urgent_due = if urgent_sits_out { 0 } else { seen.urgent };

        let has_own_tasks = seen.fresh > 0 || seen.has_other_own_tasks;
        self.own_tasks_are_owed = match serving {
            Some(Due::Urgent) => self.own_tasks_are_owed && has_own_tasks,
            Some(Due::Deferred | Due::DeferredOfOtherJobs) => has_own_tasks,
            None => false,
        };
        let before = std::mem::replace(&mut self.fresh_at_tick, seen.fresh);
        self.stalled_ticks = if seen.fresh < before { 0 } else { self.stalled_ticks + 1 };
        let is_stalled = self.stalled_ticks >= STALLED_TICKS && !seen.shares_new_tasks;
        let is_left_over = self.deferred_due > 0 && self.deferred_due_in_any_job;
        // A helper that has just left a `sync` call for deferred tasks would otherwise go straight back to it.
        let is_wanted = seen.has_posted_closures || urgent_sits_out && !has_own_tasks;

        if self.own_tasks_are_owed {
            self.deferred_due = 0;
        } else if is_stalled || is_wanted {
            (self.deferred_due, self.deferred_due_in_any_job, self.stalled_ticks) = (seen.deferred, true, 0);
        } else if !is_left_over {
            self.deferred_due = if seen.has_several_jobs { seen.deferred } else { 0 };
            self.deferred_due_in_any_job = false;
        }

        // Woken tasks with long turns would hold up another job's fresh ones for many ticks.
        if seen.has_several_jobs && serving.is_none() && self.woken_in_a_row > 0 {
            self.woken_in_a_row = WOKEN_IN_A_ROW;
        }
    }

    #[inline(always)]
    pub(super) fn is_any_due(&self) -> bool {
        self.urgent_due + self.deferred_due > 0
    }

    /// Whether the last task was a fresh one, and nothing is due before the next.
    #[inline(always)]
    pub(super) fn is_on_fresh_tasks(&self) -> bool {
        self.woken_in_a_row + self.urgent_due + self.deferred_due == 0 && self.serving.is_none()
    }

    /// Takes a task from the first queue that is due and has one.
    pub(super) fn next_due<T>(&mut self, mut pop: impl FnMut(Due) -> Option<T>) -> Option<T> {
        let deferred = if self.deferred_due_in_any_job { Due::Deferred } else { Due::DeferredOfOtherJobs };
        let queues = [(Due::Urgent, &mut self.urgent_due), (deferred, &mut self.deferred_due)];
        queues.into_iter().filter(|(_, count)| **count > 0).find_map(|(queue, count)| {
            let task = pop(queue);
            *count = if task.is_some() { *count - 1 } else { 0 };
            self.serving = Some(queue);
            task
        })
    }

    /// Begins a choice in the ordinary order: a woken task, unless it is a fresh one's turn.
    #[inline(always)]
    pub(super) fn next_woken<T>(&mut self, pop: impl FnOnce() -> Option<T>) -> Option<T> {
        self.serving = None;
        let task = if self.woken_in_a_row < WOKEN_IN_A_ROW { pop() } else { None };
        self.woken_in_a_row = if task.is_some() { self.woken_in_a_row + 1 } else { 0 };
        task
    }

    #[inline]
    pub(super) fn note_empty_queue(&mut self) {
        (self.fresh_at_tick, self.stalled_ticks) = (0, 0);
    }

    /// For a worker that was idle, and finds this many urgent tasks.
    pub(super) fn start_afresh(&mut self, urgent: usize) {
        *self = Turns { urgent_due: urgent, closures_were_due: self.closures_were_due, ..Turns::default() };
    }
}

/// Shares a worker's fresh queue between jobs. One that came later would otherwise bury another until it ends.
pub(super) struct Slices<Job> {
    on_top: Option<(Job, Instant)>,
}

impl<Job: Copy + Eq> Slices<Job> {
    pub(super) fn new() -> Self {
        Slices { on_top: None }
    }

    /// Notes that `job` is on top of a queue of this length, and says whether its time there is up.
    pub(super) fn is_over(&mut self, job: Job, queued: usize, now: Instant) -> bool {
        let since = self.on_top.filter(|(on_top, _)| *on_top == job).map_or(now, |(_, since)| since);
        let is_over = now - since >= SLICE + SLICE_PER_TASK * u32::try_from(queued).unwrap_or(u32::MAX);
        self.on_top = (!is_over).then_some((job, since));
        is_over
    }
}

/// A first-in, first-out list for each job, served in turn.
pub(super) struct RoundRobin<Job, T> {
    /// The jobs whose lists are not empty, the next to be served first.
    order: VecDeque<Job>,
    lists: HashMap<Job, VecDeque<T>>,
    len: usize,
}

impl<Job, T> Default for RoundRobin<Job, T> {
    fn default() -> Self {
        RoundRobin { order: VecDeque::new(), lists: HashMap::new(), len: 0 }
    }
}

impl<Job: Copy + Eq + Hash, T> RoundRobin<Job, T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn push(&mut self, job: Job, task: T) {
        let list = self.lists.entry(job).or_default();
        if list.is_empty() {
            self.order.push_back(job);
        }
        list.push_back(task);
        self.len += 1;
    }

    /// The job `except` is passed over, and keeps its place.
    pub(super) fn pop(&mut self, except: Option<Job>) -> Option<T> {
        let job = self.order.remove(self.order.iter().position(|&job| Some(job) != except)?)?;
        let Entry::Occupied(mut list) = self.lists.entry(job) else { unreachable!("it was in the order") };
        let task = list.get_mut().pop_front();
        if list.get().is_empty() {
            list.remove();
        } else {
            self.order.push_back(job);
        }
        self.len -= 1;
        if self.len == 0 {
            *self = RoundRobin::default();
        }
        task
    }
}

/// Notices that a worker takes long to reach the end of its woken queue.
#[derive(Default)]
pub(super) struct WokenBacklog {
    /// How many woken tasks the worker will have resumed in all once it has reached the last that it had then.
    goal: Option<(u64, Instant)>,
}

impl WokenBacklog {
    /// `queued` tasks are waiting, and it has `resumed` so many in its life.
    pub(super) fn is_slow(&mut self, queued: usize, resumed: u64, now: Instant) -> bool {
        let pending = self.goal.filter(|&(goal, _)| resumed < goal && queued > 0);
        let (_, since) = *self.goal.insert(pending.unwrap_or((resumed + queued as u64, now)));
        now - since >= SLOW_TO_CLEAR
    }
}

/// Notices that the newest tasks do nothing but wait. They are then likely to wait for older ones, as in a data-flow
/// graph that was spawned in order, and from the old end none would have to.
pub(super) struct Waits {
    in_a_row: usize,
    /// Doubles whenever the old end did not help, so a recursion starts few old subtrees by mistake.
    limit: usize,
    queued: usize,
}

impl Waits {
    pub(super) fn new() -> Waits {
        Waits { in_a_row: 0, limit: 32, queued: usize::MAX }
    }

    #[inline(always)]
    pub(super) fn prefers_oldest(&self) -> bool {
        self.in_a_row >= self.limit
    }

    /// Follows the turn of a fresh task, which left `queued` others.
    #[inline]
    pub(super) fn note(&mut self, has_suspended: bool, queued: impl FnOnce() -> usize) {
        if !has_suspended && self.in_a_row == 0 {
            return;
        }
        let queued = queued();
        let has_shrunk = queued < std::mem::replace(&mut self.queued, queued);
        if !self.prefers_oldest() {
            self.in_a_row = if has_suspended && has_shrunk { self.in_a_row + 1 } else { 0 };
        } else if has_suspended || !has_shrunk {
            *self = Waits { limit: self.limit.saturating_mul(2), ..Waits::new() };
        }
    }
}

/// Newest-first keeps a recursion's queue short, but a task that respawns itself for ever would starve those
/// below it. So a worker whose queue has not shrunk for a while serves the old end. In a large recursion the
/// oldest task is a large subtree, and starting many of those would cost memory without bound. So each time an
/// old task leaves new ones behind, the wait grows: memory then grows as the square root of time at worst.
pub(super) struct Aging {
    turns: usize,
    patience: usize,
    /// The queue's length at the last check, or before the last old task.
    queued: usize,
    burst: usize,
}

impl Aging {
    pub(super) fn new() -> Aging {
        Aging { turns: 0, patience: PATIENCE, queued: 0, burst: 0 }
    }

    pub(super) fn tick(&mut self) {
        self.turns += TURNS_PER_TICK;
    }

    /// Lets `spend` count down the turns before the next check.
    #[inline(always)]
    pub(super) fn with_turns_left<T>(&mut self, spend: impl FnOnce(&mut usize) -> T) -> T {
        let allowed = self.patience.saturating_sub(self.turns + 1);
        let mut left = allowed;
        let result = spend(&mut left);
        self.turns += allowed - left;
        result
    }

    /// Counts a turn, and says whether it is the oldest task's.
    #[inline]
    pub(super) fn is_oldest_due(&mut self, queued: impl FnOnce() -> usize) -> bool {
        self.turns += 1;
        self.turns >= self.patience && self.check(queued())
    }

    /// Like `is_oldest_due`, for the turn of a work-first fork's child.
    #[inline]
    pub(super) fn is_oldest_due_before_a_fork(&mut self, queued: usize) -> bool {
        queued > DEEP_FORKS && self.is_oldest_due(|| queued)
    }

    #[cold]
    fn check(&mut self, queued: usize) -> bool {
        let before = std::mem::replace(&mut self.queued, queued);
        let is_due = if self.burst == 0 {
            queued + self.patience / 2 > before
        } else if queued >= before {
            self.patience += BACK_OFF;
            false
        } else {
            self.burst < BURST
        };
        if is_due && queued > 0 {
            self.burst += 1;
            return true;
        }
        (self.turns, self.burst) = (0, 0);
        false
    }
}

#[cfg(test)]
mod tests;
