//! `fold`: a loop of its own, whose results are the source of the next.

use super::iter::ParIter;
use super::sources::Items;
use super::work::{Progress, Turn};
use crate::loops::early_exit::{Finding, Wanted};
use crate::loops::offset;
use crate::loops::pipeline::{Cuts, Feed, Shape, Sink};
use crate::primitives::explorer::{self, Step};
use crate::primitives::{Mutex, MutexGuard};
use crate::raw::observe::key_of;
use crate::raw::{Contained, Filled};
use std::mem;
use std::task::{Poll, ready};

/// Into how many runs an accumulator that is cheap to make is folded.
const FIXED_RUNS: usize = 64;

/// The results of the runs, or the first error alone.
#[track_caller]
pub(super) fn runs<I: ParIter, T: Send, E: Send>(
    iter: I,
    identity: impl Fn() -> T + Send + Sync,
    op: impl Fn(T, I::Item) -> Result<T, E> + Send + Sync,
) -> impl ParIter<Item = Result<T, E>> {
    let sink = Fold { identity, op, block: None, unordered: None, error: Finding::new(Wanted::Earliest) };
    Folded { progress: Progress::new(iter, sink), results: None }
}

struct Folded<I: ParIter, K: Sink<I::Item>, R> {
    progress: Progress<I, K>,
    results: Option<Filled<R>>,
}

impl<I: ParIter, K: Sink<I::Item, Output = Vec<R>>, R: Send> ParIter for Folded<I, K, R> {
    type Item = R;
    type Source = Filled<R>;
    type Stage = Items;

    fn prepare(&mut self, turn: &mut Turn<'_, '_>) -> Poll<()> {
        if self.results.is_none() {
            self.results = Some(Filled::new(ready!(self.progress.advance(turn))));
        }
        Poll::Ready(())
    }

    fn open(self) -> (Filled<R>, Items) {
        (self.results.expect("an iterator is prepared before it is opened"), Items)
    }
}

struct Fold<T, E, D, F> {
    identity: D,
    op: F,
    /// The length of a run, if the schedule has no say in it.
    block: Option<usize>,
    /// A stream's pieces are single items, so its runners take turns with a few accumulators, which wait here.
    unordered: Option<Mutex<Vec<Contained<T>>>>,
    error: Finding<E>,
}

fn lock<T>(idle: &Mutex<T>) -> MutexGuard<'_, T> {
    explorer::tell(Step::Share(key_of(idle)));
    idle.lock()
}

/// The accumulators of consecutive runs. The last may have more items to come.
struct Accumulators<T> {
    closed: Vec<Contained<T>>,
    open: Option<Contained<T>>,
}

impl<T> Default for Accumulators<T> {
    fn default() -> Self {
        Accumulators { closed: Vec::new(), open: None }
    }
}

impl<Item, T, E, D, F> Sink<Item> for Fold<T, E, D, F>
where
    T: Send,
    E: Send,
    D: Fn() -> T + Send + Sync,
    F: Fn(T, Item) -> Result<T, E> + Send + Sync,
{
    type Partial = Accumulators<T>;
    type Room = ();
    type Output = Vec<Result<T, E>>;

    fn shows_runs(&self) -> bool {
        self.block.is_none() && self.unordered.is_none()
    }

    fn open(&mut self, shape: Shape) -> ((), Cuts) {
        let is_cheap = !mem::needs_drop::<T>() && !shape.is_stream;
        self.block = shape.grain.or(is_cheap.then(|| shape.count.div_ceil(FIXED_RUNS).max(1)));
        self.unordered = (shape.is_stream && self.block.is_none()).then(Mutex::default);
        ((), Cuts { unit: self.block.unwrap_or(1), block: self.block })
    }

    #[inline(always)]
    fn cutoff(&self) -> u64 {
        self.error.cutoff()
    }

    #[inline(always)]
    fn absorb<V: Feed<Item = Item>>(&self, sums: &mut Accumulators<T>, (): &mut (), feed: &mut V) {
        let run = feed.position();
        let begun = sums.open.take().or_else(|| lock(self.unordered.as_ref()?).pop());
        let mut sum = begun.unwrap_or_else(|| Contained::new((self.identity)()));
        while let Some(mut leaf) = feed.next_leaf() {
            let step = |sum: Contained<T>, item| (self.op)(sum.into_inner(), item).map(Contained::new);
            // With an error type that has no values, `fold` gives the tighter loop.
            let folded = if const { size_of::<Option<E>>() == 0 } {
                Ok(leaf.fold(sum, |sum, item| step(sum, item).unwrap_or_else(|_| unreachable!())))
            } else {
                leaf.try_fold(sum, step)
            };
            match folded {
                Ok(next) => sum = next,
                Err(cause) => return self.error.put(run, cause),
            }
        }
        match (&self.unordered, self.block) {
            (Some(idle), _) => lock(idle).push(sum),
            (_, Some(block)) if offset(feed.position(), block) == 0 => sums.closed.push(sum),
            _ => sums.open = Some(sum),
        }
    }

    fn append(&self, sums: &mut Accumulators<T>, mut later: Accumulators<T>) {
        sums.closed.extend(mem::replace(&mut sums.open, later.open));
        sums.closed.append(&mut later.closed);
    }

    fn conclude(self, Accumulators { closed, open }: Accumulators<T>) -> Self::Output {
        if let Some(cause) = self.error.take() {
            return vec![Err(cause)];
        }
        let mut sums = self.unordered.map_or(closed, |idle| mem::take(&mut *idle.lock()));
        sums.extend(open);
        sums.into_iter().map(|sum| Ok(sum.into_inner())).collect()
    }
}
