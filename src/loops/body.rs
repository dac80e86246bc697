//! Lets one call take a plain or an async body, told apart by what the body returns.

use super::engine::Solo;
use super::sinks::Discard;
use super::space::Split;
use super::stages::Each;
use super::{Site, drive};
use crate::tasks::{Cx, Search};
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

/// What the body of a [`forall`](Cx::forall) returns: `()`, or a `Send` future of `()`.
///
/// `Kind` tells the two apart, and is always inferred. No other type can implement this.
#[diagnostic::on_unimplemented(
    message = "a loop's body returns `{Self}`, but must return `()` or a `Send` future of `()`",
    note = "end the body with `;`, or use `map`, `map_reduce` or `try_forall` to keep its values"
)]
pub trait Iteration<Kind>: Launch<Kind> {}

impl<Kind, R: Launch<Kind>> Iteration<Kind> for R {}

/// What the body of a [`try_forall`](Cx::try_forall) returns: `Result<(), E>`, or a `Send` future of that.
///
/// `Kind` tells the two apart, and is always inferred. No other type can implement this.
#[diagnostic::on_unimplemented(
    message = "a fallible loop's body returns `{Self}`, but must return `Result<(), E>` or a `Send` future of that"
)]
pub trait TryIteration<E, Kind>: TryLaunch<E, Kind> {}

impl<E, Kind, R: TryLaunch<E, Kind>> TryIteration<E, Kind> for R {}

#[derive(Debug)]
pub enum Plain {}

#[derive(Debug)]
pub enum Async {}

/// Where a loop was started. Other crates cannot make one, so they cannot call the methods below.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'env> {
    cx: Cx<'env>,
    site: Site,
}

impl<'env> Origin<'env> {
    #[inline(always)]
    #[track_caller]
    pub(super) fn caller(cx: Cx<'env>) -> Self {
        Origin { cx, site: Location::caller() }
    }
}

pub trait Launch<Kind>: Sized {
    /// A future that runs the loop, perhaps leaving some of it to tasks of the enclosing finish.
    fn launch<'env, P, F>(from: Origin<'env>, items: P, body: F) -> impl Future<Output = ()> + Send + 'env
    where
        Self: 'env,
        P: Split + 'env,
        F: Fn(P::Item) -> Self + Send + Sync + 'env;
}

impl Launch<Plain> for () {
    #[inline]
    fn launch<'env, P, F>(from: Origin<'env>, items: P, body: F) -> impl Future<Output = ()> + Send + 'env
    where
        Self: 'env,
        P: Split + 'env,
        F: Fn(P::Item) + Send + Sync + 'env,
    {
        drive::start(from.cx, Solo::new(from.site, items, Each(body), Discard), drop)
    }
}

/// Names the type `!`, which a body that always panics returns.
pub trait Returns {
    type Output;
}

impl<T> Returns for fn() -> T {
    type Output = T;
}

impl Launch<Plain> for <fn() -> ! as Returns>::Output {
    fn launch<'env, P, F>(from: Origin<'env>, items: P, body: F) -> impl Future<Output = ()> + Send + 'env
    where
        Self: 'env,
        P: Split + 'env,
        F: Fn(P::Item) -> Self + Send + Sync + 'env,
    {
        <() as Launch<Plain>>::launch(from, items, move |item| body(item))
    }
}

impl<R: Future<Output = ()> + Send> Launch<Async> for R {
    #[expect(clippy::manual_async_fn, reason = "the bounds on the result must be spelt out")]
    fn launch<'env, P, F>(from: Origin<'env>, items: P, body: F) -> impl Future<Output = ()> + Send + 'env
    where
        Self: 'env,
        P: Split + 'env,
        F: Fn(P::Item) -> R + Send + Sync + 'env,
    {
        // Made at the poll. A future that held it would hold an `R`, and a task could not recurse through the loop.
        async move { from.cx.spawn(drive::fan_out(from.cx, from.site, Arc::new(body), items)) }
    }
}

pub trait TryLaunch<E, Kind>: Sized {
    /// Like `Launch::launch`, with the first error put to `errors`.
    fn try_launch<'env, P, F>(
        from: Origin<'env>,
        items: P,
        body: F,
        errors: Search<E>,
    ) -> impl Future<Output = ()> + Send + 'env
    where
        Self: 'env,
        E: Send + 'env,
        P: Split + 'env,
        F: Fn(P::Item) -> Self + Send + Sync + 'env;
}

impl<E> TryLaunch<E, Plain> for Result<(), E> {
    fn try_launch<'env, P, F>(
        from: Origin<'env>,
        items: P,
        body: F,
        errors: Search<E>,
    ) -> impl Future<Output = ()> + Send + 'env
    where
        Self: 'env,
        E: Send + 'env,
        P: Split + 'env,
        F: Fn(P::Item) -> Self + Send + Sync + 'env,
    {
        <() as Launch<Plain>>::launch(from, items, move |item| {
            if !errors.is_found()
                && let Err(error) = body(item)
            {
                errors.put(error);
            }
        })
    }
}

impl<E, R: Future<Output = Result<(), E>> + Send> TryLaunch<E, Async> for R {
    fn try_launch<'env, P, F>(
        from: Origin<'env>,
        items: P,
        body: F,
        errors: Search<E>,
    ) -> impl Future<Output = ()> + Send + 'env
    where
        Self: 'env,
        E: Send + 'env,
        P: Split + 'env,
        F: Fn(P::Item) -> R + Send + Sync + 'env,
    {
        Launch::<Async>::launch(from, items, move |item| {
            let errors = (!errors.is_found()).then(|| errors.clone());
            Attempt { iteration: errors.is_some().then(|| body(item)), errors }
        })
    }
}

pin_project_lite::pin_project! {
    /// An iteration that reports its error, or nothing if one has been reported already. An `async` block would have
    /// room for the iteration three times.
    struct Attempt<R, E> {
        #[pin]
        iteration: Option<R>,
        errors: Option<Search<E>>,
    }
}

impl<E, R: Future<Output = Result<(), E>>> Future for Attempt<R, E> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        if let Some((iteration, errors)) = this.iteration.as_pin_mut().zip(this.errors.as_ref())
            && let Err(error) = ready!(iteration.poll(context))
        {
            errors.put(error);
        }
        Poll::Ready(())
    }
}
