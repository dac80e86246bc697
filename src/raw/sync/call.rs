//! A *call*: what the closures of one `scope`, or the stolen closure of one `join`, report back to.
//!
//! The caller, its *owner*, does not return before its own deque is drained and `pending` is zero (C1). So whoever
//! is counted in `pending` may use the call, its finish and its hook set, and every call further out.
//!
//! Models: `thief_against_owner_of_a_join`, `post_against_a_sleeping_owner`.

use super::detached::Ownerless;
use crate::primitives::atomic::{AtomicU8, AtomicUsize, Ordering::*};
use crate::primitives::{Mutex, Parker, Witness};
use crate::raw::hooks::{HookSet, Hooks};
use crate::raw::scope::{Failure, ScopePtr, catch, contain};
use crate::raw::task::Task;
use crate::raw::worker::{Current, Remote};
use std::ptr::{self, NonNull};
use std::sync::Arc;

/// In `pending`: the owner is parked, or about to be.
const ASLEEP: usize = 1;
/// In `pending`: one posted closure, or one helper.
const ONE: usize = 2;

/// In `flags`: closures that have not started are dropped uncalled.
const ABANDONED: u8 = 1;
/// In `flags`: `ends` is not empty. The owner of a call without it never takes that lock.
const HAS_ENDS: u8 = 2;
/// In `flags`: nobody waits for the call, and its one helper frees it.
const OWNERLESS: u8 = 4;

/// What a panic means for the closures that have not started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AfterPanic {
    DropTheRest,
    /// rayon's unsafe code relies on this.
    RunTheRest,
}

/// What a closure inherits from its owner, wherever it runs.
#[derive(Clone, Copy)]
pub(super) struct Surroundings {
    /// The finish that gets any tasks which the closure starts.
    pub(super) scope: ScopePtr,
    /// A passive hook set, borrowed by the owner's stack.
    pub(super) hooks: Option<NonNull<Hooks>>,
}

pub(in crate::raw) struct Call {
    pub(super) surroundings: Surroundings,
    /// The owner's worker, if closures may be queued there. Otherwise null.
    pub(super) remote: *const Remote,
    /// The call that the owner is itself helping with, or null. This one *descends* from that.
    outer: *const Call,
    /// The bits of the workers that own this call and those further out. See `Helping::bit`.
    pub(super) owners: u64,
    /// Outlives the call.
    parker: NonNull<Arc<Parker>>,
    /// Where its closures are posted.
    pub(super) place: usize,
    /// Whether the owner is a worker of another pool.
    pub(super) crosses_pools: bool,
    /// Whether its closures run the tasks of a held job.
    pub(super) holds_job: bool,
    after_panic: AfterPanic,
    pending: AtomicUsize,
    flags: AtomicU8,
    ends: Mutex<Ends>,
    memory: Witness,
}

/// What the closures leave for their owner.
#[derive(Default)]
pub(super) struct Ends {
    pub(super) failure: Option<Failure>,
    /// The hook sets of the closures that had their own, which the owner must be seen to join. Each is beside the
    /// address of the `Current` of the thread that ran it.
    pub(super) hook_sets: Vec<(usize, HookSet)>,
    keeper: Option<Arc<Ownerless>>,
}

impl Call {
    /// `owner` is the owner's worker, if it has one, and the call that this is helping with.
    ///
    /// # Safety
    /// `parker`, the outer call and the surroundings outlive the new call.
    #[inline(always)]
    pub(super) unsafe fn new(
        surroundings: Surroundings,
        owner: Option<(&Remote, *const Call)>,
        parker: &Arc<Parker>,
        place: usize,
        after_panic: AfterPanic,
    ) -> Call {
        let (remote, outer, bit) = owner.map_or((ptr::null(), ptr::null(), 0), |(remote, outer)| {
            (ptr::from_ref(remote), outer, remote.helping.bit)
        });
        Call {
            surroundings,
            remote,
            outer,
            // SAFETY: the caller says that the outer call is alive.
            owners: bit | unsafe { outer.as_ref() }.map_or(0, |outer| outer.owners),
            parker: parker.into(),
            place,
            crosses_pools: false,
            holds_job: false,
            after_panic,
            pending: AtomicUsize::new(0),
            flags: AtomicU8::new(0),
            ends: Mutex::default(),
            memory: Witness::default(),
        }
    }

    /// This call, and those that it descends from.
    fn outwards(&self) -> impl Iterator<Item = &Call> {
        // SAFETY: a call's owner is counted in its outer call until after this one has ended (C1).
        std::iter::successors(Some(self), |call| unsafe { call.outer.as_ref() })
    }

    /// Whether `other` cannot end before this call has.
    pub(super) fn descends_from(&self, other: &Call) -> bool {
        self.outwards().any(|call| ptr::eq(call, other))
    }

    pub(super) fn parker(&self) -> &Arc<Parker> {
        // SAFETY: promised to `new`.
        unsafe { self.parker.as_ref() }
    }

    /// Counts a helper or a posted closure. Something else must be keeping the owner from its last look at the
    /// count: the lock of the deque that the closure is leaving, another count, or a borrow of the scope.
    pub(super) fn add_pending(&self) {
        self.pending.fetch_add(ONE, Relaxed);
    }

    /// Takes back counts that the caller's own count makes needless.
    pub(super) fn merge_pending(&self, needless: usize) {
        self.pending.fetch_sub(needless * ONE, Relaxed);
    }

    /// Gives a count back. It takes a pointer, because the call may be gone before this returns.
    ///
    /// # Safety
    /// The caller owns a count of `call`, and does not use the call again unless it is the owner.
    pub(super) unsafe fn release(call: NonNull<Call>) {
        // SAFETY: our count keeps the call alive. If it has no owner, that is the only count that it ever gets.
        if let Some(last) = unsafe { call.as_ref() }.take_keeper() {
            return contain(|| drop(last));
        }
        // SAFETY: our count keeps the call alive up to the subtraction (C1).
        let (parker, before) = unsafe {
            let call = call.as_ptr();
            (*call).memory.read();
            // Release: the owner gets all that the closures wrote.
            ((*call).parker().clone(), (*call).pending.fetch_sub(ONE, Release))
        };
        if before == ONE | ASLEEP {
            parker.unpark();
        }
    }

    /// For a call with no owner, before its one closure is queued: `release` drops `keeper`, which holds the call.
    pub(super) fn keep_until_released(&self, keeper: Arc<Ownerless>) {
        self.ends.lock().keeper = Some(keeper);
        self.flags.fetch_or(OWNERLESS, Relaxed);
    }

    fn take_keeper(&self) -> Option<Arc<Ownerless>> {
        (self.flags.load(Relaxed) & OWNERLESS != 0).then(|| self.ends.lock().keeper.take())?
    }

    #[inline(always)]
    pub(super) fn is_done(&self) -> bool {
        self.pending.load(Acquire) < ONE
    }

    /// For the owner, which must then look for work once more before it parks. False if the call is done.
    pub(super) fn prepare_to_sleep(&self) -> bool {
        self.pending.fetch_or(ASLEEP, Acquire) >= ONE
    }

    /// Wakes the owner for a closure that was just posted. This always writes, so that either the owner's
    /// `prepare_to_sleep` comes later and acquires the post, or we see that it came earlier.
    pub(super) fn wake_owner(&self) {
        if self.pending.fetch_and(!ASLEEP, Release) & ASLEEP != 0 {
            self.parker().unpark();
        }
    }

    /// Wakes the nearest sleeping owner that could help with this call. Returns whether more are asleep.
    pub(super) fn wake_a_waiter(&self) -> bool {
        let mut asleep = self.outwards().filter(|call| call.pending.load(Relaxed) & ASLEEP != 0);
        asleep.next().inspect(|call| call.wake_owner());
        asleep.next().is_some()
    }

    /// Calls or drops a closure of this call, and keeps its panic.
    ///
    /// # Safety
    /// The caller took `closure` from where it was queued, and is the owner or is counted in `pending`.
    #[inline(always)]
    pub(super) unsafe fn run(&self, closure: ClosurePtr) {
        // SAFETY: taking the closure made it ours. Its header is read before `consume` frees it.
        let Closure { consume, hook_set, .. } = unsafe { closure.0.read() };
        let is_wanted = self.flags.load(Relaxed) & ABANDONED == 0;
        // SAFETY: the function is the one for this closure, and is called once.
        let consume = || unsafe { consume(closure, is_wanted) };
        match hook_set {
            None => catch(consume).unwrap_or_else(|failure| self.fail(failure)),
            Some(hook_set) => self.run_as_child(hook_set, &consume),
        }
    }

    #[cold]
    fn run_as_child(&self, hook_set: HookSet, consume: &dyn Fn()) {
        super::call_as_child(Some(&hook_set), consume).unwrap_or_else(|failure| self.fail(failure));
        if hook_set.is_passive() {
            return hook_set.discard();
        }
        let (thread, mut ends) = (ptr::from_ref(Current::get()).addr(), self.ends.lock());
        // Otherwise a long-lived scope would keep something of every closure. This thread's own is in its cache.
        let own = ends.hook_sets.iter().rfind(|(other, _)| *other == thread);
        if own.is_some_and(|(_, own)| own.absorb(&hook_set)) {
            drop(ends);
            return hook_set.discard();
        }
        ends.hook_sets.push((thread, hook_set));
        drop(ends);
        self.flags.fetch_or(HAS_ENDS, Relaxed);
    }

    /// Keeps the failure if it is the first so far.
    #[cold]
    pub(super) fn fail(&self, failure: Failure) {
        self.abandon();
        self.flags.fetch_or(HAS_ENDS, Relaxed);
        let lesser = failure.compete(&mut self.ends.lock().failure);
        drop(lesser);
    }

    /// Follows a panic.
    pub(super) fn abandon(&self) {
        if self.after_panic == AfterPanic::DropTheRest {
            self.flags.fetch_or(ABANDONED, Relaxed);
        }
    }

    /// For the owner, once the call is done.
    #[inline(always)]
    pub(super) fn take_ends(&self) -> Option<Ends> {
        self.memory.write();
        (self.flags.load(Relaxed) & HAS_ENDS != 0).then(|| std::mem::take(&mut *self.ends.lock()))
    }
}

/// What every queued closure begins with.
#[repr(C)]
pub(super) struct Closure {
    /// Moves the closure out of its frame, and calls it if the flag says so. It may unwind.
    pub(super) consume: unsafe fn(ClosurePtr, bool),
    pub(super) call: NonNull<Call>,
    /// `None` if it shares its call's.
    pub(super) hook_set: Option<HookSet>,
}

/// A queued closure, or the right and the duty to run one.
#[derive(Clone, Copy)]
pub(super) struct ClosurePtr(pub(super) NonNull<Closure>);

// SAFETY: only `Send` closures are queued, and a call is made to be shared.
unsafe impl Send for ClosurePtr {}

impl ClosurePtr {
    /// The form that a deque stores. The lowest bit tells it from a task, which it must never be used as.
    #[inline(always)]
    pub(super) fn into_entry(self) -> Task {
        // SAFETY: a closure is larger than one byte.
        Task(unsafe { self.0.byte_add(1) }.cast())
    }

    /// # Safety
    /// `entry` came from `into_entry`.
    #[inline(always)]
    pub(super) unsafe fn from_entry(entry: Task) -> ClosurePtr {
        // SAFETY: this undoes the addition there.
        ClosurePtr(unsafe { entry.0.byte_sub(1) }.cast())
    }

    /// # Safety
    /// The closure is the caller's, or in a queue whose lock the caller holds. A join's has been adopted.
    #[inline(always)]
    pub(super) unsafe fn call(self) -> NonNull<Call> {
        // SAFETY: so it has not been consumed, and this field has been written.
        unsafe { (*self.0.as_ptr()).call }
    }
}

/// Whether an entry of a worker's offers is a closure, and not a branch of an async join.
#[inline(always)]
pub(in crate::raw) fn is_closure(entry: Task) -> bool {
    entry.0.addr().get() & 1 != 0
}
