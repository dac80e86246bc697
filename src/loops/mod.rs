//! Parallel loops.
//!
//! A loop with a plain body is a `consumer` of a `space`. `splitter` decides when a piece of it splits or gives way,
//! `drive` carries that out with joins, and `chunk` runs the iterations.

mod body;
mod chunk;
pub(crate) mod consumer;
mod drive;
mod forall;
mod phased;
pub(crate) mod reduce;
pub mod space;
pub(crate) mod splitter;

pub use body::{Iteration, TryIteration};
pub use forall::{forall, forall_with, forasync, map, map_reduce, try_forall, try_map};
pub use phased::forall_phased;
pub use space::Space;

use crate::raw::observe::Site;
