//! Tests of cancel safety.

use super::clock::in_a_run;
use super::state::with_state;
use std::future::poll_fn;
use std::panic::Location;
use std::pin::pin;
use std::task::Poll;

/// Gives the turn its own count back, also if the marked future panics.
struct Outer(Option<u64>);

impl Drop for Outer {
    fn drop(&mut self) {
        with_state(|state| state.turn.awaits_left = self.0);
    }
}

/// Awaits `future`, but drops it at one of its awaits and gives `None`, as a timeout or a `select` might. The seed
/// chooses which await, and in some runs none.
///
/// This finds that a transfer is not cancel-safe:
///
/// ```should_panic
/// use serrano::Isolated;
/// use serrano::testing::{cancel_anywhere, explore};
///
/// explore(100, || async {
///     let (from, to) = (Isolated::new(100), Isolated::new(0));
///     cancel_anywhere(async {
///         from.with(|balance| *balance -= 30).await;
///         to.with(|balance| *balance += 30).await;
///     })
///     .await;
///     assert_eq!(from.into_inner() + to.into_inner(), 100);
/// });
/// ```
///
/// # Cancel safety
/// Dropping it drops `future`.
///
/// # Panics
/// Outside [`explore`](super::explore) and [`replay`](super::replay).
#[track_caller]
pub fn cancel_anywhere<F: Future>(future: F) -> impl Future<Output = Option<F::Output>> {
    let site = Location::caller();
    let mut left = in_a_run("cancel_anywhere", |state| {
        state.marked += 1;
        state.seed.awaits_before_interruption(state.marked)
    });
    async move {
        let mut future = pin!(future);
        poll_fn(|cx| {
            // The scheduler counts the checkpoints that do not suspend, and makes the last one do so.
            let outer = Outer(with_state(|state| state.turn.awaits_left.replace(left)).flatten());
            let polled = future.as_mut().poll(cx);
            left = with_state(|state| state.turn.awaits_left).flatten().unwrap_or(left);
            drop(outer);
            if polled.is_pending() && left == 0 {
                with_state(|state| state.story.drop_marked(state.turn.task, site));
                return Poll::Ready(None);
            }
            left = left.saturating_sub(1);
            polled.map(Some)
        })
        .await
    }
}
