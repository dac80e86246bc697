//! Loom models of the shipped source. `support::check` runs one.

extern crate serrano_modelled as serrano;

/// The crate's own stand-ins, for the models and for private files that they include by path.
#[allow(unused_imports, unused_macros)]
#[path = "../../../src/primitives/mod.rs"]
mod primitives;
mod raw;
mod support;

mod blocking;
mod cancellation;
mod dist;
mod favours;
mod finishes;
mod forks;
mod handles;
mod held;
mod isolation;
mod joins;
mod mailboxes;
mod nesting;
mod phasers;
mod promises;
mod shutdown;
mod sleep;
mod wakes;
