//! A parker on event-listener.

use event_listener::{Event, Listener};
use std::sync::atomic::{AtomicBool, Ordering};

/// Puts one thread to sleep. An `unpark` that comes first makes the next `park` return at once.
#[derive(Debug, Default)]
pub(crate) struct Parker {
    token: AtomicBool,
    event: Event,
}

impl Parker {
    pub(crate) fn park(&self) {
        while !self.token.swap(false, Ordering::SeqCst) {
            event_listener::listener!(self.event => listener);
            if !self.token.load(Ordering::SeqCst) {
                listener.wait();
            }
        }
    }

    /// Like `park`, for at most `limit`. Says whether it was unparked.
    pub(crate) fn park_for(&self, limit: std::time::Duration) -> bool {
        event_listener::listener!(self.event => listener);
        if !self.token.load(Ordering::SeqCst) {
            listener.wait_timeout(limit);
        }
        self.token.swap(false, Ordering::SeqCst)
    }

    pub(crate) fn unpark(&self) {
        if !self.token.swap(true, Ordering::SeqCst) {
            self.event.notify(1);
        }
    }
}
