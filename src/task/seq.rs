//! A future on the heap that its parent polls: the body of a `seq` clause that holds, or a recursive call.

use super::alloc;
use super::ambient::Ambient;
use super::context::{Context, Start};
use super::failure::{Failure, Stop, catch, contain};
use super::frame::{Joinable, Task, Unstarted};
use super::handle::RawHandle;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{self, Poll, ready};

/// Like a pinned box, from the frame allocator. Of the frame's header only the context is written.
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

/// The context of a body that has ended.
pub(crate) struct Ended(Option<Context>);

impl Ended {
    /// Tells the parent's hooks that it has the body's result.
    #[inline(always)]
    pub(crate) fn join(self) {
        if let Some(context) = self.0 {
            context.joined();
        }
    }
}

#[inline(always)]
fn context_of(frame: Task) -> *mut Option<Context> {
    // SAFETY: this only finds a field of an allocated frame.
    unsafe { &raw mut (*frame.0.as_ptr()).context }.cast()
}

impl<F: Future> InPlace<F> {
    #[inline(always)]
    pub(crate) fn new(future: F) -> Self
    where
        F: Send,
    {
        let frame = Unstarted::<Joinable<F>>::new(future).into_task();
        // SAFETY: the frame is ours.
        unsafe { context_of(frame).write(None) };
        InPlace { frame: Some(frame), _invariant: PhantomData }
    }

    #[inline(always)]
    #[track_caller]
    fn frame(&self) -> Task {
        self.frame.expect("a future was polled again after it gave its result; await it only once")
    }

    /// Polls the future as a part of its parent.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll_as_call(&mut self, cx: &mut task::Context<'_>) -> Poll<F::Output> {
        // SAFETY: the future is ours, and stays in its frame until it is dropped.
        let value = ready!(unsafe { Pin::new_unchecked(&mut *Joinable::<F>::future(self.frame())) }.poll(cx));
        self.destroy();
        Poll::Ready(value)
    }

    /// Polls the future with a context of its own, like any other child.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll(&mut self, cx: &mut task::Context<'_>) -> Poll<(F::Output, Ended)> {
        // SAFETY: the frame is ours, and `new` wrote the context.
        if Ambient::get().context.get().is_none() && unsafe { (*context_of(self.frame())).is_none() } {
            self.poll_as_call(cx).map(|value| (value, Ended(None)))
        } else {
            self.poll_in_context(cx)
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn poll_in_context(&mut self, cx: &mut task::Context<'_>) -> Poll<(F::Output, Ended)> {
        let frame = self.frame();
        // SAFETY: the frame is ours, and `new` wrote the context.
        let slot = unsafe { &mut *context_of(frame) };
        if slot.is_none() {
            *slot = Context::for_child(Ambient::get(), Start::Seq);
        }
        let context = slot.clone();
        // SAFETY: as in `poll_as_call`.
        let mut poll = || unsafe { Pin::new_unchecked(&mut *Joinable::<F>::future(frame)) }.poll(cx);
        let value = ready!(match &context {
            Some(context) => context.around(poll),
            None => poll(),
        });
        self.destroy();
        Poll::Ready((value, Ended(context)))
    }

    /// Like `poll`, with the value or the panic kept behind a handle, as a task's would be.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll_into_handle(&mut self, cx: &mut task::Context<'_>) -> Poll<RawHandle<F::Output>> {
        self.frame();
        match catch(|| self.poll(cx)) {
            Ok(polled) => polled.map(|(value, ended)| Joinable::<F>::settled(Ok(value), ended.0)),
            Err(failure) => Poll::Ready(self.keep(failure)),
        }
    }

    #[cold]
    #[inline(never)]
    fn keep(&mut self, mut failure: Failure) -> RawHandle<F::Output> {
        // SAFETY: the frame is ours, and `new` wrote the context.
        let context = self.frame.and_then(|frame| unsafe { (*context_of(frame)).clone() });
        contain(|| self.destroy());
        failure.set_home(Ambient::get().scope.get());
        Joinable::<F>::settled(Err(Stop::Failed(failure)), context)
    }

    #[inline(always)]
    fn destroy(&mut self) {
        let Some(frame) = self.frame.take() else { return };
        // SAFETY: the frame is ours, holds a future and a context, and is not used again.
        unsafe {
            let _free = alloc::FreeOnDrop::new(frame.0.cast::<Joinable<F>>());
            match context_of(frame).read() {
                None => Joinable::<F>::future(frame).drop_in_place(),
                Some(context) => drop_in_context(Joinable::<F>::future(frame), context),
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn abandon(&mut self) {
        self.destroy();
    }
}

/// # Safety
/// The caller owns `future`, and does not use it again.
#[cold]
#[inline(never)]
unsafe fn drop_in_context<F>(future: *mut F, context: Context) {
    context.around(|| {
        // SAFETY: as above.
        unsafe { future.drop_in_place() };
        context.end();
    });
}

impl<F: Future> Drop for InPlace<F> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.frame.is_some() {
            self.abandon();
        }
    }
}
