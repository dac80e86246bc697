//! Slices, their chunks and windows, and whatever owns one.

use super::{IntoPar, Iter, SplitBack};
use crate::loops::space::{Chunks, Divisible, Elements, Slice, Split};
use crate::raw::Filled;
use std::sync::Arc;

impl<S: Slice> SplitBack for Elements<S> {
    #[inline(always)]
    fn take_back(&mut self, count: usize) -> impl Iterator<Item = S::Item> {
        self.split_off(self.count() - count).0.into_iter().rev()
    }
}

impl<S: Slice> SplitBack for Chunks<S> {
    #[inline(always)]
    fn take_back(&mut self, count: usize) -> impl Iterator<Item = S> {
        self.split_off(self.count() - count).elements.0.pieces(self.size).rev()
    }
}

impl<T: Send> SplitBack for Filled<T> {
    #[inline(always)]
    fn take_back(&mut self, count: usize) -> impl Iterator<Item = T> {
        self.drain_back(count).rev()
    }
}

macro_rules! borrowed {
    ($bound:ident, $item:ty, $slice:ty: $([$($extra:tt)*] $source:ty;)+) => {$(
        impl<'a, T: $bound, $($extra)*> IntoPar for $source {
            type Item = $item;
            type Iter = Iter<Elements<$slice>>;

            #[inline(always)]
            fn into_par(self) -> Self::Iter {
                Iter(Elements::<$slice>(self))
            }
        }
    )+};
}

borrowed! { Sync, &'a T, &'a [T]:
    [] &'a [T];
    [] &'a Vec<T>;
    [] &'a Box<[T]>;
    [] &'a Arc<[T]>;
    [const N: usize] &'a [T; N];
}

borrowed! { Send, &'a mut T, &'a mut [T]:
    [] &'a mut [T];
    [] &'a mut Vec<T>;
    [] &'a mut Box<[T]>;
    [const N: usize] &'a mut [T; N];
}

impl<S: Slice> Iter<Elements<S>> {
    /// The parts of the slice that have `size` elements, and a shorter last one if some are left.
    ///
    /// ```
    /// use serrano::prelude::*;
    ///
    /// let mut rows = [3, 1, 2, 9, 8, 7];
    /// rows.par_mut().chunks(3).for_each(|row| row.sort()).wait();
    /// assert_eq!(rows, [1, 2, 3, 7, 8, 9]);
    /// ```
    ///
    /// # Panics
    /// If `size` is 0.
    #[doc(alias = "par_chunks", alias = "par_chunks_mut")]
    #[track_caller]
    pub fn chunks(self, size: usize) -> Iter<Chunks<S>> {
        Iter(Chunks::new(self.0.0, size))
    }

    /// Like [`chunks`](Self::chunks), without the shorter last one.
    ///
    /// # Panics
    /// If `size` is 0.
    #[doc(alias = "par_chunks_exact", alias = "par_chunks_exact_mut")]
    #[track_caller]
    pub fn chunks_exact(self, size: usize) -> Iter<Chunks<S>> {
        let whole = self.0.count() / size.max(1) * size;
        Iter(Chunks::new(self.0.0.halves(whole).0, size))
    }
}

impl<'a, T: Sync> Iter<Elements<&'a [T]>> {
    /// Every part of the slice that has `size` elements. They overlap.
    ///
    /// ```
    /// use serrano::prelude::*;
    ///
    /// let steps: Vec<_> = [1, 4, 9, 16].par().windows(2).map(|pair| pair[1] - pair[0]).collect().wait();
    /// assert_eq!(steps, [3, 5, 7]);
    /// ```
    ///
    /// # Panics
    /// If `size` is 0.
    #[doc(alias = "par_windows")]
    #[track_caller]
    pub fn windows(self, size: usize) -> Iter<Windows<'a, T>> {
        assert!(size > 0, "`windows` was given a size of 0; a window needs at least 1 element");
        Iter(Windows { slice: self.0.0, size })
    }
}

#[derive(Debug)]
pub struct Windows<'a, T> {
    slice: &'a [T],
    size: usize,
}

impl<T: Sync> Divisible for Windows<'_, T> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.slice.len().saturating_sub(self.size - 1)
    }

    #[inline(always)]
    fn split_off(&mut self, at: usize) -> Self {
        let later = Windows { slice: &self.slice[at..], size: self.size };
        self.slice = &self.slice[..self.slice.len().min(at + (self.size - 1))];
        later
    }
}

impl<'a, T: Sync> Split for Windows<'a, T> {
    type Item = &'a [T];

    #[inline(always)]
    fn take_front(&mut self, count: usize) -> impl Iterator<Item = &'a [T]> {
        let later = self.split_off(count);
        std::mem::replace(self, later).slice.windows(self.size)
    }
}

impl<'a, T: Sync> SplitBack for Windows<'a, T> {
    #[inline(always)]
    fn take_back(&mut self, count: usize) -> impl Iterator<Item = &'a [T]> {
        self.split_off(self.count() - count).slice.windows(self.size).rev()
    }
}
