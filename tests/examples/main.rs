//! The output and the exit status of the examples.

// Miri starts no process.
#![cfg(not(miri))]

#[path = "../common/mod.rs"]
mod common;
mod computing;
#[cfg(feature = "dist")]
mod distributed;
mod wordfreq;
