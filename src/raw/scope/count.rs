//! A scope, and the count of units that tells a finish when its tasks are gone.
//!
//! A scope has two counts, much as an `Arc` has. `units` says whether it is open (S1), and whoever gives up the
//! last one *drains* it: drops its loan, wakes its owner, and gives up its unit of the parent. `references` keeps
//! only the memory (S3), and all the units together own one of those.
//!
//! Model: `last_child_against_owner`.

use super::collector::Collector;
use super::enter::EnteredScope;
use super::failure::{Failure, Stop, catch, contain};
use super::members::Shards;
use super::region::RegionData;
use crate::primitives::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicU64, Ordering::*};
use crate::primitives::{Mutex, MutexGuard, OnceLock, Witness};
use crate::raw::alloc::LINE;
use crate::raw::task::Task;
use crate::raw::worker::BATCH;
use crate::raw::{Scheduler, alloc};
use slab::Slab;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::task::Waker;

/// The scope's tasks are to be dropped rather than polled. Never cleared.
pub(super) const CANCELLED: u8 = 1;
/// Listed in its parent, or about to be.
pub(super) const LISTED: u8 = 2;
/// Owns a reference to its parent's memory.
const KEEPS_PARENT: u8 = 4;

pub(in crate::raw) struct Scope {
    /// One for each unfinished task and each child scope that outlived a poll, and all that threads hold as
    /// credits.
    units: AtomicU64,
    pub(in crate::raw) parent: Option<ScopePtr>,
    /// A copy of `RegionData::region`, which saves every spawn a load.
    pub(in crate::raw) region: u64,
    region_data: NonNull<RegionData>,
    /// Null until a holder of a unit needs it. Most scopes never do, and are freed without a locked instruction.
    trailer: AtomicPtr<Trailer>,
    /// Owners of the memory. It starts at two: the units, and whoever opened the scope.
    references: AtomicU32,
    pub(super) flags: AtomicU8,
    memory: Witness,
}

/// Every worker in a scope reads it for each task, so it gets a cache line to itself.
#[repr(C)]
struct Allocation(Scope, [u8; LINE.saturating_sub(size_of::<Scope>())]);

/// What a scope needs only once something suspends, fails or is cancelled.
pub(in crate::raw) struct Trailer {
    /// The region that this scope began, if it did.
    pub(in crate::raw) region_data: Option<RegionData>,
    pub(in crate::raw) synced: Mutex<Synced>,
    pub(super) shards: OnceLock<Shards>,
}

impl Trailer {
    fn new(region_data: Option<RegionData>) -> Box<Trailer> {
        Box::new(Trailer { region_data, synced: Mutex::default(), shards: OnceLock::new() })
    }
}

/// The fields under the scope's lock.
#[derive(Default)]
pub(in crate::raw) struct Synced {
    /// What a cancellation must reach.
    pub(super) members: Slab<Member>,
    /// How many tasks have ever been listed in `members`, which decides when to make shards.
    pub(super) listings: usize,
    /// Where this scope is in its parent's members, or for a root among the pool's roots.
    pub(in crate::raw) key: Option<usize>,
    /// How many scopes enclose this one, itself included, once somebody has asked.
    depth: Option<usize>,
    /// The earliest failure so far, which the finish will raise.
    pub(in crate::raw) failure: Option<Failure>,
    /// Takes failures in place of `failure`, so that they cancel nothing.
    pub(super) collector: Option<Collector>,
    /// Wakes the finish's future, for the event that `owner_state` names.
    pub(in crate::raw) waker: Option<Waker>,
    pub(in crate::raw) owner_state: OwnerState,
    /// The scope's share of the data that a `lend` gives its tasks to borrow.
    pub(in crate::raw) loan: Option<Box<dyn Send>>,
    /// The last unit has gone and the loan has been dropped, so the finish may give its result.
    pub(super) drained: bool,
}

/// A task that has suspended, or an open scope that has members. Each leaves the list before it ends.
#[derive(Clone, Copy)]
pub(in crate::raw) enum Member {
    Task(Task),
    Scope(ScopePtr),
}

/// What the finish's future is waiting for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::raw) enum OwnerState {
    /// Its body is unfinished, so only a cancellation concerns it.
    #[default]
    InBody,
    /// Only the tasks are left.
    AwaitsDrain,
    /// It was dropped.
    Gone,
}

/// A raw pointer to a scope. It is `Copy`, counts nothing, and yet derefs in safe code: whoever keeps one must know
/// that a unit or a `ScopeRef` keeps the scope allocated (S3).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::raw) struct ScopePtr(NonNull<Scope>);

impl Deref for ScopePtr {
    type Target = Scope;

    #[inline(always)]
    fn deref(&self) -> &Scope {
        // SAFETY: the holder knows the scope to be allocated (S3).
        unsafe { self.0.as_ref() }
    }
}

impl Scope {
    /// Only for a scope that is open. A `ScopeRef` is not enough: the data belongs to the ancestor that began the
    /// region.
    #[inline(always)]
    pub(in crate::raw) fn region_data(&self) -> &RegionData {
        // SAFETY: every caller holds a unit, so the ancestor that owns the data is open too (S2).
        unsafe { self.region_data.as_ref() }
    }

    #[inline(always)]
    pub(in crate::raw) fn scheduler(&self) -> &dyn Scheduler {
        self.region_data().scheduler()
    }

    /// Adds to a count that somebody's unit keeps above zero.
    #[inline]
    pub(in crate::raw) fn add_units(&self, units: u64) {
        self.units.fetch_add(units, Relaxed);
    }

    /// Adds to the count, unless the scope has closed.
    #[inline]
    pub(super) fn try_add_units(&self, more: u64) -> bool {
        self.units.fetch_update(Acquire, Acquire, |units| (units != 0).then_some(units + more)).is_ok()
    }

    /// Whether `units` are all that is left. If so, everything that the tasks did is visible.
    #[inline(always)]
    pub(in crate::raw) fn has_only(&self, units: u64) -> bool {
        self.units.load(Acquire) == units
    }

    #[inline(always)]
    pub(in crate::raw) fn trailer(&self) -> Option<&Trailer> {
        // SAFETY: a trailer is published with Release, and freed only with its scope.
        unsafe { self.trailer.load(Acquire).as_ref() }
    }

    /// Takes the scope's lock, making the trailer if need be. The caller holds a unit, unless it knows that the
    /// trailer exists: whoever closes a scope must see every trailer that it will ever have.
    pub(in crate::raw) fn synced(&self) -> MutexGuard<'_, Synced> {
        self.ensure_trailer().synced.lock()
    }

    pub(super) fn ensure_trailer(&self) -> &Trailer {
        self.trailer().unwrap_or_else(|| {
            let new = Box::into_raw(Trailer::new(None));
            match self.trailer.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire) {
                // SAFETY: it now belongs to the scope.
                Ok(_) => unsafe { &*new },
                // SAFETY: ours was never shared, and the winner's belongs to the scope.
                Err(winner) => unsafe {
                    drop(Box::from_raw(new));
                    &*winner
                },
            }
        })
    }
}

impl ScopePtr {
    /// For a header whose task never ran. It is compared, but never dereferenced.
    pub(in crate::raw) const NONE: ScopePtr = ScopePtr(NonNull::dangling());

    /// Opens a scope in its parent's region. The caller owns `BATCH` units and one reference.
    #[inline(always)]
    pub(in crate::raw) fn open(parent: ScopePtr) -> ScopePtr {
        ScopePtr::create(Some(parent), parent.region, parent.region_data, ptr::null_mut())
    }

    /// Like `open`, for a scope that begins a region.
    pub(super) fn open_region(parent: Option<ScopePtr>, region_data: RegionData) -> ScopePtr {
        let region = region_data.region;
        let trailer = Box::into_raw(Trailer::new(Some(region_data)));
        // SAFETY: just allocated.
        let region_data =
            unsafe { &(*trailer).region_data }.as_ref().map_or(NonNull::dangling(), NonNull::from);
        ScopePtr::create(parent, region, region_data, trailer)
    }

    #[inline(always)]
    fn create(
        parent: Option<ScopePtr>,
        region: u64,
        region_data: NonNull<RegionData>,
        trailer: *mut Trailer,
    ) -> ScopePtr {
        let memory = alloc::allocate::<Allocation>().cast::<Scope>();
        let scope = Scope {
            units: AtomicU64::new(BATCH),
            parent,
            region,
            region_data,
            trailer: AtomicPtr::new(trailer),
            references: AtomicU32::new(2),
            flags: AtomicU8::new(0),
            memory: Witness::default(),
        };
        // SAFETY: just allocated.
        unsafe { memory.write(scope) };
        ScopePtr(memory)
    }

    /// Frees a scope that nobody else has kept.
    ///
    /// # Safety
    /// The caller owns every unit and the opener's reference, and the scope has no trailer. Every other
    /// `ScopeRef` comes with a trailer, so there is none.
    #[inline(always)]
    pub(in crate::raw) unsafe fn discard(self) {
        self.memory.write();
        // SAFETY: `create` allocated this, and the caller holds the only claims to it.
        unsafe { alloc::free(self.0.cast::<Allocation>()) }
    }

    /// Keeps the memory. The caller holds a unit, or the lock of a list that has the scope as a member.
    pub(super) fn retain(self) -> ScopeRef {
        self.ensure_trailer();
        self.add_reference()
    }

    fn add_reference(self) -> ScopeRef {
        // As for `Arc`: leaked references must not wrap the count around.
        if self.references.fetch_add(1, Relaxed) > u32::MAX / 2 {
            std::process::abort();
        }
        ScopeRef(self)
    }

    /// Like `retain`, and the memory of every ancestor lasts as long. The caller holds a unit.
    pub(super) fn retain_with_ancestors(self) -> ScopeRef {
        let mut scope = self;
        while let Some(parent) = scope.parent
            && scope.flags.fetch_or(KEEPS_PARENT, Relaxed) & KEEPS_PARENT == 0
        {
            // The scope's own destruction drops it.
            std::mem::forget(parent.retain());
            scope = parent;
        }
        self.retain()
    }

    /// This scope and its ancestors, for a caller that holds a unit or has `retain_with_ancestors`.
    pub(super) fn upwards(self) -> impl Iterator<Item = ScopePtr> {
        std::iter::successors(Some(self), |scope| scope.parent)
    }

    /// How many scopes `upwards` gives. It is remembered, so that asking at each level of a recursion stays linear.
    pub(in crate::raw) fn depth(self) -> usize {
        let mut depth = 0;
        for scope in self.upwards() {
            let known = scope.trailer().and_then(|trailer| trailer.synced.lock().depth);
            depth += known.unwrap_or(1);
            if known.is_some() {
                break;
            }
        }
        *self.synced().depth.insert(depth)
    }

    /// Keeps the scope open, unless it has closed.
    pub(in crate::raw) fn try_hold(self) -> Option<UnitGuard> {
        self.try_add_units(1).then(|| UnitGuard(self))
    }

    /// Gives up units. The last one drains the scope and gives up its unit of the parent, and so on upwards.
    ///
    /// # Safety
    /// The caller owns that many units, at least one. If they may be the last, the scope holds its parent.
    pub(in crate::raw) unsafe fn release(self, units: u64) {
        let mut next = Some((self, units));
        while let Some((scope, units)) = next {
            scope.memory.read();
            // AcqRel: the last to leave collects everybody's writes for the owner.
            if scope.units.fetch_sub(units, AcqRel) != units {
                return;
            }
            next = scope.parent.map(|parent| (parent, 1));
            if let Some(trailer) = scope.trailer() {
                scope.drain(trailer);
            }
            drop(ScopeRef(scope));
        }
    }

    /// Tidies up after the last unit, while the scope still holds its parent.
    ///
    /// The loan goes first, since the owner takes its data back as soon as it sees `drained`. That flag and the
    /// owner's state change under one lock, so exactly one side deals with a failure: the owner if it is still
    /// there, and else this thread. User code (a destructor, a waker) runs only with the lock released.
    fn drain(self, trailer: &Trailer) {
        let mut synced = trailer.synced.lock();
        if let Some(loan) = synced.loan.take() {
            drop(synced);
            self.under_parent(|| drop(loan));
            synced = trailer.synced.lock();
        }
        if let Some(failure) = &mut synced.failure {
            failure.set_home(self.parent);
        }
        synced.drained = true;
        let key = synced.key.take();
        let orphan = if synced.owner_state == OwnerState::Gone { synced.failure.take() } else { None };
        let waker = if synced.owner_state == OwnerState::AwaitsDrain { synced.waker.take() } else { None };
        drop(synced);

        match (key, self.parent) {
            (Some(key), Some(parent)) => _ = parent.synced().members.remove(key),
            (Some(key), None) => self.scheduler().retire(key),
            (None, _) => {}
        }
        // The failure of an abandoned root has no scope above it, and is not the current one's business.
        if let (Some(failure), Some(_)) = (orphan, self.parent) {
            Stop::Failed(failure).report_abandoned();
        }
        if let Some(waker) = waker {
            self.wake_owner(waker);
        }
    }

    /// Runs user code on behalf of a closed scope, in its parent, which is still open (S4).
    fn under_parent(self, user_code: impl FnOnce()) {
        match self.parent {
            Some(parent) => EnteredScope::during(parent, || contain(user_code)),
            None => contain(user_code),
        }
    }

    /// Wakes the finish's future. The waker may be a user's and panic, which fails the scope around that future.
    pub(super) fn wake_owner(self, waker: Waker) {
        if let (Err(failure), Some(parent)) = (catch(|| waker.wake()), self.parent) {
            parent.fail(failure);
        }
    }
}

/// Keeps a scope's memory, but does not keep it open.
pub(crate) struct ScopeRef(ScopePtr);

// SAFETY: whatever changes in a scope is atomic or behind its lock, and what the lock guards is `Send`.
unsafe impl Send for ScopeRef {}
// SAFETY: a shared reference reaches only the same atomics and lock.
unsafe impl Sync for ScopeRef {}

impl ScopeRef {
    /// # Safety
    /// The caller opened `scope`, and gives up the reference that came with that.
    pub(super) unsafe fn of_opener(scope: ScopePtr) -> ScopeRef {
        ScopeRef(scope)
    }

    #[inline(always)]
    pub(in crate::raw) fn scope(&self) -> ScopePtr {
        self.0
    }

    /// Keeps the scope open, unless it has closed.
    pub(super) fn try_hold(&self) -> Option<UnitGuard> {
        self.0.try_hold()
    }
}

impl Clone for ScopeRef {
    fn clone(&self) -> ScopeRef {
        self.0.add_reference()
    }
}

impl Drop for ScopeRef {
    fn drop(&mut self) {
        let mut next = Some(self.0);
        while let Some(scope) = next {
            scope.memory.read();
            // A sole owner need not write: nobody else could add a reference.
            if scope.references.load(Acquire) != 1 && scope.references.fetch_sub(1, AcqRel) != 1 {
                return;
            }
            scope.memory.write();
            next = scope.parent.filter(|_| scope.flags.load(Relaxed) & KEEPS_PARENT != 0);
            let trailer = scope.trailer.load(Relaxed);
            // SAFETY: that was the last reference, and AcqRel put every other use before it.
            unsafe { alloc::free(scope.0.cast::<Allocation>()) };
            if !trailer.is_null() {
                // SAFETY: it came from a box, and belonged to the scope.
                drop(unsafe { Box::from_raw(trailer) });
            }
        }
    }
}

/// Owns one unit of a scope, and so keeps it open.
pub(in crate::raw) struct UnitGuard(ScopePtr);

impl UnitGuard {
    pub(in crate::raw) fn scope(&self) -> ScopePtr {
        self.0
    }
}

impl Drop for UnitGuard {
    fn drop(&mut self) {
        // SAFETY: we own one unit. It can be the last only after the opener has left, and by S2 the scope
        // then holds its parent.
        unsafe { self.0.release(1) }
    }
}
