//! A pinned box from the frame allocator, for a future that its parent polls.

use crate::raw::alloc;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll, ready};

/// Frees the future as soon as it is ready.
pub(crate) struct Boxed<F> {
    frame: Option<NonNull<Slot<F>>>,
    _invariant: PhantomData<*mut F>,
}

/// Never empty, as the allocator asks.
#[repr(C)]
union Slot<F> {
    future: std::mem::ManuallyDrop<F>,
    _byte: MaybeUninit<u8>,
}

// SAFETY: `new` demands a `Send` future. With no bound here, the proof for a recursive future has no cycle.
unsafe impl<F> Send for Boxed<F> {}
// SAFETY: a shared reference reaches nothing.
unsafe impl<F> Sync for Boxed<F> {}
impl<F> Unpin for Boxed<F> {}

impl<F> Boxed<F> {
    #[inline(always)]
    pub(crate) fn new(future: F) -> Self
    where
        F: Send,
    {
        let frame = alloc::allocate::<Slot<F>>();
        // SAFETY: just allocated.
        unsafe { frame.cast().write(future) };
        Boxed { frame: Some(frame), _invariant: PhantomData }
    }

    /// # Safety
    /// The frame came from `new`, and is not used again.
    #[inline(always)]
    unsafe fn destroy(frame: NonNull<Slot<F>>) {
        // SAFETY: the frame holds a future, which the caller gives up.
        unsafe {
            let _free = alloc::FreeOnDrop::new(frame);
            frame.cast::<F>().drop_in_place();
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

impl<F: Future> Future for Boxed<F> {
    type Output = F::Output;

    #[inline(always)]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let frame =
            self.frame.expect("a future was polled again after it gave its result; await it only once");
        // SAFETY: the future is ours, and stays in its frame until it is dropped.
        let value = ready!(unsafe { Pin::new_unchecked(frame.cast::<F>().as_mut()) }.poll(cx));
        self.frame = None;
        // SAFETY: the frame came from `new`, and `self` no longer points to it.
        unsafe { Self::destroy(frame) };
        Poll::Ready(value)
    }
}

impl<F> Drop for Boxed<F> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.frame.is_some() {
            self.abandon();
        }
    }
}
