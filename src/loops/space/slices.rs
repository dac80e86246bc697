//! Slices, their chunks, and vectors that a loop consumes.

use super::sealed::{Divisible, Seal, Split};
use super::{Opened, Space};
use crate::raw::Filled;
use std::{mem, slice};

/// A shared or a mutable slice.
pub trait Slice: IntoIterator<IntoIter: DoubleEndedIterator> + Default + Send {
    fn length(&self) -> usize;

    fn halves(self, at: usize) -> (Self, Self);

    fn pieces(self, size: usize) -> impl DoubleEndedIterator<Item = Self>;
}

impl<T: Sync> Slice for &[T] {
    fn length(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn halves(self, at: usize) -> (Self, Self) {
        self.split_at(at)
    }

    fn pieces(self, size: usize) -> impl DoubleEndedIterator<Item = Self> {
        self.chunks(size)
    }
}

impl<T: Send> Slice for &mut [T] {
    fn length(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn halves(self, at: usize) -> (Self, Self) {
        self.split_at_mut(at)
    }

    fn pieces(self, size: usize) -> impl DoubleEndedIterator<Item = Self> {
        self.chunks_mut(size)
    }
}

/// The elements of a slice, one by one.
#[derive(Debug)]
pub struct Elements<S>(pub(crate) S);

impl<S: Slice> Elements<S> {
    #[inline(always)]
    fn cut_front(&mut self, count: usize) -> S {
        let (front, rest) = mem::take(&mut self.0).halves(count);
        self.0 = rest;
        front
    }
}

impl<S: Slice> Divisible for Elements<S> {
    fn count(&self) -> usize {
        self.0.length()
    }

    fn split_off(&mut self, at: usize) -> Self {
        let front = Elements(self.cut_front(at));
        mem::replace(self, front)
    }
}

impl<S: Slice> Split for Elements<S> {
    type Item = S::Item;

    #[inline(always)]
    fn take_front(&mut self, count: usize) -> impl Iterator<Item = S::Item> {
        self.cut_front(count).into_iter()
    }
}

macro_rules! spaces_of_elements {
    ($bound:ident, $item:ty, $slice:ty: $([$($extra:tt)*] $space:ty => $convert:expr;)+) => {$(
        impl<'a, T: $bound, $($extra)*> Space for $space {
            type Item = $item;
            type Split = Elements<$slice>;

            #[inline]
            fn into_split(self, _: Seal) -> Self::Split {
                let convert: fn(Self) -> $slice = $convert;
                Elements(convert(self))
            }
        }
    )+};
}

spaces_of_elements! { Sync, &'a T, &'a [T]:
    [] &'a [T] => |slice| slice;
    [] &'a Vec<T> => |vector| vector;
    [const N: usize] &'a [T; N] => |array| array;
    [] slice::Iter<'a, T> => |items| items.as_slice();
}

spaces_of_elements! { Send, &'a mut T, &'a mut [T]:
    [] &'a mut [T] => |slice| slice;
    [] &'a mut Vec<T> => |vector| vector;
    [const N: usize] &'a mut [T; N] => |array| array;
    [] slice::IterMut<'a, T> => |items| items.into_slice();
}

/// The parts of `slice` that have `size` elements, and a shorter last one if some are left.
///
/// `slice.chunks(size)` is a space too, which first lists every chunk.
///
/// ```
/// let sums = serrano::run(|cx| cx.map(serrano::space::chunks(&[1, 2, 3], 2), |part| part.iter().sum::<i32>()));
/// assert_eq!(sums, [3, 3]);
/// ```
///
/// # Panics
/// If `size` is 0.
#[doc(alias = "par_chunks")]
#[track_caller]
pub fn chunks<T: Sync>(slice: &[T], size: usize) -> impl Space<Item = &[T]> + Send {
    Opened(Chunks::new(slice, size))
}

/// Like [`chunks`], for a loop that writes to them.
///
/// ```
/// let mut rows = [3, 1, 2, 9, 8, 7];
/// serrano::run(|cx| cx.forall(serrano::space::chunks_mut(&mut rows, 3), |row| row.sort()));
/// assert_eq!(rows, [1, 2, 3, 7, 8, 9]);
/// ```
///
/// # Panics
/// If `size` is 0.
#[doc(alias = "par_chunks_mut")]
#[track_caller]
pub fn chunks_mut<T: Send>(slice: &mut [T], size: usize) -> impl Space<Item = &mut [T]> + Send {
    Opened(Chunks::new(slice, size))
}

#[derive(Debug)]
pub struct Chunks<S> {
    pub(crate) elements: Elements<S>,
    pub(crate) size: usize,
}

impl<S: Slice> Chunks<S> {
    #[track_caller]
    pub(crate) fn new(slice: S, size: usize) -> Self {
        assert!(size > 0, "a slice was cut into chunks of size 0; a chunk needs at least 1 element");
        Chunks { elements: Elements(slice), size }
    }

    fn elements_in(&self, chunks: usize) -> usize {
        chunks.saturating_mul(self.size).min(self.elements.count())
    }
}

impl<S: Slice> Divisible for Chunks<S> {
    fn count(&self) -> usize {
        self.elements.count().div_ceil(self.size)
    }

    fn split_off(&mut self, at: usize) -> Self {
        Chunks { elements: self.elements.split_off(self.elements_in(at)), size: self.size }
    }
}

impl<S: Slice> Split for Chunks<S> {
    type Item = S;

    #[inline(always)]
    fn take_front(&mut self, count: usize) -> impl Iterator<Item = S> {
        self.elements.cut_front(self.elements_in(count)).pieces(self.size)
    }
}

impl<T: Send> Divisible for Filled<T> {
    fn count(&self) -> usize {
        self.len()
    }

    fn split_off(&mut self, at: usize) -> Self {
        Filled::split_off(self, at)
    }
}

impl<T: Send> Split for Filled<T> {
    type Item = T;

    #[inline(always)]
    fn take_front(&mut self, count: usize) -> impl Iterator<Item = T> {
        self.drain_front(count)
    }
}

impl<T: Send> Space for Vec<T> {
    type Item = T;
    type Split = Filled<T>;

    fn into_split(self, _: Seal) -> Filled<T> {
        Filled::new(self)
    }
}

// These iterators do not give their slice back, so it cannot be split.

impl<'a, T: Sync> Space for slice::Chunks<'a, T> {
    type Item = &'a [T];
    type Split = Filled<&'a [T]>;

    fn into_split(self, _: Seal) -> Self::Split {
        Filled::new(self.collect())
    }
}

impl<'a, T: Send> Space for slice::ChunksMut<'a, T> {
    type Item = &'a mut [T];
    type Split = Filled<&'a mut [T]>;

    fn into_split(self, _: Seal) -> Self::Split {
        Filled::new(self.collect())
    }
}
