//! Yielding the core while spinning, unless that has lately been dear.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A yield this slow has given a whole time slice to a busy thread. What the spinner waits for must wait that out,
/// whereas it would wake a sleeper at once. So for a while the thread should sleep early, and does not yield.
const SLOW_YIELD: Duration = Duration::from_micros(500);
const CROWDED_FOR: Duration = Duration::from_millis(100);

thread_local! {
    static CROWDED_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// False, without yielding, if the caller had better sleep.
pub(crate) fn yield_unless_crowded() -> bool {
    let start = Instant::now();
    if CROWDED_UNTIL.get().is_some_and(|end| start < end) {
        return false;
    }
    std::thread::yield_now();
    CROWDED_UNTIL.set((start.elapsed() > SLOW_YIELD).then(|| Instant::now() + CROWDED_FOR));
    true
}
