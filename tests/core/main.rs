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
mod checkpoints;
mod composition;
mod consequences;
mod escapes;
mod failures;
mod fairness;
mod greed;
mod large;
mod map_async;
mod misuse;
mod nesting;
mod policies;
mod programs;
mod promises;
mod seq;
mod shutdown;
mod tasks;
#[cfg(target_os = "linux")]
mod threads;
mod try_join;
mod wakers;
