//! The event log: what a recording writes down, and all that the analyses may look at.
//!
//! Steps are numbered as they begin, and an edge is written when its target begins, so edges run from lower
//! numbers to higher. A task or a finish has the number of its first step.

use super::EdgeKind;
use crate::task::Start;
use crate::task::observe::Site;

/// In place of the number of a step, task or finish.
pub(super) const NONE: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Log {
    pub(super) steps: Vec<Began>,
    pub(super) tasks: Vec<Started>,
    pub(super) finishes: Vec<Opened>,
    pub(super) links: Vec<Link>,
    pub(super) slices: Vec<Slice>,
    pub(super) charges: Vec<Charge>,
    pub(super) runs: Vec<Run>,
    pub(super) deliveries: Vec<Delivery>,
    pub(super) names: Vec<Name>,
    pub(super) bytes_of_names: usize,
}

/// A step. One without a task is a junction, which saves an edge from each of many steps to each of many others.
#[derive(Clone, Copy)]
pub(super) struct Began {
    pub(super) step: u32,
    pub(super) task: u32,
    /// The innermost finish, if its own task opened it.
    pub(super) finish: u32,
    /// The step before it in its task, or for a first step the one that started the task.
    pub(super) after: u32,
}

pub(super) struct Started {
    pub(super) task: u32,
    pub(super) how: Start,
    pub(super) site: Site,
}

pub(super) struct Opened {
    pub(super) finish: u32,
    pub(super) site: Site,
}

/// An edge other than those that `Began::after` implies.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) from: u32,
    pub(super) to: u32,
    pub(super) kind: EdgeKind,
}

/// A stretch of one step on one thread, in nanoseconds since the recording began.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub(super) step: u32,
    /// `NONE` on a thread that is no worker.
    pub(super) worker: u32,
    pub(super) start: u64,
    pub(super) end: u64,
}

/// The calls of `work` that one step made from one line.
pub(super) struct Charge {
    pub(super) step: u32,
    pub(super) site: Site,
    pub(super) units: u64,
}

/// Accesses by one step, from one line, to evenly spaced elements of one tracked value.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) step: u32,
    /// Which of the recording's lock sets was held. The empty one is 0.
    pub(super) locks: u32,
    pub(super) cell: CellId,
    pub(super) site: Site,
    pub(super) is_write: bool,
    pub(super) first: usize,
    pub(super) last: usize,
    /// At least 1.
    pub(super) stride: usize,
}

/// Names a `Tracked` or a `TrackedSlice`.
#[derive(Clone, Copy)]
pub(super) struct CellId {
    /// Never 0 and never reused. It is a multiple of 4, plus 2 for a slice.
    pub(super) number: u64,
    pub(super) made_at: Site,
}

/// A lock's number, and whether it is held exclusively. Sorted by number.
pub(super) type LockSet = Vec<(u32, bool)>;

/// An actor has taken a message.
#[derive(Clone, Copy)]
pub(super) struct Delivery {
    /// The step at which the handler has it.
    pub(super) step: u32,
    /// The step that ended by sending it.
    pub(super) sent: u32,
    /// The number of the actor's lock.
    pub(super) actor: u32,
    pub(super) mailbox: u32,
}

pub(super) struct Name {
    pub(super) step: u32,
    pub(super) is_for_task: bool,
    pub(super) text: String,
}

impl Log {
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.steps[..])
            + size_of_val(&self.tasks[..])
            + size_of_val(&self.finishes[..])
            + size_of_val(&self.links[..])
            + size_of_val(&self.slices[..])
            + size_of_val(&self.charges[..])
            + size_of_val(&self.runs[..])
            + size_of_val(&self.deliveries[..])
            + size_of_val(&self.names[..])
            + self.bytes_of_names
    }

    pub(super) fn append(&mut self, other: Log) {
        fn join<T>(all: &mut Vec<T>, mut more: Vec<T>) {
            if all.is_empty() { *all = more } else { all.append(&mut more) }
        }
        join(&mut self.steps, other.steps);
        join(&mut self.tasks, other.tasks);
        join(&mut self.finishes, other.finishes);
        join(&mut self.links, other.links);
        join(&mut self.slices, other.slices);
        join(&mut self.charges, other.charges);
        join(&mut self.runs, other.runs);
        join(&mut self.deliveries, other.deliveries);
        join(&mut self.names, other.names);
        self.bytes_of_names += other.bytes_of_names;
    }
}
