//! The profile's clock, and what the system knows of a thread's time.

use crate::primitives::system::time_stamp;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Miri stops at an attempt to read Linux's files.
const IS_LINUX: bool = cfg!(all(target_os = "linux", not(miri)));

/// A task takes about six readings, which with `Instant` would be a third of all that the profile costs.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    began: Instant,
    first_stamp: u64,
    rate: Option<u64>,
    /// The time at `began`.
    head_start: u64,
}

/// The nanoseconds in 2^32 time stamps, if Linux has found those steady and the same on every core.
///
/// The crates for this may spin for 200 ms to find it, which the profile would then report as serial code.
static RATE: LazyLock<Option<u64>> = LazyLock::new(|| {
    if !IS_LINUX {
        return None;
    }
    let source = std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    // Of several tries, the quickest was not interrupted.
    let read_both = || {
        let tries = (0..8).map(|_| (time_stamp(), Instant::now(), time_stamp()));
        tries.min_by_key(|&(before, _, after)| after.wrapping_sub(before))
    };
    let (first, began, _) = read_both().filter(|_| source.is_ok_and(|source| source.trim() == "tsc"))?;
    while began.elapsed() < Duration::from_micros(200) {}
    let (last, ended, _) = read_both()?;
    ((ended - began).as_nanos() << 32).checked_div(last.checked_sub(first)?.into())?.try_into().ok()
});

impl Clock {
    pub(super) fn starting_at(head_start: u64) -> Clock {
        Clock { rate: *RATE, began: Instant::now(), first_stamp: time_stamp(), head_start }
    }

    /// In nanoseconds.
    #[inline]
    pub(super) fn now(&self) -> u64 {
        // Suspending the machine can set the counter back.
        let passed =
            match self.rate.and_then(|rate| Some((time_stamp().checked_sub(self.first_stamp)?, rate))) {
                Some((stamps, rate)) => (u128::from(stamps) * u128::from(rate)) >> 32,
                None => self.began.elapsed().as_nanos(),
            };
        self.head_start + passed as u64
    }

    /// The time, and [`time_without_a_core`] at that time. A slow answer may be out of date, so it asks again.
    pub(super) fn with_time_without_a_core(&self) -> (u64, u64) {
        const SLOW: u64 = 500_000;
        let ask = || (self.now(), time_without_a_core(), self.now());
        let mut tries = std::iter::repeat_with(ask).take(3);
        let quick = tries.find(|&(before, _, after)| after.saturating_sub(before) < SLOW);
        let (_, delay, after) = quick.unwrap_or_else(ask);
        (after, delay)
    }
}

/// The nanoseconds that it takes to read the clock.
pub(super) fn cost_of_reading() -> u64 {
    const READINGS: u64 = 16;
    let sample = |_| {
        let clock = Clock::starting_at(0);
        (0..READINGS).map(|_| clock.now()).max().unwrap_or_default() / READINGS
    };
    (0..4).map(sample).min().unwrap_or_default()
}

/// The nanoseconds for which this thread has been ready to run while others had the cores. Only Linux says.
fn time_without_a_core() -> u64 {
    let read =
        || std::fs::read_to_string("/proc/thread-self/schedstat").ok()?.split(' ').nth(1)?.parse().ok();
    IS_LINUX.then(read).flatten().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_goes_at_the_systems_rate_even_if_the_counter_is_set_back() {
        let outer = Instant::now();
        let clock = Clock::starting_at(7);
        std::thread::sleep(Duration::from_millis(50));
        for clock in [clock, Clock { first_stamp: u64::MAX, ..clock }] {
            let (passed, at_most) = (clock.now() - 7, outer.elapsed().as_nanos() as u64);
            assert!((49_000_000..at_most + at_most / 50).contains(&passed), "{passed} of at most {at_most}");
        }
    }
}
