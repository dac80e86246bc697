//! Determinacy races: two accesses to one location, of which one writes, that nothing orders or keeps apart.

mod actors;
mod history;
mod reach;

use super::graph::Dag;
use super::log::{CellId, NONE, Run};
use super::{EdgeKind, Graph};
use actors::Turn;
use history::{Class, Histories, LockSets, Touch, UNTOUCHED};
use reach::Reach;
use std::collections::HashSet;
use std::fmt;
use std::panic::Location;

/// In place of the history of a location that has been reported.
const REPORTED: u32 = NONE;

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

struct Found {
    cell: CellId,
    index: usize,
    first: Touch,
    second: Touch,
}

struct Detector {
    histories: Histories,
    /// The history of each element of the cell in hand.
    shadow: Vec<u32>,
    found: Vec<Found>,
}

/// The runs of the cells that anybody writes, by cell and then in serial order.
fn contested_runs(dag: &Dag) -> Vec<&Run> {
    let batches = || dag.runs.chunk_by(|a, b| (a.cell.number, a.step) == (b.cell.number, b.step));
    let mut written: Vec<u64> =
        dag.runs.iter().filter(|run| run.is_write).map(|run| run.cell.number).collect();
    written.dedup();
    written.sort_unstable();
    written.dedup();
    let contested = batches().filter(|batch| written.binary_search(&batch[0].cell.number).is_ok());
    let mut batches: Vec<(u64, u32, &[Run])> =
        contested.map(|it| (it[0].cell.number, it[0].step, it)).collect();
    batches.sort_by_key(|&(cell, step, _)| (cell, step));
    batches.into_iter().flat_map(|(_, _, batch)| batch).collect()
}

fn find(dag: &Dag) -> Vec<Found> {
    let runs = contested_runs(dag);
    if runs.is_empty() {
        return Vec::new();
    }
    let ordering = dag.edges.iter().filter(|edge| edge.kind != EdgeKind::Exclusion);
    let edges = ordering.map(|edge| (edge.from, edge.to)).chain(actors::order_by_sender(dag)).collect();
    let mut reach = actors::order_by_cause(dag, Reach::new(dag, edges));
    let turns = actors::turns(dag, &mut reach);
    let turn_of = |run: &Run| turns.get(dag.step(run.step).task as usize).copied().flatten();
    let histories = Histories::new(LockSets::new(&dag.lock_sets), reach);
    let mut detector = Detector { histories, shadow: Vec::new(), found: Vec::new() };

    // An actor's lock keeps its handlers apart, but not the tasks within one handler. Those get a pass of their own.
    let has_children = turns.iter().zip(0..).filter_map(|(turn, task)| turn.filter(|it| it.handler != task));
    let crowded: HashSet<u32> = has_children.map(|turn| turn.handler).collect();
    let crowded_handler = |run: &Run| turn_of(run).map(|turn| turn.handler).filter(|it| crowded.contains(it));
    for runs in runs.chunk_by(|a, b| a.cell.number == b.cell.number) {
        detector.check(runs, turn_of);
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

/// What the latest few accesses did to the histories that they met.
type Memo = [Option<(Touch, u32, Result<u32, Touch>)>; 16];

impl Detector {
    /// Goes through accesses to one cell, in serial order.
    fn check(&mut self, runs: &[&Run], turn_of: impl Fn(&Run) -> Option<Turn>) {
        if runs.first().map(|run| run.step) == runs.last().map(|run| run.step) {
            return;
        }
        let (lowest, highest) =
            runs.iter().fold((usize::MAX, 0), |(low, high), run| (run.first.min(low), run.last.max(high)));
        self.shadow = vec![UNTOUCHED; highest - lowest + 1];
        self.histories.forget_all();
        let mut memo: Memo = [None; 16];
        for run in runs {
            let lock_sets = &mut self.histories.lock_sets;
            let locks =
                turn_of(run).map_or(run.locks, |turn| lock_sets.with_exclusive(run.locks, turn.actor));
            let touch =
                Touch { step: run.step, class: Class { locks, is_write: run.is_write }, site: run.site };
            self.apply(run, touch, lowest, &mut memo);
        }
    }

    fn apply(&mut self, run: &Run, touch: Touch, lowest: usize, memo: &mut Memo) {
        let (shadow, mut at) = (&mut self.shadow[..=run.last - lowest], run.first - lowest);
        while let Some(&before) = shadow.get(at) {
            let slot = &mut memo[(2 * before as usize + usize::from(run.is_write)) % 16];
            let outcome = match *slot {
                _ if before == REPORTED => Ok(REPORTED),
                Some((same, history, outcome))
                    if (history, same.step, same.class) == (before, touch.step, touch.class) =>
                {
                    outcome
                }
                _ => slot.insert((touch, before, self.histories.extend(before, touch))).2,
            };
            match outcome {
                Ok(after) => at += replace_while_equal(&mut shadow[at..], run.stride, before, after),
                Err(first) => {
                    self.found.push(Found { cell: run.cell, index: lowest + at, first, second: touch });
                    shadow[at] = REPORTED;
                    at += run.stride;
                }
            }
        }
    }
}

/// Replaces every `stride`-th element for as long as they are `before`, and returns where it stopped.
fn replace_while_equal(elements: &mut [u32], stride: usize, before: u32, after: u32) -> usize {
    let mut at = 0;
    if stride == 1 {
        // Whole blocks, which the compiler turns into vector instructions.
        for block in elements.as_chunks_mut::<8>().0 {
            if block.iter().fold(0, |differences, element| differences | element ^ before) != 0 {
                break;
            }
            *block = [after; 8];
            at += 8;
        }
    }
    while let Some(element) = elements.get_mut(at).filter(|element| **element == before) {
        *element = after;
        at += stride;
    }
    at
}
