//! What a service needs around the core: errors, limits, streams, task-locals, blocking calls, tokio and tracing.
#![forbid(unsafe_code)]

mod local;
#[cfg(feature = "tracing")]
mod spans;

pub use local::TaskLocal;
#[cfg(feature = "tracing")]
pub(crate) use spans::Spans;
