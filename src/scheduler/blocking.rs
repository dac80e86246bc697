//! `Waiting::Blocking`: a task that waits keeps its thread, and the thread's worker goes to a spare.
//!
//! The worker carries the queues, so the spare goes on where the blocked thread stopped. A woken thread sees its
//! own task to the end without a worker, and then becomes a spare itself.

use super::pool::{Place, Pool};
use crate::error::{Error, ErrorKind};
use crate::primitives::atomic::Ordering::{Acquire, Relaxed};
use crate::primitives::{Mutex, Parker, affinity};
use crate::raw::{Runnable, Runner, TaskId, Turn, Worker};
use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) struct Blocking {
    max_threads: usize,
    shared: Mutex<Shared>,
}

#[derive(Default)]
struct Shared {
    threads: usize,
    /// Why there are fewer threads than permitted, if one failed to start.
    start_failure: Option<Error>,
    unattended: Vec<Worker>,
    spares: Vec<Arc<Parker>>,
    /// The threads whose tasks have not been woken.
    blocked: BTreeMap<TaskId, Arc<Parker>>,
    /// Woken tasks that their threads have not picked up.
    woken: BTreeMap<TaskId, Runnable>,
}

impl Blocking {
    pub(super) fn new(workers: usize, max_threads: usize) -> Blocking {
        Blocking { max_threads, shared: Mutex::new(Shared { threads: workers, ..Shared::default() }) }
    }

    /// Threads never end before the pool does, so this is also their peak.
    pub(super) fn threads(&self) -> usize {
        self.shared.lock().threads
    }

    /// Waits as a spare. `None` means that the pool has stopped.
    pub(super) fn await_worker(&self, pool: &Pool) -> Option<Worker> {
        let parker = Arc::new(Parker::default());
        loop {
            let mut shared = self.shared.lock();
            if pool.stopped.load(Acquire) {
                return None;
            }
            if let Some(worker) = shared.unattended.pop() {
                drop(shared);
                if pool.config.pin_workers {
                    // The worker's first thread could be pinned there. If this one cannot, it still has to work.
                    _ = affinity::pin(worker.index());
                }
                return Some(worker);
            }
            shared.spares.push(parker.clone());
            drop(shared);
            parker.park();
        }
    }

    pub(super) fn dismiss_spares(&self) {
        let spares = std::mem::take(&mut self.shared.lock().spares);
        spares.iter().for_each(|spare| spare.unpark());
    }

    /// Holds this thread for `task`, which has suspended, until that ends or yields.
    pub(super) fn see_through(&self, pool: &Arc<Pool>, runner: &mut Runner, task: TaskId) {
        if let Some(worker) = runner.take_worker() {
            // The core goes with the worker.
            affinity::unpin();
            self.hand_off(pool, worker);
        }
        let parker = Arc::new(Parker::default());
        loop {
            let turn = runner.run(self.await_wake(pool, task, &parker));
            runner.leave_scope();
            match turn {
                Turn::Suspended(_) => _ = pool.workerless_suspensions.fetch_add(1, Relaxed),
                Turn::Forked(child) => return runner.push(child),
                Turn::Over => return,
            }
        }
    }

    fn hand_off(&self, pool: &Arc<Pool>, worker: Worker) {
        let place = &pool.places[worker.place()];
        let mut shared = self.shared.lock();
        shared.unattended.push(worker);
        if let Some(spare) = shared.spares.pop() {
            drop(shared);
            spare.unpark();
        } else if shared.threads < self.max_threads {
            shared.threads += 1;
            let index = shared.threads - 1;
            drop(shared);
            if let Err(error) = pool.start_spare(index) {
                let mut shared = self.shared.lock();
                shared.threads -= 1;
                shared.start_failure = Some(error);
            }
        } else {
            drop(shared);
        }
        // The worker may stay vacant, with work in its queue.
        place.idle.wake_one();
    }

    fn await_wake(&self, pool: &Pool, task: TaskId, parker: &Arc<Parker>) -> Runnable {
        loop {
            let mut shared = self.shared.lock();
            if let Some(task) = shared.woken.remove(&task) {
                return task;
            }
            shared.blocked.insert(task, parker.clone());
            drop(shared);
            self.halt_if_stuck(pool);
            parker.park();
        }
    }

    /// Gives a woken task to the thread that it kept.
    pub(super) fn hand_back(&self, task: Runnable) {
        let mut shared = self.shared.lock();
        let thread = shared.blocked.remove(&task.id());
        shared.woken.insert(task.id(), task);
        drop(shared);
        if let Some(thread) = thread {
            thread.unpark();
        }
    }

    /// Ends the pool's jobs if work is queued and no thread can take it. That wakes every blocked task.
    pub(super) fn halt_if_stuck(&self, pool: &Pool) {
        let shared = self.shared.lock();
        if shared.blocked.len() < shared.threads || !pool.places.iter().any(Place::has_work) {
            return;
        }
        let error = shared.start_failure.clone().filter(|_| shared.threads < self.max_threads);
        drop(shared);
        pool.halt_jobs(&error.unwrap_or_else(|| {
            let message = format!(
                "max threads: all {} threads are blocked while work is queued; raise `max_threads`, \
                 or use the cooperative mode, `Waiting::Cooperative`, in which a wait keeps no thread",
                self.max_threads
            );
            Error::new(ErrorKind::MaxThreads, message)
        }));
    }
}
