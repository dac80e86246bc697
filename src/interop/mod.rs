//! What a service needs around the core: errors, limits, streams, task-locals, blocking calls and tokio.
#![forbid(unsafe_code)]

mod detached;
mod failures;
mod fallible;
mod limit;
mod local;
mod stream;
#[cfg(feature = "tokio")]
mod tokio;
mod unblock;

pub use failures::{Failures, Panic};
pub use fallible::{Errors, try_finish, try_finish_all};
pub use limit::{Limit, spawn_limited};
pub use local::TaskLocal;
pub use stream::{map_stream, map_stream_unordered};
pub use unblock::{UnblockPool, unblock};
