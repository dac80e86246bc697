//! Follows a running program: the hook on each task, and what those hooks share.

mod gather;
pub(super) mod pending;
mod session;
mod tracer;

pub(super) use gather::Scope;
pub(super) use session::Session;
pub(super) use tracer::Tracer;
