//! Jobs: a scope with no parent, whose first task is the future given to `run` or `submit`.

use crate::error::Error;
use crate::primitives::Parker;
use crate::primitives::explorer::{self, Patience};
use crate::raw::checkpoint::checkpoint;
use crate::raw::hooks::{HookSet, Start};
use crate::raw::observe::{Construct, Manner};
use crate::raw::scope::{EnteredScope, Failure, Outcome, Region, ScopeOwner, ScopePtr, Stop, catch, contain};
use crate::raw::sync::HeldJob;
use crate::raw::task::{Joinable, RawHandle, Snapshot, Unstarted};
use crate::raw::worker::{Current, is_worker};
use crate::raw::{Arrival, Scheduler, observe};
use std::sync::Arc;
use std::task::{Poll, Wake, Waker, ready};

/// Dropping it cancels the job.
pub(crate) struct Root<T> {
    owner: Option<ScopeOwner>,
    handle: Option<RawHandle<T>>,
}

impl<T: Send> Root<T> {
    #[track_caller]
    pub(crate) fn submit<F>(scheduler: Arc<dyn Scheduler>, frame: Unstarted<Joinable<F>>) -> Root<T>
    where
        F: Future<Output = T> + Send + 'static,
        T: 'static,
    {
        let _entered = Construct::of_caller(Manner::Submits).enter();
        // SAFETY: `'static` lasts for ever.
        unsafe { Root::start(scheduler, move |_: Region<'static>| frame) }
    }

    /// Opens a root scope, and queues the future from `make` as its first task. That comes in its frame, which
    /// spares the stack many copies of a large one.
    ///
    /// # Safety
    /// `'env` lasts until `poll` has returned `Ready` (R1).
    #[track_caller]
    unsafe fn start<'env, F>(
        scheduler: Arc<dyn Scheduler>,
        make: impl FnOnce(Region<'env>) -> Unstarted<Joinable<F>>,
    ) -> Root<T>
    where
        F: Future<Output = T> + Send + 'env,
        T: 'env,
    {
        let current = Current::get();
        let adopted = observe::adopt(&*scheduler);
        let _switch = adopted.as_ref().map(HookSet::switch);
        let entered = EnteredScope::open_root(current, scheduler);
        let scope = entered.scope;
        let (mut owner, mut handle) = (None, None);
        if scope.is_cancelled() {
            // The pool has shut down, so destructors must not find it current: nobody would run what they spawn.
            entered.leave_to_drain(&mut owner);
            contain(|| drop(make));
        } else {
            // SAFETY: a root scope begins a region, and `poll` is not `Ready` before it has closed.
            let region = unsafe { Region::of(scope) };
            match catch(|| make(region)) {
                Ok(frame) => {
                    let hook_set = HookSet::for_child(current, Start::Root);
                    // SAFETY: the future and its output are `Send` and borrow from this scope's region.
                    let (task, root) =
                        unsafe { Joinable::start(frame, Snapshot::ROOT, current, scope, hook_set) };
                    current.send_to_pool(task, Arrival::Urgent);
                    handle = Some(root);
                }
                Err(failure) => scope.fail(failure),
            }
            entered.leave_to_drain(&mut owner);
        }
        Root { owner, handle }
    }

    /// Like `poll`, with a checkpoint if the job is over already.
    #[track_caller]
    pub(crate) fn poll_or_give_way(&mut self, waker: &Waker) -> Poll<Outcome<T>> {
        if self.owner.as_ref().is_some_and(|owner| owner.scope().has_only(0)) {
            ready!(checkpoint(waker));
        }
        self.poll(waker)
    }

    /// Ready once every task of the job is gone.
    #[track_caller]
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<Outcome<T>> {
        assert!(self.owner.is_some(), "a job was polled again after it gave its result; await it only once");
        if let Some(hook_set) =
            self.handle.as_ref().filter(|_| observe::ENABLED).and_then(RawHandle::hook_set)
        {
            hook_set.job_is_awaited();
            hook_set.discard();
        }
        let ended = ready!(ScopeOwner::poll_drained(&mut self.owner, waker));
        match (ended, self.handle.take()) {
            (Ok(()), Some(mut root)) => root.poll_after(|_| Poll::Ready(()), waker),
            (ended, root) => {
                contain(|| drop(root));
                Poll::Ready(ended.and(Err(Stop::Cancelled)))
            }
        }
    }
}

impl Root<()> {
    /// A job whose tasks `start` starts, in the scope that it is given. It is not called if the pool has shut down.
    #[track_caller]
    pub(super) fn of_tasks(
        scheduler: Arc<dyn Scheduler>,
        start: &mut dyn FnMut(ScopePtr),
    ) -> Result<Root<()>, Failure> {
        let make = |_: Region<'static>| {
            Current::get().scope.get().into_iter().for_each(start);
            Unstarted::new(std::future::ready(()))
        };
        // SAFETY: `'static` lasts for ever.
        let root = unsafe { Root::start(scheduler, make) };
        if root.handle.is_some() { Ok(root) } else { Err(Failure::halt(Error::shutdown())) }
    }

    /// Cancels the job, which can still be polled.
    pub(super) fn cancel(&self) {
        self.owner.iter().for_each(ScopeOwner::cancel);
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.unpark();
    }
}

/// Runs a job that may borrow from the caller, and blocks until it is gone. A pool's thread helps with it.
#[track_caller]
pub(crate) fn block_on_root<'env, F>(
    scheduler: Arc<dyn Scheduler>,
    make: impl FnOnce(Region<'env>) -> F,
) -> Outcome<F::Output>
where
    F: Future<Output: Send + 'env> + Send + 'env,
{
    let guard = AbortOnUnwind;
    let mut own_parker = None;
    let must_help = is_worker() && !explorer::is_exploring();
    let held = if must_help { HeldJob::new(&scheduler, &mut own_parker) } else { None };
    let make = |region| {
        // SAFETY: `Root::start` calls this first thing in the root scope, and we do not return before `Ready`.
        held.iter().for_each(|held| unsafe { held.enlist() });
        Unstarted::new(make(region))
    };
    // SAFETY: `'env` outlasts this call, which does not end before `Ready`.
    let mut root = unsafe { Root::start(scheduler, make) };
    let mut polled = Poll::Pending;
    if let Some(held) = &held {
        // SAFETY: a root that is not ready keeps the waker until it has drained.
        unsafe { held.wait(&mut |waker| polled = root.poll(waker)) };
    }
    let outcome = match polled {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => block_until(|waker| root.poll(waker)),
    };
    guard.disarm();
    outcome
}

/// Parks this thread between polls of a job. An explorer runs other tasks meanwhile.
#[track_caller]
pub(in crate::raw) fn block_until<T>(mut poll: impl FnMut(&Waker) -> Poll<T>) -> T {
    if explorer::is_exploring() {
        return explorer::block("a job", Patience::ForEver, poll).expect("this wait is never given up");
    }
    let parker = Arc::new(Parker::default());
    let waker = Waker::from(parker.clone());
    loop {
        match poll(&waker) {
            Poll::Ready(value) => return value,
            Poll::Pending => observe::while_blocked(|| parker.park()),
        }
    }
}

/// For stretches that should not unwind. If one did, other threads would outlive what they borrow.
pub(in crate::raw) struct AbortOnUnwind;

impl AbortOnUnwind {
    #[inline(always)]
    pub(in crate::raw) fn disarm(self) {
        std::mem::forget(self);
    }
}

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        // Loom reports its findings by unwinding.
        if !crate::primitives::CORE_LOOM {
            std::process::abort();
        }
    }
}
