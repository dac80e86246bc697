//! The public core: finishes, the ways to start a task, and the ways to wait for a value.

mod call;
mod cancellable;
mod cx;
mod finish;
mod fork;
mod free;
mod handle;
mod join;
mod lend;
mod promise;
mod seq;
mod shared;
pub(crate) mod sync;
mod waiters;
mod yielding;

pub use call::__recurse;
pub use cancellable::{Canceller, cancellable};
pub use cx::Cx;
pub use finish::{Finish, finish};
pub use fork::Fork;
pub use free::*;
pub use handle::Handle;
pub use join::Join;
pub use lend::{Lend, Scoped};
pub use promise::{Promise, promise};
pub(crate) use shared::Settled;
pub use shared::Shared;
pub use yielding::yield_now;

use crate::error::Error;
use crate::task::{self, Failure, Outcome, Stop};
use std::task::{Poll, Waker};

/// Gives an `.await` its value, or raises what stopped the work.
#[inline(always)]
#[track_caller]
fn conclude<T>(outcome: Outcome<T>, waker: &Waker) -> Poll<T> {
    match outcome {
        Ok(value) => Poll::Ready(value),
        Err(stop) => {
            raise(stop, waker);
            Poll::Pending
        }
    }
}

/// Returns only if the caller is about to be destroyed.
#[cold]
#[inline(never)]
#[track_caller]
fn raise(stop: Stop, waker: &Waker) {
    match stop {
        Stop::Failed(failure) => failure.raise(),
        Stop::Cancelled => raise_unless_cancelled(&Error::cancelled(), waker),
    }
}

/// A caller that is itself cancelled is not told: it suspends and is destroyed, with no panic. That keeps a
/// timeout quiet, and keeps it working under `panic = "abort"`.
#[cold]
#[track_caller]
fn raise_unless_cancelled(error: &Error, waker: &Waker) {
    if !task::is_doomed() {
        Failure::raise_consequence(error);
    }
    waker.wake_by_ref();
}
