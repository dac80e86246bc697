//! Helpers for every test binary. Include them with `#[path = "../common/mod.rs"] mod common;`.

#![allow(dead_code, unused_imports, reason = "each test binary uses a part of this module")]

mod drops;
mod example;
mod gate;
mod panics;
mod process;
mod runtimes;
mod watchdog;

pub use drops::{DropCounter, OnDrop, Token};
pub use example::{Finished, example, run_example};
pub use gate::Gate;
pub use panics::{caught, fail, panic_message, skip_if_panics_abort};
pub use process::{child_for, in_own_process, is_child, os_threads};
pub use runtimes::*;
pub use watchdog::{eventually, watched};

/// `native`, or the much smaller `miri` where the tests are interpreted.
pub const fn sized(native: usize, miri: usize) -> usize {
    if cfg!(miri) { miri } else { native }
}

/// Whether the slowest tests run every case at full size: in a release build, or if `SERRANO_TEST_FULL` is set.
pub fn is_thorough() -> bool {
    !cfg!(debug_assertions) || std::env::var_os("SERRANO_TEST_FULL").is_some()
}

/// Calls `test` with a generator for each of `count` seeds, or for the one in `SERRANO_TEST_SEED`.
pub fn each_seed(count: usize, mut test: impl FnMut(fastrand::Rng)) {
    let chosen = std::env::var("SERRANO_TEST_SEED").ok().map(|seed| seed.parse().expect("a number"));
    for seed in chosen.map_or(0..count as u64, |seed| seed..seed + 1) {
        let _report = OnDrop::new(|| {
            if std::thread::panicking() {
                eprintln!("failed with SERRANO_TEST_SEED={seed}");
            }
        });
        test(fastrand::Rng::with_seed(seed));
    }
}
