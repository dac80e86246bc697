//! A finish that can be cancelled from inside or outside, and then awaited to its end.

use super::conclude;
use super::off_stack::off_stack;
use crate::primitives::Mutex;
use crate::primitives::explorer::{self, Step};
use crate::raw::{RawFinish, ScopeRef, Stop};
use crate::runtime::Global;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};

/// A [`finish`](crate::finish) that a [`Canceller`] can end early. It gives `None` if that happened, and in either
/// case only once every task is gone.
///
/// ```
/// let ended = serrano::run(|cx| {
///     serrano::cancellable(async move |canceller| {
///         cx.spawn(std::future::pending());
///         cx.spawn(async move { canceller.cancel() });
///     })
/// });
/// assert_eq!(ended, None);
/// ```
///
/// # Cancel safety
/// As for [`finish`](crate::finish()): dropping it cancels its tasks and returns at once.
///
/// # Panics
/// As for [`finish`](crate::finish()). Cancelling hides no panic, but a promise that was broken on the way to it does not count as one.
pub async fn cancellable<F: Future>(body: impl FnOnce(Canceller) -> F) -> Option<F::Output> {
    let body = off_stack(body);
    let canceller = &Canceller(Arc::default());
    let mut finish = pin!(RawFinish::<_, Global>::new(async move {
        let mut body = pin!(async move { body(canceller.clone()).await });
        poll_fn(|cx| if canceller.follow(cx.waker()) { body.as_mut().poll(cx) } else { Poll::Pending }).await
    }));
    poll_fn(|cx| match ready!(finish.as_mut().poll(cx)) {
        Err(Stop::Cancelled) if canceller.is_cancelled() => Poll::Ready(None),
        // A task may drop its promises before it cancels, as `?` does, and their readers may fail meanwhile.
        Err(Stop::Failed(failure)) if failure.is_consequence() && canceller.is_cancelled() => {
            Poll::Ready(None)
        }
        outcome => conclude(outcome, cx.waker()).map(Some),
    })
    .await
}

/// Ends a [`cancellable`] finish early. It can be cloned, and used from any task or thread.
#[doc(alias = "CancellationToken", alias = "AbortHandle")]
#[derive(Clone)]
pub struct Canceller(Arc<Mutex<Target>>);

#[derive(Default)]
struct Target {
    cancelled: bool,
    /// The finish's scope at the body's last poll. It may have closed since, if it ran out of tasks.
    scope: Option<ScopeRef>,
    body: Option<Waker>,
}

impl Canceller {
    /// Cancels the body and every task under it, and returns at once. After the finish has ended it does nothing.
    pub fn cancel(&self) {
        let _step = explorer::interfere();
        let mut target = self.0.lock();
        target.cancelled = true;
        // The scope stays, so that each of several callers finds it cancelled on return.
        let (scope, body) = (target.scope.clone(), target.body.take());
        drop(target);
        if let Some(scope) = scope {
            scope.cancel();
        }
        if let Some(body) = body {
            body.wake();
        }
    }

    /// Whether [`cancel`](Canceller::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        explorer::tell(Step::Look);
        self.0.lock().cancelled
    }

    /// Notes the scope that the body is being polled in. False, with that scope cancelled, if it must not go on.
    fn follow(&self, waker: &Waker) -> bool {
        let (scope, waker) = (ScopeRef::current(), waker.clone());
        let mut target = self.0.lock();
        let earlier = (std::mem::replace(&mut target.scope, scope), target.body.replace(waker));
        let cancelled = target.cancelled;
        drop(target);
        drop(earlier);
        if cancelled {
            self.cancel();
        }
        !cancelled
    }
}

opaque_debug!(Canceller);
