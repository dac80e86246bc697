//! Two things that a recursion of held calls needs of its threads: a value that is visible further down one stack,
//! and another stack when that one is used up.

use super::within;
use crate::primitives::thread_state;
use crate::raw::hooks::{HookSet, Switch};
use crate::raw::scope::{Failure, ScopeRef, catch};
use crate::raw::worker::Current;
use std::any::Any;
use std::cell::Cell;
use std::io;
use std::ptr::NonNull;

/// What [`lend_downwards`] lends. Its type is erased, since it belongs to a layer above this one.
pub(crate) type Lent<'a> = &'a (dyn Any + Sync);

thread_state! {
    static LENT: Cell<Option<NonNull<dyn Any + Sync>>> = Cell::new(None);
}

/// Has [`with_lent`] find `value` on this thread while `code` runs.
pub(crate) fn lend_downwards<R>(value: Lent<'_>, code: impl FnOnce() -> R) -> R {
    struct Restore(Option<NonNull<dyn Any + Sync>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            LENT.with(|lent| lent.set(self.0));
        }
    }
    let _restore = Restore(LENT.with(|lent| lent.replace(Some(value.into()))));
    code()
}

#[inline(always)]
pub(crate) fn with_lent<R>(code: impl FnOnce(Option<Lent<'_>>) -> R) -> R {
    // SAFETY: the `lend_downwards` that set this is further up our stack, and outlasts `code`.
    code(LENT.with(Cell::get).map(|value| unsafe { value.as_ref() }))
}

/// How much stack a recursion may use on this thread, from wherever it begins.
pub(crate) fn spare_stack() -> usize {
    /// An eighth of what std gives a thread.
    const ON_ANY_THREAD: usize = 256 << 10;
    Current::get()
        .worker()
        .and_then(|worker| worker.scheduler().stack_size())
        .map_or(ON_ANY_THREAD, |size| size / 2)
}

/// Runs `code` on a new thread with a stack of `size` bytes, in the caller's finish and hook set, and waits for it.
///
/// The new thread stands in for the caller's, as one of the same pool that has no worker just now. So it takes back
/// whatever it posts, and never counts on the worker that is waiting here.
pub(crate) fn on_new_stack(size: usize, code: &mut (dyn FnMut() + Send)) -> io::Result<Result<(), Failure>> {
    let (scope, hook_set, caller) = (ScopeRef::current(), HookSet::current(), Current::get());
    let (home, home_worker, place) = (caller.home.get(), caller.home_worker.get(), caller.place.get());
    let mut ended = Ok(());
    let carried = || {
        let current = Current::get();
        current.home.set(home);
        current.home_worker.set(home_worker);
        current.place.set(place);
        let mut call = || {
            let _switch = Switch::to(hook_set.as_ref());
            ended = catch(&mut *code);
        };
        match &scope {
            // The caller is in that finish, and so keeps it open.
            Some(scope) => within(scope.scope(), call),
            None => call(),
        }
    };
    let builder = std::thread::Builder::new().name("serrano-deep".into()).stack_size(size);
    std::thread::scope(|threads| builder.spawn_scoped(threads, carried).map(drop))?;
    Ok(ended)
}

/// Whether the running code is in any finish.
#[inline(always)]
pub(crate) fn is_in_a_finish() -> bool {
    Current::get().scope.get().is_some()
}
