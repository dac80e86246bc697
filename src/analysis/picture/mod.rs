//! Pictures of a graph: an HTML report, DOT, and a Chrome trace.

mod curve;
mod dot;
mod fold;
mod html;
mod lanes;
mod text;
mod timeline;
mod trace;

use super::graph::Dag;
use super::log::{NONE, Slice};

/// Written into every format, and raised when one changes in a way that a reader could trip over.
const FORMAT_VERSION: u32 = 1;

impl Dag {
    /// The recorded slices in order of time. With each, whether a worker began it by taking from another: a new
    /// child, or the continuation of a parent that had stepped aside.
    fn slices_with_steals(&self) -> Vec<(Slice, bool)> {
        let mut slices: Vec<(Slice, bool)> = self.slices.iter().map(|&slice| (slice, false)).collect();
        // Each worker's are in order already, so this only merges them.
        slices.sort_by_key(|(slice, _)| slice.start);
        let mut has_forked = vec![false; self.steps.len()];
        let parents = self.tasks.iter().map(|task| self.step(task.first).after).filter(|&step| step != NONE);
        parents.for_each(|step| has_forked[step as usize] = true);
        // Who ran each step last.
        let mut workers = vec![None; self.steps.len()];
        for (slice, is_stolen) in &mut slices {
            let after = self.step(slice.step).after;
            if after != NONE && has_forked[after as usize] {
                let before = workers[slice.step as usize].or(workers[after as usize]);
                *is_stolen = before
                    .is_some_and(|before| before != NONE && slice.worker != NONE && before != slice.worker);
            }
            workers[slice.step as usize] = Some(slice.worker);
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
