//! Parallelism for synchronous code: plain closures that borrow anything.
//!
//! These calls **hold their thread** until their work is done. They work from any thread, inside a task, nested,
//! and on one worker. Inside a runtime they use its workers, and elsewhere the default pool's.
//!
//! While one waits it may run its own descendants, but never an unrelated task, and it never needs a free worker.
//! So a std mutex may be held across the call. In return, nothing interrupts or cancels it: a task that is inside
//! one is a single long leaf, which can ask [`is_cancelled`](crate::is_cancelled).

pub use crate::parallel::sync::*;
pub use crate::scope::sync::*;
