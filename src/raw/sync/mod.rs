//! Parallel calls that hold their thread, and so may borrow from its stack.
//!
//! A closure waits where its owner can take it back, so an owner waits only for closures that are already running, and
//! needs no free worker. While it waits it runs only descendants of its call, which is why it may hold a lock.
//!
//! | A closure of | waits in | File |
//! |---|---|---|
//! | a `join` on a worker | the join's stack frame, listed among the worker's offers | `join.rs` |
//! | a `scope`, spawned by its owner or a helper | that worker's deque of spawned closures | `scope.rs` |
//! | anything else | the list of its place, or of the one worker that it is for | `posted.rs` |
//!
//! `call.rs` has what the closures of one call share, `help.rs` the side of a worker that takes some, and `wait.rs`
//! that of the owner meanwhile. `job.rs` makes such a call of a `run` on a worker, and `detached.rs` has work that
//! nobody waits for. `bell.rs` and `stacks.rs` are what `par::join` needs, `with_data.rs` is for the
//! rayon package, and `loose.rs` hands closures to a model checker.
//!
//! `../README.md` has the words used here, and the rules C1 to C3 that the safety comments cite.

mod bell;
mod call;
mod detached;
mod help;
mod job;
mod join;
mod loose;
mod posted;
mod scope;
mod stacks;
mod wait;
mod with_data;

// For the rest of the crate.
pub(crate) use bell::{Arming, Bell, can_join_with_bell, join_with_bell, scope_with_bell};
pub(crate) use call::AfterPanic;
pub use detached::Inherited;
pub(crate) use detached::{
    as_worker, has_queued, in_own_job, index_in, is_at_home, must_give_way, spawn_on, start_job,
};
pub(crate) use join::{Elsewhere, Erased, join};
pub(crate) use loose::Loose;
pub(crate) use posted::Posted;
pub use scope::Scope;
pub(crate) use scope::{install, scope, scope_on};
pub(crate) use stacks::{Lent, is_in_a_finish, lend_downwards, on_new_stack, spare_stack, with_lent};
pub(crate) use wait::{Reach, run_queued_closure};
pub use with_data::ScopeWith;

// For the workers' queues, which hold closures beside tasks.
pub(super) use call::is_closure;
pub(super) use help::{Claim, Helping};

// For `run` on a pool's thread.
pub(super) use job::{HeldJob, Holder};

use crate::raw::Scheduler;
use crate::raw::hooks::HookSet;
use crate::raw::ops::{AbortOnUnwind, block_until};
use crate::raw::scope::{EnteredScope, Failure, ScopeOwner, ScopePtr, Stop, catch, contain};
use crate::raw::worker::Current;
use std::sync::Arc;

/// Calls `code` in the current scope. If there is none it opens a job around the call, and waits for any tasks
/// that `code` starts there.
fn in_some_scope<R>(
    default_pool: fn() -> Arc<dyn Scheduler>,
    code: impl FnOnce(ScopePtr) -> Result<R, Failure>,
) -> Result<R, Failure> {
    let current = Current::get();
    if let Some(scope) = current.scope.get() {
        return code(scope);
    }
    let entered = EnteredScope::open_root(current, default_pool());
    let result = catch(|| code(entered.scope)).and_then(|result| result);
    if result.is_err() {
        entered.scope.cancel();
    }
    let mut owner = None;
    entered.leave_to_drain(&mut owner);
    match (result, block_until(|waker| ScopeOwner::poll_drained(&mut owner, waker))) {
        // A shutdown stops no closure, so a call under `unblock` that outlives its runtime still has its value.
        (Ok(value), Err(Stop::Failed(failure))) if failure.as_halt().is_none() => {
            contain(|| drop(value));
            Err(failure)
        }
        (Err(own), Err(Stop::Failed(task))) if task.outranks(&own) => Err(task),
        (result, _) => result,
    }
}

/// Runs a closure as the child that `hook_set` was made for.
#[inline]
fn call_as_child<R>(hook_set: Option<&HookSet>, closure: impl FnOnce() -> R) -> Result<R, Failure> {
    let Some(hook_set) = hook_set else { return catch(closure) };
    hook_set.around(|| {
        let result = catch(closure);
        hook_set.end();
        result
    })
}

/// Runs `code`, which does not unwind, with `scope` as the current one. Somebody keeps it open meanwhile.
fn within(scope: ScopePtr, code: impl FnOnce()) {
    let guard = AbortOnUnwind;
    if Current::get().scope.get() == Some(scope) {
        code()
    } else {
        EnteredScope::during(scope, code)
    }
    guard.disarm();
}
