//! Where a chain starts.

mod bridge;
mod collections;
mod custom;
mod ranges;
mod slices;
mod text;

pub use bridge::{Bridge, bridge};
pub use custom::{FromSource, Source, from_source};
pub(super) use ranges::Steps;
pub use text::{Chars, Lines};

use super::indexed::{IndexedParIter, Reversible};
use super::iter::ParIter;
use crate::loops::pipeline::{Stage, Yield};
use crate::loops::space::Split;

/// What can be turned into a parallel iterator, as `IntoIterator` is for std's.
///
/// ```
/// use serrano::prelude::*;
///
/// let words = vec!["async".to_owned(), "finish".to_owned()];
/// let shouted: Vec<_> = words.into_par().map(|word| word + "!").collect().wait();
/// assert_eq!(shouted, ["async!", "finish!"]);
/// ```
#[doc(alias = "IntoParallelIterator")]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a source of a parallel iterator",
    note = "`serrano::par::bridge` takes any `Iterator + Send`"
)]
pub trait IntoPar {
    /// What the iterator gives.
    type Item;

    /// The iterator.
    type Iter: ParIter<Item = Self::Item>;

    /// Makes the iterator.
    #[doc(alias = "into_par_iter")]
    fn into_par(self) -> Self::Iter;
}

impl<I: ParIter> IntoPar for I {
    type Item = I::Item;
    type Iter = I;

    #[inline(always)]
    fn into_par(self) -> I {
        self
    }
}

/// Gives `par` to every `T` for which `&T` is [`IntoPar`].
pub trait Par<'a> {
    /// The iterator.
    type Iter: ParIter;

    /// A parallel iterator that borrows the items, as `iter` does.
    #[doc(alias = "par_iter")]
    fn par(&'a self) -> Self::Iter;
}

impl<'a, T: ?Sized + 'a> Par<'a> for T
where
    &'a T: IntoPar,
{
    type Iter = <&'a T as IntoPar>::Iter;

    #[inline(always)]
    fn par(&'a self) -> Self::Iter {
        self.into_par()
    }
}

/// Gives `par_mut` to every `T` for which `&mut T` is [`IntoPar`].
pub trait ParMut<'a> {
    /// The iterator.
    type Iter: ParIter;

    /// A parallel iterator that borrows the items mutably, as `iter_mut` does.
    #[doc(alias = "par_iter_mut")]
    fn par_mut(&'a mut self) -> Self::Iter;
}

impl<'a, T: ?Sized + 'a> ParMut<'a> for T
where
    &'a mut T: IntoPar,
{
    type Iter = <&'a mut T as IntoPar>::Iter;

    #[inline(always)]
    fn par_mut(&'a mut self) -> Self::Iter {
        self.into_par()
    }
}

/// The iterator of an indexed source. To name one in a signature, write `impl IndexedParIter<Item = T>`.
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Iter<P>(pub(super) P);

opaque_debug!(Iter<P>);

impl<P: SplitBack> ParIter for Iter<P> {
    type Item = P::Item;
    type Source = P;
    type Stage = Items;

    #[inline(always)]
    fn open(self) -> (P, Items) {
        (self.0, Items)
    }
}

impl<P: SplitBack> IndexedParIter for Iter<P> {}

/// Iterations whose items can also be taken from the end.
pub trait SplitBack: Split {
    /// Removes the last `count` iterations, and gives the last first.
    fn take_back(&mut self, count: usize) -> impl Iterator<Item = Self::Item>;
}

/// The stage that passes a source's items on as they are. Unless `IS_EXACT`, an iteration may have none.
#[derive(Debug)]
pub struct Items<const IS_EXACT: bool = true>;

impl<P: Split, const IS_EXACT: bool> Stage<P> for Items<IS_EXACT> {
    type Item = P::Item;
    type Scratch = ();

    const YIELD: Yield = if IS_EXACT { Yield::One } else { Yield::AtMostOne };

    #[inline(always)]
    fn take_scratch(&self) {}

    #[inline(always)]
    fn front(&self, (): &mut (), items: &mut P, count: usize) -> impl Iterator<Item = P::Item> {
        items.take_front(count)
    }
}

impl<P: SplitBack> Reversible<P> for Items {
    #[inline(always)]
    fn back(&self, (): &mut (), items: &mut P, count: usize) -> impl Iterator<Item = P::Item> {
        items.take_back(count)
    }
}
