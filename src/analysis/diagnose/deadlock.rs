//! The report of a deadlock.

use super::register::{Id, Live, Register};
use super::words::{Title, list};
use std::fmt;
use std::panic::Location;

/// Tasks that cannot go on, as found by [diagnostics](crate::Builder::diagnostics).
///
/// It is *certain* if they form a cycle in which each is known to owe what the one before waits for: its own end,
/// room in its mailbox, a slot of a [`Limit`](crate::Limit), or a [promise](crate::Promise::claim) or
/// [registration](crate::Phaser::claim) that it claimed. That is found within a moment, whatever else is running.
///
/// Any other is reported once the whole runtime has been quiet for some tenths of a second. It is not certain,
/// because a thread outside may hold the promise, the registration or the address.
///
/// A task that a timer or any other foreign future could wake is never part of a report. A hang that cannot be shown
/// to be a deadlock is reported as a [`Stall`](super::Stall).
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
    /// What it was [`named`](crate::named()), or passed to [`label`](crate::analysis::label).
    pub label: Option<String>,
    /// What it waits for, in words that may change.
    pub waits_for: String,
}

impl Deadlock {
    /// The present waits of `tasks` are then no cause for a stall's report.
    pub(super) fn new(register: &mut Register, tasks: &[Id], is_certain: bool) -> Deadlock {
        tasks.iter().for_each(|&id| register.mark_reported(id));
        let waiter = |task: &Live| Waiter {
            line: task.site,
            label: task.label.clone(),
            waits_for: register.describe(task.real_waits()),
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
        list(f, &self.tasks, |f, Waiter { line, label, waits_for }| {
            write!(
                f,
                "the {} waits for {waits_for}",
                Title { noun: "task", label, line: Some(line), function: None }
            )
        })
    }
}
