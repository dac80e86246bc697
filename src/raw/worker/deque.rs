//! A stack whose oldest entries other threads can steal, and whose owner needs no fence and no locked instruction.
//!
//! Entries `top..split` are *public*: a thief takes them under the lock. Entries `split..bottom` are *private*:
//! the owner pushes and pops them with plain loads and stores, and makes some public when asked.
//!
//! An owner that is deep in a long leaf cannot be asked, so a thief may also raise `split` by force. That races
//! with the owner's pop. The owner lowers `bottom` and then reads `split`; the thief raises `split` and then reads
//! `bottom`. With a full fence between the two steps on each side, one of them sees the other. The thief supplies
//! both with a system call that makes every running thread fence (`system::fence_every_thread`). Where there is no such
//! call, the owner fences for itself in every pop.
//!
//! That call interrupts the whole process, and an owner that ran one long leaf is likely to run another. So after one
//! such call the owner fences for itself too, and later thieves need none. It stops once it pops so often that the
//! fences would slow it down.
//!
//! Models: `thief_against_owner_of_a_queue`, `thief_against_the_end_of_fencing`.

use crate::primitives::atomic::{AtomicPtr, AtomicUsize, Ordering::*, fence};
use crate::primitives::{CORE_LOOM, Mutex, MutexGuard, Padded, system};
use crate::raw::task::{Header, Task};
use std::cell::{Cell, UnsafeCell};
use std::ptr::{self, NonNull};
use std::sync::atomic::compiler_fence;
use std::time::{Duration, Instant};

/// The index of the first entry. The slot below stays empty, so that `bottom - 1` is always a slot.
pub(super) const BASE: usize = 1;

const INITIAL_SLOTS: usize = if CORE_LOOM { 3 } else { 256 };

/// In `split`: the owner fences for itself. It changes under the lock, and only the owner clears it. As the top bit it
/// makes `split` larger than any index, so `pop_private` always fails, and the fence can be in `reclaim`.
const OWNER_FENCES: usize = 1 << (usize::BITS - 1);

/// An owner stops fencing once `QUICK_POPS` pops take less than `QUICK_POPS_WITHIN`. Slower pops hide the cost of a
/// fence, and quicker ones come with pushes, which answer a thief before it turns to force.
const QUICK_POPS: u32 = 64;
const QUICK_POPS_WITHIN: Duration = Duration::from_micros(500);

/// How many of the oldest entries count as the *front*, which thieves take next. Only tracing cares: a join asks for
/// the current span, which is dear, only if its offer lands in the front (`hooks/tracing.rs`).
#[cfg(feature = "tracing")]
const FRONT: usize = 3;

type Slots = Box<[AtomicPtr<Header>]>;

/// The *owner* in the contracts below is the one thread that pushes and pops. The role may pass to another thread,
/// with a synchronisation between them.
#[repr(C)]
pub(in crate::raw) struct SplitDeque {
    bottom: AtomicUsize,
    /// Written under the lock. It may carry `OWNER_FENCES`.
    split: AtomicUsize,
    /// Replaced by the owner under the lock, and read by others only under it.
    slots: UnsafeCell<Slots>,
    /// Pops that came to `reclaim`, for the owner alone.
    slow_pops: Cell<u32>,
    thieves: Padded<Thieves>,
}

struct Thieves {
    /// The deque's one lock. Its value is `Some` while the owner fences only for a while, and says since when its pops
    /// are being timed. With `None` the owner fences for good if `OWNER_FENCES` is set, and else not at all.
    lock: Mutex<Option<Instant>>,
    /// Written under the lock.
    top: AtomicUsize,
    /// `top + FRONT`, or `usize::MAX`. It is only a hint, so a model need not see it.
    #[cfg(feature = "tracing")]
    front_end: std::sync::atomic::AtomicUsize,
}

// SAFETY: `slots` and `slow_pops` are shared as their comments say, and everything else is atomic.
unsafe impl Sync for SplitDeque {}

/// A thief's access to the public entries.
pub(in crate::raw) struct StealGuard<'a> {
    queue: &'a SplitDeque,
    lock: MutexGuard<'a, Option<Instant>>,
}

/// The system would not fence the owner, which must be asked to fence for itself.
pub(in crate::raw) struct FenceRefused;

impl SplitDeque {
    /// It has no room until `make_room` is called.
    pub(in crate::raw) fn new(owner_fences: bool) -> SplitDeque {
        SplitDeque {
            bottom: AtomicUsize::new(BASE),
            split: AtomicUsize::new(if owner_fences { BASE | OWNER_FENCES } else { BASE }),
            slots: UnsafeCell::new(empty_slots(BASE)),
            slow_pops: Cell::new(0),
            thieves: Padded::new(Thieves {
                lock: Mutex::new(None),
                top: AtomicUsize::new(BASE),
                #[cfg(feature = "tracing")]
                front_end: (BASE + FRONT).into(),
            }),
        }
    }

    /// The index of the next push.
    #[inline(always)]
    pub(super) fn bottom(&self) -> usize {
        self.bottom.load(Relaxed)
    }

    /// The index of the oldest entry that has not been taken.
    #[inline(always)]
    pub(super) fn top(&self) -> usize {
        self.thieves.top.load(Acquire)
    }

    /// The caller holds the lock.
    #[inline]
    fn set_top(&self, top: usize) {
        self.thieves.top.store(top, Release);
        // The front moves with `top`, unless it is widened to every entry.
        #[cfg(feature = "tracing")]
        self.widen_front(self.thieves.front_end.load(Relaxed) == usize::MAX);
    }

    /// Whether the next push would be in the front.
    #[cfg(feature = "tracing")]
    #[inline(always)]
    pub(in crate::raw) fn pushes_to_front(&self) -> bool {
        self.bottom() < self.thieves.front_end.load(Relaxed)
    }

    /// Makes every entry count as the front, so that every join asks for its span, or again only the oldest `FRONT`.
    #[cfg(feature = "tracing")]
    #[inline]
    pub(in crate::raw) fn widen_front(&self, to_all: bool) {
        self.thieves.front_end.store(if to_all { usize::MAX } else { self.top() + FRONT }, Relaxed);
    }

    /// How many entries there are, public or not. Other threads may be at work, so it is a hint.
    #[inline(always)]
    pub(in crate::raw) fn len(&self) -> usize {
        self.bottom().saturating_sub(self.top())
    }

    pub(super) fn has_public(&self) -> bool {
        self.split() > self.top()
    }

    pub(super) fn owner_fences(&self) -> bool {
        self.split.load(Acquire) & OWNER_FENCES != 0
    }

    #[inline]
    fn split(&self) -> usize {
        self.split.load(Relaxed) & !OWNER_FENCES
    }

    /// Moves the border between public and private entries. The caller holds the lock.
    fn set_split(&self, split: usize) {
        self.split.store(split | self.split.load(Relaxed) & OWNER_FENCES, Release);
    }

    /// From now on every pop takes the slow path, which has the owner's own fence.
    ///
    /// # Safety
    /// The caller is the owner.
    pub(super) unsafe fn start_fencing(&self) {
        let mut counted_from = self.thieves.lock.lock();
        *counted_from = None;
        self.split.store(self.split() | OWNER_FENCES, Release);
    }

    /// Stops fencing if `should_stop` says so, which may restart the count.
    ///
    /// # Safety
    /// The caller is the owner.
    #[cold]
    pub(super) unsafe fn stop_fencing_if(&self, should_stop: impl FnOnce(&mut Option<Instant>) -> bool) {
        // A thief that has seen the flag relies on it for as long as it holds the lock.
        let mut counted_from = self.thieves.lock.lock();
        if should_stop(&mut counted_from) {
            *counted_from = None;
            self.split.store(self.split(), Release);
        }
    }

    /// # Safety
    /// The caller is the owner or holds the lock, and does not keep the slice across `make_room`.
    #[inline(always)]
    unsafe fn slots(&self) -> &[AtomicPtr<Header>] {
        // SAFETY: the caller is the owner or holds the lock, so nobody replaces them.
        unsafe { &*self.slots.get() }
    }

    /// The entry at `index`. A thief may have taken it and freed its task, so the caller must win it before a
    /// dereference.
    ///
    /// # Safety
    /// The caller is the owner and `index` is below `bottom`, or it holds the lock and `index` is below `split`.
    #[inline(always)]
    pub(super) unsafe fn entry(&self, index: usize) -> *mut Header {
        // SAFETY: the caller may read the slots, and `bottom` and `split` never pass their end.
        unsafe { self.slots().get_unchecked(index) }.load(Relaxed)
    }

    /// Whether a push at `index`, the bottom, would fit.
    ///
    /// # Safety
    /// The caller is the owner.
    #[inline(always)]
    pub(super) unsafe fn has_room(&self, index: usize) -> bool {
        // SAFETY: the caller is the owner.
        index < unsafe { self.slots() }.len()
    }

    /// Pushes a private entry. The Release store of `bottom` hands the task's frame to any thief that later forces
    /// it.
    ///
    /// # Safety
    /// The caller is the owner, `index` is the bottom, and `has_room(index)` holds.
    #[inline(always)]
    pub(super) unsafe fn push_at(&self, index: usize, task: Task) {
        // SAFETY: the caller is the owner, and has checked that `index` is within the slots.
        unsafe { self.slots().get_unchecked(index) }.store(task.0.as_ptr(), Relaxed);
        self.bottom.store(index + 1, Release);
    }

    /// Lowers the bottom to `index`. True if that entry was surely private, and so is now the owner's. Otherwise
    /// the caller must settle the matter under the lock, as `reclaim` does.
    ///
    /// The compiler fence only keeps the store before the load in the program. The processor may still swap them,
    /// which a forcing thief rules out by fencing this thread from outside.
    ///
    /// # Safety
    /// The caller is the owner, and `index` is that of an entry which it pushed and has not popped.
    #[inline(always)]
    pub(super) unsafe fn pop_private(&self, index: usize) -> bool {
        self.bottom.store(index, Release);
        compiler_fence(SeqCst);
        index >= self.split.load(Relaxed)
    }

    /// Settles the race for an entry that may be public: true if no thief took it. If one did, that thief has
    /// finished with the lock, and the deque is empty with its bottom at `empty_at`.
    ///
    /// A deque of tasks starts again at `BASE`. The others keep their position, since joins and scopes further up the
    /// stack remember indices into them.
    ///
    /// # Safety
    /// The caller is the owner, `pop_private(index)` has just failed, and `empty_at` is in `BASE..=index + 1`.
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn reclaim(&self, index: usize, empty_at: usize) -> bool {
        self.slow_pops.set(self.slow_pops.get().wrapping_add(1));
        if self.slow_pops.get().is_multiple_of(QUICK_POPS) {
            // SAFETY: our caller is the owner.
            unsafe { self.stop_fencing_if(were_pops_quick) };
        }
        fence(SeqCst);
        if index >= self.split() {
            return true;
        }
        let _lock = self.thieves.lock.lock();
        let top = self.top();
        if index < top {
            self.bottom.store(empty_at, Release);
            self.set_split(empty_at);
            self.set_top(empty_at);
            return false;
        }
        // Taking back half of the rest too makes n pops of public entries lock only log n times.
        self.set_split(top + (index - top) / 2);
        true
    }

    /// Takes `task` out if it is among the newest `reach` entries, and reverses those above it. Code that awaits
    /// handles in the order of their spawns then finds each next task on top. Thieves may miss them meanwhile.
    ///
    /// # Safety
    /// The caller is the owner.
    #[inline]
    pub(in crate::raw) unsafe fn remove(&self, task: Task, reach: usize) -> bool {
        let bottom = self.bottom();
        // SAFETY: the caller is the owner, and every index is below the bottom.
        unsafe {
            let mut newest = bottom.saturating_sub(reach).max(BASE)..bottom;
            let Some(index) = newest.rfind(|&index| self.entry(index) == task.0.as_ptr()) else {
                return false;
            };
            // Lowering the bottom to an entry claims all above it too.
            let lock = (!self.pop_private(index)).then(|| self.thieves.lock.lock());
            let is_ours = lock.is_none() || index >= self.top();
            if is_ours {
                let slots = &self.slots()[index..bottom];
                for (low, high) in slots.iter().zip(slots.iter().rev()).take(slots.len() / 2) {
                    let entry = low.load(Relaxed);
                    low.store(high.load(Relaxed), Relaxed);
                    high.store(entry, Relaxed);
                }
            }
            let bottom = bottom - usize::from(is_ours);
            if lock.is_some() {
                self.set_split(self.split().min(bottom));
            }
            self.bottom.store(bottom, Release);
            is_ours
        }
    }

    /// Makes the older half of the private entries public, or all of them.
    ///
    /// # Safety
    /// The caller is the owner.
    pub(super) unsafe fn publish(&self, all: bool) {
        if self.bottom() > self.split() {
            let _lock = self.thieves.lock.lock();
            let (split, bottom) = (self.split(), self.bottom());
            self.set_split(if all { bottom } else { older_half(split, bottom) });
        }
    }

    /// Leaves room for at least as many entries again. With `compact`, the entries move down over those that were
    /// taken, and the slots may shrink.
    ///
    /// # Safety
    /// The caller is the owner. With `compact`, it uses no index that it got before this call.
    #[cold]
    pub(super) unsafe fn make_room(&self, compact: bool) {
        let _lock = self.thieves.lock.lock();
        let (top, bottom) = (self.top(), self.bottom());
        let shift = if compact { top - BASE } else { 0 };
        let slots = empty_slots((2 * (bottom - shift)).max(INITIAL_SLOTS));
        for index in BASE + shift..bottom {
            // SAFETY: the caller is the owner, and `index` is below the bottom.
            slots[index - shift].store(unsafe { self.entry(index) }, Relaxed);
        }
        // SAFETY: we are the owner and hold the lock, so nobody else is reading them.
        unsafe { *self.slots.get() = slots };
        self.set_top(top - shift);
        self.set_split(self.split() - shift);
        self.bottom.store(bottom - shift, Release);
    }

    /// Moves the entries for which `sinks` holds to the old end, keeping the order within each group. That lets other
    /// jobs' tasks run first when one job has had its time slice. No thief can take an entry while `sinks` looks at it.
    ///
    /// # Safety
    /// The caller is the owner, and keeps no entry's index.
    pub(super) unsafe fn sink(&self, sinks: impl Fn(Task) -> bool) {
        let _lock = self.thieves.lock.lock();
        // SAFETY: the caller is the owner.
        let slots = &unsafe { self.slots() }[self.top()..self.bottom()];
        let entries = slots.iter().filter_map(|slot| NonNull::new(slot.load(Relaxed))).map(Task);
        let (lower, upper): (Vec<Task>, Vec<Task>) = entries.partition(|&task| sinks(task));
        slots
            .iter()
            .zip(lower.iter().chain(&upper))
            .for_each(|(slot, task)| slot.store(task.0.as_ptr(), Relaxed));
    }

    /// Gives back the memory of a stack that was long and is now short.
    ///
    /// # Safety
    /// The caller is the owner, and keeps no entry's index.
    pub(super) unsafe fn shrink(&self) {
        // SAFETY: the caller is the owner, and lets the entries move.
        unsafe {
            if self.slots().len() > 16 * INITIAL_SLOTS.max(self.len()) {
                self.make_room(true);
            }
        }
    }

    /// Locks the public entries.
    pub(in crate::raw) fn lock_public(&self) -> StealGuard<'_> {
        StealGuard { queue: self, lock: self.thieves.lock.lock() }
    }
}

impl StealGuard<'_> {
    pub(in crate::raw) fn len(&self) -> usize {
        self.queue.split() - self.queue.top()
    }

    /// Makes the older half of the private entries public, without the owner's help.
    pub(super) fn force(&mut self) -> Result<(), FenceRefused> {
        let queue = self.queue;
        let (split, bottom) = (queue.split(), queue.bottom());
        if bottom <= split {
            return Ok(());
        }
        let wanted = older_half(split, bottom);
        let owner_fences = queue.owner_fences();
        // Once the system has fenced the owner, each of its pops sees the flag.
        queue.split.store(wanted | OWNER_FENCES, Release);
        fence(SeqCst);
        if !owner_fences {
            if !system::fence_every_thread() {
                queue.split.store(split, Release);
                return Err(FenceRefused);
            }
            *self.lock = Some(Instant::now());
        }
        // A pop before the fences shows in `bottom`. One after them sees `wanted`, and waits for the lock.
        queue.set_split(queue.bottom.load(Acquire).clamp(split, wanted));
        Ok(())
    }

    /// The index of the oldest public entry.
    pub(in crate::raw) fn oldest(&self) -> usize {
        self.queue.top()
    }

    /// The oldest public entry. The owner cannot take it while this guard exists.
    pub(in crate::raw) fn peek(&self) -> Option<Task> {
        // SAFETY: we hold the lock, and the index is below `split`.
        NonNull::new((self.len() > 0).then(|| unsafe { self.queue.entry(self.oldest()) })?).map(Task)
    }

    /// Takes the oldest public entry. `prepare` has it to itself before the owner can learn that it is gone.
    pub(in crate::raw) fn take<T>(&self, prepare: impl FnOnce(Task) -> T) -> Option<T> {
        let (top, taken) = (self.oldest(), prepare(self.peek()?));
        self.queue.set_top(top + 1);
        Some(taken)
    }
}

/// Whether the last `QUICK_POPS` pops took less than `QUICK_POPS_WITHIN`. It starts to time the next ones, and is false
/// for an owner that fences for good.
fn were_pops_quick(counted_from: &mut Option<Instant>) -> bool {
    counted_from.as_mut().is_some_and(|from| {
        let now = Instant::now();
        now - std::mem::replace(from, now) < QUICK_POPS_WITHIN
    })
}

fn older_half(from: usize, to: usize) -> usize {
    from + (to - from).div_ceil(2)
}

fn empty_slots(count: usize) -> Slots {
    (0..count).map(|_| AtomicPtr::new(ptr::null_mut())).collect()
}
