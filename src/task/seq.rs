//! The body of a `seq` clause that holds: a future on the heap, which its parent polls.

use super::alloc;
use super::ambient::Ambient;
use super::context::{Context, Start, Switch};
use super::failure::{Stop, catch, contain};
use super::frame::Joinable;
use super::handle::RawHandle;
use std::marker::PhantomData;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{self, Poll, ready};

/// Gives the allocation a size even if the future has none.
struct Slot<F> {
    future: F,
    _never_empty: std::mem::MaybeUninit<u8>,
}

/// Like a pinned box, from the frame allocator, and with a context of its own like any other child.
pub(crate) struct InPlace<F> {
    /// `None` once the future is gone.
    slot: Option<NonNull<Slot<F>>>,
    context: Option<Context>,
    started: bool,
    _invariant: PhantomData<fn(F) -> F>,
}

// SAFETY: `new` demands a `Send` future.
unsafe impl<F> Send for InPlace<F> {}
// SAFETY: a shared reference reaches nothing.
unsafe impl<F> Sync for InPlace<F> {}

impl<F: Future> InPlace<F> {
    #[inline(always)]
    pub(crate) fn new(future: F) -> Self
    where
        F: Send,
    {
        let slot = alloc::allocate::<Slot<F>>();
        // SAFETY: just allocated.
        unsafe { (&raw mut (*slot.as_ptr()).future).write(future) };
        InPlace { slot: Some(slot), context: None, started: false, _invariant: PhantomData }
    }

    /// Takes the body back, if it was never polled and so is not pinned.
    #[inline(always)]
    pub(crate) fn take_unpolled(&mut self) -> Option<F> {
        let slot = self.slot.take_if(|_| !self.started)?;
        // SAFETY: the slot is ours, and is not used again.
        unsafe {
            let _free = alloc::FreeOnDrop::new(slot);
            Some((&raw const (*slot.as_ptr()).future).read())
        }
    }

    #[inline(always)]
    #[track_caller]
    fn begin(&mut self) -> NonNull<Slot<F>> {
        let slot =
            self.slot.expect("a `seq` clause was polled again after it gave its result; await it once");
        if !self.started {
            self.started = true;
            self.context = Context::for_child(Ambient::get(), Start::Seq);
        }
        slot
    }

    /// Polls the body, and drops it once it is ready.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll(&mut self, cx: &mut task::Context<'_>) -> Poll<F::Output> {
        let slot = self.begin();
        let switch = self.context.as_ref().map(|context| Switch::to(Some(context)));
        // SAFETY: the future is ours, and stays in its slot until it is dropped.
        let value = ready!(unsafe { Pin::new_unchecked(&mut (*slot.as_ptr()).future) }.poll(cx));
        drop(switch);
        self.destroy();
        Poll::Ready(value)
    }

    /// Like `poll`, with the value or the panic kept behind a handle, as a task's would be.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll_into_handle(&mut self, cx: &mut task::Context<'_>) -> Poll<RawHandle<F::Output>> {
        self.begin();
        let outcome = match catch(|| self.poll(cx)) {
            Ok(polled) => Ok(ready!(polled)),
            Err(mut failure) => {
                contain(|| self.destroy());
                failure.set_home(Ambient::get().scope.get());
                Err(Stop::Failed(failure))
            }
        };
        Poll::Ready(Joinable::<std::future::Ready<F::Output>>::settled(outcome, self.context.take()))
    }

    /// Tells the parent's hooks that it has the body's result.
    #[inline(always)]
    pub(crate) fn join(&mut self) {
        if let Some(context) = self.context.take() {
            context.joined();
        }
    }
}

impl<F> InPlace<F> {
    #[inline(always)]
    fn destroy(&mut self) {
        let Some(slot) = self.slot.take() else { return };
        // SAFETY: the slot is ours, and is not used again.
        let drop_future = || unsafe {
            let _free = alloc::FreeOnDrop::new(slot);
            (&raw mut (*slot.as_ptr()).future).drop_in_place();
        };
        match &self.context {
            None => drop_future(),
            Some(context) => context.around(|| {
                drop_future();
                context.end();
            }),
        }
    }
}

impl<F> Drop for InPlace<F> {
    #[inline(always)]
    fn drop(&mut self) {
        self.destroy();
    }
}
