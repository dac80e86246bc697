//! What the system knows of a thread's time.

use std::time::Instant;

/// The nanoseconds that it takes to read the clock.
pub(super) fn cost_of_reading() -> u64 {
    const READINGS: u32 = 16;
    let sample = |_| {
        let began = Instant::now();
        (0..READINGS).map(|_| began.elapsed()).max().unwrap_or_default() / READINGS
    };
    (0..4).map(sample).min().unwrap_or_default().as_nanos() as u64
}

/// The nanoseconds for which this thread has been on a core.
#[cfg(any(unix, windows))]
pub(super) fn time_on_a_core() -> u64 {
    cpu_time::ThreadTime::try_now().map_or(0, |time| time.as_duration().as_nanos() as u64)
}

#[cfg(not(any(unix, windows)))]
pub(super) fn time_on_a_core() -> u64 {
    0
}

/// The nanoseconds for which this thread has been ready to run while others had the cores. Only Linux says.
pub(super) fn time_without_a_core() -> u64 {
    let read =
        || std::fs::read_to_string("/proc/thread-self/schedstat").ok()?.split(' ').nth(1)?.parse().ok();
    cfg!(target_os = "linux").then(read).flatten().unwrap_or(0)
}
