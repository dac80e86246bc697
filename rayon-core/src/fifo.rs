//! First in, first out, on queues that are last in, first out.
//!
//! The closure goes into a queue here, and a *token* is spawned in its place. Whichever token runs first takes the
//! oldest closure. Each closure is queued before its token, so no token finds the queue empty.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Aligned, since a scope keeps one for each worker, side by side.
#[repr(align(128))]
pub(crate) struct Fifo<T>(Mutex<VecDeque<T>>);

impl<T> Fifo<T> {
    pub(crate) fn new() -> Fifo<T> {
        Fifo(Mutex::default())
    }

    /// The caller then spawns one token.
    pub(crate) fn push(&self, closure: T) {
        self.lock().push_back(closure);
    }

    /// For a token, once.
    pub(crate) fn pop(&self) -> T {
        self.lock().pop_front().expect("each token has a closure")
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
