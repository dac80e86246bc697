//! Memory for task frames and scopes.

mod arena;
mod cache;
mod chunk;

// For the rest of the core.
pub(super) use cache::{Cache, FreeOnDrop, allocate, free};
pub(super) use chunk::LINE;
