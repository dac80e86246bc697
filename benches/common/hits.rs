//! Proof that empty tasks ran, at about a nanosecond each: every thread counts on a cache line of its own.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicU64);

static COUNTERS: Mutex<Vec<&Counter>> = Mutex::new(Vec::new());

thread_local! {
    static OWN: &'static Counter = {
        let counter = Box::leak(Box::default());
        COUNTERS.lock().unwrap().push(counter);
        counter
    };
}

#[inline]
pub fn hit() {
    OWN.with(|own| own.0.store(own.0.load(Relaxed) + 1, Relaxed));
}

/// How often [`hit`] is called during `work`, which must wait for all of its tasks.
pub fn count(work: impl FnOnce()) -> u64 {
    let total = || COUNTERS.lock().unwrap().iter().map(|counter| counter.0.load(Relaxed)).sum::<u64>();
    let before = total();
    work();
    total() - before
}
