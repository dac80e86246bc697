//! Loops that hold their thread.

use crate::loops::early_exit::{UntilError, Wanted};
use crate::loops::engine::Solo;
use crate::loops::pipeline::{Sink, Stage};
use crate::loops::reduce::Reduce;
use crate::loops::sinks::{Collect, Discard};
use crate::loops::space::{Space, open};
use crate::loops::stages::{Each, WithScratch};
use std::panic::Location;

/// Runs `body` for each iteration of a [`Space`], in parallel, and returns once all have run.
///
/// Iterations run in chunks that adapt to their cost and to idle workers, so one must not block until another has
/// run. [`grain`](crate::space::grain) sets the chunks.
///
/// ```
/// let (mut numbers, factor) = (vec![1, 2, 3], 10);
/// serrano::sync::forall(&mut numbers, |n| *n *= factor);
/// assert_eq!(numbers, [10, 20, 30]);
/// ```
///
/// # Panics
/// A panic in an iteration stops the loop early, and is raised once the iterations that were running have ended.
#[doc(alias = "par_iter", alias = "for_each", alias = "parallel_for")]
#[track_caller]
pub fn forall<S: Space>(space: S, body: impl Fn(S::Item) + Send + Sync) {
    run(space, Each(body), Discard);
}

/// A [`forall`] whose body can fail. The first error to happen stops the loop early, and is returned.
///
/// ```
/// let checked = serrano::sync::try_forall(&[2, 4, 5], |&n| if n % 2 == 0 { Ok(()) } else { Err(n) });
/// assert_eq!(checked, Err(5));
/// ```
///
/// # Panics
/// As for [`forall`]. An error hides no panic.
#[track_caller]
pub fn try_forall<S: Space, E: Send>(
    space: S,
    body: impl Fn(S::Item) -> Result<(), E> + Send + Sync,
) -> Result<(), E> {
    run(space, Each(body), UntilError::new(Wanted::Soonest, Discard)).1
}

/// A [`forall`] with scratch state. Each worker that takes part calls `init` once, and the loop returns the states,
/// in no particular order.
///
/// ```
/// let evens = serrano::sync::forall_with(0..100, || 0, |count, n| *count += 1 - n % 2);
/// assert_eq!(evens.iter().sum::<i32>(), 50);
/// ```
///
/// # Panics
/// As for [`forall`].
#[track_caller]
pub fn forall_with<S: Space, W: Send>(
    space: S,
    init: impl Fn() -> W + Send + Sync,
    body: impl Fn(&mut W, S::Item) + Send + Sync,
) -> Vec<W> {
    run(space, WithScratch::new(init, body), Discard).0.into_states()
}

/// A [`forall`] that returns the values of its body, in the order of the space.
///
/// ```
/// assert_eq!(serrano::sync::map(&["async", "finish"], |word| word.len()), [5, 6]);
/// ```
///
/// # Panics
/// As for [`forall`].
#[track_caller]
pub fn map<S: Space, T: Send>(space: S, body: impl Fn(S::Item) -> T + Send + Sync) -> Vec<T> {
    run(space, Each(body), Collect::default()).1
}

/// A [`map`] whose body can fail. The first error to happen stops the loop early, and is returned.
///
/// ```
/// assert!(serrano::sync::try_map(&["1", "two"], |text| text.parse::<u32>()).is_err());
/// ```
///
/// # Panics
/// As for [`forall`]. An error hides no panic.
#[track_caller]
pub fn try_map<S: Space, T: Send, E: Send>(
    space: S,
    body: impl Fn(S::Item) -> Result<T, E> + Send + Sync,
) -> Result<Vec<T>, E> {
    run(space, Each(body), UntilError::new(Wanted::Soonest, Collect::default())).1
}

/// Combines the values of `map` with `op`, which must be associative. An empty space gives `None`.
///
/// The values are grouped as by [`Cx::map_reduce`](crate::Cx::map_reduce), so a floating-point sum has the same
/// bits on any number of workers.
///
/// ```
/// let (x, y) = ([1.0, 2.0], [3.0, 4.0]);
/// let dot = serrano::sync::map_reduce(serrano::space::zip(&x, &y), |(x, y)| x * y, |a, b| a + b);
/// assert_eq!(dot, Some(11.0));
/// ```
///
/// # Panics
/// As for [`forall`].
#[track_caller]
pub fn map_reduce<S: Space, T: Send>(
    space: S,
    map: impl Fn(S::Item) -> T + Send + Sync,
    op: impl Fn(T, T) -> T + Send + Sync,
) -> Option<T> {
    run(space, Each(map), Reduce::new(op)).1
}

#[inline(always)]
#[track_caller]
fn run<S: Space, G: Stage<S::Split>, K: Sink<G::Item>>(space: S, stage: G, sink: K) -> (G, K::Output) {
    Solo::new(Location::caller(), open(space), stage, sink).hold()
}
