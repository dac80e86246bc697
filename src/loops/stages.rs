//! The stages of the loops over a space.

use super::pipeline::{Stage, Yield};
use super::space::Split;
use crate::primitives::Mutex;
use crate::primitives::explorer;
use crate::raw::{Contained, worker_index};

/// Calls a closure with each item.
pub(crate) struct Each<F>(pub(crate) F);

impl<P: Split, T, F: Fn(P::Item) -> T + Send + Sync> Stage<P> for Each<F> {
    type Item = T;
    type Scratch = ();

    const YIELD: Yield = Yield::One;

    fn take_scratch(&self) {}

    #[inline(always)]
    fn front(&self, (): &mut (), items: &mut P, count: usize) -> impl Iterator<Item = T> {
        items.take_front(count).map(&self.0)
    }
}

/// Keeps each worker's state under its index while the worker is not using it.
pub(crate) struct WithScratch<W, I, F> {
    idle: Mutex<Vec<(Option<usize>, Contained<W>)>>,
    init: I,
    body: F,
}

impl<W, I, F> WithScratch<W, I, F> {
    pub(crate) fn new(init: I, body: F) -> Self {
        WithScratch { idle: Mutex::default(), init, body }
    }

    pub(crate) fn into_states(self) -> Vec<W> {
        std::mem::take(&mut *self.idle.lock()).into_iter().map(|(_, state)| state.into_inner()).collect()
    }
}

impl<P: Split, W, I, F> Stage<P> for WithScratch<W, I, F>
where
    W: Send,
    I: Fn() -> W + Send + Sync,
    F: Fn(&mut W, P::Item) + Send + Sync,
{
    type Item = ();
    type Scratch = W;

    const YIELD: Yield = Yield::One;

    fn take_scratch(&self) -> W {
        // An explorer has no workers to tell apart. It lets one runner take several pieces instead.
        if explorer::is_exploring() {
            return (self.init)();
        }
        let me = worker_index();
        let mut idle = self.idle.lock();
        let own = idle.iter().position(|(worker, _)| *worker == me).map(|index| idle.swap_remove(index).1);
        drop(idle);
        own.map_or_else(&self.init, Contained::into_inner)
    }

    fn put_scratch(&self, state: W) {
        self.idle.lock().push((worker_index(), Contained::new(state)));
    }

    #[inline(always)]
    fn front(&self, state: &mut W, items: &mut P, count: usize) -> impl Iterator<Item = ()> {
        items.take_front(count).map(move |item| (self.body)(state, item))
    }
}
