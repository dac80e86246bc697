//! Sources that other crates add.

use super::{Iter, SplitBack};
use crate::loops::space::{Divisible, Split};

/// A sequence that knows its length and can be cut anywhere, which [`from_source`] makes a parallel iterator of.
///
/// It is cut before every few items, so `split_at` should take constant time. If the three methods disagree, the work
/// panics or has the wrong items, and nothing worse.
///
/// ```
/// use serrano::par::{self, Source};
/// use serrano::prelude::*;
///
/// /// Two columns, seen as rows.
/// struct Rows<'a>(&'a [&'a str], &'a [u32]);
///
/// impl<'a> Source for Rows<'a> {
///     type Item = (&'a str, u32);
///
///     fn len(&self) -> usize {
///         self.0.len()
///     }
///
///     fn split_at(self, at: usize) -> (Self, Self) {
///         (Rows(&self.0[..at], &self.1[..at]), Rows(&self.0[at..], &self.1[at..]))
///     }
///
///     fn items(self) -> impl DoubleEndedIterator<Item = Self::Item> {
///         self.0.iter().copied().zip(self.1.iter().copied())
///     }
/// }
///
/// let peppers = Rows(&["poblano", "habanero", "serrano"], &[1_500, 350_000, 23_000]);
/// assert_eq!(par::from_source(peppers).max_by_key(|row| row.1).wait(), Some(("habanero", 350_000)));
/// ```
///
/// To give your type `par` and `into_par`, implement [`IntoPar`](super::IntoPar) with [`FromSource`] as its iterator.
#[doc(alias = "Producer")]
#[expect(clippy::len_without_is_empty, reason = "nothing would call it")]
pub trait Source: Send + Sized {
    /// What it gives.
    type Item;

    /// How many items it has.
    fn len(&self) -> usize;

    /// The first `at` items, and the others. Either may have none.
    fn split_at(self, at: usize) -> (Self, Self);

    /// All its items, in order.
    fn items(self) -> impl DoubleEndedIterator<Item = Self::Item>;
}

/// The iterator of [`from_source`].
pub type FromSource<S> = Iter<Custom<S>>;

/// An indexed parallel iterator over a [`Source`].
pub fn from_source<S: Source>(source: S) -> FromSource<S> {
    Iter(Custom { count: source.len(), source: Some(source) })
}

/// It keeps the count itself, so that a source which miscounts cannot confuse the loop.
pub struct Custom<S> {
    /// `None` only after `split_at` has panicked.
    source: Option<S>,
    count: usize,
}

opaque_debug!(Custom<S>);

impl<S: Source> Divisible for Custom<S> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    fn split_off(&mut self, at: usize) -> Self {
        let later;
        (self.source, later) = self.source.take().map(|source| source.split_at(at)).unzip();
        Custom { source: later, count: std::mem::replace(&mut self.count, at) - at }
    }
}

impl<S: Source> Split for Custom<S> {
    type Item = S::Item;

    #[inline(always)]
    fn take_front(&mut self, count: usize) -> impl Iterator<Item = S::Item> {
        let later = self.split_off(count);
        std::mem::replace(self, later).source.into_iter().flat_map(S::items)
    }
}

impl<S: Source> SplitBack for Custom<S> {
    #[inline(always)]
    fn take_back(&mut self, count: usize) -> impl Iterator<Item = S::Item> {
        self.split_off(self.count - count).source.into_iter().flat_map(S::items).rev()
    }
}
