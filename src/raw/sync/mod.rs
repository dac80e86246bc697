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
use crate::raw::hooks::Context;
use crate::raw::ops::{AbortOnUnwind, block_until};
use crate::raw::scope::{Failure, Link, ScopePtr, Stop, Visit, catch, contain};
use crate::raw::worker::Ambient;

/// Calls `code` in the ambient scope. If there is none it opens a job around the call, and waits for any tasks
/// that `code` starts there.
fn in_some_scope<P: DefaultPool, R>(code: impl FnOnce(ScopePtr) -> Result<R, Failure>) -> Result<R, Failure> {
    explorer::refuse("a call in `serrano::sync`", "use its async form");
    let here = Ambient::get();
    if let Some(scope) = here.scope.get() {
        return code(scope);
    }
    let visit = Visit::open_root(here, P::scheduler());
    let result = catch(|| code(visit.scope)).and_then(|result| result);
    if result.is_err() {
        visit.scope.cancel();
    }
    let mut link = None;
    visit.leave_to_drain(&mut link);
    match (result, block_until(|waker| Link::poll_drained(&mut link, waker))) {
        (Ok(value), Err(Stop::Failed(failure))) => {
            contain(|| drop(value));
            Err(failure)
        }
        (Err(own), Err(Stop::Failed(task))) if task.outranks(&own) => Err(task),
        (result, _) => result,
    }
}

/// Runs a closure as the child that `context` was made for.
#[inline]
fn call_as_child<R>(context: Option<&Context>, closure: impl FnOnce() -> R) -> Result<R, Failure> {
    let Some(context) = context else { return catch(closure) };
    context.around(|| {
        let result = catch(closure);
        context.end();
        result
    })
}

/// Runs `code`, which does not unwind, with `scope` as the ambient one. Somebody keeps it open meanwhile.
fn within(scope: ScopePtr, code: impl FnOnce()) {
    let guard = AbortOnUnwind;
    if Ambient::get().scope.get() == Some(scope) {
        code()
    } else {
        Visit::during(scope, code)
    }
    guard.disarm();
}
