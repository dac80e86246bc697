//! Who goes first at a fork. The rule sees only numbers, so the workers and the simulator both call it.

use super::queues::Worker;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

/// A scheduling policy, as the numbers that a worker consults at each fork.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ForkRule {
    /// No thief exists, so a child may run on its parent's stack, while there is room on it.
    pub(crate) in_place: bool,
    /// With this many fresh tasks queued, the child goes first.
    pub(crate) queue_limit: usize,
    /// After this many forks in a row that grew the queue, the parent lets the worker run them all, unless
    /// thieves are keeping up. That is cheaper than stepping aside for each.
    pub(crate) streak_limit: usize,
}

/// What one worker remembers of its earlier forks.
#[derive(Clone, Default)]
pub(crate) struct ForkHistory {
    /// How many tasks were queued at the last one.
    queued: Cell<usize>,
    /// How many in a row found more queued than the one before.
    streak: Cell<usize>,
    /// The count of thefts when a streak last reached its limit.
    times_stolen_from: Cell<u64>,
}

/// Who goes first at a fork.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum First {
    /// The child is queued.
    Parent,
    /// The parent is queued.
    Child,
    /// The parent waits behind every child that it has queued.
    AllChildren,
}

impl ForkRule {
    /// Decides a fork that does not run in place, for a worker that has `queued` tasks and has been stolen from so
    /// many times in all. Those are closures because thieves write both, and most forks need not read them.
    #[inline(always)]
    pub(crate) fn choose_first(
        &self,
        history: &ForkHistory,
        queued: impl FnOnce() -> usize,
        times_stolen_from: impl FnOnce() -> u64,
    ) -> First {
        if self.queue_limit == usize::MAX {
            return First::Parent;
        }
        let queued = queued();
        if queued >= self.queue_limit {
            return First::Child;
        }
        let streak = if history.queued.replace(queued) < queued { history.streak.get() + 1 } else { 0 };
        history.streak.set(streak);
        if streak < self.streak_limit {
            First::Parent
        } else {
            self.end_streak(history, queued, times_stolen_from())
        }
    }

    #[cold]
    fn end_streak(&self, history: &ForkHistory, queued: usize, times_stolen_from: u64) -> First {
        history.streak.set(0);
        let was_stolen_from = history.times_stolen_from.replace(times_stolen_from) != times_stolen_from;
        let thieves_keep_up = was_stolen_from && queued < self.queue_limit / 2;
        if thieves_keep_up { First::Parent } else { First::AllChildren }
    }
}

impl Worker {
    #[inline(always)]
    pub(in crate::raw) fn choose_first(&self) -> First {
        let times_stolen_from = || self.remote.thieves.times_stolen_from.load(Relaxed);
        self.fork_rule.choose_first(&self.fork_history, || self.remote.fresh.len(), times_stolen_from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: ForkRule = ForkRule { in_place: false, queue_limit: 40, streak_limit: 4 };

    /// Forks in a loop, with a theft of one task after every `period` forks. Returns the first choice that stops
    /// the parent, and how many tasks were queued then.
    fn first_stop(period: usize) -> Option<(First, usize)> {
        let history = ForkHistory::default();
        (0..1000).find_map(|forks| {
            let (queued, thefts) = (forks - forks / period, (forks / period) as u64);
            let first = RULE.choose_first(&history, || queued, || thefts);
            (first != First::Parent).then_some((first, queued))
        })
    }

    #[test]
    fn with_no_thief_the_children_run_after_one_streak() {
        assert_eq!(first_stop(usize::MAX), Some((First::AllChildren, 4)));
    }

    #[test]
    fn thieves_that_take_every_child_never_stop_the_parent() {
        assert_eq!(first_stop(1), None);
    }

    #[test]
    fn a_theft_excuses_a_streak_only_while_the_queue_is_under_half_its_limit() {
        let history = ForkHistory::default();
        let stop =
            (0..).find(|&queued| RULE.choose_first(&history, || queued, || queued as u64) != First::Parent);
        assert_eq!(stop, Some(20));
    }

    #[test]
    fn thieves_that_break_every_streak_but_fall_behind_leave_the_queue_at_its_limit() {
        assert_eq!(first_stop(3), Some((First::Child, 40)));
    }
}
