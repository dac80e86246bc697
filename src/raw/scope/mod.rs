//! Scopes: the counts behind finishes, and the regions, cancellations and failures that follow them.

mod cancel;
mod collector;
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
pub(crate) use failure::{Failure, Outcome, Stop, contain, track_panic_order};
pub(crate) use region::{JobId, Region};

// For the rest of the core.
pub(super) use count::ScopePtr;
pub(super) use enter::EnteredScope;
pub(super) use failure::{catch, note_unwinding};
pub(super) use owner::ScopeOwner;
pub(super) use region::RegionId;
