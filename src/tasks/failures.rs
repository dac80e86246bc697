//! What [`try_finish_all`](crate::try_finish_all) gives back.

use crate::error::panic_text;
use std::any::Any;
use std::fmt;
use std::sync::{Mutex, PoisonError};

/// Everything that went wrong in a [`try_finish_all`](crate::try_finish_all). At least one list is not empty.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failures<E> {
    /// The errors, in the order in which they were caught.
    pub errors: Vec<E>,
    /// The panics, in the order in which they were caught.
    pub panics: Vec<Panic>,
}

/// Gives the counts and one cause: the first panic, or else the first error.
impl<E: fmt::Display> fmt::Display for Failures<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |n: usize, what: &str| format!("{n} {what}{}", if n == 1 { "" } else { "s" });
        write!(f, "{} and {}", count(self.errors.len(), "error"), count(self.panics.len(), "panic"))?;
        match (self.panics.first(), self.errors.first()) {
            (Some(panic), _) => write!(f, ": {panic}"),
            (None, Some(error)) => write!(f, ": {error}"),
            (None, None) => Ok(()),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> std::error::Error for Failures<E> {}

/// A panic that was caught.
pub struct Panic {
    message: String,
    /// Never locked: the mutex only makes the type `Sync`.
    payload: Mutex<Box<dyn Any + Send>>,
}

impl Panic {
    pub(super) fn new(payload: Box<dyn Any + Send>) -> Panic {
        Panic { message: panic_text(&*payload).to_owned(), payload: Mutex::new(payload) }
    }

    /// What the panic said, or a note that its payload is not text.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The original payload, as [`std::panic::resume_unwind`] takes it.
    pub fn into_payload(self) -> Box<dyn Any + Send> {
        self.payload.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Panic").field(&self.message).finish()
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a task panicked: {}", self.message)
    }
}

impl std::error::Error for Panic {}
