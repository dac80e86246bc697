//! Tasks that coordinate: phasers, isolation and actors. Every wait here suspends a task, never a thread.
#![forbid(unsafe_code)]

mod actor;
mod isolation;
pub(crate) mod line;
mod phaser;

pub use actor::{Actor, Address, Control, Inbox, Pause, Reply, start, start_with};
pub use isolation::{Claim, Isolated, Objects, Section, isolated, isolated_global};
pub use phaser::{Mode, Phaser, PhaserAccumulator, finish_phased, next_all};

use crate::task::contain;
use std::task::Waker;

/// Call it with no lock held. A waker that panics costs no other its wake.
pub(crate) fn wake_all(wakers: impl IntoIterator<Item = Waker>) {
    wakers.into_iter().for_each(|waker| contain(|| waker.wake()));
}
