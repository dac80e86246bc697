//! The async loops: methods of a [`Cx`], and functions for loops that borrow nothing.

use super::body::Origin;
use super::drive::Started;
use super::early_exit::{UntilError, Wanted};
use super::engine::Solo;
use super::pipeline::{Sink, Stage};
use super::reduce::Reduce;
use super::sinks::{Collect, Discard};
use super::space::{Space, Split, open};
use super::stages::{Each, WithScratch};
use super::{Iteration, TryIteration, drive};
use crate::tasks::{Cx, finish, finish_search};
use std::convert::identity;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

impl<'env> Cx<'env> {
    /// Runs `body` for each iteration of a [`Space`], in parallel, and waits for them all. It is a
    /// [`finish`](crate::finish), so it also waits for the tasks that they start.
    ///
    /// A plain body runs in chunks that adapt to its cost and to idle workers, so an iteration must not block until
    /// another has run. A body that returns a future gets a task for each iteration, and any may wait for any other.
    /// [`grain`](crate::space::grain) overrides both.
    ///
    /// ```
    /// let mut numbers = vec![1, 2, 3];
    /// serrano::run(|cx| cx.forall(&mut numbers, |n| *n *= 10));
    /// serrano::run(|cx| {
    ///     cx.forall(&mut numbers, |n| async move {
    ///         serrano::yield_now().await;
    ///         *n += 1;
    ///     })
    /// });
    /// assert_eq!(numbers, [11, 21, 31]);
    /// ```
    ///
    /// # Cancel safety
    /// Dropping it cancels the loop and returns at once. Iterations that are running end, and most others never
    /// start. The enclosing finish waits until they are gone.
    ///
    /// # Panics
    /// A panic in an iteration cancels the loop, and is raised at the `.await` once it has stopped.
    #[inline]
    #[track_caller]
    pub fn forall<S, F, R, Kind>(self, space: S, body: F) -> impl Future<Output = ()> + Send
    where
        S: Space + 'env,
        F: Fn(S::Item) -> R + Send + Sync + 'env,
        R: Iteration<Kind> + 'env,
    {
        self.checked("forall", finish(R::launch(Origin::caller(self), open(space), body)))
    }

    /// Starts the iterations of a [`forall`](Cx::forall) in the enclosing finish, and goes on. Like
    /// [`spawn`](Cx::spawn), it never suspends and never runs other code.
    ///
    /// ```
    /// let (mut evens, mut odds) = ([1, 2], [1, 2]);
    /// serrano::run(|cx| {
    ///     cx.forasync(&mut evens, |n| *n *= 2);
    ///     cx.forasync(&mut odds, |n| *n = 2 * *n + 1);
    ///     async {}
    /// });
    /// assert_eq!((evens, odds), ([2, 4], [3, 5]));
    /// ```
    ///
    /// # Panics
    /// As for [`spawn`](Cx::spawn). A panic in an iteration cancels the enclosing finish, which raises it.
    #[track_caller]
    pub fn forasync<S, F, R, Kind>(self, space: S, body: F)
    where
        S: Space + 'env,
        F: Fn(S::Item) -> R + Send + Sync + 'env,
        R: Iteration<Kind> + 'env,
    {
        self.region.check("forasync");
        self.spawn(R::launch(Origin::caller(self), open(space), body));
    }

    /// A [`forall`](Cx::forall) whose plain or async body can fail. The first error to happen cancels the loop, and
    /// is returned once it has stopped.
    ///
    /// ```
    /// let (texts, mut numbers) = (["1", "two", "3"], [0_u32; 3]);
    /// let parsed: Result<(), std::num::ParseIntError> = serrano::run(|cx| {
    ///     cx.try_forall(serrano::space::zip(&texts, &mut numbers), |(text, number)| {
    ///         *number = text.parse()?;
    ///         Ok(())
    ///     })
    /// });
    /// assert!(parsed.is_err());
    /// ```
    ///
    /// # Cancel safety
    /// As for [`forall`](Cx::forall).
    ///
    /// # Panics
    /// As for [`forall`](Cx::forall). An error hides no panic.
    #[inline]
    #[track_caller]
    pub fn try_forall<S, F, R, E, Kind>(self, space: S, body: F) -> impl Future<Output = Result<(), E>> + Send
    where
        S: Space + 'env,
        F: Fn(S::Item) -> R + Send + Sync + 'env,
        R: TryIteration<E, Kind> + 'env,
        E: Send + 'env,
    {
        // Rust 1.88 cannot prove that the search is `Send` from inside an async block, so it is proved out here.
        fn sendable<F: Future + Send>(future: F) -> impl Future<Output = F::Output> + Send {
            future
        }
        let (from, items) = (Origin::caller(self), open(space));
        let search = sendable(finish_search(move |errors| R::try_launch(from, items, body, errors)));
        self.checked("try_forall", async move { search.await.map_or(Ok(()), Err) })
    }

    /// A [`forall`](Cx::forall) whose plain body has scratch state. Each worker that takes part calls `init` once,
    /// and the loop gives the states back, in no particular order.
    ///
    /// ```
    /// let counts = serrano::run(|cx| cx.forall_with(b"abracadabra", || [0; 256], |seen, &b| seen[b as usize] += 1));
    /// assert_eq!(counts.iter().map(|seen| seen[b'a' as usize]).sum::<u32>(), 5);
    /// ```
    ///
    /// # Cancel safety
    /// As for [`forall`](Cx::forall). The states are dropped.
    ///
    /// # Panics
    /// As for [`forall`](Cx::forall).
    #[inline]
    #[track_caller]
    pub fn forall_with<S, I, F, W>(self, space: S, init: I, body: F) -> impl Future<Output = Vec<W>> + Send
    where
        S: Space + 'env,
        I: Fn() -> W + Send + Sync + 'env,
        F: Fn(&mut W, S::Item) + Send + Sync + 'env,
        W: Send + 'env,
    {
        self.finish_loop("forall_with", open(space), WithScratch::new(init, body), Discard, |stage, ()| {
            stage.into_states()
        })
    }

    /// A [`forall`](Cx::forall) that gives the values of its plain body, in the order of the space.
    ///
    /// ```
    /// assert_eq!(serrano::run(|cx| cx.map(1..5, |n| n * n)), [1, 4, 9, 16]);
    /// ```
    ///
    /// # Cancel safety
    /// As for [`forall`](Cx::forall). The values so far are dropped.
    ///
    /// # Panics
    /// As for [`forall`](Cx::forall).
    #[inline]
    #[track_caller]
    pub fn map<S, F, T>(self, space: S, body: F) -> impl Future<Output = Vec<T>> + Send
    where
        S: Space + 'env,
        F: Fn(S::Item) -> T + Send + Sync + 'env,
        T: Send + 'env,
    {
        self.finish_loop("map", open(space), Each(body), Collect::default(), |_, values| values)
    }

    /// A [`map`](Cx::map) whose body can fail. The first error to happen cancels the loop, and is returned once it
    /// has stopped.
    ///
    /// ```
    /// let numbers = serrano::run(|cx| cx.try_map(&["1", "2"], |text| text.parse::<u32>()));
    /// assert_eq!(numbers, Ok(vec![1, 2]));
    /// ```
    ///
    /// # Cancel safety
    /// As for [`map`](Cx::map).
    ///
    /// # Panics
    /// As for [`map`](Cx::map). An error hides no panic.
    #[inline]
    #[track_caller]
    pub fn try_map<S, F, T, E>(self, space: S, body: F) -> impl Future<Output = Result<Vec<T>, E>> + Send
    where
        S: Space + 'env,
        F: Fn(S::Item) -> Result<T, E> + Send + Sync + 'env,
        T: Send + 'env,
        E: Send + 'env,
    {
        let (site, items) = (Location::caller(), open(space));
        self.checked("try_map", async move {
            let mut started = None;
            let slot = &mut started;
            let error = finish_search(move |errors| {
                let body = Each(move |item| body(item).map_err(|error| errors.put(error)));
                let sink = UntilError::new(Wanted::Soonest, Collect::default());
                drive::start(self, Solo::new(site, items, body, sink), move |work| *slot = Some(work))
            });
            match error.await {
                Some(error) => Err(error),
                None => Ok(started.and_then(|work| work.conclude().1.ok()).expect("no iteration has failed")),
            }
        })
    }

    /// Combines the values of `map` with `op`, which must be associative. An empty space gives `None`.
    ///
    /// The values keep their order, and their grouping depends only on their type and on the space's length and
    /// [`grain`](crate::space::grain). So a floating-point sum has the same bits on any number of workers.
    ///
    /// ```
    /// let numbers = [3.0_f64, 4.0];
    /// let squares = serrano::run(|cx| cx.map_reduce(&numbers, |x| x * x, |a, b| a + b));
    /// assert_eq!(squares, Some(25.0));
    /// ```
    ///
    /// # Cancel safety
    /// As for [`forall`](Cx::forall). The values so far are dropped.
    ///
    /// # Panics
    /// As for [`forall`](Cx::forall).
    #[inline]
    #[track_caller]
    pub fn map_reduce<S, M, O, T>(self, space: S, map: M, op: O) -> impl Future<Output = Option<T>> + Send
    where
        S: Space + 'env,
        M: Fn(S::Item) -> T + Send + Sync + 'env,
        O: Fn(T, T) -> T + Send + Sync + 'env,
        T: Send + 'env,
    {
        self.finish_loop("map_reduce", open(space), Each(map), Reduce::new(op), |_, total| total)
    }

    #[inline(always)]
    #[track_caller]
    fn finish_loop<P, S, K, T>(
        self,
        call: &'static str,
        items: P,
        stage: S,
        sink: K,
        conclude: impl FnOnce(S, K::Output) -> T + Send,
    ) -> impl Future<Output = T> + Send
    where
        P: Split + 'env,
        S: Stage<P> + 'env,
        K: Sink<S::Item, Partial: 'env, Room: 'env> + 'env,
    {
        let future = finish(drive::start(self, Solo::new(Location::caller(), items, stage, sink), identity));
        let then = |started: Started<P, S, K>| {
            let (stage, output) = started.conclude();
            conclude(stage, output)
        };
        self.checked(call, Then { future, then: Some(then) })
    }

    #[inline(always)]
    pub(super) fn checked<F>(self, call: &'static str, future: F) -> Checked<'env, F> {
        Checked { cx: self, call: Some(call), future }
    }
}

/// [`Cx::forall`] for a loop that borrows nothing. It works from any executor.
///
/// # Cancel safety
/// As for [`Cx::forall`].
///
/// # Panics
/// As for [`Cx::forall`].
#[doc(alias = "par_iter", alias = "for_each", alias = "parallel_for")]
#[inline]
#[track_caller]
pub fn forall<S, F, R, Kind>(space: S, body: F) -> impl Future<Output = ()> + Send
where
    S: Space + 'static,
    F: Fn(S::Item) -> R + Send + Sync + 'static,
    R: Iteration<Kind> + 'static,
{
    Cx::EVERYWHERE.forall(space, body)
}

/// [`Cx::forasync`] for a loop that borrows nothing.
///
/// # Panics
/// Outside any finish.
#[track_caller]
pub fn forasync<S, F, R, Kind>(space: S, body: F)
where
    S: Space + 'static,
    F: Fn(S::Item) -> R + Send + Sync + 'static,
    R: Iteration<Kind> + 'static,
{
    Cx::EVERYWHERE.forasync(space, body);
}

/// [`Cx::try_forall`] for a loop that borrows nothing. It works from any executor.
///
/// # Cancel safety
/// As for [`Cx::try_forall`].
///
/// # Panics
/// As for [`Cx::try_forall`].
#[doc(alias = "try_for_each")]
#[inline]
#[track_caller]
pub fn try_forall<S, F, R, E, Kind>(space: S, body: F) -> impl Future<Output = Result<(), E>> + Send
where
    S: Space + 'static,
    F: Fn(S::Item) -> R + Send + Sync + 'static,
    R: TryIteration<E, Kind> + 'static,
    E: Send + 'static,
{
    Cx::EVERYWHERE.try_forall(space, body)
}

/// [`Cx::forall_with`] for a loop that borrows nothing. It works from any executor.
///
/// # Cancel safety
/// As for [`Cx::forall_with`].
///
/// # Panics
/// As for [`Cx::forall_with`].
#[doc(alias = "for_each_init")]
#[inline]
#[track_caller]
pub fn forall_with<S, I, F, W>(space: S, init: I, body: F) -> impl Future<Output = Vec<W>> + Send
where
    S: Space + 'static,
    I: Fn() -> W + Send + Sync + 'static,
    F: Fn(&mut W, S::Item) + Send + Sync + 'static,
    W: Send + 'static,
{
    Cx::EVERYWHERE.forall_with(space, init, body)
}

/// [`Cx::map`] for a loop that borrows nothing. It works from any executor.
///
/// # Cancel safety
/// As for [`Cx::map`].
///
/// # Panics
/// As for [`Cx::map`].
#[inline]
#[track_caller]
pub fn map<S, F, T>(space: S, body: F) -> impl Future<Output = Vec<T>> + Send
where
    S: Space + 'static,
    F: Fn(S::Item) -> T + Send + Sync + 'static,
    T: Send + 'static,
{
    Cx::EVERYWHERE.map(space, body)
}

/// [`Cx::try_map`] for a loop that borrows nothing. It works from any executor.
///
/// # Cancel safety
/// As for [`Cx::try_map`].
///
/// # Panics
/// As for [`Cx::try_map`].
#[inline]
#[track_caller]
pub fn try_map<S, F, T, E>(space: S, body: F) -> impl Future<Output = Result<Vec<T>, E>> + Send
where
    S: Space + 'static,
    F: Fn(S::Item) -> Result<T, E> + Send + Sync + 'static,
    T: Send + 'static,
    E: Send + 'static,
{
    Cx::EVERYWHERE.try_map(space, body)
}

/// [`Cx::map_reduce`] for a loop that borrows nothing. It works from any executor.
///
/// # Cancel safety
/// As for [`Cx::map_reduce`].
///
/// # Panics
/// As for [`Cx::map_reduce`].
#[doc(alias = "fold")]
#[inline]
#[track_caller]
pub fn map_reduce<S, M, O, T>(space: S, map: M, op: O) -> impl Future<Output = Option<T>> + Send
where
    S: Space + 'static,
    M: Fn(S::Item) -> T + Send + Sync + 'static,
    O: Fn(T, T) -> T + Send + Sync + 'static,
    T: Send + 'static,
{
    Cx::EVERYWHERE.map_reduce(space, map, op)
}

pin_project_lite::pin_project! {
    /// Checks a loop's token at the caller's `.await`, so that misuse does not depend on whether the loop splits.
    pub(super) struct Checked<'env, F> {
        cx: Cx<'env>,
        call: Option<&'static str>,
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Checked<'_, F> {
    type Output = F::Output;

    #[inline(always)]
    #[track_caller]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        if let Some(call) = this.call.take().filter(|_| !this.cx.region.is_everywhere()) {
            this.cx.region.check(call);
        }
        this.future.poll(context)
    }
}

pin_project_lite::pin_project! {
    /// Maps the output of a future. An async block would keep the future twice, and hide the caller's line from it.
    struct Then<F, G> {
        #[pin]
        future: F,
        then: Option<G>,
    }
}

impl<F: Future, T, G: FnOnce(F::Output) -> T> Future for Then<F, G> {
    type Output = T;

    #[inline(always)]
    #[track_caller]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let this = self.project();
        let output = ready!(this.future.poll(context));
        Poll::Ready(this.then.take().expect("a finish gives its result once")(output))
    }
}
