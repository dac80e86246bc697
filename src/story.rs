//! What the tasks of one explored run did, in the user's terms. Both explorers print it with a failure.

use crate::primitives::explorer::Step;
use crate::raw::Start;
use crate::raw::observe::{Awaited, Event, Site, SyncKind};
use std::collections::{BTreeSet, VecDeque};
use std::fmt::{self, Display, Write};

/// A longer story loses its beginning.
const MOST_DEEDS: usize = 400;

/// A deadlock names this many tasks, and counts the rest.
const MOST_WAITERS: usize = 200;

/// What a task waits for when no future of ours has said.
const OUTSIDE: &str = "something outside this crate";

const PANICS: &str = "panics";
const ITERATES: &str = "runs items of the loop";

#[derive(Default)]
pub(crate) struct Story {
    /// By their numbers. The first is the root.
    tasks: Vec<Character>,
    deeds: VecDeque<(usize, Deed)>,
    has_lost_deeds: bool,
    is_closed: bool,
}

struct Character {
    started_at: Site,
    /// What it has waited for in its latest turn.
    wait: Option<Wait>,
    /// From a [`Step::At`].
    line: Option<Site>,
    has_run: bool,
    has_ended: bool,
}

#[derive(Clone, Copy)]
struct Wait(&'static str, Option<Site>);

#[derive(Clone, Copy)]
enum Deed {
    /// A phrase, and perhaps where.
    Does(&'static str, Option<Site>),
    Waits(Wait),
}

impl Story {
    /// With room for a short run.
    #[cfg(feature = "testing")]
    pub(crate) fn new() -> Story {
        Story { tasks: Vec::with_capacity(8), deeds: VecDeque::with_capacity(30), ..Story::default() }
    }

    /// Returns the new task's number.
    pub(crate) fn add_task(&mut self, started_at: Site) -> usize {
        self.tasks.push(Character { started_at, wait: None, line: None, has_run: false, has_ended: false });
        self.tasks.len() - 1
    }

    fn add(&mut self, task: usize, deed: Deed) {
        if self.is_closed {
            return;
        }
        if self.deeds.len() == MOST_DEEDS {
            self.deeds.pop_front();
            self.has_lost_deeds = true;
        }
        self.deeds.push_back((task, deed));
    }

    pub(crate) fn does(&mut self, task: usize, phrase: &'static str, site: Option<Site>) {
        self.add(task, Deed::Does(phrase, site));
    }

    fn has_just_done(&self, task: usize, phrase: &str) -> bool {
        matches!(self.deeds.back(), Some(&(who, Deed::Does(what, _))) if who == task && what == phrase)
    }

    pub(crate) fn begin_turn(&mut self, task: usize) {
        let character = &mut self.tasks[task];
        (character.wait, character.line) = (None, None);
        let has_run = std::mem::replace(&mut character.has_run, true);
        self.does(task, if has_run { "resumes" } else { "starts" }, None);
    }

    /// With `is_ready`, the task has woken itself.
    pub(crate) fn end_turn(&mut self, task: usize, is_ready: bool) {
        match self.tasks[task] {
            Character { has_ended: true, .. } => {}
            Character { line, .. } if is_ready => self.does(task, "gives way", line),
            _ => self.add(task, Deed::Waits(self.wait_of(task))),
        }
    }

    /// The running task holds its thread until `what` comes about.
    pub(crate) fn block(&mut self, task: usize, what: &'static str, site: Site) {
        self.wait(task, what, of_user(site));
        self.end_turn(task, false);
    }

    pub(crate) fn end(&mut self, task: usize) {
        self.tasks[task].has_ended = true;
        self.does(task, "ends", None);
    }

    /// The running task suspends at the checkpoint at `site`.
    pub(crate) fn suspend_at(&mut self, task: usize, site: Site) {
        let line = &mut self.tasks[task].line;
        *line = of_user(site).or(*line);
    }

    /// The running task drops the future that was marked at `site`, where that has just suspended.
    #[cfg(feature = "testing")]
    pub(crate) fn drop_marked(&mut self, task: usize, site: Site) {
        let Character { wait, line, .. } = &mut self.tasks[task];
        let line = wait.take().and_then(|Wait(_, site)| site).or(line.take());
        self.does(task, "reaches an await", line);
        self.does(task, "is cancelled there by `cancel_anywhere`", Some(site));
    }

    pub(crate) fn hear(&mut self, task: usize, step: Step<'_>) {
        match step {
            Step::Wait(what) => self.wait(task, what, None),
            Step::At(site) => self.tasks[task].line = Some(site),
            // A panic always cancels its finish.
            Step::Cancel if self.has_just_done(task, PANICS) => {}
            Step::Cancel => self.does(task, "cancels", None),
            Step::Struck => self.does(task, "is struck by a cancellation", None),
            Step::Panic(_) => self.does(task, PANICS, None),
            _ => {}
        }
    }

    pub(crate) fn notice(&mut self, task: usize, event: Event<'_>) {
        match event {
            Event::Wait { on: Awaited::Cancellation, .. } => {}
            Event::Wait { on, site, .. } => self.wait(task, describe(on), of_user(site)),
            Event::Release(_, SyncKind::Promise) => self.does(task, "settles a promise", None),
            Event::Call { how: Start::Iteration, site } if !self.has_just_done(task, ITERATES) => {
                // The tasks of a loop are started inside this crate.
                let started_at = &mut self.tasks[task].started_at;
                *started_at = of_user(started_at).unwrap_or(site);
                self.does(task, ITERATES, Some(site));
            }
            Event::Lock { sync_kind: SyncKind::Isolation, .. } => {
                // A section has several locks, and only the first finds its line.
                if let Some(line) = self.tasks[task].line.take() {
                    self.does(task, "runs the section", Some(line));
                }
            }
            _ => {}
        }
    }

    fn wait(&mut self, task: usize, what: &'static str, site: Option<Site>) {
        let character = &mut self.tasks[task];
        character.wait = Some(Wait(what, site.or(character.line)));
    }

    fn wait_of(&self, task: usize) -> Wait {
        self.tasks[task].wait.unwrap_or(Wait(OUTSIDE, None))
    }

    /// Whether a future of ours has left the task's waker somewhere in its latest turn.
    #[allow(dead_code, reason = "only `serrano::model` asks")]
    pub(crate) fn has_waited(&self, task: usize) -> bool {
        self.tasks[task].wait.is_some()
    }

    /// Leaves out whatever follows, which is only the winding down after a failure.
    pub(crate) fn close(&mut self) {
        self.is_closed = true;
    }

    /// Such as "task 2 (started at src/bank.rs:10:5)".
    pub(crate) fn name(&self, task: usize) -> String {
        match of_user(self.tasks[task].started_at) {
            Some(site) if task > 0 => format!("task {task} (started at {site})"),
            _ => short_name(task),
        }
    }

    pub(crate) fn describe_deadlock(&self) -> String {
        let mut report = "deadlock: every task is waiting".to_owned();
        let mut waiters = (0..self.tasks.len()).filter(|&task| !self.tasks[task].has_ended);
        for task in waiters.by_ref().take(MOST_WAITERS) {
            _ = write!(report, "\n  {} {}", self.name(task), Deed::Waits(self.wait_of(task)));
        }
        if let more @ 1.. = waiters.count() {
            _ = write!(report, "\n  and {more} more");
        }
        report
    }
}

/// A line for each stretch in which one task ran.
impl Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.has_lost_deeds { "the end of the schedule:" } else { "the schedule:" })?;
        let (mut introduced, mut last) = (BTreeSet::new(), None);
        for &(task, deed) in &self.deeds {
            if last.replace(task) == Some(task) {
                write!(f, ", {deed}")?;
            } else {
                let name = if introduced.insert(task) { self.name(task) } else { short_name(task) };
                write!(f, "\n  {name} {deed}")?;
            }
        }
        Ok(())
    }
}

impl Display for Deed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let site = match *self {
            Deed::Does(phrase, site) => f.write_str(phrase).map(|()| site),
            Deed::Waits(Wait(what, site)) => write!(f, "waits for {what}").map(|()| site),
        };
        site?.and_then(of_user).map_or(Ok(()), |site| write!(f, " at {site}"))
    }
}

fn short_name(task: usize) -> String {
    if task == 0 { "the root task".to_owned() } else { format!("task {task}") }
}

/// `None` for a line of this crate's or of std's, which would tell the user nothing.
fn of_user(site: Site) -> Option<Site> {
    const OWN_FOLDER: &str = file!().split_at(file!().len() - "story.rs".len()).0;
    (!site.file().starts_with(OWN_FOLDER) && !site.file().contains("/library/core/src/")).then_some(site)
}

fn describe(awaited: Awaited<'_>) -> &'static str {
    match awaited {
        Awaited::Task(_) => "a task's result",
        Awaited::Branch(_) => "a branch of a join",
        Awaited::Finish(_) => "the tasks of a finish",
        Awaited::Release(_, SyncKind::Promise) => "a promise",
        Awaited::Release(_, SyncKind::Phaser) => "a phase",
        Awaited::Mail => "a message",
        _ => "an actor",
    }
}
