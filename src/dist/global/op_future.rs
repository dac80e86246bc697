//! Awaiting an array operation. A task may wait beside a hundred thousand others, so one element needs no allocation.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;

use super::issue::unpack;
use crate::dist::engine::replies::Reply;
use crate::dist::{Epoch, Error};

/// What awaiting an [`Op`](super::Op) turns it into.
///
/// # Cancel safety
/// As for [`Op`](super::Op).
///
/// # Panics
/// As for any use of an [`Epoch`], and if it is polled after it has given its result.
#[must_use = "an array operation's result is lost unless it is awaited"]
pub struct OpFuture<'a, R>(pub(super) Stage<'a, R>);

pub(super) enum Stage<'a, R> {
    /// One element, on another rank. `read` takes as many bytes as an `R` has.
    Asked {
        epoch: &'a Epoch,
        reply: Reply<'a>,
        array: u64,
        owner: u32,
        read: fn(&[u8]) -> R,
    },
    /// One element here, or an error.
    Known {
        result: Option<Result<R, Error>>,
        yields: bool,
    },
    Many(BoxFuture<'a, Result<R, Error>>),
}

/// The result is never pinned.
impl<R> Unpin for OpFuture<'_, R> {}

impl<R> Future for OpFuture<'_, R> {
    type Output = Result<R, Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match &mut self.get_mut().0 {
            Stage::Asked { epoch, reply, array, owner, read } => {
                let reply = ready!(Pin::new(reply).poll(cx))?;
                Poll::Ready(unpack(epoch, *array, *owner as usize, size_of::<R>(), &reply).map(*read))
            }
            Stage::Known { result, yields } => {
                if std::mem::take(yields) {
                    ready!(Pin::new(&mut crate::yield_now()).poll(cx));
                }
                ready!(Pin::new(&mut crate::checkpoint()).poll(cx));
                Poll::Ready(result.take().expect("an array operation was polled after it had ended"))
            }
            Stage::Many(future) => future.as_mut().poll(cx),
        }
    }
}

impl<R> fmt::Debug for OpFuture<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpFuture").finish_non_exhaustive()
    }
}
