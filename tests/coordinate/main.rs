//! Phasers, isolation and actors, through the public API alone.

#![forbid(unsafe_code)]

#[path = "../common/mod.rs"]
mod common;

mod actors;
#[cfg(not(miri))]
mod examples;
mod isolation;
mod phaser_extras;
mod phasers;
mod selectors;
mod wakers;

use futures::FutureExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;

/// Whether one poll ends `future`, which is then dropped.
fn passes(future: impl Future) -> bool {
    future.now_or_never().is_some()
}

/// `future` after one poll, which must not have ended it.
#[track_caller]
fn suspended<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(!passes(&mut future), "it should have suspended");
    future
}

/// Checks that `action` panics with a message that names `rule`.
#[track_caller]
fn assert_refused<T>(rule: &str, action: impl FnOnce() -> T) {
    common::skip_if_panics_abort();
    let payload = catch_unwind(AssertUnwindSafe(action)).err().expect("there should have been a panic");
    let literal = payload.downcast_ref::<&str>().copied();
    let message = literal.or(payload.downcast_ref::<String>().map(String::as_str)).unwrap();
    assert!(message.contains(rule), "{message:?} does not say {rule:?}");
}
