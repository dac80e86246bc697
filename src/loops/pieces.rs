//! The part of a loop that is behind its lock: pieces that wait for a runner, and results that wait for a neighbour.

use super::pace::{Layout, Pace};
use super::pipeline::{Piece, Room, Sink};
use super::space::Divisible;
use crate::primitives::Mutex;
use crate::raw::Contained;
use std::ops::Range;
use std::sync::Arc;

/// What the iterations at `positions` have given.
pub(super) struct Part<T> {
    pub(super) positions: Range<u64>,
    pub(super) partial: Contained<T>,
}

impl<T: Default> Part<T> {
    #[inline(always)]
    pub(super) fn empty(at: u64) -> Part<T> {
        Part { positions: at..at, partial: Contained::default() }
    }

    /// A rank for [`Few::take_least`], if one directly follows the other.
    pub(super) fn touches(&self, other: &Part<T>) -> Option<u64> {
        (self.positions.end == other.positions.start || other.positions.end == self.positions.start)
            .then_some(0)
    }

    /// For parts that touch.
    pub(super) fn merge<Item>(self, other: Part<T>, sink: &impl Sink<Item, Partial = T>) -> Part<T> {
        let is_first = self.positions.start < other.positions.start;
        let (mut first, later) = if is_first { (self, other) } else { (other, self) };
        first.positions.end = later.positions.end;
        sink.append(&mut first.partial, later.partial.into_inner());
        first
    }
}

/// A piece for a runner to take, with the result of the iterations before it if its last runner had any.
pub(super) struct Assignment<P, R, T> {
    pub(super) piece: Piece<P, R>,
    pub(super) begun: Option<Part<T>>,
}

/// What a runner has left of its piece beyond its stride. It takes from the front, and thieves take the back half.
pub(super) struct Shelf<P, R>(Mutex<Option<Piece<P, R>>>);

impl<P: Divisible, R: Room> Shelf<P, R> {
    /// The next stride, and whether anything is left.
    pub(super) fn take_stride(&self, pace: &Pace<'_>) -> Option<(Piece<P, R>, bool)> {
        let mut rest = self.0.lock();
        let mut stride = rest.take()?;
        *rest = stride.split_off(pace.stride(stride.at, stride.count()));
        Some((stride, rest.is_some()))
    }

    pub(super) fn take_all(&self) -> Option<Piece<P, R>> {
        self.0.lock().take()
    }

    fn take_half(&self, layout: &Layout) -> Option<Piece<P, R>> {
        let mut rest = self.0.lock();
        let piece = rest.as_mut()?;
        match layout.half(piece.at, piece.count()) {
            0 => rest.take(),
            half => piece.split_off(half),
        }
    }
}

pub(super) struct Pieces<P, R, T> {
    pub(super) waiting: Few<Assignment<P, R, T>>,
    /// Each with its place in the order in which thieves go round them, and the last such place.
    shelves: Few<(u64, Arc<Shelf<P, R>>)>,
    turn: u64,
    pub(super) parts: Few<Part<T>>,
}

impl<P: Divisible, R: Room, T> Pieces<P, R, T> {
    #[inline]
    pub(super) fn new(first: Assignment<P, R, T>) -> Self {
        Pieces {
            waiting: Few(Some(first), Vec::new()),
            shelves: Few(None, Vec::new()),
            turn: 0,
            parts: Few(None, Vec::new()),
        }
    }

    pub(super) fn shelve(&mut self, piece: Piece<P, R>) -> Arc<Shelf<P, R>> {
        // One that its runner has let go of is empty.
        self.shelves.take_least(|(_, shelf)| (Arc::strong_count(shelf) == 1).then_some(0));
        let shelf = Arc::new(Shelf(Mutex::new(Some(piece))));
        self.shelves.push((0, shelf.clone()));
        shelf
    }

    /// Whether a piece is waiting that a runner has begun.
    pub(super) fn has_begun(&self) -> bool {
        self.waiting.0.iter().chain(&self.waiting.1).any(|waiting| waiting.begun.is_some())
    }

    /// A piece that has been begun comes first, since its runner will go on to the pieces that follow it. Then the
    /// earliest, so that a search of an endless loop gets on.
    pub(super) fn take_any(&mut self, layout: &Layout) -> Option<Assignment<P, R, T>> {
        let rank =
            |waiting: &Assignment<P, R, T>| Some(u64::from(waiting.begun.is_none()) << 63 | waiting.piece.at);
        if let Some(waiting) = self.waiting.take_least(rank) {
            return Some(waiting);
        }
        while let Some((_, shelf)) = self.shelves.take_least(|(turn, _)| Some(*turn)) {
            if Arc::strong_count(&shelf) > 1
                && let Some(piece) = shelf.take_half(layout)
            {
                self.turn += 1;
                self.shelves.push((self.turn, shelf));
                return Some(Assignment { piece, begun: None });
            }
        }
        None
    }
}

/// An unordered list that needs no allocation for one entry.
pub(super) struct Few<T>(Option<T>, Vec<T>);

impl<T> Few<T> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn push(&mut self, entry: T) {
        if self.0.is_none() { self.0 = Some(entry) } else { self.1.push(entry) }
    }

    /// Removes the entry of the lowest rank, among those that have one.
    #[inline]
    pub(super) fn take_least(&mut self, rank: impl Fn(&T) -> Option<u64>) -> Option<T> {
        let (mut least, mut index) = (rank(self.0.as_ref()?), None);
        for (other, entry) in self.1.iter().enumerate() {
            if let Some(rank) = rank(entry).filter(|&rank| least.is_none_or(|least| rank < least)) {
                (least, index) = (Some(rank), Some(other));
            }
        }
        least?;
        self.remove(index)
    }

    fn remove(&mut self, index: Option<usize>) -> Option<T> {
        match index {
            Some(index) => Some(self.1.swap_remove(index)),
            None => std::mem::replace(&mut self.0, self.1.pop()),
        }
    }
}
