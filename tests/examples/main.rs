//! The output and the exit status of the core's examples.

#[path = "../common/mod.rs"]
mod common;
mod computing;
mod wordfreq;
