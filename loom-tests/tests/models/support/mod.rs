//! The search itself, and the pieces from which models are made.

mod heap;
mod pieces;

pub use pieces::*;

use serrano::{Builder, Cx, Policy, Runtime};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Arc, Once};

thread_local! {
    // All the threads of a model run on the test's own, and so share these.
    static SEEN: RefCell<BTreeMap<&'static str, u64>> = const { RefCell::new(BTreeMap::new()) };
    static SEARCHING: Cell<bool> = const { Cell::new(false) };
}

/// Notes that this execution had `outcome`.
pub fn saw(outcome: &'static str) {
    SEEN.with_borrow_mut(|seen| *seen.entry(outcome).or_default() += 1);
}

/// Runs `model` under every schedule with up to `preemptions` forced switches, plus `SERRANO_EXTRA_PREEMPTIONS`.
///
/// Only what follows `loom::explore()` is varied, up to any `loom::skip_branch()`. The check fails unless the
/// outcomes passed to [`saw`] are exactly `expected`, and unless all memory was freed. `model` has a stack of only
/// 32 KiB; a thread that it starts can ask for more.
pub fn check(preemptions: usize, expected: &[&'static str], model: impl Fn() + Send + Sync + 'static) {
    let extra = std::env::var("SERRANO_EXTRA_PREEMPTIONS")
        .map_or(0, |text| text.parse().expect("SERRANO_EXTRA_PREEMPTIONS must be a whole number"));
    // The first search on a thread allocates some things for good.
    search(0, || ());
    let live = heap::live_allocations();
    let executions = search(preemptions + extra, model);
    let seen = SEEN.take();
    let (mut expected, found) = (expected.to_vec(), format!("{executions} executions: {seen:?}"));
    expected.sort_unstable();
    assert!(seen.keys().eq(&expected), "expected the outcomes {expected:?}, but found in {found}");
    drop((seen, expected));
    // Only `found` is left.
    assert_eq!(heap::live_allocations() - live - 1, 0, "allocations leaked in {found}");
    println!("{found}");
}

/// Returns the number of executions.
fn search(preemptions: usize, model: impl Fn() + Send + Sync + 'static) -> usize {
    exit_at_the_first_finding();
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 5_000;
    builder.expect_explicit_explore = true;
    // Loom takes these from the environment, and would report the part that it had searched as a pass.
    (builder.max_duration, builder.max_permutations, builder.checkpoint_file) = (None, None, None);

    let executions = Arc::new(Tally::default());
    let counted = executions.clone();
    SEARCHING.set(true);
    builder.check(move || {
        counted.bump();
        model();
    });
    SEARCHING.set(false);
    executions.get()
}

/// Unwinding out of a failed execution runs destructors that call loom again. That aborts the process, and the
/// test harness would lose the message that it had captured.
fn exit_at_the_first_finding() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let earlier = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |finding| {
            if SEARCHING.get() {
                let test = std::thread::current();
                _ = writeln!(std::io::stderr(), "\nmodel {} failed: {finding}", test.name().unwrap_or("?"));
                std::process::exit(101);
            }
            earlier(finding);
        }));
    });
}

/// Settings that the environment cannot change.
pub fn workers(count: usize) -> Builder {
    Runtime::builder().workers(count).policy(Policy::HelpFirst)
}

/// Starts a pool, and lets its workers fall asleep.
pub fn asleep(builder: Builder) -> Runtime {
    let runtime = builder.build().unwrap();
    loom::thread::yield_now();
    runtime
}

/// Explores `race` on a thread that is no worker, inside a job, and then waits for the job's tasks.
pub fn beside_the_pool<'env>(runtime: &Runtime, race: impl FnOnce(Cx<'env>)) {
    runtime.run(|cx| {
        loom::explore();
        race(cx);
        loom::skip_branch();
        async {}
    });
}

/// Explores `race` as a task that may poll others inline. A second worker has just been woken, to search.
pub fn on_a_worker<'env, F>(runtime: &Runtime, race: impl FnOnce(Cx<'env>) -> F + Send + 'env)
where
    F: Future<Output = ()> + Send + 'env,
{
    runtime.run(async move |cx| {
        cx.spawn(async move {
            loom::explore();
            race(cx).await;
            loom::skip_branch();
        });
    });
}

/// Explores from here, with another thread first. That switch is free, so one preemption can stop the other midway.
pub fn let_the_thief_start() {
    loom::explore();
    loom::thread::yield_now();
}
