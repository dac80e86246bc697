//! Pictures of a graph: an HTML report, DOT, and a Chrome trace.

mod curve;
mod dot;
mod fold;
mod html;
mod lanes;
mod text;
mod timeline;
mod trace;

use super::graph::{Dag, index};
use super::log::{NONE, Slice};
use crate::raw::Start;

/// Written into every format, and raised when one changes in a way that a reader could trip over.
const FORMAT_VERSION: u32 = 1;

impl Dag {
    /// The recorded slices in order of time. With each, whether a worker began it by taking from another: a new
    /// child, or the continuation of a parent that had stepped aside.
    fn slices_with_steals(&self) -> Vec<(Slice, bool)> {
        let mut slices: Vec<(Slice, bool)> = self.slices.iter().map(|&slice| (slice, false)).collect();
        // Each worker's are in order already, so this only merges them.
        slices.sort_by_key(|(slice, _)| slice.start);
        let mut ends = vec![0; self.tasks.len()];
        slices.iter().for_each(|(slice, _)| ends[self.step(slice.step).task as usize] = slice.end);
        // A parent that goes on after its forked child has ended was resumed, not stolen.
        let mut stealable_until = vec![0; self.steps.len()];
        for (task, end) in self.tasks.iter().zip(ends) {
            let Some(parent) = index(self.step(task.first).after) else { continue };
            stealable_until[task.first as usize] = u64::MAX;
            if task.how == Start::Fork {
                stealable_until[self.steps[parent].next as usize] = end;
            }
        }
        // Who ran each step last.
        let mut workers = vec![NONE; self.steps.len()];
        for (slice, is_stolen) in &mut slices {
            let (step, until) = (slice.step as usize, stealable_until[slice.step as usize]);
            let is_child = until == u64::MAX;
            if slice.start < until {
                let before = workers[if is_child { self.steps[step].after as usize } else { step }];
                *is_stolen = before != NONE && slice.worker != NONE && before != slice.worker;
                if is_child || *is_stolen {
                    stealable_until[step] = 0;
                }
            }
            workers[step] = slice.worker;
        }
        slices
    }

    /// What to call a step: its name, its task's label, or else its task's line.
    fn caption(&self, step: u32) -> String {
        match (self.name_of(step), self.task_of(step)) {
            (Some(name), _) => name.into(),
            (None, Some(task)) => text::short_line(task.site),
            (None, None) => "junction".into(),
        }
    }
}
