//! One execution of the program: its tasks, and the threads of loom's that run them.
//!
//! Loom runs all its threads on one of the system's, and switches only inside its own calls. So this state is in
//! plain cells, none of which is borrowed across a call that may switch.

use super::follow::Follower;
use super::order::{Edge, Order};
use super::placement::{Number, THREADS};
use super::plan::Plan;
use super::search::Program;
use crate::primitives::explorer::{self, Block, Patience};
use crate::raw::observe::{Observer, Site};
use crate::raw::sync::{Loose, Posted};
use crate::raw::{Arrival, HookSet, JobId, Root, Runnable, Scheduler, ScopeRef, Unstarted, current_job};
use crate::runtime::explored;
use crate::story::Story;
use loom::thread::{self, JoinHandle, Thread};
use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeMap, VecDeque};
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Wake, Waker};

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
    /// The same for each job, by its number.
    pub(super) ended_in_job: BTreeMap<u64, Vec<usize>>,
    pub(super) finding: Option<String>,
    pub(super) story: Story,
    /// The program, and then its other jobs and its calls of `unblock`. Each is taken out to be cancelled.
    jobs: Vec<Option<ScopeRef>>,
    open_jobs: usize,
    has_program_ended: bool,
    /// The waits that hold a worker's thread, and can be given up.
    impatient: Vec<(Patience, Arc<Blocked>)>,
    turns: u64,
    is_over: bool,
}

pub(super) struct Task {
    pub(super) number: Number,
    children: usize,
    pub(super) thread: usize,
    /// `None` for a closure, which ends before the task that owns its call.
    pub(super) job: Option<u64>,
    /// For a closure, the index of that task, or of the one around the outermost call.
    pub(super) owner: usize,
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
    /// Each with its index and its place.
    queue: VecDeque<(usize, usize, Runnable)>,
    closures: VecDeque<(usize, Loose)>,
    /// The `sync` calls that wait on its stack.
    calls: Vec<usize>,
    pub(super) turn: Turn,
}

/// What a worker knows of the code that it is running.
#[derive(Default)]
pub(super) struct Turn {
    pub(super) task: usize,
    pub(super) number: u64,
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
        explored::begin_run(Arc::new(Threads));
        let root = Unstarted::new(async move { crate::finish(async move { program().await }).await });
        let mut job = Root::submit(Arc::new(Threads), root);
        while !this.state.borrow().is_over {
            thread::park();
        }
        // Whatever stopped the job was heard of where it happened.
        _ = job.poll(Waker::noop());
        explored::end_run();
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
        let starter = this_worker().map_or(0, |worker| workers[worker].turn.task);
        let owner = tasks.get(starter).filter(|it| it.job.is_none()).map_or(starter, |closure| closure.owner);
        let thread = number.thread(self.plan.round);
        tasks.push(Task {
            number,
            children: 0,
            thread,
            job: None,
            owner,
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

    fn queue(&self, runnable: Runnable, place: usize) {
        let (address, job) = (runnable.id().address(), runnable.job().number());
        let (task, mut worker) = self.worker_for(runnable.hook_set().as_ref());
        worker.queue.push_back((task, place, runnable));
        drop(worker);
        let state = &mut *self.state.borrow_mut();
        state.task_at.insert(address, task);
        state.tasks[task].job = Some(job);
    }

    /// Runs `code` as a turn of `task`. It may lie inside that of a task which holds the thread.
    fn take_turn(&self, index: usize, task: usize, code: impl FnOnce()) {
        let outer = {
            let State { tasks, workers, turns, .. } = &mut *self.state.borrow_mut();
            tasks[task].waits_outside = false;
            *turns += 1;
            let finishes = tasks[task].finishes.clone();
            let turn = Turn { task, number: *turns, is_running: true, finishes, ..Turn::default() };
            std::mem::replace(&mut workers[index].turn, turn)
        };
        self.order.pass(index);
        self.order.acquire(Edge::Turn(task));
        self.state.borrow_mut().story.begin_turn(task);
        code();
        let turn = std::mem::replace(&mut self.state.borrow_mut().workers[index].turn, outer);
        self.end_turn(&turn);
    }

    /// Runs one task or closure that is queued for this worker, or else sleeps. It passes over the tasks of `but_job`.
    fn serve(&self, index: usize, but_job: Option<u64>) {
        let next = {
            let State { tasks, workers, .. } = &mut *self.state.borrow_mut();
            let queue = &mut workers[index].queue;
            queue.iter().position(|&(task, ..)| tasks[task].job != but_job).and_then(|at| queue.remove(at))
        };
        match next {
            Some((task, place, runnable)) => self.take_turn(index, task, || runnable.run_explored(place)),
            None => self.run_closure_or_idle(index),
        }
        // A process would end with the program, and not wait for the jobs that it leaves behind.
        while let Some(job) = { self.state.borrow_mut().take_job_left_behind() } {
            job.cancel();
        }
    }

    /// Holds the worker's thread for the running task, and serves the others that share it meanwhile.
    pub(super) fn block(&self, index: usize, block: Block<'_>) {
        let blocked = Arc::new(Blocked { worker: index, is_woken: false.into(), is_given_up: false.into() });
        if block.patience != Patience::ForEver {
            self.state.borrow_mut().impatient.push((block.patience, blocked.clone()));
        }
        let (waker, task) = (Waker::from(blocked.clone()), self.state.borrow().workers[index].turn.task);
        while !(block.is_over)(&waker) && !blocked.is_given_up.load(Relaxed) {
            self.state.borrow_mut().story.block(task, block.what, block.site);
            while !blocked.is_woken.swap(false, Relaxed) {
                self.serve(index, None);
            }
            self.order.pass(index);
            self.state.borrow_mut().story.begin_turn(task);
        }
        self.state.borrow_mut().impatient.retain(|(_, other)| !Arc::ptr_eq(other, &blocked));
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
        if awake.count() == 1 {
            let impatient = state.impatient.pop();
            let is_deadlock = !matches!(impatient, Some((Patience::UntilStuck, _)));
            let job = state.jobs.iter_mut().filter(|_| is_deadlock).find_map(Option::take);
            if job.is_some() {
                let report = state.story.describe_deadlock();
                state.find(&report);
            }
            if job.is_some() || impatient.is_some() {
                drop(state);
                job.inspect(ScopeRef::cancel);
                return impatient.into_iter().for_each(|(_, blocked)| blocked.give_up());
            }
        }
        state.workers[index].is_parked = true;
        drop(state);
        thread::park();
    }

    fn end_job(&self, key: usize) {
        let mut state = self.state.borrow_mut();
        state.jobs[key] = None;
        state.open_jobs -= 1;
        state.has_program_ended |= key == 0;
        if state.open_jobs > 0 {
            return;
        }
        state.is_over = true;
        state.workers.iter_mut().for_each(Worker::rouse);
        self.first_thread.unpark();
    }
}

impl State {
    pub(super) fn is_over(&self) -> bool {
        self.is_over
    }

    fn take_job_left_behind(&mut self) -> Option<ScopeRef> {
        self.jobs.iter_mut().filter(|_| self.has_program_ended).find_map(Option::take)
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

/// The waker of a task that holds its worker's thread.
struct Blocked {
    worker: usize,
    is_woken: AtomicBool,
    is_given_up: AtomicBool,
}

impl Blocked {
    fn give_up(self: Arc<Self>) {
        self.is_given_up.store(true, Relaxed);
        self.wake();
    }
}

impl Wake for Blocked {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Relaxed);
        Execution::current().inspect(|execution| execution.state.borrow_mut().workers[self.worker].rouse());
    }
}

/// The life of a worker.
fn work(index: usize) {
    let guard = BreakDown;
    let execution = Execution::current().expect("a worker starts during an execution");
    WORKER.with(|worker| worker.set(Some(index)));
    while !execution.state.borrow().is_over {
        execution.serve(index, None);
    }
    std::mem::forget(guard);
}

/// The core's view of the current execution.
struct Threads;

impl Scheduler for Threads {
    fn schedule(&self, task: Runnable, place: usize, _: Arrival) {
        if let Some(execution) = Execution::current() {
            execution.queue(task, place);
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
        // A closure may be in `run`, for a job that has a task on this thread.
        execution.serve(index, current_job().map(JobId::number));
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
