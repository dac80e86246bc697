//! Parallel sorts. They divide a slice in place until each worker has a few parts, and leave those to std.

use super::in_pool;
use super::join;
use crate::raw::demand;
use crate::raw::observe::{Construct, Manner};
use std::cmp::Ordering;

/// A part this short is not worth dividing.
pub(crate) const SHORTEST_PART: usize = if cfg!(miri) { 16 } else { 4096 };

/// How many elements a pivot is the median of.
const PIVOT_SAMPLE: usize = if cfg!(miri) { 3 } else { 255 };

/// Sorts `items` in parallel, and keeps equal elements in their order.
///
/// ```
/// let mut numbers: Vec<u32> = (0..10_000).rev().collect();
/// serrano::sync::sort(&mut numbers);
/// assert!(numbers.is_sorted());
/// ```
///
/// # Panics
/// Raises a panic of the comparison, and like std's sorts it may panic if that is not a total order. `items` then
/// has all its elements, in some order.
#[doc(alias = "par_sort")]
#[track_caller]
pub fn sort<T: Ord + Send>(items: &mut [T]) {
    sort_by(items, T::cmp);
}

/// [`sort`] with a comparison. It panics in the same ways.
#[doc(alias = "par_sort_by")]
#[track_caller]
pub fn sort_by<T: Send>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Sync) {
    divided(items, 2, |items, part| merge_sort(items, part, &compare));
}

/// [`sort`] by a key, which is computed for each comparison. It panics in the same ways.
///
/// ```
/// let mut words = ["phaser", "async", "finish"];
/// serrano::sync::sort_by_key(&mut words, |word| word.len());
/// assert_eq!(words, ["async", "phaser", "finish"]);
/// ```
#[doc(alias = "par_sort_by_key")]
#[track_caller]
pub fn sort_by_key<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Sync) {
    sort_by(items, |a, b| key(a).cmp(&key(b)));
}

/// Like [`sort`], but faster and with no buffer, and equal elements end in any order. It panics in the same ways.
///
/// ```
/// let mut words = ["phaser", "async", "finish"];
/// serrano::sync::sort_unstable(&mut words);
/// assert_eq!(words, ["async", "finish", "phaser"]);
/// ```
#[doc(alias = "par_sort_unstable")]
#[track_caller]
pub fn sort_unstable<T: Ord + Send>(items: &mut [T]) {
    sort_unstable_by(items, T::cmp);
}

/// [`sort_unstable`] with a comparison. It panics in the same ways.
#[doc(alias = "par_sort_unstable_by")]
#[track_caller]
pub fn sort_unstable_by<T: Send>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Sync) {
    divided(items, 8, |items, part| quicksort(items, part, &compare));
}

/// [`sort_unstable`] by a key, which is computed for each comparison. It panics in the same ways.
#[doc(alias = "par_sort_unstable_by_key")]
#[track_caller]
pub fn sort_unstable_by_key<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Sync) {
    sort_unstable_by(items, |a, b| key(a).cmp(&key(b)));
}

/// Calls `sort` with the length of a part that one worker should sort alone.
#[track_caller]
fn divided<T: Send>(items: &mut [T], parts_per_worker: usize, sort: impl FnOnce(&mut [T], usize) + Send) {
    if items.len() <= SHORTEST_PART {
        return sort(items, usize::MAX);
    }
    let _entered = Construct::of_caller(Manner::Splits).enter();
    in_pool(|| match demand().map_or(3, |demand| demand.thieves) {
        0 => sort(items, usize::MAX),
        thieves => sort(items, items.len().div_ceil(parts_per_worker * (thieves + 1)).max(SHORTEST_PART)),
    });
}

fn merge_sort<T: Send>(items: &mut [T], part: usize, compare: &(impl Fn(&T, &T) -> Ordering + Sync)) {
    if items.len() <= part {
        return items.sort_by(compare);
    }
    let middle = items.len() / 2;
    let (left, right) = items.split_at_mut(middle);
    join(|| merge_sort(left, part, compare), || merge_sort(right, part, compare));
    merge(items, middle, part, compare);
}

/// Merges the sorted runs on either side of `middle`.
fn merge<T: Send>(
    items: &mut [T],
    middle: usize,
    part: usize,
    compare: &(impl Fn(&T, &T) -> Ordering + Sync),
) {
    if let Some((at, middles)) = divide_merge(items, middle, part, compare) {
        let (low, high) = items.split_at_mut(at);
        join(|| merge(low, middles[0], part, compare), || merge(high, middles[1], part, compare));
    }
}

/// Does a merge of at most `part` elements. One rotation makes two independent merges of a longer one, and then it
/// returns where they meet and the middle of each.
pub(crate) fn divide_merge<T>(
    items: &mut [T],
    middle: usize,
    part: usize,
    compare: &impl Fn(&T, &T) -> Ordering,
) -> Option<(usize, [usize; 2])> {
    let (left, right) = items.split_at(middle);
    if left.last().zip(right.first()).is_none_or(|(last, first)| compare(last, first).is_le()) {
        return None;
    }
    if items.len() <= part {
        // It finds the two runs, and merges them through a buffer.
        items.sort_by(compare);
        return None;
    }
    let (low_left, low_right) = if left.len() >= right.len() {
        let pivot = left.len() / 2;
        (pivot, right.partition_point(|item| compare(item, &left[pivot]).is_lt()))
    } else {
        let pivot = right.len() / 2;
        (left.partition_point(|item| compare(item, &right[pivot]).is_le()), pivot)
    };
    items[low_left..middle + low_right].rotate_right(low_right);
    Some((low_left + low_right, [low_left, middle - low_left]))
}

fn quicksort<T: Send>(items: &mut [T], part: usize, compare: &(impl Fn(&T, &T) -> Ordering + Sync)) {
    if let Some(pivot) = divide(items, part, compare) {
        let (low, high) = items.split_at_mut(pivot);
        join(|| quicksort(low, part, compare), || quicksort(&mut high[1..], part, compare));
    }
}

/// Sorts at most `part` elements. Of more, it puts one in its place and returns that, with the two sides left to sort.
pub(crate) fn divide<T>(
    items: &mut [T],
    part: usize,
    compare: &impl Fn(&T, &T) -> Ordering,
) -> Option<usize> {
    if items.len() <= part {
        items.sort_unstable_by(compare);
        return None;
    }
    if items.is_sorted_by(|a, b| compare(a, b).is_le()) {
        return None;
    }
    if items.is_sorted_by(|a, b| compare(a, b).is_ge()) {
        items.reverse();
        return None;
    }
    let (mut pivot, length) = (partition(items, compare), items.len());
    // Many equal elements, or an unlucky sample: the true median keeps the recursion shallow.
    if pivot.min(length - pivot) < length / 8 {
        pivot = length / 2;
        items.select_nth_unstable_by(pivot, compare);
    }
    Some(pivot)
}

/// Puts the median of a sample in its place, with all lesser elements before it, and returns that place.
fn partition<T>(items: &mut [T], compare: &impl Fn(&T, &T) -> Ordering) -> usize {
    let step = items.len() / PIVOT_SAMPLE;
    (0..PIVOT_SAMPLE).for_each(|index| items.swap(index, index * step));
    items[..PIVOT_SAMPLE].select_nth_unstable_by(PIVOT_SAMPLE / 2, compare);
    items.swap(0, PIVOT_SAMPLE / 2);
    let (pivot, others) = items.split_at_mut(1);
    let mut lesser = 0;
    for index in 0..others.len() {
        // Swapping every element costs less than a branch that cannot be predicted.
        let is_less = compare(&others[index], &pivot[0]).is_lt();
        others.swap(lesser, index);
        lesser += usize::from(is_less);
    }
    items.swap(0, lesser);
    lesser
}
