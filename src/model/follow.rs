//! Turns what tasks do into edges and points. Every ordering that a model grants is made here, or by a task's start.

use super::execution::{Execution, State, Turn, this_worker};
use super::order::Edge;
use super::plan::{FREE_SPINS, SPIN};
use super::search::SURVEY;
use crate::error::panic_text;
use crate::primitives::explorer::{self, Arrival, Step};
use crate::raw::observe::{Awaited, Event, HookSlot, Observer, Site, SyncKind};
use crate::raw::{Hook, HookSet, Start};
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The hook of the task with this index. Code that its parent runs as a plain call has none.
pub(super) struct Follower(Option<usize>);

impl Follower {
    pub(super) const NO_TASK: Follower = Follower(None);

    pub(super) fn task_of(context: &HookSet) -> Option<usize> {
        context.hooks::<Follower>().next()?.0
    }
}

impl Observer for Follower {
    fn adopt(&self, _: Site) -> Vec<Arc<dyn Hook>> {
        vec![Arc::new(Follower::NO_TASK)]
    }
}

impl Hook for Follower {
    fn spawn(&self, how: Start, site: Site) -> Option<Arc<dyn Hook>> {
        let execution = Execution::current()?;
        Some(Arc::new(match how {
            Start::Root | Start::Spawn | Start::Fork | Start::Future | Start::Branch => {
                Follower(Some(execution.add_task(site, how == Start::Root)))
            }
            Start::Seq | Start::Iteration | Start::Handler => Follower::NO_TASK,
        }))
    }

    fn end(&self) {
        let (Some(task), Some(execution)) = (self.0, Execution::current()) else { return };
        execution.pass();
        execution.order.release(Edge::End(task));
        if let Some(worker) = this_worker() {
            execution.order.arrive(worker, Arrival::Task);
            execution.go_on(worker);
        }
        let State { tasks, ended, ended_in_job, story, .. } = &mut *execution.state.borrow_mut();
        story.end(task);
        tasks[task].job.inspect(|&job| ended_in_job.entry(job).or_default().push(task));
        // Not only the innermost finish: if that is dropped, the next one waits in its place.
        tasks[task].finishes.iter().for_each(|&finish| ended.entry(finish).or_default().push(task));
    }

    fn join(&self, ended: &HookSet) {
        if let (Some(task), Some(execution)) = (Follower::task_of(ended), Execution::current()) {
            execution.order.acquire(Edge::End(task));
        }
    }

    fn observes(&self) -> bool {
        true
    }

    fn notice(&self, event: Event<'_>) {
        if let Some(execution) = Execution::current()
            && let Some(worker) = this_worker()
        {
            execution.notice(worker, event);
        }
    }
}

/// Never reused, unlike the hook slot's address.
fn name_of(hook_slot: &HookSlot) -> u64 {
    struct Name(u64);
    static NEXT: AtomicU64 = AtomicU64::new(0);
    hook_slot.note(|| Name(NEXT.fetch_add(1, Relaxed))).0
}

impl Execution {
    fn pass(&self) {
        this_worker().inspect(|&worker| self.order.pass(worker));
    }

    fn notice(&self, worker: usize, event: Event<'_>) {
        let order = &self.order;
        match event {
            Event::EnterFinish { finish, .. } => {
                self.state.borrow_mut().workers[worker].turn.finishes.push(name_of(finish));
            }
            Event::LeaveFinish { finish, ended } => {
                let mut state = self.state.borrow_mut();
                state.workers[worker].turn.finishes.pop();
                let tasks = ended.then(|| state.ended.remove(&name_of(finish))).flatten();
                // Latest first: loom then knows that the rest are ordered, and tries nothing for them.
                tasks.into_iter().flatten().rev().for_each(|task| order.acquire(Edge::End(task)));
            }
            Event::Release(hook_slot, sync_kind) => {
                // Only the order of messages can change what a program does.
                if sync_kind == SyncKind::Actor {
                    order.queue_up()
                } else {
                    order.pass(worker)
                }
                order.arrive(worker, Arrival::Value);
                order.release(Edge::HookSlot(name_of(hook_slot)));
            }
            Event::Acquire(hook_slot, _) => order.acquire(Edge::HookSlot(name_of(hook_slot))),
            Event::Lock { lock, exclusive, .. } => {
                order.acquire(Edge::HookSlot(name_of(lock)));
                if exclusive {
                    order.acquire(Edge::Readers(name_of(lock)));
                }
            }
            Event::Unlock { lock, exclusive: true } => order.release(Edge::HookSlot(name_of(lock))),
            Event::Unlock { lock, exclusive: false } => order.release(Edge::Readers(name_of(lock))),
            _ => {}
        }
        let State { workers, story, .. } = &mut *self.state.borrow_mut();
        let turn = &mut workers[worker].turn;
        if matches!(event, Event::Wait { on, .. } if !matches!(on, Awaited::Cancellation)) {
            turn.pending = turn.awaited;
        }
        story.notice(turn.task, event);
    }

    /// Every executor lets a poll see what came before its wake, and futures of other crates rely on that.
    fn wake(&self, address: usize) {
        let state = &mut *self.state.borrow_mut();
        let Some(&task) = state.task_at.get(&address).filter(|_| !state.is_over()) else { return };
        match this_worker().map(|worker| &mut state.workers[worker]) {
            Some(worker) if worker.turn.task == task && worker.turn.is_running => {
                worker.turn.has_yielded = true
            }
            waker => {
                // A cancellation wakes its tasks whatever they wait for.
                let is_cancelling = waker.is_some_and(|worker| worker.turn.interferences > 0);
                if state.tasks[task].waits_outside && !is_cancelling {
                    let (number, name) = (state.tasks[task].number, state.story.name(task));
                    SURVEY.with_borrow_mut(|survey| survey.woken_from_outside.insert(number, name));
                }
                self.order.release(Edge::Turn(task));
            }
        }
    }

    /// The running task does something more in this turn, perhaps although a future has returned `Pending`.
    fn go_on(&self, worker: usize) {
        let State { tasks, workers, .. } = &*self.state.borrow();
        let turn = &workers[worker].turn;
        let number = tasks[turn.task].number;
        SURVEY.with_borrow_mut(|survey| {
            if let Some(arrival) = turn.pending.filter(|_| !turn.is_struck) {
                survey.habits.selectors.insert((number, arrival));
            }
            if turn.has_given_way && !turn.is_struck {
                survey.impatient.insert(number);
            }
        });
    }

    fn begin_wait(&self, worker: usize, arrival: Arrival) {
        self.go_on(worker);
        let number = {
            let State { tasks, workers, .. } = &mut *self.state.borrow_mut();
            workers[worker].turn.awaited = Some(arrival);
            tasks[workers[worker].turn.task].number
        };
        if self.plan.habits.selectors.contains(&(number, arrival)) {
            self.order.cross_arrivals(arrival);
        }
    }

    /// Counts a yield or a checkpoint, and says whether the task must now let another thread run.
    fn spin(&self, state: &mut State, task: usize) -> bool {
        state.tasks[task].spins += 1;
        let (number, spins) = (state.tasks[task].number, state.tasks[task].spins);
        if spins == SPIN {
            SURVEY.with_borrow_mut(|survey| {
                survey.habits.spinners.insert(number);
                survey.spinning.insert(number, state.story.name(task));
            });
        }
        spins >= SPIN || spins > FREE_SPINS && self.plan.habits.spinners.contains(&number)
    }

    fn must_suspend(&self, worker: usize, is_cancelled: bool, site: Site) -> bool {
        let state = &mut *self.state.borrow_mut();
        let task = state.workers[worker].turn.task;
        let asks_once = std::mem::take(&mut state.workers[worker].turn.asks_once);
        let has_given_way = state.workers[worker].turn.has_given_way;
        if !has_given_way && state.tasks[task].asks_again_at.take() == Some(site) {
            return false;
        }
        state.tasks[task].checkpoints += 1;
        let checkpoint = (state.tasks[task].number, state.tasks[task].checkpoints);
        let is_spinning = self.spin(state, task);
        SURVEY.with_borrow_mut(|survey| {
            if !self.plan.habits.spinners.contains(&checkpoint.0) || checkpoint.1 <= FREE_SPINS {
                *survey.checkpoints.entry(checkpoint).or_default() |= is_cancelled;
            }
            // What a closure's future does, the task that polls the call does.
            if state.tasks[task].job.is_none() {
                survey.owners.insert(checkpoint.0, state.tasks[state.tasks[task].owner].number);
            }
        });
        let must_suspend = is_spinning
            // Once in a turn, or a `select` of two such futures would never get on.
            || self.plan.always_suspends && !has_given_way
            || is_cancelled && self.plan.heeds_cancellation
            || self.plan.suspensions.contains(&checkpoint);
        if must_suspend {
            let turn = &mut state.workers[worker].turn;
            (turn.has_given_way, turn.is_spinning) = (true, turn.is_spinning || is_spinning);
            state.tasks[task].asks_again_at = Some(site).filter(|_| !asks_once);
            state.story.suspend_at(task, site);
        }
        must_suspend
    }

    /// A toss is numbered like a checkpoint, and a plan chooses it in the same way.
    fn toss(&self, worker: usize) -> bool {
        let State { tasks, workers, .. } = &mut *self.state.borrow_mut();
        let task = &mut tasks[workers[worker].turn.task];
        task.checkpoints += 1;
        let toss = (task.number, task.checkpoints);
        SURVEY.with_borrow_mut(|survey| {
            survey.checkpoints.entry(toss).or_default();
            survey.tosses.insert(toss);
        });
        self.plan.suspensions.contains(&toss)
    }

    pub(super) fn end_turn(&self, turn: &Turn) {
        let mut state = self.state.borrow_mut();
        state.story.end_turn(turn.task, turn.has_yielded);
        state.tasks[turn.task].waits_outside = !turn.has_yielded && !state.story.has_waited(turn.task);
        let is_spinning =
            turn.is_spinning || turn.has_yielded && !turn.has_given_way && self.spin(&mut state, turn.task);
        drop(state);
        if is_spinning {
            // Loom would otherwise follow the task for ever. This also hides schedules, so it is only for a spinner.
            loom::thread::yield_now();
        }
    }

    fn hear(&self, worker: usize, step: Step<'_>) -> bool {
        let is_interfering = {
            let State { workers, story, .. } = &mut *self.state.borrow_mut();
            let turn = &mut workers[worker].turn;
            story.hear(turn.task, step);
            let is_interfering = turn.interferences > 0;
            match step {
                Step::Interfere => turn.interferences += 1,
                Step::Interfered => turn.interferences -= 1,
                Step::Once => turn.asks_once = true,
                Step::Wait(_) => turn.pending = turn.awaited,
                Step::Struck => turn.is_struck = true,
                _ => {}
            }
            is_interfering
        };
        match step {
            Step::Contend => self.order.queue_up(),
            Step::Interfere if !is_interfering => self.order.cross_every_thread(),
            Step::Look if !is_interfering => self.order.pass(worker),
            Step::Await(arrival) => self.begin_wait(worker, arrival),
            Step::Peek(arrival) => self.order.cross_arrivals(arrival),
            Step::At(_) => self.go_on(worker),
            Step::Share(list) => {
                self.order.queue_up();
                self.order.acquire(Edge::Spares(list));
                self.order.release(Edge::Spares(list));
            }
            Step::Toss => return self.toss(worker),
            Step::Drained(job) => {
                let tasks = self.state.borrow().ended_in_job.get(&job).cloned();
                tasks.into_iter().flatten().rev().for_each(|task| self.order.acquire(Edge::End(task)));
            }
            Step::Block(block) => self.block(worker, block),
            Step::Locate(turn) => {
                turn.set(explorer::Turn { number: self.state.borrow().workers[worker].turn.number, worker });
            }
            Step::Checkpoint { is_cancelled, site } => {
                self.go_on(worker);
                return self.must_suspend(worker, is_cancelled, site);
            }
            _ => {}
        }
        false
    }

    fn keep_panic(&self, text: &str) {
        // After these two, loom fails every call, so the job cannot be wound down.
        if text.starts_with("deadlock; threads")
            || text.starts_with("Model exceeded maximum number of branches")
        {
            explorer::break_down();
            // A destructor that calls loom now aborts the process, and a test's captured output would be lost.
            _ = writeln!(std::io::stderr(), "serrano::model failed: {text}");
        }
        self.state.borrow_mut().find(text);
    }
}

/// Hears of the core's steps that no hook does.
pub(super) fn hear(step: Step<'_>) -> bool {
    let Some(execution) = Execution::current() else { return false };
    let answer = this_worker().is_some_and(|worker| execution.hear(worker, step));
    match step {
        Step::Wake(address) => execution.wake(address),
        Step::Panic(payload) => execution.keep_panic(panic_text(payload)),
        _ => {}
    }
    answer
}
