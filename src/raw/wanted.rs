//! For a long poll on a worker: whether it should end, and how its task then gets back in line.

use super::task::is_already_woken;
use super::worker::{Current, note_yield};
use std::task::Waker;

/// Whether the task of `waker` has been woken during this poll, or other work is waiting for its worker.
pub(crate) fn is_worker_wanted(waker: &Waker) -> bool {
    let Some(worker) = Current::get().worker() else { return false };
    let (scheduler, place) = (worker.scheduler(), worker.place());
    is_already_woken(waker)
        || worker.remote.has_tasks()
        || scheduler.has_shared_tasks(place)
        || !scheduler.posted(place).is_empty()
}

/// Wakes the running task so that it goes behind the others, unless it has something of its own to see to.
pub(crate) fn wake_behind_others(waker: &Waker) {
    if !is_already_woken(waker) {
        note_yield();
    }
    waker.wake_by_ref();
}
