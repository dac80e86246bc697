//! Values that are set once and read by many tasks, and tasks that start when their inputs are there.
//!
//! [`promise`](fn@promise) makes a value to be set later, and [`Shared`] lets many tasks await one value.
//! [`spawn_after`] and [`future_after`] start a task once its [`Inputs`] are ready.

mod after;
mod promise;
mod shared;

pub use after::{Inputs, future_after, spawn_after, wait_all, wait_any};
pub use promise::{Promise, promise};
pub use shared::Shared;
