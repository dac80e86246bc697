//! The consumer of `map_reduce`, whose grouping does not depend on where the loop was split.
//!
//! Each block of values is folded from left to right. The blocks are the leaves of a binary tree whose subtrees
//! start at multiples of their size.

use super::consumer::Consumer;
use super::space::Split;
use std::mem;
use std::ops::Range;

/// The block for plain values, such as numbers. Those are cheap to keep until the start of their block has been
/// folded, so the loop may split anywhere.
const PLAIN_BLOCK: usize = 4096;
const LARGEST_PLAIN_VALUE: usize = 32;

/// Other values are never kept, so a loop needs at least this many blocks to split between.
const FEWEST_BLOCKS: usize = 64;
const LARGEST_BLOCK: usize = 1024;

pub(crate) struct Reduce<M, O> {
    map: M,
    op: O,
    block: usize,
    unit: usize,
}

/// What consecutive iterations have given, in order.
pub(crate) struct Forest<T> {
    /// The values from a block that an earlier piece began, and the position after them.
    stray: (Vec<T>, usize),
    trees: Vec<Tree<T>>,
    /// The fold of a block that is not full.
    begun: Option<T>,
}

/// The `index`th subtree of `2^height` blocks.
struct Tree<T> {
    height: u32,
    index: usize,
    value: T,
}

impl<T> Default for Forest<T> {
    fn default() -> Self {
        Forest { stray: (Vec::new(), 0), trees: Vec::new(), begun: None }
    }
}

impl<M, O> Reduce<M, O> {
    #[inline]
    pub(crate) fn new<T>(items: &impl Split, map: M, op: O) -> Self
    where
        O: Fn(T, T) -> T,
    {
        let total = items.count();
        let (block, unit) = match items.grain() {
            Some(grain) => (grain, grain),
            None if !mem::needs_drop::<T>() && size_of::<T>() <= LARGEST_PLAIN_VALUE => (PLAIN_BLOCK, 1),
            None => [(total / FEWEST_BLOCKS).clamp(1, LARGEST_BLOCK); 2].into(),
        };
        Reduce { map, op, block, unit }
    }

    fn plant<T>(&self, forest: &mut Forest<T>, mut tree: Tree<T>)
    where
        O: Fn(T, T) -> T,
    {
        while tree.index % 2 == 1
            && let Some(left) = forest.trees.pop_if(|left| left.height == tree.height)
        {
            let value = (self.op)(left.value, tree.value);
            tree = Tree { height: tree.height + 1, index: tree.index / 2, value };
        }
        forest.trees.push(tree);
    }
}

impl<Item, T, M, O> Consumer<Item> for Reduce<M, O>
where
    T: Send,
    M: Fn(Item) -> T + Send + Sync,
    O: Fn(T, T) -> T + Send + Sync,
{
    type Value = T;
    type Partial = Forest<T>;
    type Scratch = ();
    type Output = Option<T>;

    fn unit(&self) -> usize {
        self.unit
    }

    fn block(&self) -> Option<usize> {
        Some(self.block)
    }

    fn take_scratch(&self) {}

    #[inline(always)]
    fn iteration(&self, (): &mut (), item: Item) -> T {
        (self.map)(item)
    }

    #[inline(always)]
    fn absorb(&self, forest: &mut Forest<T>, positions: Range<usize>, mut values: impl Iterator<Item = T>) {
        let (index, offset) = match positions.start {
            start if start < self.block => (0, start),
            start => (start / self.block, start % self.block),
        };
        let first = if offset == 0 { values.next() } else { forest.begun.take() };
        let Some(first) = first else {
            forest.stray.0.extend(values);
            forest.stray.1 = positions.end;
            return;
        };
        let value = values.fold(first, &self.op);
        if offset + positions.len() == self.block {
            self.plant(forest, Tree { height: 0, index, value });
        } else {
            forest.begun = Some(value);
        }
    }

    fn append(&self, forest: &mut Forest<T>, later: Forest<T>) {
        let Forest { stray: (stray, end), trees, begun } = later;
        if !stray.is_empty() {
            Consumer::<Item>::absorb(self, forest, end - stray.len()..end, stray.into_iter());
        }
        trees.into_iter().for_each(|tree| self.plant(forest, tree));
        if begun.is_some() {
            forest.begun = begun;
        }
    }

    #[inline]
    fn conclude(&self, forest: Forest<T>) -> Option<T> {
        if forest.trees.is_empty() {
            return forest.begun;
        }
        let values = forest.trees.into_iter().map(|tree| tree.value).chain(forest.begun);
        values.rev().reduce(|right, left| (self.op)(left, right))
    }
}
