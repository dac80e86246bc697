//! What a worker's loop calls to take a task and run it. The scheduler chooses; this keeps the core's rules.
//!
//! Between tasks the thread stays in the last one's scope and keeps that one's unit as a credit, so a run of
//! sibling tasks does not touch the shared count. Those credits keep the scope open. So it leaves as soon as they
//! are all that is left, before it runs a task of another scope, and before it searches for work.

use super::current::{Current, EnclosingJoins, stack_pointer};
use super::queues::Worker;
use super::remote::Remote;
use crate::raw::checkpoint::note_gave_way;
use crate::raw::scope::{JobId, ScopePtr};
use crate::raw::task::{AfterPoll, Poller, Runnable, TaskId};
use crate::raw::{Arrival, PoolId, Scheduler};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Makes its thread one of a pool's, with or without a worker.
pub(crate) struct Runner {
    current: &'static Current,
    scheduler: Arc<dyn Scheduler>,
    /// A box, held raw because `Current` points to it too.
    worker: Option<NonNull<Worker>>,
    floor: usize,
    /// Holds a stolen batch until the victim's lock has been released.
    spare: Vec<Runnable>,
}

/// How a task's turn ended.
#[must_use]
pub(crate) enum Turn {
    /// It finished, or it is queued again.
    Over,
    Suspended(TaskId),
    /// It is queued again, and this child of it is to run next.
    Forked(Runnable),
}

impl Runner {
    pub(crate) fn new(scheduler: Arc<dyn Scheduler>) -> Runner {
        let current = Current::get();
        assert!(
            current.home.get().is_none() && current.scope.get().is_none(),
            "a worker's thread must be its own"
        );
        current.home.set(Some(PoolId::of(&*scheduler)));
        Runner { current, scheduler, worker: None, floor: usize::MAX, spare: Vec::new() }
    }

    /// Takes a worker. Inline polls may use `inline_stack` bytes below the caller's frame.
    pub(crate) fn set_worker(&mut self, mut worker: Worker, inline_stack: Option<usize>) {
        assert!(self.worker.is_none());
        worker.pool = PoolId::of(&*self.scheduler);
        worker.scheduler = Some(self.scheduler.clone());
        self.floor = inline_stack.map_or(usize::MAX, |bytes| stack_pointer().saturating_sub(bytes));
        worker.floor = self.floor;
        self.current.place.set(worker.place);
        self.current.home_worker.set(Some(worker.index));
        self.current.set_remote(Arc::as_ptr(&worker.remote));
        let worker = NonNull::from(Box::leak(Box::new(worker)));
        self.current.worker.set(worker.as_ptr());
        self.worker = Some(worker);
    }

    /// Gives the worker up. The thread stays at its place, and what it starts goes to the pool's queues.
    pub(crate) fn take_worker(&mut self) -> Option<Worker> {
        self.leave_scope();
        self.floor = usize::MAX;
        self.current.floor.set(usize::MAX);
        self.current.worker.set(ptr::null());
        self.current.home_worker.set(None);
        self.current.set_remote(ptr::null());
        // SAFETY: `set_worker` leaked this box, and nothing else points to it any more.
        let mut worker = *unsafe { Box::from_raw(self.worker.take()?.as_ptr()) };
        worker.scheduler = None;
        Some(worker)
    }

    #[inline(always)]
    fn worker(&self) -> Option<&Worker> {
        // SAFETY: the box is ours until `take_worker`.
        self.worker.map(|worker| unsafe { worker.as_ref() })
    }

    /// Polls a task of this pool once.
    #[inline(always)]
    pub(crate) fn run(&mut self, task: Runnable) -> Turn {
        let (current, id, scope) = (self.current, task.id(), task.task().scope);
        if current.scope.get() != Some(scope) {
            self.leave_scope();
            current.scope.set(Some(scope));
        }
        // Whatever wraps a root future may have set thread-locals that no other task should see.
        current.floor.set(if task.task().state.load().is_root() { usize::MAX } else { self.floor });
        // SAFETY: its scope is now the current one.
        let ran = unsafe { Runner::poll(task) };
        self.end_turn(scope, id, ran)
    }

    /// Whether the thread still has credits of the last task's scope, which it keeps only while that has other
    /// units.
    #[inline(always)]
    pub(crate) fn is_in_a_scope(&self) -> bool {
        self.current.scope.get().is_some()
    }

    /// Runs the newest tasks for as long as they are of the last one's scope, each ends, and nothing else asks for
    /// a turn. It counts `turns` down, and stops at zero.
    #[inline(never)]
    pub(crate) fn run_siblings(&mut self, turns: &mut usize) -> Turn {
        let current = Current::get();
        let (Some(worker), Some(scope)) = (current.worker(), current.scope.get()) else { return Turn::Over };
        let local = worker.local();
        current.floor.set(self.floor);
        while *turns > 0
            && !(local.must_give_way() || worker.woken.len() > 0)
            && let Some(task) = local.pop()
        {
            if task.task().scope != scope || task.task().state.load().is_root() {
                worker.push(task);
                break;
            }
            *turns -= 1;
            let id = task.id();
            // SAFETY: its scope is the current one.
            let ran = unsafe { Runner::poll(task) };
            if !matches!(ran, AfterPoll::Done | AfterPoll::Gone)
                || local.has_forked()
                || scope.has_only(current.credits.get())
            {
                return self.end_turn(scope, id, ran);
            }
        }
        Turn::Over
    }

    /// # Safety
    /// The task's scope is the current one.
    #[inline(always)]
    unsafe fn poll(task: Runnable) -> AfterPoll {
        let current = Current::get();
        current.enclosing_joins.set(EnclosingJoins { task: Some(task.task()), from_depth: 0 });
        current.has_yielded.set(false);
        // SAFETY: the task's scope is the current one, and `Anybody` needs no handle.
        unsafe { task.run(current, Poller::Anybody) }
    }

    #[inline(always)]
    fn end_turn(&mut self, scope: ScopePtr, id: TaskId, ran: AfterPoll) -> Turn {
        // Credits are kept for the next task of the scope, but not if they alone keep it open.
        let credits = self.current.credits.get();
        if credits == 0 || scope.has_only(credits) {
            self.leave_scope();
        }
        let turn = match ran {
            AfterPoll::Done | AfterPoll::Gone => Turn::Over,
            AfterPoll::Suspended => Turn::Suspended(id),
            AfterPoll::Again(task) => return self.requeue(task),
        };
        if self.current.local().is_some_and(|local| local.has_forked()) {
            self.rescue_fork();
        }
        turn
    }

    #[inline(never)]
    fn requeue(&self, task: Runnable) -> Turn {
        match self.worker() {
            Some(worker) => worker.requeue(task).map_or(Turn::Over, Turn::Forked),
            None => {
                self.push(task);
                Turn::Over
            }
        }
    }

    /// Queues what a fork left behind if its parent did not return as the fork asked.
    #[cold]
    fn rescue_fork(&self) {
        if let Some(child) = self.worker().and_then(Worker::finish_fork) {
            self.push(child);
        }
    }

    /// Gives back the units that this thread still has. That may wake the finish's owner.
    #[inline]
    pub(crate) fn leave_scope(&mut self) {
        self.current.enclosing_joins.set(EnclosingJoins { task: None, from_depth: 0 });
        let (scope, credits) = (self.current.scope.take(), self.current.credits.take());
        if let Some(scope) = scope.filter(|_| credits > 0) {
            // SAFETY: the credits are ours. They can be the last only after the opener has left (S2).
            unsafe { scope.release(credits) };
        }
    }

    /// Makes sure that a cancellation from any height reaches the scope of `task`.
    pub(crate) fn expose_to_cancellation(&self, task: &Runnable) {
        self.between_tasks(|| task.task().scope.list_upwards());
    }

    /// Cancels the scope of `task` now if a near ancestor is cancelled. A first-in, first-out queue grows a recursion
    /// in breadth, and could do so faster than the cancellation comes down, on threads that are often preempted.
    pub(crate) fn anticipate_cancellation(&self, task: &Runnable) {
        // No recursion that has grown in breadth for more levels than this fits in memory.
        self.between_tasks(|| _ = task.task().scope.inherit_cancellation_within(32));
    }

    /// Runs `code`, which may call a user's waker. That must find neither the last task, which may have been freed,
    /// nor its scope, whose last credit it could spend (S4).
    fn between_tasks(&self, code: impl FnOnce()) {
        let current = self.current;
        current.enclosing_joins.set(EnclosingJoins { task: None, from_depth: 0 });
        let (scope, credits) = (current.scope.take(), current.credits.take());
        code();
        current.scope.set(scope);
        current.credits.set(credits);
    }

    #[inline]
    pub(crate) fn take_give_way(&self) -> bool {
        self.current.take_give_way()
    }

    #[inline(always)]
    pub(crate) fn pop_newest(&self) -> Option<Runnable> {
        self.current.local()?.pop()
    }

    pub(crate) fn pop_oldest(&self) -> Option<Runnable> {
        self.worker()?.local().pop_oldest()
    }

    #[inline(always)]
    pub(crate) fn pop_woken(&self) -> Option<Runnable> {
        let worker = self.worker().filter(|worker| worker.woken.len() > 0)?;
        worker.woken.pop().inspect(|_| worker.remote.counters.resumed.bump())
    }

    /// Whether a closure is waiting that only this worker may run.
    pub(crate) fn has_pinned(&self) -> bool {
        self.worker().is_some_and(|worker| !worker.remote.helping.pinned.is_empty())
    }

    /// Takes such a closure, as a task that must run at once.
    pub(crate) fn take_pinned(&self) -> Option<Runnable> {
        self.worker()?.remote.helping.pinned.take_one_as_task()
    }

    pub(crate) fn push(&self, task: Runnable) {
        match self.worker() {
            Some(worker) => worker.push(task),
            None => self.scheduler.schedule(task, self.current.place.get(), Arrival::Deferred),
        }
    }

    /// Puts this worker's fresh tasks of `job` behind its others.
    pub(crate) fn sink(&self, job: JobId) {
        if let Some(worker) = self.worker() {
            worker.local().sink(job);
        }
    }

    /// How many fresh tasks this worker has queued.
    #[inline]
    pub(crate) fn queued(&self) -> usize {
        self.worker().map_or(0, |worker| worker.remote.fresh.len())
    }

    /// How many woken tasks this worker has queued.
    pub(crate) fn woken(&self) -> usize {
        self.worker().map_or(0, |worker| worker.woken.len())
    }

    /// How many tasks it has ever taken from that queue.
    pub(crate) fn resumed(&self) -> u64 {
        self.worker().map_or(0, |worker| worker.remote.counters.resumed.get())
    }

    /// Whether it has queued a woken task behind another job's since the last call.
    pub(crate) fn take_woke_several_jobs(&self) -> bool {
        self.worker().is_some_and(|worker| worker.woke_several_jobs.take())
    }

    /// Takes the oldest work of another worker. Without `force`, it only asks for what is not public yet.
    pub(crate) fn steal(&mut self, victim: &Remote, force: bool) -> Option<Runnable> {
        let mut spare = std::mem::take(&mut self.spare);
        let task = self.worker().filter(|worker| !ptr::eq(&*worker.remote, victim)).and_then(|worker| {
            let task = (victim.steal_woken(force, &worker.woken))
                .or_else(|| victim.steal_fresh(force, &mut spare))
                .or_else(|| victim.steal_branch(force));
            // A held job's tasks come back as closures, which is the only way that they may reach a deque.
            let task = match task {
                Some(task) => task.unless_held(worker.place),
                None => Some(victim.steal_closure(force)?),
            };
            victim.thieves.times_stolen_from.fetch_add(1, Relaxed);
            worker.remote.counters.steals.add(1 + spare.len() + worker.woken.len());
            spare
                .drain(..)
                .filter_map(|task| task.unless_held(worker.place))
                .for_each(|task| worker.local().push(task));
            if worker.woken.len() > 0 {
                worker.local().announce();
            }
            task.or_else(|| worker.local().pop())
                .or_else(|| self.scheduler.posted(worker.place).take_as_task())
        });
        self.spare = spare;
        task
    }

    pub(crate) fn has_free_frames(&self) -> bool {
        !self.current.frames.is_empty()
    }

    /// Returns this thread's free frames to their chunks, and so the empty chunks to the allocator.
    pub(crate) fn give_back_frames(&self) {
        self.current.frames.give_back();
    }

    /// Gives back the memory of a queue that was long.
    pub(crate) fn shrink_queue(&self) {
        if let Some(worker) = self.worker() {
            worker.shrink();
        }
    }
}

impl Current {
    /// Clears a request to give way, for a caller that is between two tasks. Returns whether there was one.
    #[inline]
    pub(in crate::raw) fn take_give_way(&self) -> bool {
        let was_asked = self.local().is_some_and(|local| local.take_give_way());
        if was_asked {
            note_gave_way();
        }
        was_asked
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.take_worker();
        self.current.place.set(0);
        self.current.home.set(None);
    }
}
