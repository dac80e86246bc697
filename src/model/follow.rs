//! Turns what tasks do into edges and points. Every ordering that a model grants is made here, or by a task's start.

use super::execution::{Execution, State, this_worker};
use super::order::Edge;
use crate::error::panic_text;
use crate::primitives::explorer::{self, Step};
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
            Start::Root => Follower(Some(execution.add_task(None))),
            Start::Spawn | Start::Fork | Start::Future | Start::Branch => {
                Follower(Some(execution.add_task(Some(site))))
            }
            Start::Seq | Start::Iteration | Start::Handler => Follower::NO_TASK,
        }))
    }

    fn end(&self) {
        let (Some(task), Some(execution)) = (self.0, Execution::current()) else { return };
        execution.pass();
        execution.order.release(Edge::End(task));
        let State { tasks, ended, .. } = &mut *execution.state.borrow_mut();
        tasks[task].has_ended = true;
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
                self.state.borrow_mut().workers[worker].finishes.push(name_of(finish));
            }
            Event::LeaveFinish { finish, ended } => {
                let mut state = self.state.borrow_mut();
                state.workers[worker].finishes.pop();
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
            Event::Wait { on: Awaited::Cancellation, .. } => {}
            Event::Wait { on, .. } => {
                let State { tasks, workers, .. } = &mut *self.state.borrow_mut();
                tasks[workers[worker].running].wait = describe(on);
            }
            _ => {}
        }
    }

    /// Every executor lets a poll see what came before its wake, and futures of other crates rely on that.
    fn wake(&self, address: usize) {
        let state = &mut *self.state.borrow_mut();
        let Some(&task) = state.task_at.get(&address).filter(|_| !state.is_over()) else { return };
        match this_worker().map(|worker| &mut state.workers[worker]) {
            Some(worker) if worker.running == task => worker.has_yielded = true,
            _ => self.order.release(Edge::Turn(task)),
        }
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
        self.state.borrow_mut().finding.get_or_insert_with(|| text.to_owned());
    }
}

fn describe(awaited: Awaited<'_>) -> &'static str {
    match awaited {
        Awaited::Task(_) => "a task's result",
        Awaited::Branch(_) => "a branch of a join",
        Awaited::Finish(_) => "the tasks of a finish",
        Awaited::Release(_, SyncKind::Promise) => "a promise",
        Awaited::Release(_, SyncKind::Phaser) => "a phase",
        Awaited::Mail => "a message",
        _ => "an actor",
    }
}

/// Hears of the core's steps that no hook does.
pub(super) fn hear(step: Step<'_>) {
    let Some(execution) = Execution::current() else { return };
    match step {
        Step::Wake(address) => execution.wake(address),
        Step::Contend => execution.order.queue_up(),
        Step::Interfere => execution.order.cross_every_thread(),
        Step::Look => execution.pass(),
        Step::Panic(payload) => execution.keep_panic(panic_text(payload)),
    }
}
