//! The tasks that are ready, and which of them runs next.

use super::seed::{Seed, Strategy};
use slab::Slab;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

pub(super) enum Ready<T> {
    /// For a random walk, oldest first.
    Line(VecDeque<T>),
    /// For PCT. Each entry has a priority, a count of arrivals, and a key in `tasks`.
    Ranked { heap: BinaryHeap<(u64, Reverse<u64>, usize)>, tasks: Slab<T>, arrivals: u64 },
}

impl<T> Ready<T> {
    pub(super) fn new(seed: Seed) -> Self {
        match seed.strategy() {
            Strategy::Pct => Ready::Ranked { heap: BinaryHeap::new(), tasks: Slab::new(), arrivals: 0 },
            Strategy::Walk | Strategy::Lockstep => Ready::Line(VecDeque::new()),
        }
    }

    pub(super) fn push(&mut self, task: T, priority: u64) {
        match self {
            Ready::Line(line) => line.push_back(task),
            Ready::Ranked { heap, tasks, arrivals } => {
                *arrivals += 1;
                heap.push((priority, Reverse(*arrivals), tasks.insert(task)));
            }
        }
    }

    pub(super) fn pop(&mut self, seed: Seed, step: u64) -> Option<T> {
        match self {
            Ready::Line(line) => line.swap_remove_front(seed.pick(step, line.len())),
            Ready::Ranked { heap, tasks, .. } => Some(tasks.remove(heap.pop()?.2)),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        match self {
            Ready::Line(line) => line.is_empty(),
            Ready::Ranked { heap, .. } => heap.is_empty(),
        }
    }

    /// Takes the tasks that are wanted, oldest first.
    pub(super) fn take(&mut self, is_wanted: impl Fn(&T) -> bool) -> Vec<T> {
        match self {
            Ready::Line(line) => {
                let positions = Vec::from_iter((0..line.len()).filter(|&at| is_wanted(&line[at])));
                let mut taken = Vec::from_iter(positions.into_iter().rev().filter_map(|at| line.remove(at)));
                taken.reverse();
                taken
            }
            Ready::Ranked { heap, tasks, .. } => {
                let mut taken = BinaryHeap::new();
                heap.retain(|&(_, arrival, key)| {
                    let is_taken = is_wanted(&tasks[key]);
                    taken.extend(is_taken.then_some((arrival, key)));
                    !is_taken
                });
                Vec::from_iter(std::iter::from_fn(|| Some(tasks.remove(taken.pop()?.1))))
            }
        }
    }

    /// Under PCT, whether a task is ready that comes before one with `priority`.
    pub(super) fn outranks(&self, priority: u64) -> bool {
        matches!(self, Ready::Ranked { heap, .. } if heap.peek().is_some_and(|best| best.0 > priority))
    }
}
