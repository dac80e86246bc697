//! `fork`: a child whose parent either goes on or steps aside for it.
//!
//! To step aside, the parent wakes itself and returns `Pending`. Its worker finds the child waiting, queues the
//! parent where a thief can take it, and runs the child. A combinator that delays, repeats or drops the fork's
//! future can therefore only turn work-first into help-first.
//!
//! Model: `continuation_hand_over`.

use crate::raw::checkpoint::{checkpoint, must_suspend};
use crate::raw::hooks::{HookSet, Start};
use crate::raw::scope::{Region, RegionId};
use crate::raw::task::{AfterPoll, Detached, Poller, Runnable, Unstarted};
use crate::raw::worker::{Current, First, Worker, note_yield};
use std::marker::PhantomData;
use std::task::{Poll, Waker};

impl Worker {
    /// Starts `child`, a task of the current scope. `Pending` asks the parent to step aside.
    #[inline(always)]
    fn fork(&self, current: &Current, child: Runnable, waker: &Waker) -> Poll<()> {
        let counters = &self.remote.counters;
        if self.fork_rule.in_place && current.local_for_inline().is_some() {
            counters.work_first.bump();
            // SAFETY: its scope is the current one.
            return match unsafe { child.run_apart(current, self.local(), Poller::Anybody) } {
                AfterPoll::Again(child) => self.after_child_stepped_aside(child),
                AfterPoll::Done | AfterPoll::Gone | AfterPoll::Suspended => Poll::Ready(()),
            };
        }
        match self.choose_first() {
            First::Parent => {
                counters.help_first.bump();
                self.local().push(child);
                if must_suspend(waker) { Poll::Pending } else { Poll::Ready(()) }
            }
            first => self.step_aside(child, first),
        }
    }

    /// Leaves the child where the worker's loop finds it once the parent has returned `Pending`. With `AllChildren`
    /// the parent yields instead, and so goes behind every child that it has queued.
    #[inline(never)]
    fn step_aside(&self, child: Runnable, first: First) -> Poll<()> {
        self.remote.counters.work_first.bump();
        if first == First::AllChildren {
            note_yield();
            self.push(child);
        } else {
            if let Some(earlier) = self.finish_fork() {
                self.push(earlier);
            }
            self.remote.set_forked(child);
        }
        Poll::Pending
    }

    /// A child that ran in place must be polled again: it yielded, or stepped aside for a child of its own. In the
    /// second case its parent must step aside too, or it would overtake them both.
    #[cold]
    fn after_child_stepped_aside(&self, child: Runnable) -> Poll<()> {
        if self.remote.has_forked() {
            self.unwound.borrow_mut().push(child);
            return Poll::Pending;
        }
        Current::get().requeue_inline(child);
        Poll::Ready(())
    }
}

/// Holds the child on the heap, which is why recursion through it needs no box.
pub(crate) struct RawFork<F> {
    /// `None` once the child has started.
    frame: Option<Unstarted<Detached<F>>>,
    region: RegionId,
    _invariant: PhantomData<fn(F) -> F>,
}

// SAFETY: `new` demands a `Send` future.
unsafe impl<F> Send for RawFork<F> {}
// SAFETY: a shared reference reaches nothing.
unsafe impl<F> Sync for RawFork<F> {}

impl<F: Future<Output = ()>> RawFork<F> {
    #[inline(always)]
    pub(crate) fn new<'env>(region: Region<'env>, child: F) -> Self
    where
        F: Send + 'env,
    {
        RawFork { frame: Some(Unstarted::new(child)), region: region.id, _invariant: PhantomData }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<()> {
        let Some(frame) = self.frame.take() else { return Poll::Ready(()) };
        let current = Current::get();
        let scope = self.region.scope_for(current, "fork");
        let hook_set = HookSet::for_child(current, Start::Fork);
        // SAFETY: `new` checked `Send` and the lifetime, and the current scope lies in that region (R2).
        let child = unsafe { Detached::start(frame, current, scope, hook_set) };
        let Some(worker) = current.worker() else {
            current.push_new(child);
            return checkpoint(waker);
        };
        let polled = worker.fork(current, child, waker);
        if polled.is_pending() {
            waker.wake_by_ref();
        }
        polled
    }
}
