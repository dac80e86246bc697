//! What `#[task]` wraps around a recursive call that is awaited on the spot.

use crate::task::InPlace;
use std::pin::Pin;
use std::task::{Context, Poll};

/// `Box::pin` on the frame allocator, which is several times quicker. Only for the macros.
#[doc(hidden)]
#[inline(always)]
pub fn __recurse<F: Future + Send>(call: F) -> impl Future<Output = F::Output> + Send {
    Call(InPlace::new(call))
}

struct Call<F: Future>(InPlace<F>);

impl<F: Future> Future for Call<F> {
    type Output = F::Output;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.0.poll_as_call(cx)
    }
}
