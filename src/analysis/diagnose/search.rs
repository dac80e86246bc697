//! Looks through the register for tasks that can never go on.
//!
//! No task can begin a turn or a wait while the register is locked, and a task that has been woken is not
//! explained. So what is found was all true at one instant.

use super::Deadlock;
use super::register::{Id, Live, Register, Target};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The pool has fallen quiet once this many looks in a row have found that no task had a turn.
const QUIET_LOOKS: usize = 3;

#[derive(Default)]
pub(super) struct Search {
    /// The tasks of the cycles that have been reported and are still there.
    reported: BTreeSet<Id>,
    /// The tasks that were last reported when the pool fell quiet.
    suspected: Vec<Id>,
    turns: u64,
    quiet_looks: usize,
}

/// A task is stuck if all of its needs are, and a limit if all of its holders are. Any other need is stuck if one of the
/// tasks that it needs is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Vertex {
    Task(Id),
    /// The branches of this task's joins.
    Branches(Id),
    Finish(Id),
    /// A debt, by its address. Many tasks may wait for one that many owe.
    Debt(usize),
    /// A full limit, by the address of its holders.
    Limit(usize),
    /// Something that any task, or the world outside, may provide.
    Anybody,
}

/// Who waits for whom.
struct Needs(BTreeMap<Vertex, Vec<Vertex>>);

impl Needs {
    /// With `presuming`, a reply counts as owed by the actor that was asked.
    fn new(register: &Register, explained: &[(Id, &Live)], presuming: bool) -> Needs {
        let tasks = |ids: Vec<Id>| ids.into_iter().map(Vertex::Task).collect::<Vec<_>>();
        let members =
            register.members().into_iter().map(|(finish, ids)| (Vertex::Finish(finish), tasks(ids)));
        let mut needs: BTreeMap<Vertex, Vec<Vertex>> = members.collect();
        for &(id, task) in explained {
            for wait in task.real_waits() {
                let need = match &wait.on {
                    Target::Task(other) => Vertex::Task(*other),
                    Target::Finish(finish) => Vertex::Finish(*finish),
                    Target::Branch(branch) => {
                        needs.entry(Vertex::Branches(id)).or_default().push(Vertex::Task(*branch));
                        Vertex::Branches(id)
                    }
                    Target::Reply(_) if !presuming => Vertex::Anybody,
                    Target::Release(debt, _) | Target::Room(debt) | Target::Reply(debt) => {
                        let need = Vertex::Debt(Arc::as_ptr(debt).addr());
                        needs.entry(need).or_insert_with(|| tasks(debt.debtors()));
                        need
                    }
                    Target::Slot(holders, slots) => {
                        let need = Vertex::Limit(Arc::as_ptr(holders).addr());
                        // Any other slot is on its way to a task, or is held where nobody watches.
                        let all = || Some(holders.debtors()).filter(|all| all.len() == *slots);
                        needs.entry(need).or_insert_with(|| all().map_or(Vec::new(), tasks));
                        need
                    }
                    Target::Mail | Target::Cancellation | Target::Section(_) | Target::Call(_) => {
                        Vertex::Anybody
                    }
                };
                needs.entry(Vertex::Task(id)).or_default().push(need);
            }
        }
        Needs(needs)
    }

    /// Takes away whatever may yet go on, until everything left waits only for the rest.
    fn keep_stuck(&mut self) {
        let mut needed_by: BTreeMap<Vertex, Vec<Vertex>> = BTreeMap::new();
        let mut slack: BTreeMap<Vertex, usize> = BTreeMap::new();
        for (&vertex, needs) in &self.0 {
            needs.iter().for_each(|&need| needed_by.entry(need).or_default().push(vertex));
            slack.insert(
                vertex,
                if matches!(vertex, Vertex::Task(_) | Vertex::Limit(_)) { 1 } else { needs.len() },
            );
        }
        self.0.retain(|_, needs| !needs.is_empty());
        let mut free: Vec<Vertex> =
            needed_by.keys().copied().filter(|need| !self.0.contains_key(need)).collect();
        while let Some(vertex) = free.pop() {
            for &waiter in needed_by.get(&vertex).into_iter().flatten() {
                let left = slack.entry(waiter).or_default();
                *left = left.saturating_sub(1);
                if *left == 0 && self.0.remove(&waiter).is_some() {
                    free.push(waiter);
                }
            }
        }
    }

    /// After `keep_stuck`: the tasks of cycles that share none, each in the order in which they wait.
    fn cycles(&self) -> Vec<Vec<Id>> {
        let (mut seen, mut cycles) = (BTreeSet::new(), Vec::new());
        for &start in self.0.keys() {
            let (mut path, mut at) = (Vec::new(), Some(start));
            while let Some(vertex) = at.filter(|&vertex| seen.insert(vertex)) {
                path.push(vertex);
                at = self.0[&vertex].iter().copied().find(|need| self.0.contains_key(need));
            }
            if let Some(from) = path.iter().position(|&vertex| Some(vertex) == at) {
                let task = |vertex: &Vertex| if let Vertex::Task(id) = vertex { Some(*id) } else { None };
                cycles.push(path[from..].iter().filter_map(task).collect());
            }
        }
        cycles
    }
}

pub(super) fn cycles(register: &Register, explained: &[(Id, &Live)], presuming: bool) -> Vec<Vec<Id>> {
    let mut needs = Needs::new(register, explained, presuming);
    needs.keep_stuck();
    needs.cycles()
}

impl Search {
    /// The deadlocks that have not been reported before.
    pub(super) fn look(&mut self, register: &mut Register) -> Vec<Deadlock> {
        let tasks = register.tasks.iter().map(|(&id, task)| (id, task));
        let explained: Vec<(Id, &Live)> = tasks.filter(|(_, task)| task.is_explained()).collect();
        let certain = cycles(register, &explained, false);
        let earlier = std::mem::replace(&mut self.reported, certain.iter().flatten().copied().collect());
        let is_still = std::mem::replace(&mut self.turns, register.turns) == register.turns;
        let is_quiet = is_still && certain.is_empty() && all_wait_for_each_other(register, &explained);
        self.quiet_looks = if is_quiet { self.quiet_looks.saturating_add(1) } else { 0 };

        if self.quiet_looks == QUIET_LOOKS {
            let suspects: Vec<Id> = explained.iter().map(|&(id, _)| id).collect();
            if std::mem::replace(&mut self.suspected, suspects) != self.suspected {
                let order = suspicion(register, &explained);
                return vec![Deadlock::new(register, &order, false)];
            }
        }
        let new = certain.iter().filter(|cycle| !cycle.iter().all(|id| earlier.contains(id)));
        new.map(|cycle| Deadlock::new(register, cycle, true)).collect()
    }
}

/// Whether no task of the runtime can do anything, and none waits for a task elsewhere or one that is just ending.
fn all_wait_for_each_other(register: &Register, explained: &[(Id, &Live)]) -> bool {
    let bystanders =
        register.tasks.values().filter(|task| task.is_bystander() && !task.is_explained()).count();
    if explained.is_empty() || explained.len() + bystanders < register.tasks.len() {
        return false;
    }
    // Actors that only wait for messages are a service at rest, until somebody waits for their job.
    let is_resting =
        |task: &Live| task.is_idle() && register.finishes.get(&task.home).is_some_and(|it| !it.is_awaited);
    if bystanders == 0 && explained.iter().all(|(_, task)| is_resting(task)) {
        return false;
    }
    let members = register.members();
    let are_here = |ids: &[Id]| ids.iter().all(|id| register.tasks.contains_key(id));
    explained.iter().flat_map(|(_, task)| task.real_waits()).all(|wait| match &wait.on {
        Target::Task(other) | Target::Branch(other) => register.tasks.contains_key(other),
        Target::Finish(finish) => members.contains_key(finish),
        Target::Reply(actor) | Target::Room(actor) => are_here(&actor.debtors()),
        Target::Slot(holders, slots) => {
            Some(holders.debtors()).is_some_and(|all| all.len() == *slots && are_here(&all))
        }
        // The thread that will end these waits may be hard at work.
        Target::Section(_) | Target::Call(_) => false,
        _ => true,
    })
}

/// Every task, with the likely culprits first: any presumed cycle, and then the waits that nobody is known to owe.
fn suspicion(register: &Register, explained: &[(Id, &Live)]) -> Vec<Id> {
    let mut order: Vec<Id> = cycles(register, explained, true).into_iter().flatten().collect();
    let in_cycles: BTreeSet<Id> = order.iter().copied().collect();
    let is_owed = |task: &Live| {
        task.real_waits()
            .all(|wait| matches!(wait.on, Target::Task(_) | Target::Branch(_) | Target::Finish(_)))
    };
    let mut others: Vec<_> = explained.iter().filter(|(id, _)| !in_cycles.contains(id)).collect();
    others.sort_by_key(|(_, task)| is_owed(task));
    order.extend(others.iter().map(|(id, _)| id));
    order
}
