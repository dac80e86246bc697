//! What the loops with plain bodies do with their iterations, apart from how they are split.

use crate::primitives::Mutex;
use crate::tasks::worker_index;
use std::ops::Range;

pub(crate) trait Consumer<Item>: Send + Sync {
    /// What one iteration gives.
    type Value;
    /// What consecutive iterations have given.
    type Partial: Default + Send;
    /// What a worker holds while it runs iterations. It is put down before every suspension.
    type Scratch;
    /// What the whole loop gives.
    type Output;

    /// Without a grain, the loop splits only at multiples of this.
    fn unit(&self) -> usize {
        1
    }

    /// If set, `absorb` is never given a range that crosses a multiple of this, and the loop prefers to split there.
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

    fn conclude(&self, whole: Self::Partial) -> Self::Output;
}

pub(crate) struct ForEach<F>(pub(crate) F);

impl<Item, F: Fn(Item) + Send + Sync> Consumer<Item> for ForEach<F> {
    type Value = ();
    type Partial = ();
    type Scratch = ();
    type Output = ();

    fn take_scratch(&self) {}

    #[inline(always)]
    fn iteration(&self, (): &mut (), item: Item) {
        self.0(item);
    }

    fn conclude(&self, (): ()) {}
}

/// Keeps each worker's state under its index while the worker is not using it.
pub(crate) struct WithScratch<S, I, F> {
    idle: Mutex<Vec<(Option<usize>, S)>>,
    init: I,
    body: F,
}

impl<S, I, F> WithScratch<S, I, F> {
    pub(crate) fn new(init: I, body: F) -> Self {
        WithScratch { idle: Mutex::default(), init, body }
    }
}

impl<Item, S, I, F> Consumer<Item> for WithScratch<S, I, F>
where
    S: Send,
    I: Fn() -> S + Send + Sync,
    F: Fn(&mut S, Item) + Send + Sync,
{
    type Value = ();
    type Partial = ();
    type Scratch = S;
    type Output = Vec<S>;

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

    fn conclude(&self, (): ()) -> Vec<S> {
        let idle = std::mem::take(&mut *self.idle.lock());
        idle.into_iter().map(|(_, state)| state).collect()
    }
}

pub(crate) struct Map<F>(pub(crate) F);

/// Values in order, in as many runs as there were pieces, so that each is moved only once more.
pub(crate) struct Runs<T>(Vec<Vec<T>>);

impl<T> Default for Runs<T> {
    fn default() -> Self {
        Runs(Vec::new())
    }
}

impl<Item, T: Send, F: Fn(Item) -> T + Send + Sync> Consumer<Item> for Map<F> {
    type Value = T;
    type Partial = Runs<T>;
    type Scratch = ();
    type Output = Vec<T>;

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

    fn conclude(&self, Runs(runs): Runs<T>) -> Vec<T> {
        let total: usize = runs.iter().map(Vec::len).sum();
        let mut runs = runs.into_iter();
        let mut all = runs.next().unwrap_or_default();
        all.reserve_exact(total - all.len());
        runs.for_each(|mut run| all.append(&mut run));
        all
    }
}
