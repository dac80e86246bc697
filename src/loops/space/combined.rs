//! Iterations that are made of others.

use super::sealed::{Divisible, Split};

/// Two parts of the same length.
#[derive(Debug)]
pub struct Zip<A, B>(pub(crate) A, pub(crate) B);

impl<A: Divisible, B: Divisible> Divisible for Zip<A, B> {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn split_off(&mut self, at: usize) -> Self {
        Zip(self.0.split_off(at), self.1.split_off(at))
    }

    fn grain(&self) -> Option<usize> {
        self.0.grain().max(self.1.grain())
    }
}

impl<A: Split, B: Split> Split for Zip<A, B> {
    type Item = (A::Item, B::Item);

    #[inline(always)]
    fn take_front(&mut self, count: usize) -> impl Iterator<Item = Self::Item> {
        self.0.take_front(count).zip(self.1.take_front(count))
    }
}

#[derive(Debug)]
pub struct Grained<P> {
    pub(crate) items: P,
    pub(crate) size: usize,
}

impl<P: Divisible> Divisible for Grained<P> {
    fn count(&self) -> usize {
        self.items.count()
    }

    fn split_off(&mut self, at: usize) -> Self {
        Grained { items: self.items.split_off(at), size: self.size }
    }

    fn grain(&self) -> Option<usize> {
        Some(self.size)
    }

    fn is_stream(&self) -> bool {
        self.items.is_stream()
    }
}

impl<P: Split> Split for Grained<P> {
    type Item = P::Item;

    #[inline(always)]
    fn take_front(&mut self, count: usize) -> impl Iterator<Item = P::Item> {
        self.items.take_front(count)
    }
}
