//! Looks through the register for tasks that have not gone on for a while, and reports them.
//!
//! Only causes are reported. A task that waits for a child, a branch or a finish is held up by that one, and a wait for
//! a socket or a message is how a service rests.

use super::dump::{Activity, LiveTask};
use super::register::{Id, Live, Register, Stopwatch, Target, Wait};
use super::search::cycles;
use super::words::{list, shown};
use crate::raw::observe::Site;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

/// Tasks that have not gone on for [a while](crate::Builder::stall_after), as found by
/// [diagnostics](crate::Builder::diagnostics). Unlike a [`Deadlock`](super::Deadlock), it may well end by itself.
///
/// A task stalls if it waits that long for a promise, a phaser, a reply, room in a mailbox, a limit, an isolated section
/// or a blocking call, or if its own code runs that long without a break. So do tasks that wait for each other's ends,
/// and actors that are all that a finish still waits for and get no message. A task that only waits for a foreign
/// future, such as a socket, never stalls.
///
/// Each wait causes one report. Another stall at the same line must last twice as long to cause the next.
#[derive(Clone, Debug)]
pub struct Stall {
    tasks: Vec<LiveTask>,
}

impl Stall {
    /// Every task that has stalled or is half way there: those that hold a thread, then any that seem to wait for each
    /// other, and then the rest, longest first.
    pub fn tasks(&self) -> &[LiveTask] {
        &self.tasks
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("stall: these tasks have not gone on for a while")?;
        list(f, &self.tasks, |f, task| {
            let (title, seconds) = (task.title(), task.duration.as_secs_f64());
            match &task.activity {
                Activity::Waiting { on } => write!(f, "the {title} has waited {seconds:.1} s for {on}"),
                _ => write!(
                    f,
                    "{} has been inside the {title} for {seconds:.1} s{}",
                    task.thread(),
                    task.part()
                ),
            }
        })
    }
}

pub(super) struct Stalls {
    patience: Duration,
    /// How long a stall at each of these lines must last, since one has been reported there.
    raised: BTreeMap<Site, Duration>,
}

/// A stint or a wait that has lasted for at least half the patience.
struct Suspect {
    rank: Rank,
    task: Id,
    line: Site,
    lasted: Duration,
    is_reported: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    HoldsThread,
    InCycle,
    Waits,
}

impl Stalls {
    pub(super) fn new(patience: Duration) -> Stalls {
        Stalls { patience, raised: BTreeMap::new() }
    }

    pub(super) fn look(&mut self, register: &mut Register) -> Option<Stall> {
        let mut suspects = suspects(register, self.patience / 2);
        let patience_at = |line| self.raised.get(line).map_or(self.patience, |&it| it.max(self.patience));
        if !suspects.iter().any(|it| !it.is_reported && it.lasted >= patience_at(it.line)) {
            return None;
        }
        for Suspect { line, lasted, .. } in suspects.iter().filter(|it| !it.is_reported) {
            let raised = self.raised.entry(line).or_default();
            *raised = lasted.saturating_mul(2).max(*raised);
        }
        suspects.sort_by_key(|it| (it.rank, std::cmp::Reverse(it.lasted)));
        let (mut listed, mut tasks) = (BTreeSet::new(), Vec::new());
        for Suspect { rank, task: id, lasted, .. } in suspects.into_iter().filter(|it| listed.insert(it.task))
        {
            register.mark_reported(id);
            let task = &register.tasks[&id];
            let mut entry = register.live_task(id, task);
            if rank != Rank::HoldsThread {
                entry.activity = Activity::Waiting { on: register.describe(standing_waits(task)) };
                entry.duration = lasted;
            } else if !matches!(entry.activity, Activity::Running { .. }) || entry.duration < lasted {
                // A seat is not under the register's lock, so the stint has ended since it was looked at.
                continue;
            }
            tasks.push(entry);
        }
        (!tasks.is_empty()).then_some(Stall { tasks })
    }
}

/// The waits that have not been answered yet.
fn standing_waits(task: &Live) -> impl Iterator<Item = &Wait> {
    let is_suspended = task.turns == 0 && !task.is_woken();
    task.real_waits().filter(move |_| is_suspended).chain(task.lingering.values())
}

fn suspects(register: &Register, long: Duration) -> Vec<Suspect> {
    let is_long = |wait: &Wait| register.read(wait.stopwatch) >= long;
    let has_waited = |task: &Live| task.turns == 0 && standing_waits(task).any(is_long);
    let tasks = || register.tasks.iter().map(|(&id, task)| (id, task));
    let waiters: Vec<(Id, &Live)> = tasks().filter(|(_, task)| has_waited(task)).collect();
    let in_cycles: BTreeSet<Id> = cycles(register, &waiters, true).into_iter().flatten().collect();
    let in_vain = idle_in_vain(register, &waiters);

    let mut suspects = Vec::new();
    for (id, task) in tasks() {
        let mut suspect = |rank, line: Option<Site>, stopwatch: Stopwatch| {
            let (line, lasted) = (line.and_then(shown).unwrap_or(task.site), register.read(stopwatch));
            if lasted >= long {
                suspects.push(Suspect { rank, task: id, line, lasted, is_reported: stopwatch.is_reported });
            }
        };
        task.with_stint(id, |stint| suspect(Rank::HoldsThread, stint.part, stint.stopwatch));
        for wait in standing_waits(task) {
            let is_cause = !matches!(
                wait.on,
                Target::Task(_) | Target::Branch(_) | Target::Finish(_) | Target::Mail | Target::Cancellation
            );
            if in_cycles.contains(&id) {
                suspect(Rank::InCycle, Some(wait.site), wait.stopwatch);
            } else if is_cause || in_vain.contains(&id) {
                suspect(Rank::Waits, Some(wait.site), wait.stopwatch);
            }
        }
    }
    suspects
}

/// Among `waiters`: the actors of each finish that is awaited and has nothing left but idle actors, and who awaits it.
fn idle_in_vain(register: &Register, waiters: &[(Id, &Live)]) -> BTreeSet<Id> {
    let idle: BTreeSet<Id> = waiters.iter().filter(|(_, task)| task.is_idle()).map(|&(id, _)| id).collect();
    if idle.is_empty() {
        return idle;
    }
    let mut deserted = register.members();
    deserted.retain(|_, members| members.iter().all(|id| idle.contains(id)));
    let mut in_vain = BTreeSet::new();
    for &(id, task) in waiters {
        for wait in standing_waits(task) {
            if let Target::Finish(finish) = &wait.on
                && let Some(members) = deserted.get(finish)
            {
                in_vain.extend(members.iter().chain([&id]));
            }
        }
    }
    deserted.retain(|finish, _| register.finishes.get(finish).is_some_and(|job| job.is_awaited));
    in_vain.extend(deserted.into_values().flatten());
    in_vain
}
