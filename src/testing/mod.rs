//! Seeded schedules: runs an unchanged program in many orders, and repeats any of them exactly.
//!
//! [`explore`] needs no special build and no special types, and takes programs of any size. This test fails, since
//! both tasks can read before either writes:
//!
//! ```should_panic
//! use serrano::Isolated;
//! use std::sync::Arc;
//!
//! serrano::testing::explore(100, || async {
//!     let count = Arc::new(Isolated::new(0));
//!     let add_one = |count: Arc<Isolated<u32>>| async move {
//!         let seen = count.read(|count| *count).await;
//!         count.with(|count| *count = seen + 1).await;
//!     };
//!     serrano::join(add_one(count.clone()), add_one(count.clone())).await;
//!     assert_eq!(count.read(|count| *count).await, 2);
//! });
//! ```
//!
//! It switches tasks only at awaits, and sees no weak memory. The [manual](crate::manual::model_checking) says when to
//! use `serrano::model` instead.

mod clock;
mod interrupt;
mod ready;
mod run;
mod search;
mod seed;
mod state;
mod verdict;

pub use clock::{Elapsed, elapsed, sleep, timeout};
pub use interrupt::cancel_anywhere;

use search::Thread;

/// Runs `program` under a finish `runs` times, each with a schedule of its own, on one thread.
///
/// The schedule may switch tasks at every await of this crate's, and wherever any future returns `Pending`. A quarter of
/// the schedules are random walks. The rest are PCT's, which finds faults that need one task to be held up for long, or
/// a switch at one exact await. They are the same ones each time.
///
/// If `SERRANO_SEED` is set, it runs that one schedule instead.
///
/// # Panics
/// At the first run that would panic on a pool, in which every task waits, or that takes more than `SERRANO_MAX_STEPS`
/// steps. The message has the schedule, made plainer if it is long, and its seed. Also if `runs` is 0.
#[track_caller]
pub fn explore<F>(runs: usize, program: impl Fn() -> F + Send + Sync + 'static)
where
    F: Future<Output = ()> + Send + 'static,
{
    if let Err(report) = search::explore(runs, program, Thread::CallersIfFree) {
        panic!("{report}");
    }
}

/// Runs `program` under the schedule that `seed` stands for, and gives its value.
///
/// Any number is a seed. It gives the same schedule for as long as the program and the version of this crate are the
/// same.
///
/// ```
/// let first = || async { serrano::wait_any([serrano::future(async {}), serrano::future(async {})]).await };
/// let winners: Vec<usize> = (0..20).map(|seed| serrano::testing::replay(seed, first)).collect();
/// assert!(winners.contains(&0) && winners.contains(&1));
/// assert_eq!(serrano::testing::replay(7, first), winners[7]);
/// ```
///
/// # Panics
/// As [`explore`] does.
#[track_caller]
pub fn replay<F>(seed: u64, program: impl FnOnce() -> F + Send + 'static) -> F::Output
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    match search::replay(seed, program) {
        Ok(value) => value,
        Err(report) => panic!("{report}"),
    }
}

/// What `#[serrano::test(explore = N)]` calls.
#[doc(hidden)]
#[track_caller]
pub fn __explore_test<F>(runs: usize, test: fn(crate::Cx<'static>) -> F)
where
    F: Future<Output: std::process::Termination> + Send + 'static,
{
    use std::process::{ExitCode, Termination};
    let program = move || async move {
        let code = test(crate::Cx::EVERYWHERE).await.report();
        assert!(code == ExitCode::SUCCESS, "the test returned a failure");
    };
    // Without `explore` the test would have a worker's stack, which is larger than the harness's.
    if let Err(report) = search::explore(runs, program, Thread::Own) {
        panic!("{report}");
    }
}
