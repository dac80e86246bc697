//! Task frames: a header, then the future, on the heap. Everything that depends on the future's type is here.

use super::alloc;
use super::ambient::Ambient;
use super::context::Context;
use super::failure::{Outcome, Stop, catch, contain};
use super::handle::RawHandle;
use super::run::Runnable;
use super::scope::ScopePtr;
use super::state::{Snapshot, State};
use crate::primitives::Witness;
use std::cell::{Cell, UnsafeCell};
use std::mem::{ManuallyDrop, MaybeUninit, offset_of};
use std::ops::Deref;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{self, Poll, Waker, ready};

#[repr(C)]
pub(super) struct Header {
    pub(super) state: State,
    pub(super) vtable: &'static VTable,
    /// Open until the task is done (S1).
    pub(super) scope: ScopePtr,
    /// Goes with the outcome, to whoever takes that.
    pub(super) context: UnsafeCell<Option<Context>>,
    pub(super) berth: Cell<Berth>,
    /// Stands for the future, the outcome and the cells above.
    pub(super) contents: Witness,
    pub(super) joiner_slot: Witness,
}

/// Where a task that has suspended is listed, and where it goes when woken.
#[derive(Clone, Copy)]
pub(super) struct Berth {
    pub(super) key: u32,
    pub(super) shard: u16,
    pub(super) place: u16,
}

impl Berth {
    pub(super) const UNLISTED: u32 = u32::MAX;
}

pub(super) struct VTable {
    /// Polls the future. It unwinds only if that poll does, and then the future is still in its frame.
    pub(super) poll: unsafe fn(Task, Option<Delivery>) -> Step,
    /// Drops a future that has panicked or is cancelled. It does not unwind.
    pub(super) stop: unsafe fn(Task, Stop) -> Step,
    /// Disposes of an outcome that has no handle.
    pub(super) discard_outcome: unsafe fn(Task),
    pub(super) free: unsafe fn(Task),
}

/// Room for a task's value, from its handle. If nobody else knows of the task, the value goes straight there.
pub(super) type Delivery = NonNull<()>;

/// What a poll did.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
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
pub(super) struct Task(pub(super) NonNull<Header>);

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
    pub(super) unsafe fn init(
        self,
        state: Snapshot,
        vtable: &'static VTable,
        scope: ScopePtr,
        context: Option<Context>,
    ) {
        let header = Header {
            state: State::new(state),
            vtable,
            scope,
            context: UnsafeCell::new(context),
            berth: Cell::new(Berth { key: Berth::UNLISTED, shard: 0, place: 0 }),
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
            self.contents.write();
            self.joiner_slot.write();
            // SAFETY: it was the last one. The scheduler's went first, so the task is done and has no handle.
            unsafe { (self.vtable.free)(self) }
        }
    }

    /// # Safety
    /// The caller owns the future (T2) or the outcome (T3).
    #[inline(always)]
    pub(super) unsafe fn take_context(self) -> Option<Context> {
        // SAFETY: the context goes with those.
        unsafe { (*self.context.get()).take() }
    }

    /// # Safety
    /// The frame is a `Joinable`.
    #[inline(always)]
    pub(super) unsafe fn joiner(self) -> *mut Waker {
        self.joiner_slot.write();
        // SAFETY: the slot comes before anything that depends on the future's type.
        unsafe { self.0.byte_add(offset_of!(Joinable<std::future::Pending<()>>, joiner)).cast().as_ptr() }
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
    pub(super) fn outcome<T>(self) -> *mut Outcome<T> {
        self.0.as_ptr().wrapping_byte_add(offset_of!(Joinable<std::future::Pending<T>>, stage)).cast()
    }

    /// Whether only its scheduler, and its handle if `fresh` says so, have ever known of the task.
    #[inline(always)]
    pub(super) fn is_unshared(self, fresh: Snapshot) -> bool {
        self.state.load() == fresh && self.berth.get().key == Berth::UNLISTED
    }
}

/// Polls a future once, and drops it in place unless it is pending.
///
/// # Safety
/// The caller owns `future`, which never moves, and does not use it again after `Ready`.
#[inline(always)]
pub(super) unsafe fn drive<F: Future>(
    future: *mut F,
    cx: &mut task::Context<'_>,
) -> Poll<Outcome<F::Output>> {
    // SAFETY: as above.
    match catch(|| unsafe { Pin::new_unchecked(&mut *future) }.poll(cx)) {
        Ok(Poll::Pending) => Poll::Pending,
        Ok(Poll::Ready(value)) => {
            // SAFETY: as above.
            contain(|| unsafe { future.drop_in_place() });
            Poll::Ready(Ok(value))
        }
        Err(failure) => {
            // SAFETY: as above.
            unsafe { drop_unfinished(future) };
            Poll::Ready(Err(Stop::Failed(failure)))
        }
    }
}

/// # Safety
/// The caller owns `future`, and does not use it again.
#[cold]
#[inline(never)]
unsafe fn drop_unfinished<F>(future: *mut F) {
    // SAFETY: as above.
    contain(|| unsafe { future.drop_in_place() });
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
    pub(super) fn into_task(self) -> Task {
        Task(ManuallyDrop::new(self).0.cast())
    }
}

impl<T: Frame> Drop for Unstarted<T> {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        unsafe fn destroy<T: Frame>(frame: NonNull<T>) {
            // SAFETY: the frame is ours, and holds a future.
            unsafe {
                let _free = alloc::FreeOnDrop::new(frame);
                frame.byte_add(T::FUTURE_OFFSET).cast::<T::Future>().drop_in_place();
            }
        }
        // SAFETY: as there.
        unsafe { destroy(self.0) }
    }
}

/// The frame of a task that has no handle.
#[repr(C)]
pub(super) struct Detached<F> {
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
    };

    /// # Safety
    /// `scope` is the ambient one, `F` is `Send`, and what it borrows outlasts `scope` (R2).
    #[inline(always)]
    pub(super) unsafe fn start(
        frame: Unstarted<Self>,
        here: &Ambient,
        scope: ScopePtr,
        context: Option<Context>,
    ) -> Runnable {
        let task = frame.into_task();
        here.take_unit(scope);
        // SAFETY: the frame is new, and it starts `ACTIVE` with a unit of its scope.
        unsafe {
            task.init(Snapshot::DETACHED, &Self::VTABLE, scope, context);
            Runnable::new(task)
        }
    }

    #[inline(always)]
    fn future(task: Task) -> *mut F {
        task.0.as_ptr().wrapping_byte_add(offset_of!(Self, future)).cast()
    }

    unsafe fn poll(task: Task, _: Option<Delivery>) -> Step {
        // SAFETY: the caller has the right to run the task. If it is unshared, ours is the only reference.
        unsafe {
            if poll_task(task, Self::future(task)).is_pending() {
                return Step::Pending;
            }
            if !task.is_unshared(Snapshot::DETACHED) || (*task.context.get()).is_some() {
                return Step::Returned;
            }
            task.joiner_slot.write();
            alloc::free(task.0.cast::<Self>());
        }
        Step::Freed
    }

    unsafe fn stop(task: Task, why: Stop) -> Step {
        // SAFETY: the caller has the right to run the task.
        unsafe { drop_unfinished(Self::future(task)) };
        if let Stop::Failed(failure) = why {
            task.scope.fail(failure);
        }
        Step::Stopped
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
    // SAFETY: the caller of `free` says that nothing uses the frame any more.
    pub(super) const VTABLE: VTable = Self::vtable(|task| unsafe { alloc::free(task.0.cast::<Self>()) });

    pub(super) const fn vtable(free: unsafe fn(Task)) -> VTable {
        VTable { poll: Self::poll, stop: Self::stop, discard_outcome: Self::discard_outcome, free }
    }

    #[inline(always)]
    pub(super) fn future(task: Task) -> *mut F {
        task.0.as_ptr().wrapping_byte_add(offset_of!(Self, stage)).cast()
    }

    /// # Safety
    /// As for `Detached::start`, for the output too. `state` is `JOINABLE` or `ROOT`.
    #[inline(always)]
    pub(super) unsafe fn start(
        frame: Unstarted<Self>,
        state: Snapshot,
        here: &Ambient,
        scope: ScopePtr,
        context: Option<Context>,
    ) -> (Runnable, RawHandle<F::Output>) {
        let task = frame.into_task();
        here.take_unit(scope);
        // SAFETY: the frame is new, and it starts `ACTIVE`, with a unit of its scope and a handle.
        unsafe {
            task.init(state, &Self::VTABLE, scope, context);
            (Runnable::new(task), RawHandle::new(task))
        }
    }

    /// Makes a finished task, with a handle, of a frame that never was one.
    ///
    /// # Safety
    /// As for `Task::init`, and the frame holds no future.
    #[inline(always)]
    pub(super) unsafe fn settle(
        task: Task,
        vtable: &'static VTable,
        outcome: Outcome<F::Output>,
        context: Option<Context>,
    ) {
        // SAFETY: as above.
        unsafe {
            task.init(Snapshot::settled(outcome.is_err()), vtable, ScopePtr::NONE, context);
            task.outcome().write(outcome);
        }
    }

    /// Only a frame that is an allocation of its own is given a delivery.
    unsafe fn poll(task: Task, delivery: Option<Delivery>) -> Step {
        // SAFETY: the caller has the right to run the task. With a delivery it has the handle too, so if the task
        // is unshared it has every reference.
        unsafe {
            let Poll::Ready(value) = poll_task(task, Self::future(task)) else { return Step::Pending };
            let Some(delivery) = delivery.filter(|_| task.is_unshared(Snapshot::JOINABLE)) else {
                task.outcome().write(Ok(value));
                return Step::Returned;
            };
            delivery.cast().write(value);
            task.joiner_slot.write();
            alloc::free(task.0.cast::<Self>());
        }
        Step::Freed
    }

    unsafe fn stop(task: Task, why: Stop) -> Step {
        // SAFETY: the caller has the right to run the task.
        unsafe {
            drop_unfinished(Self::future(task));
            task.outcome::<F::Output>().write(Err(keep(task, why)));
        }
        Step::Stopped
    }

    unsafe fn discard_outcome(task: Task) {
        // SAFETY: the caller owns the outcome.
        match unsafe { task.take_outcome::<F::Output>() } {
            Ok(value) => contain(|| drop(value)),
            Err(stop) if task.state.load().is_cancelled() => stop.report_abandoned(),
            Err(stop) => stop.report(),
        }
    }
}

/// What the handle of a task that stopped will find.
#[cold]
fn keep(task: Task, why: Stop) -> Stop {
    let Stop::Failed(mut failure) = why else { return why };
    if task.state.load().is_root() {
        // Nobody reads a root's handle before the scope has closed, so the rest must be cancelled now.
        task.scope.fail(failure);
        return Stop::Cancelled;
    }
    failure.set_home(Some(task.scope));
    Stop::Failed(failure)
}
