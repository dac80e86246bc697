//! The loops and sorts of `serrano::sync`.

mod loops;
mod sort;

pub use loops::{forall, forall_with, map, map_reduce, try_forall, try_map};
pub use sort::{sort, sort_by, sort_by_key, sort_unstable, sort_unstable_by, sort_unstable_by_key};

use crate::scope::sync::join;

/// Moves `work` to a worker if the caller is none, since only a worker can tell how to split it.
#[inline]
#[track_caller]
fn in_pool<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    if crate::worker_index().is_some() { work() } else { join(|| (), work).1 }
}
