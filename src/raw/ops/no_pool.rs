//! The scheduler for a finish that is dropped outside every pool.
//!
//! The destructors of its body may start tasks, so they need a finish around them. That finish is cancelled, and its
//! tasks only have to be destroyed. Starting the default pool for that could fail, in the middle of a destructor.

use crate::primitives::Mutex;
use crate::raw::scope::{EnteredScope, ScopeRef};
use crate::raw::sync::Posted;
use crate::raw::task::{Poller, Runnable};
use crate::raw::worker::Current;
use crate::raw::{Arrival, Scheduler};
use std::sync::Arc;

/// Destroys each task on the thread that started it.
#[derive(Default)]
pub(in crate::raw) struct NoPool {
    /// `Some` while a thread is destroying tasks. Those that their destructors start wait here, so that a chain of
    /// them cannot overflow the stack.
    waiting: Mutex<Option<Vec<Runnable>>>,
    /// Their owners take them all back.
    posted: Posted,
}

impl NoPool {
    pub(in crate::raw) fn scheduler() -> Arc<dyn Scheduler> {
        Arc::new(NoPool::default())
    }
}

impl Scheduler for NoPool {
    fn schedule(&self, task: Runnable, _place: usize, _why: Arrival) {
        let mut waiting = self.waiting.lock();
        if let Some(waiting) = &mut *waiting {
            return waiting.push(task);
        }
        *waiting = Some(Vec::new());
        drop(waiting);
        // The last task may take the last other reference to `self` along.
        let _alive = task.task().scope.region_data().share_scheduler();
        let mut next = Some(task);
        while let Some(task) = next {
            let scope = task.task().scope;
            EnteredScope::during(scope, || {
                scope.cancel();
                // SAFETY: its scope is the current one. That is cancelled, so the task ends without a poll.
                _ = unsafe { task.run(Current::get(), Poller::Anybody) };
            });
            let mut waiting = self.waiting.lock();
            next = waiting.as_mut().and_then(Vec::pop);
            if next.is_none() {
                *waiting = None;
            }
        }
    }

    fn posted(&self, _place: usize) -> &Posted {
        &self.posted
    }

    fn admit(&self, _root: ScopeRef) -> Option<usize> {
        Some(0)
    }

    fn retire(&self, _key: usize) {}

    fn places(&self) -> usize {
        1
    }
}
