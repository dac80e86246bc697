//! A run by source line: all that the findings, the table and the graph of a report are worked out from.
//!
//! A profile gathers it as the program runs, and `of_graph.rs` reads it off a computation graph.
//!
//! A run is taken to be a row of *phases*, one after another. A phase is either serial code of a job's root task, or the
//! tasks that the root has started from one line, with all that is under them. On P cores a phase takes its work over
//! P, or its part of the span if that is longer.

mod findings;
mod of_graph;

pub use findings::{Finding, FindingKind};

use super::source::Source;
use super::{Cost, Metrics};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::AddAssign;

/// How much slower than a release build the runtime's own code is.
pub(super) const SLOWDOWN: u64 = if cfg!(debug_assertions) { 50 } else { 1 };

/// What is charged for starting a task, in nanoseconds: about a `spawn` that nobody steals.
pub(super) const SPAWN_COST: u64 = 40 * SLOWDOWN;

/// What is charged for a steal, with its share of waking the thief.
pub(super) const STEAL_COST: u64 = 2000;

/// Which code at a source a [`Line`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    /// The tasks, iterations or job that it starts, or the body of its finish.
    Start,
    /// The caller's own code, from the end of that until the next parallel call.
    After,
    /// A thread's code before its first parallel call.
    Before,
    Section,
    /// The handlers of the actor that it starts.
    Handler,
    /// The closure of an `unblock`.
    Blocking,
    /// Tasks that were there before the profile began, and so have no line.
    Earlier,
    /// No code, but the waits for the object that it makes, which is of this kind.
    Wait(&'static str),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) work: u64,
    /// Of a finish, loop, job, section, handler or blocking call, or how many waits there were.
    pub(super) calls: u64,
    pub(super) tasks: u64,
    pub(super) iterations: u64,
    /// The pieces that were scheduled for those iterations or calls.
    pub(super) pieces: u64,
    pub(super) waited: u64,
}

impl Totals {
    /// How many things the user has asked for.
    pub(super) fn count(&self) -> u64 {
        Some(self.tasks + self.iterations).filter(|&count| count > 0).unwrap_or(self.calls)
    }

    /// How often the scheduler had to start something.
    fn starts(&self) -> u64 {
        if self.tasks > 0 { self.tasks } else { self.pieces + self.calls }
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, more: Totals) {
        self.work = self.work.saturating_add(more.work);
        self.calls += more.calls;
        self.tasks += more.tasks;
        self.iterations += more.iterations;
        self.pieces += more.pieces;
        self.waited += more.waited;
    }
}

#[derive(Clone)]
pub(super) struct Line {
    pub(super) source: Source,
    pub(super) role: Role,
    /// One of the names that its tasks were given.
    pub(super) label: Option<String>,
    /// The line of the parallel call at which its code first stopped.
    pub(super) next: Option<usize>,
    pub(super) totals: Totals,
    pub(super) span: u64,
    /// How many lines have more work. Pictures go by it, so that the largest have different colours.
    pub(super) rank: usize,
}

/// What one line did in one phase. A phase has the number of the line that began it.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub(super) line: usize,
    pub(super) phase: usize,
    pub(super) totals: Totals,
    pub(super) span: u64,
}

#[derive(Clone)]
pub(super) struct Summary {
    pub(super) unit: Cost,
    /// In the order in which they first ran.
    pub(super) lines: Vec<Line>,
    parts: Vec<Part>,
    /// How often the code of one line went into another.
    pub(super) arrows: BTreeMap<(usize, usize), u64>,
    /// How much longer the span is if every start of a task and every steal is charged.
    burden: u64,
    /// The number of cores that a report opens with.
    pub(super) cores: usize,
}

#[derive(Clone, Copy, Default)]
struct Phase {
    work: f64,
    span: f64,
    /// The cost of starting its tasks.
    overhead: f64,
}

impl Phase {
    fn time(&self, cores: f64) -> f64 {
        (self.work / cores).max(self.span)
    }
}

impl Line {
    pub(super) fn new(source: Source, role: Role) -> Line {
        Line { source, role, label: None, next: None, totals: Totals::default(), span: 0, rank: 0 }
    }

    /// What its code is, in a word or two that go before its source.
    pub(super) fn kind(&self) -> String {
        let Totals { tasks, iterations, pieces, .. } = self.totals;
        let kind = match self.role {
            Role::Start if iterations > 0 || self.source.is_split_by_threads() => "loop at",
            Role::Start if tasks > 0 => "tasks at",
            Role::Start if pieces > 0 => "call at",
            Role::Start => "body at",
            Role::After => "code after",
            Role::Before => "code before",
            Role::Section => "section at",
            Role::Handler => "actor at",
            Role::Blocking => "unblock at",
            Role::Earlier => "older tasks, from",
            Role::Wait(object) => return format!("waits for the {object} made at"),
        };
        if self.source.is_only_a_function() {
            return kind
                .replace(" at", " in")
                .replace("after", "after the call in")
                .replace("before", "before the call in");
        }
        kind.into()
    }

    /// For a picture, which has little room.
    pub(super) fn name(&self) -> String {
        let name = format!("{} {}", self.kind(), self.source.short());
        self.label.as_ref().map_or(name.clone(), |label| format!("{name}: {label}"))
    }
}

impl Summary {
    pub(super) fn new(
        unit: Cost,
        mut lines: Vec<Line>,
        parts: Vec<Part>,
        arrows: BTreeMap<(usize, usize), u64>,
        burden: u64,
        workers: usize,
    ) -> Summary {
        for part in &parts {
            lines[part.line].totals += part.totals;
            lines[part.line].span = lines[part.line].span.saturating_add(part.span);
        }
        let mut by_work: Vec<&mut Line> = lines.iter_mut().collect();
        by_work.sort_by_key(|line| Reverse(line.totals.work));
        by_work.into_iter().enumerate().for_each(|(rank, line)| line.rank = rank);
        // On fewer, what holds a program back on a larger machine would hardly show.
        Summary { unit, lines, parts, arrows, burden, cores: workers.max(8) }
    }

    pub(super) fn metrics(&self) -> Metrics {
        let sum = |of: fn(&Line) -> u64| self.lines.iter().map(of).fold(0, u64::saturating_add);
        Metrics::new(sum(|line| line.totals.work), sum(|line| line.span))
    }

    /// Every parallel call has some code after it, which as a rule is next to none.
    pub(super) fn is_worth_showing(&self, line: &Line) -> bool {
        let is_large =
            || line.totals.work > self.metrics().work() / 1000 || line.span > self.metrics().span() / 100;
        !matches!(line.role, Role::After | Role::Before) || line.label.is_some() || is_large()
    }

    /// By the number of their first lines.
    fn phases(&self) -> Vec<Phase> {
        let mut phases = vec![Phase::default(); self.lines.len()];
        for part in &self.parts {
            let phase = &mut phases[part.phase];
            phase.work += part.totals.work as f64;
            phase.span += part.span as f64;
            phase.overhead += self.overhead(part);
        }
        phases
    }

    fn overhead(&self, part: &Part) -> f64 {
        let is_charged = self.unit == Cost::Time && self.lines[part.line].role == Role::Start;
        if is_charged { (part.totals.starts() * SPAWN_COST) as f64 } else { 0.0 }
    }

    /// The predicted time, if starting and stealing tasks were free.
    pub(super) fn time(&self, cores: usize) -> f64 {
        self.phases().iter().map(|phase| phase.time(cores as f64)).sum()
    }

    /// The same with those charged: every start adds to the work, and on the longest path every start is a steal.
    pub(super) fn burdened_time(&self, cores: usize) -> f64 {
        let cores = cores as f64;
        let time = |phase: &Phase| Phase { work: phase.work + phase.overhead, ..*phase }.time(cores);
        self.phases().iter().map(time).sum::<f64>() + self.burden as f64 * (1.0 - 1.0 / cores)
    }

    /// The work of each line with all that it led to. A line that several lead to is shared out by how often each did.
    pub(super) fn inclusive_work(&self) -> Vec<f64> {
        let mut work: Vec<f64> = self.lines.iter().map(|line| line.totals.work as f64).collect();
        // A line first runs after one that leads to it, so going only forwards leaves out just the way back of a recursion.
        let forwards = || self.arrows.iter().filter(|((from, to), _)| from < to);
        let mut arrivals = vec![0; work.len()];
        forwards().for_each(|(&(_, to), count)| arrivals[to] += count);
        for (&(from, to), &count) in forwards().rev() {
            work[from] += work[to] * count as f64 / arrivals[to].max(1) as f64;
        }
        work
    }
}
