//! The clock by which loops judge their pieces.

use super::HAS_THREADS;
use std::time::Duration;

/// Std's, except on the target without threads. That has no clock either, and there time stands still.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Instant(Option<std::time::Instant>);

impl Instant {
    #[inline]
    pub(crate) fn now() -> Instant {
        Instant(HAS_THREADS.then(std::time::Instant::now))
    }

    #[inline]
    pub(crate) fn elapsed(&self) -> Duration {
        self.0.map_or(Duration::ZERO, |then| then.elapsed())
    }
}
