//! The side of a worker that only its own thread touches: the near ends of its queues.

use super::ambient::Ambient;
use super::fork::{ForkHistory, ForkRule};
use super::frame::Task;
use super::lane::Lane;
use super::run::Runnable;
use super::{Arrival, PoolId, Scheduler};
use crate::primitives::queue::Deque;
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
    /// New tasks and continuations, newest first.
    pub(super) fresh: Deque<Runnable>,
    /// Tasks that this worker woke, oldest first. Apart from `fresh`, so that inline work cannot bury them.
    pub(super) woken: Deque<Runnable>,
    pub(super) lane: Arc<Lane>,
    routing: Routing,
    pub(super) fork_rule: ForkRule,
    pub(super) fork_history: ForkHistory,
    /// The continuations of forks that ran in place and are now returning, innermost first.
    pub(super) unwound: RefCell<Vec<Runnable>>,
    /// Set while a thread sits here, so that a pool can own vacant seats without a cycle.
    pub(super) scheduler: Option<Arc<dyn Scheduler>>,
    pub(super) pool: PoolId,
    pub(super) index: usize,
    pub(super) place: usize,
}

impl Seat {
    pub(crate) fn new(index: usize, place: usize, routing: Routing, fork_rule: ForkRule) -> Seat {
        let (fresh, woken) = (Deque::lifo(), Deque::fifo());
        Seat {
            lane: Arc::new(Lane::new(fresh.stealer(), woken.stealer())),
            fresh,
            woken,
            routing,
            fork_rule,
            fork_history: ForkHistory::default(),
            unwound: RefCell::default(),
            scheduler: None,
            pool: PoolId(0),
            index,
            place,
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

    pub(super) fn pops_newest_first(&self) -> bool {
        self.routing.keeps_new
    }

    fn scheduler(&self) -> &dyn Scheduler {
        self.scheduler.as_deref().expect("a seat is used only through its runner")
    }

    #[inline(always)]
    pub(super) fn push(&self, task: Runnable) {
        if self.routing.keeps_new {
            self.fresh.push(task);
            self.announce();
        } else {
            self.hand_over(task, Arrival::Deferred);
        }
    }

    pub(super) fn push_woken(&self, task: Runnable, urgent: bool) {
        if self.routing.keeps_woken {
            self.woken.push(task);
            self.announce();
        } else {
            self.hand_over(task, Arrival::Woken { urgent });
        }
    }

    #[cold]
    #[inline(never)]
    fn hand_over(&self, task: Runnable, why: Arrival) {
        self.scheduler().schedule(task, self.place, why);
    }

    /// Follows everything that makes work visible to thieves.
    #[inline(always)]
    pub(super) fn announce(&self) {
        if self.lane.has_requests() {
            self.answer_sleepers();
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn answer_sleepers(&self) {
        if self.lane.take_wanted() {
            self.scheduler().wake_idle(self.place);
        }
    }

    /// Takes the newest fresh task, if it is one that the caller may run.
    #[inline(always)]
    pub(super) fn pop_if(&self, wanted: impl FnOnce(Task) -> bool) -> Option<Runnable> {
        let newest = self.fresh.pop()?;
        if wanted(newest.task()) {
            return Some(newest);
        }
        self.put_back(newest);
        None
    }

    #[cold]
    #[inline(never)]
    pub(super) fn put_back(&self, task: Runnable) {
        self.push(task);
    }

    /// Makes tasks of the second branches on this thread's stack, oldest first, before the nest unwinds.
    pub(super) fn spill(&self) {
        while let Some(branch) = self.lane.latent.take_oldest() {
            self.push(branch);
        }
    }

    /// Queues a task that was woken during its own poll. Returns the child to run next, if it forked one.
    pub(super) fn requeue(&self, task: Runnable) -> Option<Runnable> {
        if self.lane.has_forked() {
            self.push(task);
            return self.finish_fork();
        }
        // A task that wakes itself would starve a newest-first queue.
        self.hand_over(task, if self.lane.must_give_way() { Arrival::Urgent } else { Arrival::Deferred });
        None
    }

    /// Like `requeue`, for a task that was polled inline. Its child is left for the worker's loop.
    #[cold]
    #[inline(never)]
    pub(super) fn requeue_inline(&self, task: Runnable) {
        if let Some(child) = self.requeue(task) {
            self.push(child);
        }
    }

    /// Queues the continuations of a work-first fork, outermost first, and returns its child.
    #[inline]
    pub(super) fn finish_fork(&self) -> Option<Runnable> {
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
    pub(super) fn push_new(&self, task: Runnable) {
        match self.seat() {
            Some(seat) => {
                seat.lane.counters.tasks.bump();
                seat.push(task);
            }
            None => self.send_to_pool(task, Arrival::Outside),
        }
    }

    /// Queues a task of the ambient scope, which keeps the pool alive meanwhile.
    #[cold]
    #[inline(never)]
    pub(super) fn send_to_pool(&self, task: Runnable, why: Arrival) {
        let scope = task.task().scope;
        scope.scheduler().schedule(task, self.place.get(), why);
    }
}
