//! The live finishes and tasks, as a value and as a tree of text.

use super::register::{Id, Live, Register};
use super::words::{Title, place, shown};
use crate::analysis::observer::Observers;
use crate::{Runtime, RuntimeHandle};
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};
use std::panic::Location;
use std::time::Duration;

/// Deeper lines give their depth as a number, so that a long chain does not take quadratic room.
const MOST_INDENTS: usize = 32;

/// A runtime's live tasks at one instant, from [`RuntimeHandle::snapshot`]. It displays as the tree that
/// [`Runtime::dump`] prints.
#[derive(Clone, Debug)]
pub struct Dump {
    tasks: Vec<LiveTask>,
    /// The lines of the tree, each with its depth.
    rows: Vec<(usize, Row)>,
}

#[derive(Clone, Debug)]
enum Row {
    /// An index into the tasks.
    Task(usize),
    Finish(String),
}

/// One task of a [`Dump`] or a [`Stall`](super::Stall). It may also be a branch, a closure of a `sync` call, or code
/// outside the runtime that has called in.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LiveTask {
    /// Where it was started, or for one that serrano started the nearest line that led to it, if any is known.
    pub line: Option<&'static Location<'static>>,
    /// For a task that rayon started from a line of its own: the function whose closure it runs, or else what it is.
    pub function: Option<String>,
    /// What it was [`named`](crate::named()), or passed to [`label`](crate::analysis::label).
    pub label: Option<String>,
    /// What it is doing.
    pub activity: Activity,
    /// For how long it has been doing that. It is counted in steps of about 0.1 s, and rounded down.
    pub duration: Duration,
    noun: &'static str,
    /// The line of the iteration or handler that it is running.
    part: Option<&'static Location<'static>>,
}

/// What a [`LiveTask`] is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// It is ready, and waits for a worker.
    Queued,
    /// A thread is in its code, and may be blocked there.
    #[non_exhaustive]
    Running {
        /// The thread's name, or its id if it has none.
        thread: String,
        /// The thread's [index](crate::worker_index), if it is a worker.
        worker: Option<usize>,
    },
    /// It is in a call that runs its children on its own thread, or holds that thread until they have ended.
    Calling,
    /// It waits for something of serrano's.
    #[non_exhaustive]
    Waiting {
        /// What that is, in words that may change.
        on: String,
    },
    /// It last stopped at a future that serrano does not know, such as a timer or a socket, or at a yield. It may have
    /// been woken since.
    Foreign,
}

impl Dump {
    /// Every live task, in the order of the tree.
    pub fn tasks(&self) -> &[LiveTask] {
        &self.tasks
    }
}

impl LiveTask {
    pub(super) fn title(&self) -> Title<'_> {
        Title { noun: self.noun, label: &self.label, line: self.line, function: self.function.as_deref() }
    }

    /// Empty unless it is running.
    pub(super) fn thread(&self) -> String {
        match &self.activity {
            Activity::Running { thread, worker: Some(index) } => {
                format!("worker {index} (thread {thread:?})")
            }
            Activity::Running { thread, worker: None } => format!("thread {thread:?}"),
            _ => String::new(),
        }
    }

    pub(super) fn part(&self) -> String {
        let part = self.part.and_then(shown).filter(|&part| Some(part) != self.line);
        part.map_or(String::new(), |part| format!(", in the code at {part}"))
    }
}

impl fmt::Display for LiveTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.title())?;
        match &self.activity {
            Activity::Queued => f.write_str("is queued"),
            Activity::Running { .. } => write!(f, "is running on {}{}", self.thread(), self.part()),
            Activity::Calling => f.write_str("is running its children, or holds its thread for them"),
            Activity::Waiting { on } => write!(f, "waits for {on}"),
            Activity::Foreign => f.write_str("is queued, or waits for a foreign future"),
        }?;
        write!(f, " [{:.1} s]", self.duration.as_secs_f64())
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "live tasks: {}", self.tasks.len())?;
        for (depth, row) in &self.rows {
            f.write_str(&"  ".repeat(MOST_INDENTS.min(*depth)))?;
            if *depth > MOST_INDENTS {
                write!(f, "[{depth}] ")?;
            }
            match row {
                Row::Task(index) => writeln!(f, "{}", self.tasks[*index])?,
                Row::Finish(text) => writeln!(f, "{text}")?,
            }
        }
        Ok(())
    }
}

impl Register {
    pub(super) fn live_task(&self, id: Id, task: &Live) -> LiveTask {
        let stint = task.with_stint(id, |stint| (stint.worker, stint.part, stint.stopwatch));
        let activity = match (stint, &task.seat) {
            (Some((worker, ..)), Some(seat)) => Activity::Running { thread: seat.thread.clone(), worker },
            _ if task.turns > 0 => Activity::Calling,
            _ if !task.has_started || task.is_woken() => Activity::Queued,
            _ => match self.describe(task.real_waits().chain(task.lingering.values())) {
                on if on.is_empty() => Activity::Foreign,
                on if task.is_explained() || task.is_bystander() => Activity::Waiting { on },
                on => Activity::Waiting { on: format!("{on}, or for a foreign future") },
            },
        };
        LiveTask {
            line: shown(task.site),
            function: task.function(),
            label: task.label.clone(),
            activity,
            duration: self.read(stint.map_or(task.stopwatch, |(.., stopwatch)| stopwatch)),
            noun: task.noun(),
            part: stint.and_then(|(_, part, _)| part),
        }
    }

    pub(super) fn dump(&self) -> Dump {
        // Tasks and finishes take their ids from one sequence. A job has no parent.
        let mut children: BTreeMap<Option<Id>, Vec<Id>> = BTreeMap::new();
        self.tasks.iter().for_each(|(&id, task)| children.entry(Some(task.home)).or_default().push(id));
        for (&id, finish) in &self.finishes {
            let parent = finish.owner.map(|(owner, outer)| {
                let is_nested =
                    self.finishes.get(&outer).and_then(|outer| outer.owner).is_some_and(|it| it.0 == owner);
                if is_nested || !self.tasks.contains_key(&owner) { outer } else { owner }
            });
            children.entry(parent).or_default().push(id);
        }
        let under =
            |parent, depth| children.get(&parent).into_iter().flatten().rev().map(move |&id| (id, depth));
        let mut dump = Dump { tasks: Vec::new(), rows: Vec::new() };
        let mut open: Vec<(Id, usize)> = under(None, 0).collect();
        while let Some((id, depth)) = open.pop() {
            if let Some(task) = self.tasks.get(&id) {
                dump.rows.push((depth, Row::Task(dump.tasks.len())));
                dump.tasks.push(self.live_task(id, task));
            } else if let Some(finish) = self.finishes.get(&id) {
                let noun = match finish.owner {
                    None => "job",
                    Some(_) if finish.is_abandoned => "dropped finish",
                    Some(_) => "finish",
                };
                dump.rows.push((depth, Row::Finish(format!("{noun}{}", place("at", finish.site)))));
            }
            open.extend(under(Some(id), depth + 1));
        }
        dump
    }
}

impl RuntimeHandle {
    /// The runtime's live tasks, and what each is doing. `None` unless [diagnostics](crate::Builder::diagnostics) are on.
    ///
    /// [`RuntimeHandle::current`] reaches the default pool, and inside a cluster the pool of the caller's rank.
    ///
    /// ```
    /// use serrano::analysis::Activity;
    ///
    /// serrano::Runtime::builder().diagnostics(true).build_global()?;
    /// let dump = serrano::run(async |_| serrano::RuntimeHandle::current().snapshot()).unwrap();
    /// assert!(matches!(dump.tasks()[0].activity, Activity::Running { .. }));
    /// println!("{dump}");
    /// # Ok::<(), serrano::Error>(())
    /// ```
    #[must_use]
    pub fn snapshot(&self) -> Option<Dump> {
        Some(Observers::of(self)?.diagnostics.as_ref()?.0.register.lock().dump())
    }

    /// Writes what [`Runtime::dump`] prints.
    ///
    /// ```
    /// let runtime = serrano::Runtime::builder().diagnostics(true).build()?;
    /// let mut text = Vec::new();
    /// runtime.run(|_| async { runtime.handle().dump_to(&mut text) })?;
    /// assert!(String::from_utf8(text)?.contains("is running"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Those of `out`.
    pub fn dump_to(&self, mut out: impl Write) -> io::Result<()> {
        let text = match self.snapshot() {
            Some(dump) => dump.to_string(),
            None => "this runtime keeps no track of its tasks; \
                     build it with `diagnostics(true)`, or set SERRANO_DIAGNOSTICS=1\n"
                .into(),
        };
        out.write_all(text.as_bytes())
    }
}

impl Runtime {
    /// Prints the tree of live finishes and tasks on standard error, with what each task waits for. It works from
    /// any thread or task, if [diagnostics](crate::Builder::diagnostics) are on. [`RuntimeHandle::snapshot`] gives the
    /// same as a value.
    ///
    /// ```
    /// let runtime = serrano::Runtime::builder().diagnostics(true).build()?;
    /// let _job = runtime.submit(std::future::pending::<()>());
    /// runtime.dump();
    /// # Ok::<(), serrano::Error>(())
    /// ```
    pub fn dump(&self) {
        // There is nowhere else to say that standard error is closed.
        _ = self.handle().dump_to(io::stderr());
    }
}
