//! A task's wakers. Each owns a reference to the frame (T1), so it may be used on any thread and at any time, even
//! after its task, scope and pool have ended. A wake then finds `ACTIVE` still set, and touches nothing but the
//! state word.
//!
//! Models: `wake_against_suspend`, `wake_against_shutdown`.

use super::header::Task;
use super::run::Runnable;
use super::state::Woken;
use crate::primitives::explorer::{self, Step};
use crate::raw::scope::note_unwinding;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::task::{RawWaker, RawWakerVTable, Waker};

static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, drop);

/// # Safety
/// `data` is from a waker with our vtable, which is still alive.
unsafe fn task_of(data: *const ()) -> Task {
    // SAFETY: such a waker points to a header.
    Task(unsafe { NonNull::new_unchecked(data.cast_mut().cast()) })
}

/// # Safety
/// `data` is from a live waker with our vtable.
unsafe fn clone(data: *const ()) -> RawWaker {
    explorer::count_wakers(1);
    // SAFETY: the waker that is being cloned is alive.
    unsafe { task_of(data) }.state.add_reference();
    RawWaker::new(data, &VTABLE)
}

/// # Safety
/// `data` is from a waker with our vtable, whose reference the caller gives up.
unsafe fn wake(data: *const ()) {
    note_unwinding();
    explorer::tell(Step::Wake(data.addr()));
    explorer::count_wakers(-1);
    // SAFETY: the waker's reference lasts until `wake_and_let_go`. After it, `ToQueue` says that we set `ACTIVE`
    // (T2), so the scheduler's reference remains, and `ToFree` says that ours was the last.
    unsafe {
        let task = task_of(data);
        match task.state.wake_and_let_go() {
            Woken::ToQueue => Runnable::new(task).resume(),
            Woken::ToFree => task.free(),
            Woken::Already => {}
        }
    }
}

/// # Safety
/// `data` is from a live waker with our vtable.
unsafe fn wake_by_ref(data: *const ()) {
    note_unwinding();
    explorer::tell(Step::Wake(data.addr()));
    // SAFETY: the waker is borrowed for this call.
    if let Some(task) = unsafe { task_of(data) }.claim_by_wake() {
        task.resume();
    }
}

/// # Safety
/// `data` is from a waker with our vtable, whose reference the caller gives up.
unsafe fn drop(data: *const ()) {
    explorer::count_wakers(-1);
    // SAFETY: the waker owns a reference. The one from `borrow_waker` does not, but is never dropped.
    unsafe { task_of(data).drop_reference() }
}

impl Task {
    /// A waker that costs nothing until it is cloned.
    ///
    /// # Safety
    /// The caller keeps a reference to the task for as long as it uses the waker.
    #[inline(always)]
    pub(super) unsafe fn borrow_waker(self) -> ManuallyDrop<Waker> {
        // SAFETY: the vtable keeps the contract of `RawWaker` on any thread, and this one is never dropped.
        ManuallyDrop::new(unsafe { Waker::new(self.0.as_ptr().cast(), &VTABLE) })
    }

    /// Wakes the task. If it was suspended, the caller gets the duty to queue it.
    #[inline]
    pub(in crate::raw) fn claim_by_wake(self) -> Option<Runnable> {
        // SAFETY: `wake` is true only for the caller that set `ACTIVE` (T2).
        self.state.wake().then(|| unsafe { Runnable::new(self) })
    }
}

/// Whether `waker` is a task's own, and that task is sure to be polled again.
#[inline]
pub(in crate::raw) fn is_already_woken(waker: &Waker) -> bool {
    // SAFETY: the vtable was checked first, and the waker is borrowed.
    ptr::eq(waker.vtable(), &VTABLE) && unsafe { task_of(waker.data()) }.state.load().is_notified()
}

/// If `waker` is a task's own and that task is suspended: how many of its wakers exist, this one included.
#[allow(dead_code, reason = "only some features use it")]
pub(crate) fn wakers_if_suspended(waker: &Waker) -> Option<usize> {
    // SAFETY: the vtable is checked first, and the waker is borrowed.
    ptr::eq(waker.vtable(), &VTABLE).then(|| unsafe { task_of(waker.data()) }.state.load().idle_wakers())?
}

/// Whether `waker` is a task's own, so that cloning and dropping it run no user code.
#[allow(dead_code, reason = "only some features use it")]
pub(crate) fn is_a_tasks_own(waker: &Waker) -> bool {
    ptr::eq(waker.vtable(), &VTABLE)
}
