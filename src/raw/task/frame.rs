//! Task frames: a header, then the future, on the heap. Everything that depends on the future's type is here.
//!
//! There are two layouts: `Detached`, for `spawn` and `fork`, and `Joinable`, whose outcome replaces its future and
//! waits there for a handle. Each fills a `VTable`, through which `run.rs` drives it.
//!
//! Most tasks end in their first poll without having cloned their waker. Nobody else can know of such a task, so
//! that poll frees the frame itself and skips the state word (T1).

use super::handle::RawHandle;
use super::header::{Delivery, Header, Polled, Task, VTable};
use super::run::Runnable;
use super::state::Snapshot;
use crate::raw::alloc;
use crate::raw::hooks::HookSet;
use crate::raw::scope::{Outcome, ScopePtr, Stop, catch_poll, contain};
use crate::raw::worker::Current;
use std::mem::{ManuallyDrop, MaybeUninit, offset_of};
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{self, Poll, Waker, ready};

/// Polls a future once, and drops it in place unless it is pending. It never unwinds: a panic of the poll becomes
/// the outcome, and one of the destructor fails the current scope.
///
/// # Safety
/// The caller owns `future`, which never moves, and does not use it again after `Ready`.
#[inline(always)]
pub(in crate::raw) unsafe fn drive<F: Future>(
    future: *mut F,
    cx: &mut task::Context<'_>,
) -> Poll<Outcome<F::Output>> {
    // SAFETY: the caller owns the future and never moves it.
    match catch_poll(|| unsafe { Pin::new_unchecked(&mut *future) }.poll(cx), Poll::is_pending) {
        Ok(Poll::Pending) => Poll::Pending,
        Ok(Poll::Ready(value)) => {
            // SAFETY: we return `Ready`, so the caller does not use the future again.
            contain(|| unsafe { future.drop_in_place() });
            Poll::Ready(Ok(value))
        }
        Err(failure) => {
            // SAFETY: here too we return `Ready`.
            unsafe { drop_unfinished(future) };
            Poll::Ready(Err(Stop::Failed(failure)))
        }
    }
}

/// # Safety
/// The caller owns `future`, and does not use it again.
#[inline(always)]
unsafe fn drop_unfinished<F>(future: *mut F) {
    /// One copy for every type, since catching a panic is slow to compile.
    #[cold]
    #[inline(never)]
    fn contained(drop_future: &dyn Fn()) {
        contain(drop_future);
    }
    // SAFETY: the caller gives the future up, and `contained` calls this closure once.
    contained(&|| unsafe { future.drop_in_place() });
}

/// Polls a task's future with the task's own waker, and drops it in place unless it is pending.
///
/// # Safety
/// The caller has the right to run `task` (T2), and `future` is its future.
#[inline(always)]
unsafe fn poll_task<F: Future>(task: Task, future: *mut F) -> Poll<F::Output> {
    // SAFETY: the scheduler's reference outlasts the poll, and by T2 the future is ours.
    unsafe {
        let waker = task.borrow_waker();
        let value = ready!(Pin::new_unchecked(&mut *future).poll(&mut task::Context::from_waker(&waker)));
        contain(|| future.drop_in_place());
        Poll::Ready(value)
    }
}

/// A frame with a future in it, but no header yet. Dropping it drops the future.
///
/// Calls make one before they check anything that can panic. The future is then built right in its frame.
pub(crate) struct Unstarted<T: Frame>(NonNull<T>);

/// A layout of a frame: which future it holds, and where.
pub(crate) trait Frame {
    type Future;
    const FUTURE_OFFSET: usize;
}

// SAFETY: it owns the future, as a box would.
unsafe impl<T: Frame<Future: Send>> Send for Unstarted<T> {}
impl<T: Frame> Unpin for Unstarted<T> {}

impl<T: Frame> Unstarted<T> {
    #[inline(always)]
    pub(crate) fn new(future: T::Future) -> Self {
        let frame = alloc::allocate::<T>();
        // SAFETY: just allocated.
        unsafe { frame.byte_add(T::FUTURE_OFFSET).cast().write(future) };
        Unstarted(frame)
    }

    #[inline(always)]
    pub(in crate::raw) fn into_task(self) -> Task {
        Task(ManuallyDrop::new(self).0.cast())
    }
}

impl<T: Frame> Drop for Unstarted<T> {
    #[inline(always)]
    fn drop(&mut self) {
        /// # Safety
        /// `frame` came from `Unstarted::new`, still holds its future, and is not used again.
        #[cold]
        #[inline(never)]
        unsafe fn destroy<T: Frame>(frame: NonNull<T>) {
            // SAFETY: the frame is ours, and holds a future.
            unsafe {
                let _free = alloc::FreeOnDrop::new(frame);
                frame.byte_add(T::FUTURE_OFFSET).cast::<T::Future>().drop_in_place();
            }
        }
        // SAFETY: `into_task` was not called, so the frame and its future are still ours.
        unsafe { destroy(self.0) }
    }
}

/// The frame of a task that has no handle.
#[repr(C)]
pub(in crate::raw) struct Detached<F> {
    header: Header,
    future: F,
}

impl<F> Frame for Detached<F> {
    type Future = F;
    const FUTURE_OFFSET: usize = offset_of!(Self, future);
}

impl<F: Future<Output = ()>> Detached<F> {
    const VTABLE: VTable = VTable {
        poll: Self::poll,
        stop: Self::stop,
        discard_outcome: |_| {},
        // SAFETY: the caller of `free` says that nothing uses the frame any more.
        free: |task| unsafe { alloc::free(task.0.cast::<Self>()) },
        shares_hook_set: false,
        is_claim: false,
    };

    /// Makes a task of the frame, with a unit of `scope`. The caller must queue or run it.
    ///
    /// # Safety
    /// `scope` is the current one, `F` is `Send`, and what it borrows outlasts `scope` (R2).
    #[inline(always)]
    pub(in crate::raw) unsafe fn start(
        frame: Unstarted<Self>,
        current: &Current,
        scope: ScopePtr,
        hook_set: Option<HookSet>,
    ) -> Runnable {
        let task = frame.into_task();
        current.take_unit(scope);
        // SAFETY: the frame is new, and it starts `ACTIVE` with a unit of its scope.
        unsafe {
            task.init(Snapshot::DETACHED, &Self::VTABLE, scope, hook_set);
            Runnable::new(task)
        }
    }

    #[inline(always)]
    fn future(task: Task) -> *mut F {
        task.0.as_ptr().wrapping_byte_add(offset_of!(Self, future)).cast()
    }

    /// # Safety
    /// `task` is a frame of this type that holds its future, and the caller has the right to run it (T2). After
    /// `Freed` it does not use the task again.
    unsafe fn poll(task: Task, _: Option<Delivery>) -> Polled {
        // SAFETY: the caller has the right to run the task. If it is unshared, ours is the only reference.
        unsafe {
            if poll_task(task, Self::future(task)).is_pending() {
                return Polled::Pending;
            }
            if !task.is_unshared(Snapshot::DETACHED) || (*task.hook_set.get()).is_some() {
                return Polled::Returned;
            }
            task.joiner_slot.write();
            alloc::free(task.0.cast::<Self>());
        }
        Polled::Freed
    }

    /// With no handle to keep it for, a failure goes straight to the task's scope.
    ///
    /// # Safety
    /// `task` is a frame of this type that holds its future, and the caller has the right to run it (T2).
    unsafe fn stop(task: Task, why: Stop) -> Polled {
        // SAFETY: the caller has the right to run the task.
        unsafe { drop_unfinished(Self::future(task)) };
        if let Stop::Failed(failure) = why {
            task.scope.fail(failure);
        }
        Polled::Stopped
    }
}

/// The frame of a task whose outcome somebody awaits.
#[repr(C)]
pub(crate) struct Joinable<F: Future> {
    header: Header,
    joiner: MaybeUninit<Waker>,
    stage: Stage<F>,
}

#[repr(C)]
union Stage<F: Future> {
    future: ManuallyDrop<F>,
    outcome: ManuallyDrop<Outcome<F::Output>>,
}

impl<F: Future> Frame for Joinable<F> {
    type Future = F;
    const FUTURE_OFFSET: usize = offset_of!(Self, stage);
}

impl<F: Future> Joinable<F> {
    pub(super) const JOINER_OFFSET: usize = offset_of!(Self, joiner);

    // SAFETY: the caller of `free` says that nothing uses the frame any more.
    pub(in crate::raw) const VTABLE: VTable =
        Self::vtable(|task| unsafe { alloc::free(task.0.cast::<Self>()) });

    /// `free` is a parameter because a join keeps two of these frames in one allocation.
    pub(in crate::raw) const fn vtable(free: unsafe fn(Task)) -> VTable {
        VTable {
            poll: Self::poll,
            stop: Self::stop,
            discard_outcome: discard_outcome::<F::Output>,
            free,
            shares_hook_set: false,
            is_claim: false,
        }
    }

    #[inline(always)]
    pub(in crate::raw) fn future(task: Task) -> *mut F {
        task.0.as_ptr().wrapping_byte_add(offset_of!(Self, stage)).cast()
    }

    /// Makes a task of the frame, with a unit of `scope`. The caller must queue or run it.
    ///
    /// # Safety
    /// `scope` is the current one. `F` and its output are `Send`, and what they borrow outlasts `scope` (R2).
    /// `state` is `JOINABLE` or `ROOT`.
    #[inline(always)]
    pub(in crate::raw) unsafe fn start(
        frame: Unstarted<Self>,
        state: Snapshot,
        current: &Current,
        scope: ScopePtr,
        hook_set: Option<HookSet>,
    ) -> (Runnable, RawHandle<F::Output>) {
        let task = frame.into_task();
        current.take_unit(scope);
        // SAFETY: the frame is new, and it starts `ACTIVE`, with a unit of its scope and a handle.
        unsafe {
            task.init(state, &Self::VTABLE, scope, hook_set);
            (Runnable::new(task), RawHandle::new(task))
        }
    }

    /// Puts the outcome of a future that was polled inline behind a handle, as if it had been a task. It takes no
    /// unit, and the caller gets the handle's reference.
    ///
    /// # Safety
    /// The frame is allocated, matches `vtable`, holds no future, and no other thread uses it yet.
    #[inline(always)]
    pub(in crate::raw) unsafe fn settle(
        task: Task,
        vtable: &'static VTable,
        outcome: Outcome<F::Output>,
        hook_set: Option<HookSet>,
    ) {
        // SAFETY: the frame is private to the caller, and the outcome's place in it is vacant.
        unsafe {
            task.init(Snapshot::settled(outcome.is_err()), vtable, ScopePtr::NONE, hook_set);
            task.outcome().write(outcome);
        }
    }

    /// # Safety
    /// `task` is a frame of this type that holds its future, and the caller has the right to run it (T2). With a
    /// `delivery`, that has room for an `F::Output`, the caller has the handle too, and the frame is an allocation
    /// of its own rather than half of a join's. After `Freed` the caller uses neither task nor handle again.
    pub(in crate::raw) unsafe fn poll(task: Task, delivery: Option<Delivery>) -> Polled {
        // SAFETY: the caller has the right to run the task. With a delivery it has the handle too, so if the task
        // is unshared it has every reference.
        unsafe {
            let Poll::Ready(value) = poll_task(task, Self::future(task)) else { return Polled::Pending };
            let Some(delivery) = delivery.filter(|_| task.is_unshared(Snapshot::JOINABLE)) else {
                task.outcome().write(Ok(value));
                return Polled::Returned;
            };
            delivery.cast().write(value);
            task.joiner_slot.write();
            alloc::free(task.0.cast::<Self>());
        }
        Polled::Freed
    }

    /// # Safety
    /// `task` is a frame of this type that holds its future, and the caller has the right to run it (T2).
    unsafe fn stop(task: Task, why: Stop) -> Polled {
        // SAFETY: the caller has the right to run the task.
        unsafe {
            drop_unfinished(Self::future(task));
            task.outcome::<F::Output>().write(Err(stop_for_handle(task, why)));
        }
        Polled::Stopped
    }
}

/// # Safety
/// `task` is a `Joinable` whose future gives `T`, and the caller owns the outcome (T3).
unsafe fn discard_outcome<T>(task: Task) {
    // SAFETY: the caller owns the outcome.
    match unsafe { task.take_outcome::<T>() } {
        Ok(value) => contain(|| drop(value)),
        Err(stop) if task.state.load().is_cancelled() => stop.report_abandoned(),
        Err(stop) => stop.report(),
    }
}

/// What the handle of a task that stopped will find. A failure remembers the task's scope, to which it is reported
/// if the handle is dropped unread.
#[cold]
fn stop_for_handle(task: Task, why: Stop) -> Stop {
    let Stop::Failed(mut failure) = why else { return why };
    if task.state.load().is_root() {
        // Nobody reads a root's handle before the scope has closed, so the rest must be cancelled now.
        task.scope.fail(failure);
        return Stop::Cancelled;
    }
    failure.set_home(Some(task.scope));
    Stop::Failed(failure)
}
