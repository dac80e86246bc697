//! Whether one step must come before another.
//!
//! Most questions are settled in logarithmic time. "No" if either of two opposite depth-first orders has the steps
//! the other way round. "Yes" if a path leads up through the ends of tasks, and then down through their starts.
//! For finishes and joins alone that is complete. What promises, phasers and messages leave open is settled by a
//! search from both ends.

use crate::analysis::graph::{Adjacency, Ancestry, Dag, index};
use crate::analysis::log::NONE;
use std::cell::OnceCell;
use std::collections::VecDeque;

pub(super) struct Reach {
    edges: Vec<(u32, u32)>,
    successors: Adjacency,
    predecessors: OnceCell<Adjacency>,
    /// Each step's ranks in the two orders.
    ranks: Vec<(u32, u32)>,
    /// The tree of spawn and continue edges.
    down: Ancestry,
    up: Vec<Rung>,
    /// For each step, a step that an earlier search found it to reach.
    hints: Vec<u32>,
    /// Which search last came to each step: an even number from the front, or the next odd one from the back.
    visits: Vec<u64>,
    searches: u64,
}

/// A step in the tree that leads from each step to the next of its task, and from a task's end to who awaits it.
#[derive(Clone, Copy)]
struct Rung {
    next: u32,
    /// A skew-binary jump further up, which makes climbing logarithmic.
    jump: u32,
    depth: u32,
}

impl Reach {
    /// `edges` run from lower steps to higher, and include those that start and continue tasks.
    pub(super) fn new(dag: &Dag, edges: Vec<(u32, u32)>) -> Reach {
        let count = dag.steps.len();
        let successors = Adjacency::new(count, edges.iter().copied());
        let child_first = successors.ranks(|ready, _| ready.reverse());
        let parent_first = successors.ranks(|_, _| {});
        let mut up = vec![Rung { next: NONE, jump: NONE, depth: 0 }; count];
        for step in (0..count as u32).rev() {
            let next = index(dag.step(step).next).or(successors.of(step).first().map(|&next| next as usize));
            up[step as usize] = next.map_or(Rung { next: NONE, jump: step, depth: 0 }, |next| {
                let (near, far) = (up[next], up[up[next].jump as usize]);
                let is_even = near.depth - far.depth == far.depth - up[far.jump as usize].depth;
                Rung {
                    next: next as u32,
                    jump: if is_even { far.jump } else { next as u32 },
                    depth: near.depth + 1,
                }
            });
        }
        Reach {
            edges,
            successors,
            predecessors: OnceCell::new(),
            ranks: child_first.into_iter().zip(parent_first).collect(),
            down: Ancestry::new(count, |step| index(dag.steps[step].after)),
            up,
            hints: vec![0; count],
            visits: vec![0; count],
            searches: 0,
        }
    }

    pub(super) fn into_edges(self) -> Vec<(u32, u32)> {
        self.edges
    }

    #[inline]
    fn may_reach(&self, from: u32, to: u32) -> bool {
        let (from, to) = (self.ranks[from as usize], self.ranks[to as usize]);
        from.0 <= to.0 && from.1 <= to.1
    }

    /// A step at which a path turns from going up to going down.
    fn turning_point(&self, mut from: u32, to: u32) -> Option<u32> {
        while !self.down.is_ancestor(from, to) {
            let Rung { next, jump, .. } = self.up[from as usize];
            if next == NONE || !self.may_reach(next, to) {
                return None;
            }
            from = if self.down.is_ancestor(next, to) || !self.may_reach(jump, to) { next } else { jump };
        }
        Some(from)
    }

    pub(super) fn reaches(&mut self, from: u32, to: u32) -> bool {
        self.via(from, to).is_some()
    }

    /// A step on a path from `from` to `to`, if there is one. A step reaches itself.
    #[inline]
    pub(super) fn via(&mut self, from: u32, to: u32) -> Option<u32> {
        if !self.may_reach(from, to) {
            return None;
        }
        if let Some(turn) = self.turning_point(from, to) {
            return Some(turn);
        }
        let hint = self.hints[from as usize];
        if hint > from && self.turning_point(hint, to).is_some() {
            return Some(hint);
        }
        let met = self.search(from, to)?;
        self.hints[from as usize] = met;
        Some(met)
    }

    /// Follows one edge from each end in turn, so a step with a million edges stalls only one of them. Going depth
    /// first from the front crosses a wavefront straight; going breadth first from the back finds short paths.
    #[inline(never)]
    fn search(&mut self, from: u32, to: u32) -> Option<u32> {
        let reversed = || Adjacency::new(self.ranks.len(), self.edges.iter().map(|&(from, to)| (to, from)));
        let predecessors = self.predecessors.get_or_init(reversed);
        self.searches += 2;
        let (forwards, backwards) = (self.searches, self.searches + 1);
        (self.visits[from as usize], self.visits[to as usize]) = (forwards, backwards);
        let mut front = vec![self.successors.of(from).iter()];
        let mut back = VecDeque::from([predecessors.of(to).iter()]);
        loop {
            match front.last_mut()?.next() {
                None => _ = front.pop(),
                Some(&step) if self.visits[step as usize] == forwards || !self.may_reach(step, to) => {}
                Some(&step) if self.visits[step as usize] == backwards => return Some(step),
                Some(&step) if self.turning_point(step, to).is_some() => return Some(step),
                Some(&step) => {
                    self.visits[step as usize] = forwards;
                    front.push(self.successors.of(step).iter());
                }
            }
            match back.front_mut()?.next() {
                None => _ = back.pop_front(),
                Some(&step) if self.visits[step as usize] == backwards || !self.may_reach(from, step) => {}
                Some(&step) if self.visits[step as usize] == forwards => return Some(step),
                Some(&step) if self.turning_point(from, step).is_some() => return Some(step),
                Some(&step) => {
                    self.visits[step as usize] = backwards;
                    back.push_back(predecessors.of(step).iter());
                }
            }
        }
    }
}
