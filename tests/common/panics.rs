//! Raising and catching panics.

use futures::FutureExt;
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// Panics without the report and the backtrace, which are slow where a test fails thousands of tasks.
pub fn fail(message: &'static str) {
    resume_unwind(Box::new(message))
}

/// The message of the panic that `action` must raise.
#[track_caller]
pub fn panic_message<T>(action: impl FnOnce() -> T) -> String {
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
