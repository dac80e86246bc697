//! `try_join`.

use super::{Cx, conclude};
use crate::raw::{Outcome, RawJoin, Stop, UntilError, contain};
use crate::runtime::Global;
use std::future::poll_fn;
use std::task::{Poll, ready};

impl<'env> Cx<'env> {
    /// A [`join`](Cx::join) of two futures that may fail. The first error cancels the other branch, and is given once
    /// that has stopped.
    ///
    /// A cancelled branch is dropped when it next suspends, or before it starts. Long synchronous code in it can ask
    /// [`is_cancelled`](crate::is_cancelled).
    ///
    /// ```
    /// let size = |width: &'static str, height: &'static str| {
    ///     serrano::run(|cx| cx.try_join(async { width.parse::<u32>() }, async { height.parse::<u32>() }))
    /// };
    /// assert_eq!(size("640", "480"), Ok((640, 480)));
    /// assert!(size("640", "tall").is_err());
    /// ```
    ///
    /// # Errors
    /// That of the branch which failed. If both did, that of `a`. The other's value or error is dropped.
    ///
    /// # Cancel safety
    /// As for [`join`](Cx::join).
    ///
    /// # Panics
    /// As for [`join`](Cx::join), and a panic wins over an error. A promise that the error broke does not count as one.
    #[inline(always)]
    pub fn try_join<A, B, T, U, E>(
        self,
        a: A,
        b: B,
    ) -> impl Future<Output = Result<(T, U), E>> + Send + Unpin + use<'env, A, B, T, U, E>
    where
        A: Future<Output = Result<T, E>> + Send + 'env,
        B: Future<Output = Result<U, E>> + Send + 'env,
        T: Send + 'env,
        U: Send + 'env,
        E: Send + 'env,
    {
        let mut join = RawJoin::<A, B, UntilError>::new(self.region, a, b);
        poll_fn(move |cx| {
            let result = match join.try_inline(cx) {
                Some((first, second)) => ready!(conclude(first_error(Ok(first), Ok(second)), cx.waker())),
                None => ready!(conclude(
                    ready!(join.poll_tasks_with::<Global, _>(cx.waker(), first_error)),
                    cx.waker()
                )),
            };
            join.confirm_over();
            Poll::Ready(result)
        })
    }
}

/// [`Cx::try_join`] for branches that borrow nothing.
///
/// ```
/// #[serrano::task]
/// async fn checked_fib(n: u32) -> Result<u8, &'static str> {
///     if n < 2 {
///         return Ok(n as u8);
///     }
///     let (a, b) = serrano::try_join(checked_fib(n - 1), checked_fib(n - 2)).await?;
///     a.checked_add(b).ok_or("overflow")
/// }
///
/// assert_eq!(serrano::run(|_| checked_fib(13)), Ok(233));
/// assert_eq!(serrano::run(|_| checked_fib(90)), Err("overflow"));
/// ```
///
/// # Errors
/// As for [`Cx::try_join`].
///
/// # Cancel safety
/// As for [`Cx::try_join`].
///
/// # Panics
/// As for [`Cx::try_join`], and wherever [`join`](crate::join()) does.
#[inline(always)]
pub fn try_join<A, B, T, U, E>(a: A, b: B) -> impl Future<Output = Result<(T, U), E>> + Send + Unpin
where
    A: Future<Output = Result<T, E>> + Send + 'static,
    B: Future<Output = Result<U, E>> + Send + 'static,
    T: Send + 'static,
    U: Send + 'static,
    E: Send + 'static,
{
    Cx::EVERYWHERE.try_join(a, b)
}

#[inline(always)]
fn first_error<T, U, E>(a: Outcome<Result<T, E>>, b: Outcome<Result<U, E>>) -> Outcome<Result<(T, U), E>> {
    match (a, b) {
        (Ok(Ok(a)), Ok(Ok(b))) => Ok(Ok((a, b))),
        (Ok(Err(error)), other) => unless_it_panicked(error, other).map(Err),
        (other, Ok(Err(error))) => unless_it_panicked(error, other).map(Err),
        (a, b) => Err(Stop::of_either(a, b)),
    }
}

#[cold]
fn unless_it_panicked<T, E>(error: E, other: Outcome<T>) -> Outcome<E> {
    match other {
        Err(Stop::Failed(panic)) if !panic.is_consequence() => {
            contain(|| drop(error));
            Err(Stop::Failed(panic))
        }
        other => {
            contain(|| drop(other));
            Ok(error)
        }
    }
}
