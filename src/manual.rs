//! The manual, which is also the folder `docs/` of the repository.
//!
//! | Page | Topic |
//! |---|---|
//! | [`guide`] | which way to choose, tasks, borrowing, cancellation, panics, settings |
//! | [`iterators`] | chains, sorts and joins that borrow anything |
//! | [`borrowing`] | what the compiler says of a task, and the fix |
//! | [`schedulers`] | the policies, blocking waits, the `seq` clause |
//! | [`parallel`] | loops, reductions, accumulators, data-driven tasks, early exit |
//! | [`coordination`] | phasers, isolation, actors |
//! | [`errors`] | returning errors from tasks |
//! | [`back_pressure`] | limits, streams, blocking calls |
//! | [`task_locals`] | values and tracing spans that follow tasks |
//! | [`tokio`], [`without_tokio`] | timers, sockets and other executors |
//! | [`rayon`] | rayon programs and their dependencies, unchanged, on our workers |
//! | [`migrating`] | from rayon, tokio, `std::thread::scope` and Habanero-Java |
//! | [`analysis`], [`model_checking`] | work and span, races, seeded schedules, loom |
//! | [`hangs`] | deadlocks, stalls and dumps |
//! | [`distributed`] | active messages and global arrays |
//! | [`performance`] | the figures and their method |
//! | [`architecture`] | how the library works |
#![cfg_attr(docsrs, doc(auto_cfg = false))]

/// Makes a module of each page. Its code is a doctest in builds where the condition after `if`, if any, holds.
macro_rules! pages {
    ($($name:ident: $file:literal $(if $tested:meta)?;)*) => {$(
        #[cfg_attr(not(doctest), doc = serrano_macros::__manual_page!($file))]
        #[cfg_attr(all(doctest, $($tested)?), doc = include_str!(concat!("../docs/", $file)))]
        pub mod $name {
            // Tells cargo to document the crate again when the page changes.
            const _: &str = include_str!(concat!("../docs/", $file));
        }
    )*};
}

pages! {
    analysis: "analysis.md" if feature = "analysis";
    architecture: "architecture.md";
    back_pressure: "back-pressure.md";
    borrowing: "borrowing.md";
    coordination: "coordination.md";
    distributed: "distributed.md" if feature = "dist";
    errors: "errors.md";
    guide: "guide.md";
    hangs: "hangs.md" if feature = "analysis";
    iterators: "iterators.md";
    migrating: "migrating.md";
    // `loom-tests/downstream` tests this page, under the cfg that it needs.
    model_checking: "model-checking.md" if any();
    parallel: "parallel.md";
    performance: "performance.md";
    profiling: "profiling.md" if feature = "analysis";
    rayon: "rayon.md";
    schedulers: "schedulers.md";
    task_locals: "task-locals.md" if feature = "tracing";
    tokio: "tokio.md" if feature = "tokio";
    without_tokio: "without-tokio.md";
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
