//! Hooks: how task-locals, tracing and analysis follow a task.

mod set;
#[cfg(feature = "tracing")]
mod tracing;

// For the rest of the crate.
pub(crate) use set::{Hook, HookSet, Start};
#[cfg(feature = "tracing")]
pub(crate) use tracing::Spans;

// For the rest of the core.
pub(super) use set::{Hooks, OwnedSwitch, Switch};
