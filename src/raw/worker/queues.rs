//! The side of a worker that only its own thread touches: the near ends of its queues.

use super::current::Ambient;
use super::fork_rule::{ForkHistory, ForkRule};
use super::local::Own;
use super::remote::Lane;
use crate::primitives::queue::Deque;
use crate::raw::task::{Ran, Runnable};
use crate::raw::{Arrival, PoolId, Scheduler};
use std::cell::RefCell;
use std::sync::Arc;

/// Which tasks a worker keeps in queues of its own. The rest go to the scheduler.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Routing {
    pub(crate) keeps_new: bool,
    pub(crate) keeps_woken: bool,
}

/// A worker's place in the pool. One thread at a time sits in it, through a `Runner`.
pub(crate) struct Seat {
    /// Tasks that this worker woke, oldest first. Apart from the fresh ones, so that inline work cannot bury them.
    pub(in crate::raw) woken: Deque<Runnable>,
    pub(in crate::raw) lane: Arc<Lane>,
    routing: Routing,
    pub(in crate::raw) fork_rule: ForkRule,
    pub(super) fork_history: ForkHistory,
    /// The continuations of forks that ran in place and are now returning, innermost first.
    pub(in crate::raw) unwound: RefCell<Vec<Runnable>>,
    /// Set while a thread sits here, so that a pool can own vacant seats without a cycle.
    pub(in crate::raw) scheduler: Option<Arc<dyn Scheduler>>,
    pub(in crate::raw) pool: PoolId,
    pub(in crate::raw) index: usize,
    pub(in crate::raw) place: usize,
    /// How many other workers its place has.
    pub(crate) thieves: usize,
}

impl Seat {
    /// `self_fence` says that thieves cannot fence this worker through the system.
    pub(crate) fn new(
        index: usize,
        place: usize,
        routing: Routing,
        fork_rule: ForkRule,
        self_fence: bool,
    ) -> Seat {
        let woken = Deque::fifo();
        Seat {
            lane: Arc::new(Lane::new(woken.stealer(), self_fence)),
            woken,
            routing,
            fork_rule,
            fork_history: ForkHistory::default(),
            unwound: RefCell::default(),
            scheduler: None,
            pool: PoolId(0),
            index,
            place,
            thieves: 0,
        }
    }

    pub(crate) fn lane(&self) -> &Arc<Lane> {
        &self.lane
    }

    pub(crate) fn index(&self) -> usize {
        self.index
    }

    pub(crate) fn place(&self) -> usize {
        self.place
    }

    pub(in crate::raw) fn pops_newest_first(&self) -> bool {
        self.routing.keeps_new
    }

    fn scheduler(&self) -> &dyn Scheduler {
        self.scheduler.as_deref().expect("a seat is used only through its runner")
    }

    #[inline(always)]
    pub(in crate::raw) fn own(&self) -> Own<'_> {
        // SAFETY: a seat is not `Sync`, so only the thread that has it can get here.
        unsafe { Own::new(&self.lane) }
    }

    #[inline(never)]
    pub(in crate::raw) fn push(&self, task: Runnable) {
        self.own().push(task);
    }

    /// A worker that keeps no new tasks never has room for one, which spares the others a check.
    pub(super) fn push_without_room(&self, task: Runnable) {
        if self.routing.keeps_new {
            // SAFETY: we are the owner.
            unsafe { self.lane.fresh.make_room(true) };
            self.push(task);
        } else {
            self.hand_over(task, Arrival::Deferred);
        }
    }

    pub(super) fn shrink(&self) {
        // SAFETY: we are the owner.
        unsafe { self.lane.fresh.shrink() }
    }

    pub(in crate::raw) fn push_woken(&self, task: Runnable, urgent: bool) {
        if self.routing.keeps_woken {
            self.woken.push(task);
            self.own().announce();
        } else {
            self.hand_over(task, Arrival::Woken { urgent });
        }
    }

    #[cold]
    #[inline(never)]
    fn hand_over(&self, task: Runnable, why: Arrival) {
        self.scheduler().schedule(task, self.place, why);
    }

    pub(super) fn answer_thieves(&self) {
        // SAFETY: we are the owner.
        unsafe {
            if !self.lane.take_wanted() {
                return;
            }
            self.lane.fresh.publish(false);
            self.lane.latent.publish(false);
        }
        self.scheduler().wake_idle(self.place);
    }

    /// Queues a task that was woken during its own poll. Returns the child to run next, if it forked one.
    pub(super) fn requeue(&self, task: Runnable) -> Option<Runnable> {
        if self.lane.has_forked() {
            self.push(task);
            return self.finish_fork();
        }
        // A task that wakes itself would starve a newest-first queue. One that gave way may have a timer to see to.
        let gave_way = !Ambient::get().has_yielded.take() && self.lane.must_give_way();
        self.hand_over(task, if gave_way { Arrival::Urgent } else { Arrival::Deferred });
        None
    }

    /// Queues the continuations of a work-first fork, outermost first, and returns its child.
    #[inline]
    pub(in crate::raw) fn finish_fork(&self) -> Option<Runnable> {
        let child = self.lane.take_forked();
        while let Some(continuation) = self.unwound.borrow_mut().pop() {
            self.push(continuation);
        }
        child
    }
}

impl Ambient {
    /// Counts and queues a new task of the ambient scope.
    #[inline(always)]
    pub(in crate::raw) fn push_new(&self, task: Runnable) {
        match self.own() {
            Some(own) => {
                own.counters.tasks.bump();
                own.push(task);
            }
            None => self.send_to_pool(task, Arrival::Outside),
        }
    }

    /// Out of line, so that the callers' hot path has a comparison and no jump table.
    #[inline(never)]
    pub(in crate::raw) fn requeue_if_woken(ran: Ran) {
        if let Ran::Again(task) = ran {
            Ambient::get().requeue_inline(task);
        }
    }

    /// Queues a task that was polled inline, and so on a worker, and was woken meanwhile.
    #[cold]
    #[inline(never)]
    pub(in crate::raw) fn requeue_inline(&self, task: Runnable) {
        let seat = self.seat().expect("only a worker polls a task inline");
        // A child that it forked is left for the worker's loop.
        if let Some(child) = seat.requeue(task) {
            seat.push(child);
        }
    }

    /// Queues a task of the ambient scope, which keeps the pool alive meanwhile.
    #[cold]
    #[inline(never)]
    pub(in crate::raw) fn send_to_pool(&self, task: Runnable, why: Arrival) {
        let scope = task.task().scope;
        scope.scheduler().schedule(task, self.place.get(), why);
    }
}
