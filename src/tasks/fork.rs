//! The future of `fork`.

use super::Cx;
use crate::raw::RawFork;
use crate::raw::observe::Name;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};

/// The future of [`Cx::fork`]. It is ready once the parent may go on, whether or not the child has ended.
#[must_use = "a fork starts its task only when awaited; `spawn` starts one at once"]
pub struct Fork<F>(RawFork<F>, Name);

impl<F: Future<Output = ()>> Fork<F> {
    #[inline(always)]
    pub(super) fn new<'env>(cx: Cx<'env>, task: F) -> Self
    where
        F: Send + 'env,
    {
        Fork(RawFork::new(cx.region, task), Name::of_child())
    }
}

impl<F> Unpin for Fork<F> {}

impl<F: Future<Output = ()>> Future for Fork<F> {
    type Output = ();

    #[inline(always)]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Fork(fork, name) = &mut *self;
        if name.text().is_some() {
            return poll_named(std::mem::take(name), &mut || fork.poll(cx.waker()));
        }
        fork.poll(cx.waker())
    }
}

#[cold]
#[track_caller]
fn poll_named(name: Name, poll: &mut dyn FnMut() -> Poll<()>) -> Poll<()> {
    name.introduce(Some(Location::caller()), poll)
}

opaque_debug!(Fork<F>);
