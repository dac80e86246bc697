//! The sinks that drop or collect a loop's values.

use super::pipeline::{Cuts, Feed, Room, Shape, Sink};
use crate::raw::{Contained, Filled, Vacant};

#[derive(Debug)]
pub struct Discard;

impl Sink<()> for Discard {
    type Partial = ();
    type Room = ();
    type Output = ();

    #[inline(always)]
    fn open(&mut self, _: Shape) -> ((), Cuts) {
        ((), Cuts::ANYWHERE)
    }

    #[inline(always)]
    fn absorb<F: Feed<Item = ()>>(&self, (): &mut (), (): &mut (), feed: &mut F) {
        while let Some(leaf) = feed.next_leaf() {
            leaf.for_each(drop);
        }
    }

    #[inline(always)]
    fn conclude(self, (): ()) {}
}

/// Values in order, in as many runs as there were pieces, so that each is moved only once more.
#[derive(Debug)]
pub struct Runs<T> {
    earlier: Vec<Vec<Contained<T>>>,
    last: Vec<Contained<T>>,
}

impl<T> Default for Runs<T> {
    fn default() -> Self {
        Runs { earlier: Vec::new(), last: Vec::new() }
    }
}

impl<T> Runs<T> {
    /// A shorter run is copied rather than listed.
    const SHORTEST: usize = 64;

    #[inline(always)]
    pub(crate) fn extend(&mut self, values: impl Iterator<Item = T>) {
        // Unlike `Vec::extend`, this lets nested iterators run as nested loops.
        values.for_each(|value| self.last.push(Contained::new(value)));
    }

    pub(crate) fn append(&mut self, mut later: Runs<T>) {
        if later.earlier.is_empty() && later.last.len() < Self::SHORTEST {
            return self.last.append(&mut later.last);
        }
        self.earlier.push(std::mem::replace(&mut self.last, later.last));
        self.earlier.append(&mut later.earlier);
    }

    pub(crate) fn into_vec(self) -> Vec<T> {
        let total = self.earlier.iter().map(Vec::len).sum::<usize>() + self.last.len();
        let mut runs = self.earlier.into_iter().chain([self.last]);
        let mut all = runs.next().unwrap_or_default();
        all.reserve_exact(total - all.len());
        runs.for_each(|mut run| all.append(&mut run));
        // The types have one layout, so std keeps the buffer.
        all.into_iter().map(Contained::into_inner).collect()
    }
}

/// Collects the values in order. If each iteration has exactly one, that goes straight to its place in the `Vec`.
#[derive(Debug, Default)]
pub struct Collect {
    count: Option<usize>,
}

impl<T: Send> Room for Vacant<T> {
    fn split_off(&mut self, at: usize) -> Self {
        Vacant::split_off(self, at)
    }
}

impl<T: Send> Sink<T> for Collect {
    type Partial = (Option<Filled<T>>, Runs<T>);
    type Room = Option<Vacant<T>>;
    type Output = Vec<T>;

    #[inline]
    fn open(&mut self, shape: Shape) -> (Self::Room, Cuts) {
        self.count = shape.yields.is_one().then_some(shape.count);
        (self.count.map(Vacant::new), Cuts::ANYWHERE)
    }

    #[inline(always)]
    fn absorb<F: Feed<Item = T>>(
        &self,
        (filled, runs): &mut Self::Partial,
        room: &mut Self::Room,
        feed: &mut F,
    ) {
        // Decided by a constant, so that only one of the loops is compiled.
        if const { F::YIELD.is_one() } {
            let room = room.as_mut().expect("the loop's shape said the same");
            let filled = filled.get_or_insert_with(|| room.begin());
            while let Some(leaf) = feed.next_leaf() {
                room.fill(filled, leaf);
            }
        } else {
            while let Some(leaf) = feed.next_leaf() {
                runs.extend(leaf);
            }
        }
    }

    fn append(&self, (filled, runs): &mut Self::Partial, later: Self::Partial) {
        match (filled.as_mut(), later.0) {
            (Some(filled), Some(later)) => filled.append(later),
            (None, later) => *filled = later,
            (_, None) => {}
        }
        runs.append(later.1);
    }

    fn conclude(self, (filled, runs): Self::Partial) -> Vec<T> {
        let Some(count) = self.count else { return runs.into_vec() };
        let values = filled.map_or_else(Vec::new, Filled::into_vec);
        assert!(values.len() == count, "a source gave fewer items than its length");
        values
    }
}
