//! The reading end of a single-assignment value, which a promise or a task fills.
//!
//! The value is set before the waiters are released, and a reader that finds them released looks again.

use crate::error::{Error, ErrorKind};
use crate::primitives::explorer::{self, Step};
use crate::primitives::{CORE_LOOM, Mutex, OnceLock};
use crate::raw::observe::{self, Awaited, Event, HookSlot, Site, SyncKind};
use crate::raw::{self, Failure, RawHandle, Stop, checkpoint};
use crate::tasks::{Handle, raise_unless_cancelled};
use crate::wait::list::{Ticket, Waiters};
use std::fmt;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

/// How long readers hold back their failure. The error that broke a promise may have to pass through other tasks,
/// as in `handle.await?`, before it cancels them. Their own failure would cancel those tasks, and lose the error.
const WAIT_FOR_CAUSE: Duration = Duration::from_millis(50);

/// A value that any number of tasks can wait for, from [`promise`](crate::promise) or
/// [`Handle::shared`](crate::Handle::shared). Clones are cheap, and read the same value.
pub struct Shared<T>(Arc<Cell<T>>);

struct Cell<T> {
    result: OnceLock<Result<T, Error>>,
    source: Source<T>,
    hook_slot: HookSlot,
}

enum Source<T> {
    Promise(Waiters),
    /// The first to look after the task's end moves its outcome to `result`.
    Task(Mutex<Producer<T>>),
}

struct Producer<T> {
    handle: RawHandle<T>,
    /// Made by the first reader that has to wait. The task releases them, as its joiner.
    waiters: Option<Arc<Waiters>>,
    /// The task's panic, until a reader has seen it.
    unobserved: Option<Failure>,
    /// Kept so that it is not dropped under the lock.
    context: Option<raw::HookSet>,
}

impl<T> Producer<T> {
    fn waiters(&mut self) -> Arc<Waiters> {
        let enrol = || {
            let waiters = Arc::new(Waiters::default());
            if self.handle.watch(&Waker::from(waiters.clone())) {
                waiters.release();
            }
            waiters
        };
        self.waiters.get_or_insert_with(enrol).clone()
    }
}

impl<T> Drop for Producer<T> {
    fn drop(&mut self) {
        if let Some(failure) = self.unobserved.take() {
            failure.report();
        }
    }
}

impl<T> Shared<T> {
    fn new(source: Source<T>) -> Self {
        Shared(Arc::new(Cell { result: OnceLock::new(), source, hook_slot: HookSlot::new() }))
    }

    pub(super) fn unset() -> Self {
        Shared::new(Source::Promise(Waiters::default()))
    }

    pub(super) fn of_task(handle: RawHandle<T>) -> Self {
        Shared::new(Source::Task(Mutex::new(Producer {
            handle,
            waiters: None,
            unobserved: None,
            context: None,
        })))
    }

    /// For the promise, which calls it once.
    pub(super) fn settle(&self, result: Result<T, Error>) {
        self.0.hook_slot.release(SyncKind::Promise);
        _ = self.0.result.set(result);
        self.with_waiters(Waiters::release);
    }

    /// Waits for the value.
    ///
    /// ```
    /// let (promise, name) = serrano::promise();
    /// let length = serrano::run(async |cx| {
    ///     cx.spawn(async { promise.put(String::from("serrano")) });
    ///     name.get().await.len()
    /// });
    /// assert_eq!(length, 7);
    /// ```
    ///
    /// # Cancel safety
    /// Nothing is lost if the future is dropped, and it can be asked for again.
    ///
    /// # Panics
    /// If the promise was dropped unset, or the task was cancelled or panicked. The first reader raises the
    /// task's own panic. A reader that is cancelled by the same cause, within 50 ms, does not panic.
    pub fn get(&self) -> impl Future<Output = &T> {
        Get(Wait { shared: self, ticket: Ticket::default() })
    }

    /// Waits for the value, with the reason as an error if there will be none.
    ///
    /// ```
    /// let (promise, value) = serrano::promise::<u32>();
    /// drop(promise);
    /// let error = serrano::run(async |_| value.result().await.unwrap_err());
    /// assert_eq!(error.kind(), serrano::ErrorKind::BrokenPromise);
    /// ```
    ///
    /// # Cancel safety
    /// Nothing is lost if the future is dropped, and it can be asked for again.
    ///
    /// # Panics
    /// Never.
    pub async fn result(&self) -> Result<&T, Error> {
        let result = Wait { shared: self, ticket: Ticket::default() }.await;
        result.as_ref().map_err(|error| {
            self.observe_panic();
            error.clone()
        })
    }

    /// The value, if it is there already. After a failure it is `None` for ever; [`result`](Shared::result) says why.
    pub fn try_get(&self) -> Option<&T> {
        // A task's end comes first, and then the value that it gives.
        if matches!(self.0.source, Source::Task(_)) {
            explorer::tell(Step::Peek(explorer::Arrival::Task));
        }
        explorer::tell(Step::Peek(explorer::Arrival::Value));
        let result = self.peek()?;
        self.note_read();
        result.as_ref().ok()
    }

    pub(crate) fn hook_slot(&self) -> &HookSlot {
        &self.0.hook_slot
    }

    /// Tells observers that the running task has found the cell filled.
    #[inline(always)]
    pub(crate) fn note_read(&self) {
        if observe::may_be_observed() {
            self.note_read_observed();
        }
    }

    #[cold]
    fn note_read_observed(&self) {
        match self.producers_context() {
            Some(context) => {
                self.hook_slot().stop_waiting();
                context.joined();
            }
            None => self.hook_slot().acquire(SyncKind::Promise),
        }
    }

    /// Tells observers that `waker` is among the waiters.
    #[cold]
    pub(crate) fn note_wait(&self, waker: &Waker, site: Site) {
        match (&self.0.source, self.producers_context()) {
            (Source::Promise(_), _) => self.hook_slot().wait(SyncKind::Promise, waker, site, None),
            (_, Some(context)) => observe::notice(|| Event::Wait {
                key: observe::key_of(self.hook_slot()),
                on: Awaited::Task(&context),
                waker,
                site,
                made_at: None,
            }),
            (_, None) => {}
        }
    }

    fn producers_context(&self) -> Option<raw::HookSet> {
        let Source::Task(producer) = &self.0.source else { return None };
        let producer = producer.lock();
        producer.context.clone().or_else(|| producer.handle.hook_set())
    }

    #[inline]
    fn with_waiters<R>(&self, user: impl FnOnce(&Waiters) -> R) -> R {
        match &self.0.source {
            Source::Promise(waiters) => user(waiters),
            Source::Task(producer) => {
                let waiters = producer.lock().waiters();
                user(&waiters)
            }
        }
    }

    #[inline]
    fn peek(&self) -> Option<&Result<T, Error>> {
        self.0.result.get().or_else(|| self.collect())
    }

    /// Every wait goes through here.
    #[inline]
    #[track_caller]
    fn poll_filled(&self, ticket: &mut Ticket, waker: &Waker) -> Poll<&Result<T, Error>> {
        explorer::tell(Step::Await(match self.0.source {
            Source::Promise(_) => explorer::Arrival::Value,
            Source::Task(_) => explorer::Arrival::Task,
        }));
        loop {
            if let Some(result) = self.peek() {
                // The release takes every waker, so there is none to withdraw.
                *ticket = Ticket::default();
                self.note_read();
                return Poll::Ready(result);
            }
            if self.with_waiters(|waiters| waiters.enlist(ticket, waker)) {
                if observe::may_be_observed() {
                    self.note_wait(waker, Location::caller());
                }
                return Poll::Pending;
            }
        }
    }

    #[inline]
    fn give_up(&self, ticket: Ticket) {
        if ticket != Ticket::default() {
            self.hook_slot().stop_waiting();
            self.with_waiters(|waiters| waiters.withdraw(ticket));
        }
    }

    /// Moves the outcome of a task that has ended into the cell.
    fn collect(&self) -> Option<&Result<T, Error>> {
        let Source::Task(producer) = &self.0.source else { return None };
        let mut producer = producer.lock();
        if let Some((outcome, context)) = producer.handle.take_quietly() {
            producer.context = context;
            _ = self.0.result.set(outcome.map_err(|stop| match stop {
                Stop::Cancelled => Error::cancelled(),
                Stop::Failed(failure) => producer.unobserved.insert(failure).to_error(),
            }));
        }
        self.0.result.get()
    }

    fn observe_panic(&self) -> Option<Failure> {
        let Source::Task(producer) = &self.0.source else { return None };
        producer.lock().unobserved.take()
    }
}

impl<T> Handle<T> {
    /// Turns the handle into a value that any number of tasks can read.
    ///
    /// ```
    /// serrano::run(async |cx| {
    ///     let table = cx.future(async { vec![1, 2, 3] }).shared();
    ///     for index in 0..3 {
    ///         let table = table.clone();
    ///         cx.spawn(async move { assert_eq!(table.get().await[index], index + 1) });
    ///     }
    /// });
    /// ```
    #[must_use]
    pub fn shared(self) -> Shared<T> {
        Shared::of_task(self.0)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Shared(self.0.clone())
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Shared").field(&self.peek()).finish()
    }
}

/// Waits until the cell is filled, one way or another.
struct Wait<'a, T> {
    shared: &'a Shared<T>,
    ticket: Ticket,
}

impl<'a, T> Future for Wait<'a, T> {
    type Output = &'a Result<T, Error>;

    #[inline]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let result = ready!(self.shared.poll_filled(&mut self.ticket, cx.waker()));
        checkpoint(cx.waker()).map(|()| result)
    }
}

impl<T> Drop for Wait<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.shared.give_up(self.ticket);
    }
}

/// Like `Wait`, with a clone of its own. It does not look at the outcome, so a panic stays unobserved.
pub struct Settled<T> {
    shared: Shared<T>,
    ticket: Ticket,
}

impl<T> Settled<T> {
    pub(crate) fn new(shared: Shared<T>) -> Self {
        Settled { shared, ticket: Ticket::default() }
    }

    #[inline]
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<()> {
        self.shared.poll_filled(&mut self.ticket, waker).map(|_| ())
    }
}

impl<T> Drop for Settled<T> {
    #[inline]
    fn drop(&mut self) {
        self.shared.give_up(self.ticket);
    }
}

opaque_debug!(Settled<T>);

struct Get<'a, T>(Wait<'a, T>);

impl<'a, T> Future for Get<'a, T> {
    type Output = &'a T;

    #[inline]
    #[track_caller]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<&'a T> {
        match ready!(Pin::new(&mut self.0).poll(cx)) {
            Ok(value) => Poll::Ready(value),
            Err(error) => {
                if let Some(failure) = self.0.shared.observe_panic() {
                    failure.raise_in_poll(cx.waker());
                } else if may_yet_be_cancelled(error, cx.waker()) {
                    raw::note_yield();
                    cx.waker().wake_by_ref();
                } else {
                    raise_unless_cancelled(error, cx.waker());
                }
                Poll::Pending
            }
        }
    }
}

/// Whether the running reader should go on waiting for whatever caused `error` to reach it.
#[cold]
fn may_yet_be_cancelled(error: &Error, waker: &Waker) -> bool {
    let has_clock = !CORE_LOOM && !explorer::is_exploring();
    let (is_in_a_finish, may_suspend) = (raw::place_count().is_some(), !waker.data().is_null());
    has_clock
        && is_in_a_finish
        && may_suspend
        && error.kind() != ErrorKind::Panicked
        && !raw::is_doomed()
        && error.age() < WAIT_FOR_CAUSE
}
