//! What `#[task]` wraps around a recursive function, and around its calls to itself.

use crate::raw::Boxed;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::task::{Context, Poll};

/// `Box::pin` on the frame allocator, which is several times quicker. Only for the macros.
#[doc(hidden)]
#[inline(always)]
pub fn __recurse<F: Future + Send>(call: F) -> impl Future<Output = F::Output> + Send {
    Boxed::new(call)
}

pin_project_lite::pin_project! {
    /// A function whose base case `#[task]` has moved in front of its future. Only for the macros.
    #[doc(hidden)]
    #[project = Stage]
    #[project_replace = OwnedStage]
    #[allow(missing_debug_implementations, missing_docs)]
    pub enum __Staged<H, F> {
        Unpolled { head: H },
        Running { #[pin] future: F },
        Spent,
    }
}

impl<H: FnOnce() -> ControlFlow<F::Output, F>, F: Future> __Staged<H, F> {
    /// At the first poll, `head` gives either the base case's value or the future for all other cases.
    #[inline(always)]
    pub fn new(head: H) -> Self {
        __Staged::Unpolled { head }
    }
}

impl<H: FnOnce() -> ControlFlow<F::Output, F>, F: Future> Future for __Staged<H, F> {
    type Output = F::Output;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        if matches!(*self, __Staged::Unpolled { .. })
            && let OwnedStage::Unpolled { head } = self.as_mut().project_replace(__Staged::Spent)
        {
            match head() {
                ControlFlow::Break(value) => return Poll::Ready(value),
                ControlFlow::Continue(future) => self.set(__Staged::Running { future }),
            }
        }
        match self.project() {
            Stage::Running { future } => future.poll(cx),
            _ => panic!("a future was polled again after it gave its result; await it only once"),
        }
    }
}
