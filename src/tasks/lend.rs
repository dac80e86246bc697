//! The future of `lend`, and the token that its body gets.

use super::{Cx, conclude};
use crate::raw::{Checkpoint, Lent, RawLend, Stop, checkpoint};
use crate::runtime::Global;
use std::fmt;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// The [`Cx`] of a [`lend`](Cx::lend): its tasks may borrow the lent data, for `'s`, and whatever the enclosing
/// region's may, for `'env`.
#[derive(Clone, Copy)]
pub struct Scoped<'s, 'env: 's> {
    cx: Cx<'s>,
    _lent: Lent<'s, 'env>,
}

impl<'s> Deref for Scoped<'s, '_> {
    type Target = Cx<'s>;

    fn deref(&self) -> &Cx<'s> {
        &self.cx
    }
}

impl fmt::Debug for Scoped<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scoped").finish_non_exhaustive()
    }
}

/// The future of [`Cx::lend`].
#[must_use = "a lend does nothing until it is awaited"]
pub struct Lend<'env, D, F> {
    raw: RawLend<'env, D>,
    body: Option<F>,
}

impl<'env, D: Send + 'env, F> Lend<'env, D, F> {
    #[track_caller]
    pub(super) fn new(cx: Cx<'env>, data: D, body: F) -> Self {
        Lend { raw: RawLend::new(cx.region, data), body: Some(body) }
    }

    /// Cancels the tasks, waits until they are gone, and gives the data back as they left it.
    ///
    /// ```
    /// let data = serrano::run(async |cx| {
    ///     let mut endless = cx.lend(vec![1], |cx, data| {
    ///         data.push(2);
    ///         cx.spawn(std::future::pending());
    ///     });
    ///     assert!(futures::poll!(&mut endless).is_pending());
    ///     endless.cancel().await
    /// });
    /// assert_eq!(data, [1, 2]);
    /// ```
    ///
    /// # Cancel safety
    /// The tasks are cancelled by the call. Dropping the future drops the data, after the last of them.
    ///
    /// # Panics
    /// Raises the first panic of a task, once all have stopped.
    pub fn cancel(self) -> impl Future<Output = D> + Send + use<'env, D, F> {
        let mut raw = self.raw;
        raw.cancel();
        let mut checkpoint = Checkpoint::default();
        poll_fn(move |cx| {
            ready!(checkpoint.poll_once(cx.waker()));
            match ready!(raw.poll(cx)) {
                Err(Stop::Cancelled) => Poll::Ready(raw.take_data()),
                outcome => conclude(outcome, cx.waker()),
            }
        })
    }
}

impl<D, F> Unpin for Lend<'_, D, F> {}

impl<'env, D, F> Future for Lend<'env, D, F>
where
    D: Send + 'env,
    F: for<'s> FnOnce(Scoped<'s, 'env>, &'s mut D),
{
    type Output = D;

    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<D> {
        if let Some(body) = self.body.take() {
            self.raw.start::<Global, _>(|lent, data| {
                body(Scoped { cx: Cx::new(lent.region), _lent: lent }, data)
            });
            ready!(checkpoint(cx.waker()));
        }
        conclude(ready!(self.raw.poll(cx)), cx.waker())
    }
}

impl<D, F> fmt::Debug for Lend<'_, D, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lend").finish_non_exhaustive()
    }
}
