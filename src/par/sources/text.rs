//! The characters and lines of a string. Each byte is an iteration, which has the item that starts there, if one does.

use super::{IntoPar, Items};
use crate::loops::space::{Divisible, Split};
use crate::par::iter::ParIter;
use std::ops::Range;

/// The characters of a string, from its [`par`](super::Par::par).
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Chars<'a> {
    text: &'a str,
    bytes: Range<usize>,
}

/// The iterator of [`Chars::lines`].
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Lines<'a>(Chars<'a>);

impl<'a> IntoPar for &'a str {
    type Item = char;
    type Iter = Chars<'a>;

    fn into_par(self) -> Chars<'a> {
        Chars { text: self, bytes: 0..self.len() }
    }
}

impl<'a> IntoPar for &'a String {
    type Item = char;
    type Iter = Chars<'a>;

    fn into_par(self) -> Chars<'a> {
        self.as_str().into_par()
    }
}

impl<'a> Chars<'a> {
    /// The characters, which are what it gives anyway.
    ///
    /// ```
    /// use serrano::prelude::*;
    ///
    /// assert_eq!("jalapeño".par().chars().filter(|c| !c.is_ascii()).count().wait(), 1);
    /// ```
    #[doc(alias = "par_chars")]
    pub fn chars(self) -> Self {
        self
    }

    /// The lines, as [`str::lines`] gives them.
    ///
    /// ```
    /// use serrano::prelude::*;
    ///
    /// assert_eq!("one\r\nthree\n".par().lines().map(str::len).max().wait(), Some(5));
    /// ```
    #[doc(alias = "par_lines")]
    pub fn lines(self) -> Lines<'a> {
        Lines(self)
    }

    /// The first start of a character from `at` on.
    #[inline(always)]
    fn boundary(&self, at: usize) -> usize {
        (at..self.text.len()).find(|&at| self.text.is_char_boundary(at)).unwrap_or(self.text.len())
    }

    /// Removes `count` bytes, and returns those of the characters that start among them.
    #[inline(always)]
    fn cut_front(&mut self, count: usize) -> Range<usize> {
        let start = self.bytes.start;
        self.bytes.start += count;
        self.boundary(start)..self.boundary(start + count)
    }
}

impl Divisible for Chars<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.bytes.len()
    }

    fn split_off(&mut self, at: usize) -> Self {
        Chars { text: self.text, bytes: self.bytes.split_off(at) }
    }
}

impl Split for Chars<'_> {
    type Item = char;

    #[inline(always)]
    fn take_front(&mut self, count: usize) -> impl Iterator<Item = char> {
        self.text[self.cut_front(count)].chars()
    }
}

impl Divisible for Lines<'_> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.0.bytes.len()
    }

    fn split_off(&mut self, at: usize) -> Self {
        Lines(self.0.split_off(at))
    }
}

impl<'a> Split for Lines<'a> {
    type Item = &'a str;

    #[inline]
    fn take_front(&mut self, count: usize) -> impl Iterator<Item = &'a str> {
        let (text, Range { start, end }) = (self.0.text, self.0.cut_front(count));
        let starts_line = |at: usize| at == 0 || text.as_bytes()[at - 1] == b'\n';
        // The start of the first line from `at` on, or `limit`. A long line is searched to its end only by its own leaf.
        let next_line = |at: usize, limit: usize| match starts_line(at) {
            true => at,
            false => text[at..limit].find('\n').map_or(limit, |found| at + found + 1),
        };
        let first = next_line(start, end);
        text[first..if first < end { next_line(end, text.len()) } else { first }].lines()
    }
}

macro_rules! sparse {
    ($($source:ident => $item:ty),+) => {$(
        impl<'a> ParIter for $source<'a> {
            type Item = $item;
            type Source = Self;
            type Stage = Items<false>;

            fn open(self) -> (Self, Items<false>) {
                (self, Items)
            }
        }
    )+};
}

sparse!(Chars => char, Lines => &'a str);
