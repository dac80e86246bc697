//! The two-way join of futures.
//!
//! Both branches share one heap allocation, a `Pair` of task frames with no headers yet. The second is offered to
//! thieves, and then both are polled on the native stack with the caller's own waker, as plain calls. Nearly every
//! join ends like that, and no task ever existed.
//!
//! If a branch is stolen, suspends, panics or must give way, the join is *promoted*: both branches become tasks,
//! and the join keeps their handles. An unfinished one is then polled again with a waker of its own, so a wake
//! never has to walk a chain of joins.
//!
//! Models: `thief_against_owner_of_a_branch`, `stolen_branch_woken_onto_its_owner`.

use super::branch::{
    Both, Rule, abandon_both, branch_vtable, cancel, make_task, queue_promoted, run_as_tasks, start_branch,
    watch_both,
};
use super::job::Root;
use crate::primitives::atomic::{AtomicU8, Ordering::AcqRel};
use crate::raw::hooks::{HookSet, Start, tracing};
use crate::raw::scope::{Failure, Outcome, Region, RegionId, ScopePtr, Stop, contain, is_still_raising};
use crate::raw::task::{Joinable, Poller, Runnable, Task, VTable, drive};
use crate::raw::worker::{Current, answer_requests, share_hook_set};
use crate::raw::{Arrival, DefaultPool, Scheduler, alloc};
use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{self, Poll, Waker, ready};

#[repr(C)]
struct Pair<A: Future, B: Future, R> {
    /// First, so that the pair's address is also the one to offer, and the hot path keeps one pointer for both.
    b: Joinable<B>,
    a: Joinable<A>,
    /// How many of the two frames are still referenced. Written when the branches become tasks.
    frames: AtomicU8,
    _rule: PhantomData<R>,
}

/// Holds its branches on the heap, which is why recursion through it needs no box.
///
/// `R` says which values of one branch cancel the other: none for `join` (`Both`), and an `Err` for `try_join`.
pub(crate) struct RawJoin<A: Future, B: Future, R: Rule<A> + Rule<B> = Both> {
    pair: NonNull<Pair<A, B, R>>,
    tie: Tie,
    phase: Phase,
    /// `new` checks `Send` and the lifetime for exactly these types. A supertype could be a different future.
    _invariant: PhantomData<*mut (A, B)>,
}

/// Where a join may start, or else the job that it started.
union Tie {
    /// While `Phase::Fresh`.
    region: RegionId,
    /// While `Phase::InJob`. It is from a box.
    job: *mut Root<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The pair is private, and holds two futures that were never polled.
    Fresh,
    /// Both branches are tasks, and the join has their handles.
    Tasks,
    /// Like `Tasks`, for a join that began outside any finish, and so has a job of its own to wait for too.
    InJob,
    /// The result has been given, and the join no longer has a claim to the pair.
    Over,
    /// Like `Over`, and every poll says again that it was cancelled. A cancelled `.await` stays `Pending` until its
    /// task is destroyed, and a combinator around it may poll it again meanwhile.
    Cancelled,
}

// SAFETY: `new` demands `Send` branches and outputs.
unsafe impl<A: Future, B: Future, R: Rule<A> + Rule<B>> Send for RawJoin<A, B, R> {}
// SAFETY: a shared reference reaches nothing.
unsafe impl<A: Future, B: Future, R: Rule<A> + Rule<B>> Sync for RawJoin<A, B, R> {}

impl<A: Future, B: Future, R: Rule<A> + Rule<B>> Pair<A, B, R> {
    // SAFETY: the caller of `free` gives up the first frame of a pair.
    const A: VTable = branch_vtable::<A, R>(|a| unsafe { Self::free_frame(a, offset_of!(Self, a)) });
    // SAFETY: the caller of `free` gives up the second frame of a pair.
    const B: VTable = branch_vtable::<B, R>(|b| unsafe { Self::free_frame(b, offset_of!(Self, b)) });
    const B_WITH_HOOKS: VTable = VTable { shares_hook_set: true, ..Self::B };

    #[inline(always)]
    fn branches(pair: NonNull<Self>) -> (Task, Task) {
        // SAFETY: both fields lie inside the allocation.
        let at = |offset: usize| Task(unsafe { pair.byte_add(offset) }.cast());
        (at(offset_of!(Self, a)), at(offset_of!(Self, b)))
    }

    /// Gives up one of the two frames, and frees the pair with the last.
    ///
    /// # Safety
    /// `frame` lies at `offset` in a pair of this type that has been promoted, and its last reference has gone.
    unsafe fn free_frame(frame: Task, offset: usize) {
        // SAFETY: the frame lies at `offset` in its pair, and AcqRel puts every use of both before the free.
        unsafe {
            let pair = frame.0.byte_sub(offset).cast::<Self>();
            if (*pair.as_ptr()).frames.fetch_sub(1, AcqRel) == 1 {
                alloc::free(pair);
            }
        }
    }

    /// Runs both branches inline and frees the pair, or else returns `None` with both made tasks.
    ///
    /// # Safety
    /// The pair is `Phase::Fresh`, and its branches may become tasks of `scope`, the current one (R2).
    #[inline(always)]
    #[track_caller]
    unsafe fn start(
        pair: NonNull<Self>,
        current: &Current,
        scope: ScopePtr,
        cx: &mut task::Context<'_>,
    ) -> Option<(A::Output, B::Output)> {
        let (a, b) = Self::branches(pair);
        // SAFETY: each branch is polled only while it is private: `a` is never offered, and `b` is polled only once
        // it has been withdrawn. It is withdrawn on every path, since `drive` does not unwind.
        unsafe {
            // Inline work needs a worker with stack to spare, and branches that can share their parent's hooks.
            let (local, vtable) =
                match current.local_with_stack().filter(|&local| !tracing::has_moved_for_join(local)) {
                    Some(local) if current.hook_set.get().is_none() => (local, &Self::B),
                    Some(local) if share_hook_set(b) => (local, &Self::B_WITH_HOOKS),
                    _ => {
                        Self::start_as_tasks(pair, current, scope);
                        return None;
                    }
                };
            local.counters.tasks.bump();
            // From here until `withdraw`, a thief may make a task of `b` and run it.
            let offer = local.offer(b, vtable, scope);
            // One load tells whether an idle worker wants to hear of `b`, or this worker must give way. In the
            // second case `answer_requests` is false: neither branch starts, and both are queued.
            if local.has_requests() && !answer_requests() {
                Self::first_stalled(pair, offer, Poll::Pending);
                return None;
            }
            // Run `a`. The joins inside it offer and withdraw their own branches above ours.
            let first = match drive(Joinable::<A>::future(a), cx) {
                Poll::Ready(Ok(first)) if !<R as Rule<A>>::stops_the_other(&first) => first,
                first => {
                    Self::first_stalled(pair, offer, first);
                    return None;
                }
            };
            // `a` is done, so take `b` back. If that fails it is already a task: a thief took it, or a join inside
            // `a` had to queue every offered branch. We keep `a`'s value in its frame, and wait for `b`.
            if !local.withdraw(offer) {
                Self::promote(pair, Poll::Ready(Ok(first)), None);
                return None;
            }
            // `b` is private again, and nobody else ever saw the pair. `a` is done, so no value of `b` can stop it.
            match drive(Joinable::<B>::future(b), cx) {
                Poll::Ready(Ok(second)) => {
                    alloc::free(pair);
                    Some((first, second))
                }
                second => {
                    Self::promote(pair, Poll::Ready(Ok(first)), Some(second));
                    None
                }
            }
        }
    }

    /// Promotes a join whose first branch gave no value, or was not started.
    ///
    /// # Safety
    /// As for `promote`, and `b` was offered at index `offer` and has not been withdrawn.
    #[cold]
    #[inline(never)]
    unsafe fn first_stalled(pair: NonNull<Self>, offer: usize, first: Poll<Outcome<A::Output>>) {
        // SAFETY: any join inside `a` has withdrawn its own offer, so ours is the newest. `promote` is told whether
        // `b` is still private.
        unsafe {
            let b_is_ours = Current::get().local().is_some_and(|local| local.withdraw(offer));
            Self::promote(pair, first, b_is_ours.then_some(Poll::Pending));
        }
    }

    /// Makes tasks of the branches, given how far each got. A `second` of `None` says that `b` already is one.
    ///
    /// # Safety
    /// The branches may become tasks of the current scope (R2), and `b` is no longer on offer. A branch that is
    /// `Pending` is private and holds its future. One that is `Ready` is private and holds nothing.
    #[cold]
    #[inline(never)]
    unsafe fn promote(
        pair: NonNull<Self>,
        first: Poll<Outcome<A::Output>>,
        second: Option<Poll<Outcome<B::Output>>>,
    ) {
        let current = Current::get();
        let (a, b) = Self::branches(pair);
        let a_stopped = matches!(&first, Poll::Ready(outcome) if outcome.as_ref().map_or(true, <R as Rule<A>>::stops_the_other));
        let b_was_taken = second.is_none();
        let a_is_done = first.is_ready();
        // SAFETY: each branch that `make_task` gets is private, and is as its progress says. A stolen `b` may be
        // running or done, but only the end of its last reference reads `frames`, and the join's handle is one (T1).
        let (first, second) = unsafe {
            (&raw mut (*pair.as_ptr()).frames).write(AtomicU8::new(2));
            let first = make_task::<A>(current, a, &Self::A, first);
            (first, second.and_then(|second| make_task::<B>(current, b, &Self::B, second)))
        };
        if a_stopped {
            cancel(b);
        }
        queue_promoted(current, first, second);
        if a_is_done && b_was_taken {
            // SAFETY: the join has its handle. If this worker spilled it, it may still be among the newest `REACH`
            // tasks of the queue (`worker/local.rs`), and is then run here.
            unsafe { b.run_if_recent(current, Poller::ItsJoin) };
        }
    }

    /// The slow path, for a join that cannot offer a branch, or whose branches need hook sets of their own.
    ///
    /// # Safety
    /// The pair is `Phase::Fresh`, and its branches may become tasks of `scope`, the current one (R2).
    #[cold]
    #[inline(never)]
    #[track_caller]
    unsafe fn start_as_tasks(pair: NonNull<Self>, current: &Current, scope: ScopePtr) {
        let hook_sets =
            [HookSet::for_child(current, Start::Branch), HookSet::for_child(current, Start::Branch)];
        // SAFETY: the pair is fresh, and the join has the handles of the tasks that `init_both` makes.
        unsafe {
            let (first, second) = Self::init_both(pair, current, scope, hook_sets);
            run_as_tasks(current, first, second);
        }
    }

    /// Makes tasks of both branches, and leaves their handles to the join.
    ///
    /// # Safety
    /// The pair is `Phase::Fresh`, and its branches may become tasks of `scope`, the current one (R2).
    unsafe fn init_both(
        pair: NonNull<Self>,
        current: &Current,
        scope: ScopePtr,
        [first, second]: [Option<HookSet>; 2],
    ) -> (Runnable, Runnable) {
        let (a, b) = Self::branches(pair);
        // SAFETY: the pair is private, and each frame holds its future and gets its own vtable.
        unsafe {
            (&raw mut (*pair.as_ptr()).frames).write(AtomicU8::new(2));
            (
                start_branch(current, a, &Self::A, scope, first),
                start_branch(current, b, &Self::B, scope, second),
            )
        }
    }
}

thread_local! {
    /// How many joins that were never polled this thread is in the middle of dropping.
    static DROP_DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// Past this depth a chain of unpolled joins is handed to the workers, so that dropping it cannot overflow.
const MAX_DROP_DEPTH: usize = 32;

impl<A: Future, B: Future, R: Rule<A> + Rule<B>> RawJoin<A, B, R> {
    #[inline(always)]
    pub(crate) fn new<'env>(region: Region<'env>, first: A, second: B) -> Self
    where
        A: Future<Output: Send + 'env> + Send + 'env,
        B: Future<Output: Send + 'env> + Send + 'env,
    {
        let pair = alloc::allocate::<Pair<A, B, R>>();
        let (a, b) = Pair::branches(pair);
        // SAFETY: just allocated.
        unsafe {
            Joinable::<A>::future(a).write(first);
            Joinable::<B>::future(b).write(second);
        }
        RawJoin { pair, tie: Tie { region: region.id }, phase: Phase::Fresh, _invariant: PhantomData }
    }

    /// The fast path. After `None`, the result comes from `poll_tasks`.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn try_inline(&mut self, cx: &mut task::Context<'_>) -> Option<(A::Output, B::Output)> {
        if self.phase != Phase::Fresh {
            return None;
        }
        let (current, pair) = (Current::get(), self.pair);
        // SAFETY: the phase is `Fresh`.
        let scope = unsafe { self.tie.region }.admitted_scope(current)?;
        self.phase = Phase::Over;
        // SAFETY: `new` checked `Send` and the lifetime, and the current scope lies in that region.
        let both = unsafe { Pair::start(pair, current, scope, cx) };
        if both.is_none() {
            self.phase = Phase::Tasks;
        }
        both
    }

    /// For a caller that has got the result, by either path. The phase is `Over` already, but the compiler cannot
    /// see that through `poll_tasks`. Storing it again lets it delete the check in `drop`.
    #[inline(always)]
    pub(crate) fn confirm_over(&mut self) {
        debug_assert!(self.phase == Phase::Over);
        self.phase = Phase::Over;
    }

    /// The slow path: waits for both tasks. If one stops, the other is cancelled, and is still waited for.
    #[track_caller]
    pub(crate) fn poll_tasks<P: DefaultPool>(
        &mut self,
        waker: &Waker,
    ) -> Poll<Outcome<(A::Output, B::Output)>> {
        self.poll_tasks_with::<P, _>(waker, |first, second| match (first, second) {
            (Ok(first), Ok(second)) => Ok((first, second)),
            (first, second) => Err(Stop::of_either(first, second)),
        })
    }

    /// Like `poll_tasks`, with a result that `combine` makes of the branches' outcomes.
    #[cold]
    #[track_caller]
    pub(crate) fn poll_tasks_with<P: DefaultPool, T>(
        &mut self,
        waker: &Waker,
        combine: impl FnOnce(Outcome<A::Output>, Outcome<B::Output>) -> Outcome<T>,
    ) -> Poll<Outcome<T>> {
        if matches!(self.phase, Phase::Fresh | Phase::InJob) {
            ready!(self.poll_job(P::scheduler, waker)).map_err(Stop::Failed)?;
        }
        if self.phase == Phase::Cancelled {
            return Poll::Ready(Err(Stop::Cancelled));
        }
        // Only under `panic = "abort"`: the join gave a failure, which cannot unwind and has yet to reach a
        // `catch_poll` (`scope/consequence.rs`). `is_still_raising` wakes `waker` itself.
        if self.phase == Phase::Over && is_still_raising(waker) {
            return Poll::Pending;
        }
        assert!(
            self.phase == Phase::Tasks,
            "a `join` was polled again after it gave its result; await it once"
        );
        let (a, b) = Pair::branches(self.pair);
        // SAFETY: the join has both handles, and they end here only once both tasks are done.
        let outcomes = unsafe {
            if !watch_both(a, b, waker) {
                return Poll::Pending;
            }
            self.phase = Phase::Over;
            (a.claim::<A::Output>(), b.claim::<B::Output>())
        };
        let outcome = combine(outcomes.0, outcomes.1);
        if matches!(outcome, Err(Stop::Cancelled)) {
            self.phase = Phase::Cancelled;
        }
        Poll::Ready(outcome)
    }

    /// For a join outside any finish: starts its branches in a job, as a finish around it would, and waits until that
    /// has drained. The phase is then `Tasks`, unless the job has failed.
    #[cold]
    #[inline(never)]
    #[track_caller]
    fn poll_job(
        &mut self,
        default_pool: fn() -> Arc<dyn Scheduler>,
        waker: &Waker,
    ) -> Poll<Result<(), Failure>> {
        let (pair, (a, b)) = (self.pair, Pair::branches(self.pair));
        if self.phase == Phase::Fresh {
            // SAFETY: the phase is `Fresh`.
            let region = unsafe { self.tie.region };
            // Only branches that borrow nothing may start a job. Others are outside their region, or `try_inline` would
            // have started them, so `scope_for` panics and names the mistake.
            if !region.is_everywhere() {
                region.scope_for(Current::get(), "join");
            }
            // SAFETY: the pair is fresh, and in this region its branches borrow nothing.
            let start = &mut |scope| unsafe { Pair::start_as_tasks(pair, Current::get(), scope) };
            self.tie.job = Box::into_raw(Box::new(Root::of_tasks(default_pool(), start)?));
            self.phase = Phase::InJob;
        }
        // SAFETY: the phase is `InJob`, so we have the job and both handles. An outcome is read only after `DONE`.
        unsafe {
            let job = self.tie.job;
            if watch_both(a, b, waker)
                && (matches!(*a.outcome::<A::Output>(), Err(Stop::Failed(_)))
                    || matches!(*b.outcome::<B::Output>(), Err(Stop::Failed(_))))
            {
                (*job).cancel();
            }
            let ended = ready!((*job).poll(waker));
            drop(Box::from_raw(job));
            self.phase = Phase::Tasks;
            if let Err(Stop::Failed(failure)) = ended {
                self.phase = Phase::Over;
                abandon_both(a, b);
                return Poll::Ready(Err(failure));
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Drops a join that has not given its result. Branches that are tasks are cancelled, and the enclosing finish
    /// waits for them. Unpolled ones are dropped here, unless that would nest too deeply.
    #[cold]
    #[inline(never)]
    fn abandon(&mut self) {
        let (a, b) = Pair::branches(self.pair);
        let current = Current::get();
        if self.phase == Phase::Cancelled {
            return;
        }
        if self.phase != Phase::Fresh {
            // SAFETY: the join has both handles, and in `InJob` the job.
            unsafe {
                abandon_both(a, b);
                drop((self.phase == Phase::InJob).then(|| Box::from_raw(self.tie.job)));
            }
        } else if DROP_DEPTH.get() >= MAX_DROP_DEPTH
            // SAFETY: the phase is `Fresh`.
            && let Some(scope) = unsafe { self.tie.region }.admitted_scope(current)
        {
            // SAFETY: the pair is fresh, and the current scope lies in its region.
            let (first, second) = unsafe { Pair::init_both(self.pair, current, scope, [None, None]) };
            // SAFETY: the join has both handles.
            unsafe { abandon_both(a, b) };
            current.send_to_pool(first, Arrival::Deferred);
            current.send_to_pool(second, Arrival::Deferred);
        } else {
            DROP_DEPTH.set(DROP_DEPTH.get() + 1);
            // SAFETY: the pair is private, and holds both futures.
            unsafe {
                contain(|| Joinable::<A>::future(a).drop_in_place());
                contain(|| Joinable::<B>::future(b).drop_in_place());
                alloc::free(self.pair);
            }
            DROP_DEPTH.set(DROP_DEPTH.get() - 1);
        }
    }
}

impl<A: Future, B: Future, R: Rule<A> + Rule<B>> Drop for RawJoin<A, B, R> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.phase != Phase::Over {
            self.abandon();
        }
    }
}
