//! Memory for task frames and scopes, which is taken and given back once for each task, often on different threads.
//!
//! Only the core uses it: `allocate`, `free` and `FreeOnDrop` for typed memory, `Cache` as a field of the thread's
//! `Current`, and `LINE` for padding.

mod arena;
mod cache;
mod chunk;

// For the rest of the core.
pub(super) use cache::{Cache, FreeOnDrop, allocate, free};
pub(super) use chunk::LINE;
