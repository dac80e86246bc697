//! Abstract performance: work, span and the critical path.

use super::graph::Dag;
use super::{Cost, Graph, Step};
use crate::raw::observe::Site;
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
    fn find_longest_path(&self) -> Vec<u32> {
        // For each step, the cost of the longest path that ends with it.
        let mut lengths: Vec<u64> = self.steps.iter().map(|step| step.cost).collect();
        for edge in &self.edges {
            let length = lengths[edge.from as usize].saturating_add(self.step(edge.to).cost);
            lengths[edge.to as usize] = length.max(lengths[edge.to as usize]);
        }
        let last = (0..lengths.len() as u32).max_by_key(|&step| lengths[step as usize]);
        let before = |&step: &u32| {
            let arrivals = self.edges[self.edges.partition_point(|edge| edge.to < step)..].iter();
            let sources = arrivals.take_while(|edge| edge.to == step).map(|edge| edge.from);
            sources.min_by_key(|&from| Reverse(lengths[from as usize]))
        };
        let mut path: Vec<u32> = std::iter::successors(last, before).collect();
        path.reverse();
        path
    }

    pub(super) fn critical_path(&self) -> &[u32] {
        self.longest_path.get_or_init(|| self.find_longest_path())
    }

    pub(super) fn work(&self) -> u64 {
        self.steps.iter().fold(0, |sum, step| sum.saturating_add(step.cost))
    }

    pub(super) fn metrics(&self) -> Metrics {
        let costs = self.critical_path().iter().map(|&step| self.step(step).cost);
        Metrics::new(self.work(), costs.fold(0, u64::saturating_add))
    }

    /// Whether each step is on the critical path.
    pub(super) fn criticality(&self) -> Vec<bool> {
        let mut is_critical = vec![false; self.steps.len()];
        self.critical_path().iter().for_each(|&step| is_critical[step as usize] = true);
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
            for &step in self.critical_path() {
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
    ///
    /// ```
    /// use serrano::analysis::{record, step, work};
    ///
    /// let toil = |name: &'static str, cost| async move { (step(name), work(cost)) };
    /// let (_, graph) = record(|cx| cx.join(toil("short", 2), toil("long", 5)));
    /// assert_eq!(graph.critical_path().iter().filter_map(|step| step.name).collect::<Vec<_>>(), ["long"]);
    /// ```
    #[track_caller]
    pub fn critical_path(&self) -> Vec<Step<'_>> {
        let dag = self.dag();
        dag.critical_path().iter().map(|&step| Step::of(dag, step)).collect()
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
