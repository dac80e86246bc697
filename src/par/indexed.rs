//! Iterators that know the position of each item, and their adaptors.

use super::iter::ParIter;
use super::sources::{IntoPar, Items, Steps};
use super::work::{Turn, Work};
use crate::loops::early_exit::Wanted;
use crate::loops::pipeline::{Stage, Yield};
use crate::loops::space::{self, Divisible};
use std::task::{Poll, ready};

/// A stage with one value for each iteration, which can also run them from the last.
pub trait Reversible<P>: Stage<P> {
    /// Like `front`, for the last `count` iterations, last first.
    fn back(
        &self,
        scratch: &mut Self::Scratch,
        items: &mut P,
        count: usize,
    ) -> impl Iterator<Item = Self::Item>;
}

/// A [`ParIter`] that knows the position of each item.
///
/// Every source is one, but for strings and a [`bridge`](super::bridge). The adaptors that may drop or add items give
/// only a `ParIter`. An item that an adaptor here leaves out is dropped, and no closure before that adaptor sees it.
///
/// ```
/// use serrano::prelude::*;
///
/// let (mut y, x) = (vec![1.0, 2.0], vec![10.0, 20.0]);
/// y.par_mut().zip(&x).for_each(|(y, x)| *y += 2.0 * x).wait();
/// assert_eq!(y, [21.0, 42.0]);
/// ```
pub trait IndexedParIter: ParIter<Stage: Reversible<<Self as ParIter>::Source>> {
    /// Pairs each item with its position, from 0.
    fn enumerate(self) -> Enumerate<Self> {
        Enumerate(self)
    }

    /// Pairs the items with those of `other`, until either ends.
    fn zip<B: IntoPar<Iter: IndexedParIter>>(self, other: B) -> Zip<Self, B::Iter> {
        Zip(self, other.into_par())
    }

    /// The items from the last to the first.
    ///
    /// # Panics
    /// The work panics if there are `usize::MAX` items or more.
    fn rev(self) -> Rev<Self> {
        Rev(self)
    }

    /// Leaves out the first `count` items.
    fn skip(self, count: usize) -> Skip<Self> {
        Skip(self, count)
    }

    /// Only the first `count` items.
    fn take(self, count: usize) -> Take<Self> {
        Take(self, count)
    }

    /// The first item, and every `step`th after it.
    ///
    /// # Panics
    /// If `step` is 0. The work panics if there are `usize::MAX` items or more.
    #[track_caller]
    fn step_by(self, step: usize) -> StepBy<Self> {
        assert!(step > 0, "`step_by` was given a step of 0; the least is 1");
        StepBy(self, step)
    }

    /// The position of the first item for which `predicate` holds. Later items may have been tried too.
    ///
    /// ```
    /// use serrano::prelude::*;
    ///
    /// assert_eq!([3, 8, 5, 6].par().position_first(|n| n % 2 == 0).wait(), Some(1));
    /// ```
    #[doc(alias = "position")]
    #[track_caller]
    fn position_first<F>(self, predicate: F) -> impl Work<Output = Option<usize>>
    where
        F: Fn(Self::Item) -> bool + Send + Sync,
    {
        let positions = self.enumerate().map(move |(at, item)| predicate(item).then_some(at));
        super::iter::search(positions, Wanted::Earliest, |found| found)
    }
}

/// Drops all but the first `count` iterations.
#[inline(always)]
fn truncate(items: &mut impl Divisible, count: usize) {
    if count < items.count() {
        drop(items.split_off(count));
    }
}

/// Drops the first `count` iterations.
#[inline(always)]
fn advance(items: &mut impl Divisible, count: usize) {
    *items = items.split_off(count.min(items.count()));
}

fn assert_countable(items: &impl Divisible, adaptor: &str) {
    assert!(
        items.count() < usize::MAX,
        "`{adaptor}` was given `usize::MAX` items or more; `take` fewer first"
    );
}

/// Implements the traits for a tuple struct whose first field is the iterator before it.
macro_rules! indexed {
    ($method:ident => $name:ident($($field:ty)?): $item:ty, $source:ty, $stage:ty; |$this:ident| $open:expr) => {
        #[doc = concat!("The iterator of [`IndexedParIter::", stringify!($method), "`].")]
        #[derive(Clone, Debug)]
        #[must_use = "an iterator does nothing until it is consumed"]
        pub struct $name<I>(I, $($field)?);

        impl<I: IndexedParIter> ParIter for $name<I> {
            type Item = $item;
            type Source = $source;
            type Stage = $stage;

            #[inline(always)]
            fn prepare(&mut self, turn: &mut Turn<'_, '_>) -> Poll<()> {
                self.0.prepare(turn)
            }

            #[inline(always)]
            fn open(self) -> (Self::Source, Self::Stage) {
                let $this = self;
                $open
            }
        }

        impl<I: IndexedParIter> IndexedParIter for $name<I> {}
    };
}

indexed! {
    enumerate => Enumerate(): (usize, I::Item), space::Zip<Steps<usize>, I::Source>, Zip<Items, I::Stage>;
    |this| {
        let (items, stage) = this.0.open();
        (space::Zip(Steps::from_zero(items.count()), items), Zip(Items, stage))
    }
}

indexed! {
    skip => Skip(usize): I::Item, I::Source, I::Stage;
    |this| {
        let (mut items, stage) = this.0.open();
        advance(&mut items, this.1);
        (items, stage)
    }
}

indexed! {
    take => Take(usize): I::Item, I::Source, I::Stage;
    |this| {
        let (mut items, stage) = this.0.open();
        truncate(&mut items, this.1);
        (items, stage)
    }
}

indexed! {
    rev => Rev(): I::Item, Rev<I::Source>, Rev<I::Stage>;
    |this| {
        let (items, stage) = this.0.open();
        assert_countable(&items, "rev");
        (Rev(items), Rev(stage))
    }
}

indexed! {
    step_by => StepBy(usize): I::Item, StepBy<I::Source>, StepBy<I::Stage>;
    |this| {
        let (items, stage) = this.0.open();
        assert_countable(&items, "step_by");
        (StepBy(items, this.1), StepBy(stage, this.1))
    }
}

impl<P: Divisible> Divisible for Rev<P> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.0.count()
    }

    fn split_off(&mut self, at: usize) -> Self {
        let kept = self.0.split_off(self.0.count() - at);
        std::mem::replace(self, Rev(kept))
    }

    fn grain(&self) -> Option<usize> {
        self.0.grain()
    }
}

impl<P, S: Reversible<P>> Stage<Rev<P>> for Rev<S> {
    type Item = S::Item;
    type Scratch = S::Scratch;

    const YIELD: Yield = Yield::One;

    fn take_scratch(&self) -> S::Scratch {
        self.0.take_scratch()
    }

    #[inline(always)]
    fn front(
        &self,
        scratch: &mut S::Scratch,
        items: &mut Rev<P>,
        count: usize,
    ) -> impl Iterator<Item = S::Item> {
        self.0.back(scratch, &mut items.0, count)
    }
}

impl<P, S: Reversible<P>> Reversible<Rev<P>> for Rev<S> {
    #[inline(always)]
    fn back(
        &self,
        scratch: &mut S::Scratch,
        items: &mut Rev<P>,
        count: usize,
    ) -> impl Iterator<Item = S::Item> {
        self.0.front(scratch, &mut items.0, count)
    }
}

impl<P: Divisible> Divisible for StepBy<P> {
    fn count(&self) -> usize {
        self.0.count().div_ceil(self.1)
    }

    fn split_off(&mut self, at: usize) -> Self {
        StepBy(self.0.split_off(at.saturating_mul(self.1).min(self.0.count())), self.1)
    }

    fn grain(&self) -> Option<usize> {
        self.0.grain()
    }
}

impl<P: Divisible, S: Reversible<P>> Stage<StepBy<P>> for StepBy<S> {
    type Item = S::Item;
    type Scratch = S::Scratch;

    const YIELD: Yield = Yield::One;

    fn take_scratch(&self) -> S::Scratch {
        self.0.take_scratch()
    }

    #[inline(always)]
    fn front(
        &self,
        scratch: &mut S::Scratch,
        items: &mut StepBy<P>,
        count: usize,
    ) -> impl Iterator<Item = S::Item> {
        (0..count).filter_map(move |_| {
            let item = self.0.front(scratch, &mut items.0, 1).next();
            advance(&mut items.0, self.1 - 1);
            item
        })
    }
}

impl<P: Divisible, S: Reversible<P>> Reversible<StepBy<P>> for StepBy<S> {
    #[inline(always)]
    fn back(
        &self,
        scratch: &mut S::Scratch,
        items: &mut StepBy<P>,
        count: usize,
    ) -> impl Iterator<Item = S::Item> {
        (0..count).filter_map(move |_| {
            let last = (items.count() - 1) * self.1;
            truncate(&mut items.0, last + 1);
            self.0.back(scratch, &mut items.0, 1).next()
        })
    }
}

/// The iterator of [`IndexedParIter::zip`].
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Zip<A, B>(A, B);

impl<A: IndexedParIter, B: IndexedParIter> ParIter for Zip<A, B> {
    type Item = (A::Item, B::Item);
    type Source = space::Zip<A::Source, B::Source>;
    type Stage = Zip<A::Stage, B::Stage>;

    #[inline(always)]
    fn prepare(&mut self, turn: &mut Turn<'_, '_>) -> Poll<()> {
        ready!(self.0.prepare(turn));
        self.1.prepare(turn)
    }

    #[inline(always)]
    fn open(self) -> (Self::Source, Self::Stage) {
        let (mut a, mut b) = (self.0.open(), self.1.open());
        truncate(&mut a.0, b.0.count());
        truncate(&mut b.0, a.0.count());
        (space::Zip(a.0, b.0), Zip(a.1, b.1))
    }
}

impl<A: IndexedParIter, B: IndexedParIter> IndexedParIter for Zip<A, B> {}

impl<P, Q, A: Stage<P>, B: Stage<Q>> Stage<space::Zip<P, Q>> for Zip<A, B> {
    type Item = (A::Item, B::Item);
    type Scratch = (A::Scratch, B::Scratch);

    const YIELD: Yield = Yield::One;

    #[inline(always)]
    fn take_scratch(&self) -> Self::Scratch {
        (self.0.take_scratch(), self.1.take_scratch())
    }

    #[inline(always)]
    fn front(
        &self,
        (a, b): &mut Self::Scratch,
        items: &mut space::Zip<P, Q>,
        count: usize,
    ) -> impl Iterator<Item = Self::Item> {
        self.0.front(a, &mut items.0, count).zip(self.1.front(b, &mut items.1, count))
    }
}

impl<P, Q, A: Reversible<P>, B: Reversible<Q>> Reversible<space::Zip<P, Q>> for Zip<A, B> {
    #[inline(always)]
    fn back(
        &self,
        (a, b): &mut Self::Scratch,
        items: &mut space::Zip<P, Q>,
        count: usize,
    ) -> impl Iterator<Item = Self::Item> {
        self.0.back(a, &mut items.0, count).zip(self.1.back(b, &mut items.1, count))
    }
}
