//! The writing end of a single-assignment value.

use super::Shared;
use crate::error::{Error, ErrorKind};
use std::panic::Location;

/// A value that is put once and read by any number of tasks.
///
/// ```
/// let (promise, answer) = serrano::promise();
/// serrano::run(async |cx| {
///     cx.spawn(async { assert_eq!(*answer.get().await, 42) });
///     promise.put(42);
/// });
/// assert_eq!(answer.try_get(), Some(&42));
/// ```
#[doc(alias = "oneshot")]
#[track_caller]
pub fn promise<T>() -> (Promise<T>, Shared<T>) {
    let shared = Shared::unset();
    (Promise { unset: Some(shared.clone()), made_at: Location::caller() }, shared)
}

/// The right to put a [`promise`]'s value. Dropping it unset fails every reader, so none waits for ever.
#[must_use = "dropping a promise unset fails its readers"]
pub struct Promise<T> {
    unset: Option<Shared<T>>,
    made_at: &'static Location<'static>,
}

impl<T> Promise<T> {
    /// Sets the value and wakes its readers. It works from any thread, and only once:
    ///
    /// ```compile_fail,E0382
    /// let (promise, _answer) = serrano::promise();
    /// promise.put(1);
    /// promise.put(2);
    /// ```
    pub fn put(mut self, value: T) {
        if let Some(shared) = self.unset.take() {
            shared.settle(Ok(value));
        }
    }
}

#[cfg(feature = "analysis")]
impl<T> Promise<T> {
    pub(crate) fn hook_slot(&self) -> Option<&crate::raw::observe::HookSlot> {
        self.unset.as_ref().map(Shared::hook_slot)
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        if let Some(shared) = self.unset.take() {
            let message = format!("the promise made at {} was dropped without a value", self.made_at);
            shared.settle(Err(Error::new(ErrorKind::BrokenPromise, message)));
        }
    }
}

opaque_debug!(Promise<T>);
