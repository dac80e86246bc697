//! A task's wakers. Each owns a reference to the frame, so it is safe to use for ever.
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

unsafe fn clone(data: *const ()) -> RawWaker {
    // SAFETY: called through the vtable.
    unsafe { task_of(data) }.state.add_reference();
    RawWaker::new(data, &VTABLE)
}

unsafe fn wake(data: *const ()) {
    note_unwinding();
    explorer::tell(Step::Wake(data.addr()));
    // SAFETY: called through the vtable, with a waker to consume. `ToQueue` says that we set `ACTIVE` (T2).
    unsafe {
        let task = task_of(data);
        match task.state.wake_and_let_go() {
            Woken::ToQueue => Runnable::new(task).resume(),
            Woken::ToFree => task.free(),
            Woken::Already => {}
        }
    }
}

unsafe fn wake_by_ref(data: *const ()) {
    note_unwinding();
    explorer::tell(Step::Wake(data.addr()));
    // SAFETY: called through the vtable.
    if let Some(task) = unsafe { task_of(data) }.claim_by_wake() {
        task.resume();
    }
}

unsafe fn drop(data: *const ()) {
    // SAFETY: called through the vtable, with a waker that owns a reference.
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
        // SAFETY: we set `ACTIVE` (T2).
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
