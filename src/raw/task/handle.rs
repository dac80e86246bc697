//! The handle's side of a task: rules T3 and T4.
//!
//! Model: `handle_against_completion`.

use super::header::Task;
use super::run::{AfterPoll, Poller, discard};
use crate::raw::hooks::HookSet;
use crate::raw::observe::{self, Awaited, Event};
use crate::raw::scope::{Outcome, Stop, contain};
use crate::raw::worker::Current;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::panic::Location;
use std::ptr::NonNull;
use std::task::{Poll, Waker};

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
        let task =
            self.task.expect("a `Handle` was polled again after it gave its result; await it only once");
        // SAFETY: we have exclusive use of the handle, and a task that is gone has delivered its `T`.
        unsafe {
            if !task.state.load().is_done() {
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
        // SAFETY: T3, and then we give up the handle's reference.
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

/// Each of these is safe for a caller that has exclusive use of the task's handle.
impl Task {
    /// Polls the task inline, if it is near the top of this worker's queue. Returns whether it is then gone.
    /// The poller must suit `Runnable::run`.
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
    #[inline(always)]
    #[track_caller]
    pub(in crate::raw) unsafe fn note_wait(self, on: fn(&HookSet) -> Awaited<'_>, waker: &Waker) {
        // SAFETY: while a handle exists, only it takes the hook set (T3), and nobody changes it.
        if let Some(hook_set) = observe::may_be_observed().then(|| unsafe { &*self.hook_set.get() })
            && let Some(hook_set) = hook_set
        {
            let (key, site) = (self.0.addr().get(), Location::caller());
            observe::notice(|| Event::Wait { key, on: on(hook_set), waker, site });
        }
    }

    #[inline(always)]
    pub(super) fn note_end_of_wait(self) {
        observe::notice(|| Event::StopWaiting { key: self.0.addr().get() });
    }

    /// Takes the outcome of a task that is done and gives `T`. That ends the handle.
    #[inline(always)]
    pub(in crate::raw) unsafe fn claim<T>(self) -> Outcome<T> {
        // SAFETY: T3, and then we give up the handle's reference.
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
