//! Loops, finish accumulators, data-driven tasks and early exit.
//!
//! A loop with a plain body is a `job` over a `space`. `pace` decides when a piece of it splits or gives way,
//! `drive` carries that out with joins, and `chunk` runs the iterations.

mod accumulator;
mod after;
mod body;
mod chunk;
mod drive;
mod free;
mod job;
mod loops;
mod pace;
mod partials;
mod phased;
mod reduce;
mod search;
pub mod space;
pub(crate) mod sync;

pub use accumulator::{Accumulator, finish_max, finish_min, finish_product, finish_reduce, finish_sum};
pub use after::{Inputs, future_after, spawn_after, wait_all, wait_any};
pub use body::{Iteration, TryIteration};
pub use free::*;
pub use phased::forall_phased;
pub use search::{Search, finish_search};
pub use space::Space;

/// The line that started a loop.
type Site = &'static std::panic::Location<'static>;
