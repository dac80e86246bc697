//! One execution of the program: its tasks, and the threads of loom's that run them.
//!
//! Loom runs all its threads on one of the system's, and switches only inside its own calls. So this state is in
//! plain cells, none of which is borrowed across a call that may switch.

use super::follow::Follower;
use super::order::{Edge, Order};
use super::placement::{Number, THREADS};
use super::plan::Plan;
use super::search::Program;
use crate::primitives::explorer;
use crate::raw::observe::{Observer, Site};
use crate::raw::sync::{Loose, Posted};
use crate::raw::{Arrival, HookSet, Root, Runnable, Runner, Scheduler, ScopeRef, Unstarted};
use crate::story::Story;
use loom::thread::{self, JoinHandle, Thread};
use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeMap, VecDeque};
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

/// Loom counts a stack in words.
const STACK: usize = 128 << 10;

pub(super) struct Execution {
    pub(super) order: Order,
    pub(super) state: RefCell<State>,
    pub(super) plan: Arc<Plan>,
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
    pub(super) story: Story,
    /// The program, and its calls of `unblock`. Each is taken out to be cancelled.
    jobs: Vec<Option<ScopeRef>>,
    open_jobs: usize,
    is_over: bool,
}

pub(super) struct Task {
    pub(super) number: Number,
    children: usize,
    pub(super) thread: usize,
    /// Every finish that encloses it.
    pub(super) finishes: Vec<u64>,
    pub(super) checkpoints: usize,
    /// Its checkpoints and its yields.
    pub(super) spins: usize,
    /// Whether its last turn ended in a wait that no future of ours told of.
    pub(super) waits_outside: bool,
    /// The checkpoint that suspended it, if it will ask there again.
    pub(super) asks_again_at: Option<Site>,
}

#[derive(Default)]
pub(super) struct Worker {
    /// Started for its first task, so that it is ordered after nothing but the start of that.
    thread: Option<JoinHandle<()>>,
    is_parked: bool,
    queue: VecDeque<(usize, Runnable)>,
    closures: VecDeque<(usize, Loose)>,
    /// The `sync` calls that wait on its stack.
    calls: Vec<usize>,
    pub(super) turn: Turn,
}

/// What a worker knows of the code that it is running.
#[derive(Default)]
pub(super) struct Turn {
    pub(super) task: usize,
    /// False between turns.
    pub(super) is_running: bool,
    /// The finishes around the running code.
    pub(super) finishes: Vec<u64>,
    /// Whether the running task has woken itself.
    pub(super) has_yielded: bool,
    /// Whether a checkpoint has suspended it.
    pub(super) has_given_way: bool,
    pub(super) is_spinning: bool,
    /// What its latest wait was for.
    pub(super) awaited: Option<explorer::Arrival>,
    /// The same, for the latest that returned `Pending`.
    pub(super) pending: Option<explorer::Arrival>,
    /// From a [`explorer::Step::Once`].
    pub(super) asks_once: bool,
    /// Whether a cancellation has made it drop what it was waiting for.
    pub(super) is_struck: bool,
    /// How many guards from `explorer::interfere` it holds.
    pub(super) interferences: usize,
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
    pub(super) fn run(plan: Arc<Plan>, program: Program) -> Result<(), String> {
        let guard = BreakDown;
        let first_thread = thread::current();
        let this =
            Rc::new(Execution { order: Order::default(), state: RefCell::default(), plan, first_thread });
        CURRENT.set(Some(this.clone()));
        let root = Unstarted::new(async move { crate::finish(async move { program().await }).await });
        let mut job = Root::submit(Arc::new(Threads), root);
        while !this.state.borrow().is_over {
            thread::park();
        }
        // Whatever stopped the job was heard of where it happened.
        _ = job.poll(Waker::noop());
        std::mem::forget(guard);
        let finding = this.state.borrow_mut().finding.take();
        finding.map_or(Ok(()), |finding| Err(Execution::with_last_story(&finding)))
    }

    /// `finding`, and under it the schedule of the latest execution.
    pub(super) fn with_last_story(finding: &str) -> String {
        let story =
            CURRENT.with_borrow(|last| Some(format!("\n{}", last.as_ref()?.state.try_borrow().ok()?.story)));
        finding.to_owned() + &story.unwrap_or_default()
    }

    /// Waits for the threads of the execution that has just run.
    pub(super) fn join_workers() {
        let Some(this) = Execution::current() else { return };
        let threads = this.state.borrow_mut().workers.each_mut().map(|worker| worker.thread.take());
        threads.into_iter().flatten().for_each(|thread| _ = thread.join());
    }

    /// Adds a child of the running task, or with none the root, and returns its index.
    pub(super) fn add_task(&self, started_at: Site, is_job: bool) -> usize {
        let State { tasks, workers, story, .. } = &mut *self.state.borrow_mut();
        let (number, finishes) = this_worker().map_or((Number::ROOT, Vec::new()), |worker| {
            let turn = &workers[worker].turn;
            let parent = &mut tasks[turn.task];
            parent.children += 1;
            (parent.number.child(parent.children), if is_job { Vec::new() } else { turn.finishes.clone() })
        });
        let thread = number.thread(self.plan.round);
        tasks.push(Task {
            number,
            children: 0,
            thread,
            finishes,
            checkpoints: 0,
            spins: 0,
            waits_outside: false,
            asks_again_at: None,
        });
        self.order.release(Edge::Turn(tasks.len() - 1));
        story.add_task(started_at)
    }

    /// The task that has these hooks, and its worker, which is started or woken.
    #[track_caller]
    fn worker_for(&self, hooks: Option<&HookSet>) -> (usize, RefMut<'_, Worker>) {
        let site = Location::caller();
        let task = hooks.and_then(Follower::task_of).unwrap_or_else(|| self.add_task(site, false));
        let index = self.state.borrow().tasks[task].thread;
        let mut worker = RefMut::map(self.state.borrow_mut(), |state| &mut state.workers[index]);
        if worker.thread.is_none() {
            let started = thread::Builder::new().stack_size(STACK).spawn(move || work(index));
            worker.thread = Some(started.expect("loom starts a thread or panics"));
        }
        worker.rouse();
        (task, worker)
    }

    fn queue(&self, runnable: Runnable) {
        let address = runnable.id().address();
        let (task, mut worker) = self.worker_for(runnable.hook_set().as_ref());
        worker.queue.push_back((task, runnable));
        drop(worker);
        self.state.borrow_mut().task_at.insert(address, task);
    }

    /// Runs `code` as a turn of `task`. A closure's turn may lie inside another.
    fn take_turn(&self, index: usize, task: usize, code: impl FnOnce()) {
        let outer = {
            let State { tasks, workers, .. } = &mut *self.state.borrow_mut();
            tasks[task].waits_outside = false;
            let turn =
                Turn { task, is_running: true, finishes: tasks[task].finishes.clone(), ..Turn::default() };
            std::mem::replace(&mut workers[index].turn, turn)
        };
        self.order.pass(index);
        self.order.acquire(Edge::Turn(task));
        self.state.borrow_mut().story.begin_turn(task);
        code();
        let turn = std::mem::replace(&mut self.state.borrow_mut().workers[index].turn, outer);
        self.end_turn(&turn);
    }

    /// Runs one closure that is queued for this worker, or else sleeps.
    fn run_closure_or_idle(&self, index: usize) {
        let next = self.state.borrow_mut().workers[index].closures.pop_front();
        let Some((task, closure)) = next else { return self.idle(index) };
        let call = closure.call();
        self.take_turn(index, task, || closure.run());
        let workers = &mut self.state.borrow_mut().workers;
        workers.iter_mut().filter(|worker| worker.calls.contains(&call)).for_each(Worker::rouse);
    }

    /// Sleeps, unless every other worker does. Then it cancels the job, since loom cannot unwind a deadlock.
    fn idle(&self, index: usize) {
        let mut state = self.state.borrow_mut();
        let awake = state.workers.iter().filter(|worker| worker.thread.is_some() && !worker.is_parked);
        if awake.count() == 1
            && let Some(job) = state.jobs.iter_mut().find_map(Option::take)
        {
            let report = state.story.describe_deadlock();
            state.find(&report);
            drop(state);
            return job.cancel();
        }
        state.workers[index].is_parked = true;
        drop(state);
        thread::park();
    }

    fn end_job(&self, key: usize) {
        let mut state = self.state.borrow_mut();
        state.jobs[key] = None;
        state.open_jobs -= 1;
        if state.open_jobs > 0 {
            return;
        }
        self.order.clear();
        state.is_over = true;
        state.workers.iter_mut().for_each(Worker::rouse);
        self.first_thread.unpark();
    }
}

impl State {
    pub(super) fn is_over(&self) -> bool {
        self.is_over
    }

    /// Keeps the first finding.
    pub(super) fn find(&mut self, finding: &str) {
        self.finding.get_or_insert_with(|| finding.to_owned());
        self.story.close();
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

/// The life of a worker. It has no queues of the core's, so the core runs nothing inline and sends every task to [`Threads`].
fn work(index: usize) {
    let guard = BreakDown;
    let execution = Execution::current().expect("a worker starts during an execution");
    WORKER.with(|worker| worker.set(Some(index)));
    // After a breakdown its thread-locals are out of reach.
    let mut runner = ManuallyDrop::new(Runner::new(Arc::new(Threads)));
    while !execution.state.borrow().is_over {
        let next = execution.state.borrow_mut().workers[index].queue.pop_front();
        match next {
            Some((task, runnable)) => execution.take_turn(index, task, || {
                _ = runner.run(runnable);
                runner.leave_scope();
            }),
            None => execution.run_closure_or_idle(index),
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

    fn schedule_closure(&self, closure: Loose) {
        if let Some(execution) = Execution::current() {
            let (task, mut worker) = execution.worker_for(closure.hook_set());
            worker.closures.push_back((task, closure));
        }
    }

    fn wait_for_closures(&self, call: usize) {
        let (Some(execution), Some(index)) = (Execution::current(), this_worker()) else { return };
        execution.state.borrow_mut().workers[index].calls.push(call);
        execution.run_closure_or_idle(index);
        execution.state.borrow_mut().workers[index].calls.pop();
    }

    fn posted(&self, _: usize) -> &Posted {
        static NONE: std::sync::LazyLock<Posted> = std::sync::LazyLock::new(Posted::default);
        &NONE
    }

    fn admit(&self, root: ScopeRef) -> Option<usize> {
        let execution = Execution::current()?;
        let mut state = execution.state.borrow_mut();
        state.jobs.push(Some(root));
        state.open_jobs += 1;
        Some(state.jobs.len() - 1)
    }

    fn retire(&self, key: usize) {
        if let Some(execution) = Execution::current() {
            execution.end_job(key);
        }
    }

    fn places(&self) -> usize {
        1
    }

    fn observer(&self) -> Option<&dyn Observer> {
        Some(&Follower::NO_TASK)
    }
}
