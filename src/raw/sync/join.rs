//! The two-way join of plain closures.

use super::closure::{Call, StackClosure};
use super::{call_as_child, in_some_scope};
use crate::primitives::thread_state;
use crate::raw::DefaultPool;
use crate::raw::hooks::{HookSet, Start};
use crate::raw::observe::{self, FinishWatch};
use crate::raw::ops::AbortOnUnwind;
use crate::raw::scope::{Failure, ScopePtr, catch, contain};
use crate::raw::worker::{Current, Local, share_hook_set};
use std::cell::Cell;
use std::time::Duration;

/// How long a thread outside the pool waits for a worker to take its call, before it starts on it by itself.
const PATIENCE: Duration = Duration::from_millis(5);

thread_state! {
    /// Set while a thread outside the pool runs a call that no worker took.
    static ON_ITS_OWN: Cell<bool> = Cell::new(false);
}

#[inline(always)]
#[track_caller]
pub(crate) fn join<P, A, B, RA, RB>(a: A, b: B) -> (RA, RB)
where
    P: DefaultPool,
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    let current = Current::get();
    let both = match (current.local(), current.scope.get()) {
        (Some(local), Some(scope)) if current.hook_set.get().is_none() || HookSet::current_is_passive() => {
            on_worker(local, scope, a, b)
        }
        _ => in_general::<P, _, _, _, _>(a, b),
    };
    match both {
        Ok(both) => both,
        Err(failure) => failure.raise(),
    }
}

#[inline(always)]
fn on_worker<RA, RB: Send>(
    local: Local<'_>,
    scope: ScopePtr,
    a: impl FnOnce() -> RA,
    b: impl FnOnce() -> RB + Send,
) -> Result<(RA, RB), Failure> {
    let call = Call::new(b);
    local.counters.tasks.bump();
    // SAFETY: `a` runs under `catch`, and the job is freed or settled before `call` moves. Its task borrows
    // nothing once it is settled, so it may be one of any scope.
    let first = unsafe {
        let closure_frame = StackClosure::new(&call, scope);
        let shares = Current::get().hook_set.get().is_some() && share_hook_set(closure_frame.task());
        let offer = local.offer(
            closure_frame.task(),
            if shares { &StackClosure::WITH_HOOKS } else { &StackClosure::VTABLE },
            scope,
        );
        local.announce();
        let first = catch(a);
        if local.withdraw(offer) {
            closure_frame.free_unseen()
        } else {
            settle(closure_frame, None)
        }
        first
    };
    finish_second(first, call)
}

/// # Safety
/// As for `StackClosure::settle`.
#[cold]
unsafe fn settle(closure_frame: StackClosure, patience: Option<Duration>) {
    let guard = AbortOnUnwind;
    // SAFETY: passed on.
    unsafe { closure_frame.settle(patience) };
    guard.disarm();
}

/// Runs the second closure if nobody has, unless the first has failed.
#[inline(always)]
fn finish_second<RA, RB: Send>(
    first: Result<RA, Failure>,
    call: Call<impl FnOnce() -> RB + Send, RB>,
) -> Result<(RA, RB), Failure> {
    match (first, call.into_inner()) {
        (Ok(first), Ok(b)) => Ok((first, b())),
        (first, Err(second)) => both(first, second),
        (Err(failure), Ok(b)) => {
            contain(|| drop(b));
            Err(failure)
        }
    }
}

#[cold]
fn both<RA, RB>(first: Result<RA, Failure>, second: Result<RB, Failure>) -> Result<(RA, RB), Failure> {
    match (first, second) {
        (Err(first), Err(second)) if second.outranks(&first) => Err(second),
        (first, second) => Ok((first?, second?)),
    }
}

/// For callers that are not workers, or whose closures need hook sets of their own.
#[cold]
#[inline(never)]
#[track_caller]
fn in_general<P, A, B, RA, RB>(a: A, b: B) -> Result<(RA, RB), Failure>
where
    P: DefaultPool,
    A: FnOnce() -> RA + Send,
    B: FnOnce() -> RB + Send,
    RA: Send,
    RB: Send,
{
    let current = Current::get();
    let _observed = FinishWatch::if_outside(P::scheduler);
    let hook_sets = [HookSet::for_child(current, Start::Branch), HookSet::for_child(current, Start::Branch)];
    let [first, second] = hook_sets.each_ref().map(Option::as_ref);
    let a = move || call_as_child(first, a).unwrap_or_else(|failure| failure.raise());
    let b = move || call_as_child(second, b).unwrap_or_else(|failure| failure.raise());
    let both = in_some_scope::<P, _>(|scope| {
        let _aside = observe::stand_aside();
        let is_outsider = current.home.get().is_none() && !ON_ITS_OWN.with(Cell::get);
        catch(|| if is_outsider { hand_over(scope, || split(a, b)) } else { split(a, b) })?
    });
    hook_sets.into_iter().flatten().for_each(HookSet::joined);
    both
}

/// Runs both closures from wherever this thread is.
fn split<RA, RB: Send>(a: impl FnOnce() -> RA, b: impl FnOnce() -> RB + Send) -> Result<(RA, RB), Failure> {
    let current = Current::get();
    let scope = current.scope.get().expect("a held call runs in some scope");
    if let Some(local) = current.local() {
        return on_worker(local, scope, a, b);
    }
    let call = Call::new(b);
    // Offers that nobody takes would only pile up.
    if scope.scheduler().is_backlogged(current.place.get()) {
        return finish_second(catch(a), call);
    }
    // SAFETY: `a` runs under `catch`, and the job is settled before `call` moves.
    let first = unsafe {
        let closure_frame = StackClosure::new(&call, scope);
        let _carrier = closure_frame.send();
        let first = catch(a);
        settle(closure_frame, None);
        first
    };
    finish_second(first, call)
}

/// Lets a worker run `whole`, where joins are cheap. The workers may all be waiting for a lock that this thread
/// holds, so if none comes it runs `whole` itself.
fn hand_over<R: Send>(
    scope: ScopePtr,
    whole: impl FnOnce() -> Result<R, Failure> + Send,
) -> Result<R, Failure> {
    let call = Call::new(whole);
    // SAFETY: the job is settled before `call` moves.
    unsafe {
        let closure_frame = StackClosure::new(&call, scope);
        let _carrier = closure_frame.send();
        settle(closure_frame, Some(PATIENCE));
    }
    match call.into_inner() {
        Err(result) => result?,
        Ok(whole) => {
            ON_ITS_OWN.with(|flag| flag.set(true));
            let result = catch(whole);
            ON_ITS_OWN.with(|flag| flag.set(false));
            result?
        }
    }
}
