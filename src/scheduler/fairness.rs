//! When a worker takes something other than its newest task.
//!
//! Newest-first keeps a recursion's queue short, but a task that respawns itself for ever would starve those
//! below it. So a worker whose queue has not shrunk for a while serves the old end. In a large recursion the
//! oldest task is a large subtree, and starting many of those would cost memory without bound. So each time an
//! old task leaves new ones behind, the wait grows: memory then grows as the square root of time at worst.

use crate::raw::JobId;
use std::time::{Duration, Instant};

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

/// Shares a worker between jobs. One that came later would otherwise bury another until it ends.
#[derive(Default)]
pub(super) struct Slices {
    on_top: Option<(JobId, Instant)>,
}

impl Slices {
    /// Notes that `job` is on top of a queue of this length, and says whether its time there is up.
    pub(super) fn is_over(&mut self, job: JobId, queued: usize) -> bool {
        let now = Instant::now();
        let since = self.on_top.filter(|(on_top, _)| *on_top == job).map_or(now, |(_, since)| since);
        let is_over = now - since >= SLICE + SLICE_PER_TASK * u32::try_from(queued).unwrap_or(u32::MAX);
        self.on_top = (!is_over).then_some((job, since));
        is_over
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
mod tests {
    use super::*;

    /// The turns, counted from 1, on which the oldest task is due. `queued` is told the turn and how many were due.
    fn oldest_turns(turns: usize, queued: impl Fn(usize, usize) -> usize) -> Vec<usize> {
        let (mut aging, mut due) = (Aging::new(), Vec::new());
        for turn in 1..=turns {
            if aging.is_oldest_due(|| queued(turn, due.len())) {
                due.push(turn);
            }
        }
        due
    }

    #[test]
    fn a_queue_that_drains_is_checked_once_and_then_left_alone() {
        // The first check has no earlier length to compare with, so it starts one burst.
        let due = oldest_turns(10 * PATIENCE, |turn, _| 20 * PATIENCE - turn);
        assert_eq!(due, Vec::from_iter(PATIENCE..PATIENCE + BURST));
    }

    #[test]
    fn tasks_under_one_that_respawns_are_served_in_bursts() {
        let due = oldest_turns(3 * PATIENCE, |_, served| 1000 - served);
        let bursts = [PATIENCE, 2 * PATIENCE + BURST].map(|start| start..start + BURST);
        assert_eq!(due, Vec::from_iter(bursts.into_iter().flatten()));
    }

    #[test]
    fn each_old_task_that_leaves_work_behind_lengthens_the_wait() {
        let due = oldest_turns(4 * PATIENCE, |_, served| 10 + served);
        let waits: Vec<_> = due.windows(2).map(|pair| pair[1] - pair[0] - 1).collect();
        assert_eq!(waits, [PATIENCE + BACK_OFF, PATIENCE + 2 * BACK_OFF]);
    }

    /// How many tasks in a row must suspend, each shortening the queue, before the old end is preferred.
    fn suspensions_until_oldest(waits: &mut Waits) -> Option<usize> {
        (1..1000).find(|turn| {
            waits.note(true, || 1000 - turn);
            waits.prefers_oldest()
        })
    }

    #[test]
    fn the_old_end_is_served_while_that_helps_and_later_each_time_it_does_not() {
        let mut waits = Waits::new();
        assert_eq!(suspensions_until_oldest(&mut waits), Some(32));
        waits.note(false, || 500);
        assert!(waits.prefers_oldest());
        waits.note(true, || 499);
        assert_eq!(suspensions_until_oldest(&mut waits), Some(64));
    }

    #[test]
    fn a_recursion_whose_tasks_spawn_and_then_wait_keeps_to_the_newest() {
        let mut waits = Waits::new();
        for queued in 1..1000 {
            waits.note(true, || queued);
            assert!(!waits.prefers_oldest());
        }
    }
}
