//! `serrano::model` finds each seeded fault, and passes each corrected program.
#![cfg(any(loom, serrano_loom))]

mod differential;
mod faults;
mod limits;
mod orderings;
mod random;
mod reports;
mod schedules;

use serrano::loom::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

const RACE: &str = "Causality violation";

/// A count in plain memory, which only tasks that are ordered may share.
#[derive(Clone, Default)]
struct Plain(Arc<Unsynchronised>);

#[derive(Default)]
struct Unsynchronised(Cell<usize>);

// SAFETY: loom runs one thread at a time, and reports an access that could have raced.
unsafe impl Sync for Unsynchronised {}

impl Plain {
    fn bump(&self) {
        self.0.0.set(self.get() + 1);
    }

    fn get(&self) -> usize {
        self.0.0.get()
    }

    /// A task that bumps it.
    fn bumping(&self) -> impl Future<Output = ()> + Send + use<> {
        let this = self.clone();
        async move { this.bump() }
    }
}

/// Asserts that the model fails, with `finding` in its message.
#[track_caller]
fn finds<F>(finding: &str, program: impl Fn() -> F + Send + Sync + 'static)
where
    F: Future<Output = ()> + Send + 'static,
{
    let failure = catch_unwind(AssertUnwindSafe(|| serrano::model(program))).expect_err("the model passed");
    let message = failure.downcast_ref::<String>().unwrap();
    assert!(message.contains(finding), "expected {finding:?}, but found: {message}");
}
