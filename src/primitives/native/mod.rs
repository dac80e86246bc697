//! The primitives of a real process.

pub(crate) mod affinity;
mod fence;
#[cfg_attr(any(loom, target_family = "wasm"), path = "condvar_parker.rs")]
mod parker;
pub(crate) mod queue;
#[cfg(feature = "analysis")]
pub(crate) mod signals;
pub(crate) mod system;

pub(crate) use parker::Parker;
pub(crate) use std::sync::{MutexGuard, OnceLock, atomic};
pub(crate) use std::thread;

use std::sync::PoisonError;

/// Whether loom is exploring this code. A model has no clock, and spinning only adds schedules.
pub(crate) const CORE_LOOM: bool = false;

/// Declares a thread-local whose type has no destructor, so that it lasts as long as its thread.
#[cfg(not(all(feature = "loom", any(loom, serrano_loom))))]
macro_rules! thread_state {
    ($(#[$doc:meta])* static $name:ident: $ty:ty = $init:expr;) => {
        std::thread_local!($(#[$doc])* static $name: $ty = const { $init });
    };
}

/// The same, and under `serrano::model` each of loom's threads has its own.
#[cfg(all(feature = "loom", any(loom, serrano_loom)))]
macro_rules! thread_state {
    ($(#[$doc:meta])* static $name:ident: $ty:ty = $init:expr;) => {
        $(#[$doc])*
        static $name: $crate::primitives::ThreadState<$ty> = {
            std::thread_local!(static NATIVE: $ty = const { $init });
            loom::thread_local!(static EXPLORED: $ty = $init);
            $crate::primitives::ThreadState(&NATIVE, &EXPLORED)
        };
    };
}
pub(crate) use thread_state;

#[cfg(all(feature = "loom", any(loom, serrano_loom)))]
pub(crate) struct ThreadState<T: 'static>(
    pub(crate) &'static std::thread::LocalKey<T>,
    pub(crate) &'static loom::thread::LocalKey<T>,
);

#[cfg(all(feature = "loom", any(loom, serrano_loom)))]
impl<T> ThreadState<T> {
    pub(crate) fn with<R>(&self, user: impl FnOnce(&T) -> R) -> R {
        if super::explorer::is_on_loom() { self.1.with(user) } else { self.0.with(user) }
    }
}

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

/// Stands for memory that is reached through raw pointers, so that a model can see races on it.
#[derive(Debug, Default)]
pub(crate) struct Witness(());

impl Witness {
    #[inline(always)]
    pub(crate) fn read(&self) {}

    #[inline(always)]
    pub(crate) fn write(&self) {}
}
