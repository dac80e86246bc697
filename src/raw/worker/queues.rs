//! The side of a worker that only its own thread touches, and where a task goes when it is started, woken or polled
//! again.

use super::current::Current;
use super::fork_rule::{ForkHistory, ForkRule};
use super::local::Local;
use super::remote::Remote;
use crate::primitives::queue::Deque;
use crate::raw::task::{AfterPoll, Runnable};
use crate::raw::{Arrival, JobId, PoolId, Scheduler};
use std::cell::{Cell, RefCell};
use std::sync::Arc;

/// Which tasks a worker keeps in queues of its own. The rest go to the scheduler.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Routing {
    pub(crate) keeps_new: bool,
    pub(crate) keeps_woken: bool,
}

/// One worker's private state. One thread at a time has it, through a `Runner`. In a blocking pool it passes to a
/// spare thread when its task waits.
pub(crate) struct Worker {
    /// Tasks that this worker woke, oldest first. Apart from the fresh ones, so that inline work cannot bury them.
    pub(in crate::raw) woken: Deque<Runnable>,
    /// The job of the last of them, and whether one has followed another job's since the scheduler last asked.
    last_woken_job: Cell<JobId>,
    pub(super) woke_several_jobs: Cell<bool>,
    pub(in crate::raw) remote: Arc<Remote>,
    routing: Routing,
    pub(in crate::raw) fork_rule: ForkRule,
    pub(super) fork_history: ForkHistory,
    /// The continuations of forks that ran in place and are now returning, innermost first.
    pub(in crate::raw) unwound: RefCell<Vec<Runnable>>,
    /// `Some` only while a thread has the worker, so that a pool can own vacant workers without a cycle of `Arc`s.
    pub(in crate::raw) scheduler: Option<Arc<dyn Scheduler>>,
    pub(in crate::raw) pool: PoolId,
    /// The stack floor of that thread, for any task but a root.
    pub(in crate::raw) floor: usize,
    pub(in crate::raw) index: usize,
    pub(in crate::raw) place: usize,
    /// How many other workers its place has.
    pub(crate) thieves: usize,
}

impl Worker {
    /// `self_fence` says that thieves cannot fence this worker through the system.
    pub(crate) fn new(
        index: usize,
        place: usize,
        routing: Routing,
        fork_rule: ForkRule,
        self_fence: bool,
    ) -> Worker {
        let woken = Deque::fifo();
        Worker {
            remote: Arc::new(Remote::new(index, woken.stealer(), self_fence)),
            woken,
            last_woken_job: Cell::new(JobId::NONE),
            woke_several_jobs: Cell::new(false),
            routing,
            fork_rule,
            fork_history: ForkHistory::default(),
            unwound: RefCell::default(),
            scheduler: None,
            pool: PoolId(0),
            floor: usize::MAX,
            index,
            place,
            thieves: 0,
        }
    }

    pub(crate) fn remote(&self) -> &Arc<Remote> {
        &self.remote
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

    pub(in crate::raw) fn scheduler(&self) -> &dyn Scheduler {
        self.scheduler.as_deref().expect("a worker is used only through its runner")
    }

    #[inline(always)]
    pub(in crate::raw) fn local(&self) -> Local<'_> {
        // SAFETY: a worker is not `Sync`, so only the thread that has it can get here.
        unsafe { Local::new(&self.remote) }
    }

    #[inline(never)]
    pub(in crate::raw) fn push(&self, task: Runnable) {
        self.local().push(task);
    }

    /// Follows a push that found the deque full, and grows it. Under work-sharing the deque is never given any
    /// room, so every push comes here and goes to the shared queue. The fast path thus needs no branch on the
    /// policy.
    pub(super) fn push_without_room(&self, task: Runnable) {
        if self.routing.keeps_new {
            // SAFETY: we are the owner.
            unsafe { self.remote.fresh.make_room(true) };
            self.push(task);
        } else {
            self.hand_over(task, Arrival::Deferred);
        }
    }

    pub(super) fn shrink(&self) {
        // SAFETY: we are the owner.
        unsafe {
            self.remote.fresh.shrink();
            self.remote.spawned.shrink();
        }
    }

    #[inline(always)]
    pub(in crate::raw) fn push_woken(&self, task: Runnable, urgent: bool) {
        if self.routing.keeps_woken && !task.is_held() {
            let job = task.job();
            if self.last_woken_job.replace(job) != job && self.woken.len() > 0 {
                self.woke_several_jobs.set(true);
            }
            self.woken.push(task);
            self.local().announce();
        } else {
            self.hand_over(task, Arrival::Woken { urgent });
        }
    }

    #[cold]
    #[inline(never)]
    fn hand_over(&self, task: Runnable, why: Arrival) {
        self.scheduler().schedule(task, self.place, why);
    }

    /// If a thief has asked for work, publishes the older half of each deque and wakes an idle worker.
    pub(super) fn answer_thieves(&self) {
        // SAFETY: we are the owner.
        if unsafe { self.remote.take_wanted() } {
            self.local().publish();
            self.local().wake_a_waiter();
            self.scheduler().wake_idle(self.place);
        }
    }

    /// Queues a task that was woken during its own poll. Returns the child to run next, if it forked one.
    pub(super) fn requeue(&self, task: Runnable) -> Option<Runnable> {
        if self.remote.has_forked() {
            self.push(task);
            return self.finish_fork();
        }
        // A task that wakes itself would starve a newest-first queue. One that gave way may have a timer to see to.
        let gave_way = !Current::get().has_yielded.take() && self.remote.must_give_way();
        self.hand_over(task, if gave_way { Arrival::Urgent } else { Arrival::Deferred });
        None
    }

    /// Queues the continuations of a work-first fork, outermost first, and returns its child.
    #[inline]
    pub(in crate::raw) fn finish_fork(&self) -> Option<Runnable> {
        let child = self.remote.take_forked();
        while let Some(continuation) = self.unwound.borrow_mut().pop() {
            self.push(continuation);
        }
        child
    }
}

impl Current {
    /// Counts and queues a new task of the current scope.
    #[inline(always)]
    pub(in crate::raw) fn push_new(&self, task: Runnable) {
        match self.local() {
            Some(local) => {
                local.counters.tasks.bump();
                local.push(task);
            }
            None => self.send_to_pool(task, Arrival::Outside),
        }
    }

    /// Out of line, so that the callers' hot path has a comparison and no jump table.
    #[inline(never)]
    pub(in crate::raw) fn requeue_if_woken(ran: AfterPoll) {
        if let AfterPoll::Again(task) = ran {
            Current::get().requeue_inline(task);
        }
    }

    /// Queues a task that was polled inline, and so on a worker, and was woken meanwhile.
    #[cold]
    #[inline(never)]
    pub(in crate::raw) fn requeue_inline(&self, task: Runnable) {
        let worker = self.worker().expect("only a worker polls a task inline");
        // A child that it forked is left for the worker's loop.
        if let Some(child) = worker.requeue(task) {
            worker.push(child);
        }
    }

    /// Queues a task of the current scope, which keeps the pool alive meanwhile.
    #[cold]
    #[inline(never)]
    pub(in crate::raw) fn send_to_pool(&self, task: Runnable, why: Arrival) {
        let scope = task.task().scope;
        scope.scheduler().schedule(task, self.place.get(), why);
    }
}
