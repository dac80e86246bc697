//! The body of a `seq` clause that holds: a future on the heap that its parent polls like a call. It is never a
//! task, but hooks see it as a child, so it has a hook set of its own.

use crate::raw::alloc;
use crate::raw::hooks::{HookSet, Start};
use crate::raw::scope::{Stop, catch_poll, contain};
use crate::raw::task::{Joinable, RawHandle, Task, Unstarted};
use crate::raw::worker::Current;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{self, Poll, ready};

/// Keeps the future in a task's frame, so that `poll_into_handle` can leave the outcome there. Until then, the only
/// part of the header that is initialised is the hook set, and the `Task` must not be dereferenced.
pub(crate) struct InPlace<F: Future> {
    /// `None` once the future is gone.
    frame: Option<Task>,
    _invariant: PhantomData<*mut F>,
}

// SAFETY: `new` demands a `Send` future.
unsafe impl<F: Future> Send for InPlace<F> {}
// SAFETY: a shared reference reaches nothing.
unsafe impl<F: Future> Sync for InPlace<F> {}
impl<F: Future> Unpin for InPlace<F> {}

#[inline(always)]
fn hook_set_of(frame: Task) -> *mut Option<HookSet> {
    // SAFETY: this only finds a field of an allocated frame.
    unsafe { &raw mut (*frame.0.as_ptr()).hook_set }.cast()
}

impl<F: Future> InPlace<F> {
    #[inline(always)]
    pub(crate) fn new(future: F) -> Self
    where
        F: Send,
    {
        let frame = Unstarted::<Joinable<F>>::new(future).into_task();
        // SAFETY: the frame is ours.
        unsafe { hook_set_of(frame).write(None) };
        InPlace { frame: Some(frame), _invariant: PhantomData }
    }

    #[inline(always)]
    #[track_caller]
    fn frame(&self) -> Task {
        self.frame.expect("a future was polled again after it gave its result; await it only once")
    }

    /// Polls the future, and leaves it in its frame.
    #[inline(always)]
    #[track_caller]
    fn poll_in_frame(&mut self, cx: &mut task::Context<'_>) -> Poll<F::Output> {
        let frame = self.frame();
        // SAFETY: the frame is ours, `new` wrote the hook set, and the future stays there until it is dropped.
        unsafe {
            poll_body(Pin::new_unchecked(&mut *Joinable::<F>::future(frame)), &mut *hook_set_of(frame), cx)
        }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll(&mut self, cx: &mut task::Context<'_>) -> Poll<F::Output> {
        let frame = self.frame();
        let value = ready!(self.poll_in_frame(cx));
        self.frame = None;
        // SAFETY: the frame came from `new`, and `self` no longer points to it.
        unsafe { Self::destroy(frame) };
        Poll::Ready(value)
    }

    /// Like `poll`, with the value or the panic kept behind a handle, as a task's would be.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll_into_handle(&mut self, cx: &mut task::Context<'_>) -> Poll<RawHandle<F::Output>> {
        let frame = self.frame();
        let outcome = match catch_poll(|| self.poll_in_frame(cx), Poll::is_pending) {
            Ok(polled) => Ok(ready!(polled)),
            Err(mut failure) => {
                failure.set_home(Current::get().scope.get());
                Err(Stop::Failed(failure))
            }
        };
        self.frame = None;
        // SAFETY: the frame was ours, and holds no future once that is dropped.
        unsafe {
            let hook_set = hook_set_of(frame).read();
            contain(|| drop_body(Joinable::<F>::future(frame), &hook_set));
            Joinable::<F>::settle(frame, &Joinable::<F>::VTABLE, outcome, hook_set);
            Poll::Ready(RawHandle::new(frame))
        }
    }

    /// # Safety
    /// The frame came from `new`, and is not used again.
    #[inline(always)]
    unsafe fn destroy(frame: Task) {
        // SAFETY: a frame from `new` holds a future and a hook set, which the caller gives up.
        unsafe {
            let _free = alloc::FreeOnDrop::new(frame.0.cast::<Joinable<F>>());
            drop_body(Joinable::<F>::future(frame), &hook_set_of(frame).read());
        }
    }

    #[cold]
    #[inline(never)]
    fn abandon(&mut self) {
        if let Some(frame) = self.frame.take() {
            // SAFETY: the frame came from `new`, and we have just taken the only pointer to it.
            unsafe { Self::destroy(frame) }
        }
    }
}

/// `hook_set` starts as `None`, and gets the body's own if its parent has one.
#[inline(always)]
#[track_caller]
pub(super) fn poll_body<F: Future>(
    future: Pin<&mut F>,
    hook_set: &mut Option<HookSet>,
    cx: &mut task::Context<'_>,
) -> Poll<F::Output> {
    if Current::get().hook_set.get().is_none() & hook_set.is_none() {
        future.poll(cx)
    } else {
        poll_with_hooks(future, hook_set, cx)
    }
}

#[cold]
#[inline(never)]
#[track_caller]
fn poll_with_hooks<F: Future>(
    future: Pin<&mut F>,
    hook_set: &mut Option<HookSet>,
    cx: &mut task::Context<'_>,
) -> Poll<F::Output> {
    if hook_set.is_none() {
        *hook_set = HookSet::for_child(Current::get(), Start::Seq);
    }
    match hook_set {
        Some(hook_set) => hook_set.around(|| future.poll(cx)),
        None => future.poll(cx),
    }
}

/// Drops a body under its own hook set, and tells the hooks that it has ended.
///
/// # Safety
/// The caller owns `future`, and does not use it again.
#[inline(always)]
pub(super) unsafe fn drop_body<F>(future: *mut F, hook_set: &Option<HookSet>) {
    #[cold]
    #[inline(never)]
    fn with_hooks(hook_set: HookSet, drop_future: impl FnOnce()) {
        hook_set.around(|| {
            drop_future();
            hook_set.end();
        });
    }
    // SAFETY: the caller gives the future up, and either arm calls this once.
    let drop_future = move || unsafe { future.drop_in_place() };
    match hook_set {
        Some(hook_set) => with_hooks(hook_set.clone(), drop_future),
        None => drop_future(),
    }
}

impl<F: Future> Drop for InPlace<F> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.frame.is_some() {
            self.abandon();
        }
    }
}
