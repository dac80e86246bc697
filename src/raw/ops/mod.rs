//! The operations that start tasks and wait for them, built from the core's other folders. Each is the raw form of
//! a public call.
//!
//! Everything that the rest of the crate gets from here is safe to call: the constructors check `Send` and the
//! lifetimes, and the first poll checks the region (R2). `spawn` and `future` are methods of `Region`. Of the core,
//! only `sync` uses this folder, to block a thread.

mod boxed;
mod branch;
mod finish;
mod fork;
mod job;
mod join;
mod lend;
mod no_pool;
mod seq;
mod seq_join;
mod spawn;

// For the rest of the crate.
pub(crate) use boxed::Boxed;
pub(crate) use branch::UntilError;
pub(crate) use finish::RawFinish;
pub(crate) use fork::RawFork;
pub(crate) use job::{Root, block_on_root};
pub(crate) use join::RawJoin;
pub(crate) use lend::{Lent, RawLend};
pub(crate) use seq::InPlace;
pub(crate) use seq_join::InOrder;

// For the rest of the core.
pub(super) use job::{AbortOnUnwind, block_until};
