//! Closures under an explorer, whose scheduler has no workers and decides where and when each one runs.

use super::call::{Call, ClosurePtr};
use super::within;
use crate::raw::hooks::HookSet;
use crate::raw::ops::AbortOnUnwind;
use crate::raw::worker::as_thread_of;

/// A closure of a `sync` call, which any thread may run. It has a count in that call (C1), so whatever it borrows
/// lasts until it has run. If it never does, its owner waits for ever.
#[must_use]
pub(crate) struct Loose(ClosurePtr);

#[allow(dead_code, reason = "only the explorers run them")]
impl Loose {
    /// Tells its call from the others that are going on.
    pub(crate) fn call(&self) -> usize {
        // SAFETY: the closure is ours.
        unsafe { self.0.call() }.addr().get()
    }

    pub(crate) fn hook_set(&self) -> Option<&HookSet> {
        // SAFETY: the closure is ours, and only `run` frees it.
        unsafe { self.0.0.as_ref() }.hook_set.as_ref()
    }

    pub(crate) fn run(self) {
        // SAFETY: the closure and its count are ours, and the call is not used once that has been given back.
        unsafe {
            let call = self.0.call();
            let (scope, place) = (call.as_ref().surroundings.scope, call.as_ref().place);
            as_thread_of(scope, place, || within(scope, || call.as_ref().run(self.0)));
            Call::release(call);
        }
    }
}

/// # Safety
/// `closure` is the caller's to queue, and is of `call`, for which the caller may `add_pending`.
pub(super) unsafe fn hand_to_explorer(call: &Call, closure: ClosurePtr) {
    call.add_pending();
    call.surroundings.scope.scheduler().schedule_closure(Loose(closure));
}

/// For the owner of `call`: returns once all its closures have run.
pub(super) fn wait_for_explorer(call: &Call) {
    let guard = AbortOnUnwind;
    while !call.is_done() {
        // A thread of the user's knows of no explorer, so it posts what it spawns.
        super::wait::run_posted(call);
        if !call.is_done() {
            call.surroundings.scope.scheduler().wait_for_closures(std::ptr::from_ref(call).addr());
        }
    }
    guard.disarm();
}
