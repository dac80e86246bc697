//! The mutex. Its guard takes the value out, and puts it back.

use super::Monitor;
use crate::primitives::explorer::Line;
use std::ops::{Deref, DerefMut};

/// A lock that may be held across an `.await`.
pub struct Mutex<T>(Monitor<Option<Box<T>>>);

/// Holds a [`Mutex`] until it is dropped.
#[must_use = "the lock is freed at once if this is dropped"]
pub struct MutexGuard<'a, T> {
    mutex: &'a Mutex<T>,
    value: Option<Box<T>>,
}

impl<T> Mutex<T> {
    /// A lock that is free.
    pub fn new(value: T) -> Self {
        Mutex(Monitor::new(Some(Box::new(value))))
    }

    /// Waits for the lock.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing.
    ///
    /// # Panics
    /// Outside a model.
    #[track_caller]
    pub fn lock(&self) -> impl Future<Output = MutexGuard<'_, T>> {
        let value = self.0.wait("a mutex", Line::of_caller(), Option::take);
        async { MutexGuard { value: Some(value.await), mutex: self } }
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Mutex::new(T::default())
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("only its destructor empties a guard")
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("only its destructor empties a guard")
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        self.mutex.0.change(|slot| *slot = self.value.take());
    }
}

opaque_debug!(Mutex<T>);

impl<T: std::fmt::Debug> std::fmt::Debug for MutexGuard<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        T::fmt(self, f)
    }
}
