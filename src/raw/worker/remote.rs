//! The side of a worker that other threads see: its queues, and the requests that they leave for it.

use super::counters::Counters;
use super::deque::{FenceRefused, SplitDeque, StealGuard};
use super::local::adopt;
use crate::primitives::atomic::{AtomicPtr, AtomicU8, Ordering::*, fence};
use crate::primitives::queue::{Deque, Stealer};
use crate::primitives::{CORE_LOOM, Padded};
use crate::raw::sync::{Claim, Helping, is_closure};
use crate::raw::task::{Header, Runnable, Task};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, AtomicUsize, compiler_fence};

/// An idle worker wants to hear of the next task or branch.
const WANTED: u8 = 1;
/// Inline work must unwind, so that the worker's loop can look around.
const GIVE_WAY: u8 = 2;
/// Others cannot fence this thread from outside, so it must start to fence its own pops. In a model the request
/// stands, and makes it fence after each push too.
const SELF_FENCE: u8 = 4;

/// The most tasks that a thief takes beyond the first.
const MAX_BATCH: usize = 128;

/// A thief asks a worker to make work public, and takes it by force only at one attempt in this many, since that
/// interrupts every running thread.
pub(crate) const ATTEMPTS_PER_FORCE: u64 = if CORE_LOOM || cfg!(miri) { 1 } else { 8 };

/// Thieves take from its three queues, and leave requests in one byte that the owner reads after each push.
pub(crate) struct Remote {
    /// New tasks and continuations.
    pub(in crate::raw) fresh: SplitDeque,
    /// The second branches of the joins on the worker's stack.
    pub(in crate::raw) offered: SplitDeque,
    /// The closures that were spawned here in `sync` scopes.
    pub(in crate::raw) spawned: SplitDeque,
    /// By how much the indices of `spawned` have been moved down so far. Only the worker uses it.
    pub(super) spawned_shift: AtomicUsize,
    pub(in crate::raw) helping: Padded<Helping>,
    pub(in crate::raw) woken: Stealer<Runnable>,
    requests: Padded<AtomicU8>,
    /// The child of a work-first fork, while its parent returns to the worker.
    forked: AtomicPtr<Header>,
    pub(crate) counters: Counters,
    pub(super) thieves: Padded<StealHistory>,
}

#[derive(Default)]
pub(in crate::raw) struct StealHistory {
    /// How often thieves have taken something from this worker.
    pub(super) times_stolen_from: AtomicU64,
    /// `Counters::resumed` as a thief last saw it. If that has not moved since, the worker is busy with one long
    /// poll.
    resumed_at_last_look: AtomicU64,
}

impl Remote {
    pub(in crate::raw) fn new(index: usize, woken: Stealer<Runnable>, self_fence: bool) -> Remote {
        Remote {
            fresh: SplitDeque::new(self_fence),
            offered: SplitDeque::new(self_fence),
            spawned: SplitDeque::new(self_fence),
            spawned_shift: AtomicUsize::new(0),
            helping: Padded::new(Helping::new(index)),
            woken,
            requests: Padded::new(AtomicU8::new(if CORE_LOOM && self_fence { SELF_FENCE } else { 0 })),
            forked: AtomicPtr::new(ptr::null_mut()),
            counters: Counters::default(),
            thieves: Padded::default(),
        }
    }

    pub(crate) fn has_work(&self) -> bool {
        self.has_tasks() || self.offered.len() > 0 || self.spawned.len() > 0
    }

    /// How many tasks, branches and closures wait here. The worker may be at work, so it is a hint.
    pub(crate) fn queued(&self) -> usize {
        let tasks = self.fresh.len() + self.woken.len() + usize::from(self.has_forked());
        tasks + self.offered.len() + self.spawned.len() + self.helping.pinned.closures()
    }

    pub(in crate::raw) fn has_tasks(&self) -> bool {
        self.fresh.len() > 0 || self.has_woken()
    }

    pub(crate) fn has_woken(&self) -> bool {
        !self.woken.is_empty()
    }

    /// Takes the tasks that are in the woken queue now. Any thread may.
    pub(crate) fn take_woken(&self) -> impl Iterator<Item = Runnable> {
        (0..self.woken.len()).map_while(|_| self.woken.steal())
    }

    /// Takes the oldest fresh task, and from a long queue passes some more to `spare`. With `force`, it does not
    /// wait for the owner to make any public.
    pub(super) fn steal_fresh(&self, force: bool, spare: &mut Vec<Runnable>) -> Option<Runnable> {
        let guard = self.lock_for_steal(&self.fresh, force)?;
        // SAFETY: an entry of this stack carries the right to run its task.
        let take = || guard.take(|task| unsafe { Runnable::new(task) });
        let first = take()?;
        spare.extend(std::iter::from_fn(take).take((guard.len() / 4).min(MAX_BATCH)));
        Some(first)
    }

    /// Like `steal_fresh`, for the second branch of the outermost join that still has one, if that is an async join.
    pub(super) fn steal_branch(&self, force: bool) -> Option<Runnable> {
        let guard = self.lock_for_steal(&self.offered, force)?;
        guard.peek().filter(|&entry| !is_closure(entry))?;
        // SAFETY: the entry is a branch, and `take` holds the lock.
        guard.take(|branch| unsafe { adopt(branch) })
    }

    /// Like `steal_fresh`, for a closure of a `sync` call. The thief must run the task at once.
    pub(super) fn steal_closure(&self, force: bool) -> Option<Runnable> {
        let claim =
            self.steal_spawned(force, |_| true).or_else(|| self.steal_offered_closure(force, |_| true));
        claim.map(Claim::into_task)
    }

    /// Takes the oldest woken task. If there is only one, its worker is likely to run it next, with the data that
    /// its waker left in the cache: a thief takes that one only if the worker has been stuck since the last look.
    pub(super) fn steal_woken(&self, force: bool, spare: &Deque<Runnable>) -> Option<Runnable> {
        let is_stuck = || {
            let resumed = self.counters.resumed.get();
            CORE_LOOM || self.thieves.resumed_at_last_look.swap(resumed, Relaxed) == resumed
        };
        match self.woken.len() {
            0 => None,
            1 if !(force && is_stuck()) => None,
            _ => self.woken.steal_some(spare),
        }
    }

    /// Locks `queue` if it has public entries or may be forced. Otherwise it asks the owner to publish some.
    /// Forcing is always allowed where the owner fences for itself, since it then needs no system call.
    pub(in crate::raw) fn lock_for_steal<'a>(
        &self,
        queue: &'a SplitDeque,
        force: bool,
    ) -> Option<StealGuard<'a>> {
        if queue.len() == 0 {
            return None;
        }
        if !(queue.has_public() || force || queue.owner_fences()) {
            if !self.is_work_wanted() {
                self.want_work();
            }
            return None;
        }
        let mut guard = queue.lock_public();
        if guard.len() == 0
            && let Err(FenceRefused) = guard.force()
        {
            self.require_self_fence();
            self.want_work();
        }
        Some(guard)
    }

    /// Asks the owner to make work public and call `Scheduler::wake_idle`, when it next has any.
    pub(crate) fn want_work(&self) {
        self.requests.fetch_or(WANTED, Release);
    }

    pub(crate) fn is_work_wanted(&self) -> bool {
        self.requests.load(Relaxed) & WANTED != 0
    }

    pub(crate) fn ask_to_give_way(&self) {
        self.requests.fetch_or(GIVE_WAY, Release);
    }

    fn require_self_fence(&self) {
        self.requests.fetch_or(SELF_FENCE, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn must_give_way(&self) -> bool {
        self.requests.load(Relaxed) & GIVE_WAY != 0
    }

    /// Clears a request to give way, and acquires what its sender queued.
    #[inline(always)]
    pub(super) fn take_give_way(&self) -> bool {
        self.must_give_way() && self.requests.fetch_and(!GIVE_WAY, Acquire) & GIVE_WAY != 0
    }

    /// For the owner, after publishing work: whether anybody has asked for anything.
    ///
    /// This is the cheap half of the handshake in `scheduler::idle`. It says there why no fence is needed.
    #[inline(always)]
    pub(in crate::raw) fn has_requests(&self) -> bool {
        compiler_fence(SeqCst);
        self.requests.load(Relaxed) != 0
    }

    /// Like `has_requests`, for a caller that does not give way.
    #[inline(always)]
    pub(super) fn has_thieves_waiting(&self) -> bool {
        compiler_fence(SeqCst);
        self.requests.load(Relaxed) & !GIVE_WAY != 0
    }

    /// Clears a request to hear of work, and returns whether there was one. An owner that has been told to fence
    /// for itself does so first, since a thief could not do it from outside.
    ///
    /// # Safety
    /// This thread has the worker.
    #[inline]
    pub(super) unsafe fn take_wanted(&self) -> bool {
        if self.requests.load(Relaxed) & SELF_FENCE != 0 {
            if CORE_LOOM {
                fence(SeqCst);
            } else {
                self.requests.fetch_and(!SELF_FENCE, Relaxed);
                // SAFETY: the caller is the owner.
                [&self.fresh, &self.offered, &self.spawned]
                    .into_iter()
                    .for_each(|deque| unsafe { deque.start_fencing() });
            }
        }
        self.is_work_wanted() && self.requests.fetch_and(!WANTED, Acquire) & WANTED != 0
    }

    /// Leaves the child of a work-first fork for the worker's loop. Only the owner calls it, and only with the slot
    /// empty.
    #[inline]
    pub(in crate::raw) fn set_forked(&self, child: Runnable) {
        self.forked.store(child.task().0.as_ptr(), Release);
    }

    #[inline(always)]
    pub(crate) fn has_forked(&self) -> bool {
        !self.forked.load(Relaxed).is_null()
    }

    /// Takes the child of a work-first fork. Any thread may, in case its parent is slow to return.
    #[inline]
    pub(crate) fn take_forked(&self) -> Option<Runnable> {
        if !self.has_forked() {
            return None;
        }
        let child = NonNull::new(self.forked.swap(ptr::null_mut(), Acquire))?;
        // SAFETY: `set_forked` left the right to run it here, and only one swap can find it.
        Some(unsafe { Runnable::new(Task(child)) })
    }
}
