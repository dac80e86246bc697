//! The behaviour of the core, through its public API alone.

#![forbid(unsafe_code)]

#[path = "../common/mod.rs"]
mod common;

mod attributes;
mod blocking;
mod borrowing;
mod builder;
mod cancellation;
mod chains;
mod composition;
mod escapes;
mod failures;
mod fairness;
mod greed;
mod misuse;
mod policies;
mod programs;
mod promises;
mod seq;
mod shutdown;
mod stress;
mod tasks;
#[cfg(target_os = "linux")]
mod threads;
mod wakers;
