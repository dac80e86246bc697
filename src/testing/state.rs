//! What one run knows of its tasks, and the choices that it makes for them.

use super::clock::Clock;
use super::ready::Ready;
use super::run::{Pool, Woken};
use super::seed::{Draw, Seed, Strategy, demoted};
use crate::primitives::explorer::{self, Block};
use crate::raw::observe::Site;
use crate::raw::sync::Loose;
use crate::raw::{Runnable, ScopeRef};
use crate::story::Story;
use slab::Slab;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

/// A turn that passes this many checkpoints in a row may be a spin loop, and has to let every other task run.
const LONGEST_TURN: u64 = 256;

/// Each [`Hold`] takes stack. With this many, the clock moves on before a task runs that might add another.
const DEEPEST_HOLDS: usize = 32;

std::thread_local!(pub(super) static STATE: RefCell<Option<State>> = const { RefCell::new(None) });

/// `None` on a thread that is not in a run.
#[inline]
pub(super) fn with_state<R>(user: impl FnOnce(&mut State) -> R) -> Option<R> {
    STATE.try_with(|state| state.borrow_mut().as_mut().map(user)).ok().flatten()
}

#[inline]
pub(super) fn state<R>(user: impl FnOnce(&mut State) -> R) -> R {
    with_state(user).expect("a run is going on")
}

/// No user code runs while it is borrowed.
pub(super) struct State {
    pub(super) seed: Seed,
    pub(super) clock: Clock,
    pub(super) story: Story,
    pub(super) turn: Turn,
    /// How many futures have been marked for an interruption.
    pub(super) marked: u64,
    /// Turns and checkpoints so far.
    pub(super) steps: u64,
    pub(super) most_steps: u64,
    /// How many turns in a row have ended in a yield.
    pub(super) spins: u64,
    pub(super) has_spun: bool,
    /// Why the run got stuck.
    pub(super) finding: Option<String>,
    /// The program, its other jobs, and its calls of `unblock`.
    pub(super) jobs: Slab<ScopeRef>,
    /// Set once the program has ended or got stuck. Every job is then cancelled.
    pub(super) is_winding_down: bool,
    pub(super) has_uncancelled_jobs: bool,
    /// Those of each `sync` call that is going on.
    pub(super) closures: BTreeMap<usize, Vec<Loose>>,
    pub(super) pool: Arc<Pool>,
    tasks: Vec<Task>,
    /// The tasks that no hold prefers.
    ready: Ready<Queued>,
    /// Outermost first.
    holds: Vec<Hold>,
    pub(super) turns: u64,
    /// Under PCT, the next step that demotes its task.
    next_demotion: u64,
}

struct Task {
    /// For PCT.
    priority: u64,
    /// The task that started its job. `None` in the program's own.
    employer: Option<usize>,
}

struct Queued {
    task: usize,
    runnable: Runnable,
    place: usize,
    /// Whether a checkpoint suspended it. Its next turn is then no step, so that choices do not renumber later ones.
    has_given_way: bool,
}

/// A task that holds the thread, in `run` or the like, while others take turns further up the stack.
///
/// It may also hold a lock of std's, which another task would wait for without end. So the jobs that it has started
/// come first, and any other task runs only when those cannot get on.
struct Hold {
    turn: Turn,
    woken: Arc<Woken>,
    ready: Ready<Queued>,
    /// Set once its jobs have been seen to spin, perhaps for one of those other tasks.
    prefers_all: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Turn {
    pub(super) task: usize,
    /// While a marked future is polled, how many more awaits it gets through.
    pub(super) awaits_left: Option<u64>,
    number: u64,
    /// That of the running task, and 0 between turns.
    address: usize,
    checkpoints: u64,
    has_given_way: bool,
    /// Whether the task has been woken during the turn.
    is_ready: bool,
}

impl Hold {
    fn prefers(&self, task: usize, tasks: &[Task]) -> bool {
        let mut employers = std::iter::successors(tasks[task].employer, |&task| tasks[task].employer);
        self.prefers_all || employers.any(|employer| employer == self.turn.task)
    }
}

impl State {
    pub(super) fn new(seed: Seed, most_steps: u64, pool: Arc<Pool>) -> State {
        State {
            seed,
            clock: Clock::default(),
            story: Story::new(),
            turn: Turn::default(),
            marked: 0,
            steps: 0,
            most_steps,
            spins: 0,
            has_spun: false,
            finding: None,
            jobs: Slab::new(),
            is_winding_down: false,
            has_uncancelled_jobs: false,
            closures: BTreeMap::new(),
            pool,
            tasks: Vec::with_capacity(8),
            ready: Ready::new(seed),
            holds: Vec::new(),
            turns: 0,
            next_demotion: seed.demotion_after(0),
        }
    }

    /// Adds a child of the running task, or with none the root, and returns its number.
    pub(super) fn add_task(&mut self, site: Site, is_job: bool) -> usize {
        let parent = self.tasks.get(self.turn.task);
        let employer = parent.and_then(|parent| if is_job { Some(self.turn.task) } else { parent.employer });
        self.tasks.push(Task { priority: self.seed.priority(self.steps, self.tasks.len() as u64), employer });
        self.story.add_task(site)
    }

    /// True with one chance in two, inside the seed's window.
    pub(super) fn toss(&self) -> bool {
        self.seed.suspends(self.steps, false)
    }

    pub(super) fn queue(&mut self, task: usize, runnable: Runnable, place: usize) {
        let is_running = runnable.id().address() == self.turn.address;
        self.turn.is_ready |= is_running;
        let has_given_way = is_running && self.turn.has_given_way;
        // Under PCT a task that yields would otherwise keep the thread, and might spin for ever.
        if is_running && !has_given_way && (self.toss() || !self.seed.is_drawing(self.steps)) {
            self.demote();
        }
        self.push(Queued { task, runnable, place, has_given_way });
    }

    fn push(&mut self, queued: Queued) {
        let (task, tasks) = (queued.task, &self.tasks);
        let hold = self.holds.iter_mut().rfind(|hold| hold.prefers(task, tasks));
        hold.map_or(&mut self.ready, |hold| &mut hold.ready).push(queued, tasks[task].priority);
    }

    fn demote(&mut self) {
        self.tasks[self.turn.task].priority = demoted(self.steps);
    }

    fn step(&mut self) {
        self.steps += 1;
        if self.steps >= self.next_demotion {
            self.next_demotion = self.seed.demotion_after(self.steps);
            if self.seed.is_drawing(self.steps) {
                self.demote();
            }
        }
    }

    /// Begins a turn, and gives its task and the place of that.
    pub(super) fn next_task(&mut self) -> Option<(Runnable, usize)> {
        let (seed, step) = (self.seed, self.steps);
        let queued = if self.holds.len() >= DEEPEST_HOLDS && self.clock.has_timers() {
            self.holds.last_mut()?.ready.pop(seed, step)
        } else {
            let preferred = self.holds.iter_mut().rev().find_map(|hold| hold.ready.pop(seed, step));
            preferred.or_else(|| self.ready.pop(seed, step))
        };
        let Queued { task, runnable, place, has_given_way } = queued?;
        self.turns += 1;
        self.turn = Turn { task, number: self.turns, address: runnable.id().address(), ..Turn::default() };
        if !has_given_way {
            self.step();
        }
        self.story.begin_turn(task);
        Some((runnable, place))
    }

    pub(super) fn end_turn(&mut self) {
        self.turn.address = 0;
        self.spins = if self.turn.is_ready { self.spins + 1 } else { 0 };
        self.story.end_turn(self.turn.task, self.turn.is_ready);
    }

    pub(super) fn locate(&self) -> explorer::Turn {
        let Turn { number, task, .. } = self.turn;
        explorer::Turn { number, worker: self.seed.draw(Draw::Worker, number ^ (task as u64) << 32) as usize }
    }

    /// The running task holds the thread until `woken` is set.
    pub(super) fn begin_hold(&mut self, block: Block<'_>, woken: Arc<Woken>) {
        self.story.block(self.turn.task, block.what, block.site);
        self.holds.push(Hold { turn: self.turn, woken, ready: Ready::new(self.seed), prefers_all: false });
        self.turn.address = 0;
        self.gather();
    }

    /// Moves the tasks that the innermost hold prefers into its queue.
    fn gather(&mut self) {
        let Some((inner, outer)) = self.holds.split_last_mut() else { return };
        for ready in outer.iter_mut().map(|hold| &mut hold.ready).chain([&mut self.ready]) {
            for queued in ready.take(|queued| inner.prefers(queued.task, &self.tasks)) {
                let priority = self.tasks[queued.task].priority;
                inner.ready.push(queued, priority);
            }
        }
    }

    /// Lets every task take turns for the rest of the innermost hold.
    pub(super) fn open_hold(&mut self) {
        self.holds.last_mut().into_iter().for_each(|hold| hold.prefers_all = true);
        self.gather();
    }

    pub(super) fn end_hold(&mut self) {
        let Hold { turn, mut ready, .. } = self.holds.pop().expect("each hold ends once");
        ready.take(|_| true).into_iter().for_each(|queued| self.push(queued));
        self.turn = turn;
        self.story.begin_turn(turn.task);
    }

    pub(super) fn describe_deadlock(&self) -> String {
        let mut report = self.story.describe_deadlock();
        for pair in self.holds.windows(2).filter(|pair| pair[0].woken.is_set()) {
            let [outer, inner] = [&pair[0], &pair[1]].map(|hold| self.story.name(hold.turn.task));
            _ = write!(
                report,
                "\n{outer} could go on, but {inner} holds the thread, as it might on a pool with no free worker; \
                 await a `finish` there instead of calling `run`"
            );
        }
        report
    }

    pub(super) fn must_suspend(&mut self, is_cancelled: bool, site: Site) -> bool {
        self.step();
        self.turn.checkpoints += 1;
        let is_long = self.turn.checkpoints.is_multiple_of(LONGEST_TURN);
        if is_long {
            self.demote();
        }
        let rivals = self.holds.last().map_or(&self.ready, |hold| &hold.ready);
        // Not for certain twice in a turn, since another executor's `block_on` may be what polls.
        let is_due = match self.seed.strategy() {
            _ if is_cancelled || self.turn.has_given_way => self.toss(),
            Strategy::Walk => self.toss(),
            Strategy::Lockstep => !rivals.is_empty() && self.seed.suspends(self.steps, true),
            Strategy::Pct => rivals.outranks(self.tasks[self.turn.task].priority),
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
    pub(super) fn next_closure(&mut self, call: usize) -> Option<Loose> {
        self.steps += 1;
        let closures = self.closures.get_mut(&call)?;
        let closure = closures.swap_remove(self.seed.pick(self.steps, closures.len()));
        if closures.is_empty() {
            self.closures.remove(&call);
        }
        Some(closure)
    }
}
