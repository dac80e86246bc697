//! Scopes: the counts behind finishes, and the regions, cancellations and failures that follow them. Rules S1 to
//! S4, R1 and R2 are kept here.
//!
//! The rest of the crate gets what is safe to keep for any time: a `ScopeRef` to cancel or fail a scope, a `Region`
//! to start tasks in, and `Failure` with the calls that catch and report one. The rest of the core also gets the
//! raw `ScopePtr`, and the two sides of a finish: `EnteredScope` during a poll, and `ScopeOwner` between polls.

mod cancel;
mod collector;
mod consequence;
mod count;
mod enter;
mod failure;
mod members;
mod owner;
mod region;

// For the rest of the crate.
pub(crate) use cancel::{is_cancelled, is_doomed};
pub(crate) use collector::Collector;
pub(crate) use count::ScopeRef;
pub(crate) use failure::{Failure, Outcome, Stop, contain, drop_each, track_panic_order};
pub(crate) use region::{JobId, Region};

// For the rest of the core.
pub(crate) use consequence::{catch_poll, is_still_raising};
pub(super) use count::{ScopePtr, UnitGuard};
pub(super) use enter::EnteredScope;
pub(super) use failure::{catch, note_unwinding};
pub(super) use owner::ScopeOwner;
pub(super) use region::RegionId;
