//! Ranges of integers, which may be inclusive and longer than a `usize` can count.

use super::{IntoPar, Iter, SplitBack};
use crate::loops::space::{Divisible, Split};
use std::ops::{Range, RangeInclusive};

/// One implementation for all of these lets `0..10` take its type from the rest of the chain.
pub trait Integer: Copy + Ord + Send {
    fn distance(self, other: Self) -> u128;

    /// For a result that lies within the range, or that is not used.
    fn plus(self, steps: usize) -> Self;
}

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl Integer for $type {
            #[inline(always)]
            fn distance(self, other: Self) -> u128 {
                self.abs_diff(other) as u128
            }

            #[inline(always)]
            fn plus(self, steps: usize) -> Self {
                self.wrapping_add(steps as Self)
            }
        }
    )+};
}

integers!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

#[derive(Debug)]
pub struct Steps<I> {
    start: I,
    length: u128,
}

impl Steps<usize> {
    /// The positions of `count` items, where `usize::MAX` stands for any more.
    #[inline(always)]
    pub(in crate::par) fn from_zero(count: usize) -> Self {
        Steps { start: 0, length: if count == usize::MAX { u128::MAX } else { count as u128 } }
    }
}

impl<I: Integer> Divisible for Steps<I> {
    #[inline(always)]
    fn count(&self) -> usize {
        usize::try_from(self.length).unwrap_or(usize::MAX)
    }

    #[inline(always)]
    fn split_off(&mut self, at: usize) -> Self {
        let length = std::mem::replace(&mut self.length, at as u128) - at as u128;
        Steps { start: self.start.plus(at), length }
    }
}

impl<I: Integer> Split for Steps<I> {
    type Item = I;

    #[inline(always)]
    fn take_front(&mut self, count: usize) -> impl Iterator<Item = I> {
        let start = self.start;
        *self = self.split_off(count);
        (0..count).map(move |steps| start.plus(steps))
    }
}

impl<I: Integer> SplitBack for Steps<I> {
    #[inline(always)]
    fn take_back(&mut self, count: usize) -> impl Iterator<Item = I> {
        let start = self.split_off(self.count() - count).start;
        (0..count).rev().map(move |steps| start.plus(steps))
    }
}

impl<I: Integer> IntoPar for Range<I> {
    type Item = I;
    type Iter = Iter<Steps<I>>;

    #[inline(always)]
    fn into_par(self) -> Self::Iter {
        Iter(Steps { start: self.start, length: self.start.distance(self.end.max(self.start)) })
    }
}

impl<I: Integer> IntoPar for RangeInclusive<I> {
    type Item = I;
    type Iter = Iter<Steps<I>>;

    #[inline(always)]
    fn into_par(self) -> Self::Iter {
        let length = if self.is_empty() { 0 } else { self.start().distance(*self.end()).saturating_add(1) };
        Iter(Steps { start: *self.start(), length })
    }
}

impl<I: Integer> IntoPar for &Range<I> {
    type Item = I;
    type Iter = Iter<Steps<I>>;

    #[inline(always)]
    fn into_par(self) -> Self::Iter {
        self.clone().into_par()
    }
}

impl<I: Integer> IntoPar for &RangeInclusive<I> {
    type Item = I;
    type Iter = Iter<Steps<I>>;

    #[inline(always)]
    fn into_par(self) -> Self::Iter {
        self.clone().into_par()
    }
}
