//! Finishes whose tasks return errors.

use super::Held;
use super::off_stack::off_stack;
use super::{Failures, Panic};
use super::{Search, finish, finish_search};
use crate::primitives::Mutex;
use crate::primitives::explorer;
use crate::raw::{Checkpoint, Collector, Failure, drop_each};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, ready};

/// A [`finish`] in which the first error cancels the rest. It gives that error once every task is gone.
///
/// The body returns its own error. A task hands one over through [`Errors::catch`].
///
/// ```
/// use std::num::ParseIntError;
///
/// let outcome: Result<(), ParseIntError> = serrano::run(|cx| {
///     serrano::try_finish(async move |errors| {
///         for text in ["1", "two", "3"] {
///             cx.spawn(errors.catch(async move {
///                 let number: u32 = text.parse()?;
///                 assert!(number < 4);
///                 Ok(())
///             }));
///         }
///         Ok(())
///     })
/// });
/// assert_eq!(outcome.unwrap_err().to_string(), "invalid digit found in string");
/// ```
///
/// # Errors
/// The first that was caught. Later ones are dropped, and so is a value that the body had returned.
///
/// # Cancel safety
/// As for [`finish`](crate::finish()): dropping it cancels its tasks and returns at once. An error that it had caught
/// is dropped.
///
/// # Panics
/// As for [`finish`](crate::finish()), and a panic wins over an error. A promise that the error broke does not count as
/// one.
pub async fn try_finish<T, E, F>(body: impl FnOnce(Errors<E>) -> F) -> Result<T, E>
where
    F: Future<Output = Result<T, E>>,
{
    let body = off_stack(body);
    let owner = Owner::new(None);
    let errors = &owner.0;
    let mut value = Held(None);
    let kept = &mut value.0;
    finish_search(|search| async move {
        errors.0.state.lock().search = Some(search);
        *kept = errors.attempt(async move { body(errors.clone()).await }).await;
    })
    .await;
    match owner.end().errors.pop() {
        Some(error) => Err(error),
        None => Ok(value.0.take().expect("only an error cancels the body")),
    }
}

/// A [`finish`] in which a failure cancels nothing: every task runs, and every error and panic comes back.
///
/// The body returns its own error, and a task hands one over through [`Errors::catch`]. A finish or a join further
/// in keeps its own rule, and its panic counts as one of the task that awaits it.
///
/// ```
/// let failures = serrano::run(|cx| {
///     serrano::try_finish_all(async move |errors| {
///         for n in 0..4 {
///             cx.spawn(errors.catch(async move { if n % 2 == 0 { Ok(()) } else { Err(n) } }));
///         }
///         Ok(())
///     })
/// });
/// assert_eq!(failures.unwrap_err().errors.iter().sum::<i32>(), 1 + 3);
/// ```
///
/// # Errors
/// All of them, with the panics. A value that the body had returned is dropped.
///
/// # Cancel safety
/// As for [`finish`](crate::finish()): dropping it cancels its tasks and returns at once. The errors that it had caught
/// are dropped,
/// and the panics go to the enclosing finish.
///
/// # Panics
/// Never: the panics of the body and of the tasks are in the result.
pub async fn try_finish_all<T, E, F>(body: impl FnOnce(Errors<E>) -> F) -> Result<T, Failures<E>>
where
    F: Future<Output = Result<T, E>>,
{
    let body = off_stack(body);
    let collector = &Collector::new();
    let owner = Owner::new(Some(collector.clone()));
    let errors = &owner.0;
    let value = finish(async move {
        let mut body = pin!(errors.attempt(async move { body(errors.clone()).await }));
        poll_fn(|cx| {
            collector.watch_current_scope();
            body.as_mut().poll(cx)
        })
        .await
    })
    .await;
    let failures = owner.end();
    value.filter(|_| failures.errors.is_empty() && failures.panics.is_empty()).ok_or(failures)
}

/// Where the tasks of a [`try_finish`] or a [`try_finish_all`] hand their errors over. Clone it for tasks that
/// start more.
pub struct Errors<E>(Arc<Sink<E>>);

struct Sink<E> {
    /// Only `try_finish_all` has one.
    panics: Option<Collector>,
    state: Mutex<State<E>>,
}

struct State<E> {
    /// `None` once the finish has ended or been dropped.
    errors: Option<Vec<E>>,
    has_ended: bool,
    /// Only `try_finish` has one, which its first error ends.
    search: Option<Search<()>>,
}

impl<E> Errors<E> {
    /// Turns a future that may fail into one that hands its error over, ready for [`spawn`](crate::Cx::spawn)
    /// or [`fork`](crate::Cx::fork). Inside it, `?` converts to `E`.
    ///
    /// # Cancel safety
    /// Dropping it drops `task`, and hands nothing over.
    ///
    /// # Panics
    /// A panic in `task` passes through under `try_finish`, and is caught under `try_finish_all`. It also panics
    /// if `task` fails after that finish has given its result, since the error would be lost.
    #[must_use = "`catch` starts nothing; pass its future to `spawn`, or await it"]
    pub fn catch<F>(&self, task: F) -> impl Future<Output = ()> + use<E, F>
    where
        F: Future<Output = Result<(), E>>,
    {
        let errors = self.clone();
        async move {
            errors.attempt(task).await;
            Checkpoint::default().await;
        }
    }

    /// Gives the future's value, or hands its failure over.
    async fn attempt<T>(&self, future: impl Future<Output = Result<T, E>>) -> Option<T> {
        let mut future = pin!(Some(future));
        poll_fn(|cx| {
            let waker = cx.waker();
            let mut poll = || future.as_mut().as_pin_mut().map_or(Poll::Pending, |future| future.poll(cx));
            let result = ready!(match &self.0.panics {
                Some(collector) => collector.catch_poll(waker, poll),
                None => poll().map(Some),
            });
            let value = result.and_then(|result| result.map_err(|error| self.add_error(error)).ok());
            self.unless_it_panics(|| future.set(None));
            Poll::Ready(value)
        })
        .await
    }

    fn unless_it_panics<T>(&self, code: impl FnOnce() -> T) -> Option<T> {
        match &self.0.panics {
            Some(collector) => collector.catch(code),
            None => Some(code()),
        }
    }

    fn add_error(&self, error: E) {
        let _step = explorer::interfere();
        let mut state = self.0.state.lock();
        let unwanted = match &mut state.errors {
            Some(errors) if self.0.panics.is_some() || errors.is_empty() => {
                errors.push(error);
                None
            }
            _ => Some(error),
        };
        let (search, has_ended) = (state.search.clone(), state.has_ended);
        drop(state);
        search.inspect(|search| search.put(()));
        drop(unwanted);
        assert!(
            !has_ended,
            "a future from `errors.catch` failed after its `try_finish` had ended; start it inside that finish"
        );
    }
}

impl<E> Clone for Errors<E> {
    fn clone(&self) -> Self {
        Errors(self.0.clone())
    }
}

opaque_debug!(Errors<E>);

/// The finish's own hold on its errors.
struct Owner<E>(Errors<E>);

impl<E> Owner<E> {
    fn new(panics: Option<Collector>) -> Self {
        let state = State { errors: Some(Vec::new()), has_ended: false, search: None };
        Owner(Errors(Arc::new(Sink { panics, state: Mutex::new(state) })))
    }

    fn end(&self) -> Failures<E> {
        let (errors, panics) = self.close(true);
        Failures {
            errors,
            panics: panics.into_iter().map(|panic| Panic::new(panic.into_payload())).collect(),
        }
    }

    fn close(&self, has_ended: bool) -> (Vec<E>, Vec<Failure>) {
        let Errors(sink) = &self.0;
        let mut state = sink.state.lock();
        state.has_ended |= has_ended;
        let (errors, search) = (state.errors.take(), state.search.take());
        drop(state);
        drop(search);
        (errors.unwrap_or_default(), sink.panics.as_ref().map(Collector::close).unwrap_or_default())
    }
}

impl<E> Drop for Owner<E> {
    fn drop(&mut self) {
        let (errors, unread) = self.close(false);
        unread.into_iter().for_each(Failure::report);
        drop_each(errors);
    }
}
