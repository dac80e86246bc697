//! The handle of a task that has a result.

use super::conclude;
use crate::error::Error;
use crate::primitives::explorer;
use crate::raw::{RawHandle, Stop};
use std::future::poll_fn;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// The result of a task from [`future`](crate::Cx::future). Await it for the value.
///
/// # Cancel safety
/// **Dropping a handle does not cancel its task**, which belongs to its finish. The value is dropped, and a panic
/// goes to the nearest finish that is still open. Awaiting `&mut handle` can be given up and tried again.
///
/// # Panics
/// While the handle exists, a panic in the task cancels nothing: it is kept, and raised at the `.await`. Awaiting
/// a task that was cancelled panics too. [`result`](Handle::result) gives either as an error instead.
#[doc(alias = "JoinHandle")]
pub struct Handle<T>(pub(crate) RawHandle<T>);

impl<T> Handle<T> {
    #[inline(always)]
    pub(super) fn new(raw: RawHandle<T>) -> Self {
        Handle(raw)
    }

    /// Waits for the value, with a panic or a cancellation as an error.
    ///
    /// ```
    /// let failed = serrano::run(async |cx| cx.future(async { panic!("no route") }).result().await);
    /// let error: serrano::Error = failed.map(|()| ()).unwrap_err();
    /// assert_eq!(error.to_string(), "a task panicked: no route");
    /// ```
    ///
    /// # Cancel safety
    /// Dropping the future drops the handle.
    ///
    /// # Panics
    /// Never.
    pub fn result(mut self) -> impl Future<Output = Result<T, Error>> {
        poll_fn(move |cx| {
            self.0.poll(cx.waker()).map_err(|stop| match stop {
                Stop::Cancelled => Error::cancelled(),
                Stop::Failed(failure) => failure.to_error(),
            })
        })
    }

    /// Whether the task has ended, so that an `.await` would not suspend.
    pub fn is_finished(&self) -> bool {
        explorer::tell(explorer::Step::Peek(explorer::Arrival::Task));
        self.0.is_finished()
    }
}

impl<T> Future for Handle<T> {
    type Output = T;

    #[inline(always)]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        conclude(ready!(self.0.poll(cx.waker())), cx.waker())
    }
}

// A panic leaves a handle either whole or spent.
impl<T> UnwindSafe for Handle<T> {}
impl<T> RefUnwindSafe for Handle<T> {}

opaque_debug!(Handle<T>);
