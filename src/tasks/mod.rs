//! Starting tasks, and waiting for them.
//!
//! Every task belongs to a *finish*, which ends once all its tasks, and all that they started, have ended. Enter one
//! with [`run`](fn@run) from plain code, or with [`finish`](fn@finish) from async code.
//!
//! | To | Use |
//! |---|---|
//! | start a task, and go on at once | [`spawn`], [`spawn_at`] |
//! | start many small tasks, which the caller may run itself | [`fork`](fn@fork) |
//! | start a task, and await its value later | [`future`], which gives a [`Handle`] |
//! | get two values, perhaps in parallel | [`join`](fn@join), [`try_join`](fn@try_join) |
//! | lend data to tasks | [`Cx`], [`lend`](fn@lend) |
//! | cancel tasks | [`cancellable`](fn@cancellable), [`is_cancelled`] |
//! | bound the work in flight | [`spawn_limited`], [`map_async`](fn@map_async), [`map_stream`] |
//! | pass a value down to every task | [`TaskLocal`] |
//! | name a task, for reports of hangs | [`named`](fn@named) |
//! | let other tasks run | [`yield_now`](fn@yield_now), [`checkpoint`] |
//!
//! A function that starts a task takes a `'static` future. The method of [`Cx`] with the same name takes one that
//! borrows.

pub(crate) mod accumulator;
mod cancellable;
mod current;
mod cx;
pub(crate) mod failures;
mod finish;
mod fork;
mod handle;
mod join;
mod lend;
mod limit;
mod map_async;
mod named;
pub(crate) mod off_stack;
mod partials;
mod recurse;
mod run;
pub(crate) mod search;
mod seq;
mod stream;
pub(crate) mod task_local;
pub(crate) mod try_finish;
mod try_join;
mod yield_now;

pub use cancellable::{Canceller, cancellable};
pub use current::{here, is_cancelled, places, worker_index};
pub use cx::{Cx, fork, future, join, lend, spawn, spawn_at};
pub use finish::{Finish, finish};
pub use fork::Fork;
pub use handle::Handle;
pub use join::Join;
pub use lend::{Lend, Scoped};
pub use limit::{Limit, spawn_limited};
pub use map_async::{map_async, try_map_async};
pub use named::named;
pub use recurse::{__Staged, __recurse};
pub use run::run;
pub use seq::{fork_seq, future_seq, join_seq};
pub use stream::{map_stream, map_stream_unordered};
pub use task_local::TaskLocal;
pub use try_join::try_join;
pub use yield_now::{checkpoint, yield_now};

pub(crate) use failures::{Failures, Panic};
pub(crate) use search::{Search, finish_search};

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

/// If this returns, the caller must return `Pending`, and is about to be destroyed.
#[cold]
#[inline(never)]
#[track_caller]
fn raise(stop: Stop, waker: &Waker) {
    match stop {
        Stop::Failed(failure) => failure.raise_in_poll(waker),
        Stop::Cancelled => raise_unless_cancelled(&Error::cancelled(), waker),
    }
}

/// A caller that is itself cancelled is not told: it suspends and is destroyed, with no panic. That keeps a
/// timeout quiet, and keeps it working under `panic = "abort"`.
#[cold]
#[track_caller]
pub(crate) fn raise_unless_cancelled(error: &Error, waker: &Waker) {
    if raw::is_doomed() { waker.wake_by_ref() } else { Failure::of_await(error).raise_in_poll(waker) }
}

/// A value of the user's that is held across an `.await` which may raise a panic. See [`raw::drop_each`].
struct Held<T>(Option<T>);

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        raw::drop_each(self.0.take());
    }
}
