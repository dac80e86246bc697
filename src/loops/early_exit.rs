//! The sinks that end a loop early, at a finding or at an error.

use super::pipeline::{Cuts, Feed, Shape, Sink, Yield};
use crate::primitives::Mutex;
use crate::primitives::explorer;
use crate::raw::Contained;
use std::borrow::Borrow;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What the closure of a `try_` consumer returns: a `Result`, an `Option` or a `ControlFlow`.
///
/// No other type can implement this.
pub trait Try: Sized + Sealed {
    /// What it has on success.
    type Output;

    #[doc(hidden)]
    type Error: Send;

    #[doc(hidden)]
    fn into_result(self) -> Result<Self::Output, Self::Error>;

    #[doc(hidden)]
    fn from_result(result: Result<Self::Output, Self::Error>) -> Self;
}

pub trait Sealed {}

impl<T, E> Sealed for Result<T, E> {}

impl<T, E: Send> Try for Result<T, E> {
    type Output = T;
    type Error = E;

    #[inline(always)]
    fn into_result(self) -> Self {
        self
    }

    #[inline(always)]
    fn from_result(result: Self) -> Self {
        result
    }
}

impl<T> Sealed for Option<T> {}

impl<T> Try for Option<T> {
    type Output = T;
    type Error = ();

    #[inline(always)]
    fn into_result(self) -> Result<T, ()> {
        self.ok_or(())
    }

    #[inline(always)]
    fn from_result(result: Result<T, ()>) -> Self {
        result.ok()
    }
}

impl<B, T> Sealed for ControlFlow<B, T> {}

impl<B: Send, T> Try for ControlFlow<B, T> {
    type Output = T;
    type Error = B;

    #[inline(always)]
    fn into_result(self) -> Result<T, B> {
        match self {
            ControlFlow::Continue(value) => Ok(value),
            ControlFlow::Break(cause) => Err(cause),
        }
    }

    #[inline(always)]
    fn from_result(result: Result<T, B>) -> Self {
        result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

/// Which of several findings or errors a loop gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wanted {
    /// The first to happen, which stops every other iteration.
    Soonest,
    /// The first in the order of the loop, which stops only the later iterations.
    Earliest,
}

/// Keeps a finding, and says from where on the loop can stop.
#[derive(Debug)]
pub struct Finding<T> {
    wanted: Wanted,
    /// Changes under the lock.
    cutoff: AtomicU64,
    value: Mutex<Option<Contained<T>>>,
}

impl<T> Finding<T> {
    pub(crate) fn new(wanted: Wanted) -> Finding<T> {
        Finding { wanted, cutoff: AtomicU64::new(u64::MAX), value: Mutex::new(None) }
    }

    #[inline(always)]
    pub(crate) fn cutoff(&self) -> u64 {
        self.cutoff.load(Relaxed)
    }

    /// `run` is the position of the run that found it. Runs do not overlap, so that orders the findings.
    #[cold]
    pub(crate) fn put(&self, run: u64, value: T) {
        let _step = explorer::interfere();
        let (mut value, mut kept) = (Some(Contained::new(value)), self.value.lock());
        if run < self.cutoff() {
            self.cutoff.store(if self.wanted == Wanted::Soonest { 0 } else { run }, Relaxed);
            std::mem::swap(&mut *kept, &mut value);
        }
        drop(kept);
    }

    pub(crate) fn take(&self) -> Option<T> {
        self.value.lock().take().map(Contained::into_inner)
    }
}

/// Looks for a value that is `Some`.
impl<T: Send> Sink<Option<T>> for Finding<T> {
    type Partial = ();
    type Room = ();
    type Output = Option<T>;

    fn open(&mut self, _: Shape) -> ((), Cuts) {
        ((), Cuts::ANYWHERE)
    }

    #[inline(always)]
    fn cutoff(&self) -> u64 {
        Finding::cutoff(self)
    }

    #[inline(always)]
    fn absorb<F: Feed<Item = Option<T>>>(&self, (): &mut (), (): &mut (), feed: &mut F) {
        let run = feed.position();
        while let Some(mut leaf) = feed.next_leaf() {
            if let Some(end) = leaf.find(|value| value.is_some() || run >= self.cutoff()) {
                return end.into_iter().for_each(|value| self.put(run, value));
            }
        }
    }

    fn conclude(self, (): ()) -> Option<T> {
        self.take()
    }
}

/// Gives the successes to another sink, until there is an error. `B` has the [`Finding`] for that.
#[derive(Debug)]
pub struct UntilError<K, B> {
    pub(crate) sink: K,
    pub(crate) error: B,
}

impl<K, E> UntilError<K, Finding<E>> {
    pub(crate) fn new(wanted: Wanted, sink: K) -> Self {
        UntilError { sink, error: Finding::new(wanted) }
    }
}

struct Successes<'a, F, E> {
    feed: &'a mut F,
    error: &'a Finding<E>,
    run: u64,
}

impl<R: Try, F: Feed<Item = R>> Feed for Successes<'_, F, R::Error> {
    type Item = R::Output;

    const YIELD: Yield = F::YIELD.or(Yield::AtMostOne);

    #[inline(always)]
    fn position(&self) -> u64 {
        self.feed.position()
    }

    #[inline(always)]
    fn next_leaf(&mut self) -> Option<impl Iterator<Item = R::Output>> {
        let (error, run) = (self.error, self.run);
        let leaf = if run < error.cutoff() { self.feed.next_leaf()? } else { return None };
        let success = move |result: R| result.into_result().map_err(|cause| error.put(run, cause)).ok();
        Some(leaf.map_while(success).take_while(move |_| run < error.cutoff()))
    }
}

impl<R: Try, K: Sink<R::Output>, B: Borrow<Finding<R::Error>> + Send + Sync> Sink<R> for UntilError<K, B> {
    type Partial = K::Partial;
    type Room = K::Room;
    type Output = Result<K::Output, R::Error>;

    const COMBINES: bool = K::COMBINES;

    fn open(&mut self, shape: Shape) -> (K::Room, Cuts) {
        self.sink.open(Shape { yields: shape.yields.or(Yield::AtMostOne), ..shape })
    }

    #[inline(always)]
    fn cutoff(&self) -> u64 {
        self.error.borrow().cutoff().min(self.sink.cutoff())
    }

    #[inline(always)]
    fn absorb<F: Feed<Item = R>>(&self, partial: &mut K::Partial, room: &mut K::Room, feed: &mut F) {
        self.sink.absorb(
            partial,
            room,
            &mut Successes { run: feed.position(), feed, error: self.error.borrow() },
        );
    }

    fn append(&self, partial: &mut K::Partial, later: K::Partial) {
        self.sink.append(partial, later);
    }

    fn conclude(self, whole: K::Partial) -> Self::Output {
        let error = self.error.borrow();
        // The other sink may fail as it concludes.
        let output = (error.cutoff() == u64::MAX).then(|| self.sink.conclude(whole));
        error.take().map_or_else(|| Ok(output.expect("a cutoff comes with an error")), Err)
    }
}
