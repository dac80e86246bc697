//! A parker on std alone, for where event-listener cannot block a real thread: under `--cfg loom`, and in WebAssembly.

use super::Mutex;
use std::sync::{Condvar, PoisonError};
use std::time::Duration;

/// Puts one thread to sleep. An `unpark` that comes first makes the next `park` return at once.
#[derive(Debug, Default)]
pub(crate) struct Parker {
    token: Mutex<bool>,
    given: Condvar,
}

impl Parker {
    pub(crate) fn park(&self) {
        let woken = self.given.wait_while(self.token.lock(), |token| !*token);
        *woken.unwrap_or_else(PoisonError::into_inner) = false;
    }

    /// Like `park`, for at most `limit`. Says whether it was unparked.
    pub(crate) fn park_for(&self, limit: Duration) -> bool {
        let woken = self.given.wait_timeout_while(self.token.lock(), limit, |token| !*token);
        std::mem::take(&mut woken.unwrap_or_else(PoisonError::into_inner).0)
    }

    pub(crate) fn unpark(&self) {
        *self.token.lock() = true;
        self.given.notify_one();
    }
}
