//! Cancellation: a flag on each scope, and the lists that carry it downwards.
//!
//! A running or queued task finds the flag by itself. A suspended one is listed in its scope, and that scope in
//! its parent, and so on up to the root, so that a cancellation from any height can wake it to be destroyed.
//! Listing and flagging happen under the scope's lock: whichever comes second sees the other.
//!
//! Model: `cancel_against_complete`.

use super::count::{CANCELLED, LISTED, Member, OwnerState, Scope, ScopePtr, ScopeRef};
use super::failure::Failure;
use crate::primitives::atomic::Ordering::*;
use crate::primitives::explorer::{self, Step};
use crate::raw::task::Runnable;
use crate::raw::worker::Current;

impl Scope {
    /// The cancellation of an ancestor shows here only if the scope is listed.
    #[inline(always)]
    pub(in crate::raw) fn is_cancelled(&self) -> bool {
        self.flags.load(Relaxed) & CANCELLED != 0
    }
}

/// Each of these is for a caller that holds a unit of the scope.
impl ScopePtr {
    /// Lists this scope and its ancestors, as far as they are not, so that it hears of their cancellation.
    #[inline]
    pub(in crate::raw) fn list_upwards(self) {
        if self.flags.load(Relaxed) & LISTED == 0 {
            self.list_chain();
        }
    }

    /// Setting `LISTED` elects the one thread that lists a scope. It reads the parent's flag afterwards, since a
    /// cancellation that came before the listing did not see the child.
    #[cold]
    fn list_chain(self) {
        let mut child = self;
        while child.flags.fetch_or(LISTED, Relaxed) & LISTED == 0
            && let Some(parent) = child.parent
        {
            child.ensure_trailer();
            let key = parent.synced().members.insert(Member::Scope(child));
            child.synced().key = Some(key);
            if parent.is_cancelled() {
                child.cancel();
            }
            child = parent;
        }
    }

    /// Cancels this scope and every listed one below it. Workers destroy the tasks; this waits for none.
    #[cold]
    pub(in crate::raw) fn cancel(self) {
        // A second cancellation matters only if it could have been the first.
        let _step = if explorer::is_exploring() && self.is_cancelled() {
            explorer::tell(Step::Look);
            None
        } else {
            let step = explorer::interfere();
            explorer::tell(Step::Cancel);
            Some(step)
        };
        let mut below = Vec::new();
        self.cancel_one(&mut below);
        while let Some(next) = below.pop() {
            if let Some(open) = next.try_hold() {
                open.scope().cancel_one(&mut below);
            }
        }
    }

    /// Flags this scope and wakes its suspended tasks and its body. Its listed children are added to `below`, so
    /// that a deep tree needs no recursion. Tasks are claimed under the lock, which keeps their frames allocated,
    /// and are queued outside it.
    fn cancel_one(self, below: &mut Vec<ScopeRef>) {
        let mut synced = self.synced();
        if self.flags.fetch_or(CANCELLED, Relaxed) & CANCELLED != 0 {
            return;
        }
        let mut woken: Vec<Runnable> = Vec::new();
        for (_, member) in &synced.members {
            match *member {
                Member::Task(task) => woken.extend(task.claim_by_wake()),
                Member::Scope(scope) => below.push(scope.retain()),
            }
        }
        let waker = if synced.owner_state == OwnerState::InBody { synced.waker.take() } else { None };
        drop(synced);
        self.each_sharded_task(|task| woken.extend(task.claim_by_wake()));
        woken.into_iter().for_each(Runnable::resume_to_cancel);
        if let Some(waker) = waker {
            self.wake_owner(waker);
        }
    }

    /// Whether this scope or an ancestor is cancelled, even if word of it is still on its way down.
    fn inherit_cancellation(self) -> bool {
        self.inherit_cancellation_within(usize::MAX)
    }

    /// Looks at `levels` scopes from this one upwards. If any is cancelled, it cancels this one and returns true.
    pub(in crate::raw) fn inherit_cancellation_within(self, levels: usize) -> bool {
        let inherited = self.upwards().take(levels).any(|scope| scope.is_cancelled());
        if inherited {
            self.cancel();
        }
        inherited
    }

    /// Keeps the failure if it is the first cause so far, and cancels the scope.
    #[cold]
    #[inline(never)]
    pub(in crate::raw) fn fail(self, mut failure: Failure) {
        let _step = explorer::interfere();
        if failure.is_consequence() {
            // Cancelled tasks break each other's promises, which is nobody's fault.
            if self.inherit_cancellation() {
                return;
            }
        }
        failure.set_home(None);
        let mut synced = self.synced();
        if let Some(collector) = &synced.collector {
            let Some(refused) = collector.keep(failure) else { return };
            failure = refused;
        }
        let lesser = failure.compete(&mut synced.failure);
        drop(synced);
        self.cancel();
        drop(lesser);
    }
}

impl ScopeRef {
    /// The enclosing finish.
    pub(crate) fn current() -> Option<ScopeRef> {
        Current::get().scope.get().map(ScopePtr::retain)
    }

    /// Cancels the scope, if it is still open.
    pub(crate) fn cancel(&self) {
        if let Some(open) = self.try_hold() {
            open.scope().cancel();
        }
    }

    /// Fails each scope that is still open. None closes before all have failed, or one might end with a consequence
    /// of another's cancellation.
    pub(crate) fn fail_together(scopes: &[ScopeRef], failure: impl Fn() -> Failure) {
        let open: Vec<_> = scopes.iter().filter_map(ScopeRef::try_hold).collect();
        open.iter().for_each(|open| open.scope().fail(failure()));
    }
}

/// Like `is_cancelled`, and also true while an ancestor's cancellation is still on its way down. It walks up
/// through all the enclosing scopes to find out.
#[cold]
pub(crate) fn is_doomed() -> bool {
    is_cancelled() || Current::get().scope.get().is_some_and(ScopePtr::inherit_cancellation)
}

/// Whether the running code will be dropped when it next suspends: its scope is cancelled, or its task is a branch
/// that its join has cancelled, or the stolen second branch of a join that it is inside has stopped.
#[inline]
pub(crate) fn is_cancelled() -> bool {
    explorer::tell(Step::Look);
    let current = Current::get();
    let Some(scope) = current.scope.get() else { return false };
    scope.list_upwards();
    let joins = current.enclosing_joins.get();
    scope.is_cancelled()
        || joins.task.is_some_and(|task| task.state.load().is_cancelled())
        || current.local().is_some_and(|local| local.any_taken_has_stopped(joins.from_depth))
}
