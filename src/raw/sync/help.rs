//! A worker's part in a call that it does not own: taking closures, and running them in a *segment* of its stack.
//!
//! Whatever the worker queues during a segment descends from that segment's call. That is how a waiting owner tells
//! what it may steal. When a segment ends, nothing that was queued in it is left in the worker's deques (C2).
//!
//! Models: `waiting_owner_against_an_unrelated_branch`, `waiting_owner_runs_a_descendant`.

use super::call::{Call, ClosurePtr, is_closure};
use super::job::TaskMark;
use super::join::adopt;
use super::posted::{Posted, post};
use super::within;
use crate::primitives::Parker;
use crate::primitives::atomic::{AtomicPtr, Ordering::Relaxed};
use crate::raw::alloc;
use crate::raw::hooks::{HookSet, Switch, tracing};
use crate::raw::ops::AbortOnUnwind;
use crate::raw::task::{Header, Polled, Runnable, Snapshot, Task, VTable};
use crate::raw::worker::{Current, EnclosingJoins, Local, Remote};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

/// The most closures that a thief takes beyond the first.
const MAX_BATCH: usize = 128;

/// What other threads may know of the calls that a worker takes part in.
pub(in crate::raw) struct Helping {
    /// The innermost segment, or null. Only the worker changes it, under the lock of its offers.
    segment: AtomicPtr<Segment>,
    /// The `bit` of each worker that owns that segment's call, or one that it descends from. It is a hint: a waiting
    /// owner tries to steal only from workers that show its bit here.
    pub(super) owners: AtomicU64,
    /// Stands for this worker in `owners`. Workers 64 apart share one.
    pub(super) bit: u64,
    /// On which the worker sleeps while it waits for a call.
    pub(super) parker: Arc<Parker>,
    /// Closures that only this worker may run. It serves them even while it waits.
    pub(in crate::raw) pinned: Posted,
}

/// A stretch of a worker's stack in which it runs closures of `call`.
struct Segment {
    call: NonNull<Call>,
    /// The index of the first offer that is made in it.
    first_offer: usize,
    /// The segment further up the stack, or null.
    enclosing: *mut Segment,
    /// Whether the worker's loop began this segment, so that leaving early frees the worker for other work. It is false
    /// in one that is nested in other code, such as an owner's wait.
    may_leave: bool,
    is_leaving: Cell<bool>,
}

impl Helping {
    pub(in crate::raw) fn new(worker: usize) -> Helping {
        Helping {
            segment: AtomicPtr::default(),
            owners: AtomicU64::new(0),
            bit: 1 << (worker % 64),
            parker: Arc::default(),
            pinned: Posted::default(),
        }
    }

    /// The call in whose segment the offer at `index` was made, or null.
    ///
    /// # Safety
    /// The caller holds the lock of this worker's offers, and `index` is among them.
    unsafe fn call_at(&self, index: usize) -> *const Call {
        let mut segment = self.segment.load(Relaxed);
        // SAFETY: a segment is unlinked under that lock before it ends, and these fields never change.
        unsafe {
            while !segment.is_null() && (*segment).first_offer > index {
                segment = (*segment).enclosing;
            }
            if segment.is_null() { ptr::null() } else { (*segment).call.as_ptr() }
        }
    }
}

impl Local<'_> {
    #[inline(always)]
    fn segment(&self) -> Option<&Segment> {
        // SAFETY: this thread has the worker, so the segment is further up its stack.
        unsafe { self.helping.segment.load(Relaxed).as_ref() }
    }

    /// The call that this worker is helping with, or null.
    #[inline(always)]
    pub(super) fn helped_call(self) -> *const Call {
        self.segment().map_or(ptr::null(), |segment| segment.call.as_ptr())
    }

    fn set_segment(self, segment: *mut Segment) {
        let lock = self.offered.lock_public();
        self.helping.segment.store(segment, Relaxed);
        drop(lock);
        // SAFETY: we are counted in the call of any segment on our stack (C1).
        let owners = unsafe { self.helped_call().as_ref() }.map_or(0, |call| call.owners);
        self.helping.owners.store(owners, Relaxed);
    }

    /// Answers `want_work`: wakes the nearest sleeping owner that may help with what this worker has queued. If more
    /// are asleep it sets the flag again, so that the next push wakes the next of them.
    pub(in crate::raw) fn wake_a_waiter(self) {
        // SAFETY: we are counted in the call of any segment on our stack (C1).
        if unsafe { self.helped_call().as_ref() }.is_some_and(Call::wake_a_waiter) {
            self.want_work();
        }
    }

    /// Whether this worker only helps with `call`, and should go to other work that is waiting. Once true it stays
    /// so, and closures that are queued on the worker from then on are left for others.
    #[inline]
    pub(super) fn should_leave(self, call: &Call) -> bool {
        let segment = self.segment().filter(|segment| segment.may_leave && segment.call == call.into());
        let Some(segment) = segment.filter(|_| self.must_give_way()) else { return false };
        let (scope, place) = (call.surroundings.scope, call.place);
        let is_leaving = segment.is_leaving.get()
            || self.has_tasks()
            || !self.helping.pinned.is_empty()
            || scope.scheduler().has_shared_tasks(place)
            || scope.scheduler().posted(place).has_others(call);
        segment.is_leaving.set(is_leaving);
        is_leaving
    }
}

/// Closures of one call that a worker has taken, and one count in that call's `pending`.
#[must_use]
pub(in crate::raw) struct Claim {
    first: ClosurePtr,
    more: Vec<ClosurePtr>,
}

impl Claim {
    /// # Safety
    /// The closures are the caller's to run and are of one call, of which the caller passes on a count.
    pub(super) unsafe fn new(first: ClosurePtr, more: Vec<ClosurePtr>) -> Claim {
        Claim { first, more }
    }

    /// Runs the closures on this worker, which is of their call's pool, from inside other code.
    pub(super) fn run_nested(self, local: Local<'_>) {
        let current = Current::get();
        let outer = current.enclosing_joins.replace(EnclosingJoins { task: None, from_depth: local.depth() });
        // SAFETY: our count keeps the call alive, and with it its finish open (C1).
        let scope = unsafe { self.first.call().as_ref() }.surroundings.scope;
        within(scope, || self.run(local, false));
        current.enclosing_joins.set(outer);
    }

    /// The call's finish is the current one.
    fn run(self, local: Local<'_>, may_leave: bool) {
        let guard = AbortOnUnwind;
        // SAFETY: the closure is ours, and our count keeps its call alive until `release` (C1).
        let (pointer, call) = unsafe { (self.first.call(), self.first.call().as_ref()) };
        let enclosing = local.helping.segment.load(Relaxed);
        let (first_offer, is_leaving) = (local.depth(), Cell::new(false));
        let segment = Segment { call: pointer, first_offer, enclosing, may_leave, is_leaving };
        local.set_segment(ptr::from_ref(&segment).cast_mut());
        // Before it sleeps, an owner asks its helpers to wake it when they next queue something. One that is asleep
        // already could not ask this worker, so we ask for it.
        local.want_work();

        // SAFETY: the owner's stack borrows the hook set while we are counted.
        let hook_set = call.surroundings.hooks.map(|hooks| unsafe { HookSet::share(hooks) });
        let needs_switch =
            hook_set.is_some() || Current::get().hook_set.get().is_some() || tracing::is_in_the_way();
        let switch = needs_switch.then(|| Switch::to(hook_set.as_ref()));
        // Where the deque of closures stands, and in a held job that of tasks. What comes on top is ours to clear.
        let (mark, task_mark) = (local.spawn_mark(), TaskMark::if_held(local, call.surroundings.scope));
        // SAFETY: each closure is ours, from the claim or from our own deque. Our count keeps `call` alive. A closure
        // of another call is here only if this worker owns that call (`drains_us`), further up this stack.
        unsafe {
            self.more.into_iter().for_each(|closure| local.push_spawned(closure.into_entry()));
            call.run(self.first);
            while let Some(closure) = local.pop_spawned(mark).map(|entry| ClosurePtr::from_entry(entry)) {
                if closure.call() == pointer && !local.should_leave(call) {
                    call.run(closure);
                } else {
                    post(closure);
                }
            }
        }
        // A held job's tasks must not stay here, where its owner might not reach them (`job.rs`). This is round 0 for
        // them: they have not been left over before.
        task_mark.into_iter().for_each(|task_mark| task_mark.post_the_rest(0));
        drop(switch);
        drop(hook_set);
        local.set_segment(enclosing);
        // SAFETY: this is the claim's count, and we do not use the call again.
        unsafe { Call::release(pointer) };
        guard.disarm();
    }

    /// Wraps the claim in a task of its call's finish, for a worker's loop to run at once.
    pub(in crate::raw) fn into_task(self) -> Runnable {
        let frame = alloc::allocate::<ClaimFrame>();
        // SAFETY: our count keeps the finish open (C1), so the task can take a unit of it. The frame is new.
        unsafe {
            let (scope, task) = (self.first.call().as_ref().surroundings.scope, Task(frame.cast()));
            scope.add_units(1);
            (&raw mut (*frame.as_ptr()).claim).write(self);
            task.init(Snapshot::DETACHED, &ClaimFrame::VTABLE, scope, None);
            Runnable::new(task)
        }
    }
}

#[repr(C)]
struct ClaimFrame {
    header: MaybeUninit<Header>,
    claim: Claim,
}

impl ClaimFrame {
    const VTABLE: VTable = VTable {
        // SAFETY: the caller has the right to run the task, which ends in this one call.
        poll: |task, _| unsafe { ClaimFrame::run(task) },
        // SAFETY: a cancelled task gets this one call instead of `poll`. Its closures still run: their owner waits.
        stop: |task, _| unsafe { ClaimFrame::run(task) },
        discard_outcome: |_| {},
        // SAFETY: the caller of `free` says that nothing uses the frame any more.
        free: |task| unsafe { alloc::free(task.0.cast::<ClaimFrame>()) },
        shares_hook_set: false,
        is_claim: true,
    };

    /// # Safety
    /// `task` came from `into_task`, and this is called once for it.
    unsafe fn run(task: Task) -> Polled {
        // SAFETY: so the frame still holds its claim.
        let claim = unsafe { (&raw const (*task.0.cast::<ClaimFrame>().as_ptr()).claim).read() };
        claim.run(Current::get().local().expect("only a worker's loop takes a claim as a task"), true);
        Polled::Returned
    }
}

/// The thieves' side. `is_wanted` is asked about a spawned closure's call. A join has no call until it is stolen, so
/// there it is asked about the call of the segment in which the join runs, if there is one.
impl Remote {
    /// Takes the oldest closure that a scope queued here, and from a long run of one scope some more.
    pub(in crate::raw) fn steal_spawned(
        &self,
        force: bool,
        is_wanted: impl FnOnce(&Call) -> bool,
    ) -> Option<Claim> {
        let guard = self.lock_for_steal(&self.spawned, force)?;
        // SAFETY: this deque holds only closures. A public one stays while we hold the lock, and so does its call:
        // the worker that queued it takes this lock before it lets the call end (C1, C2).
        unsafe {
            let call_of = |entry: Task| ClosurePtr::from_entry(entry).call();
            let take = || guard.take(|entry| ClosurePtr::from_entry(entry));
            let call = guard.peek().map(call_of).filter(|call| is_wanted(call.as_ref()))?;
            call.as_ref().add_pending();
            let first = take()?;
            let same_call = std::iter::from_fn(|| (guard.peek().map(call_of) == Some(call)).then(take)?);
            Some(Claim::new(first, same_call.take((guard.len() / 2).min(MAX_BATCH)).collect()))
        }
    }

    /// Takes the oldest offer, if that is the second closure of a join.
    pub(in crate::raw) fn steal_offered_closure(
        &self,
        force: bool,
        is_wanted: impl FnOnce(Option<&Call>) -> bool,
    ) -> Option<Claim> {
        let guard = self.lock_for_steal(&self.offered, force)?;
        let entry = guard.peek().filter(|&entry| is_closure(entry))?;
        // SAFETY: the entry is public and we hold the lock, so its join is still on this worker's stack, inside the
        // segment that `call_at` finds.
        unsafe {
            let (closure, outer) = (ClosurePtr::from_entry(entry), self.helping.call_at(guard.oldest()));
            // `adopt` makes the join's call. It refuses a join that is in no finish, since a call needs one.
            if !(is_wanted(outer.as_ref()) && adopt(closure, self, outer)) {
                return None;
            }
            guard.take(|_| Claim::new(closure, Vec::new()))
        }
    }
}
