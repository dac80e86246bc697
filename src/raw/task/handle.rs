//! The handle's side of a task: waiting for its outcome (T4) and taking it (T3).
//!
//! Awaiting a handle tries three things in turn. If the task is done, it takes the outcome. If the task is still
//! near the top of this worker's queue, it runs the task inline, like a call. Otherwise it leaves its waker in the
//! frame's joiner slot and returns `Pending`.
//!
//! The task may complete on another thread at any moment of that. The `JOINER` and `DONE` flags are in one word, so
//! the order in which they were set says which side has the waker.
//!
//! Model: `handle_against_completion`.

use super::header::Task;
use super::run::{AfterPoll, Poller, discard};
use crate::primitives::explorer::{self, Step};
use crate::raw::checkpoint::checkpoint;
use crate::raw::hooks::HookSet;
use crate::raw::observe::{self, Awaited, Event};
use crate::raw::scope::{Outcome, Stop, contain, is_still_raising};
use crate::raw::worker::Current;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::panic::Location;
use std::ptr::NonNull;
use std::task::{Poll, Waker, ready};

/// The claim to a task's outcome. Dropping it leaves the task running.
pub(crate) struct RawHandle<T> {
    /// `None` once the outcome has been taken.
    task: Option<Task>,
    _output: PhantomData<T>,
}

// SAFETY: a handle reaches only the atomic state, a waker and the `T`.
unsafe impl<T: Send> Send for RawHandle<T> {}
// SAFETY: through a shared reference, only the atomic state and the hook set, which only the handle's owner takes.
unsafe impl<T: Send> Sync for RawHandle<T> {}
impl<T> Unpin for RawHandle<T> {}

impl<T> RawHandle<T> {
    /// # Safety
    /// `task` is a `Joinable` with output `T` and no join's branch, and the caller passes on its `HANDLE` flag and
    /// reference.
    #[inline(always)]
    pub(in crate::raw) unsafe fn new(task: Task) -> Self {
        RawHandle { task: Some(task), _output: PhantomData }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.task.is_none_or(|task| task.state.load().is_done())
    }

    /// Takes the outcome if there is one, first running the task if this worker queued it recently.
    /// A cancellation is not taken, so every later poll gives it again.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<Outcome<T>> {
        self.poll_after(checkpoint, waker)
    }

    /// Like `poll`. If the task is done already, `checkpoint` may put the outcome off.
    #[inline(always)]
    #[track_caller]
    pub(in crate::raw) fn poll_after(
        &mut self,
        checkpoint: impl FnOnce(&Waker) -> Poll<()>,
        waker: &Waker,
    ) -> Poll<Outcome<T>> {
        if self.task.is_none() && is_still_raising(waker) {
            return Poll::Pending;
        }
        let task =
            self.task.expect("a `Handle` was polled again after it gave its result; await it only once");
        explorer::tell(Step::Await(explorer::Arrival::Task));
        // SAFETY: we have exclusive use of the handle, and a task that is gone has delivered its `T`.
        unsafe {
            if task.state.load().is_done() {
                ready!(checkpoint(waker));
            } else {
                let mut value = MaybeUninit::<T>::uninit();
                if task.run_if_recent(Current::get(), Poller::ItsHandle(NonNull::from(&mut value).cast())) {
                    self.task = None;
                    return Poll::Ready(Ok(value.assume_init()));
                }
                if !task.watch(waker) {
                    task.note_wait(|hook_set| Awaited::Task(hook_set), waker);
                    return Poll::Pending;
                }
            }
            if task.was_cancelled::<T>() {
                return Poll::Ready(Err(Stop::Cancelled));
            }
            self.task = None;
            Poll::Ready(task.claim())
        }
    }

    /// Returns whether the task is done. If not, `waker` is woken when it is.
    pub(crate) fn watch(&mut self, waker: &Waker) -> bool {
        // SAFETY: we have exclusive use of the handle.
        self.task.is_none_or(|task| unsafe { task.watch(waker) })
    }

    /// The hook set of a task whose outcome has not been taken.
    pub(crate) fn hook_set(&self) -> Option<HookSet> {
        // SAFETY: while a handle exists, only it takes the hook set (T3), and nobody changes it.
        self.task.and_then(|task| unsafe { (*task.hook_set.get()).clone() })
    }

    /// Takes the outcome if there is one. It runs no user code, and so leaves the task's hook set to the caller.
    pub(crate) fn take_quietly(&mut self) -> Option<(Outcome<T>, Option<HookSet>)> {
        let task = self.task.take_if(|task| task.state.load().is_done())?;
        // SAFETY: the task is done and we are its handle, so the outcome and the reference are ours (T3).
        unsafe {
            let ended = (task.take_outcome(), task.take_hook_set());
            task.drop_reference();
            Some(ended)
        }
    }
}

impl<T> Drop for RawHandle<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(task) = self.task {
            // SAFETY: the handle ends here.
            unsafe { task.detach() }
        }
    }
}

/// What a handle does, without the type of its output. `RawHandle` and the joins share it.
impl Task {
    /// Polls the task inline, if it is of the current scope and near the top of this worker's queue. Returns
    /// whether its frame was freed and its value delivered, which ends the handle.
    ///
    /// # Safety
    /// The caller has exclusive use of the task's handle. A delivery in `poller` has room for the task's value, and
    /// is never given for a join's branch.
    #[inline(always)]
    pub(in crate::raw) unsafe fn run_if_recent(self, current: &Current, poller: Poller) -> bool {
        if current.scope.get() != Some(self.scope) {
            return false;
        }
        let Some(local) = current.local_for_inline() else { return false };
        let Some(task) = local.take_recent(self) else { return false };
        // SAFETY: its scope is the current one, and we have its handle.
        let ran = unsafe { task.run_apart(current, local, poller) };
        if let AfterPoll::Gone = ran {
            return true;
        }
        Current::requeue_if_woken(ran);
        false
    }

    /// Returns whether the task is done. If not, `waker` is woken when it is.
    ///
    /// # Safety
    /// The caller has exclusive use of the task's handle.
    #[inline(never)]
    pub(in crate::raw) unsafe fn watch(self, waker: &Waker) -> bool {
        let state = self.state.load();
        if state.is_done() {
            return true;
        }
        // User code, which may panic: it runs before the slot changes hands.
        let waker = waker.clone();
        let mut _earlier = None;
        if state.has_joiner() {
            if self.state.unset_joiner().is_done() {
                return true;
            }
            // SAFETY: we cleared `JOINER` before `DONE`, so by T4 the waker is ours again.
            _earlier = Some(unsafe { self.joiner().read() });
        }
        // SAFETY: `JOINER` is clear, so by T4 the slot is ours, and it is empty.
        unsafe { self.joiner().write(waker) };
        let done = self.state.set_joiner().is_done();
        if done {
            // SAFETY: `DONE` came before `JOINER`, so the task did not take this waker.
            drop(unsafe { self.joiner().read() });
        }
        done
    }

    /// Tells observers that `watch` has left `waker` with this task.
    ///
    /// # Safety
    /// The caller has the task's handle.
    #[inline(always)]
    #[track_caller]
    pub(in crate::raw) unsafe fn note_wait(self, on: fn(&HookSet) -> Awaited<'_>, waker: &Waker) {
        // SAFETY: while a handle exists, only it takes the hook set (T3), and nobody changes it.
        if let Some(hook_set) = observe::may_be_observed().then(|| unsafe { &*self.hook_set.get() })
            && let Some(hook_set) = hook_set
        {
            let (key, site) = (self.0.addr().get(), Location::caller());
            observe::notice(|| Event::Wait { key, on: on(hook_set), waker, site, made_at: None });
        }
    }

    #[inline(always)]
    pub(super) fn note_end_of_wait(self) {
        observe::notice(|| Event::StopWaiting { key: self.0.addr().get() });
    }

    /// Takes the outcome of a task that is done and gives `T`. That ends the handle.
    ///
    /// # Safety
    /// The task is done and gives `T`. The caller has its handle, and does not use that again.
    #[inline(always)]
    pub(in crate::raw) unsafe fn claim<T>(self) -> Outcome<T> {
        // SAFETY: the outcome belongs to the handle (T3), whose reference we give up last.
        unsafe {
            let outcome = self.take_outcome();
            if let Some(hook_set) = self.take_hook_set() {
                self.note_end_of_wait();
                hook_set.joined();
            }
            self.drop_reference();
            outcome
        }
    }

    /// Ends the handle without looking at the outcome. A failure is reported instead.
    ///
    /// # Safety
    /// The caller has the task's handle, and does not use that again.
    #[inline(never)]
    pub(in crate::raw) unsafe fn detach(self) {
        self.note_end_of_wait();
        let before = self.state.unset_handle();
        if before.is_done() {
            // SAFETY: `DONE` came while the handle existed, so by T3 the outcome is ours.
            unsafe { discard(self) };
        } else if before.has_joiner() {
            // SAFETY: we cleared `JOINER` before `DONE`, so by T4 the waker is ours again.
            let joiner = unsafe { self.joiner().read() };
            contain(|| drop(joiner));
        }
        // SAFETY: this is the handle's reference.
        unsafe { self.drop_reference() };
    }
}
