//! The trait of every parallel iterator.

use super::adaptors::*;
use super::collect::{FromPar, Sides};
use super::sources::IntoPar;
use super::work::{Turn, Work, consume};
use super::{Try, fold};
use crate::loops::early_exit::{Finding, UntilError, Wanted};
use crate::loops::pipeline::Stage;
use crate::loops::reduce::Reduce;
use crate::loops::sinks::Discard;
use crate::loops::space::Divisible;
use std::cmp::{self, Ordering};
use std::convert::{Infallible, identity};
use std::iter::{Product, Sum, empty, once};
use std::sync::Arc;
use std::task::Poll;

/// A parallel iterator. The [module](super) lists the sources, and [`Source`](super::Source) adds one.
///
/// The methods have the names and meanings of std's and rayon's. Each consumer gives a [`Work`], which is awaited or
/// waited for. Closures run in any order and on any thread, so one must not block until another has run. Results keep
/// the order of the source.
///
/// A reduction groups its items in a way that depends only on the chain, the length of its source and the
/// [`grain`](ParIter::grain). So a floating-point sum has the same bits on any schedule and any number of workers.
#[doc(alias = "ParallelIterator")]
#[must_use = "an iterator does nothing until it is consumed"]
pub trait ParIter: Send + Sized {
    /// What it gives.
    type Item;

    #[doc(hidden)]
    type Source: Divisible;

    #[doc(hidden)]
    type Stage: Stage<Self::Source, Item = Self::Item>;

    /// Runs whatever must be complete before `open`: the loop of a `fold`.
    #[doc(hidden)]
    #[inline(always)]
    fn prepare(&mut self, _: &mut Turn<'_, '_>) -> Poll<()> {
        Poll::Ready(())
    }

    #[doc(hidden)]
    fn open(self) -> (Self::Source, Self::Stage);

    /// Replaces each item with what `map` makes of it.
    fn map<U, F: Fn(Self::Item) -> U + Send + Sync>(self, map: F) -> Map<Self, F> {
        Map { inner: self, map }
    }

    /// A [`map`](Self::map) with scratch state, such as a buffer, which need not be `Send`. A thread calls `init` when it
    /// joins the work, and drops the state when it leaves: in a long loop, about once for each poll.
    ///
    /// ```
    /// use serrano::prelude::*;
    /// use std::fmt::Write;
    ///
    /// let digits = (0..1000).into_par().map_init(String::new, |text, n| {
    ///     text.clear();
    ///     write!(text, "{n}").unwrap();
    ///     text.len()
    /// });
    /// assert_eq!(digits.sum::<usize>().wait(), 2890);
    /// ```
    fn map_init<W, U, N, F>(self, init: N, map: F) -> MapInit<Self, N, F>
    where
        N: Fn() -> W + Send + Sync,
        F: Fn(&mut W, Self::Item) -> U + Send + Sync,
    {
        MapInit { inner: self, init, map }
    }

    /// Keeps the items for which `predicate` holds.
    fn filter<F: Fn(&Self::Item) -> bool + Send + Sync>(self, predicate: F) -> Filter<Self, F> {
        Filter { inner: self, predicate }
    }

    /// Keeps what `map` makes of each item, where that is `Some`.
    fn filter_map<U, F: Fn(Self::Item) -> Option<U> + Send + Sync>(self, map: F) -> FilterMap<Self, F> {
        FilterMap { inner: self, map }
    }

    /// Replaces each item with those of an ordinary iterator, which one thread runs to its end.
    #[doc(alias = "flat_map_iter")]
    fn flat_map<U: IntoIterator, F: Fn(Self::Item) -> U + Send + Sync>(self, map: F) -> FlatMap<Self, F> {
        FlatMap { inner: self, map }
    }

    /// A [`flat_map`](Self::flat_map) of items that can be iterated as they are.
    #[doc(alias = "flatten_iter")]
    fn flatten(self) -> Flatten<Self>
    where
        Self::Item: IntoIterator,
    {
        Flatten { inner: self }
    }

    /// Copies what the items refer to.
    fn copied<'a, T: Copy + 'a>(self) -> Copied<Self>
    where
        Self: ParIter<Item = &'a T>,
    {
        Copied { inner: self }
    }

    /// Clones what the items refer to.
    fn cloned<'a, T: Clone + 'a>(self) -> Cloned<Self>
    where
        Self: ParIter<Item = &'a T>,
    {
        Cloned { inner: self }
    }

    /// Shows each item to `inspect` on its way.
    fn inspect<F: Fn(&Self::Item) + Send + Sync>(self, inspect: F) -> Inspect<Self, F> {
        Inspect { inner: self, inspect }
    }

    /// These items, and then those of `other`.
    fn chain<B: IntoPar<Item = Self::Item>>(self, other: B) -> Chain<Self, B::Iter> {
        Chain(self, other.into_par())
    }

    /// Fixes how the work is split: into chunks of `size` items of the source, each of which any idle worker can take.
    /// Without it, the work finds its own grain.
    ///
    /// With a grain of 1, a slow item delays no other. A [`bridge`](super::bridge) waits until it has a whole chunk.
    ///
    /// # Panics
    /// If `size` is 0.
    #[doc(alias = "with_min_len", alias = "with_max_len")]
    #[track_caller]
    fn grain(self, size: usize) -> Grain<Self> {
        assert!(size > 0, "`grain` was given a size of 0; a chunk needs at least 1 item");
        Grain(self, size)
    }

    /// Folds runs of consecutive items, each from `identity()`, and gives the results of the runs in order. As a rule
    /// [`reduce`](Self::reduce) then combines them.
    ///
    /// ```
    /// use serrano::prelude::*;
    /// use std::collections::HashMap;
    ///
    /// let counts = ["to", "be", "or", "not", "to", "be"]
    ///     .into_par()
    ///     .fold(HashMap::new, |mut counts, word| {
    ///         *counts.entry(word).or_insert(0) += 1;
    ///         counts
    ///     })
    ///     .reduce(HashMap::new, |mut counts, others| {
    ///         others.into_iter().for_each(|(word, count)| *counts.entry(word).or_insert(0) += count);
    ///         counts
    ///     });
    /// assert_eq!(counts.wait()["be"], 2);
    /// ```
    ///
    /// | With | The runs are |
    /// |---|---|
    /// | a [`grain`](Self::grain) | its chunks |
    /// | a `T` that needs no drop, such as a number or an array | up to 64 equal ones |
    /// | another `T`, such as a map, which is dear to make and merge | as few as the schedule allows |
    /// | a [`bridge`](super::bridge) | one for each thread, whose items need not be consecutive |
    ///
    /// Only in the first two cases do they not depend on the schedule.
    #[track_caller]
    fn fold<T, D, F>(self, identity: D, op: F) -> impl ParIter<Item = T>
    where
        T: Send,
        D: Fn() -> T + Send + Sync,
        F: Fn(T, Self::Item) -> T + Send + Sync,
    {
        fold::runs(self, identity, move |sum, item| Ok::<T, Infallible>(op(sum, item))).map(|Ok(sum)| sum)
    }

    /// A [`fold`](Self::fold) whose `op` can fail. The later items are then left out, and the first failure in the order
    /// of the source is all that it gives.
    ///
    /// ```
    /// use serrano::prelude::*;
    ///
    /// let sum = |bytes: &[u8]| {
    ///     bytes.par().try_fold(|| 0_u8, |sum, &n| sum.checked_add(n)).try_reduce(|| 0, u8::checked_add).wait()
    /// };
    /// assert_eq!((sum(&[100, 100]), sum(&[200, 200])), (Some(200), None));
    /// ```
    #[track_caller]
    fn try_fold<T, R, D, F>(self, identity: D, op: F) -> impl ParIter<Item = R>
    where
        T: Send,
        R: Try<Output = T>,
        D: Fn() -> T + Send + Sync,
        F: Fn(T, Self::Item) -> R + Send + Sync,
    {
        fold::runs(self, identity, move |sum, item| op(sum, item).into_result()).map(R::from_result)
    }

    /// Calls `body` with each item.
    #[track_caller]
    fn for_each<F: Fn(Self::Item) + Send + Sync>(self, body: F) -> impl Work<Output = ()> {
        consume(self.map(body), Discard, identity)
    }

    /// A [`for_each`](Self::for_each) whose body can fail. The first failure to happen stops the work, and is its result.
    #[track_caller]
    fn try_for_each<R, F>(self, body: F) -> impl Work<Output = R>
    where
        R: Try<Output = ()>,
        F: Fn(Self::Item) -> R + Send + Sync,
    {
        consume(self.map(body), UntilError::new(Wanted::Soonest, Discard), R::from_result)
    }

    /// Combines the items with `op`, which must be associative. With no items it gives `identity()`.
    ///
    /// ```
    /// use serrano::prelude::*;
    ///
    /// let bounds = [3, 1, 2].into_par().map(|n| (n, n)).reduce(|| (i32::MAX, i32::MIN), |a, b| (a.0.min(b.0), a.1.max(b.1)));
    /// assert_eq!(bounds.wait(), (1, 3));
    /// ```
    #[track_caller]
    fn reduce<D, O>(self, identity: D, op: O) -> impl Work<Output = Self::Item>
    where
        Self::Item: Send,
        D: Fn() -> Self::Item + Send + Sync,
        O: Fn(Self::Item, Self::Item) -> Self::Item + Send + Sync,
    {
        consume(self, Reduce::new(op), move |total| total.unwrap_or_else(identity))
    }

    /// A [`reduce`](Self::reduce) that gives `None` if there are no items.
    #[track_caller]
    fn reduce_with<O>(self, op: O) -> impl Work<Output = Option<Self::Item>>
    where
        Self::Item: Send,
        O: Fn(Self::Item, Self::Item) -> Self::Item + Send + Sync,
    {
        consume(self, Reduce::new(op), identity)
    }

    /// A [`reduce`](Self::reduce) of items that may be failures, with an `op` that can fail. It stops early, with a
    /// failure of `op` or else with the first item that is one.
    #[track_caller]
    fn try_reduce<T, D, O>(self, identity: D, op: O) -> impl Work<Output = Self::Item>
    where
        Self::Item: Try<Output = T>,
        T: Send,
        D: Fn() -> T + Send + Sync,
        O: Fn(T, T) -> Self::Item + Send + Sync,
    {
        let error = Arc::new(Finding::new(Wanted::Earliest));
        let of_op = error.clone();
        // A value is `None` once `op` has failed on the way to it.
        let op = move |a: Option<T>, b: Option<T>| {
            op(a?, b?).into_result().map_err(|cause| of_op.put(0, cause)).ok()
        };
        let items = self.map(|item| item.into_result().map(Some));
        consume(items, UntilError { sink: Reduce::new(op), error }, move |total| {
            Try::from_result(total.map(|total| total.flatten().unwrap_or_else(identity)))
        })
    }

    /// Adds the items up.
    #[track_caller]
    fn sum<S: Sum<Self::Item> + Sum + Send>(self) -> impl Work<Output = S> {
        let add = |a: S, b: S| once(a).chain(once(b)).sum();
        let terms = self.map(|item| once(item).sum::<S>());
        consume(terms, Reduce::new(add), |total| total.unwrap_or_else(|| empty::<S>().sum()))
    }

    /// Multiplies the items.
    #[track_caller]
    fn product<S: Product<Self::Item> + Product + Send>(self) -> impl Work<Output = S> {
        let multiply = |a: S, b: S| once(a).chain(once(b)).product();
        let factors = self.map(|item| once(item).product::<S>());
        consume(factors, Reduce::new(multiply), |total| total.unwrap_or_else(|| empty::<S>().product()))
    }

    /// How many items there are.
    #[track_caller]
    fn count(self) -> impl Work<Output = usize> {
        self.map(|_| 1_usize).sum::<usize>()
    }

    /// The least item, and of several the first.
    #[track_caller]
    fn min(self) -> impl Work<Output = Option<Self::Item>>
    where
        Self::Item: Ord + Send,
    {
        self.reduce_with(cmp::min)
    }

    /// [`min`](Self::min) by a comparison.
    #[track_caller]
    fn min_by<F>(self, compare: F) -> impl Work<Output = Option<Self::Item>>
    where
        Self::Item: Send,
        F: Fn(&Self::Item, &Self::Item) -> Ordering + Send + Sync,
    {
        self.reduce_with(move |a, b| if compare(&a, &b).is_gt() { b } else { a })
    }

    /// [`min`](Self::min) by a key, which is computed once for each item.
    #[track_caller]
    fn min_by_key<K, F>(self, key: F) -> impl Work<Output = Option<Self::Item>>
    where
        Self::Item: Send,
        K: Ord + Send,
        F: Fn(&Self::Item) -> K + Send + Sync,
    {
        let lesser = |a: (K, Self::Item), b: (K, Self::Item)| if a.0 > b.0 { b } else { a };
        consume(self.map(move |item| (key(&item), item)), Reduce::new(lesser), |least| Some(least?.1))
    }

    /// The greatest item, and of several the last.
    #[track_caller]
    fn max(self) -> impl Work<Output = Option<Self::Item>>
    where
        Self::Item: Ord + Send,
    {
        self.reduce_with(cmp::max)
    }

    /// [`max`](Self::max) by a comparison.
    #[track_caller]
    fn max_by<F>(self, compare: F) -> impl Work<Output = Option<Self::Item>>
    where
        Self::Item: Send,
        F: Fn(&Self::Item, &Self::Item) -> Ordering + Send + Sync,
    {
        self.reduce_with(move |a, b| if compare(&a, &b).is_gt() { a } else { b })
    }

    /// [`max`](Self::max) by a key, which is computed once for each item.
    #[track_caller]
    fn max_by_key<K, F>(self, key: F) -> impl Work<Output = Option<Self::Item>>
    where
        Self::Item: Send,
        K: Ord + Send,
        F: Fn(&Self::Item) -> K + Send + Sync,
    {
        let greater = |a: (K, Self::Item), b: (K, Self::Item)| if a.0 > b.0 { a } else { b };
        consume(self.map(move |item| (key(&item), item)), Reduce::new(greater), |greatest| Some(greatest?.1))
    }

    /// Whether `predicate` holds for any item. It stops as soon as it knows.
    #[track_caller]
    fn any<F: Fn(Self::Item) -> bool + Send + Sync>(self, predicate: F) -> impl Work<Output = bool> {
        search(self.map(move |item| predicate(item).then_some(())), Wanted::Soonest, |found| found.is_some())
    }

    /// Whether `predicate` holds for every item. It stops as soon as it knows.
    #[track_caller]
    fn all<F: Fn(Self::Item) -> bool + Send + Sync>(self, predicate: F) -> impl Work<Output = bool> {
        search(self.map(move |item| (!predicate(item)).then_some(())), Wanted::Soonest, |found| {
            found.is_none()
        })
    }

    /// Whichever item is first seen to satisfy `predicate`.
    #[track_caller]
    fn find_any<F>(self, predicate: F) -> impl Work<Output = Option<Self::Item>>
    where
        Self::Item: Send,
        F: Fn(&Self::Item) -> bool + Send + Sync,
    {
        search(self.map(move |item| Some(item).filter(&predicate)), Wanted::Soonest, identity)
    }

    /// The first item in the order of the source that satisfies `predicate`. Later items may have been tried too.
    ///
    /// ```
    /// use serrano::prelude::*;
    ///
    /// assert_eq!((1..=u64::MAX).into_par().find_first(|n| n % 91 == 0 && n % 10 == 0).wait(), Some(910));
    /// ```
    #[doc(alias = "find")]
    #[track_caller]
    fn find_first<F>(self, predicate: F) -> impl Work<Output = Option<Self::Item>>
    where
        Self::Item: Send,
        F: Fn(&Self::Item) -> bool + Send + Sync,
    {
        search(self.map(move |item| Some(item).filter(&predicate)), Wanted::Earliest, identity)
    }

    /// Collects the items for which `predicate` holds, and the others, each in order.
    #[track_caller]
    fn partition<A, B, F>(self, predicate: F) -> impl Work<Output = (A, B)>
    where
        Self::Item: Send,
        A: FromIterator<Self::Item>,
        B: FromIterator<Self::Item>,
        F: Fn(&Self::Item) -> bool + Send + Sync,
    {
        let sides =
            self.map(move |item| if predicate(&item) { (Some(item), None) } else { (None, Some(item)) });
        consume(sides, Sides, |(a, b)| (A::from_iter(a), B::from_iter(b)))
    }

    /// Collects the two sides of the pairs, each in order.
    #[track_caller]
    fn unzip<T, U, A, B>(self) -> impl Work<Output = (A, B)>
    where
        Self: ParIter<Item = (T, U)>,
        T: Send,
        U: Send,
        A: FromIterator<T>,
        B: FromIterator<U>,
    {
        consume(self.map(|(a, b)| (Some(a), Some(b))), Sides, |(a, b)| (A::from_iter(a), B::from_iter(b)))
    }

    /// Collects the items in order, into any of the types that [`FromPar`] lists.
    ///
    /// ```
    /// use serrano::prelude::*;
    ///
    /// let numbers: Result<Vec<u32>, _> = "1\n2\n3".par().lines().map(str::parse).collect().wait();
    /// assert_eq!(numbers, Ok(vec![1, 2, 3]));
    /// ```
    #[track_caller]
    fn collect<C: FromPar<Self::Item>>(self) -> impl Work<Output = C> {
        consume(self, C::sink(), C::finish)
    }
}

#[inline(always)]
#[track_caller]
pub(super) fn search<T: Send, U>(
    findings: impl ParIter<Item = Option<T>>,
    wanted: Wanted,
    finish: impl FnOnce(Option<T>) -> U + Send,
) -> impl Work<Output = U> {
    consume(findings, Finding::new(wanted), finish)
}
