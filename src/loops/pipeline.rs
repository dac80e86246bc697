//! What a loop does with its items, apart from how it is split: a [`Stage`] turns them into values, and a [`Sink`]
//! combines those.

use super::Site;
use super::pace::{Layout, Leaves, Mode, USUAL_LEAF};
use super::space::Divisible;
use crate::raw::observe::{self, Event, Logical};
use crate::raw::{Contained, Start};

/// How many values an iteration gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yield {
    One,
    AtMostOne,
    Many,
}

impl Yield {
    /// The one that promises less.
    pub(crate) const fn or(self, other: Yield) -> Yield {
        if self as u8 > other as u8 { self } else { other }
    }

    pub(crate) const fn is_one(self) -> bool {
        matches!(self, Yield::One)
    }
}

/// The closures of a loop, which all its pieces share. `P` is what is left of one piece.
pub trait Stage<P>: Send + Sync {
    type Item;
    /// What a worker holds while it runs iterations. It is put down before every suspension.
    type Scratch;

    const YIELD: Yield;

    fn take_scratch(&self) -> Self::Scratch;

    fn put_scratch(&self, _: Self::Scratch) {}

    /// Removes the first `count` iterations from `items`, and runs them as their values are asked for.
    fn front(
        &self,
        scratch: &mut Self::Scratch,
        items: &mut P,
        count: usize,
    ) -> impl Iterator<Item = Self::Item>;
}

/// What a sink may know of a loop in advance.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub(crate) count: usize,
    pub(crate) grain: Option<usize>,
    pub(crate) is_stream: bool,
    pub(crate) yields: Yield,
}

/// Where a sink lets a loop be cut.
#[derive(Clone, Copy, Debug)]
pub struct Cuts {
    /// Without a grain, pieces start at multiples of this.
    pub(crate) unit: usize,
    /// `absorb` is never given iterations on both sides of a multiple of this, and the loop prefers to split there.
    pub(crate) block: Option<usize>,
}

impl Cuts {
    pub(crate) const ANYWHERE: Cuts = Cuts { unit: 1, block: None };
}

pub trait Sink<T>: Send + Sync {
    /// What consecutive iterations have given.
    type Partial: Default + Send;
    /// Where the values of a piece go. It is split along with the piece.
    type Room: Room;
    type Output;

    /// Whether `absorb` calls user code that is no part of any one iteration.
    const COMBINES: bool = false;

    /// Whether its output depends on which iterations were run together.
    fn shows_runs(&self) -> bool {
        false
    }

    fn open(&mut self, shape: Shape) -> (Self::Room, Cuts);

    /// Iterations from this position on need not run. It only ever falls.
    #[inline(always)]
    fn cutoff(&self) -> u64 {
        u64::MAX
    }

    /// Adds the values of `feed`, which directly follow those in `partial`. To stop early it must lower the cutoff.
    fn absorb<F: Feed<Item = T>>(&self, partial: &mut Self::Partial, room: &mut Self::Room, feed: &mut F);

    /// Adds `later`, which directly follows `partial`.
    fn append(&self, _partial: &mut Self::Partial, _later: Self::Partial) {}

    /// `whole` has every iteration before the cutoff.
    fn conclude(self, whole: Self::Partial) -> Self::Output;
}

pub trait Room: Send {
    /// Keeps the room for the first `at` iterations, and returns the rest.
    fn split_off(&mut self, at: usize) -> Self;
}

impl<R: Room> Room for Option<R> {
    fn split_off(&mut self, at: usize) -> Self {
        self.as_mut().map(|room| room.split_off(at))
    }
}

impl Room for () {
    #[inline(always)]
    fn split_off(&mut self, _: usize) {}
}

/// The values of consecutive iterations, a leaf at a time.
pub trait Feed {
    type Item;

    const YIELD: Yield;

    /// The position in the loop of the next leaf.
    fn position(&self) -> u64;

    fn next_leaf(&mut self) -> Option<impl Iterator<Item = Self::Item>>;

    /// The next leaf, if it has the usual length. That is a constant, so a tiny body is unrolled with no loop left.
    #[inline(always)]
    fn next_usual_leaf(&mut self) -> Option<impl Iterator<Item = Self::Item>> {
        None::<std::iter::Empty<Self::Item>>
    }
}

struct Leafwise<'a, P, S: Stage<P>> {
    stage: &'a S,
    scratch: &'a mut S::Scratch,
    items: &'a mut P,
    leaves: Leaves<'a>,
    /// Where the last of the leaves ends.
    end: u64,
}

impl<P, S: Stage<P>> Feed for Leafwise<'_, P, S> {
    type Item = S::Item;

    const YIELD: Yield = S::YIELD;

    #[inline(always)]
    fn position(&self) -> u64 {
        self.end - self.leaves.left() as u64
    }

    #[inline(always)]
    fn next_leaf(&mut self) -> Option<impl Iterator<Item = S::Item>> {
        let count = self.leaves.next()?;
        Some(self.stage.front(self.scratch, self.items, count))
    }

    #[inline(always)]
    fn next_usual_leaf(&mut self) -> Option<impl Iterator<Item = S::Item>> {
        if self.leaves.next_is_usual() {
            Some(self.stage.front(self.scratch, self.items, USUAL_LEAF))
        } else {
            None
        }
    }
}

/// The values of one iteration that has already run.
struct Finished<T>(Option<Vec<T>>, u64);

impl<T> Feed for Finished<T> {
    type Item = T;

    const YIELD: Yield = Yield::Many;

    fn position(&self) -> u64 {
        self.1 + u64::from(self.0.is_none())
    }

    fn next_leaf(&mut self) -> Option<impl Iterator<Item = T>> {
        self.0.take().map(Vec::into_iter)
    }
}

/// Consecutive iterations that have yet to run.
pub(super) struct Piece<P, R> {
    /// The position in the loop of the first.
    pub(super) at: u64,
    pub(super) items: P,
    pub(super) room: R,
}

impl<P: Divisible, R: Room> Piece<P, R> {
    #[inline(always)]
    pub(super) fn count(&self) -> usize {
        self.items.count()
    }

    /// Keeps the first `count` iterations, and returns the others if there are any.
    pub(super) fn split_off(&mut self, count: usize) -> Option<Self> {
        if count >= self.count() {
            return None;
        }
        let items = self.items.split_off(count);
        // A stream may just have found its end.
        (items.count() > 0).then(|| Piece {
            at: self.at + count as u64,
            items,
            room: self.room.split_off(count),
        })
    }
}

/// What all the pieces of a loop share.
pub(super) struct Pipeline<S, K> {
    pub(super) site: Site,
    pub(super) layout: Layout,
    pub(super) stage: Contained<S>,
    pub(super) sink: Contained<K>,
}

impl<S, K> Pipeline<S, K> {
    /// Runs `leaves` from the front of `piece`. However a loop was split, each iteration passes through here.
    #[inline(never)]
    pub(super) fn run<P>(
        &self,
        scratch: &mut S::Scratch,
        partial: &mut K::Partial,
        piece: &mut Piece<P, K::Room>,
        leaves: Leaves<'_>,
    ) where
        S: Stage<P>,
        K: Sink<S::Item>,
    {
        let end = piece.at + leaves.left() as u64;
        let mut feed = Leafwise { stage: &*self.stage, scratch, items: &mut piece.items, leaves, end };
        self.sink.absorb(partial, &mut piece.room, &mut feed);
        piece.at = feed.position();
    }

    /// Runs `leaves` as one logical task, or only one iteration if an observer of the loop must see each.
    #[cold]
    pub(super) fn run_observed<P>(
        &self,
        scratch: &mut S::Scratch,
        partial: &mut K::Partial,
        piece: &mut Piece<P, K::Room>,
        leaves: Leaves<'_>,
    ) where
        S: Stage<P>,
        K: Sink<S::Item>,
    {
        if Logical::may_be_a_run() {
            return Logical::run(Start::Iteration, self.site, || {
                let (first, is_a_piece) = (piece.at, self.layout.mode == Mode::Grained);
                self.run(scratch, partial, piece, leaves);
                observe::notice(|| Event::Iterations { count: piece.at - first, is_a_piece });
            });
        }
        if !K::COMBINES {
            return Logical::run(Start::Iteration, self.site, || {
                self.run(scratch, partial, piece, Leaves::one(1))
            });
        }
        let iteration = || self.stage.front(scratch, &mut piece.items, 1).collect();
        let values = Logical::run(Start::Iteration, self.site, iteration);
        self.sink.absorb(partial, &mut piece.room, &mut Finished(Some(values), piece.at));
        piece.at += 1;
    }
}
