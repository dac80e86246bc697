//! Follows a running program: the hook on each task, and what those hooks share.

mod gather;
mod journal;
pub(super) mod pending;
mod probe;
mod scope;
mod session;
mod tracer;
mod track;

pub(super) use probe::Probe;
pub(super) use scope::Scope;
pub(super) use session::Session;
pub(super) use tracer::Tracer;
