//! Abstract performance: work, span and the critical path.

use super::graph::{Dag, index};
use super::log::NONE;
use super::{Cost, Graph, Step};
use crate::task::observe::Site;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::fmt;
use std::ops::RangeInclusive;
use std::panic::Location;

/// The work and span of a run, in its unit of [`Cost`].
///
/// With isolation or actors the span depends on the order in which that run took its turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metrics {
    work: u64,
    span: u64,
}

impl Metrics {
    pub(super) fn new(work: u64, span: u64) -> Metrics {
        Metrics { work, span }
    }

    /// The cost of all steps together: the time on one processor.
    pub fn work(&self) -> u64 {
        self.work
    }

    /// The cost of the longest path: the time on any number of processors.
    pub fn span(&self) -> u64 {
        self.span
    }

    /// Work over span: the most speed-up there can be. It is 1 if there was no work.
    pub fn parallelism(&self) -> f64 {
        if self.span == 0 { 1.0 } else { self.work as f64 / self.span as f64 }
    }

    /// Where the time T of every greedy schedule lies: max(work/P, span) ≤ T ≤ work/P + span.
    ///
    /// # Panics
    /// If `processors` is 0.
    #[track_caller]
    pub fn bounds(&self, processors: usize) -> RangeInclusive<f64> {
        assert!(processors > 0, "the bounds were asked for 0 processors; give at least 1");
        let (share, span) = (self.work as f64 / processors as f64, self.span as f64);
        share.max(span)..=share + span
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "work {}, span {}, parallelism {:.2}", self.work, self.span, self.parallelism())
    }
}

/// How much of the critical path is due to one source line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LineCost {
    /// A call of [`work`](super::work), or with measured time the line that started a task.
    pub line: &'static Location<'static>,
    /// Its part of the span.
    pub cost: u64,
}

impl Dag {
    /// For each step, the cost of the longest path that ends with it, and the step before it on that path.
    fn longest_paths(&self) -> Vec<(u64, u32)> {
        let mut paths: Vec<(u64, u32)> = self.steps.iter().map(|step| (step.cost, NONE)).collect();
        for edge in &self.edges {
            let length = paths[edge.from as usize].0.saturating_add(self.step(edge.to).cost);
            let best = &mut paths[edge.to as usize];
            if length > best.0 || best.1 == NONE {
                *best = (length, edge.from);
            }
        }
        paths
    }

    pub(super) fn work(&self) -> u64 {
        self.steps.iter().fold(0, |sum, step| sum.saturating_add(step.cost))
    }

    pub(super) fn metrics(&self) -> Metrics {
        Metrics::new(self.work(), self.longest_paths().iter().map(|path| path.0).max().unwrap_or(0))
    }

    pub(super) fn critical_path(&self) -> Vec<u32> {
        let paths = self.longest_paths();
        let last = (0..paths.len()).max_by_key(|&step| paths[step].0);
        let mut path: Vec<u32> =
            std::iter::successors(last, |&step| index(paths[step].1)).map(|it| it as u32).collect();
        path.reverse();
        path
    }

    /// Whether each step is on the critical path.
    pub(super) fn criticality(&self) -> Vec<bool> {
        let mut is_critical = vec![false; self.steps.len()];
        self.critical_path().into_iter().for_each(|step| is_critical[step as usize] = true);
        is_critical
    }

    pub(super) fn critical_lines(&self) -> Vec<LineCost> {
        let mut sums: FxHashMap<Site, u64> = FxHashMap::default();
        let mut add = |line: Site, cost: u64| {
            let sum = sums.entry(line).or_default();
            *sum = sum.saturating_add(cost);
        };
        if self.unit == Cost::Abstract {
            let is_critical = self.criticality();
            let charges = self.charges.iter().filter(|charge| is_critical[charge.step as usize]);
            charges.for_each(|charge| add(charge.site, charge.units));
        } else {
            for step in self.critical_path() {
                self.task_of(step).into_iter().for_each(|task| add(task.site, self.step(step).cost));
            }
        }
        let costly = sums.into_iter().filter(|&(_, cost)| cost > 0);
        let mut lines: Vec<LineCost> = costly.map(|(line, cost)| LineCost { line, cost }).collect();
        lines.sort_unstable_by_key(|each| (Reverse(each.cost), each.line));
        lines
    }
}

impl Graph {
    /// Work and span together, with the parallelism and the bounds that follow from them.
    ///
    /// ```
    /// use serrano::analysis::{record, work};
    ///
    /// let ((), graph) = record(async |cx| (0..6).for_each(|_| cx.spawn(async { work(10) })));
    /// assert_eq!(graph.metrics().parallelism(), 6.0);
    /// assert_eq!(graph.metrics().bounds(4), 15.0..=25.0);
    /// ```
    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        self.dag().metrics()
    }

    /// See [`Metrics::work`].
    #[track_caller]
    pub fn work(&self) -> u64 {
        self.dag().work()
    }

    /// See [`Metrics::span`].
    #[track_caller]
    pub fn span(&self) -> u64 {
        self.metrics().span()
    }

    /// The steps of a longest path, first to last.
    #[track_caller]
    pub fn critical_path(&self) -> Vec<Step<'_>> {
        let dag = self.dag();
        dag.critical_path().into_iter().map(|step| Step::of(dag, step)).collect()
    }

    /// The critical path by source line, dearest first. The costs add up to the span.
    ///
    /// ```
    /// use serrano::analysis::{record, work};
    ///
    /// let ((), graph) = record(async |cx| {
    ///     cx.spawn(async { work(2) });
    ///     work(5);
    /// });
    /// let worst = graph.critical_lines()[0];
    /// assert_eq!((worst.line.line(), worst.cost), (line!() - 3, 5));
    /// ```
    #[track_caller]
    pub fn critical_lines(&self) -> Vec<LineCost> {
        self.dag().critical_lines()
    }
}
