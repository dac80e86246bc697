//! The one place where a loop's body is called. However a loop was split, each iteration passes through here.

use super::Site;
use super::consumer::Consumer;
use super::space::Split;
use crate::raw::Start;
use crate::raw::observe::{Logical, Within};

/// Runs the first `count` of `items`, which lie from position `at` of the loop on, and adds them to `partial`.
#[inline(always)]
pub(super) fn run<P: Split, C: Consumer<P::Item>>(
    site: Site,
    consumer: &C,
    scratch: &mut C::Scratch,
    partial: &mut C::Partial,
    items: &mut P,
    at: usize,
    count: usize,
) {
    if Logical::is_wanted() {
        return run_observed(site, consumer, scratch, partial, items, at, count);
    }
    let values = items.take_front(count).map(|item| consumer.iteration(scratch, item));
    consumer.absorb(partial, at..at + count, values);
}

/// Like `run`, with each iteration a logical task.
#[inline(never)]
fn run_observed<P: Split, C: Consumer<P::Item>>(
    site: Site,
    consumer: &C,
    scratch: &mut C::Scratch,
    partial: &mut C::Partial,
    items: &mut P,
    at: usize,
    count: usize,
) {
    let iteration = |item| Logical::run(Start::Iteration, site, || consumer.iteration(scratch, item));
    consumer.absorb(partial, at..at + count, items.take_front(count).map(iteration));
}

/// Runs all of `items`, one after another.
pub(super) async fn run_async<P: Split, R: Future<Output = ()>>(
    site: Site,
    body: &(impl Fn(P::Item) -> R + Sync),
    mut items: P,
) {
    while items.count() > 0 {
        let start = |item| Within::new(Logical::start(Start::Iteration, site), || body(item));
        let Some(iteration) = items.take_front(1).next().map(start) else { return };
        iteration.await;
        if items.count() > 0 && super::splitter::must_suspend(usize::MAX) {
            super::drive::give_way().await;
        }
    }
}
