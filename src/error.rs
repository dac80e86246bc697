//! The crate's error type.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// Why a runtime could not be built, or why a task or promise has no value.
///
/// Its message names the cause; [`kind`](Error::kind) is for programs.
#[derive(Clone)]
pub struct Error(Arc<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    first_seen: OnceLock<Instant>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting of the builder, or an environment variable, is not valid.
    Config,
    /// The system would not start a thread, or not as asked.
    ThreadStart,
    /// The runtime was dropped before the job ended.
    Shutdown,
    /// Work was queued while every thread of a [blocking](crate::Waiting::Blocking) runtime was waiting.
    MaxThreads,
    /// The task was cancelled before it had a result.
    Cancelled,
    /// The task panicked.
    Panicked,
    /// The promise was dropped without a value.
    BrokenPromise,
    /// A recording of the feature `analysis` grew past its size limit.
    RecordingLimit,
    /// [`build_global`](crate::Builder::build_global) came after the default pool had started, or a profile was asked
    /// of a runtime that has one under way.
    AlreadyStarted,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Arc::new(Details { kind, message: message.into(), first_seen: OnceLock::new() }))
    }

    pub(crate) fn cancelled() -> Error {
        Error::new(ErrorKind::Cancelled, "the awaited work was cancelled before it had a result")
    }

    pub(crate) fn shutdown() -> Error {
        Error::new(ErrorKind::Shutdown, "the serrano runtime shut down before the job ended")
    }

    /// How long ago this was first asked of the error or of a clone.
    pub(crate) fn age(&self) -> Duration {
        self.0.first_seen.get_or_init(Instant::now).elapsed()
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error").field("kind", &self.0.kind).field("message", &self.0.message).finish()
    }
}

impl std::error::Error for Error {}

/// What a panic said.
pub(crate) fn panic_text(payload: &(dyn std::any::Any + Send)) -> &str {
    let formatted = || Some(payload.downcast_ref::<String>()?.as_str());
    payload.downcast_ref::<&str>().copied().or_else(formatted).unwrap_or("its payload is not text")
}
