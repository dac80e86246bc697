//! Deadlocks and waits, in words.

use super::register::{Debt, Id, Live, Register, Target, Wait};
use crate::analysis::is_ours;
use crate::raw::Start;
use crate::raw::observe::SyncKind;
use std::fmt;
use std::panic::Location;

/// A report prints this many tasks, and counts the rest.
const PRINTED: usize = 20;

/// Tasks that cannot go on, as found by [diagnostics](crate::Builder::diagnostics).
///
/// It is *certain* if they form a cycle in which each is known to owe what the one before waits for: its own end,
/// room in its mailbox, or a [promise](crate::Promise::claim) or [registration](crate::Phaser::claim) that it
/// claimed. That is found within a moment, whatever else is running.
///
/// Any other is reported once the whole runtime has been quiet for some tenths of a second. It is not certain,
/// because a thread outside may hold the promise, the registration or the address.
///
/// A task that a timer or any other foreign future could wake is never part of a report.
#[derive(Clone, Debug)]
pub struct Deadlock {
    is_certain: bool,
    tasks: Vec<Waiter>,
}

/// One task of a [`Deadlock`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Waiter {
    /// Where it was started.
    pub line: &'static Location<'static>,
    /// What it passed to [`label`](crate::analysis::label).
    pub label: Option<String>,
    /// What it waits for, in words that may change.
    pub waits_for: String,
}

impl Deadlock {
    pub(super) fn new(register: &Register, tasks: &[Id], is_certain: bool) -> Deadlock {
        let waiter = |task: &Live| Waiter {
            line: task.site,
            label: task.label.clone(),
            waits_for: register.waits(task),
        };
        Deadlock {
            is_certain,
            tasks: tasks.iter().filter_map(|id| register.tasks.get(id)).map(waiter).collect(),
        }
    }

    /// Whether nothing short of a cancellation can end it.
    pub fn is_certain(&self) -> bool {
        self.is_certain
    }

    /// If it is certain, the cycle: each task waits for the next. Otherwise every task, likely culprits first.
    pub fn tasks(&self) -> &[Waiter] {
        &self.tasks
    }
}

impl fmt::Display for Deadlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.is_certain {
            true => "deadlock: each of these tasks waits for the next, and the last for the first",
            false => {
                "possible deadlock: every task waits, and only a thread outside the runtime can end that"
            }
        })?;
        for Waiter { line, label, waits_for } in self.tasks.iter().take(PRINTED) {
            write!(f, "\n  {} waits for {waits_for}", Title { noun: "the task", label, line })?;
        }
        match self.tasks.len().saturating_sub(PRINTED) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}

pub(super) struct Title<'a> {
    noun: &'static str,
    label: &'a Option<String>,
    line: &'static Location<'static>,
}

impl fmt::Display for Title<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.label {
            Some(label) => write!(f, "{} {label:?} started at {}", self.noun, self.line),
            None => write!(f, "{} started at {}", self.noun, self.line),
        }
    }
}

impl Live {
    pub(super) fn title(&self, noun: &'static str) -> Title<'_> {
        Title { noun, label: &self.label, line: self.site }
    }

    pub(super) fn noun(&self) -> &'static str {
        match self.how {
            _ if self.is_caller => "caller",
            Start::Root => "root task",
            Start::Branch => "branch",
            _ => "task",
        }
    }
}

impl Register {
    fn title_of(&self, id: Id, noun: &'static str) -> String {
        self.tasks
            .get(&id)
            .map_or("a task that has ended or is elsewhere".into(), |task| task.title(noun).to_string())
    }

    fn debtors(&self, debt: &Debt, noun: &'static str) -> Option<String> {
        let debtors = debt.0.lock();
        let first = self.title_of(*debtors.values().next()?, noun);
        Some(if debtors.len() == 1 { first } else { format!("{first} and {} more", debtors.len() - 1) })
    }

    fn wait(&self, wait: &Wait) -> String {
        let actor = |debt| self.debtors(debt, "the actor").unwrap_or("an actor that has not started".into());
        let what = match &wait.on {
            Target::Task(id) => self.title_of(*id, "the task"),
            Target::Branch(id) => self.title_of(*id, "the branch"),
            Target::Finish(_) => "the tasks of its finish".into(),
            Target::Release(debt, sync_kind) => {
                let what = if *sync_kind == SyncKind::Phaser { "a phaser" } else { "a promise" };
                match self.debtors(debt, "the task") {
                    Some(debtors) => format!("{what} claimed by {debtors}"),
                    None => format!("{what} that no task has claimed"),
                }
            }
            Target::Reply(debt) => format!("a reply from {}", actor(debt)),
            Target::Room(debt) => format!("room in a mailbox of {}", actor(debt)),
            Target::Mail => "a message".into(),
            Target::Cancellation => "its cancellation".into(),
        };
        if is_ours(wait.site) { what } else { format!("{what} (at {})", wait.site) }
    }

    /// Empty if none of its waits is known.
    pub(super) fn waits(&self, task: &Live) -> String {
        let mut waits: Vec<String> = task.real_waits().take(PRINTED).map(|wait| self.wait(wait)).collect();
        waits.extend(task.real_waits().nth(PRINTED).map(|_| "more".into()));
        waits.join(", and for ")
    }
}
