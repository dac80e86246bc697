//! An ordinary iterator as a source.

use super::Items;
use crate::loops::space::{Divisible, Split};
use crate::par::iter::ParIter;
use crate::raw::Contained;
use std::collections::VecDeque;

/// A parallel iterator over the items of an ordinary one, which keep their order.
///
/// One thread at a time calls `next`, and each item starts as soon as it has arrived. `next` may block, which counts
/// as a slow item: the poll lasts until it returns. Handing an item over costs some hundreds of nanoseconds, so give
/// cheap ones a [`grain`](ParIter::grain).
///
/// ```
/// use serrano::{par, prelude::*};
///
/// let (sender, receiver) = std::sync::mpsc::channel();
/// std::thread::spawn(move || (1..=4).try_for_each(|n| sender.send(n)));
/// let squares: Vec<_> = par::bridge(receiver).map(|n| n * n).collect().wait();
/// assert_eq!(squares, [1, 4, 9, 16]);
/// ```
#[doc(alias = "par_bridge")]
pub fn bridge<I: IntoIterator<IntoIter: Send, Item: Send>>(items: I) -> Bridge<I::IntoIter> {
    Bridge(items.into_iter())
}

/// The iterator of [`bridge`].
#[must_use = "an iterator does nothing until it is consumed"]
pub struct Bridge<I>(I);

opaque_debug!(Bridge<I>);

impl<I: Iterator<Item: Send> + Send> ParIter for Bridge<I> {
    type Item = I::Item;
    type Source = Arrivals<I, I::Item>;
    type Stage = Items<false>;

    fn open(self) -> (Self::Source, Items<false>) {
        (Arrivals { arrived: VecDeque::new(), rest: Some(Box::new(Contained::new(self.0))) }, Items)
    }
}

pub struct Arrivals<I, T> {
    arrived: VecDeque<Contained<T>>,
    /// `None` once it has ended, or has gone to a later piece.
    rest: Option<Box<Contained<I>>>,
}

opaque_debug!(Arrivals<I, T>);

impl<I: Iterator<Item = T> + Send, T: Send> Divisible for Arrivals<I, T> {
    fn count(&self) -> usize {
        if self.rest.is_some() { usize::MAX } else { self.arrived.len() }
    }

    fn split_off(&mut self, at: usize) -> Self {
        while self.arrived.len() < at
            && let Some(rest) = &mut self.rest
        {
            match rest.next() {
                Some(item) => self.arrived.push_back(Contained::new(item)),
                None => self.rest = None,
            }
        }
        Arrivals { arrived: self.arrived.split_off(at.min(self.arrived.len())), rest: self.rest.take() }
    }

    fn is_stream(&self) -> bool {
        true
    }
}

impl<I: Iterator<Item = T> + Send, T: Send> Split for Arrivals<I, T> {
    type Item = T;

    fn take_front(&mut self, count: usize) -> impl Iterator<Item = T> {
        self.arrived.drain(..count).map(Contained::into_inner)
    }
}
