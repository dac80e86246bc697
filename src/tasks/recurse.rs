//! What `#[task]` wraps around a recursive call that is awaited on the spot.

use crate::raw::Boxed;

/// `Box::pin` on the frame allocator, which is several times quicker. Only for the macros.
#[doc(hidden)]
#[inline(always)]
pub fn __recurse<F: Future + Send>(call: F) -> impl Future<Output = F::Output> + Send {
    Boxed::new(call)
}
