//! The schedule simulator: greedy, on any number of processors, and never interrupting a step.

use super::graph::{Adjacency, Dag};
use super::log::NONE;
use super::{EdgeKind, Graph, Step};
use crate::Policy;
use crate::task::ForkRule;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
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

#[derive(Clone, Default)]
struct Processor {
    /// Steps that are ready, oldest first, each with the processor that queued it.
    queue: VecDeque<(u32, u32)>,
    /// Whether it is among the victims.
    is_listed: bool,
    /// Children queued since a thief last came, or the queue last shrank.
    streak: usize,
}

struct Machine<'g> {
    schedule: Schedule<'g>,
    keeps_slots: bool,
    successors: &'g Adjacency,
    rules: Simulation,
    fork_rule: ForkRule,
    /// How many predecessors of each step have not ended.
    waiting: Vec<u32>,
    /// With work-sharing, the first one's queue is everybody's.
    processors: Vec<Processor>,
    idle: Vec<usize>,
    /// Every processor that has a queued step, and perhaps some that no longer do.
    victims: Vec<usize>,
    /// When each running step ends, on which processor, and which it is.
    running: BinaryHeap<Reverse<(u64, u32, u32)>>,
    random: fastrand::Rng,
    released: Vec<u32>,
}

impl<'g> Machine<'g> {
    fn run(mut self) -> Schedule<'g> {
        let (dag, mut now) = (self.schedule.dag, 0);
        let roots: Vec<u32> =
            (0..dag.steps.len() as u32).filter(|&step| self.waiting[step as usize] == 0).collect();
        roots.into_iter().for_each(|root| self.queue(0, root));
        loop {
            while let Some(&thief) = self.idle.last()
                && let Some(taken) = self.steal()
            {
                self.idle.pop();
                self.work(thief, Some(taken), now);
            }
            let Some(&Reverse((next, ..))) = self.running.peek() else { return self.schedule };
            now = next;
            self.schedule.time = now;
            // Owners choose before thieves do.
            while let Some(&Reverse((end, processor, step))) = self.running.peek()
                && end == now
            {
                self.running.pop();
                let next = self.complete(processor as usize, step);
                self.work(processor as usize, next, now);
            }
        }
    }

    /// Has `processor` run from `next` on, until it is idle or in a step that takes time.
    fn work(&mut self, processor: usize, mut next: Option<(u32, u32)>, now: u64) {
        while let Some((step, queued_by)) = next {
            let is_stolen = queued_by as usize != processor;
            let spawn_cost =
                if self.rules.spawn_cost > 0 && self.spawns(step) { self.rules.spawn_cost } else { 0 };
            let start = now.saturating_add(if is_stolen { self.rules.steal_cost } else { 0 });
            let end = start.saturating_add(self.schedule.dag.step(step).cost).saturating_add(spawn_cost);
            self.schedule.steals += usize::from(is_stolen);
            if self.keeps_slots {
                self.schedule.slots.push(Slot { step: step as usize, processor, start, end, is_stolen });
            }
            if end > now {
                return self.running.push(Reverse((end, processor as u32, step)));
            }
            next = self.complete(processor, step);
        }
        self.idle.push(processor);
    }

    fn spawns(&self, step: u32) -> bool {
        let dag = self.schedule.dag;
        self.successors.of(step).iter().any(|&to| dag.step(to).after == step && dag.step(step).next != to)
    }

    /// Ends a step, and gives the one that its processor runs next.
    fn complete(&mut self, processor: usize, step: u32) -> Option<(u32, u32)> {
        let dag = self.schedule.dag;
        let (mut continuation, mut child, mut resumed) = (None, None, None);
        self.released.push(step);
        while let Some(ended) = self.released.pop() {
            for &ready in self.successors.of(ended) {
                self.waiting[ready as usize] -= 1;
                match dag.step(ready) {
                    _ if self.waiting[ready as usize] > 0 => {}
                    node if node.task == NONE => self.released.push(ready),
                    _ if dag.step(step).next == ready => continuation = Some(ready),
                    node if node.after == step => child = Some(ready),
                    _ => {
                        resumed.replace(ready).into_iter().for_each(|earlier| self.queue(processor, earlier))
                    }
                }
            }
        }
        let own = match (continuation, child) {
            (Some(parent), Some(child)) => Some(self.fork(processor, parent, child)),
            (parent, child) => parent.or(child),
        };
        if let (Some(_), Some(resumed)) = (own, resumed) {
            self.queue(processor, resumed);
        }
        if let Some(next) = own.or(resumed) {
            return Some((next, processor as u32));
        }
        self.processors[processor].streak = 0;
        match self.rules.policy {
            Policy::WorkSharing => self.processors[0].queue.pop_front(),
            _ => self.processors[processor].queue.pop_back(),
        }
    }

    /// Queues one of the two by the runtime's own rule, and gives the other.
    fn fork(&mut self, processor: usize, parent: u32, child: u32) -> u32 {
        let (rule, own) = (self.fork_rule, &mut self.processors[processor]);
        if rule.in_place || own.queue.len() >= rule.queue_limit {
            self.queue(processor, parent);
            return child;
        }
        own.streak += 1;
        if own.streak < rule.streak_limit {
            self.queue(processor, child);
            return parent;
        }
        // The parent waits behind all its children.
        own.streak = 0;
        self.queue(processor, parent);
        self.processors[processor].queue.rotate_right(1);
        child
    }

    fn queue(&mut self, processor: usize, step: u32) {
        let owner = if self.rules.policy == Policy::WorkSharing { 0 } else { processor };
        self.processors[owner].queue.push_back((step, processor as u32));
        if !std::mem::replace(&mut self.processors[owner].is_listed, true) {
            self.victims.push(owner);
        }
    }

    fn steal(&mut self) -> Option<(u32, u32)> {
        while !self.victims.is_empty() {
            let choice = self.random.u32(..self.victims.len() as u32) as usize;
            let victim = &mut self.processors[self.victims[choice]];
            if let Some(oldest) = victim.queue.pop_front() {
                victim.streak = 0;
                return Some(oldest);
            }
            victim.is_listed = false;
            self.victims.swap_remove(choice);
        }
        None
    }
}

impl Dag {
    fn machine<'g>(&'g self, successors: &'g Adjacency, rules: Simulation, processors: usize) -> Machine<'g> {
        // No more than one for each task can ever be busy.
        let used = processors.min(self.tasks.len().max(1));
        Machine {
            schedule: Schedule { dag: self, time: 0, steals: 0, slots: Vec::new() },
            keeps_slots: false,
            successors,
            rules,
            fork_rule: rules.policy.fork_rule(processors == 1),
            waiting: successors.degrees(),
            processors: vec![Processor::default(); used],
            idle: (0..used).rev().collect(),
            victims: Vec::new(),
            running: BinaryHeap::new(),
            random: fastrand::Rng::with_seed(rules.seed),
            released: Vec::new(),
        }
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
        let dag = self.dag();
        let successors = dag.successors();
        let Schedule { time, steals, slots, .. } =
            Machine { keeps_slots: true, ..dag.machine(&successors, rules.into(), processors) }.run();
        Schedule { dag, time, steals, slots }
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
        let (dag, rules) = (self.dag(), rules.into());
        let (successors, work) = (dag.successors(), dag.work());
        let point = |processors| match dag.machine(&successors, rules, processors).run().time {
            0 => (processors, 1.0),
            time => (processors, work as f64 / time as f64),
        };
        (0..=MOST_PROCESSORS.ilog2()).map(|power| point(1 << power)).collect()
    }

    /// The steps before which a worker may switch to another task: those that wait for something, and unless the
    /// policy always lets the parent go on, those that follow the start of a child.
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
