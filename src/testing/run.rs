//! One run of the program under one seed: a scheduler that runs every task on the calling thread.

use super::clock::Clock;
use super::ready::Ready;
use super::seed::{Draw, Seed, demoted};
use crate::primitives::Mutex;
use crate::primitives::explorer::{self, Step};
use crate::raw::observe::{Event, Observer, Site};
use crate::raw::sync::{Loose, Posted};
use crate::raw::{
    Arrival, Hook, HookSet, Outcome, Root, Runnable, Runner, Scheduler, ScopeRef, Start, Unstarted,
};
use crate::story::Story;
use slab::Slab;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Poll, Waker};

/// A turn that passes this many checkpoints in a row may be a spin loop, and has to let every other task run.
const LONGEST_TURN: u64 = 256;

/// The clock moves on when no task is ready, or when this many turns in a row have ended in a yield.
const SPINS_PER_JUMP: u64 = 10_000;

std::thread_local!(static STATE: RefCell<Option<State>> = const { RefCell::new(None) });

/// No user code runs while it is borrowed.
pub(super) struct State {
    pub(super) seed: Seed,
    pub(super) clock: Clock,
    pub(super) story: Story,
    pub(super) turn: Turn,
    /// How many futures have been marked for an interruption.
    pub(super) marked: u64,
    /// Turns and checkpoints so far.
    steps: u64,
    /// For PCT, each task's priority.
    priorities: Vec<u64>,
    ready: Ready<Queued>,
    /// Those of each `sync` call that is going on.
    closures: BTreeMap<usize, Vec<Loose>>,
    /// The program, and its calls of `unblock`.
    jobs: Slab<ScopeRef>,
    spins: u64,
    pool: Arc<Pool>,
}

struct Queued {
    task: usize,
    runnable: Runnable,
    /// Whether a checkpoint suspended it. Its next turn is then no step, so that choices do not renumber later ones.
    has_given_way: bool,
}

#[derive(Default)]
pub(super) struct Turn {
    pub(super) task: usize,
    /// While a marked future is polled, how many more awaits it gets through.
    pub(super) awaits_left: Option<u64>,
    /// That of the running task, and 0 between turns.
    address: usize,
    checkpoints: u64,
    has_given_way: bool,
    /// Whether the task has been woken during the turn.
    is_ready: bool,
}

/// `None` on a thread that is not in a run.
pub(super) fn with_state<R>(user: impl FnOnce(&mut State) -> R) -> Option<R> {
    STATE.try_with(|state| state.borrow_mut().as_mut().map(user)).ok().flatten()
}

fn state<R>(user: impl FnOnce(&mut State) -> R) -> R {
    with_state(user).expect("a run is going on")
}

pub(super) struct Run<T> {
    /// The error says how the run got stuck.
    pub(super) outcome: Result<Outcome<T>, String>,
    pub(super) steps: u64,
    pub(super) story: Story,
    /// Whether another thread woke a task, so that the seed does not decide everything.
    pub(super) was_disturbed: bool,
}

/// Runs `program` and every task under it to the end. The thread is the explorer's own.
pub(super) fn run<F>(seed: Seed, most_steps: u64, program: F) -> Run<F::Output>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    explorer::start_seeded(hear);
    let pool = Arc::new(Pool::default());
    STATE.set(Some(State::new(seed, pool.clone())));
    let mut job = Root::submit(pool.clone(), Unstarted::new(program));
    let (mut runner, mut stuck) = (Runner::new(pool.clone()), None);
    loop {
        if pool.has_strays.load(SeqCst) {
            let strays = std::mem::take(&mut *pool.strays.lock());
            strays.into_iter().for_each(|task| pool.schedule(task, 0, Arrival::Outside));
        }
        let (next, steps, spins) = state(|state| (state.next_task(), state.steps, state.spins));
        let is_idle = next.is_none();
        if let Some(task) = next {
            _ = runner.run(task);
            runner.leave_scope();
            state(State::end_turn);
        } else if state(|state| state.jobs.is_empty()) {
            break;
        }
        let has_jumped = (is_idle || spins >= SPINS_PER_JUMP) && jump_clock();
        if stuck.is_none() && (is_idle && !has_jumped || steps > most_steps) {
            stuck = Some(give_up(is_idle, most_steps));
        } else if is_idle && !has_jumped {
            // Another thread has woken a cancelled task, and is about to queue it.
            std::thread::yield_now();
        }
    }
    drop(runner);
    let Poll::Ready(outcome) = job.poll(Waker::noop()) else {
        unreachable!("a job that has retired is over")
    };
    let State { steps, story, .. } = STATE.take().expect("a run is going on");
    Run { outcome: stuck.map_or(Ok(outcome), Err), steps, story, was_disturbed: pool.has_strays.load(SeqCst) }
}

/// Moves the clock to the next timer, if there is one.
fn jump_clock() -> bool {
    let due = state(|state| {
        state.spins = 0;
        state.clock.jump()
    });
    let has_jumped = !due.is_empty();
    due.into_iter().for_each(Waker::wake);
    has_jumped
}

/// Says why, and cancels everything, so that the program's destructors run.
fn give_up(is_deadlock: bool, most_steps: u64) -> String {
    let (report, jobs) = state(|state| {
        state.story.close();
        let report = match is_deadlock {
            true => state.story.describe_deadlock(),
            false => format!("no end after {most_steps} steps; if it has one, raise SERRANO_MAX_STEPS"),
        };
        (report, state.jobs.iter().map(|(_, job)| job.clone()).collect::<Vec<_>>())
    });
    jobs.iter().for_each(ScopeRef::cancel);
    report
}

impl State {
    fn new(seed: Seed, pool: Arc<Pool>) -> State {
        State {
            seed,
            clock: Clock::default(),
            story: Story::default(),
            turn: Turn::default(),
            marked: 0,
            steps: 0,
            priorities: Vec::new(),
            ready: Ready::new(seed),
            closures: BTreeMap::new(),
            jobs: Slab::new(),
            spins: 0,
            pool,
        }
    }

    fn add_task(&mut self, site: Site) -> usize {
        self.priorities.push(self.seed.priority(self.steps, self.priorities.len() as u64));
        self.story.add_task(site)
    }

    /// True with one chance in two, inside the seed's window.
    fn toss(&self) -> bool {
        self.seed.is_drawing(self.steps) && self.seed.draw(Draw::Suspension, self.steps) & 1 == 1
    }

    fn queue(&mut self, task: usize, runnable: Runnable) {
        let is_running = runnable.id().address() == self.turn.address;
        self.turn.is_ready |= is_running;
        let has_given_way = is_running && self.turn.has_given_way;
        // Under PCT a task that yields would otherwise keep the thread, and might spin for ever.
        if is_running && !has_given_way && (self.toss() || !self.seed.is_drawing(self.steps)) {
            self.demote();
        }
        self.ready.push(Queued { task, runnable, has_given_way }, self.priorities[task]);
    }

    fn demote(&mut self) {
        self.priorities[self.turn.task] = demoted(self.steps);
    }

    fn step(&mut self) {
        self.steps += 1;
        if self.seed.demotes(self.steps) {
            self.demote();
        }
    }

    fn next_task(&mut self) -> Option<Runnable> {
        let Queued { task, runnable, has_given_way } = self.ready.pop(self.seed, self.steps)?;
        self.turn = Turn { task, address: runnable.id().address(), ..Turn::default() };
        if !has_given_way {
            self.step();
        }
        self.story.begin_turn(task);
        Some(runnable)
    }

    fn end_turn(&mut self) {
        self.turn.address = 0;
        self.spins = if self.turn.is_ready { self.spins + 1 } else { 0 };
        self.story.end_turn(self.turn.task, self.turn.is_ready);
    }

    fn must_suspend(&mut self, is_cancelled: bool, site: Site) -> bool {
        self.step();
        self.turn.checkpoints += 1;
        let is_long = self.turn.checkpoints.is_multiple_of(LONGEST_TURN);
        if is_long {
            self.demote();
        }
        let is_outranked = self.ready.outranks(self.priorities[self.turn.task]);
        let is_due = match self.seed.demotions() {
            // Not for certain twice in a turn, since another executor's `block_on` may be what polls.
            Some(_) if !is_cancelled && !self.turn.has_given_way => is_outranked,
            _ => self.toss(),
        };
        let is_interrupted = self.turn.awaits_left == Some(0);
        let must_suspend = is_due || is_long || is_interrupted;
        if must_suspend {
            self.turn.has_given_way = true;
            self.story.suspend_at(self.turn.task, site);
        } else if let Some(left) = &mut self.turn.awaits_left {
            *left -= 1;
        }
        must_suspend
    }

    /// Takes one of the closures of `call`.
    fn next_closure(&mut self, call: usize) -> Option<Loose> {
        self.steps += 1;
        let closures = self.closures.get_mut(&call)?;
        let closure = closures.swap_remove(self.seed.pick(self.steps, closures.len()));
        if closures.is_empty() {
            self.closures.remove(&call);
        }
        Some(closure)
    }
}

fn hear(step: Step<'_>) -> bool {
    let answer = match step {
        // These are for loom, which must be told where the order of tasks matters.
        Step::Wake(_)
        | Step::Contend
        | Step::Interfere
        | Step::Interfered
        | Step::Look
        | Step::Await(_)
        | Step::Once => None,
        Step::Checkpoint { is_cancelled, site } => with_state(|state| state.must_suspend(is_cancelled, site)),
        Step::Toss => with_state(|state| {
            state.steps += 1;
            state.toss()
        }),
        _ => with_state(|state| state.story.hear(state.turn.task, step)).and(None),
    };
    answer == Some(true)
}

/// The core's view of a run. Other threads may hold it, through a waker.
#[derive(Default)]
struct Pool {
    /// The tasks that those have woken.
    strays: Mutex<Vec<Runnable>>,
    has_strays: AtomicBool,
    posted: Posted,
}

impl Pool {
    fn is_this_threads(&self) -> bool {
        with_state(|state| std::ptr::eq(&*state.pool, self)) == Some(true)
    }
}

fn task_of(hooks: Option<&HookSet>) -> usize {
    let (known, site) = (hooks.and_then(|hooks| hooks.hooks::<Follower>().next()?.0), Location::caller());
    known.unwrap_or_else(|| state(|state| state.add_task(site)))
}

impl Scheduler for Pool {
    fn schedule(&self, runnable: Runnable, _: usize, _: Arrival) {
        if self.is_this_threads() {
            let task = task_of(runnable.hook_set().as_ref());
            state(|state| state.queue(task, runnable));
        } else {
            self.strays.lock().push(runnable);
            self.has_strays.store(true, SeqCst);
        }
    }

    fn schedule_closure(&self, closure: Loose) {
        state(|state| state.closures.entry(closure.call()).or_default().push(closure));
    }

    fn wait_for_closures(&self, call: usize) {
        let Some(closure) = state(|state| state.next_closure(call)) else { return };
        let task = task_of(closure.hook_set());
        let owner = state(|state| {
            state.story.begin_turn(task);
            std::mem::replace(&mut state.turn.task, task)
        });
        closure.run();
        state(|state| state.turn.task = owner);
    }

    fn posted(&self, _: usize) -> &Posted {
        &self.posted
    }

    fn admit(&self, root: ScopeRef) -> Option<usize> {
        with_state(|state| state.jobs.insert(root))
    }

    fn retire(&self, key: usize) {
        drop(with_state(|state| state.jobs.remove(key)));
    }

    fn places(&self) -> usize {
        1
    }

    fn observer(&self) -> Option<&dyn Observer> {
        Some(&Follower(None))
    }
}

/// The hook of the task with this number. Code that its parent runs as a plain call has none.
struct Follower(Option<usize>);

impl Observer for Follower {
    fn adopt(&self, _: Site) -> Vec<Arc<dyn Hook>> {
        vec![Arc::new(Follower(None))]
    }
}

impl Hook for Follower {
    fn spawn(&self, how: Start, site: Site) -> Option<Arc<dyn Hook>> {
        let is_task = !matches!(how, Start::Seq | Start::Iteration | Start::Handler);
        Some(Arc::new(Follower(is_task.then(|| with_state(|state| state.add_task(site))).flatten())))
    }

    fn end(&self) {
        self.0.inspect(|&task| _ = with_state(|state| state.story.end(task)));
    }

    fn observes(&self) -> bool {
        true
    }

    fn notice(&self, event: Event<'_>) {
        with_state(|state| state.story.notice(state.turn.task, event));
    }
}
