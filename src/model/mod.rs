//! `serrano::model`: loom's search, over the tasks of a user's program.
//!
//! The program runs on the shipped core, with a scheduler that gives each task one of loom's threads. Loom sees
//! nothing of the core itself. `follow` adds the orderings that the API promises, and no others.

mod execution;
mod follow;
mod order;
mod placement;
mod plan;
mod replay;
mod search;

use crate::primitives::explorer;
use search::Program;
use std::panic::{self, Location};
use std::sync::Arc;

/// Runs `program` under a finish, again and again, until loom has tried each interleaving of its tasks.
///
/// It exists with the feature `loom` and either `--cfg loom` or `--cfg serrano_loom`. The program uses this crate
/// as it always does, and loom's atomics, cells and locks for whatever its tasks share. Tasks are ordered only
/// where this crate promises it, so a race is found even if today's scheduler would hide it.
///
#[doc = include_str!("example.md")]
///
/// Up to four tasks, the program's own included, each get a thread of loom's. With more, the search is repeated
/// until every two of them have been on different threads, and has at most two preemptions unless
/// `LOOM_MAX_PREEMPTIONS` is set. The [manual](crate::manual::model_checking) says
/// what that leaves out.
///
/// # Panics
/// At the first execution in which any task panics, loom finds a race, or every task waits for another. Also if
/// `LOOM_MAX_DURATION` or `LOOM_MAX_PERMUTATIONS` ends the search early. The message has the schedule, and the value of
/// `SERRANO_REPLAY` that runs that execution alone.
#[track_caller]
pub fn model<F>(program: impl Fn() -> F + Send + Sync + 'static)
where
    F: Future<Output = ()> + Send + 'static,
{
    explorer::refuse("a second model", "put it in a test of its own");
    let program: Program = Arc::new(move || Box::pin(program()));
    let site = Location::caller();
    if let Some(verdict) = replay::if_asked(&program, site) {
        panic!("{verdict}");
    }
    match on_own_thread(|| search::search(&program)) {
        Ok(coverage) => println!("serrano::model passed {coverage}"),
        Err(failure) => panic!("{}{}", failure.report, replay::offer(&program, site, &failure)),
    }
}

/// Whatever a failure leaves in thread-locals ends with the thread.
fn on_own_thread<R: Send>(search: impl FnOnce() -> R + Send) -> R {
    let name = std::thread::current().name().unwrap_or("serrano-model").to_owned();
    let explore = move || {
        explorer::start_model(follow::hear);
        search()
    };
    std::thread::scope(|scope| {
        let start = || std::thread::Builder::new().name(name).spawn_scoped(scope, explore);
        let searcher =
            crate::primitives::affinity::unpinned(start).expect("could not start the model's thread");
        searcher.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}
