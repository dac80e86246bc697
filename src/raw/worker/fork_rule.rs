//! Who goes first at a fork.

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

#[derive(Default)]
pub(in crate::raw) struct ForkHistory {
    queued: Cell<usize>,
    streak: Cell<usize>,
    times_stolen_from: Cell<u64>,
}

/// Who goes first at a fork.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::raw) enum First {
    Parent,
    Child,
    AllChildren,
}

impl Worker {
    #[inline(always)]
    pub(in crate::raw) fn choose_first(&self) -> First {
        let (rule, history) = (&self.fork_rule, &self.fork_history);
        if rule.queue_limit == usize::MAX {
            return First::Parent;
        }
        let queued = self.remote.fresh.len();
        if queued >= rule.queue_limit {
            return First::Child;
        }
        let streak = if history.queued.replace(queued) < queued { history.streak.get() + 1 } else { 0 };
        history.streak.set(streak);
        if streak < rule.streak_limit { First::Parent } else { self.end_streak(queued) }
    }

    #[cold]
    fn end_streak(&self, queued: usize) -> First {
        self.fork_history.streak.set(0);
        let times_stolen_from = self.remote.thieves.times_stolen_from.load(Relaxed);
        let was_stolen_from =
            self.fork_history.times_stolen_from.replace(times_stolen_from) != times_stolen_from;
        let thieves_keep_up = was_stolen_from && queued < self.fork_rule.queue_limit / 2;
        if thieves_keep_up { First::Parent } else { First::AllChildren }
    }
}
