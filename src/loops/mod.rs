//! Parallel loops for async code.
//!
//! [`forall`](fn@forall), [`map`] and [`map_reduce`] run over a [`space`], such as a range or a slice, and choose
//! their own grain. The methods of [`Cx`](crate::Cx) with the same names take bodies that borrow, and
//! [`sync`](crate::sync) has the loops for plain code.

// A loop with a plain body is a `pipeline` over a `space`, and `engine` runs it at the `pace` that its iterations allow.
// Its runners are tasks in `drive`, and closures in `held`.
mod body;
mod crew;
mod drive;
pub(crate) mod early_exit;
pub(crate) mod engine;
mod forall;
pub(crate) mod held;
pub(crate) mod pace;
mod phased;
mod pieces;
pub(crate) mod pipeline;
pub(crate) mod reduce;
pub(crate) mod sinks;
pub mod space;
pub(crate) mod stages;
pub(crate) mod time_slice;

pub(crate) use pace::{now, offset};

pub use body::{Iteration, TryIteration};
pub use forall::{forall, forall_with, forasync, map, map_reduce, try_forall, try_map};
pub use phased::forall_phased;
pub use space::Space;

use crate::raw::observe::Site;
