//! Questions about the running task.

use crate::primitives::explorer;
use crate::raw;
use crate::runtime::RuntimeHandle;

/// Whether the running task has been cancelled, and will be destroyed when it next suspends.
///
/// Long synchronous code can check it to stop early; it costs a few loads. It sees the cancellation of any
/// enclosing finish at once, and that of a join as soon as a worker has destroyed the branches in between.
/// Outside any finish it is false.
///
/// ```
/// serrano::run(|_| {
///     serrano::cancellable(async |search| {
///         search.cancel();
///         assert!(serrano::is_cancelled());
///     })
/// });
/// ```
#[inline]
pub fn is_cancelled() -> bool {
    raw::is_cancelled()
}

/// The index of the worker that is running the caller, below [`Runtime::workers`](crate::Runtime::workers).
///
/// A task may move to another worker at any `.await`. It is `None` on any other thread, and on a thread that a
/// task of a blocking runtime has kept while it waited.
#[doc(alias = "current_thread_index")]
#[inline]
pub fn worker_index() -> Option<usize> {
    if explorer::is_exploring() {
        return Some(explorer::turn().worker % RuntimeHandle::current().workers());
    }
    raw::worker_index()
}

/// The [place](crate::Builder::places) of the running task, from 0. Outside a runtime it is 0.
pub fn here() -> usize {
    raw::current_place()
}

/// How many [places](crate::Builder::places) the enclosing finish's runtime has. Outside any finish it is 1.
pub fn places() -> usize {
    raw::place_count().unwrap_or(1)
}
