//! One run of the program under one seed: a scheduler that runs every task on the calling thread.

use super::seed::Seed;
use super::state::{STATE, State, state, with_state};
use crate::primitives::Mutex;
use crate::primitives::explorer::{self, Block, Patience, Step};
use crate::raw::observe::{Event, Observer, Site};
use crate::raw::sync::{Loose, Posted};
use crate::raw::{Arrival, Hook, HookSet, Outcome, Root, Runnable, Scheduler, ScopeRef, Start, Unstarted};
use crate::runtime::explored;
use crate::story::Story;
use std::cell::Cell;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Poll, Wake, Waker};

/// The clock moves on when no task is ready, or when this many turns in a row have ended in a yield.
const SPINS_PER_JUMP: u64 = 10_000;

// How many wakers the run has made and not given up. It is no part of the state, which holds some.
std::thread_local!(static WAKERS: Cell<i64> = const { Cell::new(0) });

pub(super) struct Run<T> {
    /// The error says how the run got stuck.
    pub(super) outcome: Result<Outcome<T>, String>,
    pub(super) steps: u64,
    pub(super) turns: u64,
    pub(super) story: Story,
    /// Whether a future may have waited for something that outlives the run: one of its wakers is still about, or
    /// its tasks spun.
    pub(super) has_stalled: bool,
    /// Whether another thread woke a task, so that the seed does not decide everything.
    pub(super) was_disturbed: bool,
}

/// Runs `program` and every task under it to the end. The thread is in no pool and no finish.
pub(super) fn run<F>(seed: Seed, most_steps: u64, program: F) -> Run<F::Output>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    let pool = Arc::new(Pool::default());
    STATE.set(Some(State::new(seed, most_steps, pool.clone())));
    WAKERS.set(0);
    explorer::start_seeded(hear);
    explored::begin_run(pool.clone());
    let mut job = Root::submit(pool.clone(), Unstarted::new(program));
    while state(|state| !state.jobs.is_empty()) {
        if !advance(&pool) {
            give_up(State::describe_deadlock);
        }
    }
    let Poll::Ready(outcome) = job.poll(Waker::noop()) else {
        unreachable!("a job that has retired is over")
    };
    explored::end_run();
    explorer::stop();
    let State { steps, turns, story, finding, has_spun, .. } = STATE.take().expect("a run is going on");
    Run {
        has_stalled: has_spun || WAKERS.get() != 0,
        outcome: finding.map_or(Ok(outcome), Err),
        steps,
        turns,
        story,
        was_disturbed: pool.has_strays.load(SeqCst),
    }
}

/// Gives one task a turn, or else moves the clock. False if it could do neither.
fn advance(pool: &Pool) -> bool {
    if pool.has_strays.load(SeqCst) {
        let strays = std::mem::take(&mut *pool.strays.lock());
        for stray in strays {
            match stray {
                Stray::Woken(task, place) => pool.schedule(task, place, Arrival::Outside),
                Stray::Retired(key) => pool.retire(key),
            }
        }
    }
    let Some((task, place)) = state(State::next_task) else {
        return cancel_if_winding_down() || jump_clock();
    };
    task.run_explored(place);
    let (is_spinning, is_endless) = state(|state| {
        state.end_turn();
        let is_endless = state.steps > state.most_steps && !state.is_winding_down;
        state.has_spun |= is_endless || state.spins >= SPINS_PER_JUMP;
        (state.spins >= SPINS_PER_JUMP, is_endless)
    });
    if is_spinning {
        state(State::open_hold);
        jump_clock();
    }
    if is_endless {
        give_up(|state| {
            format!("no end after {} steps; if it has one, raise SERRANO_MAX_STEPS", state.most_steps)
        });
    }
    cancel_if_winding_down();
    true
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

/// Fails the run, unless it is winding down already.
fn give_up(report: fn(&State) -> String) {
    let was_winding_down = state(|state| {
        if !state.is_winding_down {
            state.story.close();
            super::verdict::hush_panics();
            state.finding = Some(report(state));
        }
        std::mem::replace(&mut state.is_winding_down, true)
    });
    if was_winding_down {
        // Another thread has woken a cancelled task, and is about to queue it.
        std::thread::yield_now();
    }
}

/// Cancels the jobs of a run that got stuck, so that their destructors run, and those that the program has left behind,
/// which a process would not wait for either. False if there were none to cancel.
fn cancel_if_winding_down() -> bool {
    let jobs = state(|state| {
        let is_due = state.is_winding_down && std::mem::take(&mut state.has_uncancelled_jobs);
        is_due.then(|| Vec::from_iter(state.jobs.iter().map(|(_, job)| job.clone())))
    });
    jobs.inspect(|jobs| jobs.iter().for_each(ScopeRef::cancel)).is_some()
}

/// The waker of a task that holds the thread.
#[derive(Default)]
pub(super) struct Woken(AtomicBool);

impl Woken {
    pub(super) fn is_set(&self) -> bool {
        self.0.load(SeqCst)
    }
}

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// Runs other tasks on top of the running one, until its wait is over.
fn hold(block: Block<'_>) {
    let (pool, woken) = (state(|state| state.pool.clone()), Arc::new(Woken::default()));
    let (waker, mut is_given_up) = (Waker::from(woken.clone()), false);
    while !is_given_up && !(block.is_over)(&waker) {
        state(|state| state.begin_hold(block, woken.clone()));
        while !is_given_up && !woken.0.swap(false, SeqCst) {
            if !advance(&pool) {
                is_given_up = block.patience != Patience::ForEver;
                if block.patience != Patience::UntilStuck {
                    give_up(State::describe_deadlock);
                }
            }
        }
        state(State::end_hold);
    }
}

fn hear(step: Step<'_>) -> bool {
    match step {
        Step::Checkpoint { is_cancelled, site } => {
            return state(|state| state.must_suspend(is_cancelled, site));
        }
        Step::Toss => {
            return state(|state| {
                state.steps += 1;
                state.toss()
            });
        }
        Step::CountWakers(change) => WAKERS.set(WAKERS.get() + change),
        Step::Block(block) => hold(block),
        Step::Locate(turn) => turn.set(state(|state| state.locate())),
        _ => state(|state| state.story.hear(state.turn.task, step)),
    }
    false
}

/// The core's view of a run. Other threads may hold it, through a waker.
#[derive(Default)]
pub(super) struct Pool {
    strays: Mutex<Vec<Stray>>,
    has_strays: AtomicBool,
    posted: Posted,
}

/// What another thread has left for the run's own, which alone has its state.
enum Stray {
    /// With its place.
    Woken(Runnable, usize),
    /// The key of a job.
    Retired(usize),
}

impl Pool {
    fn leave(&self, stray: Stray) {
        self.strays.lock().push(stray);
        self.has_strays.store(true, SeqCst);
    }

    fn is_this_threads(&self) -> bool {
        with_state(|state| std::ptr::eq(&*state.pool, self)) == Some(true)
    }
}

fn task_of(hooks: Option<&HookSet>) -> usize {
    let (known, site) = (hooks.and_then(|hooks| hooks.hooks::<Follower>().next()?.0), Location::caller());
    known.unwrap_or_else(|| state(|state| state.add_task(site, false)))
}

impl Scheduler for Pool {
    fn schedule(&self, runnable: Runnable, place: usize, _: Arrival) {
        if self.is_this_threads() {
            let task = task_of(runnable.hook_set().as_ref());
            state(|state| state.queue(task, runnable, place));
        } else {
            self.leave(Stray::Woken(runnable, place));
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
        self.is_this_threads().then(|| {
            state(|state| {
                state.has_uncancelled_jobs = true;
                state.jobs.insert(root)
            })
        })
    }

    fn retire(&self, key: usize) {
        if !self.is_this_threads() {
            return self.leave(Stray::Retired(key));
        }
        let _root = state(|state| {
            // The program's own job is the first.
            state.is_winding_down |= key == 0;
            state.jobs.remove(key)
        });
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
        let add_task = || with_state(|state| state.add_task(site, how == Start::Root));
        Some(Arc::new(Follower(is_task.then(add_task).flatten())))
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
