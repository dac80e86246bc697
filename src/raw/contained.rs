//! A wrapper for users' values, whose destructor cannot abort the process.

use super::scope::drop_each;
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};

/// Drops its value as usual, except while the thread unwinds. A second panic would then abort, so it is
/// contained as by `drop_each`.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct Contained<T>(ManuallyDrop<T>);

impl<T> Contained<T> {
    #[inline(always)]
    pub(crate) fn new(value: T) -> Self {
        Contained(ManuallyDrop::new(value))
    }

    #[inline(always)]
    pub(crate) fn into_inner(self) -> T {
        // SAFETY: `self` is never dropped, so the value has one owner again.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }
}

impl<T> Deref for Contained<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Contained<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T> Drop for Contained<T> {
    #[inline]
    fn drop(&mut self) {
        if mem::needs_drop::<T>() && std::thread::panicking() {
            // SAFETY: the value is not used again.
            drop_while_unwinding(unsafe { ManuallyDrop::take(&mut self.0) });
        } else {
            // SAFETY: as above.
            unsafe { ManuallyDrop::drop(&mut self.0) }
        }
    }
}

#[cold]
#[inline(never)]
fn drop_while_unwinding<T>(value: T) {
    drop_each(Some(value));
}
