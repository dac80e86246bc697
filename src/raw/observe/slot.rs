//! A place on a promise, phase, lock or finish in which hooks keep what they know of it.

use super::{Awaited, Carrier, Event, SLOTS, Site, key_of, notice};
use std::any::Any;
use std::sync::OnceLock;
use std::task::Waker;

/// Holds one value for each type that a hook asks for. It allocates nothing until then.
pub(crate) struct Beacon([OnceLock<Box<Note>>; SLOTS]);

struct Note {
    value: Box<dyn Any + Send + Sync>,
    next: Beacon,
}

impl Beacon {
    pub(crate) const fn new() -> Beacon {
        Beacon([const { OnceLock::new() }; SLOTS])
    }

    /// The value of this type, which `make` gives if there is none. Only a hook calls it.
    pub(crate) fn note<T: Any + Send + Sync>(&self, make: impl Fn() -> T) -> &T {
        let mut beacon = self;
        loop {
            let slot = beacon.0.first().expect("no hook hears of a beacon unless `ENABLED`");
            let note = slot.get_or_init(|| Box::new(Note { value: Box::new(make()), next: Beacon::new() }));
            match note.value.downcast_ref() {
                Some(value) => return value,
                None => beacon = &note.next,
            }
        }
    }

    #[inline(always)]
    pub(crate) fn release(&self, carrier: Carrier) {
        notice(|| Event::Release(self, carrier));
    }

    /// Also ends the running task's wait for it.
    #[inline(always)]
    pub(crate) fn acquire(&self, carrier: Carrier) {
        self.stop_waiting();
        notice(|| Event::Acquire(self, carrier));
    }

    /// See [`Event::Wait`]. The wait must end with `acquire` or `stop_waiting`.
    #[inline(always)]
    pub(crate) fn wait(&self, carrier: Carrier, waker: &Waker, site: Site) {
        notice(|| Event::Wait { key: key_of(self), on: Awaited::Release(self, carrier), waker, site });
    }

    #[inline(always)]
    pub(crate) fn stop_waiting(&self) {
        notice(|| Event::StopWaiting { key: key_of(self) });
    }
}

impl Default for Beacon {
    fn default() -> Beacon {
        Beacon::new()
    }
}

// Notes are only ever added, whole.
impl std::panic::UnwindSafe for Beacon {}
impl std::panic::RefUnwindSafe for Beacon {}
