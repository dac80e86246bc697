//! The one error type of the distributed layer.

use std::any::Any;
use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Why an epoch, an array operation or a whole run failed. Its `Display` names the cause and the rank.
///
/// ```
/// use serrano::dist::{Cluster, Error, ErrorKind};
///
/// let outcome = Cluster::new().ranks(2).run(async |rank| match rank.id() {
///     1 => Err(Error::program("no input")),
///     _ => Ok(()),
/// });
/// let error = outcome.unwrap_err();
/// assert_eq!((error.kind(), error.rank()), (ErrorKind::Program, Some(1)));
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Arc<Details>);

#[derive(PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    rank: Option<usize>,
    message: String,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is unusable, or a thread could not start.
    Config,
    /// The process was started by a launcher that does not match how it was built.
    Launcher,
    /// The transport failed, or a rank has stopped answering.
    Transport,
    /// A buffer was truncated or could not be decoded.
    Corrupt,
    /// The ranks differ in their handlers, their settings or the order of their collective calls.
    Mismatch,
    /// A rank ended, or dropped a collective call, while others still needed it.
    RankLeft,
    /// A handler, a task or a program panicked.
    Panicked,
    /// A message could not be encoded, or is larger than [`Cluster::max_message_bytes`](super::Cluster::max_message_bytes).
    Message,
    /// Messages that cannot wait for credit passed [`Cluster::max_backlog_bytes`](super::Cluster::max_backlog_bytes).
    Backlog,
    /// An index lies outside its array.
    OutOfRange,
    /// The array has been freed.
    Freed,
    /// An array could not be allocated.
    Allocation,
    /// The program's own failure, from [`Error::program`].
    Program,
    /// A file could not be read, or has a bad line.
    Input,
}

impl ErrorKind {
    /// The position of a kind here is its code on the wire.
    const ALL: [Self; 14] = [
        Self::Config,
        Self::Launcher,
        Self::Transport,
        Self::Corrupt,
        Self::Mismatch,
        Self::RankLeft,
        Self::Panicked,
        Self::Message,
        Self::Backlog,
        Self::OutOfRange,
        Self::Freed,
        Self::Allocation,
        Self::Program,
        Self::Input,
    ];
}

impl Error {
    /// A failure of your own. A program that returns it ends the run on every rank.
    pub fn program(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Program, None, cause.to_string())
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The rank on which it arose, if it has one.
    pub fn rank(&self) -> Option<usize> {
        self.0.rank
    }

    pub(super) fn new(kind: ErrorKind, rank: impl Into<Option<usize>>, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, rank: rank.into(), message: message.into() }))
    }

    /// This error, blamed on `rank` unless it names one already.
    pub(super) fn or_on(self, rank: usize) -> Self {
        Self::new(self.kind(), self.rank().unwrap_or(rank), &self.0.message)
    }

    pub(super) fn panicked(rank: usize, payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<&str>().copied();
        let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
        Self::new(ErrorKind::Panicked, rank, format!("panicked: {}", text.unwrap_or("(no text)")))
    }

    pub(super) fn corrupt(rank: usize, from: usize, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Corrupt, rank, format!("bad buffer from rank {from}: {cause}"))
    }

    /// A transport may pass on another rank's failure, which then stays the cause.
    pub(super) fn transport(rank: usize, cause: io::Error) -> Self {
        let wrap = |cause| Self::new(ErrorKind::Transport, rank, format!("the transport failed: {cause}"));
        cause.downcast().unwrap_or_else(wrap)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(rank) = self.0.rank {
            write!(f, "rank {rank}: ")?;
        }
        f.write_str(&self.0.message)
    }
}

/// The same sentence, because this is what an error returned from `main` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// So that a procedure can reply with a `Result`.
impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let code = ErrorKind::ALL.iter().position(|&kind| kind == self.0.kind);
        (code, self.0.rank, &self.0.message).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (code, rank, message) = <(Option<usize>, Option<usize>, String)>::deserialize(deserializer)?;
        let kind = code.and_then(|code| ErrorKind::ALL.get(code));
        Ok(Self::new(*kind.ok_or_else(|| serde::de::Error::custom("unknown error kind"))?, rank, message))
    }
}
