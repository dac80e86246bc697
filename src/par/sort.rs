//! Sorts that can be awaited. They take the steps of those in `sync`, in rounds of steps that touch different parts.
//!
//! Between polls only the positions of the parts are kept, and each poll cuts the slice up anew.

use super::ParIter;
use super::sources::{IntoPar, Iter};
use super::work::{Progress, Turn, Work};
use crate::loops::now;
use crate::loops::sinks::Discard;
use crate::loops::space::Elements;
use crate::loops::time_slice::Slices;
use crate::sync::{self, sort::SHORTEST_PART, sort::divide, sort::divide_merge};
use std::cmp::Ordering;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// One thread sorts a part of this length in a few milliseconds.
const LONGEST_PART: usize = 1 << 17;
const FEWEST_PARTS: usize = 16;

/// The sorts. Each leaves all the elements in the slice, in some order, if it is dropped or its comparison panics. Like
/// std's, they may panic if that is not a total order. A poll can last as long as one pass over the slice.
impl<T: Send> Iter<Elements<&mut [T]>> {
    /// Sorts the slice, and keeps equal elements in their order.
    ///
    /// ```
    /// use serrano::prelude::*;
    ///
    /// # futures::executor::block_on(async {
    /// let mut numbers: Vec<u32> = (0..10_000).rev().collect();
    /// numbers.par_mut().sort().await;
    /// assert!(numbers.is_sorted());
    /// # });
    /// ```
    #[doc(alias = "par_sort")]
    pub fn sort(self) -> impl Work<Output = ()>
    where
        T: Ord,
    {
        self.sort_by(T::cmp)
    }

    /// [`sort`](Self::sort) with a comparison.
    #[doc(alias = "par_sort_by")]
    pub fn sort_by(self, compare: impl Fn(&T, &T) -> Ordering + Send + Sync) -> impl Work<Output = ()> {
        Sorting::<_, _, true>::new(self.0.0, compare)
    }

    /// [`sort`](Self::sort) by a key, which is computed for each comparison.
    #[doc(alias = "par_sort_by_key")]
    pub fn sort_by_key<K: Ord>(self, key: impl Fn(&T) -> K + Send + Sync) -> impl Work<Output = ()> {
        self.sort_by(move |a, b| key(a).cmp(&key(b)))
    }

    /// Like [`sort`](Self::sort), but faster and with no buffer, and equal elements end in any order.
    #[doc(alias = "par_sort_unstable")]
    pub fn sort_unstable(self) -> impl Work<Output = ()>
    where
        T: Ord,
    {
        self.sort_unstable_by(T::cmp)
    }

    /// [`sort_unstable`](Self::sort_unstable) with a comparison.
    #[doc(alias = "par_sort_unstable_by")]
    pub fn sort_unstable_by(
        self,
        compare: impl Fn(&T, &T) -> Ordering + Send + Sync,
    ) -> impl Work<Output = ()> {
        Sorting::<_, _, false>::new(self.0.0, compare)
    }

    /// [`sort_unstable`](Self::sort_unstable) by a key, which is computed for each comparison.
    #[doc(alias = "par_sort_unstable_by_key")]
    pub fn sort_unstable_by_key<K: Ord>(self, key: impl Fn(&T) -> K + Send + Sync) -> impl Work<Output = ()> {
        self.sort_unstable_by(move |a, b| key(a).cmp(&key(b)))
    }
}

/// What remains to be done to a part of the slice.
#[derive(Clone)]
struct Step {
    part: Range<usize>,
    /// For a merge, the length of the first of the two sorted runs.
    middle: Option<usize>,
}

struct Sorting<'a, T, F, const IS_STABLE: bool> {
    items: &'a mut [T],
    compare: F,
    /// The length of a part that one thread sorts alone.
    part: usize,
    /// For a stable sort, the length of the runs that are sorted once `steps` are done.
    run: usize,
    /// In the order of their parts.
    steps: Vec<Step>,
    slices: Slices,
}

impl<'a, T: Send, F: Fn(&T, &T) -> Ordering + Sync, const IS_STABLE: bool> Sorting<'a, T, F, IS_STABLE> {
    fn new(items: &'a mut [T], compare: F) -> Self {
        let length = items.len();
        let part = length.div_ceil(FEWEST_PARTS).clamp(SHORTEST_PART, LONGEST_PART);
        let run = if IS_STABLE { part } else { length.max(1) };
        let steps = parts(length, run).map(|part| Step { part, middle: None }).collect();
        Sorting { items, compare, part, run, steps, slices: Slices::default() }
    }
}

fn parts(length: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..length).step_by(size).map(move |start| start..length.min(start.saturating_add(size)))
}

impl Step {
    /// Takes the step on the `items` of its part, and returns those that follow from it.
    fn take<T, const IS_STABLE: bool>(
        &self,
        items: &mut [T],
        longest: usize,
        compare: &impl Fn(&T, &T) -> Ordering,
    ) -> Option<[Step; 2]> {
        let Range { start, end } = self.part;
        let (low, high, middles) = match self.middle {
            Some(middle) if IS_STABLE => {
                let (at, middles) = divide_merge(items, middle, longest, compare)?;
                (at, at, middles.map(Some))
            }
            _ if IS_STABLE => {
                items.sort_by(compare);
                return None;
            }
            _ => divide(items, longest, compare).map(|pivot| (pivot, pivot + 1, [None; 2]))?,
        };
        Some([
            Step { part: start..start + low, middle: middles[0] },
            Step { part: start + high..end, middle: middles[1] },
        ])
    }
}

impl<T, F, const IS_STABLE: bool> Unpin for Sorting<'_, T, F, IS_STABLE> {}

impl<T: Send, F: Fn(&T, &T) -> Ordering + Sync, const IS_STABLE: bool> Future
    for Sorting<'_, T, F, IS_STABLE>
{
    type Output = ();

    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Sorting { items, compare, part, run, steps, slices } = self.get_mut();
        let mut slice = ready!(slices.begin(cx.waker()));
        loop {
            // Each step is replaced by those that follow from it, or stays if the poll ends first.
            let mut after: Vec<Vec<Step>> = steps.iter().map(|step| vec![step.clone()]).collect();
            let (mut rest, mut round) = (&mut **items, Vec::new());
            for (step, after) in steps.iter().zip(&mut after).rev() {
                let later;
                (rest, later) = rest.split_at_mut(step.part.start);
                round.push((step, &mut later[..step.part.len()], after));
            }
            let round = round.into_par().grain(1).map(|(step, items, after)| {
                *after = step.take::<T, IS_STABLE>(items, *part, compare).into_iter().flatten().collect();
            });
            let is_over = Progress::new(round, Discard).advance(&mut Turn(Some(&mut slice))).is_pending();
            *steps = after.concat();
            if steps.is_empty() {
                if *run >= items.len() {
                    return Poll::Ready(());
                }
                let merges = parts(items.len(), run.saturating_mul(2)).filter(|part| part.len() > *run);
                steps.extend(merges.map(|part| Step { part, middle: Some(*run) }));
                *run = run.saturating_mul(2);
            }
            if is_over || now().is_some_and(|now| slice.is_over(now)) {
                slice.give_way();
                return Poll::Pending;
            }
        }
    }
}

impl<T: Send, F, const IS_STABLE: bool> Work for Sorting<'_, T, F, IS_STABLE>
where
    F: Fn(&T, &T) -> Ordering + Send + Sync,
{
    #[track_caller]
    fn wait(self) {
        if IS_STABLE {
            sync::sort_by(self.items, self.compare);
        } else {
            sync::sort_unstable_by(self.items, self.compare);
        }
    }
}
