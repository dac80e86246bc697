//! The simulated processors and their queues.

use super::plan::Plan;
use super::{Schedule, Simulation, Slot};
use crate::Policy;
use crate::analysis::log::NONE;
use crate::raw::{First, ForkHistory, ForkRule};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

#[derive(Clone, Default)]
struct Processor {
    /// Steps that are ready, oldest first, each with the processor that queued it.
    queue: VecDeque<(u32, u32)>,
    /// Whether it is among the victims.
    is_listed: bool,
    fork_history: ForkHistory,
    times_stolen_from: u64,
}

/// When a running step ends, on which processor, and which it is: one number, which compares without a branch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ending(u128);

impl Ending {
    fn new(time: u64, processor: usize, step: u32) -> Ending {
        Ending(u128::from(time) << 64 | (processor as u128) << 32 | u128::from(step))
    }

    fn parts(self) -> (u64, usize, u32) {
        ((self.0 >> 64) as u64, (self.0 >> 32) as u32 as usize, self.0 as u32)
    }
}

pub(super) struct Machine<'p, 'g> {
    schedule: Schedule<'g>,
    keeps_slots: bool,
    plan: &'p Plan<'g>,
    rules: Simulation,
    fork_rule: ForkRule,
    /// How many predecessors of each meeting have not ended.
    waiting: Vec<u32>,
    /// With work-sharing, the first one's queue is everybody's.
    processors: Vec<Processor>,
    idle: Vec<usize>,
    /// Every processor that has a queued step, and perhaps some that no longer do.
    victims: Vec<usize>,
    running: BinaryHeap<Reverse<Ending>>,
    random: fastrand::Rng,
    released: Vec<u32>,
}

impl<'p, 'g> Machine<'p, 'g> {
    pub(super) fn new(plan: &'p Plan<'g>, rules: Simulation, processors: usize) -> Self {
        // No more than one for each task can ever be busy.
        let used = processors.min(plan.dag.tasks.len().max(1));
        Machine {
            schedule: Schedule { dag: plan.dag, time: 0, steals: 0, slots: Vec::new() },
            keeps_slots: false,
            plan,
            rules,
            fork_rule: rules.policy.fork_rule(processors == 1),
            waiting: plan.meetings.iter().map(|meeting| meeting.arrivals).collect(),
            processors: vec![Processor::default(); used],
            idle: (0..used).rev().collect(),
            victims: Vec::new(),
            running: BinaryHeap::new(),
            random: fastrand::Rng::with_seed(rules.seed),
            released: Vec::new(),
        }
    }

    pub(super) fn keeping_slots(mut self) -> Self {
        self.schedule.slots.reserve_exact(self.plan.dag.steps.len());
        Machine { keeps_slots: true, ..self }
    }

    pub(super) fn run(mut self) -> Schedule<'g> {
        let mut now = 0;
        self.plan.roots.iter().for_each(|&root| self.queue(0, root));
        loop {
            while let Some(&thief) = self.idle.last()
                && let Some(taken) = self.steal()
            {
                self.idle.pop();
                self.work(thief, Some(taken), now);
            }
            let Some(Reverse(next)) = self.running.peek() else { return self.schedule };
            now = next.parts().0;
            self.schedule.time = now;
            // Owners choose before thieves do.
            while let Some((end, processor, step)) = self.running.peek().map(|Reverse(next)| next.parts())
                && end == now
            {
                self.running.pop();
                let next = self.complete(processor, step);
                self.work(processor, next, now);
            }
        }
    }

    /// Has `processor` run from `next` on, until it is idle or in a step that takes time.
    fn work(&mut self, processor: usize, mut next: Option<(u32, u32)>, now: u64) {
        while let Some((step, queued_by)) = next {
            let is_stolen = queued_by as usize != processor;
            let entry = self.plan.entry(step);
            let spawn_cost = if entry.child == NONE { 0 } else { self.rules.spawn_cost };
            let start = now.saturating_add(if is_stolen { self.rules.steal_cost } else { 0 });
            let end = start.saturating_add(entry.cost).saturating_add(spawn_cost);
            self.schedule.steals += usize::from(is_stolen);
            if self.keeps_slots {
                self.schedule.slots.push(Slot { step: step as usize, processor, start, end, is_stolen });
            }
            if end > now {
                return self.running.push(Reverse(Ending::new(end, processor, step)));
            }
            next = self.complete(processor, step);
        }
        self.idle.push(processor);
    }

    /// Ends a step, and gives the one that its processor runs next.
    fn complete(&mut self, processor: usize, step: u32) -> Option<(u32, u32)> {
        let (plan, entry) = (self.plan, self.plan.entry(step));
        let [mut continuation, child] = [entry.next, entry.child].map(|it| (it != NONE).then_some(it));
        let (mut resumed, mut ended) = (None, Some(step));
        while let Some(source) = ended {
            for &number in plan.meetings_after(source) {
                self.waiting[number as usize] -= 1;
                if self.waiting[number as usize] > 0 {
                    continue;
                }
                match plan.meetings[number as usize] {
                    meeting if meeting.is_junction => self.released.push(meeting.step),
                    meeting if meeting.after == step => continuation = Some(meeting.step),
                    meeting => {
                        resumed.replace(meeting.step).into_iter().for_each(|it| self.queue(processor, it))
                    }
                }
            }
            ended = self.released.pop();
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
        match self.rules.policy {
            Policy::WorkSharing => self.processors[0].queue.pop_front(),
            _ => self.processors[processor].queue.pop_back(),
        }
    }

    /// Queues one of the two by the runtime's own rule, and gives the other.
    fn fork(&mut self, processor: usize, parent: u32, child: u32) -> u32 {
        let (rule, own) = (self.fork_rule, &self.processors[processor]);
        let first = if rule.in_place {
            First::Child
        } else {
            rule.choose_first(&own.fork_history, || own.queue.len(), || own.times_stolen_from)
        };
        let (next, queued) = if first == First::Parent { (parent, child) } else { (child, parent) };
        self.queue(processor, queued);
        if first == First::AllChildren {
            self.processors[processor].queue.rotate_right(1);
        }
        next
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
                victim.times_stolen_from += 1;
                return Some(oldest);
            }
            victim.is_listed = false;
            self.victims.swap_remove(choice);
        }
        None
    }
}
