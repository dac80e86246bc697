//! The token that says what a task may borrow, and the calls that start tasks with it.

use super::{Fork, Handle, Join, Lend, Scoped};
use crate::raw::Region;
use std::fmt;

/// Permission to start tasks that borrow for `'env`.
///
/// A task belongs to the *dynamically* enclosing [`finish`](crate::finish), and may outlive the task that started
/// it. So it may not borrow that task's locals. It may borrow whatever outlives the [`run`](crate::run) or
/// [`lend`](Cx::lend) that made the token. Each call here also exists as a free function, for work that borrows
/// nothing.
///
/// ```
/// use serrano::Cx;
///
/// #[serrano::task]
/// async fn double<'env>(cx: Cx<'env>, numbers: &'env mut [u32]) {
///     if let [only] = numbers {
///         *only *= 2;
///     } else {
///         let (left, right) = numbers.split_at_mut(numbers.len() / 2);
///         cx.join(double(cx, left), double(cx, right)).await;
///     }
/// }
///
/// let mut numbers = [1, 2, 3];
/// serrano::run(|cx| double(cx, &mut numbers));
/// assert_eq!(numbers, [2, 4, 6]);
/// ```
///
/// # Panics
/// Starting a task panics unless it happens inside the `run` or `lend` that made the token.
#[derive(Clone, Copy)]
pub struct Cx<'env> {
    pub(crate) region: Region<'env>,
}

impl Cx<'static> {
    /// The token of the free functions.
    pub(crate) const EVERYWHERE: Cx<'static> = Cx::new(Region::EVERYWHERE);
}

impl<'env> Cx<'env> {
    pub(crate) const fn new(region: Region<'env>) -> Cx<'env> {
        Cx { region }
    }

    /// Queues a task in the enclosing finish, and goes on. It never suspends and never runs other code.
    ///
    /// ```
    /// let (mut left, mut right) = (0, 0);
    /// serrano::run(|cx| {
    ///     cx.spawn(async { left = 1 });
    ///     cx.spawn(async { right = 2 });
    ///     async {}
    /// });
    /// assert_eq!(left + right, 3);
    /// ```
    ///
    /// # Panics
    /// Outside the `run` or `lend` that made the token. A panic in the task cancels its finish, which raises it.
    #[inline(always)]
    #[track_caller]
    pub fn spawn(self, task: impl Future<Output = ()> + Send + 'env) {
        self.region.spawn(task);
    }

    /// Like [`spawn`](Cx::spawn), at one of the runtime's [places](crate::Builder::places).
    ///
    /// ```
    /// let runtime = serrano::Runtime::builder().workers(2).places(2).build()?;
    /// runtime.run(async |cx| {
    ///     for place in 0..serrano::places() {
    ///         cx.spawn_at(place, async move { assert_eq!(serrano::here(), place) });
    ///     }
    /// });
    /// # Ok::<(), serrano::Error>(())
    /// ```
    ///
    /// # Panics
    /// If the runtime has no such place.
    #[track_caller]
    pub fn spawn_at(self, place: usize, task: impl Future<Output = ()> + Send + 'env) {
        self.region.spawn_at(place, task);
    }

    /// Habanero's `async`: starts a task in the enclosing finish when awaited, and lets the runtime's
    /// [`Policy`](crate::Policy) decide who goes first. It does not wait for the task.
    ///
    /// Prefer it to `spawn` in a long loop: under the default policy the queue then stays short.
    ///
    /// ```
    /// use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    ///
    /// let sum = &AtomicU64::new(0);
    /// serrano::run(async |cx| {
    ///     for n in 1..=100 {
    ///         cx.fork(async move { _ = sum.fetch_add(n, Relaxed) }).await;
    ///     }
    /// });
    /// assert_eq!(sum.load(Relaxed), 5050);
    /// ```
    ///
    /// # Cancel safety
    /// Dropped before its first poll, it drops `task` unstarted. Afterwards the task belongs to the finish.
    ///
    /// # Panics
    /// A panic in the task cancels the finish, which raises it.
    #[inline(always)]
    pub fn fork<F: Future<Output = ()> + Send + 'env>(self, task: F) -> Fork<F> {
        Fork::new(self, task)
    }

    /// Like [`spawn`](Cx::spawn), with a [`Handle`] to await the task's result.
    ///
    /// ```
    /// let numbers = [1, 2, 3, 4];
    /// let sum = serrano::run(async |cx| {
    ///     let upper = cx.future(async { numbers[2..].iter().sum::<i32>() });
    ///     numbers[..2].iter().sum::<i32>() + upper.await
    /// });
    /// assert_eq!(sum, 10);
    /// ```
    ///
    /// # Cancel safety
    /// Dropping the handle does not cancel the task, which belongs to the enclosing finish.
    ///
    /// # Panics
    /// Awaiting the handle raises a panic of the task. If the handle is dropped instead, the finish raises it.
    #[inline(always)]
    #[track_caller]
    pub fn future<F>(self, task: F) -> Handle<F::Output>
    where
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        Handle::new(self.region.future(task))
    }

    /// Runs two futures, in parallel if a worker is free, and gives both results. This is the cheapest way to
    /// split work in two. Nothing starts before the `.await`.
    ///
    /// It is not a finish: tasks that the branches start belong to the enclosing one.
    ///
    /// ```
    /// let text = "async and finish";
    /// let counts = serrano::run(|cx| cx.join(async { text.len() }, async { text.split(' ').count() }));
    /// assert_eq!(counts, (16, 3));
    /// ```
    ///
    /// # Cancel safety
    /// Dropping it cancels both branches, with their own joins and finishes, and returns at once. The enclosing
    /// finish waits until they are gone.
    ///
    /// # Panics
    /// A panic in one branch cancels the other, and is raised at the `.await` once both have stopped.
    #[inline(always)]
    pub fn join<A, B>(self, a: A, b: B) -> Join<A, B>
    where
        A: Future<Output: Send + 'env> + Send + 'env,
        B: Future<Output: Send + 'env> + Send + 'env,
    {
        Join::new(self, a, b)
    }

    /// A finish that owns `data`, lends it to its tasks, and gives it back. This is how tasks borrow something
    /// that another task made.
    ///
    /// `body` is a plain closure, called at the first poll. To await inside it, spawn a task.
    ///
    /// ```
    /// let squares = serrano::run(async |cx| {
    ///     cx.lend(vec![1, 2, 3], |cx, numbers| {
    ///         for n in numbers {
    ///             cx.spawn(async move { *n *= *n });
    ///         }
    ///     })
    ///     .await
    /// });
    /// assert_eq!(squares, [1, 4, 9]);
    /// ```
    ///
    /// # Cancel safety
    /// Dropping it cancels its tasks and returns at once, and the data is dropped after the last of them.
    /// [`Lend::cancel`] gives the data back instead.
    ///
    /// # Panics
    /// Raises the first panic of `body` or of a task, once all have stopped. The data is dropped.
    pub fn lend<D, F>(self, data: D, body: F) -> Lend<'env, D, F>
    where
        D: Send + 'env,
        F: for<'s> FnOnce(Scoped<'s, 'env>, &'s mut D) + Send + 'env,
    {
        Lend::new(self, data, body)
    }
}

impl fmt::Debug for Cx<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cx").finish_non_exhaustive()
    }
}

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
/// As for [`Cx::fork`].
///
/// # Panics
/// As for [`Cx::fork`], and if it is awaited outside any finish.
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
/// As for [`Cx::future`].
///
/// # Panics
/// As for [`Cx::future`], and outside any finish.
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
/// It works from any executor. Outside any finish it is a [`finish`](crate::finish) too, and both futures run on the
/// default pool.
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
/// As for [`Cx::join`].
///
/// # Panics
/// As for [`Cx::join`].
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
/// As for [`Cx::lend`].
///
/// # Panics
/// As for [`Cx::lend`].
pub fn lend<D, F>(data: D, body: F) -> Lend<'static, D, F>
where
    D: Send + 'static,
    F: for<'s> FnOnce(Scoped<'s, 'static>, &'s mut D) + Send + 'static,
{
    Cx::EVERYWHERE.lend(data, body)
}
