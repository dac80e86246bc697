//! Two things that a recursion of held calls needs of its threads: a value that is visible further down one stack,
//! and another stack when that one is used up.

use super::within;
use crate::raw::hooks::{HookSet, Switch};
use crate::raw::scope::{Failure, ScopeRef, catch};
use crate::raw::worker::Current;
use std::cell::Cell;
use std::io;
use std::ptr::NonNull;

/// For a thread-local: lends a value on the stack to the calls below.
pub(crate) struct StackSlot<T>(Cell<Option<NonNull<T>>>);

impl<T> StackSlot<T> {
    pub(crate) const fn new() -> Self {
        StackSlot(Cell::new(None))
    }

    #[inline]
    pub(crate) fn lend<R>(&self, value: &T, code: impl FnOnce() -> R) -> R {
        struct Restore<'a, T>(&'a StackSlot<T>, Option<NonNull<T>>);
        impl<T> Drop for Restore<'_, T> {
            fn drop(&mut self) {
                self.0.0.set(self.1);
            }
        }
        let _restore = Restore(self, self.0.replace(Some(value.into())));
        code()
    }

    #[inline(always)]
    pub(crate) fn with<R>(&self, code: impl FnOnce(Option<&T>) -> R) -> R {
        // SAFETY: the slot is not `Sync`, so the `lend` that set this is further up our stack, and outlasts `code`.
        code(self.0.get().map(|value| unsafe { value.as_ref() }))
    }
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
pub(crate) fn on_new_stack(size: usize, code: &mut (dyn FnMut() + Send)) -> io::Result<Result<(), Failure>> {
    let (scope, hook_set, place) = (ScopeRef::current(), HookSet::current(), Current::get().place.get());
    let mut ended = Ok(());
    let carried = || {
        Current::get().place.set(place);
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
