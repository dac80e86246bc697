//! Runs the original's unit tests on our package. `.ci/rayon` puts this file beside the original's `src`, and it
//! stands in for the few private items that those tests use.

use rayon_core::*;

mod unwind {
    pub fn halt_unwinding<R>(code: impl FnOnce() -> R) -> std::thread::Result<R> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(code))
    }
}

mod registry {
    pub fn in_worker(code: impl FnOnce((), ()) + Send) {
        rayon_core::scope(|_| code((), ()));
    }
}

#[path = "src/broadcast/test.rs"]
mod broadcast;
#[path = "src/test.rs"]
mod builder;
#[path = "src/join/test.rs"]
mod join;
#[path = "src/scope/test.rs"]
mod scope;
#[path = "src/spawn/test.rs"]
mod spawn;
#[path = "src/thread_pool/test.rs"]
mod thread_pool;
