//! Loops that hold their thread: the same pieces as those of a task, carried out with the join of closures.

use super::in_pool;
use super::join;
use crate::loops::consumer::{Consumer, ForEach, Map, WithScratch};
use crate::loops::reduce::Reduce;
use crate::loops::space::{Space, Split, open};
use crate::loops::splitter::{Caller, Loop, Next, Piece};
use crate::primitives::Mutex;
use crate::raw::observe::{as_finish, may_be_observed};
use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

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
    run(open(space), ForEach(body), &AtomicBool::new(false));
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
    let first = FirstError::new();
    run(open(space), ForEach(|item| _ = first.attempt(|| body(item))), &first.has_failed);
    first.take()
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
    run(open(space), WithScratch::new(init, body), &AtomicBool::new(false))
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
    run(open(space), Map(body), &AtomicBool::new(false))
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
    let first = FirstError::new();
    let values = run(open(space), Map(|item| first.attempt(|| body(item))), &first.has_failed);
    first.take().map(|()| values.into_iter().flatten().collect())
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
    let items = open(space);
    let consumer = Reduce::new(&items, map, op);
    run(items, consumer, &AtomicBool::new(false))
}

/// Once `has_failed` is set, by the body or by a panic, the result lacks some iterations.
#[inline]
#[track_caller]
fn run<P: Split, C: Consumer<P::Item>>(mut items: P, consumer: C, has_failed: &AtomicBool) -> C::Output {
    let work = &Loop::new(Location::caller(), &items, consumer);
    let whole = || {
        in_pool(move || {
            if work.is_sprint() {
                work.sprint(&mut items, Caller::Thread(has_failed))
            } else {
                start(work, Piece::whole(items), has_failed)
            }
        })
    };
    // Observers need a finish for the iterations to belong to.
    work.consumer.conclude(if may_be_observed() { as_finish(whole) } else { whole() })
}

fn start<P: Split, C: Consumer<P::Item>>(
    work: &Loop<C>,
    mut first: Piece<P, C::Partial>,
    has_failed: &AtomicBool,
) -> C::Partial {
    let run = |piece| run_piece(work, piece, has_failed);
    let Some((rest, probe)) = work.probe(&mut first) else { return run(first) };
    match join(|| run(first), || if work.was_quick(probe) { Err(rest) } else { Ok(run(rest)) }) {
        (partial, Ok(later)) => append(work, partial, later, has_failed),
        (partial, Err(rest)) => run(rest.taking_over(partial)),
    }
}

fn run_piece<P: Split, C: Consumer<P::Item>>(
    work: &Loop<C>,
    mut piece: Piece<P, C::Partial>,
    has_failed: &AtomicBool,
) -> C::Partial {
    struct FailOnUnwind<'a>(&'a AtomicBool);
    impl Drop for FailOnUnwind<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let guard = FailOnUnwind(has_failed);
    let partial = match work.advance(&mut piece, Caller::Thread(has_failed)) {
        Next::Done | Next::Stop => piece.partial,
        Next::Offer(later) => {
            let (partial, later) =
                join(|| run_piece(work, piece, has_failed), || run_piece(work, later, has_failed));
            append(work, partial, later, has_failed)
        }
    };
    std::mem::forget(guard);
    partial
}

/// After a failure there may be a gap between the two.
fn append<Item, C: Consumer<Item>>(
    work: &Loop<C>,
    mut partial: C::Partial,
    later: C::Partial,
    has_failed: &AtomicBool,
) -> C::Partial {
    if !has_failed.load(Relaxed) {
        work.consumer.append(&mut partial, later);
    }
    partial
}

struct FirstError<E> {
    has_failed: AtomicBool,
    error: Mutex<Option<E>>,
}

impl<E> FirstError<E> {
    fn new() -> Self {
        FirstError { has_failed: AtomicBool::new(false), error: Mutex::new(None) }
    }

    /// Calls `iteration`, unless an earlier one has failed.
    #[inline(always)]
    fn attempt<T>(&self, iteration: impl FnOnce() -> Result<T, E>) -> Option<T> {
        if self.has_failed.load(Relaxed) {
            return None;
        }
        let keep_if_first = |error| {
            if !self.has_failed.swap(true, Relaxed) {
                *self.error.lock() = Some(error);
            }
        };
        iteration().map_err(keep_if_first).ok()
    }

    fn take(&self) -> Result<(), E> {
        self.error.lock().take().map_or(Ok(()), Err)
    }
}
