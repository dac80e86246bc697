//! A count of the ticks of every pool: a coarse clock that costs one load.
//!
//! Unlike the request to give way, it needs no answer, so code that holds its thread can watch it too.

use crate::primitives::Padded;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static TICKS: Padded<AtomicU32> = Padded::new(AtomicU32::new(0));

pub(crate) fn note_tick() {
    TICKS.fetch_add(1, Relaxed);
}

/// It stands still while every worker sleeps.
#[inline(always)]
pub(crate) fn ticks() -> u32 {
    TICKS.load(Relaxed)
}
