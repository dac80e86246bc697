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
    /// The scope that the task belongs to. The task's unit keeps it open until the task is done (S1).
    pub(in crate::raw) scope: ScopePtr,
    /// The task's hooks. They belong to whoever may run the task (T2), and then to whoever takes its outcome (T3).
    pub(in crate::raw) hook_set: UnsafeCell<Option<HookSet>>,
    pub(in crate::raw) list_key: Cell<ListKey>,
    /// Lets loom check accesses to the future, the outcome and the cells above. It has no size in a real build.
    pub(super) contents: Witness,
    /// The same for the slot in which a handle leaves its waker (T4).
    pub(super) joiner_slot: Witness,
}

/// Where a task that has suspended is listed, and where it goes when woken.
#[derive(Clone, Copy)]
pub(in crate::raw) struct ListKey {
    /// Its index in that list, or `UNLISTED` if it has never suspended.
    pub(in crate::raw) key: u32,
    /// Which of the scope's lists it is in.
    pub(in crate::raw) shard: u16,
    pub(in crate::raw) place: u16,
}

impl ListKey {
    pub(in crate::raw) const UNLISTED: u32 = u32::MAX;
}

/// The operations that depend on the type of the future. The caller of `poll` and `stop` has the right to run the
/// task (T2), that of `discard_outcome` owns the outcome (T3), and that of `free` had the last reference (T1).
pub(in crate::raw) struct VTable {
    /// Polls the future. It unwinds only if that poll does, and then the future is still in its frame.
    pub(in crate::raw) poll: unsafe fn(Task, Option<Delivery>) -> Polled,
    /// Drops a future that has panicked or is cancelled. It does not unwind.
    pub(in crate::raw) stop: unsafe fn(Task, Stop) -> Polled,
    /// Disposes of an outcome that has no handle.
    pub(in crate::raw) discard_outcome: unsafe fn(Task),
    pub(in crate::raw) free: unsafe fn(Task),
    /// For a join's offered branch: its header has an uncounted copy of its parent's hook set, which whoever makes
    /// a task of the branch must clone.
    pub(in crate::raw) shares_hook_set: bool,
    /// It only carries stolen closures, which bring their own hook sets, so no observer follows it.
    pub(in crate::raw) is_claim: bool,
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

/// A raw pointer to a frame. It is `Copy`, counts no reference, and yet derefs in safe code: whoever keeps one must
/// know that some reference keeps the frame allocated (T1).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::raw) struct Task(pub(in crate::raw) NonNull<Header>);

impl Deref for Task {
    type Target = Header;

    #[inline(always)]
    fn deref(&self) -> &Header {
        // SAFETY: the holder knows the frame to be allocated (T1). A join's branch is not dereferenced before
        // `init`.
        unsafe { self.0.as_ref() }
    }
}

impl Task {
    /// Writes the header, without dropping what was there.
    ///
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
        // SAFETY: the frame is allocated, starts with a header, and is private to the caller.
        unsafe { self.0.write(header) }
    }

    /// # Safety
    /// The caller owns a reference, and does not use the task again on the strength of that one.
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
        // SAFETY: no reference is left (T1), so the future and the outcome have been dropped and nobody else can
        // reach the frame.
        unsafe { (self.vtable.free)(self) }
    }

    /// # Safety
    /// The caller owns the future (T2) or the outcome (T3).
    #[inline(always)]
    pub(super) unsafe fn take_hook_set(self) -> Option<HookSet> {
        // SAFETY: the hook set belongs to whoever owns the future or the outcome, which the caller does.
        unsafe { (*self.hook_set.get()).take() }
    }

    /// The slot for the waker of whoever awaits the handle. T4 says who may read or write it.
    ///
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
        // SAFETY: the frame holds an `Outcome<T>`, which the caller owns and so may move out.
        unsafe { self.outcome().read() }
    }

    /// # Safety
    /// The frame is a `Joinable` whose future gives `T`, and the caller owns the outcome (T3).
    #[inline(always)]
    pub(super) unsafe fn was_cancelled<T>(self) -> bool {
        // SAFETY: the frame holds an `Outcome<T>`, and only the caller could take it.
        matches!(unsafe { &*self.outcome::<T>() }, Err(Stop::Cancelled))
    }

    /// Where a `Joinable` has its outcome. That does not depend on the future's type, which the handle has lost:
    /// a future with a larger alignment only starts later, after padding that the outcome may use.
    #[inline(always)]
    pub(in crate::raw) fn outcome<T>(self) -> *mut Outcome<T> {
        self.0.as_ptr().wrapping_byte_add(Joinable::<Pending<T>>::FUTURE_OFFSET).cast()
    }

    /// Whether the task is still in `fresh`, the state that it started in, and has never suspended. Then no waker
    /// or list points to it, so a poller that also has any handle may finish it without a locked instruction.
    #[inline(always)]
    pub(super) fn is_unshared(self, fresh: Snapshot) -> bool {
        self.state.load() == fresh && self.list_key.get().key == ListKey::UNLISTED
    }
}
