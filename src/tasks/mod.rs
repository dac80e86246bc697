//! Finishes, the ways to start a task in one, and the ways to get its results and errors.

mod accumulator;
mod cancellable;
mod current;
mod cx;
mod failures;
mod finish;
mod fork;
mod handle;
mod join;
mod lend;
mod limit;
mod partials;
mod recurse;
mod run;
mod search;
mod seq;
mod stream;
pub(crate) mod task_local;
mod try_finish;
mod yield_now;

pub use accumulator::{Accumulator, finish_max, finish_min, finish_product, finish_reduce, finish_sum};
pub use cancellable::{Canceller, cancellable};
pub use current::{here, is_cancelled, places, worker_index};
pub use cx::{Cx, fork, future, join, lend, spawn, spawn_at};
pub use failures::{Failures, Panic};
pub use finish::{Finish, finish};
pub use fork::Fork;
pub use handle::Handle;
pub use join::Join;
pub use lend::{Lend, Scoped};
pub use limit::{Limit, spawn_limited};
pub use recurse::__recurse;
pub use run::run;
pub use search::{Search, finish_search};
pub use seq::{fork_seq, future_seq, join_seq};
pub use stream::{map_stream, map_stream_unordered};
pub use task_local::TaskLocal;
pub use try_finish::{Errors, try_finish, try_finish_all};
pub use yield_now::yield_now;

use crate::error::Error;
use crate::raw::{self, Failure, Outcome, Stop};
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
pub(crate) fn raise_unless_cancelled(error: &Error, waker: &Waker) {
    if !raw::is_doomed() {
        Failure::raise_consequence(error);
    }
    waker.wake_by_ref();
}
