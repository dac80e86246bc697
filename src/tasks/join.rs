//! The future of `join`.

use super::{Cx, conclude};
use crate::raw::RawJoin;
use crate::runtime::Global;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

/// The future of [`Cx::join`].
#[must_use = "a join does nothing until it is awaited"]
pub struct Join<A: Future, B: Future>(RawJoin<A, B>);

impl<A: Future, B: Future> Join<A, B> {
    #[inline(always)]
    pub(super) fn new<'env>(cx: Cx<'env>, a: A, b: B) -> Self
    where
        A: Future<Output: Send + 'env> + Send + 'env,
        B: Future<Output: Send + 'env> + Send + 'env,
    {
        Join(RawJoin::new(cx.region, a, b))
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn poll_tasks(&mut self, waker: &Waker) -> Poll<(A::Output, B::Output)> {
        conclude(ready!(self.0.poll_tasks::<Global>(waker)), waker)
    }
}

impl<A: Future, B: Future> Unpin for Join<A, B> {}

impl<A: Future, B: Future> Future for Join<A, B> {
    type Output = (A::Output, B::Output);

    #[inline(always)]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let both = match self.0.try_inline(cx) {
            Some(both) => both,
            None => ready!(self.poll_tasks(cx.waker())),
        };
        self.0.confirm_over();
        Poll::Ready(both)
    }
}

impl<A: Future, B: Future> fmt::Debug for Join<A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Join").finish_non_exhaustive()
    }
}
