//! The second branches of the joins on a worker's native stack.
//!
//! An entry is not yet a task: its header has only a vtable and a scope, and it holds no unit. Whoever takes it
//! makes it one. Entries nest as the native frames do, so the owner pushes and pops by index alone.
//!
//! One atomic exchange on the entry's slot decides between its owner and a thief. Thieves take the oldest entry
//! first, under a lock. An owner that lost passes through that lock too, so it stays inside the entry's scope
//! until the thief has taken a unit of it.
//!
//! Models: `thief_against_owner_of_a_branch`, `stolen_branch_woken_onto_its_owner`.

use super::frame::{Header, Task, VTable};
use super::run::Runnable;
use super::scope::ScopePtr;
use super::state::Snapshot;
use crate::primitives::atomic::{AtomicPtr, AtomicUsize, Ordering::*};
use crate::primitives::{MODELLED, Mutex, Padded};
use std::ptr::{self, NonNull};

/// A join nested deeper than this is treated like one below the stack floor.
pub(super) const CAPACITY: usize = if MODELLED { 2 } else { 2048 };

/// Marks a slot whose entry has been made a task.
const TAKEN: usize = 1;

pub(super) struct Latent {
    slots: [AtomicPtr<Header>; CAPACITY],
    thieves: Padded<Thieves>,
}

struct Thieves {
    /// How many entries are taken, which is also the index of the oldest one left. Written under `lock`.
    taken: AtomicUsize,
    lock: Mutex<()>,
}

impl Latent {
    pub(super) fn new() -> Latent {
        Latent {
            slots: std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
            thieves: Padded(Thieves { taken: AtomicUsize::new(0), lock: Mutex::new(()) }),
        }
    }

    /// Puts `branch` on offer.
    ///
    /// # Safety
    /// Only the owner calls this, with `depth` the number of its entries. The frame matches `vtable` and holds a
    /// `Send` future that may become a task of `scope` (R2). The caller calls `pop` before it leaves `scope`.
    #[inline(always)]
    pub(super) unsafe fn push(&self, depth: usize, branch: Task, vtable: &'static VTable, scope: ScopePtr) {
        let header = branch.0.as_ptr();
        // SAFETY: the frame is still private.
        unsafe {
            (&raw mut (*header).vtable).write(vtable);
            (&raw mut (*header).scope).write(scope);
        }
        self.slots[depth].store(header, Release);
    }

    /// Withdraws the owner's newest entry, at `depth`. False if it has been made a task.
    #[inline(always)]
    pub(super) fn pop(&self, depth: usize) -> bool {
        let taken = self.slots[depth].swap(ptr::null_mut(), Relaxed).addr() & TAKEN != 0;
        if taken {
            self.await_thief(depth);
        }
        !taken
    }

    #[cold]
    #[inline(never)]
    fn await_thief(&self, depth: usize) {
        let _thief_is_done = self.thieves.lock.lock();
        self.thieves.taken.store(depth, Relaxed);
    }

    fn oldest(&self) -> Option<(usize, NonNull<Header>)> {
        let index = self.thieves.taken.load(Relaxed);
        let entry = NonNull::new(self.slots.get(index)?.load(Relaxed))?;
        Some((index, entry))
    }

    /// May err towards true while a thief is at work.
    pub(super) fn has_work(&self) -> bool {
        self.oldest().is_some()
    }

    /// Makes the oldest entry a task. Any thread may, the owner too.
    pub(super) fn take_oldest(&self) -> Option<Runnable> {
        self.oldest()?;
        let _lock = self.thieves.lock.lock();
        let (index, entry) = self.oldest()?;
        let marked = entry.as_ptr().map_addr(|address| address | TAKEN);
        // The owner may have reused the address for another entry meanwhile, which is just as good to take.
        let entry = self.slots[index].compare_exchange(entry.as_ptr(), marked, Acquire, Relaxed).ok()?;
        // SAFETY: the exchange acquired what `push` wrote and made the frame ours. The owner cannot get past
        // `pop` while we hold the lock, so its scope is open.
        let task = unsafe {
            let (task, vtable, scope) =
                (Task(NonNull::new_unchecked(entry)), (*entry).vtable, (*entry).scope);
            scope.add_units(1);
            task.init(Snapshot::JOINABLE, vtable, scope, None);
            Runnable::new(task)
        };
        self.thieves.taken.store(index + 1, Release);
        Some(task)
    }

    /// For the owner: whether a branch from `depth` on was taken and has panicked or been cancelled.
    pub(super) fn any_taken_has_stopped(&self, depth: usize) -> bool {
        let slots = self.slots.get(depth..self.thieves.taken.load(Acquire)).unwrap_or_default();
        slots.iter().any(|slot| {
            let entry = slot.load(Relaxed).map_addr(|address| address & !TAKEN);
            // Its header was complete before `taken` rose, and its join, on our stack, has the handle.
            NonNull::new(entry).is_some_and(|header| Task(header).state.load().is_stopped())
        })
    }
}
