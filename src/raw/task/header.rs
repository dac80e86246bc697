//! What every task's frame starts with, and all that can be done to a task without knowing its future's type.

use super::frame::{Frame, Joinable};
use super::state::{Snapshot, State};
use crate::primitives::Witness;
use crate::raw::hooks::HookSet;
use crate::raw::scope::{Outcome, ScopePtr, Stop};
use std::cell::{Cell, UnsafeCell};
use std::future::Pending;
use std::ops::Deref;
use std::ptr::NonNull;
use std::task::Waker;

#[repr(C)]
pub(in crate::raw) struct Header {
    pub(in crate::raw) state: State,
    pub(in crate::raw) vtable: &'static VTable,
    /// Open until the task is done (S1).
    pub(in crate::raw) scope: ScopePtr,
    /// Goes with the outcome, to whoever takes that.
    pub(in crate::raw) hook_set: UnsafeCell<Option<HookSet>>,
    pub(in crate::raw) list_key: Cell<ListKey>,
    /// Stands for the future, the outcome and the cells above.
    pub(super) contents: Witness,
    pub(super) joiner_slot: Witness,
}

/// Where a task that has suspended is listed, and where it goes when woken.
#[derive(Clone, Copy)]
pub(in crate::raw) struct ListKey {
    pub(in crate::raw) key: u32,
    pub(in crate::raw) shard: u16,
    pub(in crate::raw) place: u16,
}

impl ListKey {
    pub(in crate::raw) const UNLISTED: u32 = u32::MAX;
}

pub(in crate::raw) struct VTable {
    /// Polls the future. It unwinds only if that poll does, and then the future is still in its frame.
    pub(in crate::raw) poll: unsafe fn(Task, Option<Delivery>) -> Polled,
    /// Drops a future that has panicked or is cancelled. It does not unwind.
    pub(in crate::raw) stop: unsafe fn(Task, Stop) -> Polled,
    /// Disposes of an outcome that has no handle.
    pub(in crate::raw) discard_outcome: unsafe fn(Task),
    pub(in crate::raw) free: unsafe fn(Task),
    /// For a branch on offer: its header has an uncounted copy of the hook set that it is to share.
    pub(in crate::raw) shares_hook_set: bool,
}

/// Room for a task's value, from its handle. If nobody else knows of the task, the value goes straight there.
pub(in crate::raw) type Delivery = NonNull<()>;

/// What a poll did.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::raw) enum Polled {
    Pending,
    /// The future is gone. A joinable frame has its value instead.
    Returned,
    /// The future is gone. A joinable frame has the reason instead.
    Stopped,
    /// The whole frame is gone, and any value has been delivered.
    Freed,
}

/// A frame that the holder knows to be allocated, by T1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::raw) struct Task(pub(in crate::raw) NonNull<Header>);

impl Deref for Task {
    type Target = Header;

    #[inline(always)]
    fn deref(&self) -> &Header {
        // SAFETY: T1. A join's branch is not dereferenced before `init`.
        unsafe { self.0.as_ref() }
    }
}

impl Task {
    /// # Safety
    /// The frame is allocated, matches `vtable`, and no other thread uses it yet.
    #[inline(always)]
    pub(in crate::raw) unsafe fn init(
        self,
        state: Snapshot,
        vtable: &'static VTable,
        scope: ScopePtr,
        hook_set: Option<HookSet>,
    ) {
        let header = Header {
            state: State::new(state),
            vtable,
            scope,
            hook_set: UnsafeCell::new(hook_set),
            list_key: Cell::new(ListKey { key: ListKey::UNLISTED, shard: 0, place: 0 }),
            contents: Witness::default(),
            joiner_slot: Witness::default(),
        };
        // SAFETY: as above.
        unsafe { self.0.write(header) }
    }

    /// # Safety
    /// The caller gives up a reference.
    #[inline(always)]
    pub(super) unsafe fn drop_reference(self) {
        if self.state.drop_reference() {
            // SAFETY: it was the last one.
            unsafe { self.free() }
        }
    }

    /// # Safety
    /// The caller gave up the last reference.
    #[inline(always)]
    pub(in crate::raw) unsafe fn free(self) {
        self.contents.write();
        self.joiner_slot.write();
        // SAFETY: the scheduler's went before, so the task is done and has no handle.
        unsafe { (self.vtable.free)(self) }
    }

    /// # Safety
    /// The caller owns the future (T2) or the outcome (T3).
    #[inline(always)]
    pub(super) unsafe fn take_hook_set(self) -> Option<HookSet> {
        // SAFETY: the hook set goes with those.
        unsafe { (*self.hook_set.get()).take() }
    }

    /// # Safety
    /// The frame is a `Joinable`.
    #[inline(always)]
    pub(in crate::raw) unsafe fn joiner(self) -> *mut Waker {
        self.joiner_slot.write();
        // SAFETY: the slot comes before anything that depends on the future's type.
        unsafe { self.0.byte_add(Joinable::<Pending<()>>::JOINER_OFFSET).cast().as_ptr() }
    }

    /// # Safety
    /// The frame is a `Joinable` whose future gives `T`, and the caller owns the outcome (T3).
    #[inline(always)]
    pub(super) unsafe fn take_outcome<T>(self) -> Outcome<T> {
        self.contents.write();
        // SAFETY: as above.
        unsafe { self.outcome().read() }
    }

    /// # Safety
    /// As for `take_outcome`.
    #[inline(always)]
    pub(super) unsafe fn was_cancelled<T>(self) -> bool {
        // SAFETY: as above.
        matches!(unsafe { &*self.outcome::<T>() }, Err(Stop::Cancelled))
    }

    /// Where a `Joinable` has its outcome. That does not depend on the future's type, which the handle has lost:
    /// a future with a larger alignment only starts later, after padding that the outcome may use.
    #[inline(always)]
    pub(in crate::raw) fn outcome<T>(self) -> *mut Outcome<T> {
        self.0.as_ptr().wrapping_byte_add(Joinable::<Pending<T>>::FUTURE_OFFSET).cast()
    }

    /// Whether only its scheduler, and its handle if `fresh` says so, have ever known of the task.
    #[inline(always)]
    pub(super) fn is_unshared(self, fresh: Snapshot) -> bool {
        self.state.load() == fresh && self.list_key.get().key == ListKey::UNLISTED
    }
}
