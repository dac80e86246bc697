//! A bounded parallel map over a stream.
//!
//! The map is one finish, whose body starts a task for each item. The body never awaits a task, which might run
//! it inline and hold up the others' results: the tasks post to a mailbox.

use crate::primitives::Mutex;
use crate::primitives::explorer::{self, Step};
use crate::raw::observe::{Name, Origin};
use crate::raw::{checkpoint, drop_each};
use crate::tasks::{Cx, Held, finish};
use futures_core::{FusedStream, Stream};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

impl<'env> Cx<'env> {
    /// Runs `map(item)` as a task for each item of `items`, and gives the results in the items' order.
    ///
    /// At most `bound` items have been taken and not yet given back, whether they are running or done and unread.
    /// So a slow reader holds the source back. Items are taken only while the stream is polled; the tasks go on
    /// by themselves.
    ///
    /// The stream is a [`finish`], and ends once all that its tasks started is gone. `items` and `map` are used
    /// in place, so they may borrow anything and need not be `Send`.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    ///
    /// let words = ["async", "and", "finish"];
    /// let lengths: Vec<usize> = serrano::run(|cx| {
    ///     cx.map_stream(stream::iter(&words), 2, |word| async move { word.len() }).collect()
    /// });
    /// assert_eq!(lengths, [5, 3, 6]);
    /// ```
    ///
    /// # Cancel safety
    /// Giving up a `next()` loses nothing. Dropping the stream cancels its tasks and returns at once, and the
    /// unread results are dropped.
    ///
    /// # Panics
    /// The call panics if `bound` is 0. A panic in a task, in `map` or in `items` cancels the rest, and is raised
    /// by a poll once all have stopped. The stream has then ended, and its unread results are lost.
    #[track_caller]
    #[must_use = "a stream does nothing until it is polled"]
    pub fn map_stream<S, M, F>(
        self,
        items: S,
        bound: usize,
        map: M,
    ) -> impl FusedStream<Item = F::Output> + Unpin + use<'env, S, M, F>
    where
        S: Stream,
        M: FnMut(S::Item) -> F,
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        start(self, items, bound, map, Order::OfItems)
    }

    /// Like [`map_stream`](Cx::map_stream), with each result given as soon as it is ready.
    ///
    /// ```
    /// use futures::{StreamExt, stream};
    ///
    /// let sum = serrano::run(|cx| {
    ///     let squares = cx.map_stream_unordered(stream::iter(1..=4), 2, |n| async move { n * n });
    ///     squares.fold(0, |sum, square| async move { sum + square })
    /// });
    /// assert_eq!(sum, 30);
    /// ```
    ///
    /// # Cancel safety
    /// As for [`map_stream`](Cx::map_stream).
    ///
    /// # Panics
    /// As for [`map_stream`](Cx::map_stream).
    #[track_caller]
    #[must_use = "a stream does nothing until it is polled"]
    pub fn map_stream_unordered<S, M, F>(
        self,
        items: S,
        bound: usize,
        map: M,
    ) -> impl FusedStream<Item = F::Output> + Unpin + use<'env, S, M, F>
    where
        S: Stream,
        M: FnMut(S::Item) -> F,
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        start(self, items, bound, map, Order::OfResults)
    }
}

/// [`Cx::map_stream`] for tasks that borrow nothing. Like [`finish`], it works from any executor.
///
/// # Cancel safety
/// As for [`Cx::map_stream`].
///
/// # Panics
/// As for [`Cx::map_stream`].
#[doc(alias = "buffered")]
#[track_caller]
#[must_use = "a stream does nothing until it is polled"]
pub fn map_stream<S, M, F>(items: S, bound: usize, map: M) -> impl FusedStream<Item = F::Output> + Unpin
where
    S: Stream,
    M: FnMut(S::Item) -> F,
    F: Future<Output: Send + 'static> + Send + 'static,
{
    Cx::EVERYWHERE.map_stream(items, bound, map)
}

/// [`Cx::map_stream_unordered`] for tasks that borrow nothing. Like [`finish`], it works from any executor.
///
/// # Cancel safety
/// As for [`Cx::map_stream`].
///
/// # Panics
/// As for [`Cx::map_stream`].
#[doc(alias = "buffer_unordered")]
#[track_caller]
#[must_use = "a stream does nothing until it is polled"]
pub fn map_stream_unordered<S, M, F>(
    items: S,
    bound: usize,
    map: M,
) -> impl FusedStream<Item = F::Output> + Unpin
where
    S: Stream,
    M: FnMut(S::Item) -> F,
    F: Future<Output: Send + 'static> + Send + 'static,
{
    Cx::EVERYWHERE.map_stream_unordered(items, bound, map)
}

#[derive(Clone, Copy)]
enum Order {
    OfItems,
    OfResults,
}

struct Mailbox<T> {
    /// By their position in the output.
    unread: BTreeMap<u64, T>,
    posted: u64,
    read: u64,
    reader: Option<Waker>,
}

impl<T> Drop for Mailbox<T> {
    fn drop(&mut self) {
        drop_each(std::mem::take(&mut self.unread).into_values());
    }
}

impl<T> Mailbox<T> {
    fn has_next(&self) -> bool {
        self.unread.contains_key(&self.read)
    }

    fn post(this: &Mutex<Self>, item: u64, order: Order, result: T) {
        explorer::tell(Step::Contend);
        let mut mailbox = this.lock();
        let position = match order {
            Order::OfItems => item,
            Order::OfResults => mailbox.posted,
        };
        mailbox.posted += 1;
        mailbox.unread.insert(position, result);
        let reader = if position == mailbox.read { mailbox.reader.take() } else { None };
        drop(mailbox);
        if let Some(reader) = reader {
            reader.wake();
        }
    }

    /// The next result. Without one, `reader` is woken when it comes.
    fn take(this: &Mutex<Self>, reader: &Waker) -> Option<T> {
        explorer::tell(Step::Contend);
        let mut reader = Some(reader.clone());
        let mut mailbox = this.lock();
        let next = mailbox.read;
        let result = mailbox.unread.remove(&next);
        match result {
            Some(_) => mailbox.read += 1,
            None => std::mem::swap(&mut mailbox.reader, &mut reader),
        }
        drop(mailbox);
        result
    }
}

#[track_caller]
fn start<'env, S, M, F>(
    cx: Cx<'env>,
    items: S,
    bound: usize,
    mut map: M,
    order: Order,
) -> Mapped<impl Future<Output = ()> + use<'env, S, M, F>, F::Output>
where
    S: Stream,
    M: FnMut(S::Item) -> F,
    F: Future<Output: Send + 'env> + Send + 'env,
{
    assert!(bound > 0, "a stream map with a bound of 0 could take no item; give it a bound of at least 1");
    let mailbox = Arc::new(Mutex::new(Mailbox { unread: BTreeMap::new(), posted: 0, read: 0, reader: None }));
    let (shared, origin) = (mailbox.clone(), Origin::of_caller());
    let feed = async move {
        let mut items = pin!(Some(items));
        let mut started = 0;
        // It needs no waker to hear of a read: `poll_next` polls it after each.
        poll_fn(move |context| {
            let read = shared.lock().read;
            while started - read < bound as u64
                && let Some(source) = items.as_mut().as_pin_mut()
            {
                ready!(checkpoint(context.waker()));
                let Some(item) = ready!(source.poll_next(context)) else {
                    items.set(None);
                    break;
                };
                let (task, mailbox, index) = (map(item), shared.clone(), started);
                Name::default().introduce(origin.site(), || {
                    cx.spawn(async move {
                        let result = task.await;
                        Mailbox::post(&mailbox, index, order, result);
                    })
                });
                started += 1;
            }
            if items.is_none() && read == started { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    };
    Mapped { finish: Some(Box::pin(finish(feed))), mailbox }
}

struct Mapped<F, T> {
    /// `None` once it has ended or panicked.
    finish: Option<Pin<Box<F>>>,
    mailbox: Arc<Mutex<Mailbox<T>>>,
}

impl<F: Future<Output = ()>, T> Stream for Mapped<F, T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        if self.finish.is_none() || self.mailbox.lock().has_next() {
            ready!(checkpoint(context.waker()));
        }
        let Some(mut finish) = self.finish.take() else { return Poll::Ready(None) };
        let mut result = Held(Mailbox::take(&self.mailbox, context.waker()));
        if finish.as_mut().poll(context).is_ready() {
            // The body ends only once every result has been taken.
            return Poll::Ready(result.0.take());
        }
        self.finish = Some(finish);
        if result.0.is_none() {
            explorer::tell(Step::Wait("a result of a stream"));
        }
        result.0.take().map_or(Poll::Pending, |result| Poll::Ready(Some(result)))
    }
}

impl<F: Future<Output = ()>, T> FusedStream for Mapped<F, T> {
    fn is_terminated(&self) -> bool {
        self.finish.is_none()
    }
}
