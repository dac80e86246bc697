//! Hooks: how task-locals, tracing and analysis follow a task.
//!
//! The rest of the crate implements `Hook`, and runs code under a `HookSet`. The rest of the core derives a child's
//! hook set as it starts one, and holds a `Switch` while it polls one. `tracing.rs` is the one hook that lives
//! here, because the core itself adds it to a child that starts in a span.

mod set;
#[cfg_attr(not(feature = "tracing"), path = "no_tracing.rs")]
pub(super) mod tracing;

// For the rest of the crate.
pub(crate) use set::{Hook, HookSet, Start};
#[cfg(feature = "tracing")]
pub(crate) use tracing::Spans;

// For the rest of the core.
pub(super) use set::{Hooks, OwnedSwitch, Switch};
