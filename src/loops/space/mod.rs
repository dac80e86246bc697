//! What a loop runs over.
//!
//! | Space | Each iteration gets |
//! |---|---|
//! | `0..n`, of any integer type up to 64 bits | an index |
//! | `(0..rows, 0..columns)`, or three ranges | `(i, j)` or `(i, j, k)`; the last varies fastest |
//! | `&[T]`, `&Vec<T>`, `&[T; N]`, `slice.iter()` | `&T` |
//! | `&mut [T]`, `&mut Vec<T>`, `&mut [T; N]`, `slice.iter_mut()` | `&mut T` |
//! | `Vec<T>` | `T` |
//! | [`chunks`], [`chunks_mut`] | `&[T]`, `&mut [T]` |
//! | [`zip`], [`enumerate`] | a pair |
//! | [`grain`] | the same as the space inside it |
//!
//! ```
//! use serrano::space::{chunks_mut, enumerate};
//!
//! let mut identity = [0; 9];
//! serrano::run(|cx| cx.forall(enumerate(chunks_mut(&mut identity, 3)), |(i, row)| row[i] = 1));
//! assert_eq!(identity, [1, 0, 0, 0, 1, 0, 0, 0, 1]);
//! ```

mod combined;
mod ranges;
mod slices;

pub use slices::{chunks, chunks_mut};

pub(crate) use combined::{Grained, Zip};
pub(crate) use sealed::{Divisible, Split};
pub(crate) use slices::{Chunks, Elements, Slice};

/// The iterations of a loop, in order. The [module](self) lists the spaces; no other type can be one.
#[must_use = "a space does nothing until it is given to a loop"]
pub trait Space: Sized {
    /// What each iteration gets.
    type Item;

    #[doc(hidden)]
    type Split: Split<Item = Self::Item>;

    #[doc(hidden)]
    fn into_split(self, _: sealed::Seal) -> Self::Split;
}

mod sealed {
    /// Other crates cannot name it, so they cannot implement `Space`.
    #[derive(Debug)]
    pub struct Seal;

    /// The iterations that are left of some part of a loop.
    pub trait Divisible: Send + Sized {
        /// `usize::MAX` stands for that many or more, and for a stream whose end has not been seen.
        fn count(&self) -> usize;

        /// Keeps the first `at` iterations, and returns the others. A stream may turn out to have fewer.
        fn split_off(&mut self, at: usize) -> Self;

        /// The grain, if the user set one.
        #[inline(always)]
        fn grain(&self) -> Option<usize> {
            None
        }

        /// Whether it can be split only from the front, which may block until the iterations arrive.
        #[inline(always)]
        fn is_stream(&self) -> bool {
            false
        }
    }

    /// Iterations that each have an item.
    pub trait Split: Divisible {
        type Item;

        /// Removes the first `count` iterations.
        fn take_front(&mut self, count: usize) -> impl Iterator<Item = Self::Item>;
    }
}

#[inline]
#[track_caller]
pub(crate) fn open<S: Space>(space: S) -> S::Split {
    space.into_split(sealed::Seal)
}

/// The space that this module's functions return.
struct Opened<P>(P);

impl<P: Split> Space for Opened<P> {
    type Item = P::Item;
    type Split = P;

    fn into_split(self, _: sealed::Seal) -> P {
        self.0
    }
}

/// Pairs the iterations of two spaces, in order.
///
/// ```
/// let (mut y, x) = ([1.0, 2.0], [10.0, 20.0]);
/// serrano::run(|cx| cx.forall(serrano::space::zip(&mut y, &x), |(y, x)| *y += 2.0 * x));
/// assert_eq!(y, [21.0, 42.0]);
/// ```
///
/// # Panics
/// If their lengths differ.
#[track_caller]
pub fn zip<A: Space, B: Space>(a: A, b: B) -> impl Space<Item = (A::Item, B::Item)> + Send {
    let (a, b) = (open(a), open(b));
    let counts = (a.count(), b.count());
    assert!(
        counts.0 == counts.1,
        "`zip` was given spaces of {} and {} iterations; cut the longer one to the length of the other",
        counts.0,
        counts.1
    );
    Opened(Zip(a, b))
}

/// Pairs each iteration with its position, from 0.
///
/// ```
/// let mut squares = [0; 4];
/// serrano::run(|cx| cx.forall(serrano::space::enumerate(&mut squares), |(i, square)| *square = i * i));
/// assert_eq!(squares, [0, 1, 4, 9]);
/// ```
#[track_caller]
pub fn enumerate<S: Space>(space: S) -> impl Space<Item = (usize, S::Item)> + Send {
    let items = open(space);
    Opened(Zip(0..items.count(), items))
}

/// Fixes how a loop is split: into chunks of `size` iterations, each of which any idle worker can take.
///
/// A chunk's iterations run one after another, so none may wait for a later one. With a grain of 1, a slow
/// iteration delays no other. Without a grain, a loop with a plain body finds its own.
///
/// ```
/// let mut squares = vec![3_u64; 10_000];
/// serrano::run(|cx| cx.forall(serrano::space::grain(&mut squares, 1_000), |n| *n *= *n));
/// assert!(squares.iter().all(|&n| n == 9));
/// ```
///
/// # Panics
/// If `size` is 0.
#[track_caller]
pub fn grain<S: Space>(space: S, size: usize) -> impl Space<Item = S::Item> + Send {
    assert!(size > 0, "`grain` was given a size of 0; a chunk needs at least 1 iteration");
    Opened(Grained { items: open(space), size })
}
