//! One execution of the program: its tasks, and the threads of loom's that run them.
//!
//! Loom runs all its threads on one of the system's, and switches only inside its own calls. So this state is in
//! plain cells, none of which is borrowed across a call that may switch.

use super::follow::Follower;
use super::order::{Edge, Order};
use super::placement::{Number, THREADS};
use crate::primitives::explorer;
use crate::raw::observe::{Observer, Site};
use crate::raw::sync::Posted;
use crate::raw::{Arrival, Root, Runnable, Runner, Scheduler, ScopeRef, Unstarted};
use loom::thread::{self, JoinHandle, Thread};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

/// Loom counts a stack in words.
const STACK: usize = 128 << 10;

pub(super) struct Execution {
    pub(super) order: Order,
    pub(super) state: RefCell<State>,
    round: u32,
    first_thread: Thread,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) tasks: Vec<Task>,
    pub(super) task_at: BTreeMap<usize, usize>,
    pub(super) workers: [Worker; THREADS],
    /// For each finish, the tasks under it that have ended, in that order.
    pub(super) ended: BTreeMap<u64, Vec<usize>>,
    pub(super) finding: Option<String>,
    job: Option<ScopeRef>,
    is_over: bool,
}

pub(super) struct Task {
    number: Number,
    children: usize,
    pub(super) thread: usize,
    /// Every finish that encloses it.
    pub(super) finishes: Vec<u64>,
    started_at: Option<Site>,
    /// What it last waited for.
    pub(super) wait: &'static str,
    pub(super) has_ended: bool,
}

#[derive(Default)]
pub(super) struct Worker {
    /// Started for its first task, so that it is ordered after nothing but the start of that.
    thread: Option<JoinHandle<()>>,
    is_parked: bool,
    queue: VecDeque<(usize, Runnable)>,
    pub(super) running: usize,
    /// The finishes around the running code.
    pub(super) finishes: Vec<u64>,
    /// Whether the running task has woken itself.
    pub(super) has_yielded: bool,
}

std::thread_local!(static CURRENT: RefCell<Option<Rc<Execution>>> = RefCell::default());

loom::thread_local!(static WORKER: Cell<Option<usize>> = Cell::new(None));

/// The index of the caller's worker.
pub(super) fn this_worker() -> Option<usize> {
    WORKER.with(Cell::get)
}

/// Dropped only if loom itself unwinds a thread.
struct BreakDown;

impl Drop for BreakDown {
    fn drop(&mut self) {
        explorer::break_down();
    }
}

impl Execution {
    pub(super) fn current() -> Option<Rc<Execution>> {
        CURRENT.with_borrow(Clone::clone).filter(|_| explorer::is_exploring())
    }

    /// Runs the program to its end, on loom's first thread. A failure cancels it like any other job.
    pub(super) fn run<F>(round: u32, program: impl FnOnce() -> F + Send + 'static) -> Result<(), String>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let guard = BreakDown;
        let first_thread = thread::current();
        let this =
            Rc::new(Execution { order: Order::default(), state: RefCell::default(), round, first_thread });
        CURRENT.set(Some(this.clone()));
        let root = Unstarted::new(async move { crate::finish(async move { program().await }).await });
        let mut job = Root::submit(Arc::new(Threads), root);
        while !this.state.borrow().is_over {
            thread::park();
        }
        // Whatever stopped the job was heard of where it happened.
        _ = job.poll(Waker::noop());
        std::mem::forget(guard);
        this.state.borrow_mut().finding.take().map_or(Ok(()), Err)
    }

    /// Waits for the threads of the execution that has just run.
    pub(super) fn join_workers() {
        let Some(this) = Execution::current() else { return };
        let threads = this.state.borrow_mut().workers.each_mut().map(|worker| worker.thread.take());
        threads.into_iter().flatten().for_each(|thread| _ = thread.join());
    }

    /// Adds a child of the running task, or with none the root, and returns its index.
    pub(super) fn add_task(&self, started_at: Option<Site>) -> usize {
        let State { tasks, workers, .. } = &mut *self.state.borrow_mut();
        let (number, finishes) = this_worker().map_or((Number::ROOT, Vec::new()), |worker| {
            let parent = &mut tasks[workers[worker].running];
            parent.children += 1;
            (parent.number.child(parent.children), workers[worker].finishes.clone())
        });
        let (thread, wait) = (number.thread(self.round), "");
        tasks.push(Task { number, children: 0, thread, finishes, started_at, wait, has_ended: false });
        self.order.release(Edge::Turn(tasks.len() - 1));
        tasks.len() - 1
    }

    fn queue(self: Rc<Self>, runnable: Runnable) {
        let known = runnable.hook_set().and_then(|context| Follower::task_of(&context));
        let task = known.unwrap_or_else(|| self.add_task(None));
        let state = &mut *self.state.borrow_mut();
        state.task_at.insert(runnable.id().address(), task);
        let index = state.tasks[task].thread;
        let worker = &mut state.workers[index];
        worker.queue.push_back((task, runnable));
        if worker.thread.is_none() {
            let started = thread::Builder::new().stack_size(STACK).spawn(move || work(index));
            worker.thread = Some(started.expect("loom starts a thread or panics"));
        }
        worker.rouse();
    }

    fn take_turn(&self, index: usize, runner: &mut Runner, task: usize, runnable: Runnable) {
        {
            let State { tasks, workers, .. } = &mut *self.state.borrow_mut();
            let worker = &mut workers[index];
            (worker.running, worker.has_yielded) = (task, false);
            worker.finishes.clone_from(&tasks[task].finishes);
            tasks[task].wait = "something outside this crate";
        }
        self.order.pass(index);
        self.order.acquire(Edge::Turn(task));
        _ = runner.run(runnable);
        runner.leave_scope();
        if self.state.borrow().workers[index].has_yielded {
            // Loom would otherwise follow a task that spins for ever.
            thread::yield_now();
        }
    }

    /// Sleeps, unless every other worker does. Then it cancels the job, since loom cannot unwind a deadlock.
    fn idle(&self, index: usize) {
        let mut state = self.state.borrow_mut();
        let awake = state.workers.iter().filter(|worker| worker.thread.is_some() && !worker.is_parked);
        if awake.count() == 1
            && let Some(job) = state.job.take()
        {
            let report = state.describe_deadlock();
            state.finding.get_or_insert(report);
            drop(state);
            return job.cancel();
        }
        state.workers[index].is_parked = true;
        drop(state);
        thread::park();
    }

    fn end(&self) {
        self.order.clear();
        let mut state = self.state.borrow_mut();
        state.is_over = true;
        state.workers.iter_mut().for_each(Worker::rouse);
        self.first_thread.unpark();
    }
}

impl State {
    pub(super) fn is_over(&self) -> bool {
        self.is_over
    }

    fn describe_deadlock(&self) -> String {
        let mut report = "deadlock: every task is waiting".to_owned();
        for task in self.tasks.iter().filter(|task| !task.has_ended) {
            _ = match task.started_at {
                Some(site) => write!(report, "\n  the task started at {site} waits for {}", task.wait),
                None => write!(report, "\n  the root task waits for {}", task.wait),
            };
        }
        report
    }
}

impl Worker {
    /// Loom's `unpark` frees a thread that is blocked on anything, so it is only for one that is parked here.
    fn rouse(&mut self) {
        if let (true, Some(thread)) = (std::mem::take(&mut self.is_parked), &self.thread) {
            thread.thread().unpark();
        }
    }
}

/// The life of a worker. It has no seat, so the core runs nothing inline and sends every task to [`Threads`].
fn work(index: usize) {
    let guard = BreakDown;
    let execution = Execution::current().expect("a worker starts during an execution");
    WORKER.with(|worker| worker.set(Some(index)));
    // After a breakdown its thread-locals are out of reach.
    let mut runner = ManuallyDrop::new(Runner::new(Arc::new(Threads)));
    while !execution.state.borrow().is_over {
        let next = execution.state.borrow_mut().workers[index].queue.pop_front();
        match next {
            Some((task, runnable)) => execution.take_turn(index, &mut runner, task, runnable),
            None => execution.idle(index),
        }
    }
    drop(ManuallyDrop::into_inner(runner));
    std::mem::forget(guard);
}

/// The core's view of the current execution.
struct Threads;

impl Scheduler for Threads {
    fn schedule(&self, task: Runnable, _: usize, _: Arrival) {
        if let Some(execution) = Execution::current() {
            execution.queue(task);
        }
    }

    fn posted(&self, _: usize) -> &Posted {
        static NONE: std::sync::LazyLock<Posted> = std::sync::LazyLock::new(Posted::default);
        &NONE
    }

    fn admit(&self, root: ScopeRef) -> Option<usize> {
        Execution::current()?.state.borrow_mut().job = Some(root);
        Some(0)
    }

    fn retire(&self, _: usize) {
        if let Some(execution) = Execution::current() {
            execution.end();
        }
    }

    fn places(&self) -> usize {
        1
    }

    fn observer(&self) -> Option<&dyn Observer> {
        Some(&Follower::NO_TASK)
    }
}
