//! The adaptors of every parallel iterator.
//!
//! An iterator is opened into its source, which is split, and its stage, which the pieces share. An adaptor with a
//! closure serves as its own stage, around the stage of the iterator before it.

use super::indexed::{IndexedParIter, Reversible};
use super::iter::ParIter;
use super::work::Turn;
use crate::loops::pipeline::{Stage, Yield};
use crate::loops::space::{Divisible, Grained};
use std::task::{Poll, ready};

/// Defines an adaptor that does to each leaf what std's adaptor of the same name does.
macro_rules! adaptor {
    (
        $method:ident => $name:ident<$($field:ident: $type:ident)?>, yields $yields:ident $(and is $indexed:ident)?;
        [$($generic:tt),*] $input:ty => $output:ty where [$($bound:tt)*]
    ) => {
        #[doc = concat!("The iterator of [`ParIter::", stringify!($method), "`].")]
        #[derive(Clone)]
        #[must_use = "an iterator does nothing until it is consumed"]
        pub struct $name<I, $($type)?> {
            pub(super) inner: I,
            $(pub(super) $field: $type,)?
        }

        opaque_debug!($name<I $(, $type)?>);

        impl<$($generic,)* I: ParIter<Item = $input>, $($type: Send + Sync)?> ParIter for $name<I, $($type)?>
        where
            $($bound)*
        {
            type Item = $output;
            type Source = I::Source;
            type Stage = $name<I::Stage, $($type)?>;

            #[inline(always)]
            fn prepare(&mut self, turn: &mut Turn<'_, '_>) -> Poll<()> {
                self.inner.prepare(turn)
            }

            #[inline(always)]
            fn open(self) -> (Self::Source, Self::Stage) {
                let (source, inner) = self.inner.open();
                (source, $name { inner, $($field: self.$field)? })
            }
        }

        impl<$($generic,)* P, S: Stage<P, Item = $input>, $($type: Send + Sync)?> Stage<P> for $name<S, $($type)?>
        where
            $($bound)*
        {
            type Item = $output;
            type Scratch = S::Scratch;

            const YIELD: Yield = S::YIELD.or(Yield::$yields);

            #[inline(always)]
            fn take_scratch(&self) -> S::Scratch {
                self.inner.take_scratch()
            }

            #[inline(always)]
            fn front(&self, scratch: &mut S::Scratch, items: &mut P, count: usize) -> impl Iterator<Item = Self::Item> {
                self.inner.front(scratch, items, count).$method($(&self.$field)?)
            }
        }

        adaptor!(@indexed [$($indexed)?] $method $name [$($field: $type)?] [$($generic),*] [$input] [$($bound)*]);
    };
    (@indexed [] $($rest:tt)*) => {};
    (@indexed [indexed] $method:ident $name:ident [$($field:ident: $type:ident)?] [$($generic:tt),*] [$input:ty] [$($bound:tt)*]) => {
        impl<$($generic,)* I: IndexedParIter<Item = $input>, $($type: Send + Sync)?> IndexedParIter
            for $name<I, $($type)?>
        where
            $($bound)*
        {
        }

        impl<$($generic,)* P, S: Reversible<P, Item = $input>, $($type: Send + Sync)?> Reversible<P>
            for $name<S, $($type)?>
        where
            $($bound)*
        {
            #[inline(always)]
            fn back(&self, scratch: &mut S::Scratch, items: &mut P, count: usize) -> impl Iterator<Item = Self::Item> {
                self.inner.back(scratch, items, count).$method($(&self.$field)?)
            }
        }
    };
}

adaptor! {
    map => Map<map: F>, yields One and is indexed;
    [T, U] T => U where [F: Fn(T) -> U]
}

adaptor! {
    inspect => Inspect<inspect: F>, yields One and is indexed;
    [T] T => T where [F: Fn(&T)]
}

adaptor! {
    filter => Filter<predicate: F>, yields AtMostOne;
    [T] T => T where [F: Fn(&T) -> bool]
}

adaptor! {
    filter_map => FilterMap<map: F>, yields AtMostOne;
    [T, U] T => U where [F: Fn(T) -> Option<U>]
}

adaptor! {
    flat_map => FlatMap<map: F>, yields Many;
    [T, U] T => U::Item where [F: Fn(T) -> U, U: IntoIterator]
}

adaptor! {
    flatten => Flatten<>, yields Many;
    [T] T => T::Item where [T: IntoIterator]
}

adaptor! {
    copied => Copied<>, yields One and is indexed;
    ['a, T] &'a T => T where [T: Copy + 'a]
}

adaptor! {
    cloned => Cloned<>, yields One and is indexed;
    ['a, T] &'a T => T where [T: Clone + 'a]
}

/// The iterator of [`ParIter::map_init`].
#[derive(Clone)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct MapInit<I, N, F> {
    pub(super) inner: I,
    pub(super) init: N,
    pub(super) map: F,
}

opaque_debug!(MapInit<I, N, F>);

impl<I: ParIter, N, F, W, U> ParIter for MapInit<I, N, F>
where
    N: Fn() -> W + Send + Sync,
    F: Fn(&mut W, I::Item) -> U + Send + Sync,
{
    type Item = U;
    type Source = I::Source;
    type Stage = MapInit<I::Stage, N, F>;

    fn prepare(&mut self, turn: &mut Turn<'_, '_>) -> Poll<()> {
        self.inner.prepare(turn)
    }

    #[inline(always)]
    fn open(self) -> (Self::Source, Self::Stage) {
        let (source, inner) = self.inner.open();
        (source, MapInit { inner, init: self.init, map: self.map })
    }
}

impl<I: IndexedParIter, N, F, W, U> IndexedParIter for MapInit<I, N, F>
where
    N: Fn() -> W + Send + Sync,
    F: Fn(&mut W, I::Item) -> U + Send + Sync,
{
}

impl<P, S: Stage<P>, N, F, W, U> Stage<P> for MapInit<S, N, F>
where
    N: Fn() -> W + Send + Sync,
    F: Fn(&mut W, S::Item) -> U + Send + Sync,
{
    type Item = U;
    type Scratch = (S::Scratch, W);

    const YIELD: Yield = S::YIELD;

    fn take_scratch(&self) -> Self::Scratch {
        (self.inner.take_scratch(), (self.init)())
    }

    #[inline(always)]
    fn front(
        &self,
        (inner, state): &mut Self::Scratch,
        items: &mut P,
        count: usize,
    ) -> impl Iterator<Item = U> {
        self.inner.front(inner, items, count).map(move |item| (self.map)(state, item))
    }
}

impl<P, S: Reversible<P>, N, F, W, U> Reversible<P> for MapInit<S, N, F>
where
    N: Fn() -> W + Send + Sync,
    F: Fn(&mut W, S::Item) -> U + Send + Sync,
{
    #[inline(always)]
    fn back(
        &self,
        (inner, state): &mut Self::Scratch,
        items: &mut P,
        count: usize,
    ) -> impl Iterator<Item = U> {
        self.inner.back(inner, items, count).map(move |item| (self.map)(state, item))
    }
}

/// The iterator of [`ParIter::chain`]. It is also its own source and stage.
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Chain<A, B>(pub(super) A, pub(super) B);

impl<A: ParIter, B: ParIter<Item = A::Item>> ParIter for Chain<A, B> {
    type Item = A::Item;
    type Source = Chain<A::Source, B::Source>;
    type Stage = Chain<A::Stage, B::Stage>;

    fn prepare(&mut self, turn: &mut Turn<'_, '_>) -> Poll<()> {
        ready!(self.0.prepare(turn));
        self.1.prepare(turn)
    }

    #[inline(always)]
    fn open(self) -> (Self::Source, Self::Stage) {
        let (a, b) = (self.0.open(), self.1.open());
        (Chain(a.0, b.0), Chain(a.1, b.1))
    }
}

impl<A: IndexedParIter, B: IndexedParIter<Item = A::Item>> IndexedParIter for Chain<A, B> {}

impl<A: Divisible, B: Divisible> Divisible for Chain<A, B> {
    #[inline(always)]
    fn count(&self) -> usize {
        self.0.count().saturating_add(self.1.count())
    }

    fn split_off(&mut self, at: usize) -> Self {
        let first = self.0.split_off(at.min(self.0.count()));
        Chain(first, self.1.split_off((at - self.0.count()).min(self.1.count())))
    }

    fn grain(&self) -> Option<usize> {
        self.0.grain().max(self.1.grain())
    }

    fn is_stream(&self) -> bool {
        self.0.is_stream() || self.1.is_stream()
    }
}

impl<P: Divisible, Q, A: Stage<P>, B: Stage<Q, Item = A::Item>> Stage<Chain<P, Q>> for Chain<A, B> {
    type Item = A::Item;
    type Scratch = (A::Scratch, B::Scratch);

    const YIELD: Yield = A::YIELD.or(B::YIELD);

    fn take_scratch(&self) -> Self::Scratch {
        (self.0.take_scratch(), self.1.take_scratch())
    }

    #[inline(always)]
    fn front(
        &self,
        (a, b): &mut Self::Scratch,
        items: &mut Chain<P, Q>,
        count: usize,
    ) -> impl Iterator<Item = A::Item> {
        let first = count.min(items.0.count());
        self.0.front(a, &mut items.0, first).chain(self.1.front(b, &mut items.1, count - first))
    }
}

impl<P, Q, A, B> Reversible<Chain<P, Q>> for Chain<A, B>
where
    P: Divisible,
    Q: Divisible,
    A: Reversible<P>,
    B: Reversible<Q, Item = A::Item>,
{
    #[inline(always)]
    fn back(
        &self,
        (a, b): &mut Self::Scratch,
        items: &mut Chain<P, Q>,
        count: usize,
    ) -> impl Iterator<Item = A::Item> {
        let last = count.min(items.1.count());
        self.1.back(b, &mut items.1, last).chain(self.0.back(a, &mut items.0, count - last))
    }
}

/// The iterator of [`ParIter::grain`].
#[derive(Clone, Debug)]
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Grain<I>(pub(super) I, pub(super) usize);

impl<I: ParIter> ParIter for Grain<I> {
    type Item = I::Item;
    type Source = Grained<I::Source>;
    type Stage = Grain<I::Stage>;

    fn prepare(&mut self, turn: &mut Turn<'_, '_>) -> Poll<()> {
        self.0.prepare(turn)
    }

    #[inline(always)]
    fn open(self) -> (Self::Source, Self::Stage) {
        let (items, stage) = self.0.open();
        (Grained { items, size: self.1 }, Grain(stage, self.1))
    }
}

impl<I: IndexedParIter> IndexedParIter for Grain<I> {}

impl<P, S: Stage<P>> Stage<Grained<P>> for Grain<S> {
    type Item = S::Item;
    type Scratch = S::Scratch;

    const YIELD: Yield = S::YIELD;

    fn take_scratch(&self) -> S::Scratch {
        self.0.take_scratch()
    }

    #[inline(always)]
    fn front(
        &self,
        scratch: &mut S::Scratch,
        items: &mut Grained<P>,
        count: usize,
    ) -> impl Iterator<Item = S::Item> {
        self.0.front(scratch, &mut items.items, count)
    }
}

impl<P, S: Reversible<P>> Reversible<Grained<P>> for Grain<S> {
    #[inline(always)]
    fn back(
        &self,
        scratch: &mut S::Scratch,
        items: &mut Grained<P>,
        count: usize,
    ) -> impl Iterator<Item = S::Item> {
        self.0.back(scratch, &mut items.items, count)
    }
}
