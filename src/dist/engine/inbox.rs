//! Work that has reached an epoch and is waiting for a worker.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use futures_util::future::BoxFuture;

use super::ledger::Ledger;
use super::waiters::Waiters;
use crate::primitives::Mutex;

/// Each of a rank's pools has its own pump, so that helpers need no worker to feed them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Pool {
    #[default]
    Workers,
    Helpers,
}

#[derive(Default)]
pub(crate) struct Inbox {
    /// The pool that dispatches buffers.
    receivers: Pool,
    queue: Mutex<Queue>,
    /// By [`Pool`].
    pumps: [Waiters; 2],
    fences: Waiters,
}

#[derive(Default)]
struct Queue {
    arrivals: VecDeque<Arrival>,
    /// How many of them no pump has started a task for.
    unclaimed: usize,
    tasks: Vec<Task>,
    /// By [`Pool`].
    flush_wanted: [bool; 2],
    stopped: bool,
    /// The next arrival's ticket, and the tickets of those that are not yet dispatched.
    next_ticket: u64,
    undispatched: BTreeSet<u64>,
    superstep: u32,
    /// Frames from ranks that have begun the next superstep before this one has.
    early: Vec<(usize, Vec<u8>)>,
    /// Frames of one-way messages, for the next superstep to handle.
    held: Vec<Vec<u8>>,
}

/// Already counted in the ledger.
type Task = BoxFuture<'static, ()>;

/// What a pump has to do.
pub(crate) struct Chores {
    /// Calls of [`Inbox::oldest`] that are due. A pool runs its newest task first, but buffers keep their order.
    pub buffers: usize,
    pub tasks: Vec<Task>,
    pub flush: bool,
}

pub(crate) struct Arrival {
    /// `None` for a frame that was held here, and whose credit has therefore been returned.
    pub from: Option<usize>,
    pub ticket: u64,
    pub frame: Vec<u8>,
}

impl Queue {
    fn admit(&mut self, ledger: &Ledger, from: Option<usize>, frame: Vec<u8>) {
        ledger.arrive();
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        self.undispatched.insert(ticket);
        self.arrivals.push_back(Arrival { from, ticket, frame });
        self.unclaimed += 1;
    }

    fn release(&mut self, ledger: &Ledger) -> usize {
        let mut bytes = 0;
        for frame in mem::take(&mut self.held) {
            bytes += frame.len();
            ledger.depart();
            self.admit(ledger, None, frame);
        }
        bytes
    }
}

impl Inbox {
    pub fn new(receivers: Pool) -> Self {
        Self { receivers, ..Self::default() }
    }

    pub fn superstep(&self) -> u32 {
        self.queue.lock().superstep
    }

    /// Queues a data frame and wakes nobody: [`Self::announce`] must follow.
    pub fn push(&self, ledger: &Ledger, from: usize, superstep: u32, frame: Vec<u8>) {
        let mut queue = self.queue.lock();
        if superstep == queue.superstep {
            queue.admit(ledger, Some(from), frame);
        } else {
            queue.early.push((from, frame));
        }
    }

    /// Whether something is waiting for a worker.
    pub fn has_chores(&self) -> bool {
        let queue = self.queue.lock();
        !queue.tasks.is_empty() || self.receivers == Pool::Workers && !queue.arrivals.is_empty()
    }

    pub fn announce(&self) {
        if self.queue.lock().unclaimed > 0 {
            self.pumps[self.receivers as usize].wake();
        }
    }

    pub fn push_task(&self, task: Task) {
        let mut queue = self.queue.lock();
        if !queue.stopped {
            queue.tasks.push(task);
            drop(queue);
            self.pumps[Pool::Workers as usize].wake();
        }
    }

    pub fn want_flush(&self, pool: Pool) {
        if !mem::replace(&mut self.queue.lock().flush_wanted[pool as usize], true) {
            self.pumps[pool as usize].wake();
        }
    }

    /// The caller is about to flush, so what is written until then need not wake the workers' pump.
    pub fn promise_flush(&self) {
        self.queue.lock().flush_wanted[Pool::Workers as usize] = true;
    }

    /// Called just before a flush, so that what it misses asks again.
    pub fn flushing(&self, pool: Pool) {
        self.queue.lock().flush_wanted[pool as usize] = false;
    }

    /// The next chores of `pool`, or `None` once the epoch is over.
    pub async fn next(&self, pool: Pool) -> Option<Chores> {
        let ready = || {
            let mut queue = self.queue.lock();
            if queue.stopped {
                return Some(None);
            }
            let chores = Chores {
                buffers: if pool == self.receivers { mem::take(&mut queue.unclaimed) } else { 0 },
                tasks: if pool == Pool::Workers { mem::take(&mut queue.tasks) } else { Vec::new() },
                flush: queue.flush_wanted[pool as usize],
            };
            (chores.buffers > 0 || !chores.tasks.is_empty() || chores.flush).then_some(Some(chores))
        };
        self.pumps[pool as usize].until(ready).await
    }

    /// Ends the pumps. Tasks that a failure left here refer to the epoch, so they must go now.
    pub fn stop(&self) {
        let left = mem::replace(&mut *self.queue.lock(), Queue { stopped: true, ..Queue::default() });
        drop(left);
        self.pumps.iter().for_each(Waiters::wake);
    }

    /// Gives `None` only after [`Self::stop`].
    pub fn oldest(&self) -> Option<Arrival> {
        self.queue.lock().arrivals.pop_front()
    }

    pub fn dispatched(&self, ticket: u64) {
        self.queue.lock().undispatched.remove(&ticket);
        self.fences.wake();
    }

    /// Waits until every frame that has arrived so far has been dispatched.
    pub async fn catch_up(&self) {
        let now = self.queue.lock().next_ticket;
        let caught_up = || self.queue.lock().undispatched.first().is_none_or(|&oldest| oldest >= now);
        self.fences.until(|| caught_up().then_some(())).await;
    }

    pub fn hold(&self, frame: Vec<u8>) {
        self.queue.lock().held.push(frame);
    }

    pub fn holds_any(&self) -> bool {
        !self.queue.lock().held.is_empty()
    }

    /// Queues the held frames, as if this rank had sent them to itself, and gives their size.
    pub fn release(&self, ledger: &Ledger) -> usize {
        self.queue.lock().release(ledger)
    }

    /// Begins the next superstep: releases what is held, and only then admits what came early.
    pub fn advance(&self, ledger: &Ledger) -> usize {
        let mut queue = self.queue.lock();
        let bytes = queue.release(ledger);
        queue.superstep = queue.superstep.wrapping_add(1);
        for (from, frame) in mem::take(&mut queue.early) {
            queue.admit(ledger, Some(from), frame);
        }
        bytes
    }
}
