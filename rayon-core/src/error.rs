//! Why a pool was not built.

use std::error::Error;
use std::{fmt, io};

/// Why a [`ThreadPoolBuilder`](crate::ThreadPoolBuilder) gave no pool.
#[derive(Debug)]
pub struct ThreadPoolBuildError {
    pub(crate) kind: Kind,
}

/// The type has no accessor, so programs tell these apart by their `Debug` or `Display` text. That is why the
/// names, and the first message, are the original's.
#[derive(Debug)]
pub(crate) enum Kind {
    GlobalPoolAlreadyInitialized,
    CurrentThreadAlreadyInPool,
    IOError(io::Error),
}

impl ThreadPoolBuildError {
    pub(crate) fn io(cause: io::Error) -> ThreadPoolBuildError {
        ThreadPoolBuildError { kind: Kind::IOError(cause) }
    }
}

impl fmt::Display for ThreadPoolBuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Kind::GlobalPoolAlreadyInitialized => {
                f.pad("The global thread pool has already been initialized.")
            }
            Kind::CurrentThreadAlreadyInPool => {
                f.pad("`use_current_thread` was given a thread that already works for a pool.")
            }
            Kind::IOError(cause) => cause.fmt(f),
        }
    }
}

impl Error for ThreadPoolBuildError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        if let Kind::IOError(cause) = &self.kind { Some(cause) } else { None }
    }
}
