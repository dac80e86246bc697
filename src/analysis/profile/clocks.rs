//! What the system knows of a thread's time.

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
