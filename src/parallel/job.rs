//! What the loops with plain bodies do with their iterations, apart from how they are split.

use crate::primitives::Mutex;
use crate::worker_index;
use std::ops::Range;

pub(super) trait Job<Item>: Send + Sync {
    /// What one iteration gives.
    type Value;
    /// What consecutive iterations have given.
    type Partial: Default + Send;
    /// What a worker holds while it runs iterations. It is put down before every suspension.
    type Scratch;

    /// If set, the loop splits only at multiples of this, and `absorb` is never given a range that crosses one.
    fn block(&self) -> Option<usize> {
        None
    }

    fn take_scratch(&self) -> Self::Scratch;

    fn put_scratch(&self, _: Self::Scratch) {}

    fn iteration(&self, scratch: &mut Self::Scratch, item: Item) -> Self::Value;

    /// Consumes the `values` of the iterations at `positions`, which directly follow those in `partial`.
    #[inline(always)]
    fn absorb(
        &self,
        _: &mut Self::Partial,
        _positions: Range<usize>,
        values: impl Iterator<Item = Self::Value>,
    ) {
        values.for_each(drop);
    }

    /// Adds `later`, which directly follows `partial`.
    fn append(&self, _partial: &mut Self::Partial, _later: Self::Partial) {}
}

pub(super) struct ForEach<F>(pub(super) F);

impl<Item, F: Fn(Item) + Send + Sync> Job<Item> for ForEach<F> {
    type Value = ();
    type Partial = ();
    type Scratch = ();

    fn take_scratch(&self) {}

    #[inline(always)]
    fn iteration(&self, (): &mut (), item: Item) {
        self.0(item);
    }
}

/// Keeps each worker's state under its index while the worker is not using it.
pub(super) struct WithScratch<S, I, F> {
    idle: Mutex<Vec<(Option<usize>, S)>>,
    init: I,
    body: F,
}

impl<S, I, F> WithScratch<S, I, F> {
    pub(super) fn new(init: I, body: F) -> Self {
        WithScratch { idle: Mutex::default(), init, body }
    }

    pub(super) fn take_states(&self) -> Vec<S> {
        let idle = std::mem::take(&mut *self.idle.lock());
        idle.into_iter().map(|(_, state)| state).collect()
    }
}

impl<Item, S, I, F> Job<Item> for WithScratch<S, I, F>
where
    S: Send,
    I: Fn() -> S + Send + Sync,
    F: Fn(&mut S, Item) + Send + Sync,
{
    type Value = ();
    type Partial = ();
    type Scratch = S;

    fn take_scratch(&self) -> S {
        let me = worker_index();
        let mut idle = self.idle.lock();
        let own = idle.iter().position(|(worker, _)| *worker == me).map(|index| idle.swap_remove(index).1);
        drop(idle);
        own.unwrap_or_else(&self.init)
    }

    fn put_scratch(&self, state: S) {
        self.idle.lock().push((worker_index(), state));
    }

    #[inline(always)]
    fn iteration(&self, state: &mut S, item: Item) {
        (self.body)(state, item);
    }
}

pub(super) struct Map<F>(pub(super) F);

/// Values in order, in as many runs as there were pieces, so that each is moved only once more.
pub(super) struct Runs<T>(Vec<Vec<T>>);

impl<T> Default for Runs<T> {
    fn default() -> Self {
        Runs(Vec::new())
    }
}

impl<T> Runs<T> {
    pub(super) fn into_vec(self) -> Vec<T> {
        let total: usize = self.0.iter().map(Vec::len).sum();
        let mut runs = self.0.into_iter();
        let mut all = runs.next().unwrap_or_default();
        all.reserve_exact(total - all.len());
        runs.for_each(|mut run| all.append(&mut run));
        all
    }
}

impl<Item, T: Send, F: Fn(Item) -> T + Send + Sync> Job<Item> for Map<F> {
    type Value = T;
    type Partial = Runs<T>;
    type Scratch = ();

    fn take_scratch(&self) {}

    #[inline(always)]
    fn iteration(&self, (): &mut (), item: Item) -> T {
        self.0(item)
    }

    #[inline(always)]
    fn absorb(&self, runs: &mut Runs<T>, _: Range<usize>, values: impl Iterator<Item = T>) {
        match runs.0.last_mut() {
            Some(run) => run.extend(values),
            None => runs.0.push(values.collect()),
        }
    }

    fn append(&self, runs: &mut Runs<T>, mut later: Runs<T>) {
        runs.0.append(&mut later.0);
    }
}

/// Folds each block from left to right, and combines the blocks as the leaves of a binary tree whose subtrees
/// start at multiples of their size. Neither depends on where the loop was split.
pub(super) struct Reduce<M, O> {
    map: M,
    op: O,
    block: usize,
    total: usize,
}

/// Without a grain, a loop has at least this many blocks if it has as many iterations.
const FEWEST_BLOCKS: usize = 64;
const LARGEST_BLOCK: usize = 1024;

/// The complete subtrees of a run of blocks, in order, and the fold of a block that has been begun.
pub(super) struct Forest<T> {
    trees: Vec<Tree<T>>,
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
        Forest { trees: Vec::new(), begun: None }
    }
}

impl<M, O> Reduce<M, O> {
    pub(super) fn new(items: &impl super::space::Split, map: M, op: O) -> Self {
        let total = items.count();
        let block = items.grain().unwrap_or((total / FEWEST_BLOCKS).clamp(1, LARGEST_BLOCK));
        Reduce { map, op, block, total }
    }

    #[inline(always)]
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

    /// For the forest of the whole loop.
    pub(super) fn conclude<T>(&self, forest: Forest<T>) -> Option<T>
    where
        O: Fn(T, T) -> T,
    {
        forest.trees.into_iter().map(|tree| tree.value).rev().reduce(|right, left| (self.op)(left, right))
    }
}

impl<Item, T, M, O> Job<Item> for Reduce<M, O>
where
    T: Send,
    M: Fn(Item) -> T + Send + Sync,
    O: Fn(T, T) -> T + Send + Sync,
{
    type Value = T;
    type Partial = Forest<T>;
    type Scratch = ();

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
        let Some(first) = forest.begun.take().or_else(|| values.next()) else { return };
        let value = values.fold(first, &self.op);
        let index = positions.start / self.block;
        if positions.end - index * self.block == self.block || positions.end == self.total {
            self.plant(forest, Tree { height: 0, index, value });
        } else {
            forest.begun = Some(value);
        }
    }

    fn append(&self, forest: &mut Forest<T>, later: Forest<T>) {
        later.trees.into_iter().for_each(|tree| self.plant(forest, tree));
    }
}
