//! A slot through which one value moves from one sender to one reader.
//!
//! Model: `reply_against_the_asker`.

use super::wake_all;
use crate::primitives::Mutex;
use std::task::{Poll, Waker};

/// No waker is cloned, woken or dropped under the lock.
pub(crate) struct Oneshot<T>(Mutex<Slot<T>>);

struct Slot<T> {
    value: Option<T>,
    reader: Option<Waker>,
}

impl<T> Oneshot<T> {
    pub(crate) fn new() -> Self {
        Oneshot(Mutex::new(Slot { value: None, reader: None }))
    }

    /// Leaves the value and wakes the reader. Call it once.
    pub(crate) fn send(&self, value: T) {
        let mut slot = self.0.lock();
        slot.value = Some(value);
        let reader = slot.reader.take();
        drop(slot);
        wake_all(reader);
    }

    /// Takes the value, or else keeps one clone of `waker` until it comes.
    pub(crate) fn poll(&self, waker: &Waker) -> Poll<T> {
        let mut spare = Some(waker.clone());
        let mut slot = self.0.lock();
        let value = slot.value.take();
        if value.is_none() {
            std::mem::swap(&mut slot.reader, &mut spare);
        }
        drop(slot);
        value.map_or(Poll::Pending, Poll::Ready)
    }
}
