//! Values that are set once and read by many tasks, and tasks that start when their inputs are there.

mod after;
mod promise;
mod shared;

pub use after::{Inputs, future_after, spawn_after, wait_all, wait_any};
pub use promise::{Promise, promise};
pub use shared::Shared;
