//! Tasks and waits, in words.

use super::register::{Debt, Id, Live, Register, Target, Wait};
use crate::analysis::is_ours;
use crate::analysis::source::Source;
use crate::raw::Start;
use crate::raw::observe::{Site, SyncKind};
use std::fmt;

/// A report prints this many tasks, or waits of one task, and counts the rest.
const PRINTED: usize = 20;

/// `site`, unless it lies in this crate, rayon or std, where it would tell a user nothing.
pub(super) fn shown(site: Site) -> Option<Site> {
    (!is_ours(site)).then_some(site)
}

/// Such as " made at src/main.rs:4:9", or nothing if there is no line to show.
pub(super) fn place(words: &str, site: impl Into<Option<Site>>) -> String {
    site.into().and_then(shown).map_or(String::new(), |site| format!(" {words} {site}"))
}

/// Writes a line for each of the first tasks of a report.
pub(super) fn list<T>(
    f: &mut fmt::Formatter<'_>,
    tasks: &[T],
    line: impl Fn(&mut fmt::Formatter<'_>, &T) -> fmt::Result,
) -> fmt::Result {
    for task in tasks.iter().take(PRINTED) {
        f.write_str("\n  ")?;
        line(f, task)?;
    }
    match tasks.len().saturating_sub(PRINTED) {
        0 => Ok(()),
        more => write!(f, "\n  and {more} more"),
    }
}

pub(super) struct Title<'a> {
    pub(super) noun: &'static str,
    pub(super) label: &'a Option<String>,
    pub(super) line: Option<Site>,
    pub(super) function: Option<&'a str>,
}

impl fmt::Display for Title<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.noun)?;
        self.label.iter().try_for_each(|label| write!(f, " {label:?}"))?;
        f.write_str(&place("started at", self.line))?;
        self.function.iter().try_for_each(|function| write!(f, " in {function}"))
    }
}

impl Live {
    pub(super) fn function(&self) -> Option<String> {
        Source::of(self.started_in?).function
    }

    pub(super) fn noun(&self) -> &'static str {
        match self.how {
            _ if self.is_caller => "call",
            Start::Root => "root task",
            Start::Branch => "branch",
            _ => "task",
        }
    }
}

impl Register {
    fn title_of(&self, id: Id, noun: &'static str) -> String {
        self.tasks.get(&id).map_or("a task that has ended or is elsewhere".into(), |task| {
            format!(
                "the {}",
                Title {
                    noun,
                    label: &task.label,
                    line: Some(task.site),
                    function: task.function().as_deref()
                }
            )
        })
    }

    fn debtors(&self, debt: &Debt, noun: &'static str) -> Option<String> {
        let debtors = debt.0.lock();
        let first = self.title_of(*debtors.values().min()?, noun);
        Some(if debtors.len() == 1 { first } else { format!("{first} and {} more", debtors.len() - 1) })
    }

    fn wait(&self, wait: &Wait) -> String {
        let actor = |debt| self.debtors(debt, "actor").unwrap_or("an actor that has not started".into());
        let made = place("made at", wait.made_at);
        let what = match &wait.on {
            Target::Task(id) => self.title_of(*id, "task"),
            Target::Branch(id) => self.title_of(*id, "branch"),
            Target::Finish(_) => "the tasks of its finish".into(),
            Target::Release(debt, sync_kind) => {
                let what = if *sync_kind == SyncKind::Phaser { "a phaser" } else { "a promise" };
                match self.debtors(debt, "task") {
                    Some(debtors) => format!("{what}{made} claimed by {debtors}"),
                    None => format!("{what}{made} that no task has claimed"),
                }
            }
            Target::Reply(debt) => format!("a reply from {}", actor(debt)),
            Target::Room(debt) => format!("room in a mailbox of {}", actor(debt)),
            Target::Mail => "a message".into(),
            Target::Cancellation => "its cancellation".into(),
            Target::Slot(holders, _) => match self.debtors(holders, "task") {
                Some(holders) => format!("a slot of the limit{made}, held by {holders}"),
                None => format!("a slot of the limit{made}, which no task here holds"),
            },
            Target::Section(holders) => {
                let what = if made.is_empty() { "an isolated section" } else { "the isolated object" };
                match self.debtors(holders, "task") {
                    Some(holders) => format!("{what}{made}, held by {holders}"),
                    None => format!(
                        "{what}{made}, which no task here is in; a section that is kept but no longer polled \
                         holds up those behind it"
                    ),
                }
            }
            Target::Call(call) if call.began.get().is_none() => "a thread for a blocking call".into(),
            Target::Call(_) => "a blocking call".into(),
        };
        shown(wait.site).map_or(what.clone(), |site| format!("{what} (at {site})"))
    }

    /// Empty if there are no `waits`.
    pub(super) fn describe<'a>(&self, mut waits: impl Iterator<Item = &'a Wait>) -> String {
        let mut described: Vec<String> = waits.by_ref().take(PRINTED).map(|wait| self.wait(wait)).collect();
        described.extend(waits.next().map(|_| "more".into()));
        described.join(", and for ")
    }
}
