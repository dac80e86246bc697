//! Determinacy races: two accesses to one location, of which one writes, that nothing orders or keeps apart.

mod actors;
mod history;
mod reach;
mod shadow;

use super::graph::Dag;
use super::log::Run;
use super::{EdgeKind, Graph};
use history::{Histories, LockSets, Touch};
use reach::Reach;
use rustc_hash::FxHashSet;
use shadow::{Detector, Found};
use std::cmp::Reverse;
use std::fmt;
use std::panic::Location;

/// A location with a race, and one pair of accesses that shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Race<'g> {
    /// Where the [`Tracked`](super::Tracked) or [`TrackedSlice`](super::TrackedSlice) was made.
    pub made_at: &'static Location<'static>,
    /// The element, if it is a slice.
    pub index: Option<usize>,
    /// The access that a serial run makes first.
    pub first: Access<'g>,
    /// An access that may come before it, or at the same time.
    pub second: Access<'g>,
}

/// One side of a [`Race`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access<'g> {
    /// The call of `get`, `set` or `update`.
    pub line: &'static Location<'static>,
    /// Whether it is a `set` or an `update`.
    pub is_write: bool,
    /// The task that made it.
    pub task: super::Task<'g>,
}

impl fmt::Display for Race<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.index {
            Some(index) => write!(f, "race on element {index} of the slice made at {}", self.made_at)?,
            None => write!(f, "race on the variable made at {}", self.made_at)?,
        }
        write!(f, "\n  {}\n  {}", self.first, self.second)
    }
}

impl fmt::Display for Access<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}, by the task ", if self.is_write { "write" } else { "read" }, self.line)?;
        if let Some(label) = self.task.label {
            write!(f, "{label:?} ")?;
        }
        write!(f, "started at {}", self.task.line)
    }
}

impl Graph {
    /// Every tracked location that has a race in some schedule of the recorded input, once each.
    ///
    /// Two accesses race if one writes, no path of edges orders them, and no isolated section or actor keeps them
    /// apart. Synchronisation from outside serrano is invisible, and so is memory that is not tracked.
    ///
    /// ```
    /// use serrano::analysis::{Tracked, record};
    ///
    /// let cell = &Tracked::new(0);
    /// let (_, graph) = record(async |cx| {
    ///     let writer = cx.future(async { cell.set(1) });
    ///     let too_early = cell.get();
    ///     writer.await;
    ///     too_early + cell.get()
    /// });
    /// let races = graph.races();
    /// assert_eq!((races.len(), races[0].second.line.line()), (1, line!() - 5));
    /// ```
    #[track_caller]
    pub fn races(&self) -> Vec<Race<'_>> {
        let dag = self.dag();
        let access = |touch: Touch| {
            let task = super::Task::of(dag, dag.step(touch.step).task as usize);
            Access { line: touch.site, is_write: touch.class.is_write, task }
        };
        let race = |found: Found| Race {
            made_at: found.cell.made_at,
            index: found.cell.is_slice().then_some(found.index),
            first: access(found.first),
            second: access(found.second),
        };
        find(dag).into_iter().map(race).collect()
    }
}

/// The runs, by cell and then in serial order. A step's writes come first.
fn sorted_runs(dag: &Dag) -> Vec<&Run> {
    let mut runs: Vec<(u64, u32, &Run)> =
        dag.runs.iter().map(|run| (run.cell.number, run.step, run)).collect();
    // Within a step the order is that of the slots, which would make the report differ from run to run.
    let place = |run: &Run| (Reverse(run.is_write), run.site.line(), run.site.column());
    runs.sort_by(|a, b| (a.0, a.1).cmp(&(b.0, b.1)).then_with(|| place(a.2).cmp(&place(b.2))));
    runs.into_iter().map(|(_, _, run)| run).collect()
}

fn find(dag: &Dag) -> Vec<Found> {
    let runs = sorted_runs(dag);
    if runs.is_empty() {
        return Vec::new();
    }
    let ordering = dag.edges.iter().filter(|edge| edge.kind != EdgeKind::Exclusion);
    let edges = ordering.map(|edge| (edge.from, edge.to)).chain(actors::order_by_sender(dag)).collect();
    let mut reach = actors::order_by_cause(dag, Reach::new(dag, edges));
    let turns = actors::turns(dag, &mut reach);
    let turn_of = |run: &Run| turns.get(dag.step(run.step).task as usize).copied().flatten();
    let histories = Histories::new(LockSets::new(&dag.lock_sets), reach);
    let mut detector = Detector::new(histories);

    // An actor's lock keeps its handlers apart, but not the tasks within one handler. Those get a pass of their own.
    let has_children = turns.iter().zip(0..).filter_map(|(turn, task)| turn.filter(|it| it.handler != task));
    let crowded: FxHashSet<u32> = has_children.map(|turn| turn.handler).collect();
    let crowded_handler = |run: &Run| turn_of(run).map(|turn| turn.handler).filter(|it| crowded.contains(it));
    for runs in runs.chunk_by(|a, b| a.cell.number == b.cell.number) {
        detector.check(runs, turn_of);
        if crowded.is_empty() {
            continue;
        }
        let mut within: Vec<&Run> =
            runs.iter().copied().filter(|run| crowded_handler(run).is_some()).collect();
        within.sort_by_key(|run| crowded_handler(run));
        for runs in within.chunk_by(|a, b| crowded_handler(a) == crowded_handler(b)) {
            detector.check(runs, |_| None);
        }
    }
    let mut found = detector.found;
    found.sort_by_key(|race| (race.cell.number, race.index));
    found.dedup_by_key(|race| (race.cell.number, race.index));
    found
}
