//! What the future of a finish keeps of its scope between polls.
//!
//! A `ScopeOwner` keeps the scope's memory but holds no unit. So a suspended body keeps neither its scope nor any
//! enclosing finish open: only live tasks do.
//!
//! The owner and the thread that drains the scope meet under the scope's lock, where `OwnerState` says what the
//! owner's waker is for, and who must report a failure.
//!
//! Model: `last_child_against_owner`.

use super::count::{OwnerState, ScopePtr, ScopeRef};
use super::failure::{Outcome, Stop, contain};
use crate::primitives::explorer::{self, Step};
use std::mem::ManuallyDrop;
use std::task::{Poll, Waker};

/// Dropping it cancels the scope and returns at once.
pub(in crate::raw) struct ScopeOwner(ScopeRef);

impl ScopeOwner {
    pub(in crate::raw) fn new(scope: ScopeRef) -> ScopeOwner {
        ScopeOwner(scope)
    }

    pub(in crate::raw) fn scope(&self) -> ScopePtr {
        self.0.scope()
    }

    pub(in crate::raw) fn cancel(&self) {
        self.0.cancel();
    }

    /// Lets go of the scope without cancelling it. Nobody hears how it ends.
    pub(in crate::raw) fn let_run(self) {
        drop(self.into_reference());
    }

    fn into_reference(self) -> ScopeRef {
        let this = ManuallyDrop::new(self);
        // SAFETY: moves the only field out of a value that is not dropped.
        unsafe { std::ptr::read(&this.0) }
    }

    /// Has `waker` woken if the scope is cancelled, so that its suspended body can be dropped. The flag is read
    /// after the waker is stored, so a cancellation cannot slip between them. The caller has entered the scope, so
    /// this must not unwind.
    #[inline(never)]
    pub(in crate::raw) fn watch_for_cancellation(scope: ScopePtr, waker: &Waker) {
        contain(|| {
            let new = waker.clone();
            let earlier = scope.synced().waker.replace(new);
            if scope.is_cancelled() {
                waker.wake_by_ref();
            }
            drop(earlier);
        });
    }

    /// Waits for a scope that has a trailer to drain, and then clears `owner`.
    #[inline(never)]
    pub(in crate::raw) fn poll_drained(owner: &mut Option<ScopeOwner>, waker: &Waker) -> Poll<Outcome<()>> {
        let Some(scope) = owner.as_ref().map(ScopeOwner::scope) else { return Poll::Ready(Ok(())) };
        explorer::tell(Step::Await(explorer::Arrival::Finish));
        let waker = waker.clone();
        let mut synced = scope.synced();
        if !synced.drained {
            synced.owner_state = OwnerState::AwaitsDrain;
            let earlier = synced.waker.replace(waker);
            drop(synced);
            drop(earlier);
            return Poll::Pending;
        }
        drop(synced);
        if scope.parent.is_none() {
            explorer::tell(Step::Drained(scope.region));
        }
        contain(|| drop(waker));
        Poll::Ready(owner.take().map_or(Ok(()), ScopeOwner::conclude))
    }

    /// Lets go of a scope that has closed, and says how it ended.
    fn conclude(self) -> Outcome<()> {
        let reference = self.into_reference();
        let scope = reference.scope();
        // Failing and cancelling both need a trailer.
        let Some(trailer) = scope.trailer() else { return Ok(()) };
        let mut synced = trailer.synced.lock();
        let (failure, waker) = (synced.failure.take(), synced.waker.take());
        drop(synced);
        contain(|| drop(waker));
        match failure {
            Some(failure) => Err(Stop::Failed(failure)),
            None if scope.is_cancelled() => Err(Stop::Cancelled),
            None => Ok(()),
        }
    }

    /// Lets go of a scope that has closed. Whatever stopped that one stops its `successor`, which the caller has
    /// entered.
    pub(super) fn pass_on_to(self, successor: ScopePtr) {
        match self.conclude() {
            Ok(()) => {}
            Err(Stop::Cancelled) => successor.cancel(),
            Err(Stop::Failed(failure)) => {
                successor.fail(failure);
                successor.cancel();
            }
        }
    }
}

impl Drop for ScopeOwner {
    fn drop(&mut self) {
        // The unit keeps the scope from draining until we have cancelled it. One that has closed without a trailer
        // has neither a failure nor a waker.
        let open = self.0.try_hold();
        let scope = self.scope();
        let Some(trailer) = (if open.is_some() { Some(scope.ensure_trailer()) } else { scope.trailer() })
        else {
            return;
        };
        let mut synced = trailer.synced.lock();
        synced.owner_state = OwnerState::Gone;
        let waker = synced.waker.take();
        // Until the scope has drained, reporting is left to whoever drains it.
        let failure = if synced.drained { synced.failure.take() } else { None };
        drop(synced);
        if let Some(open) = open {
            open.scope().cancel();
        }
        if let Some(failure) = failure.filter(|_| scope.parent.is_some()) {
            Stop::Failed(failure).report_abandoned();
        }
        contain(|| drop(waker));
    }
}
