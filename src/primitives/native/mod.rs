//! The primitives of a real process.

pub(crate) mod queue;
pub(crate) mod system;

pub(crate) use std::sync::{MutexGuard, OnceLock, atomic};
pub(crate) use std::thread;

use atomic::{AtomicBool, Ordering};
use event_listener::{Event, Listener};
use std::sync::PoisonError;

/// Whether loom is exploring this code. A model has no clock, and spinning only adds schedules.
pub(crate) const MODELLED: bool = false;

/// Declares a thread-local whose type has no destructor, so that it lasts as long as its thread.
macro_rules! thread_state {
    ($(#[$doc:meta])* static $name:ident: $ty:ty = $init:expr;) => {
        std::thread_local!($(#[$doc])* static $name: $ty = const { $init });
    };
}
pub(crate) use thread_state;

/// A lock that ignores poisoning: no user code runs under it, so no panic leaves its data half changed.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Mutex(std::sync::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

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

    /// Like `park`, for at most `limit`.
    pub(crate) fn park_for(&self, limit: std::time::Duration) {
        event_listener::listener!(self.event => listener);
        if !self.token.load(Ordering::SeqCst) {
            listener.wait_timeout(limit);
        }
        self.token.swap(false, Ordering::SeqCst);
    }

    pub(crate) fn unpark(&self) {
        if !self.token.swap(true, Ordering::SeqCst) {
            self.event.notify(1);
        }
    }
}

/// Stands for memory that is reached through raw pointers, so that a model can see races on it.
#[derive(Debug, Default)]
pub(crate) struct Witness(());

impl Witness {
    #[inline(always)]
    pub(crate) fn read(&self) {}

    #[inline(always)]
    pub(crate) fn write(&self) {}
}
