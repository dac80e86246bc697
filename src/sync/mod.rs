//! Parallelism for synchronous code: plain closures that borrow anything.
//!
//! These calls **hold their thread** until their work is done. They work from any thread, inside a task, nested,
//! and on one worker. Inside a runtime they use its workers, and elsewhere the default pool's.
//!
//! While one waits it may run its own descendants, but never an unrelated task, and it never needs a free worker.
//! So a std mutex may be held across the call. In return, nothing interrupts or cancels it: a task that is inside
//! one is a single long leaf, which can ask [`is_cancelled`](crate::is_cancelled).

mod fork_join;
mod loops;
pub(crate) mod sort;

pub use fork_join::{Scope, join, scope};
pub use loops::{forall, forall_with, map, map_reduce, try_forall, try_map};
pub use sort::{sort, sort_by, sort_by_key, sort_unstable, sort_unstable_by, sort_unstable_by_key};

/// Moves `work` to a worker if the caller is none, since only a worker can tell how to split it.
#[inline]
fn in_pool<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    if crate::raw::worker_index().is_some() { work() } else { join(|| (), work).1 }
}
