//! Room on a promise, phase, lock or finish, in which hooks keep what they know of it.

use super::{Awaited, Event, SLOTS, Site, SyncKind, key_of, notice};
use std::any::Any;
use std::sync::OnceLock;
use std::task::Waker;

/// Holds one value for each type that a hook asks for. It allocates nothing until then.
pub(crate) struct HookSlot([OnceLock<Box<Note>>; SLOTS]);

struct Note {
    value: Box<dyn Any + Send + Sync>,
    next: HookSlot,
}

impl HookSlot {
    pub(crate) const fn new() -> HookSlot {
        HookSlot([const { OnceLock::new() }; SLOTS])
    }

    /// The value of this type, which `make` gives if there is none. Only a hook calls it.
    pub(crate) fn note<T: Any + Send + Sync>(&self, make: impl Fn() -> T) -> &T {
        let mut hook_slot = self;
        loop {
            let slot = hook_slot.0.first().expect("no hook sees a slot unless `ENABLED`");
            let note = slot.get_or_init(|| Box::new(Note { value: Box::new(make()), next: HookSlot::new() }));
            match note.value.downcast_ref() {
                Some(value) => return value,
                None => hook_slot = &note.next,
            }
        }
    }

    #[inline(always)]
    pub(crate) fn release(&self, sync_kind: SyncKind) {
        notice(|| Event::Release(self, sync_kind));
    }

    /// Also ends the running task's wait for it.
    #[inline(always)]
    pub(crate) fn acquire(&self, sync_kind: SyncKind) {
        self.stop_waiting();
        notice(|| Event::Acquire(self, sync_kind));
    }

    /// See [`Event::Wait`]. The wait must end with `acquire` or `stop_waiting`.
    #[inline(always)]
    pub(crate) fn wait(&self, sync_kind: SyncKind, waker: &Waker, site: Site, made_at: Option<Site>) {
        let on = Awaited::Release(self, sync_kind);
        notice(|| Event::Wait { key: key_of(self), on, waker, site, made_at });
    }

    #[inline(always)]
    pub(crate) fn stop_waiting(&self) {
        notice(|| Event::StopWaiting { key: key_of(self) });
    }
}

impl Default for HookSlot {
    fn default() -> HookSlot {
        HookSlot::new()
    }
}

// Notes are only ever added, whole.
impl std::panic::UnwindSafe for HookSlot {}
impl std::panic::RefUnwindSafe for HookSlot {}
