//! A map whose body is async, with a limit on the tasks in flight.
//!
//! It is one finish, whose body starts the tasks. Unlike a stream map it keeps every result, so a slow item holds
//! back no later one.

use super::Cx;
use super::search::{Search, finish_search};
use crate::primitives::Mutex;
use crate::primitives::explorer::{self, Step};
use crate::raw::observe::{Name, Origin};
use crate::raw::{Checkpoint, drop_each};
use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

impl<'env> Cx<'env> {
    /// Runs `map(item)` as a task for each item, at most `limit` at a time, and gives the results in the items' order.
    ///
    /// An item is taken, and `map` is called, only when its task can start, and only while this future is polled.
    /// Both are used in place, so they may borrow anything. It is a [`finish`](crate::finish()), and ends once all
    /// that its tasks started is gone.
    ///
    /// For a plain body use [`map`](Cx::map), and for results as they come [`map_stream`](Cx::map_stream).
    ///
    /// ```
    /// async fn fetch(page: &str) -> usize {
    ///     serrano::yield_now().await;
    ///     page.len()
    /// }
    ///
    /// let pages = ["index", "about", "contact"];
    /// let sizes = serrano::run(|cx| cx.map_async(&pages, 2, |page| fetch(page)));
    /// assert_eq!(sizes, [5, 5, 7]);
    /// ```
    ///
    /// # Cancel safety
    /// Dropping it cancels its tasks and returns at once. The results so far are dropped.
    ///
    /// # Panics
    /// The call panics if `limit` is 0. A panic in a task, in `map` or in `items` cancels the rest, and is raised at
    /// the `.await` once all have stopped.
    #[doc(alias = "buffered", alias = "join_all")]
    #[track_caller]
    pub fn map_async<I, M, F>(
        self,
        items: I,
        limit: usize,
        map: M,
    ) -> impl Future<Output = Vec<F::Output>> + Send + use<'env, I, M, F>
    where
        I: IntoIterator<Item: Send, IntoIter: Send>,
        M: FnMut(I::Item) -> F + Send,
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        let all = start(self, items.into_iter(), limit, map, Ok::<_, Infallible>);
        async move {
            let Ok(values) = all.await;
            values
        }
    }

    /// Like [`map_async`](Cx::map_async), for a body that may fail. The first error cancels the other tasks, and no
    /// more items are taken.
    ///
    /// ```
    /// let parse = |texts: [&'static str; 3]| {
    ///     serrano::run(|cx| cx.try_map_async(texts, 2, |text| async move { text.parse::<u32>() }))
    /// };
    /// assert_eq!(parse(["1", "2", "3"]), Ok(vec![1, 2, 3]));
    /// assert!(parse(["1", "two", "3"]).is_err());
    /// ```
    ///
    /// # Errors
    /// The first to happen, once every task is gone. Later ones are dropped, and so are the results.
    ///
    /// # Cancel safety
    /// As for [`map_async`](Cx::map_async).
    ///
    /// # Panics
    /// As for [`map_async`](Cx::map_async), and a panic wins over an error.
    #[doc(alias = "try_buffered", alias = "try_join_all")]
    #[track_caller]
    pub fn try_map_async<I, M, F, T, E>(
        self,
        items: I,
        limit: usize,
        map: M,
    ) -> impl Future<Output = Result<Vec<T>, E>> + Send + use<'env, I, M, F, T, E>
    where
        I: IntoIterator<Item: Send, IntoIter: Send>,
        M: FnMut(I::Item) -> F + Send,
        F: Future<Output = Result<T, E>> + Send + 'env,
        T: Send + 'env,
        E: Send + 'env,
    {
        start(self, items.into_iter(), limit, map, |result| result)
    }
}

/// [`Cx::map_async`] for tasks that borrow nothing. Like [`finish`](crate::finish()), it works from any executor.
///
/// # Cancel safety
/// As for [`Cx::map_async`].
///
/// # Panics
/// As for [`Cx::map_async`].
#[track_caller]
pub fn map_async<I, M, F>(items: I, limit: usize, map: M) -> impl Future<Output = Vec<F::Output>> + Send
where
    I: IntoIterator<Item: Send, IntoIter: Send>,
    M: FnMut(I::Item) -> F + Send,
    F: Future<Output: Send + 'static> + Send + 'static,
{
    Cx::EVERYWHERE.map_async(items, limit, map)
}

/// [`Cx::try_map_async`] for tasks that borrow nothing. Like [`finish`](crate::finish()), it works from any executor.
///
/// # Errors
/// As for [`Cx::try_map_async`].
///
/// # Cancel safety
/// As for [`Cx::map_async`].
///
/// # Panics
/// As for [`Cx::try_map_async`].
#[track_caller]
pub fn try_map_async<I, M, F, T, E>(
    items: I,
    limit: usize,
    map: M,
) -> impl Future<Output = Result<Vec<T>, E>> + Send
where
    I: IntoIterator<Item: Send, IntoIter: Send>,
    M: FnMut(I::Item) -> F + Send,
    F: Future<Output = Result<T, E>> + Send + 'static,
    T: Send + 'static,
    E: Send + 'static,
{
    Cx::EVERYWHERE.try_map_async(items, limit, map)
}

#[track_caller]
fn start<'env, I, M, F, T, E>(
    cx: Cx<'env>,
    mut items: I,
    limit: usize,
    mut map: M,
    as_result: fn(F::Output) -> Result<T, E>,
) -> impl Future<Output = Result<Vec<T>, E>> + Send
where
    I: Iterator<Item: Send> + Send,
    M: FnMut(I::Item) -> F + Send,
    F: Future + Send + 'env,
    T: Send + 'env,
    E: Send + 'env,
{
    assert!(limit > 0, "a map with a limit of 0 could start no task; give it a limit of at least 1");
    let origin = Origin::of_caller();
    async move {
        let board = &Arc::new(Board(Mutex::new(State { values: Vec::new(), running: 0, feeder: None })));
        let feed = move |errors: Search<E>| async move {
            loop {
                Checkpoint::default().await;
                poll_fn(|context| board.poll_room(limit, context.waker())).await;
                let Some(task) = (!errors.is_found()).then(|| items.next()).flatten().map(&mut map) else {
                    break;
                };
                let (index, board, errors) = (board.admit(), board.clone(), errors.clone());
                Name::default().introduce(origin.site(), || {
                    cx.spawn(async move {
                        match as_result(task.await) {
                            Ok(value) => board.post(index, value),
                            Err(error) => errors.put(error),
                        }
                    })
                });
            }
        };
        finish_search(feed).await.map_or_else(|| Ok(board.take_values()), Err)
    }
}

struct Board<T>(Mutex<State<T>>);

struct State<T> {
    /// One for each task that has started.
    values: Vec<Option<T>>,
    running: usize,
    feeder: Option<Waker>,
}

impl<T> Board<T> {
    fn poll_room(&self, limit: usize, feeder: &Waker) -> Poll<()> {
        explorer::tell(Step::Await(explorer::Arrival::Task));
        let mut feeder = Some(feeder.clone());
        let mut state = self.0.lock();
        if state.running < limit {
            return Poll::Ready(());
        }
        std::mem::swap(&mut state.feeder, &mut feeder);
        drop(state);
        explorer::tell(Step::Wait("room in a map"));
        Poll::Pending
    }

    /// Counts a new task, and gives its position.
    fn admit(&self) -> usize {
        let mut state = self.0.lock();
        state.running += 1;
        state.values.push(None);
        state.values.len() - 1
    }

    fn post(&self, index: usize, value: T) {
        let mut state = self.0.lock();
        state.values[index] = Some(value);
        state.running -= 1;
        let feeder = state.feeder.take();
        drop(state);
        if let Some(feeder) = feeder {
            feeder.wake();
        }
    }

    fn take_values(&self) -> Vec<T> {
        let values = std::mem::take(&mut self.0.lock().values);
        values.into_iter().map(|value| value.expect("the finish waited for every task")).collect()
    }
}

impl<T> Drop for Board<T> {
    fn drop(&mut self) {
        let values = std::mem::take(&mut self.0.lock().values);
        drop_each(values);
    }
}
