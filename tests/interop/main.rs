//! What a service uses around the core.

#[path = "../common/mod.rs"]
mod common;

mod default_pool;
mod errors;
mod handles;
mod limits;
mod locals;
#[cfg(feature = "tracing")]
mod spans;
mod streams;
mod unblock;
#[cfg(feature = "tokio")]
mod with_tokio;
mod wrappers;
