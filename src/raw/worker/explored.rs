//! Turns under an explorer, whose thread has no worker and serves every pool and place of the program.

use super::current::{Current, EnclosingJoins};
use crate::raw::hooks::Switch;
use crate::raw::scope::ScopePtr;
use crate::raw::task::{AfterPoll, Poller, Runnable};
use crate::raw::{Arrival, PoolId};

impl Runnable {
    /// Gives the task a turn at `place`. It may lie inside the turn of a task that holds its thread, and sees nothing
    /// of that one. With no worker the core runs nothing inline, and hands every task to its scheduler.
    #[allow(dead_code, reason = "only the explorers call it")]
    pub(crate) fn run_explored(self, place: usize) {
        let (current, task, scope) = (Current::get(), self.task(), self.task().scope);
        assert!(current.worker().is_none(), "an explorer's thread has no worker");
        let _aside = current.hook_set.get().map(|_| Switch::to(None));
        as_thread_of(scope, place, || {
            let joins = current.enclosing_joins.replace(EnclosingJoins { task: Some(task), from_depth: 0 });
            let (outer_scope, outer_credits) = (current.scope.replace(Some(scope)), current.credits.take());
            // SAFETY: its scope is the current one, and `Anybody` needs no handle.
            let ran = unsafe { self.run(current, Poller::Anybody) };
            if let AfterPoll::Again(task) = ran {
                scope.region_data().share_scheduler().schedule(task, place, Arrival::Deferred);
            }
            // The release may call a user's waker, which must find neither the task nor any scope (S4).
            current.enclosing_joins.set(EnclosingJoins { task: None, from_depth: 0 });
            current.scope.set(None);
            if let credits @ 1.. = current.credits.take() {
                // SAFETY: the credits are ours. They can be the last only after the opener has left (S2).
                unsafe { scope.release(credits) };
            }
            current.scope.set(outer_scope);
            current.credits.set(outer_credits);
            current.enclosing_joins.set(joins);
        });
    }
}

/// Runs `code`, which does not unwind, as a thread of the pool of `scope`, which is open, at `place`.
pub(in crate::raw) fn as_thread_of(scope: ScopePtr, place: usize, code: impl FnOnce()) {
    let current = Current::get();
    let outer = (current.home.replace(Some(PoolId::of(scope.scheduler()))), current.place.replace(place));
    code();
    current.home.set(outer.0);
    current.place.set(outer.1);
}
