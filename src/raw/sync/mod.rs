//! Parallel calls that hold their thread, and so may borrow from its stack.
//!
//! Each piece of work is offered to the pool but stays *claimable*: whoever gets to it first runs it, the caller
//! included. So a caller waits only for work that is already running, and never needs a free worker. While it
//! waits it runs only descendants of that work, which is why it may hold a lock meanwhile.

mod closure;
mod join;
mod scope;

pub(crate) use join::join;
pub use scope::Scope;
pub(crate) use scope::scope;

use crate::primitives::explorer;
use crate::raw::DefaultPool;
use crate::raw::hooks::HookSet;
use crate::raw::ops::{AbortOnUnwind, block_until};
use crate::raw::scope::{EnteredScope, Failure, ScopeOwner, ScopePtr, Stop, catch, contain};
use crate::raw::worker::Current;

/// Calls `code` in the current scope. If there is none it opens a job around the call, and waits for any tasks
/// that `code` starts there.
fn in_some_scope<P: DefaultPool, R>(code: impl FnOnce(ScopePtr) -> Result<R, Failure>) -> Result<R, Failure> {
    explorer::refuse("a call in `serrano::sync`", "use its async form");
    let current = Current::get();
    if let Some(scope) = current.scope.get() {
        return code(scope);
    }
    let entered = EnteredScope::open_root(current, P::scheduler());
    let result = catch(|| code(entered.scope)).and_then(|result| result);
    if result.is_err() {
        entered.scope.cancel();
    }
    let mut owner = None;
    entered.leave_to_drain(&mut owner);
    match (result, block_until(|waker| ScopeOwner::poll_drained(&mut owner, waker))) {
        (Ok(value), Err(Stop::Failed(failure))) => {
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
