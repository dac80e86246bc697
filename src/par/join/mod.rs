//! Joins of futures that borrow anything. Other threads poll a branch only while the join itself is being polled.
//!
//! `pair.rs` polls two branches side by side, `wakes.rs` decides which of them a wake polls again, and `turn.rs` when
//! they all give way. The joins of many futures are balanced trees of joins of two.

mod branch;
mod pair;
mod turn;
mod wakes;

use crate::raw::observe::{Attributed, Manner};
use crate::raw::{self, Boxed, Failure};
use crate::tasks::{Finish, finish};
use branch::{Branch, Step};
use pair::History;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

/// Runs two futures, in parallel if a worker is free, and gives both results. They may borrow anything, await
/// anything, each other included, and recurse to any depth.
///
/// ```
/// use serrano::par;
///
/// #[serrano::task]
/// async fn sort(numbers: &mut [u32]) {
///     if numbers.len() > 100 {
///         let (left, right) = numbers.split_at_mut(numbers.len() / 2);
///         par::join(sort(left), sort(right)).await;
///     }
///     numbers.sort(); // merges the two runs
/// }
///
/// let mut numbers: Vec<u32> = (0..1000).rev().collect();
/// futures::executor::block_on(sort(&mut numbers));
/// assert!(numbers.is_sorted());
/// ```
///
/// The branches advance only while the join is polled, and a poll lasts until neither is running. A long recursion
/// gives way about once a millisecond, at its inner joins. A branch that a worker takes sees the caller's task-locals
/// and span, and with the feature `tokio` its tokio context. Outside any [`finish`], the join is one.
///
/// # Cancel safety
/// Dropping it drops both branches, at once and on this thread. Leaking it is harmless.
///
/// # Panics
/// A panic in one branch is raised at the `.await`, once the other has suspended and been dropped.
#[inline(always)]
#[track_caller]
pub fn join<A, B>(a: A, b: B) -> impl Future<Output = (A::Output, B::Output)> + Send
where
    A: Future<Output: Send> + Send,
    B: Future<Output: Send> + Send,
{
    let both = |a: Option<A::Output>, b: Option<B::Output>| a.zip(b);
    let join = Join::new(Branch::new(a, |_: &A::Output| false), Branch::new(b, |_: &B::Output| false), both);
    Attributed::new(Manner::Forks, join)
}

/// A [`join`] of futures that can fail. The first error drops the other branch, as soon as that has suspended.
///
/// ```
/// let texts = ["1", "two"];
/// let parse = async |index: usize| texts[index].parse::<u32>();
/// assert!(futures::executor::block_on(serrano::par::try_join(parse(0), parse(1))).is_err());
/// ```
///
/// # Errors
/// That of a branch. If both have failed, it is the one of `a`.
///
/// # Cancel safety
/// As for [`join`].
///
/// # Panics
/// As for [`join`]. An error hides no panic.
#[inline(always)]
#[track_caller]
pub fn try_join<A, B, TA, TB, E>(a: A, b: B) -> impl Future<Output = Result<(TA, TB), E>> + Send
where
    A: Future<Output = Result<TA, E>> + Send,
    B: Future<Output = Result<TB, E>> + Send,
    TA: Send,
    TB: Send,
    E: Send,
{
    let both = |a: Option<A::Output>, b: Option<B::Output>| match (a, b) {
        (Some(Ok(a)), Some(Ok(b))) => Some(Ok((a, b))),
        (Some(Err(error)), _) | (_, Some(Err(error))) => Some(Err(error)),
        _ => None,
    };
    Attributed::new(
        Manner::Forks,
        Join::new(Branch::new(a, Result::is_err), Branch::new(b, Result::is_err), both),
    )
}

/// A [`join`] of any number of futures, which gives their results in order.
///
/// ```
/// let words = ["async", "finish"];
/// let lengths = serrano::par::join_all(words.iter().map(async |word| word.len()));
/// assert_eq!(futures::executor::block_on(lengths), [5, 6]);
/// ```
///
/// # Cancel safety
/// As for [`join`].
///
/// # Panics
/// As for [`join`].
#[track_caller]
pub fn join_all<F>(futures: impl IntoIterator<Item = F>) -> impl Future<Output = Vec<F::Output>> + Send
where
    F: Future<Output: Send> + Send,
{
    let all = all(futures.into_iter().map(Some).collect(), Ok::<_, Infallible>);
    Attributed::new(Manner::Splits, async {
        let Ok(values) = all.await;
        values
    })
}

/// A [`try_join`] of any number of futures, which gives their values in order.
///
/// ```
/// let texts = ["1", "2"];
/// let numbers = serrano::par::try_join_all(texts.iter().map(async |text| text.parse::<u32>()));
/// assert_eq!(futures::executor::block_on(numbers), Ok(vec![1, 2]));
/// ```
///
/// # Errors
/// That of the earliest in order among the futures that have failed by the time that all have stopped.
///
/// # Cancel safety
/// As for [`join`].
///
/// # Panics
/// As for [`try_join`].
#[track_caller]
pub fn try_join_all<F, T, E>(
    futures: impl IntoIterator<Item = F>,
) -> impl Future<Output = Result<Vec<T>, E>> + Send
where
    F: Future<Output = Result<T, E>> + Send,
    T: Send,
    E: Send,
{
    Attributed::new(Manner::Splits, all(futures.into_iter().map(Some).collect(), |result| result))
}

async fn all<F: Future + Send, T: Send, E: Send>(
    mut futures: Vec<Option<F>>,
    judge: impl Fn(F::Output) -> Result<T, E> + Copy + Send,
) -> Result<Vec<T>, E> {
    let mut values: Vec<Option<T>> = futures.iter().map(|_| None).collect();
    fill(&mut futures, &mut values, judge).await?;
    Ok(values.into_iter().flatten().collect())
}

#[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proved `Send`")]
fn fill<F: Future + Send, T: Send, E: Send>(
    futures: &mut [Option<F>],
    values: &mut [Option<T>],
    judge: impl Fn(F::Output) -> Result<T, E> + Copy + Send,
) -> impl Future<Output = Result<(), E>> + Send {
    async move {
        if futures.len() > 1 {
            let half = futures.len() / 2;
            let (futures, values) = (futures.split_at_mut(half), values.split_at_mut(half));
            try_join(fill(futures.0, values.0, judge), fill(futures.1, values.1, judge)).await?;
        } else if let Some(future) = futures.first_mut().and_then(Option::take) {
            let output = future.await;
            values[0] = Some(judge(output)?);
        }
        Ok(())
    }
}

pin_project_lite::pin_project! {
    /// Two branches, and how their values make the join's. They live on the heap, so recursion needs no other box.
    struct Pair<A: Step, B: Step, C> {
        #[pin]
        a: A,
        #[pin]
        b: B,
        history: Option<Box<History>>,
        combine: C,
    }

    impl<A: Step, B: Step, C> PinnedDrop for Pair<A, B, C> {
        #[inline(always)]
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            // Only a join that has been polled can hold a long chain of others.
            if this.history.is_some() {
                pair::cancel([this.a, this.b]);
            }
        }
    }
}

impl<FA: Future, SA, FB: Future, SB, C, T> Future for Pair<Branch<FA, SA>, Branch<FB, SB>, C>
where
    Branch<FA, SA>: Step,
    Branch<FB, SB>: Step,
    C: Fn(Option<FA::Output>, Option<FB::Output>) -> Option<T>,
{
    type Output = T;

    #[inline(always)]
    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let mut this = self.project();
        ready!(pair::poll((this.a.as_mut(), this.b.as_mut()), this.history, cx.waker()));
        if this.a.has_failed() || this.b.has_failed() {
            return raise([this.a.take_failure(), this.b.take_failure()], cx.waker());
        }
        match (this.combine)(this.a.take_value(), this.b.take_value()) {
            Some(both) => Poll::Ready(both),
            None if raw::is_still_raising(cx.waker()) => Poll::Pending,
            None => panic!("a join was polled again after it gave its result; await it only once"),
        }
    }
}

#[cold]
#[inline(never)]
#[track_caller]
fn raise<T>(failures: [Option<Failure>; 2], waker: &Waker) -> Poll<T> {
    if let Some(failure) = failures.into_iter().flatten().reduce(Failure::first_of) {
        failure.raise_in_poll(waker);
    }
    Poll::Pending
}

/// A pair, which moves into a finish of its own if it is polled outside any. Tasks that its branches start can then
/// outlive a poll, wherever the branch ran.
enum Join<P: Future> {
    Bare(P),
    InFinish(Boxed<Finish<P>>),
    Moving,
}

impl<A: Step, B: Step, C: Send> Join<Boxed<Pair<A, B, C>>>
where
    Pair<A, B, C>: Future,
{
    #[inline(always)]
    fn new(a: A, b: B, combine: C) -> Self {
        Join::Bare(Boxed::new(Pair { a, b, history: None, combine }))
    }
}

impl<P: Future<Output: Send> + Send + Unpin> Join<P> {
    #[cold]
    #[inline(never)]
    #[track_caller]
    fn poll_in_finish(&mut self, cx: &mut Context<'_>) -> Poll<P::Output> {
        *self = match std::mem::replace(self, Join::Moving) {
            Join::Bare(pair) => Join::InFinish(Boxed::new(finish(pair))),
            wrapped => wrapped,
        };
        let Join::InFinish(finish) = self else { unreachable!("the pair has just been moved") };
        Pin::new(finish).poll(cx)
    }
}

impl<P: Future<Output: Send> + Send + Unpin> Future for Join<P> {
    type Output = P::Output;

    #[inline(always)]
    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<P::Output> {
        match self.get_mut() {
            Join::Bare(pair) if raw::sync::is_in_a_finish() => Pin::new(pair).poll(cx),
            other => other.poll_in_finish(cx),
        }
    }
}
