//! The future of `fork`.

use super::Cx;
use crate::raw::RawFork;
use std::pin::Pin;
use std::task::{Context, Poll};

/// The future of [`Cx::fork`]. It is ready once the parent may go on, whether or not the child has ended.
#[must_use = "a fork starts its task only when awaited; `spawn` starts one at once"]
pub struct Fork<F>(RawFork<F>);

impl<F: Future<Output = ()>> Fork<F> {
    #[inline(always)]
    pub(super) fn new<'env>(cx: Cx<'env>, task: F) -> Self
    where
        F: Send + 'env,
    {
        Fork(RawFork::new(cx.region, task))
    }
}

impl<F> Unpin for Fork<F> {}

impl<F: Future<Output = ()>> Future for Fork<F> {
    type Output = ();

    #[inline(always)]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.poll(cx.waker())
    }
}

opaque_debug!(Fork<F>);
