//! Parallel loops for async code.
//!
//! [`forall`](fn@forall), [`map`] and [`map_reduce`] run over a [`space`], such as a range or a slice, and choose
//! their own grain. The methods of [`Cx`](crate::Cx) with the same names take bodies that borrow, and
//! [`sync`](crate::sync) has the loops for plain code.

// A loop with a plain body is a `consumer` of a `space`. `splitter` decides when a piece of it splits or gives way,
// `drive` carries that out with joins, and `chunk` runs the iterations.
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
