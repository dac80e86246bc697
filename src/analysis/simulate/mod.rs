//! The schedule simulator: greedy, on any number of processors, and never interrupting a step.

mod machine;
mod plan;

use super::graph::Dag;
use super::log::NONE;
use super::{EdgeKind, Graph, Step};
use crate::Policy;
use machine::Machine;
use plan::Plan;
use std::fmt;

/// The most processors on a speed-up curve.
const MOST_PROCESSORS: usize = 1024;

/// The rules of a simulated run. Costs are in the graph's unit.
///
/// The policy decides at the start of every task, as it does for Habanero's `async` and for
/// [`fork`](crate::Cx::fork). Places are not simulated.
///
/// ```
/// use serrano::Policy;
/// use serrano::analysis::{Simulation, record, work};
///
/// let ((), graph) = record(async |cx| (0..2).for_each(|_| cx.spawn(async { work(100) })));
/// let rules = Simulation::new(Policy::HelpFirst).spawn_cost(1).steal_cost(10);
/// assert_eq!(graph.schedule(rules, 2).time(), 111);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use = "a simulation does nothing until it is given to a graph"]
pub struct Simulation {
    policy: Policy,
    spawn_cost: u64,
    steal_cost: u64,
    seed: u64,
}

impl Simulation {
    /// Spawns and steals are free, and the seed is 0.
    pub fn new(policy: Policy) -> Self {
        Simulation { policy, ..Simulation::default() }
    }

    /// Added to each step that ends by starting a task.
    pub fn spawn_cost(self, spawn_cost: u64) -> Self {
        Simulation { spawn_cost, ..self }
    }

    /// The delay before a processor begins what another one queued.
    pub fn steal_cost(self, steal_cost: u64) -> Self {
        Simulation { steal_cost, ..self }
    }

    /// Decides whom each thief robs. The same graph and seed give the same schedule.
    pub fn seed(self, seed: u64) -> Self {
        Simulation { seed, ..self }
    }
}

impl From<Policy> for Simulation {
    fn from(policy: Policy) -> Self {
        Simulation::new(policy)
    }
}

/// Who runs what when. It prints as a line for each processor that is used, and then the time.
#[derive(Clone)]
pub struct Schedule<'g> {
    dag: &'g Dag,
    time: u64,
    steals: usize,
    slots: Vec<Slot>,
}

/// One step of a [`Schedule`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slot {
    /// Its id in the graph.
    pub step: usize,
    /// From 0.
    pub processor: usize,
    /// When it begins.
    pub start: u64,
    /// When it ends, any spawn cost included.
    pub end: u64,
    /// Whether another processor had queued it.
    pub is_stolen: bool,
}

impl Schedule<'_> {
    /// When the last step ends.
    pub fn time(&self) -> u64 {
        self.time
    }

    /// How many steps were run by another processor than the one that queued them.
    pub fn steals(&self) -> usize {
        self.steals
    }

    /// Every step but the junctions. Those of one processor are in the order in which it runs them.
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }
}

impl fmt::Display for Schedule<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_shown =
            |slot: &&Slot| slot.end > slot.start || self.dag.step_names.contains_key(&(slot.step as u32));
        let mut shown: Vec<&Slot> = self.slots.iter().filter(is_shown).collect();
        shown.sort_by_key(|slot| slot.processor);
        for row in shown.chunk_by(|a, b| a.processor == b.processor) {
            write!(f, "processor {}:", row[0].processor + 1)?;
            for Slot { step, start, .. } in row {
                match self.dag.name_of(*step as u32) {
                    Some(name) => write!(f, " {name}@{start}")?,
                    None => write!(f, " #{step}@{start}")?,
                }
            }
            writeln!(f)?;
        }
        write!(f, "time: {}", self.time)
    }
}

impl fmt::Debug for Schedule<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schedule")
            .field("time", &self.time)
            .field("steals", &self.steals)
            .finish_non_exhaustive()
    }
}

impl Graph {
    /// Simulates a run on `processors`, under a [`Policy`] or a whole [`Simulation`].
    ///
    /// No processor idles while a step is ready. Each takes the newest step that it queued, or else the oldest of
    /// another's. Whoever ends the last step that a task waits for resumes that task.
    ///
    /// ```
    /// use serrano::Policy;
    /// use serrano::analysis::{record, step, work};
    ///
    /// let ((), graph) = record(async |cx| {
    ///     cx.spawn(async { (step("child"), work(2)).1 });
    ///     step("parent");
    ///     work(1);
    /// });
    /// assert_eq!(graph.schedule(Policy::WorkFirst, 1).to_string(), "processor 1: child@0 parent@2\ntime: 3");
    /// assert_eq!(graph.schedule(Policy::HelpFirst, 1).to_string(), "processor 1: parent@0 child@1\ntime: 3");
    /// ```
    ///
    /// # Panics
    /// If `processors` is 0.
    #[track_caller]
    pub fn schedule(&self, rules: impl Into<Simulation>, processors: usize) -> Schedule<'_> {
        assert!(processors > 0, "a schedule was asked for 0 processors; give at least 1");
        Machine::new(&Plan::new(self.dag()), rules.into(), processors).keeping_slots().run()
    }

    /// The predicted speed-up, work over simulated time, on 1, 2, 4 and so on up to 1,024 processors.
    ///
    /// ```
    /// use serrano::analysis::{record, work};
    ///
    /// let ((), graph) = record(async |cx| (0..8).for_each(|_| cx.spawn(async { work(1) })));
    /// let curve = graph.speedups(serrano::Policy::Adaptive);
    /// assert_eq!((curve[1], curve[10]), ((2, 2.0), (1024, 8.0)));
    /// ```
    #[track_caller]
    pub fn speedups(&self, rules: impl Into<Simulation>) -> Vec<(usize, f64)> {
        let (plan, rules, work) = (Plan::new(self.dag()), rules.into(), self.work());
        let point = |processors| match Machine::new(&plan, rules, processors).run().time {
            0 => (processors, 1.0),
            time => (processors, work as f64 / time as f64),
        };
        (0..=MOST_PROCESSORS.ilog2()).map(|power| point(1 << power)).collect()
    }

    /// The steps before which a worker may switch to another task: those that wait for something, and unless the
    /// policy always lets the parent go on, those that follow the start of a child.
    ///
    /// ```
    /// use serrano::Policy;
    ///
    /// let ((), graph) = serrano::analysis::record(|cx| async move { cx.fork(async {}).await });
    /// assert_eq!([Policy::WorkFirst, Policy::HelpFirst].map(|it| graph.switch_points(it).len()), [1, 0]);
    /// ```
    #[track_caller]
    pub fn switch_points(&self, policy: Policy) -> Vec<Step<'_>> {
        let dag = self.dag();
        let may_step_aside = policy.fork_rule(false).queue_limit != usize::MAX;
        let switch_point = |edge: &super::log::Link| match edge.kind {
            EdgeKind::Continue => None,
            EdgeKind::Spawn => may_step_aside.then(|| dag.step(edge.from).next),
            _ => dag.task_of(edge.to).filter(|task| task.first != edge.to).map(|_| edge.to),
        };
        let mut points: Vec<u32> =
            dag.edges.iter().filter_map(switch_point).filter(|&it| it != NONE).collect();
        points.sort_unstable();
        points.dedup();
        points.into_iter().map(|step| Step::of(dag, step)).collect()
    }
}
