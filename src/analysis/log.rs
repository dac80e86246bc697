//! The event log: what a recording writes down, and all that the analyses may look at.
//!
//! A step gets a number as it begins, from a block that its worker has reserved, so the numbers have gaps and no
//! order. An edge is written when its target begins. A task or a finish has the number of its first step.

use super::EdgeKind;
use crate::raw::Start;
use crate::raw::observe::Site;

/// In place of the number of a step, task or finish.
pub(super) const NONE: u32 = u32::MAX;

#[derive(Clone, Default)]
pub(super) struct Log {
    pub(super) steps: Vec<Began>,
    pub(super) tasks: Vec<Started>,
    pub(super) finishes: Vec<Opened>,
    /// The steps that begin isolated sections, with their lines.
    pub(super) sections: Vec<(u32, Site)>,
    pub(super) links: Vec<Link>,
    pub(super) slices: Vec<Slice>,
    pub(super) charges: Vec<Charge>,
    pub(super) runs: Vec<Run>,
    /// The numbers of the cells that some run writes, perhaps many times over.
    pub(super) written: Vec<u64>,
    pub(super) deliveries: Vec<Delivery>,
    pub(super) names: Vec<Name>,
    /// By number. Only a whole log has them.
    pub(super) lock_sets: Vec<LockSet>,
    /// The text of the names, and the lock sets.
    pub(super) bytes_elsewhere: usize,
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

#[derive(Clone)]
pub(super) struct Started {
    pub(super) task: u32,
    pub(super) how: Start,
    /// Whether serrano started it, so that `site` is only the line that led to it.
    pub(super) is_internal: bool,
    pub(super) site: Site,
}

#[derive(Clone)]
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
#[derive(Clone)]
pub(super) struct Charge {
    pub(super) step: u32,
    pub(super) site: Site,
    pub(super) units: u64,
}

/// Accesses by one step, from one line, to evenly spaced rows of evenly spaced elements of one tracked value.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) step: u32,
    /// Which of the recording's lock sets was held. The empty one is 0.
    pub(super) locks: u32,
    pub(super) cell: CellId,
    pub(super) site: Site,
    pub(super) is_write: bool,
    /// The ends of the lowest row.
    pub(super) first: usize,
    pub(super) last: usize,
    /// At least 1.
    pub(super) stride: usize,
    pub(super) rows: u16,
    /// From one row to the next. At least 1, and rows may overlap or interleave.
    pub(super) pitch: u32,
}

impl Run {
    /// The highest element of the highest row.
    pub(super) fn highest(&self) -> usize {
        self.last + usize::from(self.rows - 1) * self.pitch as usize
    }

    /// Takes in `row`, a run of one row from the same line, if that repeats or continues the pattern.
    pub(super) fn absorb(&mut self, row: &Run) -> bool {
        if (row.last - row.first, row.stride) != (self.last - self.first, self.stride) {
            return false;
        }
        if row.last == self.last || row.last == self.highest() {
            return true;
        }
        let is_lower = row.last < self.last;
        let gap = if is_lower { self.last - row.last } else { row.last.saturating_sub(self.highest()) };
        let pitch = u32::try_from(gap).ok().filter(|&gap| self.rows == 1 || gap == self.pitch);
        let (Some(pitch), Some(rows)) = (pitch, self.rows.checked_add(1)) else { return false };
        (self.rows, self.pitch) = (rows, pitch);
        if is_lower {
            (self.first, self.last) = (row.first, row.last);
        }
        true
    }
}

/// Names a `Tracked` or a `TrackedSlice`.
#[derive(Clone, Copy)]
pub(super) struct CellId {
    /// Never reused, and odd for a slice.
    pub(super) number: u64,
    pub(super) made_at: Site,
}

impl CellId {
    pub(super) fn is_slice(self) -> bool {
        self.number % 2 == 1
    }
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

#[derive(Clone)]
pub(super) struct Name {
    pub(super) step: u32,
    pub(super) is_for_task: bool,
    /// When it was given.
    pub(super) time: u64,
    pub(super) text: String,
}

impl Log {
    #[inline]
    pub(super) fn add_run(&mut self, run: Run) {
        if run.is_write && self.written.last() != Some(&run.cell.number) {
            self.written.push(run.cell.number);
        }
        self.runs.push(run);
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.steps[..])
            + size_of_val(&self.tasks[..])
            + size_of_val(&self.finishes[..])
            + size_of_val(&self.sections[..])
            + size_of_val(&self.links[..])
            + size_of_val(&self.slices[..])
            + size_of_val(&self.charges[..])
            + size_of_val(&self.runs[..])
            + size_of_val(&self.written[..])
            + size_of_val(&self.deliveries[..])
            + size_of_val(&self.names[..])
            + self.bytes_elsewhere
    }

    /// The order of the parts is not kept, so that only the shorter is copied.
    pub(super) fn append(&mut self, other: Log) {
        fn join<T>(all: &mut Vec<T>, mut more: Vec<T>) {
            if all.len() < more.len() {
                std::mem::swap(all, &mut more);
            }
            all.append(&mut more);
        }
        join(&mut self.steps, other.steps);
        join(&mut self.tasks, other.tasks);
        join(&mut self.finishes, other.finishes);
        join(&mut self.sections, other.sections);
        join(&mut self.links, other.links);
        join(&mut self.slices, other.slices);
        join(&mut self.charges, other.charges);
        join(&mut self.runs, other.runs);
        join(&mut self.written, other.written);
        join(&mut self.deliveries, other.deliveries);
        join(&mut self.names, other.names);
        self.bytes_elsewhere += other.bytes_elsewhere;
    }
}
