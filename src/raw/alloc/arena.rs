//! Arenas: a bin for each size of frame, used by one thread at a time.
//!
//! Frames outlive the thread that cut them, so an arena is never freed. It passes to a later thread, which then
//! fills the gaps in its chunks.

use super::chunk::Bin;
use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// How many sizes of frame there are, a grain apart.
pub(super) const CLASSES: usize = 32;

type Bins = &'static [Bin; CLASSES];

/// Dropping it leaves its bins to the next thread.
pub(super) struct Arena(Cell<Bins>);

fn vacant() -> MutexGuard<'static, Vec<Bins>> {
    static VACANT: Mutex<Vec<Bins>> = Mutex::new(Vec::new());
    VACANT.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Arena {
    pub(super) fn lease() -> Arena {
        let bins = vacant().pop();
        Arena(Cell::new(bins.unwrap_or_else(|| Box::leak(Box::default()))))
    }

    pub(super) fn bin(&self, class: usize) -> &'static Bin {
        if self.0.get()[class].is_inherited() {
            self.0.set(Box::leak(Box::default()));
        }
        &self.0.get()[class]
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        vacant().push(self.0.get());
    }
}
