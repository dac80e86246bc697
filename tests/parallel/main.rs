//! Loops, accumulators, data-driven tasks, early exit and places, through the public API alone.

#![forbid(unsafe_code)]

#[path = "../common/mod.rs"]
mod common;

mod accumulators;
mod data_driven;
#[cfg(not(miri))]
mod examples;
mod loops;
mod par_joins;
mod phased;
mod places;
mod reductions;
mod scheduling;
mod search;
mod sorting;
mod spaces;
mod synchronous;
