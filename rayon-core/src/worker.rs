//! What a thread can ask about itself, and the yields.

use crate::support;

/// What came of [`yield_now`] or [`yield_local`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yield {
    /// It ran a closure.
    Executed,
    /// It found none.
    Idle,
}

impl Yield {
    fn of(has_run: bool) -> Yield {
        if has_run { Yield::Executed } else { Yield::Idle }
    }
}

/// The most threads that a pool can have. A request for more gets this many.
pub fn max_num_threads() -> usize {
    support::MAX_WORKERS
}

/// How many workers the current pool has. Outside any pool this starts the global one.
#[inline]
pub fn current_num_threads() -> usize {
    support::workers()
}

/// This thread's number in its pool, below [`current_num_threads`]. `None` if it is not a worker.
#[inline]
pub fn current_thread_index() -> Option<usize> {
    support::worker_index()
}

/// Whether this worker has work in its own queues, which others may be taking meanwhile. `None` if the thread is
/// not a worker.
#[inline]
pub fn current_thread_has_pending_tasks() -> Option<bool> {
    support::has_queued()
}

/// Runs one closure that is queued anywhere in this worker's pool. `None` if the thread is not a worker.
///
/// Unlike a wait, it may run a closure that has nothing to do with the caller, so hold no lock across it. It polls
/// no async task, and does not yield to the operating system.
pub fn yield_now() -> Option<Yield> {
    support::run_queued(true).map(Yield::of)
}

/// Like [`yield_now`], but takes nothing from other workers.
pub fn yield_local() -> Option<Yield> {
    support::run_queued(false).map(Yield::of)
}
