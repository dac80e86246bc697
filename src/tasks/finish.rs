//! `finish`.

use super::conclude;
use crate::raw::RawFinish;
use crate::runtime::Global;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// Ends when `body` and every task started under it have, and gives the body's value.
///
/// Waiting suspends the calling task, never its thread. The body is polled in place, so it may borrow anything
/// and need not be `Send`. It works from any executor: outside a runtime, its tasks go to the default pool.
///
/// ```
/// let mut rows = vec![vec![2.0, 6.0], vec![1.0, 3.0]];
/// let borrowed = &mut rows;
/// serrano::run(async |cx| {
///     serrano::finish(async {
///         for row in borrowed {
///             cx.spawn(async move {
///                 let sum: f64 = row.iter().sum();
///                 row.iter_mut().for_each(|x| *x /= sum);
///             });
///         }
///     })
///     .await;
/// });
/// assert_eq!(rows, [[0.25, 0.75], [0.25, 0.75]]);
/// ```
///
/// # Cancel safety
/// Dropping it drops the body, cancels every task under it at any depth, and returns at once. The enclosing
/// finish waits until those tasks are gone. [`cancellable`](crate::cancellable) cancels and waits.
///
/// # Panics
/// A panic in the body or in a task cancels the rest. The one that began first is raised at the `.await`, once
/// all have stopped.
#[doc(alias = "scope", alias = "JoinSet", alias = "nursery", alias = "TaskTracker")]
#[inline(always)]
#[track_caller]
pub fn finish<F: Future>(body: F) -> Finish<F> {
    Finish { raw: RawFinish::new(body) }
}

pin_project_lite::pin_project! {
    /// The future of [`finish`].
    #[must_use = "a finish does nothing until it is awaited"]
    pub struct Finish<F: Future> {
        #[pin]
        raw: RawFinish<F, Global>,
    }
}

impl<F: Future> Future for Finish<F> {
    type Output = F::Output;

    #[inline(always)]
    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        conclude(ready!(self.project().raw.poll(cx)), cx.waker())
    }
}

impl<F: Future> fmt::Debug for Finish<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Finish").finish_non_exhaustive()
    }
}
