//! The choices that loom cannot make, because they are not between its threads.
//!
//! Each is fixed for one whole search of loom's by a [`Plan`]. The searches note what they meet, and that says which
//! other plans are worth a search.

use super::placement::{self, Number};
use crate::primitives::explorer::Arrival;
use std::collections::{BTreeMap, BTreeSet};

/// A task that yields or passes a checkpoint this often in one execution is taken to be in a spin loop.
pub(super) const SPIN: usize = 64;

/// A task that is known to spin does so this often before it must let another thread run.
pub(super) const FREE_SPINS: usize = 2;

/// The nth checkpoint that a task passes.
pub(super) type Checkpoint = (Number, usize);

#[derive(Clone, Default)]
pub(super) struct Plan {
    /// See `placement`.
    pub(super) round: u32,
    /// Whether a cancelled task stops at its next checkpoint. A real pool may also let it run on.
    pub(super) heeds_cancellation: bool,
    /// Whether every checkpoint suspends. That shows which tasks can tell.
    pub(super) always_suspends: bool,
    /// Otherwise, the checkpoints that suspend although they need not.
    pub(super) suspensions: Vec<Checkpoint>,
    pub(super) preemptions: Option<usize>,
    pub(super) habits: Habits,
}

/// What some tasks have been seen to do. A search that learns more begins again.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Habits {
    pub(super) spinners: BTreeSet<Number>,
    /// These go on after a wait has returned `Pending`, as in a `select`. So it matters whether each wait of theirs
    /// comes before or after what it waits for, where for other tasks that only changes the time.
    pub(super) selectors: BTreeSet<(Number, Arrival)>,
}

/// What the executions so far have met.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) executions: usize,
    pub(super) habits: Habits,
    /// Those of the latest search, and whether the task was ever cancelled there.
    pub(super) checkpoints: BTreeMap<Checkpoint, bool>,
    /// The tasks that have gone on although a checkpoint returned `Pending`. Any other cannot tell that it was
    /// suspended, unless it is cancelled.
    pub(super) impatient: BTreeSet<Number>,
    /// For each closure that has passed a checkpoint, the task in whose poll it ran.
    pub(super) owners: BTreeMap<Number, Number>,
    /// The checkpoints that are really tosses, whose answer always matters.
    pub(super) tosses: BTreeSet<Checkpoint>,
    /// For the report, the names of the spinners and of the tasks that something unknown woke.
    pub(super) spinning: BTreeMap<Number, String>,
    pub(super) woken_from_outside: BTreeMap<Number, String>,
}

impl Survey {
    /// The plans that differ from `plan` by one more choice, with at most `most_suspensions` of those.
    pub(super) fn variations(&self, plan: &Plan, most_suspensions: usize) -> Vec<Plan> {
        let mut plans = Vec::new();
        if plan.always_suspends || plan.heeds_cancellation {
            return plans;
        }
        if plan.suspensions.is_empty() && self.checkpoints.values().any(|&is_cancelled| is_cancelled) {
            plans.push(Plan { heeds_cancellation: true, ..plan.clone() });
        }
        for (&checkpoint, &is_cancelled) in &self.checkpoints {
            // In one order only, so that no set of them is searched twice.
            let is_new =
                Some(&checkpoint) > plan.suspensions.last() && plan.suspensions.len() < most_suspensions;
            let mut pollers = [checkpoint.0].into_iter().chain(self.owners.get(&checkpoint.0).copied());
            let can_tell = is_cancelled || pollers.any(|task| self.impatient.contains(&task));
            if is_new && (can_tell || self.tosses.contains(&checkpoint)) {
                let mut next = plan.clone();
                next.suspensions.push(checkpoint);
                plans.push(next);
            }
        }
        plans
    }
}

impl Plan {
    /// One line, which also has the numbers that the tasks were given.
    pub(super) fn save(&self) -> String {
        let pairs = |pairs: &[(Number, usize)]| pairs.iter().flat_map(|&(task, n)| [task.0, n]).collect();
        let tasks = |tasks: &BTreeSet<Number>| tasks.iter().map(|task| task.0).collect();
        let lists: [Vec<usize>; 6] = [
            vec![self.round as usize, self.heeds_cancellation.into(), self.always_suspends.into()],
            Vec::from_iter(self.preemptions),
            pairs(&self.suspensions),
            tasks(&self.habits.spinners),
            self.habits.selectors.iter().flat_map(|&(task, arrival)| [task.0, arrival as usize]).collect(),
            pairs(&placement::births()),
        ];
        lists.map(|list| list.iter().map(usize::to_string).collect::<Vec<_>>().join(" ")).join(";")
    }

    /// Reads such a line, and numbers this thread's tasks as it says.
    pub(super) fn restore(line: &str) -> Option<Plan> {
        let list = |list: &str| list.split_whitespace().map(|number| number.parse().ok()).collect();
        let lists: Vec<Vec<usize>> = line.split(';').map(list).collect::<Option<_>>()?;
        let [choices, preemptions, suspensions, spinners, selectors, births] = &lists[..] else {
            return None;
        };
        let pairs =
            |list: &[usize]| list.chunks_exact(2).map(|it| (Number(it[0]), it[1])).collect::<Vec<_>>();
        let tasks = |list: &[usize]| list.iter().copied().map(Number).collect();
        let selector = |(task, n): (Number, usize)| {
            Some((task, *[Arrival::Value, Arrival::Task, Arrival::Finish].get(n)?))
        };
        pairs(births).into_iter().for_each(|(parent, position)| _ = parent.child(position));
        Some(Plan {
            round: u32::try_from(*choices.first()?).ok()?,
            heeds_cancellation: *choices.get(1)? != 0,
            always_suspends: *choices.get(2)? != 0,
            suspensions: pairs(suspensions),
            preemptions: preemptions.first().copied(),
            habits: Habits {
                spinners: tasks(spinners),
                selectors: pairs(selectors).into_iter().map(selector).collect::<Option<_>>()?,
            },
        })
    }
}
