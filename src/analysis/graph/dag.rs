//! The computation graph in the form that the analyses use, built from an event log.
//!
//! Steps are renumbered in the order of a serial run in which each child goes first. That order is topological,
//! and does not depend on which worker recorded what.

use super::{Adjacency, EdgeKind};
use crate::analysis::Cost;
use crate::analysis::log::{Began, Charge, Delivery, Link, LockSet, Log, NONE, Run, Slice};
use crate::raw::Start;
use crate::raw::observe::Site;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::sync::OnceLock;

pub(in crate::analysis) struct Dag {
    pub(in crate::analysis) unit: Cost,
    pub(in crate::analysis) steps: Vec<Node>,
    pub(in crate::analysis) tasks: Vec<TaskNode>,
    /// By first step.
    pub(in crate::analysis) finishes: FxHashMap<u32, Site>,
    pub(in crate::analysis) sections: FxHashMap<u32, Site>,
    /// Every edge, sorted by target.
    pub(in crate::analysis) edges: Vec<Link>,
    pub(in crate::analysis) step_names: FxHashMap<u32, String>,
    pub(in crate::analysis) task_labels: FxHashMap<u32, String>,
    pub(in crate::analysis) slices: Vec<Slice>,
    pub(in crate::analysis) charges: Vec<Charge>,
    /// Only those of cells that somebody writes.
    pub(in crate::analysis) runs: Vec<Run>,
    pub(in crate::analysis) lock_sets: Vec<LockSet>,
    /// In the order of their steps.
    pub(in crate::analysis) deliveries: Vec<Delivery>,
    /// The steps of a longest path, once somebody has asked.
    pub(in crate::analysis) longest_path: OnceLock<Vec<u32>>,
}

#[derive(Clone, Copy)]
pub(in crate::analysis) struct Node {
    pub(in crate::analysis) cost: u64,
    /// `NONE` for a junction.
    pub(in crate::analysis) task: u32,
    /// The step before it in its task, or the one that started its task.
    pub(in crate::analysis) after: u32,
    /// The next step of its task.
    pub(in crate::analysis) next: u32,
    /// The first step of the innermost finish that its task is in, if that task opened it and this is not it.
    pub(in crate::analysis) finish: u32,
}

pub(in crate::analysis) struct TaskNode {
    pub(in crate::analysis) first: u32,
    pub(in crate::analysis) last: u32,
    pub(in crate::analysis) parent: u32,
    pub(in crate::analysis) how: Start,
    pub(in crate::analysis) is_internal: bool,
    pub(in crate::analysis) site: Site,
}

/// `None` in place of `NONE`.
pub(in crate::analysis) fn index(number: u32) -> Option<usize> {
    (number != NONE).then_some(number as usize)
}

/// Each logged step's place in the serial order. `steps` are in the order of their numbers, whose gaps go last.
fn serial_ranks(steps: &[Began], links: &[Link]) -> Vec<u32> {
    let implied = steps.iter().filter(|began| began.after != NONE).map(|began| (began.after, began.step));
    let successors =
        Adjacency::new(steps.len(), implied.chain(links.iter().map(|link| (link.from, link.to))));
    successors.ranks(|ready, ranks| {
        ready.sort_unstable_by_key(|&step| {
            let began = steps[step as usize];
            Reverse((
                began.step == NONE,
                began.task != step,
                index(began.after).map(|after| ranks[after]),
                step,
            ))
        });
    })
}

impl Dag {
    pub(super) fn new(mut log: Log, unit: Cost) -> Dag {
        let blank = Began { step: NONE, task: NONE, finish: NONE, after: NONE };
        let (count, highest) = (log.steps.len(), log.steps.iter().map(|began| began.step).max());
        let mut logged = vec![blank; highest.map_or(0, |highest| highest as usize + 1)];
        std::mem::take(&mut log.steps).into_iter().for_each(|began| logged[began.step as usize] = began);
        let ranks = serial_ranks(&logged, &log.links);
        let rank = |step: u32| index(step).map_or(NONE, |step| ranks[step]);

        let mut steps = vec![Node { cost: 0, task: NONE, after: NONE, next: NONE, finish: NONE }; count];
        for began in logged.into_iter().filter(|began| began.step != NONE) {
            let (task, after, finish) = (rank(began.task), rank(began.after), rank(began.finish));
            steps[rank(began.step) as usize] = Node { cost: 0, task, after, next: NONE, finish };
        }
        let task = |started: crate::analysis::log::Started| {
            let first = rank(started.task);
            TaskNode {
                first,
                last: first,
                parent: NONE,
                how: started.how,
                is_internal: started.is_internal,
                site: started.site,
            }
        };
        let mut tasks: Vec<TaskNode> = log.tasks.into_iter().map(task).collect();
        tasks.sort_unstable_by_key(|task| task.first);
        log.links.iter_mut().for_each(|link| (link.from, link.to) = (rank(link.from), rank(link.to)));
        log.slices.iter_mut().for_each(|slice| slice.step = rank(slice.step));
        log.charges.iter_mut().for_each(|charge| charge.step = rank(charge.step));
        let written: FxHashSet<u64> = log.written.into_iter().collect();
        log.runs.retain(|run| written.contains(&run.cell.number));
        log.runs.shrink_to_fit();
        log.runs.iter_mut().for_each(|run| run.step = rank(run.step));
        log.deliveries.iter_mut().for_each(|it| (it.step, it.sent) = (rank(it.step), rank(it.sent)));
        log.deliveries.sort_unstable_by_key(|delivery| delivery.step);

        let mut dag = Dag {
            unit,
            steps,
            tasks,
            finishes: log.finishes.iter().map(|opened| (rank(opened.finish), opened.site)).collect(),
            sections: log.sections.iter().map(|&(step, site)| (rank(step), site)).collect(),
            edges: Vec::new(),
            step_names: FxHashMap::default(),
            task_labels: FxHashMap::default(),
            slices: log.slices,
            charges: log.charges,
            runs: log.runs,
            lock_sets: log.lock_sets,
            deliveries: log.deliveries,
            longest_path: OnceLock::new(),
        };
        dag.string_tasks_together();
        dag.collect_edges(&log.links);
        dag.add_up_costs();
        // A task's last label stands, whichever worker wrote it.
        log.names.sort_by_key(|name| name.time);
        for name in log.names {
            match rank(name.step) {
                step if name.is_for_task => dag.task_labels.insert(dag.step(step).task, name.text),
                step => dag.step_names.insert(step, name.text),
            };
        }
        dag
    }

    /// Until now a step has named its task by that task's first step.
    fn string_tasks_together(&mut self) {
        let mut started = 0;
        for step in 0..self.steps.len() {
            let Node { task: first, after, .. } = self.steps[step];
            let Some(first) = index(first) else { continue };
            if first == step {
                self.steps[step].task = started as u32;
                self.tasks[started].parent = index(after).map_or(NONE, |after| self.steps[after].task);
                started += 1;
            } else {
                let task = self.steps[first].task;
                self.steps[step].task = task;
                self.steps[after as usize].next = step as u32;
                self.tasks[task as usize].last = step as u32;
            }
        }
    }

    fn collect_edges(&mut self, links: &[Link]) {
        // A join's branch ends before its join does, so its edge to the enclosing finish would say nothing more.
        let mut is_joined = vec![false; self.steps.len()];
        let is_branch = |step: u32| self.task_of(step).is_some_and(|task| task.how == Start::Branch);
        for link in links.iter().filter(|link| link.kind == EdgeKind::Get && is_branch(link.from)) {
            is_joined[link.from as usize] = true;
        }
        let arrivals =
            Adjacency::new(self.steps.len(), links.iter().zip(0..).map(|(link, at)| (link.to, at)));
        let mut edges = Vec::with_capacity(self.steps.len() + links.len());
        for (node, to) in self.steps.iter().zip(0..) {
            if let Some(after) = index(node.after) {
                let kind = if self.steps[after].next == to { EdgeKind::Continue } else { EdgeKind::Spawn };
                edges.push(Link { from: node.after, to, kind });
            }
            let before = edges.len();
            edges.extend(arrivals.of(to).iter().map(|&at| links[at as usize]).filter_map(|link| {
                match (link.kind, is_joined[link.from as usize]) {
                    (EdgeKind::Join, true) => None,
                    (EdgeKind::Get, true) => Some(Link { kind: EdgeKind::Join, ..link }),
                    _ => Some(link),
                }
            }));
            edges[before..].sort_unstable_by_key(|link| link.from);
        }
        self.edges = edges;
    }

    fn add_up_costs(&mut self) {
        let mut add = |step: u32, cost: u64| {
            let sum = &mut self.steps[step as usize].cost;
            *sum = sum.saturating_add(cost);
        };
        match self.unit {
            Cost::Abstract => self.charges.iter().for_each(|charge| add(charge.step, charge.units)),
            Cost::Time => self.slices.iter().for_each(|slice| add(slice.step, slice.end - slice.start)),
        }
    }

    #[inline]
    pub(in crate::analysis) fn step(&self, step: u32) -> &Node {
        &self.steps[step as usize]
    }

    #[inline]
    pub(in crate::analysis) fn task_of(&self, step: u32) -> Option<&TaskNode> {
        index(self.step(step).task).map(|task| &self.tasks[task])
    }

    /// The step's own name, or else its task's label.
    pub(in crate::analysis) fn name_of(&self, step: u32) -> Option<&str> {
        self.step_names.get(&step).or_else(|| self.task_labels.get(&self.step(step).task)).map(String::as_str)
    }

    /// How many workers the runtime had, as far as the recording shows.
    pub(in crate::analysis) fn workers(&self) -> usize {
        self.slices.iter().filter_map(|slice| index(slice.worker)).max().map_or(0, |highest| highest + 1)
    }

    pub(in crate::analysis) fn successors(&self) -> Adjacency {
        Adjacency::new(self.steps.len(), self.edges.iter().map(|edge| (edge.from, edge.to)))
    }
}
