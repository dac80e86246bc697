//! What a service needs around the core: errors, limits, streams, task-locals, blocking calls, tokio and tracing.
#![forbid(unsafe_code)]

mod detached;
mod failures;
mod fallible;
mod limit;
mod local;
#[cfg(feature = "tracing")]
mod spans;
mod stream;
#[cfg(feature = "tokio")]
mod tokio;
mod unblock;

pub use failures::{Failures, Panic};
pub use fallible::{Errors, try_finish, try_finish_all};
pub use limit::{Limit, spawn_limited};
pub use local::TaskLocal;
#[cfg(feature = "tracing")]
pub(crate) use spans::Spans;
pub use stream::{map_stream, map_stream_unordered};
pub use unblock::{UnblockPool, unblock};
