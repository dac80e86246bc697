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
mod seed;
mod verdict;

pub use clock::{Elapsed, elapsed, sleep, timeout};
pub use interrupt::cancel_anywhere;

use crate::primitives::explorer;
use seed::Seed;
use std::sync::Arc;
use verdict::Judge;

/// The default of `SERRANO_MAX_STEPS`.
const MOST_STEPS: u64 = 5_000_000;

/// Tasks run on it one at a time, but the closures of `sync` calls nest.
const STACK: usize = 16 << 20;

/// Runs `program` under a finish `runs` times, each with a schedule of its own, on one thread.
///
/// The schedule may switch tasks at every await of this crate's, and wherever any future returns `Pending`. Half the
/// schedules are random walks, and half are PCT's, which finds faults that need one task to be held up for long. They
/// are the same ones each time.
///
/// If `SERRANO_SEED` is set, it runs that one schedule instead.
///
/// # Panics
/// At the first run that would panic on a pool, in which every task waits, or that takes more than `SERRANO_MAX_STEPS`
/// steps. The message has the schedule, made as plain as it can be, and its seed. Also if `runs` is 0.
#[track_caller]
pub fn explore<F>(runs: usize, program: impl Fn() -> F + Send + Sync + 'static)
where
    F: Future<Output = ()> + Send + 'static,
{
    assert!(runs > 0, "`explore` with 0 runs would test nothing; give it at least 1");
    if let Some(seed) = number_in("SERRANO_SEED") {
        return replay(seed, program);
    }
    let (judge, program) = (Judge::new(most_steps()), Arc::new(program));
    let program = move || {
        let program = program.clone();
        async move { program().await }
    };
    let search = move || {
        let mut longest = 0;
        for run in 0..runs {
            match judge.run(Seed::of_run(run, longest), program()) {
                Ok(((), steps)) => longest = longest.max(steps),
                Err(failure) => return Err((run + 1, judge.shorten(failure, program).to_string())),
            }
        }
        Ok(())
    };
    if let Err((run, failure)) = on_own_thread(search) {
        panic!("serrano::testing::explore failed in run {run} of {runs}: {failure}");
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
    let judge = Judge::new(most_steps());
    let run =
        move || judge.run(Seed(seed), async move { program().await }).map_err(|failure| failure.to_string());
    match on_own_thread(run) {
        Ok((value, _)) => value,
        Err(failure) => panic!("serrano::testing failed: {failure}"),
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
    explore(runs, move || async move {
        let code = test(crate::Cx::EVERYWHERE).await.report();
        assert!(code == ExitCode::SUCCESS, "the test returned a failure");
    });
}

#[track_caller]
fn number_in(variable: &str) -> Option<u64> {
    let value = std::env::var_os(variable).filter(|value| !value.is_empty())?;
    let number = value.to_str().and_then(|text| text.trim().parse().ok());
    assert!(number.is_some(), "{variable} is {value:?}; set it to a whole number, or unset it");
    number
}

#[track_caller]
fn most_steps() -> u64 {
    number_in("SERRANO_MAX_STEPS").unwrap_or(MOST_STEPS)
}

/// The caller may be a worker or be inside another executor, whose thread-locals must not reach the program.
#[track_caller]
fn on_own_thread<R: Send + 'static>(code: impl FnOnce() -> R + Send + 'static) -> R {
    explorer::refuse("a seeded run", "put it in a test of its own");
    let name = std::thread::current().name().unwrap_or("serrano-testing").to_owned();
    let start = || std::thread::Builder::new().name(name).stack_size(STACK).spawn(code);
    let thread =
        crate::primitives::affinity::unpinned(start).expect("could not start the thread for a seeded run");
    thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload))
}
