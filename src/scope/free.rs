//! The calls that need no [`Cx`]: those for work that borrows nothing, and questions about the running task.

use super::{Cx, Fork, Handle, Join, Lend, Scoped};
use crate::task;

/// [`Cx::spawn`] for a task that borrows nothing. The task belongs to the enclosing finish, which waits for it.
///
/// ```
/// let (sender, receiver) = std::sync::mpsc::channel();
/// serrano::run(async |_| serrano::spawn(async move { sender.send(42).unwrap() }));
/// assert_eq!(receiver.try_recv(), Ok(42));
/// ```
///
/// # Panics
/// Outside any finish.
#[inline(always)]
#[track_caller]
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    Cx::EVERYWHERE.spawn(task);
}

/// [`Cx::spawn_at`] for a task that borrows nothing.
///
/// # Panics
/// Outside any finish, or if the runtime has no such place.
#[track_caller]
pub fn spawn_at(place: usize, task: impl Future<Output = ()> + Send + 'static) {
    Cx::EVERYWHERE.spawn_at(place, task);
}

/// [`Cx::fork`] for a task that borrows nothing.
///
/// # Cancel safety
/// As for `Cx::fork`.
///
/// # Panics
/// As for `Cx::fork`, and if it is awaited outside any finish.
#[inline(always)]
pub fn fork<F: Future<Output = ()> + Send + 'static>(task: F) -> Fork<F> {
    Cx::EVERYWHERE.fork(task)
}

/// [`Cx::future`] for a task that borrows nothing.
///
/// ```
/// let sum = serrano::run(async |_| {
///     let upper = serrano::future(async { (51..=100).sum::<u32>() });
///     (1..=50).sum::<u32>() + upper.await
/// });
/// assert_eq!(sum, 5050);
/// ```
///
/// # Cancel safety
/// As for `Cx::future`.
///
/// # Panics
/// As for `Cx::future`, and outside any finish.
#[inline(always)]
#[track_caller]
pub fn future<F>(task: F) -> Handle<F::Output>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    Cx::EVERYWHERE.future(task)
}

/// [`Cx::join`] for futures that borrow nothing.
///
/// ```
/// #[serrano::task]
/// async fn fib(n: u32) -> u64 {
///     if n < 2 {
///         return n.into();
///     }
///     let (a, b) = serrano::join(fib(n - 1), fib(n - 2)).await;
///     a + b
/// }
///
/// assert_eq!(serrano::run(|_| fib(20)), 6765);
/// ```
///
/// # Cancel safety
/// As for `Cx::join`.
///
/// # Panics
/// As for `Cx::join`, and if it is awaited outside any finish.
#[inline(always)]
pub fn join<A, B>(a: A, b: B) -> Join<A, B>
where
    A: Future<Output: Send + 'static> + Send + 'static,
    B: Future<Output: Send + 'static> + Send + 'static,
{
    Cx::EVERYWHERE.join(a, b)
}

/// [`Cx::lend`] for data and a body that borrow nothing.
/// Like [`finish`](crate::finish), it works from any executor.
///
/// ```
/// let sorting = serrano::lend(vec![vec![2, 1], vec![4, 3]], |cx, rows| {
///     rows.iter_mut().for_each(|row| cx.spawn(async { row.sort() }));
/// });
/// assert_eq!(futures::executor::block_on(sorting), [[1, 2], [3, 4]]);
/// ```
///
/// # Cancel safety
/// As for `Cx::lend`.
///
/// # Panics
/// As for `Cx::lend`.
pub fn lend<D, F>(data: D, body: F) -> Lend<'static, D, F>
where
    D: Send + 'static,
    F: for<'s> FnOnce(Scoped<'s, 'static>, &'s mut D) + Send + 'static,
{
    Cx::EVERYWHERE.lend(data, body)
}

/// [`Cx::fork_seq`] for a task that borrows nothing.
///
/// # Cancel safety
/// As for `Cx::fork_seq`.
///
/// # Panics
/// As for `Cx::fork_seq`, and if it is awaited outside any finish.
#[inline(always)]
pub fn fork_seq<F>(seq: bool, task: F) -> impl Future<Output = ()> + Send
where
    F: Future<Output = ()> + Send + 'static,
{
    Cx::EVERYWHERE.fork_seq(seq, task)
}

/// [`Cx::future_seq`] for a task that borrows nothing.
///
/// # Cancel safety
/// As for `Cx::future_seq`.
///
/// # Panics
/// As for `Cx::future_seq`, and if it is awaited outside any finish.
#[inline(always)]
pub fn future_seq<F>(seq: bool, task: F) -> impl Future<Output = Handle<F::Output>> + Send
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    Cx::EVERYWHERE.future_seq(seq, task)
}

/// [`Cx::join_seq`] for futures that borrow nothing.
///
/// # Cancel safety
/// As for `Cx::join_seq`.
///
/// # Panics
/// As for `Cx::join_seq`, and if it is awaited outside any finish.
#[inline(always)]
pub fn join_seq<A, B>(seq: bool, a: A, b: B) -> impl Future<Output = (A::Output, B::Output)> + Send
where
    A: Future<Output: Send + 'static> + Send + 'static,
    B: Future<Output: Send + 'static> + Send + 'static,
{
    Cx::EVERYWHERE.join_seq(seq, a, b)
}

/// Whether the running task has been cancelled, and will be destroyed when it next suspends.
///
/// Long synchronous code can check it to stop early; it costs a few loads. It sees the cancellation of any
/// enclosing finish at once, and that of a join as soon as a worker has destroyed the branches in between.
/// Outside any finish it is false.
///
/// ```
/// serrano::run(|_| {
///     serrano::cancellable(async |search| {
///         search.cancel();
///         assert!(serrano::is_cancelled());
///     })
/// });
/// ```
#[inline]
pub fn is_cancelled() -> bool {
    task::is_cancelled()
}

/// The index of the worker that is running the caller, below [`Runtime::workers`](crate::Runtime::workers).
///
/// A task may move to another worker at any `.await`. It is `None` on any other thread, and on a thread that a
/// task of a blocking runtime has kept while it waited.
#[inline]
pub fn worker_index() -> Option<usize> {
    task::worker_index()
}

/// The [place](crate::Builder::places) of the running task, from 0. Outside a runtime it is 0.
pub fn here() -> usize {
    task::current_place()
}

/// How many [places](crate::Builder::places) the enclosing finish's runtime has. Outside any finish it is 1.
pub fn places() -> usize {
    task::place_count().unwrap_or(1)
}
