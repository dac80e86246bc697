//! The future of a consumer.

use super::ParIter;
use crate::loops::engine::Solo;
use crate::loops::held::Paused;
use crate::loops::pipeline::Sink;
use crate::loops::time_slice::{Slice, Slices};
use crate::raw::Contained;
use crate::raw::observe::Site;
use std::mem;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// Parallel work that has not started. Either `.await` it, on any executor, or [`wait`](Work::wait) for it.
///
/// It runs on the workers of the runtime that it is polled in, and elsewhere on the default pool. The polling thread
/// takes part. Its closures see the caller's task-locals and span wherever they run, and with the feature `tokio` the
/// caller's tokio runtime too.
///
/// # Cancel safety
/// Nothing runs between two polls. Dropping it drops the items that are left and the results so far, each exactly once.
/// Leaking it only leaks those.
///
/// # Panics
/// A panic in a closure stops the work, and is raised at the `.await` once no thread is left in it.
#[must_use = "parallel work does nothing until it is awaited, or `wait` is called"]
pub trait Work: Future + Send {
    /// Runs it to its end from plain code, on any thread. Like the calls in [`sync`](crate::sync) this holds the
    /// thread, and nothing cancels it.
    ///
    /// ```
    /// use serrano::prelude::*;
    ///
    /// assert_eq!((1..=100).into_par().sum::<u32>().wait(), 5050);
    /// ```
    fn wait(self) -> Self::Output;
}

/// How long work may hold its thread. Other crates cannot name it.
pub struct Turn<'a, 'poll>(pub(super) Option<&'a mut Slice<'poll>>);

impl std::fmt::Debug for Turn<'_, '_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Turn").finish_non_exhaustive()
    }
}

/// An iterator and its sink, at any point between two turns.
pub(super) enum Progress<I: ParIter, K: Sink<I::Item>> {
    Unopened(Site, Contained<I>, Contained<K>),
    Paused(Paused<I::Source, I::Stage, K>),
    Spent,
}

const SPENT: &str = "parallel work was resumed after it gave its result or panicked; await it only once";

impl<I: ParIter, K: Sink<I::Item>> Progress<I, K> {
    #[inline(always)]
    #[track_caller]
    pub(super) fn new(iter: I, sink: K) -> Self {
        Progress::Unopened(Location::caller(), Contained::new(iter), Contained::new(sink))
    }

    #[inline(always)]
    fn open(site: Site, iter: Contained<I>, sink: Contained<K>) -> Solo<I::Source, I::Stage, K> {
        let (source, stage) = iter.into_inner().open();
        Solo::new(site, source, stage, sink.into_inner())
    }

    /// `Pending` if the turn is over first. It wakes nobody.
    #[track_caller]
    pub(super) fn advance(&mut self, turn: &mut Turn<'_, '_>) -> Poll<K::Output> {
        *self = match mem::replace(self, Progress::Spent) {
            Progress::Unopened(site, mut iter, sink) => {
                if iter.prepare(turn).is_pending() {
                    *self = Progress::Unopened(site, iter, sink);
                    return Poll::Pending;
                }
                let mut solo = Self::open(site, iter, sink);
                if solo.sprint(turn.0.is_some()) {
                    return Poll::Ready(solo.conclude().1);
                }
                match solo.start(turn.0.as_deref_mut()) {
                    Ok((_, output)) => return Poll::Ready(output),
                    Err(work) => Progress::Paused(work),
                }
            }
            Progress::Paused(mut work) => {
                if work.run(turn.0.as_deref_mut()) {
                    return Poll::Ready(work.conclude().1);
                }
                Progress::Paused(work)
            }
            Progress::Spent => panic!("{SPENT}"),
        };
        Poll::Pending
    }

    /// Like `advance` without a limit. It keeps a short loop in its caller's registers.
    #[inline(always)]
    #[track_caller]
    fn complete(self) -> K::Output {
        match self {
            Progress::Unopened(site, mut iter, sink) => {
                _ = iter.prepare(&mut Turn(None));
                Self::open(site, iter, sink).hold().1
            }
            Progress::Paused(mut work) => {
                work.run(None);
                work.conclude().1
            }
            Progress::Spent => panic!("{SPENT}"),
        }
    }
}

struct Consuming<I: ParIter, K: Sink<I::Item>, F> {
    progress: Progress<I, K>,
    finish: Option<F>,
    slices: Slices,
}

/// The work of running `iter` into `sink`, whose output `finish` turns into the result.
#[inline(always)]
#[track_caller]
pub(super) fn consume<I: ParIter, K: Sink<I::Item>, T>(
    iter: I,
    sink: K,
    finish: impl FnOnce(K::Output) -> T + Send,
) -> impl Work<Output = T> {
    Consuming { progress: Progress::new(iter, sink), finish: Some(finish), slices: Slices::default() }
}

// Nothing in it is ever pinned.
impl<I: ParIter, K: Sink<I::Item>, F> Unpin for Consuming<I, K, F> {}

impl<I: ParIter, K: Sink<I::Item>, T, F: FnOnce(K::Output) -> T> Future for Consuming<I, K, F> {
    type Output = T;

    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        let this = self.get_mut();
        let mut slice = ready!(this.slices.begin(cx.waker()));
        let polled = this.progress.advance(&mut Turn(Some(&mut slice)));
        if polled.is_pending() {
            slice.give_way();
        }
        polled.map(|output| this.finish.take().expect(SPENT)(output))
    }
}

impl<I: ParIter, K: Sink<I::Item>, T, F: FnOnce(K::Output) -> T + Send> Work for Consuming<I, K, F> {
    #[inline(always)]
    #[track_caller]
    fn wait(self) -> T {
        let output = self.progress.complete();
        self.finish.expect(SPENT)(output)
    }
}
