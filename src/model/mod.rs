//! `serrano::model`: loom's search, over the tasks of a user's program.
//!
//! The program runs on the shipped core, with a scheduler that gives each task one of loom's threads. Loom sees
//! nothing of the core itself. `follow` adds the orderings that the API promises, and no others.

mod execution;
mod follow;
mod order;
mod placement;

use crate::error::panic_text;
use crate::primitives::explorer;
use execution::Execution;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Instant;

/// The default of `LOOM_MAX_BRANCHES`. Loom's own leaves too few once each ordering has taken some.
const MAX_BRANCHES: usize = 10_000;

/// The default of `LOOM_MAX_PREEMPTIONS` for a program whose tasks must share threads.
const CROWDED_PREEMPTIONS: usize = 2;

const CUT_SHORT: &str = "the search was cut short; raise or unset LOOM_MAX_DURATION and LOOM_MAX_PERMUTATIONS, \
                         or shrink it with LOOM_MAX_PREEMPTIONS";

std::thread_local!(static EXECUTIONS: Cell<usize> = const { Cell::new(0) });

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
/// `LOOM_MAX_DURATION` or `LOOM_MAX_PERMUTATIONS` ends the search early.
#[track_caller]
pub fn model<F>(program: impl Fn() -> F + Send + Sync + 'static)
where
    F: Future<Output = ()> + Send + 'static,
{
    explorer::refuse("a second model", "put it in a test of its own");
    let program = Arc::new(program);
    // On a thread of its own, so that whatever a failure leaves in thread-locals ends with the search.
    let name = std::thread::current().name().unwrap_or("serrano-model").to_owned();
    let explore = move || {
        explorer::start(follow::hear);
        (search(program), EXECUTIONS.get())
    };
    let searcher =
        crate::primitives::affinity::unpinned(|| std::thread::Builder::new().name(name).spawn(explore));
    match searcher.expect("could not start the model's thread").join() {
        Ok((Ok(coverage), executions)) => {
            println!("serrano::model passed {executions} executions {coverage}")
        }
        Ok((Err(finding), executions)) => {
            panic!("serrano::model failed at execution {executions}: {finding}")
        }
        Err(payload) => panic::resume_unwind(payload),
    }
}

/// Why a search ended early, other than by a panic of loom's.
enum Halt {
    Finding(String),
    /// The program has too many tasks to be searched with no bound.
    NeedsBound,
}

/// Says what was covered, or what was found.
fn search<F>(program: Arc<impl Fn() -> F + Send + Sync + 'static>) -> Result<String, String>
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut loom = loom::model::Builder::new();
    if std::env::var_os("LOOM_MAX_BRANCHES").is_none() {
        loom.max_branches = MAX_BRANCHES;
    }
    // Loom would report the part that it had searched as a pass, so these limits are kept here instead.
    let most = loom.max_permutations.take();
    let deadline = loom.max_duration.take().map(|time| Instant::now() + time);
    loom.checkpoint_file = None;

    let mut round = 0;
    while placement::needs_round(round) {
        let (program, is_bounded) = (program.clone(), loom.preemption_bound.is_some());
        let execute = move || {
            EXECUTIONS.set(EXECUTIONS.get() + 1);
            let program = program.clone();
            // Boxed, because the first of loom's threads has a small stack.
            Execution::run(round, move || Box::pin(program())).map_err(Halt::Finding)?;
            if most.is_some_and(|most| EXECUTIONS.get() > most)
                || deadline.is_some_and(|end| Instant::now() >= end)
            {
                return Err(Halt::Finding(CUT_SHORT.to_owned()));
            }
            if placement::is_crowded() && !is_bounded { Err(Halt::NeedsBound) } else { Ok(()) }
        };
        match check(&loom, execute) {
            Ok(()) => round += 1,
            Err(Halt::NeedsBound) => loom.preemption_bound = Some(CROWDED_PREEMPTIONS),
            Err(Halt::Finding(finding)) => return Err(finding),
        }
    }
    let bound = loom.preemption_bound.map(|bound| format!(", with at most {bound} preemptions"));
    Ok(format!("of {}{}", placement::describe(round), bound.unwrap_or_default()))
}

/// Calls `execute` for each of loom's schedules, up to its first error. Loom can be left early only by unwinding.
fn check(
    loom: &loom::model::Builder,
    execute: impl Fn() -> Result<(), Halt> + Send + Sync + 'static,
) -> Result<(), Halt> {
    let each = move || {
        if let Err(halt) = execute() {
            // The other threads must end first, or loom would unwind them too.
            Execution::join_workers();
            panic::resume_unwind(Box::new(halt));
        }
    };
    panic::catch_unwind(AssertUnwindSafe(|| loom.check(each))).map_err(|payload| {
        payload.downcast().map_or_else(|other| Halt::Finding(panic_text(&*other).to_owned()), |halt| *halt)
    })
}
