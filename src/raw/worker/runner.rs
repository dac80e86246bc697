//! The core's face for a worker's loop: take a task, run it, leave its scope.

use super::current::{Ambient, EnclosingJoins, stack_pointer};
use super::queues::Seat;
use super::remote::Lane;
use crate::raw::scope::{JobId, ScopePtr};
use crate::raw::task::{Poller, Ran, Runnable, TaskId};
use crate::raw::{Arrival, PoolId, Scheduler};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Makes its thread one of a pool's, with or without a seat.
pub(crate) struct Runner {
    here: &'static Ambient,
    scheduler: Arc<dyn Scheduler>,
    /// A box, held raw because the ambient state points to it too.
    seat: Option<NonNull<Seat>>,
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
        let here = Ambient::get();
        assert!(here.home.get().is_none() && here.scope.get().is_none(), "a worker's thread must be its own");
        here.home.set(Some(PoolId::of(&*scheduler)));
        Runner { here, scheduler, seat: None, floor: usize::MAX, spare: Vec::new() }
    }

    /// Takes a seat. Inline polls may use `inline_stack` bytes below the caller's frame.
    pub(crate) fn sit(&mut self, mut seat: Seat, inline_stack: Option<usize>) {
        assert!(self.seat.is_none());
        seat.pool = PoolId::of(&*self.scheduler);
        seat.scheduler = Some(self.scheduler.clone());
        self.here.place.set(seat.place);
        self.here.lane.set(Arc::as_ptr(&seat.lane));
        let seat = NonNull::from(Box::leak(Box::new(seat)));
        self.here.seat.set(seat.as_ptr());
        self.seat = Some(seat);
        self.floor = inline_stack.map_or(usize::MAX, |bytes| stack_pointer().saturating_sub(bytes));
    }

    /// Gives the seat up. The thread stays at its place, and what it starts goes to the pool's queues.
    pub(crate) fn stand(&mut self) -> Option<Seat> {
        self.leave_scope();
        self.floor = usize::MAX;
        self.here.floor.set(usize::MAX);
        self.here.seat.set(ptr::null());
        self.here.lane.set(ptr::null());
        // SAFETY: `sit` leaked this box, and nothing else points to it any more.
        let mut seat = *unsafe { Box::from_raw(self.seat.take()?.as_ptr()) };
        seat.scheduler = None;
        Some(seat)
    }

    #[inline(always)]
    fn seat(&self) -> Option<&Seat> {
        // SAFETY: the box is ours until `stand`.
        self.seat.map(|seat| unsafe { seat.as_ref() })
    }

    /// Polls a task of this pool once.
    #[inline(always)]
    pub(crate) fn run(&mut self, task: Runnable) -> Turn {
        let (here, id, scope) = (self.here, task.id(), task.task().scope);
        if here.scope.get() != Some(scope) {
            self.leave_scope();
            here.scope.set(Some(scope));
        }
        // Whatever wraps a root future may have set thread-locals that no other task should see.
        here.floor.set(if task.task().state.load().is_root() { usize::MAX } else { self.floor });
        // SAFETY: its scope is now the ambient one.
        let ran = unsafe { Runner::poll(task) };
        self.end_turn(scope, id, ran)
    }

    /// Whether the last task's scope has others, somewhere.
    #[inline(always)]
    pub(crate) fn is_in_a_scope(&self) -> bool {
        self.here.scope.get().is_some()
    }

    /// Runs the newest tasks for as long as they are of the last one's scope, each ends, and nothing else asks for
    /// a turn. It counts `turns` down, and stops at zero.
    #[inline(never)]
    pub(crate) fn run_siblings(&mut self, turns: &mut usize) -> Turn {
        let here = Ambient::get();
        let (Some(seat), Some(scope)) = (here.seat(), here.scope.get()) else { return Turn::Over };
        let own = seat.own();
        here.floor.set(self.floor);
        while *turns > 0
            && !(own.must_give_way() || seat.woken.len() > 0)
            && let Some(task) = own.pop()
        {
            if task.task().scope != scope || task.task().state.load().is_root() {
                seat.push(task);
                break;
            }
            *turns -= 1;
            let id = task.id();
            // SAFETY: its scope is the ambient one.
            let ran = unsafe { Runner::poll(task) };
            if !matches!(ran, Ran::Done | Ran::Gone) || own.has_forked() || scope.has_only(here.credits.get())
            {
                return self.end_turn(scope, id, ran);
            }
        }
        Turn::Over
    }

    /// # Safety
    /// The task's scope is the ambient one.
    #[inline(always)]
    unsafe fn poll(task: Runnable) -> Ran {
        let here = Ambient::get();
        here.enclosing_joins.set(EnclosingJoins { task: Some(task.task()), from_depth: 0 });
        here.has_yielded.set(false);
        // SAFETY: passed on.
        unsafe { task.run(here, Poller::Anybody) }
    }

    #[inline(always)]
    fn end_turn(&mut self, scope: ScopePtr, id: TaskId, ran: Ran) -> Turn {
        // Credits are kept for the next task of the scope, but not if they alone keep it open.
        let credits = self.here.credits.get();
        if credits == 0 || scope.has_only(credits) {
            self.leave_scope();
        }
        let turn = match ran {
            Ran::Done | Ran::Gone => Turn::Over,
            Ran::Suspended => Turn::Suspended(id),
            Ran::Again(task) => return self.requeue(task),
        };
        if self.here.own().is_some_and(|own| own.has_forked()) {
            self.rescue_fork();
        }
        turn
    }

    #[inline(never)]
    fn requeue(&self, task: Runnable) -> Turn {
        match self.seat() {
            Some(seat) => seat.requeue(task).map_or(Turn::Over, Turn::Forked),
            None => {
                self.push(task);
                Turn::Over
            }
        }
    }

    /// Queues what a fork left behind if its parent did not return as the fork asked.
    #[cold]
    fn rescue_fork(&self) {
        if let Some(child) = self.seat().and_then(Seat::finish_fork) {
            self.push(child);
        }
    }

    /// Gives back the units that this thread still has. That may wake the finish's owner.
    #[inline]
    pub(crate) fn leave_scope(&mut self) {
        self.here.enclosing_joins.set(EnclosingJoins { task: None, from_depth: 0 });
        let (scope, credits) = (self.here.scope.take(), self.here.credits.take());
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
        let here = self.here;
        here.enclosing_joins.set(EnclosingJoins { task: None, from_depth: 0 });
        let (scope, credits) = (here.scope.take(), here.credits.take());
        code();
        here.scope.set(scope);
        here.credits.set(credits);
    }

    #[inline]
    pub(crate) fn take_give_way(&self) -> bool {
        self.here.own().is_some_and(|own| own.take_give_way())
    }

    #[inline(always)]
    pub(crate) fn pop_newest(&self) -> Option<Runnable> {
        self.here.own()?.pop()
    }

    pub(crate) fn pop_oldest(&self) -> Option<Runnable> {
        self.seat()?.own().pop_oldest()
    }

    #[inline(always)]
    pub(crate) fn pop_woken(&self) -> Option<Runnable> {
        let seat = self.seat().filter(|seat| seat.woken.len() > 0)?;
        seat.woken.pop().inspect(|_| seat.lane.counters.resumed.bump())
    }

    pub(crate) fn push(&self, task: Runnable) {
        match self.seat() {
            Some(seat) => seat.push(task),
            None => self.scheduler.schedule(task, self.here.place.get(), Arrival::Deferred),
        }
    }

    /// Puts this worker's fresh tasks of `job` behind its others.
    pub(crate) fn sink(&self, job: JobId) {
        if let Some(seat) = self.seat() {
            seat.own().sink(job);
        }
    }

    /// How many fresh tasks this worker has queued.
    #[inline]
    pub(crate) fn queued(&self) -> usize {
        self.seat().map_or(0, |seat| seat.lane.fresh.len())
    }

    /// Takes the oldest work of another lane. Without `insist`, it only asks for what is not public yet.
    pub(crate) fn steal(&mut self, victim: &Lane, insist: bool) -> Option<Runnable> {
        let mut spare = std::mem::take(&mut self.spare);
        let task = self.seat().filter(|seat| !ptr::eq(&*seat.lane, victim)).and_then(|seat| {
            let task = (victim.steal_woken(insist, &seat.woken))
                .or_else(|| victim.steal_fresh(insist, &mut spare))
                .or_else(|| victim.steal_branch_if(insist, |_| true))?;
            victim.thieves.robberies.fetch_add(1, Relaxed);
            seat.lane.counters.steals.add(1 + spare.len() + seat.woken.len());
            spare.drain(..).for_each(|task| seat.own().push(task));
            if seat.woken.len() > 0 {
                seat.own().announce();
            }
            Some(task)
        });
        self.spare = spare;
        task
    }

    /// Gives back the memory of a queue that was long.
    pub(crate) fn shrink_queue(&self) {
        if let Some(seat) = self.seat() {
            seat.shrink();
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.stand();
        self.here.place.set(0);
        self.here.home.set(None);
    }
}
