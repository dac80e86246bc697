//! The runs of one call, and the thread that makes them.
//!
//! The caller may be inside another executor, whose thread-locals must not decide a run. Tokio's locks, for one, stop
//! answering once the running task of tokio's has used up its budget. But starting a thread takes longer than finding
//! most faults. So a search begins on the caller's thread, and moves to its own before it believes a failure that such
//! a lock could explain. That lock either leaves the waker with the other executor, or wakes it at once and so spins.

use super::seed::Seed;
use super::verdict::Judge;
use crate::primitives::{affinity, explorer};
use crate::raw;
use std::sync::Arc;

/// The default of `SERRANO_MAX_STEPS`.
const MOST_STEPS: u64 = 5_000_000;

/// Tasks run on it one at a time, but the closures of `sync` calls nest.
const STACK: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Thread {
    CallersIfFree,
    Own,
}

struct Search<P> {
    program: Arc<P>,
    judge: Judge,
    runs: usize,
    passed: usize,
    /// The most steps that any of those took.
    longest: u64,
}

#[track_caller]
pub(super) fn explore<P, F>(runs: usize, program: P, thread: Thread) -> Result<(), String>
where
    P: Fn() -> F + Send + Sync + 'static,
    F: Future<Output = ()> + Send + 'static,
{
    assert!(runs > 0, "`explore` with 0 runs would test nothing; give it at least 1");
    if let Some(seed) = number_in("SERRANO_SEED") {
        return replay(seed, program);
    }
    let search = Search { program: Arc::new(program), judge: judge(), runs, passed: 0, longest: 0 };
    let is_in_a_task = raw::is_worker() || raw::place_count().is_some() || raw::HookSet::current().is_some();
    if thread == Thread::Own || is_in_a_task {
        on_own_thread(|| search.go_on(Thread::Own))
    } else {
        search.go_on(thread)
    }
}

#[track_caller]
pub(super) fn replay<F>(seed: u64, program: impl FnOnce() -> F + Send + 'static) -> Result<F::Output, String>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    let judge = judge();
    on_own_thread(move || match judge.run(Seed(seed), async move { program().await }) {
        Ok((value, _)) => Ok(value),
        Err(failure) => Err(format!("serrano::testing failed: {failure}")),
    })
}

impl<P, F> Search<P>
where
    P: Fn() -> F + Send + Sync + 'static,
    F: Future<Output = ()> + Send + 'static,
{
    fn go_on(mut self, thread: Thread) -> Result<(), String> {
        let shared = self.program.clone();
        let program = || {
            let program = shared.clone();
            async move { program().await }
        };
        while self.passed < self.runs {
            match self.judge.run(Seed::of_run(self.passed, self.longest), program()) {
                Ok(((), steps)) => (self.passed, self.longest) = (self.passed + 1, self.longest.max(steps)),
                Err(failure) if failure.has_stalled && thread != Thread::Own => {
                    return on_own_thread(|| self.go_on(Thread::Own));
                }
                Err(failure) => {
                    let (run, runs, failure) =
                        (self.passed + 1, self.runs, self.judge.shorten(failure, program));
                    return Err(format!(
                        "serrano::testing::explore failed in run {run} of {runs}: {failure}"
                    ));
                }
            }
        }
        Ok(())
    }
}

#[track_caller]
fn judge() -> Judge {
    explorer::refuse("a seeded run", "put it in a test of its own");
    Judge::new(number_in("SERRANO_MAX_STEPS").unwrap_or(MOST_STEPS))
}

#[track_caller]
fn number_in(variable: &str) -> Option<u64> {
    let value = std::env::var_os(variable).filter(|value| !value.is_empty())?;
    let number = value.to_str().and_then(|text| text.trim().parse().ok());
    assert!(number.is_some(), "{variable} is {value:?}; set it to a whole number, or unset it");
    number
}

fn on_own_thread<R: Send + 'static>(code: impl FnOnce() -> R + Send + 'static) -> R {
    let name = std::thread::current().name().unwrap_or("serrano-testing").to_owned();
    let start = || std::thread::Builder::new().name(name).stack_size(STACK).spawn(code);
    let thread = affinity::unpinned(start).expect("could not start the thread for a seeded run");
    thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload))
}
