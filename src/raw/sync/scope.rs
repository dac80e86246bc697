//! Any number of closures that borrow from one thread's stack, which waits for them all.
//!
//! The owner and its helpers queue closures on their own workers, and count nothing: each drains what it has queued
//! before it lets the call end (C2). Every other thread posts them.
//!
//! Models: `thief_against_owner_of_a_scope`, `post_against_a_sleeping_owner`.

use super::call::{AfterPanic, Call, Closure, ClosurePtr, Ends, Surroundings};
use super::in_some_scope;
use super::posted::post;
use super::wait::{Posts, wait_for, worker_of};
use crate::primitives::{Parker, explorer};
use crate::raw::hooks::{HookSet, Start, tracing};
use crate::raw::observe::{self, FinishWatch};
use crate::raw::ops::{AbortOnUnwind, block_until};
use crate::raw::scope::{EnteredScope, Failure, ScopeOwner, ScopePtr, Stop, catch, contain};
use crate::raw::worker::{Current, Local};
use crate::raw::{DefaultPool, PoolId, Scheduler, alloc};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::Duration;

/// How long a thread outside the pool leaves its call to an idle worker, which other work may have got to first.
const PATIENCE: Duration = Duration::from_millis(1);

/// Takes the closures of a [`sync::scope`](crate::sync::scope), which may borrow for `'scope`.
#[repr(transparent)]
pub struct Scope<'scope> {
    pub(super) call: Call,
    _invariant: PhantomData<fn(&'scope ()) -> &'scope ()>,
}

// SAFETY: what changes in a call is atomic or behind its lock, and its pointers are valid while it exists (C1).
unsafe impl Sync for Scope<'_> {}
// SAFETY: users only ever get a reference to one.
unsafe impl Send for Scope<'_> {}

impl std::fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

/// When loom gives up on a user's model, it unwinds through `catch`. An owner cannot wait then, and must not free what
/// its closures borrow either (C1).
struct AbortIfPending<'a>(&'a Call);

impl Drop for AbortIfPending<'_> {
    fn drop(&mut self) {
        if explorer::has_broken_down() && !self.0.is_done() {
            std::process::abort();
        }
    }
}

#[repr(C)]
struct Frame<F> {
    header: Closure,
    closure: F,
}

impl<'scope> Scope<'scope> {
    /// Queues `closure` and goes on. It gets the scope too, to spawn more.
    #[inline]
    #[track_caller]
    pub fn spawn(&self, closure: impl FnOnce(&Scope<'scope>) + Send + 'scope) {
        self.start(Start::Spawn, closure);
    }

    /// Like `spawn`, with what hooks are to take the closure for.
    #[inline]
    #[track_caller]
    pub(crate) fn start(&self, how: Start, closure: impl FnOnce(&Scope<'scope>) + Send + 'scope) {
        let (current, closure) = (Current::get(), self.make_frame(closure));
        let shares_hook_set = current.hook_set.get() == self.call.surroundings.hooks && !tracing::has_moved();
        // SAFETY: the closure is new, and `drains_us` holds for the worker that gets it.
        unsafe {
            match current.local_for_closures() {
                Some(local) if shares_hook_set && self.drains_us(local) => {
                    local.counters.tasks.bump();
                    local.push_spawned(closure.into_entry());
                }
                _ => self.queue_with_hook_set(how, closure),
            }
        }
    }

    /// Like `spawn`, for a closure that hooks are not to hear of.
    pub(super) fn spawn_unobserved(&self, closure: impl FnOnce(&Scope<'scope>) + Send + 'scope) {
        // SAFETY: the closure is new.
        unsafe { self.queue(self.make_frame(closure)) }
    }

    /// Like `spawn_unobserved`, for a call whose owner may not be going to drain its deque.
    pub(super) fn post_unobserved(&self, closure: impl FnOnce(&Scope<'scope>) + Send + 'scope) {
        // SAFETY: the closure is new, and our borrow of the scope keeps its call from ending.
        unsafe { post(self.make_frame(closure)) }
    }

    /// Like `spawn`, for a closure whose hook set has been made already.
    pub(super) fn spawn_as(
        &self,
        hook_set: Option<HookSet>,
        closure: impl FnOnce(&Scope<'scope>) + Send + 'scope,
    ) {
        let closure = self.make_frame(closure);
        // SAFETY: the closure is new, so nobody else knows of it.
        unsafe {
            (*closure.0.as_ptr()).hook_set = hook_set;
            self.queue(closure);
        }
    }

    /// The scope through which this thread waits for a held job. `own_parker` and `finish` must outlive it.
    pub(super) fn for_job(
        finish: ScopePtr,
        place: usize,
        own_parker: &mut Option<Arc<Parker>>,
        is_foreign: bool,
    ) -> Scope<'scope> {
        let mut call = new_call(finish, place, own_parker, AfterPanic::RunTheRest);
        (call.crosses_pools, call.remote) = (is_foreign && !call.remote.is_null(), ptr::null());
        // Each task has a hook set of its own.
        (call.holds_job, call.surroundings.hooks) = (true, None);
        Scope { call, _invariant: PhantomData }
    }

    /// Like `spawn_unobserved`, and behind the closures that are posted already.
    ///
    /// # Safety
    /// The caller has a count in the call's `pending`.
    pub(super) unsafe fn post(&self, closure: impl FnOnce(&Scope<'scope>) + Send + 'scope) {
        // SAFETY: the closure is new, and that count keeps the call from ending.
        unsafe { post(self.make_frame(closure)) }
    }

    /// Queues `closure` for one worker of the call's pool, which runs it even while it waits for a call of its own.
    ///
    /// # Panics
    /// If the pool has no such worker.
    #[track_caller]
    pub(crate) fn spawn_on(&self, worker: usize, closure: impl FnOnce(&Scope<'scope>) + Send + 'scope) {
        let scope = self.call.surroundings.scope;
        let scheduler = scope.scheduler();
        let (place, remote) =
            worker_of(scheduler, worker).expect("the pool has the worker that a closure is pinned to");
        let closure = self.make_frame(closure);
        // SAFETY: the closure is new, and our borrow of the scope keeps its call from ending.
        unsafe {
            (*closure.0.as_ptr()).hook_set = HookSet::for_child(Current::get(), Start::Spawn);
            remote.helping.pinned.push(&self.call, closure);
        }
        // The worker may be running tasks, waiting for a call, or asleep.
        remote.ask_to_give_way();
        remote.helping.parker.unpark();
        scheduler.wake_all(place);
    }

    /// How many workers the call's pool has.
    pub(crate) fn workers(&self) -> usize {
        let scope = self.call.surroundings.scope;
        (0..scope.scheduler().places()).map(|place| scope.scheduler().remotes(place).len()).sum()
    }

    /// For an owner that is no worker: whether it has made another parallel call since it last spawned a closure here.
    pub(crate) fn has_nested_a_call(&self) -> bool {
        super::posted::has_posted_since(&self.call)
    }

    /// Whether this thread is a worker that only helps with the scope, while other work waits for it. A long closure
    /// should then spawn what is left of it and return, and the worker leaves that to others.
    #[inline]
    pub(crate) fn should_leave(&self) -> bool {
        Current::get().local().is_some_and(|local| local.should_leave(&self.call))
    }

    /// Has the closures that have not started dropped uncalled, if that is what a panic does in this scope.
    pub(super) fn abandon(&self) {
        self.call.abandon();
    }

    /// # Safety
    /// No owner conducts this scope, so the caller keeps it in place until every closure has run and been released.
    pub(super) unsafe fn ownerless(call: Call) -> Scope<'scope> {
        Scope { call, _invariant: PhantomData }
    }

    pub(super) fn call(&self) -> &Call {
        &self.call
    }

    #[inline(always)]
    fn make_frame<F: FnOnce(&Scope<'scope>) + Send + 'scope>(&self, closure: F) -> ClosurePtr {
        let header =
            Closure { consume: Scope::consume::<F>, call: NonNull::from(&self.call), hook_set: None };
        let frame = alloc::allocate::<Frame<F>>();
        // SAFETY: just allocated.
        unsafe { frame.write(Frame { header, closure }) };
        ClosurePtr(frame.cast())
    }

    /// # Safety
    /// `closure` came from `make_frame::<F>`, is the caller's to run, and is not used again. Its call has not ended,
    /// so `'scope` has not either.
    unsafe fn consume<F: FnOnce(&Scope<'scope>)>(closure: ClosurePtr, is_wanted: bool) {
        let frame = closure.0.cast::<Frame<F>>();
        // SAFETY: the frame holds an `F`, and points to the call that is all there is to a `Scope`.
        let (closure, scope) = unsafe {
            let parts = ((&raw const (*frame.as_ptr()).closure).read(), closure.call().cast().as_ref());
            alloc::free(frame);
            parts
        };
        if is_wanted {
            closure(scope);
        }
    }

    /// Whether `local` is sure to drain its deque before this call can end: it is the owner's, or a helper's.
    #[inline(always)]
    fn drains_us(&self, local: Local<'_>) -> bool {
        ptr::eq(&*local, self.call.remote) || ptr::eq(local.helped_call(), &self.call)
    }

    /// # Safety
    /// `closure` came from `make_frame`, and has not been queued.
    #[cold]
    #[inline(never)]
    #[track_caller]
    unsafe fn queue_with_hook_set(&self, how: Start, closure: ClosurePtr) {
        // SAFETY: so nobody else knows of it.
        unsafe {
            (*closure.0.as_ptr()).hook_set = HookSet::for_child(Current::get(), how);
            self.queue(closure);
        }
    }

    /// # Safety
    /// `closure` came from `make_frame`, and has not been queued.
    unsafe fn queue(&self, closure: ClosurePtr) {
        // SAFETY: either the worker drains it in time, or our borrow of the scope keeps the call from ending.
        unsafe {
            match Current::get().local().filter(|&local| self.drains_us(local)) {
                Some(local) => {
                    local.counters.tasks.bump();
                    local.push_spawned(closure.into_entry());
                }
                None => post(closure),
            }
        }
    }

    /// Calls `body`, and then sees every closure to its end. `local` is the worker in `self.call.remote`.
    #[inline(always)]
    fn conduct<R>(
        &self,
        local: Option<(Local<'_>, usize)>,
        posts: Posts,
        body: impl FnOnce(&Scope<'scope>) -> R,
    ) -> Result<R, Failure> {
        let guard = AbortIfPending(&self.call);
        let value = catch(|| body(self)).map_err(|failure| self.call.fail(failure)).ok();
        std::mem::forget(guard);
        match (value, self.drain(local, posts)) {
            (Some(value), None) => Ok(value),
            (value, failure) => {
                contain(|| drop(value));
                Err(failure.expect("a body that gave no value has failed the scope"))
            }
        }
    }

    /// Runs what the owner has queued since the mark, newest first, and waits for the rest.
    #[inline(never)]
    fn drain(&self, local: Option<(Local<'_>, usize)>, posts: Posts) -> Option<Failure> {
        let (guard, aside) = (AbortOnUnwind, observe::stand_aside());
        if let Some((local, mark)) = local {
            // SAFETY: each closure is ours once it is popped. One of another call was queued here only because that
            // call cannot end before this worker is through with it.
            unsafe {
                while let Some(closure) = local.pop_spawned(mark).map(|entry| ClosurePtr::from_entry(entry)) {
                    // An outer scope's closure is no descendant, and might want a lock that our caller holds.
                    if closure.call() == NonNull::from(&self.call) {
                        self.call.run(closure)
                    } else {
                        post(closure)
                    }
                }
            }
        }
        if explorer::is_exploring() {
            super::loose::wait_for_explorer(&self.call);
        } else if !self.call.is_done() {
            wait_for(&self.call, posts);
        }
        drop(aside);
        guard.disarm();
        let Ends { failure, hook_sets, .. } = self.call.take_ends()?;
        hook_sets.into_iter().for_each(|(_, hook_set)| hook_set.joined());
        failure
    }
}

/// Calls `body` here, and returns once every closure that was spawned has run or been dropped.
#[inline]
#[track_caller]
pub(crate) fn scope<'scope, P: DefaultPool, R>(
    after_panic: AfterPanic,
    body: impl FnOnce(&Scope<'scope>) -> R,
) -> Result<R, Failure> {
    match Current::get().scope.get() {
        Some(scope) if !tracing::has_moved() => scope_in(scope, after_panic, body),
        _ => erased(body, |body| in_general(P::scheduler, after_panic, body)),
    }
}

/// Like `scope`, with every closure on a worker of `pool`, however long the caller has to wait for one.
/// It fails without calling `body` if the pool has shut down.
#[inline]
#[track_caller]
pub(crate) fn scope_on<'scope, R>(
    pool: &Arc<dyn Scheduler>,
    after_panic: AfterPanic,
    body: impl FnOnce(&Scope<'scope>) -> R,
) -> Result<R, Failure> {
    match scope_of_own_worker(&**pool) {
        Some(scope) => scope_in(scope, after_panic, body),
        None => erased(body, |body| from_elsewhere(pool, after_panic, body)),
    }
}

/// Runs `closure` on a worker of `pool`, and holds this thread meanwhile. On such a worker it is a plain call.
/// A worker of another pool still runs the calls that come back to it.
#[track_caller]
pub(crate) fn install<R: Send>(
    pool: &Arc<dyn Scheduler>,
    closure: impl FnOnce() -> R + Send,
) -> Result<R, Failure> {
    if scope_of_own_worker(&**pool).is_some() {
        return Ok(closure());
    }
    let mut value = None;
    let slot = &mut value;
    let ended = scope_on(pool, AfterPanic::RunTheRest, |scope| scope.spawn(|_| *slot = Some(closure())));
    conclude(ended, value)
}

/// The current finish, if this thread is a worker of `pool`.
#[inline]
fn scope_of_own_worker(pool: &dyn Scheduler) -> Option<ScopePtr> {
    let current = Current::get();
    current.scope.get().filter(|_| current.worker().is_some_and(|worker| worker.pool == PoolId::of(pool)))
}

type Body<'a, 'scope> = &'a mut dyn FnMut(&Scope<'scope>);

/// Keeps the cold ways of running a body from being compiled for each.
#[cold]
#[inline(never)]
#[track_caller]
fn erased<'scope, R>(
    body: impl FnOnce(&Scope<'scope>) -> R,
    run: impl FnOnce(Body<'_, 'scope>) -> Result<(), Failure>,
) -> Result<R, Failure> {
    let (mut body, mut value) = (Some(body), None);
    let ended = run(&mut |scope| value = body.take().map(|body| body(scope)));
    conclude(ended, value)
}

fn conclude<R>(ended: Result<(), Failure>, value: Option<R>) -> Result<R, Failure> {
    match ended {
        Ok(()) => Ok(value.expect("a call that has not failed has given its value")),
        Err(failure) => {
            contain(|| drop(value));
            Err(failure)
        }
    }
}

/// A scope in `scope`, the current finish.
#[inline(always)]
pub(super) fn scope_in<'scope, R>(
    scope: ScopePtr,
    after_panic: AfterPanic,
    body: impl FnOnce(&Scope<'scope>) -> R,
) -> Result<R, Failure> {
    let (current, mut own_parker) = (Current::get(), None);
    let local = current.local();
    let call = Scope {
        call: new_call(scope, current.place.get(), &mut own_parker, after_panic),
        _invariant: PhantomData,
    };
    call.conduct(local.map(|local| (local, local.spawn_mark())), Posts::TakeBack, body)
}

/// A call that this thread owns. One that is no worker gets a parker in `own_parker`, which must outlive the call.
#[inline(always)]
fn new_call(
    scope: ScopePtr,
    place: usize,
    own_parker: &mut Option<Arc<Parker>>,
    after_panic: AfterPanic,
) -> Call {
    let current = Current::get();
    let hooks = current.hook_set.get().filter(|_| HookSet::current_is_passive());
    let local = current.local();
    let owner = local.as_ref().map(|local| (&**local, local.helped_call()));
    let parker =
        owner.map_or_else(|| &*own_parker.insert(Arc::default()), |(remote, _)| &remote.helping.parker);
    // SAFETY: the finish, the hook set, the worker and the helped call are all held further up this stack.
    unsafe { Call::new(Surroundings { scope, hooks }, owner, parker, place, after_panic) }
}

/// `scope` for a caller that is outside any finish, or in a span that its hook set does not have.
#[track_caller]
fn in_general(
    default_pool: fn() -> Arc<dyn Scheduler>,
    after_panic: AfterPanic,
    body: Body<'_, '_>,
) -> Result<(), Failure> {
    let _observed = FinishWatch::if_outside(default_pool);
    let conduct = || in_some_scope(default_pool, |scope| scope_in(scope, after_panic, body));
    if tracing::has_moved() { HookSet::overlay_thread_span(conduct) } else { conduct() }
}

/// `scope_on` for a thread that is no worker of `pool`. Unless the current finish is that pool's, the closures run in
/// a job of their own. The caller does not enter it, since that would hide its worker, which has calls to serve.
#[track_caller]
fn from_elsewhere(
    pool: &Arc<dyn Scheduler>,
    after_panic: AfterPanic,
    body: Body<'_, '_>,
) -> Result<(), Failure> {
    if !pool.remotes(0).is_empty() {
        explorer::refuse("a call on a pool of rayon's", "use the calls of `serrano::sync`");
    }
    let current = Current::get();
    let mut conduct_in = |scope: ScopePtr| {
        let mut own_parker = None;
        let mut call = new_call(scope, 0, &mut own_parker, after_panic);
        (call.crosses_pools, call.remote) = (!call.remote.is_null(), ptr::null());
        // One of the pool's own threads that has no worker just now may be the only one there is.
        let is_home = current.home.get() == Some(PoolId::of(&**pool));
        let posts = if is_home { Posts::TakeBack } else { Posts::LeaveToThePool };
        Scope { call, _invariant: PhantomData }.conduct(None, posts, &mut *body)
    };
    if let Some(scope) =
        current.scope.get().filter(|scope| PoolId::of(scope.scheduler()) == PoolId::of(&**pool))
    {
        return conduct_in(scope);
    }
    let adopted = observe::adopt(&**pool);
    let _switch = adopted.as_ref().map(HookSet::switch);
    let (job, mut owner) = (EnteredScope::open_root(current, pool.clone()), None);
    let open = job.scope.try_hold().filter(|job| !job.scope().is_cancelled());
    job.leave_to_drain(&mut owner);
    let result = open.map(|job| conduct_in(job.scope()).inspect_err(|_| job.scope().cancel()));
    match (result, block_until(|waker| ScopeOwner::poll_drained(&mut owner, waker))) {
        (Some(Err(failure)), _) | (_, Err(Stop::Failed(failure))) => Err(failure),
        _ => Ok(()),
    }
}

/// On a thread that is no worker: lets a worker that is idle run `whole`. Other work may reach that worker first, and
/// may wait for a lock that this thread holds, so if it does not come soon this thread runs `whole` itself.
pub(super) fn hand_over(scope: ScopePtr, whole: &mut (dyn FnMut() + Send)) -> Result<(), Failure> {
    scope_in(scope, AfterPanic::RunTheRest, |own: &Scope<'_>| {
        own.spawn_unobserved(|_| whole());
        super::wait::wait_a_while(&own.call, PATIENCE);
    })
}
