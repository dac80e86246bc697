//! The tree of live finishes and tasks, as text.

use super::register::{Id, Live, Register};
use crate::analysis::observer::Observers;
use crate::raw::observe::wakers_if_suspended;
use crate::{Runtime, RuntimeHandle};
use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, Write};

/// Deeper lines give their depth as a number, so that a long chain does not take quadratic room.
const MOST_INDENTS: usize = 32;

impl Register {
    fn state(&self, task: &Live) -> String {
        let is_woken = task.waker.as_ref().is_some_and(|waker| wakers_if_suspended(waker).is_none());
        match self.waits(task) {
            _ if task.turns > 0 => "is running".into(),
            _ if !task.has_started || is_woken => "is queued".into(),
            waits if waits.is_empty() => "is queued, or waits for a foreign future".into(),
            waits if task.is_explained() || task.is_bystander() => format!("waits for {waits}"),
            waits => format!("waits for {waits}, or for a foreign future"),
        }
    }

    pub(super) fn tree(&self) -> String {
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
        let mut text = format!("live tasks: {}\n", self.tasks.len());
        let mut open: Vec<(Id, usize)> = under(None, 0).collect();
        while let Some((id, depth)) = open.pop() {
            text += &"  ".repeat(depth.min(MOST_INDENTS));
            if depth > MOST_INDENTS {
                _ = write!(text, "[{depth}] ");
            }
            _ = match (self.tasks.get(&id), self.finishes.get(&id)) {
                (Some(task), _) => writeln!(text, "{} {}", task.title(task.noun()), self.state(task)),
                (_, Some(job)) if job.owner.is_none() => writeln!(text, "job at {}", job.site),
                (_, Some(finish)) if finish.is_abandoned => {
                    writeln!(text, "dropped finish at {}", finish.site)
                }
                (_, Some(finish)) => writeln!(text, "finish at {}", finish.site),
                (None, None) => Ok(()),
            };
            open.extend(under(Some(id), depth + 1));
        }
        text
    }
}

impl RuntimeHandle {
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
        let observers = self.pool.config.observer.as_deref().and_then(|it| (it as &dyn Any).downcast_ref());
        let text = match observers.and_then(|it: &Observers| it.diagnostics.as_ref()) {
            Some(diagnostics) => diagnostics.office.register.lock().tree(),
            None => "this runtime keeps no track of its tasks; \
                     build it with `diagnostics(true)`, or set SERRANO_DIAGNOSTICS=1\n"
                .into(),
        };
        out.write_all(text.as_bytes())
    }
}

impl Runtime {
    /// Prints the tree of live finishes and tasks on standard error, with what each task waits for. It works from
    /// any thread or task, if [diagnostics](crate::Builder::diagnostics) are on.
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
