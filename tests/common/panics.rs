//! Raising and catching panics.

use futures::FutureExt;
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// Ends a test that is about to raise a panic on purpose, where that would abort. Each test then has a process of its
/// own, and this is the status by which one tells the harness that it has not failed.
pub fn skip_if_panics_abort() {
    if cfg!(panic = "abort") {
        std::process::exit(50);
    }
}

/// Panics without the report and the backtrace, which are slow where a test fails thousands of tasks.
pub fn fail(message: &'static str) {
    skip_if_panics_abort();
    resume_unwind(Box::new(message))
}

/// The message of the panic that `action` must raise.
#[track_caller]
pub fn panic_message<T>(action: impl FnOnce() -> T) -> String {
    skip_if_panics_abort();
    message(catch_unwind(AssertUnwindSafe(action)).err().expect("there should have been a panic"))
}

/// The output of `future`, or the message of its panic.
pub fn caught<F: Future>(future: F) -> impl Future<Output = Result<F::Output, String>> {
    AssertUnwindSafe(future).catch_unwind().map(|outcome| outcome.map_err(message))
}

fn message(payload: Box<dyn Any + Send>) -> String {
    let literal = payload.downcast_ref::<&str>().map(ToString::to_string);
    let error = payload.downcast_ref::<serrano::Error>().map(ToString::to_string);
    literal.or(error).or(payload.downcast_ref().cloned()).unwrap_or("a payload that is not text".into())
}
