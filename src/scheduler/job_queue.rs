//! A queue that a place's workers share, in which one job's flood of tasks does not hold up another's.
//!
//! It is first in, first out, and takes no lock. While several jobs are live, a worker *sorts* it at each tick: what
//! has arrived moves to a list for each job, and those lists are served in turn. So a task is sorted at most once,
//! and only if it was still waiting at a tick.
//!
//! Model: `sorting_against_going_to_sleep`.

use super::fairness::RoundRobin;
use crate::primitives::Mutex;
use crate::primitives::atomic::{AtomicUsize, Ordering::Relaxed};
use crate::primitives::queue::SharedQueue;
use crate::raw::{JobId, Runnable};

pub(super) struct JobQueue {
    arrivals: SharedQueue<Runnable>,
    /// These came before any of the arrivals.
    sorted: Mutex<RoundRobin<JobId, Runnable>>,
    /// The length of `sorted`, to be read without the lock.
    sorted_len: AtomicUsize,
}

impl JobQueue {
    pub(super) fn new() -> JobQueue {
        JobQueue { arrivals: SharedQueue::new(), sorted: Mutex::default(), sorted_len: AtomicUsize::new(0) }
    }

    pub(super) fn push(&self, task: Runnable) {
        self.arrivals.push(task);
    }

    #[inline(always)]
    pub(super) fn pop(&self) -> Option<Runnable> {
        let sorted = if self.sorted_len.load(Relaxed) > 0 { self.pop_sorted(None) } else { None };
        sorted.or_else(|| self.arrivals.pop())
    }

    /// Takes a sorted task, of the job whose turn it is. It passes over the job `except`.
    #[cold]
    pub(super) fn pop_sorted(&self, except: Option<JobId>) -> Option<Runnable> {
        let mut sorted = self.sorted.lock();
        let task = sorted.pop(except);
        self.sorted_len.store(sorted.len(), Relaxed);
        task
    }

    pub(super) fn len(&self) -> usize {
        self.arrivals.len() + self.sorted_len.load(Relaxed)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.arrivals.is_empty() && self.sorted_len.load(Relaxed) == 0
    }

    /// Says whether it moved anything. Others may miss those tasks meanwhile, so the caller must then wake an idle
    /// worker as it would after a push.
    #[must_use]
    pub(super) fn sort(&self) -> bool {
        let count = self.arrivals.len();
        if count == 0 {
            return false;
        }
        let mut sorted = self.sorted.lock();
        (0..count).map_while(|_| self.arrivals.pop()).for_each(|task| sorted.push(task.job(), task));
        self.sorted_len.store(sorted.len(), Relaxed);
        true
    }
}
