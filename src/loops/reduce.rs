//! The sink of every reduction, whose grouping does not depend on where the loop was split.
//!
//! The values of each block of iterations are folded from left to right. The blocks are the leaves of a binary tree
//! whose subtrees start at multiples of their size.

use super::pace::offset;
use super::pipeline::{Cuts, Feed, Shape, Sink, Yield};
use crate::raw::Contained;
use std::mem;

/// The block for plain values, such as numbers. Those are cheap to keep until the start of their block has been
/// folded, so the loop may split anywhere.
const PLAIN_BLOCK: usize = 4096;
const LARGEST_PLAIN_VALUE: usize = 32;

/// Other values are never kept, so a loop needs at least this many blocks to split between.
const FEWEST_BLOCKS: usize = 64;
const LARGEST_BLOCK: usize = 1024;

pub(crate) struct Reduce<O> {
    op: O,
    block: usize,
}

/// What consecutive iterations have given, in order.
pub(crate) struct Forest<T> {
    /// The values from a block that an earlier piece began, and the position after them.
    stray: (Vec<T>, Option<u64>),
    /// Whether a block has started here, so that no more values are stray.
    is_anchored: bool,
    trees: Vec<Tree<T>>,
    /// The fold of a block that is not full.
    begun: Value<T>,
}

/// `None` if the iterations gave no value.
type Value<T> = Option<Contained<T>>;

/// The `index`th subtree of `2^height` blocks.
struct Tree<T> {
    height: u32,
    index: u64,
    value: Value<T>,
}

impl<T> Default for Forest<T> {
    #[inline(always)]
    fn default() -> Self {
        Forest { stray: (Vec::new(), None), is_anchored: false, trees: Vec::new(), begun: None }
    }
}

impl<O> Reduce<O> {
    #[inline(always)]
    pub(crate) fn new(op: O) -> Self {
        Reduce { op, block: 1 }
    }

    fn combine<T>(&self, left: Value<T>, right: Value<T>) -> Value<T>
    where
        O: Fn(T, T) -> T,
    {
        match (left, right) {
            (Some(left), Some(right)) => {
                Some(Contained::new((self.op)(left.into_inner(), right.into_inner())))
            }
            (left, right) => left.or(right),
        }
    }

    /// For a forest that has just got the values up to `position`.
    #[inline(always)]
    fn close_block<T>(&self, forest: &mut Forest<T>, position: u64)
    where
        O: Fn(T, T) -> T,
    {
        if offset(position, self.block) == 0 {
            let tree =
                Tree { height: 0, index: position / self.block as u64 - 1, value: forest.begun.take() };
            self.plant(forest, tree);
        }
    }

    #[inline(never)]
    fn plant<T>(&self, forest: &mut Forest<T>, mut tree: Tree<T>)
    where
        O: Fn(T, T) -> T,
    {
        while tree.index % 2 == 1
            && let Some(left) = forest.trees.pop_if(|left| left.height == tree.height)
        {
            let value = self.combine(left.value, tree.value);
            tree = Tree { height: tree.height + 1, index: tree.index / 2, value };
        }
        forest.trees.push(tree);
    }

    #[inline(never)]
    fn fell<T>(&self, mut trees: Vec<Tree<T>>, mut value: Value<T>) -> Value<T>
    where
        O: Fn(T, T) -> T,
    {
        while let Some(tree) = trees.pop() {
            value = self.combine(tree.value, value);
        }
        value
    }
}

impl<T: Send, O: Fn(T, T) -> T + Send + Sync> Sink<T> for Reduce<O> {
    type Partial = Forest<T>;
    type Room = ();
    type Output = Option<T>;

    const COMBINES: bool = true;

    #[inline(always)]
    fn open(&mut self, shape: Shape) -> ((), Cuts) {
        let is_plain =
            !mem::needs_drop::<T>() && size_of::<T>() <= LARGEST_PLAIN_VALUE && shape.yields != Yield::Many;
        let (block, unit) = match shape.grain {
            Some(grain) => (grain, grain),
            None if is_plain => (PLAIN_BLOCK, 1),
            None if shape.is_stream => (1, 1),
            None => [(shape.count / FEWEST_BLOCKS).clamp(1, LARGEST_BLOCK); 2].into(),
        };
        self.block = block;
        ((), Cuts { unit, block: Some(block) })
    }

    #[inline(always)]
    fn absorb<F: Feed<Item = T>>(&self, forest: &mut Forest<T>, (): &mut (), feed: &mut F) {
        let start = feed.position();
        forest.is_anchored |= offset(start, self.block) == 0;
        if !forest.is_anchored {
            while let Some(leaf) = feed.next_leaf() {
                forest.stray.0.extend(leaf);
            }
            forest.stray.1 = Some(feed.position());
            return;
        }
        let step = |left: Contained<T>, right| Contained::new((self.op)(left.into_inner(), right));
        while forest.begun.is_none()
            && let Some(leaf) = feed.next_leaf()
        {
            forest.begun = leaf.fold(None, |left, right| match left {
                Some(left) => Some(step(left, right)),
                None => Some(Contained::new(right)),
            });
        }
        if let Some(mut value) = forest.begun.take() {
            loop {
                while let Some(leaf) = feed.next_usual_leaf() {
                    value = leaf.fold(value, step);
                }
                let Some(leaf) = feed.next_leaf() else { break };
                value = leaf.fold(value, step);
            }
            forest.begun = Some(value);
        }
        if feed.position() > start {
            self.close_block(forest, feed.position());
        }
    }

    fn append(&self, forest: &mut Forest<T>, later: Forest<T>) {
        let Forest { stray: (mut stray, end), is_anchored, trees, begun } = later;
        match end {
            Some(end) if forest.is_anchored => {
                let values = forest.begun.take().map(Contained::into_inner).into_iter().chain(stray);
                forest.begun = values.reduce(&self.op).map(Contained::new);
                self.close_block(forest, end);
            }
            Some(end) => {
                forest.stray.0.append(&mut stray);
                forest.stray.1 = Some(end);
            }
            None => {}
        }
        if is_anchored {
            trees.into_iter().for_each(|tree| self.plant(forest, tree));
            (forest.is_anchored, forest.begun) = (true, begun);
        }
    }

    #[inline(always)]
    fn conclude(self, Forest { trees, begun, .. }: Forest<T>) -> Option<T> {
        if trees.is_empty() { begun } else { self.fell(trees, begun) }.map(Contained::into_inner)
    }
}
