//! A closure on its owner's stack, behind a task that any worker may run, unless the owner claims it first.
//!
//! One compare-and-swap on `runner` decides. The frame is on the heap, so a task that lost can stay in a queue
//! after the owner has returned: it touches nothing of the owner's.
//!
//! Model: `claim_of_a_held_join`.

use super::within;
use crate::primitives::atomic::{AtomicPtr, AtomicUsize, Ordering::*};
use crate::primitives::{CORE_LOOM, Parker};
use crate::raw::scope::{EnteredScope, Failure, ScopeOwner, ScopePtr, catch};
use crate::raw::task::{AfterPoll, Header, Polled, Poller, Runnable, Snapshot, Task, VTable};
use crate::raw::worker::{Current, Remote};
use crate::raw::{Arrival, alloc};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

/// Rounds of looking for descendants before the owner starts to nap between them.
const EAGER_ROUNDS: usize = if CORE_LOOM { 0 } else { 256 };

/// The longest nap. The job's end cuts it short, but new descendants do not.
const NAP: Duration = Duration::from_micros(500);

/// As in the scheduler, a thief asks a few times before it takes by force.
const ATTEMPTS_PER_FORCE: usize = if CORE_LOOM { 1 } else { 8 };

const UNCLAIMED: *mut Remote = ptr::null_mut();
/// Claimed, and no remote has descendants of it: it has ended, or its runner has no remote.
const NO_WORKER: *mut Remote = ptr::dangling_mut();

/// A closure and then its result, on the owner's stack.
pub(super) struct Call<F, R> {
    closure: UnsafeCell<Option<F>>,
    result: UnsafeCell<Option<Result<R, Failure>>>,
}

impl<F: FnOnce() -> R + Send, R: Send> Call<F, R> {
    #[inline(always)]
    pub(super) fn new(closure: F) -> Self {
        Call { closure: UnsafeCell::new(Some(closure)), result: UnsafeCell::new(None) }
    }

    /// # Safety
    /// `call` is a `Self`, and the caller has claimed it.
    unsafe fn run(call: *const ()) {
        // SAFETY: as above.
        unsafe {
            let call = &*call.cast::<Self>();
            *call.result.get() = (*call.closure.get()).take().map(catch);
        }
    }

    /// The closure if nobody ran it, and else its result.
    #[inline(always)]
    pub(super) fn into_inner(self) -> Result<F, Result<R, Failure>> {
        let result = self.result;
        self.closure
            .into_inner()
            .ok_or_else(|| result.into_inner().expect("a closure that was taken has run"))
    }
}

/// Begins like a `Joinable`, so that it can have a handle.
#[repr(C)]
struct Frame {
    header: MaybeUninit<Header>,
    joiner: UnsafeCell<MaybeUninit<Waker>>,
    work: Work,
}

struct Work {
    call: *const (),
    run: unsafe fn(*const ()),
    /// The owner's current scope, which the closure runs in.
    scope: ScopePtr,
    runner: AtomicPtr<Remote>,
    /// From this index on, the offered branches in the runner's remote descend from the closure.
    base: AtomicUsize,
}

/// The owner's side.
#[derive(Clone, Copy)]
pub(super) struct StackClosure(NonNull<Frame>);

impl StackClosure {
    pub(super) const VTABLE: VTable = VTable {
        poll: |task, _| StackClosure(task.0.cast()).run_unless_claimed(),
        // A cancellation does not skip a closure.
        stop: |task, _| StackClosure(task.0.cast()).run_unless_claimed(),
        discard_outcome: |_| {},
        // SAFETY: the caller of `free` says that nothing uses the frame any more.
        free: |task| unsafe { alloc::free(task.0.cast::<Frame>()) },
        shares_hook_set: false,
    };
    pub(super) const WITH_HOOKS: VTable = VTable { shares_hook_set: true, ..StackClosure::VTABLE };

    /// # Safety
    /// `scope` is the current one. Before the caller moves `call` or leaves `scope`, it calls `free_unseen` or
    /// `settle`, and it does not unwind until then.
    #[inline(always)]
    pub(super) unsafe fn new<F: FnOnce() -> R + Send, R: Send>(
        call: &Call<F, R>,
        scope: ScopePtr,
    ) -> StackClosure {
        let frame = alloc::allocate::<Frame>();
        let (call, run) = (ptr::from_ref(call).cast(), Call::<F, R>::run);
        let work = Work { call, run, scope, runner: AtomicPtr::new(UNCLAIMED), base: AtomicUsize::new(0) };
        // SAFETY: just allocated.
        unsafe { (&raw mut (*frame.as_ptr()).work).write(work) };
        StackClosure(frame)
    }

    #[inline(always)]
    pub(super) fn task(self) -> Task {
        Task(self.0.cast())
    }

    fn work(&self) -> &Work {
        // SAFETY: a `StackClosure` is used only by the holder of a reference to its task (T1), or before it is one.
        unsafe { &(*self.0.as_ptr()).work }
    }

    /// # Safety
    /// It never became a task.
    #[inline(always)]
    pub(super) unsafe fn free_unseen(self) {
        // SAFETY: so the frame is ours alone.
        unsafe { alloc::free(self.0) }
    }

    /// Offers it from a thread that has no remote. The task is in a job of its own, so that if it loses the claim,
    /// nobody has to wait until a worker has disposed of it.
    ///
    /// # Safety
    /// It is not a task yet.
    pub(super) unsafe fn send(self) -> Option<ScopeOwner> {
        let current = Current::get();
        let place = current.place.get();
        let entered = EnteredScope::open_root(current, self.work().scope.region_data().share_scheduler());
        // SAFETY: the frame is private. If the pool has shut down, it is made done and nobody else sees it.
        unsafe {
            if entered.scope.is_cancelled() {
                self.task().init(Snapshot::settled(false), &StackClosure::VTABLE, ScopePtr::NONE, None);
            } else {
                current.take_unit(entered.scope);
                self.task().init(Snapshot::JOINABLE, &StackClosure::VTABLE, entered.scope, None);
                entered.scope.scheduler().schedule(Runnable::new(self.task()), place, Arrival::Urgent);
            }
        }
        let mut owner = None;
        entered.leave(&mut owner);
        owner
    }

    fn claim(self) -> bool {
        self.work().runner.compare_exchange(UNCLAIMED, NO_WORKER, Relaxed, Relaxed).is_ok()
    }

    fn run_unless_claimed(self) -> Polled {
        if !self.claim() {
            return Polled::Returned;
        }
        let (current, work) = (Current::get(), self.work());
        if let Some(local) = current.local() {
            work.base.store(local.depth(), Relaxed);
            work.runner.store(current.remote.get().cast_mut(), Release);
        }
        // SAFETY: we won the claim, so the owner waits, inside its scope, until this task is done.
        within(work.scope, || unsafe { (work.run)(work.call) });
        // Whatever this remote offers later is published after this store.
        work.runner.store(NO_WORKER, Relaxed);
        Polled::Returned
    }

    /// Ends the owner's part in a job that is a task. Afterwards the call is the owner's again, run or not.
    /// With `patience`, workers have that long to start it.
    ///
    /// # Safety
    /// The caller has the task's handle, and gives it up.
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn settle(self, patience: Option<Duration>) {
        let (task, parker) = (self.task(), Arc::new(Parker::default()));
        // SAFETY: we have the handle.
        let watch = || unsafe { task.watch(&Waker::from(parker.clone())) };
        if let Some(patience) = patience
            && !watch()
        {
            parker.park_for(patience);
        }
        if !self.claim() && !watch() {
            let mut round = 0_usize;
            while !task.state.load().is_done() {
                round = if self.run_descendant((round + 1).is_multiple_of(ATTEMPTS_PER_FORCE)) {
                    0
                } else {
                    round + 1
                };
                match Current::get().local() {
                    None => parker.park(),
                    Some(_) if round > EAGER_ROUNDS => parker.park_for(NAP),
                    Some(_) if round > 0 && !CORE_LOOM => std::thread::yield_now(),
                    Some(_) => {}
                }
            }
        }
        // SAFETY: we have the handle.
        unsafe { task.detach() }
    }

    /// Steals a branch that the closure has put on offer, and runs it.
    fn run_descendant(self, force: bool) -> bool {
        let (current, work) = (Current::get(), self.work());
        let (Some(local), runner) = (current.local(), work.runner.load(Acquire)) else { return false };
        if runner == NO_WORKER {
            return false;
        }
        // Asked under the remote's lock, once the entry is visible. If the closure had ended before that entry was
        // offered, this sees it.
        let descends = |index: usize| work.runner.load(Relaxed) == runner && index >= work.base.load(Relaxed);
        // SAFETY: a remote lasts as long as its pool, which our current scope keeps.
        let Some(branch) = unsafe { &*runner }.steal_branch_if(force, descends) else { return false };
        local.counters.steals.bump();
        // The branch's unit keeps its scope open, and then passes to the visit.
        within(branch.task().scope, || {
            // SAFETY: its scope is now the current one.
            if let AfterPoll::Again(branch) = unsafe { branch.run_apart(current, local, Poller::Anybody) } {
                current.requeue_inline(branch);
            }
        });
        true
    }
}
