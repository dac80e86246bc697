//! The output and the exit status of the core's examples.

// Miri starts no process.
#![cfg(not(miri))]

#[path = "../common/mod.rs"]
mod common;
mod computing;
mod wordfreq;
