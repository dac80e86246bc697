//! The virtual clock.

use super::state::{State, with_state};
use crate::primitives::explorer::{self, Line, Step};
use crate::raw::Checkpoint;
use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Poll, Waker};
use std::time::Duration;

/// When it is due, and a number of its own.
type Key = (Duration, u64);

#[derive(Default)]
pub(super) struct Clock {
    now: Duration,
    timers: BTreeMap<Key, Waker>,
    made: u64,
}

impl Clock {
    pub(super) fn has_timers(&self) -> bool {
        !self.timers.is_empty()
    }

    /// Moves on to the earliest timer, and takes all that are then due.
    pub(super) fn jump(&mut self) -> Vec<Waker> {
        let Some((&(due, _), _)) = self.timers.first_key_value() else { return Vec::new() };
        self.now = due;
        let later = self.timers.split_off(&(due, u64::MAX));
        std::mem::replace(&mut self.timers, later).into_values().collect()
    }
}

#[track_caller]
pub(super) fn in_a_run<R>(call: &str, user: impl FnOnce(&mut State) -> R) -> R {
    match with_state(user) {
        Some(result) => result,
        None => panic!("`testing::{call}` was called outside a seeded run; call it under `testing::explore`"),
    }
}

struct Timer(Key, Line);

impl Timer {
    #[track_caller]
    fn new(call: &str, duration: Duration) -> Timer {
        let key = in_a_run(call, |State { clock, .. }| {
            clock.made += 1;
            (clock.now.saturating_add(duration), clock.made)
        });
        Timer(key, Line::of_caller())
    }

    fn poll(&self, waker: &Waker) -> Poll<()> {
        if elapsed() >= self.0.0 {
            return Poll::Ready(());
        }
        let waker = waker.clone();
        drop(with_state(|state| state.clock.timers.insert(self.0, waker)));
        Poll::Pending
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        drop(with_state(|state| state.clock.timers.remove(&self.0)));
    }
}

/// The time on the virtual clock, which starts at zero in each run.
///
/// It stands still while any task can get on. When none can, it jumps to the end of the next [`sleep`] or [`timeout`].
///
/// # Panics
/// Outside [`explore`](super::explore) and [`replay`](super::replay).
#[track_caller]
pub fn elapsed() -> Duration {
    in_a_run("elapsed", |state| state.clock.now)
}

/// Waits until the [virtual clock](elapsed) is `duration` past this call. That takes no real time.
///
/// ```
/// use serrano::testing::{elapsed, explore, sleep};
/// use std::time::Duration;
///
/// explore(10, || async {
///     let hour = Duration::from_secs(3600);
///     serrano::join(sleep(hour), sleep(2 * hour)).await;
///     assert_eq!(elapsed(), 2 * hour);
/// });
/// ```
///
/// # Cancel safety
/// Dropping it loses nothing.
///
/// # Panics
/// Outside [`explore`](super::explore) and [`replay`](super::replay).
#[track_caller]
pub fn sleep(duration: Duration) -> impl Future<Output = ()> + Send + Sync {
    let timer = Timer::new("sleep", duration);
    async move {
        timer.1.tell();
        Checkpoint::default().await;
        poll_fn(|cx| {
            let polled = timer.poll(cx.waker());
            if polled.is_pending() {
                timer.1.tell();
                explorer::tell(Step::Wait("the clock"));
            }
            polled
        })
        .await;
    }
}

/// Awaits `future`, unless the [virtual clock](elapsed) gets `duration` past this call first.
///
/// ```
/// use serrano::testing::{explore, timeout};
/// use std::time::Duration;
///
/// explore(10, || async {
///     let (_unkept, never) = serrano::promise::<u32>();
///     assert!(timeout(Duration::from_secs(30), never.get()).await.is_err());
/// });
/// ```
///
/// # Errors
/// The time ran out, and `future` has been dropped.
///
/// # Cancel safety
/// Dropping it drops `future`.
///
/// # Panics
/// Outside [`explore`](super::explore) and [`replay`](super::replay).
#[track_caller]
pub fn timeout<F: Future>(duration: Duration, future: F) -> impl Future<Output = Result<F::Output, Elapsed>> {
    let timer = Timer::new("timeout", duration);
    async move {
        let mut future = pin!(future);
        poll_fn(|cx| match future.as_mut().poll(cx) {
            Poll::Ready(value) => Poll::Ready(Ok(value)),
            Poll::Pending => timer.poll(cx.waker()).map(|()| {
                with_state(|state| state.story.does(state.turn.task, "times out", None));
                Err(Elapsed)
            }),
        })
        .await
    }
}

/// The error of a [`timeout`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Elapsed;

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the time ran out")
    }
}

impl std::error::Error for Elapsed {}
