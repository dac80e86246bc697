//! Ranges of integers, in one, two and three dimensions.

use super::Space;
use super::sealed::{Divisible, Seal, Split};
use std::ops::Range;

/// One implementation for all of these lets `0..10` take its type from the loop's body.
pub trait Integer: Copy + Send {
    /// `None` if it does not fit.
    fn length(range: &Range<Self>) -> Option<usize>;

    /// For a result that lies within a range's bounds.
    fn plus(self, steps: usize) -> Self;

    fn iterate(range: Range<Self>) -> impl Iterator<Item = Self>;
}

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl Integer for $type {
            #[inline(always)]
            fn length(range: &Range<Self>) -> Option<usize> {
                usize::try_from(range.end.max(range.start).abs_diff(range.start)).ok()
            }

            #[inline(always)]
            fn plus(self, steps: usize) -> Self {
                self.wrapping_add(steps as Self)
            }

            #[inline(always)]
            fn iterate(range: Range<Self>) -> impl Iterator<Item = Self> {
                range
            }
        }
    )+};
}

integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

/// The number of iterations in a product of ranges.
#[track_caller]
fn volume<const N: usize>(lengths: [Option<usize>; N]) -> usize {
    if lengths.contains(&Some(0)) {
        return 0;
    }
    let volume = lengths.into_iter().try_fold(1, |volume: usize, length| volume.checked_mul(length?));
    volume.expect("a loop has more than `usize::MAX` iterations; nest two loops instead")
}

impl<I: Integer> Space for Range<I> {
    type Item = I;
    type Split = Self;

    #[inline]
    #[track_caller]
    fn into_split(self, _: Seal) -> Self {
        self.start..self.start.plus(volume([I::length(&self)]))
    }
}

impl<I: Integer> Divisible for Range<I> {
    #[inline(always)]
    fn count(&self) -> usize {
        I::length(self).unwrap_or(usize::MAX)
    }

    fn split_off(&mut self, at: usize) -> Self {
        let middle = self.start.plus(at);
        middle..std::mem::replace(&mut self.end, middle)
    }
}

impl<I: Integer> Split for Range<I> {
    type Item = I;

    #[inline(always)]
    fn take_front(&mut self, count: usize) -> impl Iterator<Item = I> {
        let middle = self.start.plus(count);
        I::iterate(std::mem::replace(&mut self.start, middle)..middle)
    }
}

/// A product of ranges, seen as rows along the last one.
pub trait Axes: Clone + Send {
    type Point;

    fn width(&self) -> usize;

    fn row(&self, row: usize, columns: Range<usize>) -> impl Iterator<Item = Self::Point>;
}

#[inline(always)]
fn part_of<I: Integer>(axis: &Range<I>, part: Range<usize>) -> impl Iterator<Item = I> {
    I::iterate(axis.start.plus(part.start)..axis.start.plus(part.end))
}

impl<I: Integer, C: Integer> Axes for (Range<I>, Range<C>) {
    type Point = (I, C);

    fn width(&self) -> usize {
        Divisible::count(&self.1)
    }

    #[inline(always)]
    fn row(&self, row: usize, columns: Range<usize>) -> impl Iterator<Item = (I, C)> {
        let i = self.0.start.plus(row);
        part_of(&self.1, columns).map(move |j| (i, j))
    }
}

impl<I: Integer, C: Integer, K: Integer> Axes for (Range<I>, Range<C>, Range<K>) {
    type Point = (I, C, K);

    fn width(&self) -> usize {
        Divisible::count(&self.2)
    }

    #[inline(always)]
    fn row(&self, row: usize, columns: Range<usize>) -> impl Iterator<Item = (I, C, K)> {
        let height = Divisible::count(&self.1);
        let (i, j) = (self.0.start.plus(row / height), self.1.start.plus(row % height));
        part_of(&self.2, columns).map(move |k| (i, j, k))
    }
}

/// The points of `axes` whose row-major positions are `cells`.
#[derive(Debug)]
pub struct Grid<A> {
    axes: A,
    cells: Range<usize>,
}

impl<A: Axes> Divisible for Grid<A> {
    fn count(&self) -> usize {
        self.cells.len()
    }

    fn split_off(&mut self, at: usize) -> Self {
        Grid { axes: self.axes.clone(), cells: self.cells.split_off(at) }
    }
}

impl<A: Axes> Split for Grid<A> {
    type Item = A::Point;

    #[inline(always)]
    fn take_front(&mut self, count: usize) -> impl Iterator<Item = A::Point> {
        let (axes, width) = (&self.axes, self.axes.width().max(1));
        let (start, end) = (self.cells.start, self.cells.start + count);
        self.cells.start = end;
        (start / width..end.div_ceil(width)).flat_map(move |row| {
            let offset = row * width;
            axes.row(row, start.saturating_sub(offset)..width.min(end - offset))
        })
    }
}

impl<I: Integer, C: Integer> Space for (Range<I>, Range<C>) {
    type Item = (I, C);
    type Split = Grid<Self>;

    #[track_caller]
    fn into_split(self, _: Seal) -> Grid<Self> {
        Grid { cells: 0..volume([I::length(&self.0), C::length(&self.1)]), axes: self }
    }
}

impl<I: Integer, C: Integer, K: Integer> Space for (Range<I>, Range<C>, Range<K>) {
    type Item = (I, C, K);
    type Split = Grid<Self>;

    #[track_caller]
    fn into_split(self, _: Seal) -> Grid<Self> {
        Grid { cells: 0..volume([I::length(&self.0), C::length(&self.1), K::length(&self.2)]), axes: self }
    }
}
