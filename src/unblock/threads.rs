//! A bounded set of threads that make queued calls in order. They start when needed, and end when idle.

use crate::primitives::affinity;
use crate::raw::contain;
use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

pub(super) struct Threads {
    pub(super) max_threads: usize,
    /// How long a thread waits for another call before it ends.
    keep_alive: Duration,
    stack_size: Option<usize>,
    synced: Mutex<Synced>,
    work_or_dismissal: Condvar,
}

type Call = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Synced {
    queue: BTreeMap<u64, Call>,
    next_ticket: u64,
    threads: usize,
    idle: usize,
    dismissed: bool,
}

/// No user code runs under this lock, so poison says nothing.
fn lock(synced: &Mutex<Synced>) -> MutexGuard<'_, Synced> {
    synced.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Threads {
    pub(super) fn new(max_threads: usize, keep_alive: Duration, stack_size: Option<usize>) -> Threads {
        Threads {
            max_threads,
            keep_alive,
            stack_size,
            synced: Mutex::default(),
            work_or_dismissal: Condvar::new(),
        }
    }

    /// Lets each thread end as soon as it finds no call.
    pub(super) fn dismiss(&self) {
        lock(&self.synced).dismissed = true;
        self.work_or_dismissal.notify_all();
    }

    pub(super) fn queue(self: &Arc<Self>, call: Call) -> Queued<'_> {
        let mut synced = lock(&self.synced);
        let ticket = synced.next_ticket;
        synced.next_ticket += 1;
        synced.queue.insert(ticket, call);
        let needs_thread = synced.queue.len() > synced.idle && synced.threads < self.max_threads;
        synced.threads += usize::from(needs_thread);
        drop(synced);
        self.work_or_dismissal.notify_one();
        if needs_thread {
            self.start_thread();
        }
        Queued { threads: self, ticket }
    }

    /// Starts a thread that has been counted.
    fn start_thread(self: &Arc<Self>) {
        let mut builder = thread::Builder::new().name("serrano-unblock".into());
        if let Some(bytes) = self.stack_size {
            builder = builder.stack_size(bytes);
        }
        let threads = self.clone();
        if affinity::unpinned(|| builder.spawn(move || threads.serve(threads.keep_alive))).is_err() {
            let mut synced = lock(&self.synced);
            if synced.threads > 1 {
                synced.threads -= 1;
            } else {
                drop(synced);
                self.serve(Duration::ZERO);
            }
        }
    }

    /// Makes calls until none has come for `patience`. The thread stops counting only with the queue empty.
    fn serve(&self, patience: Duration) {
        let mut synced = lock(&self.synced);
        let mut timed_out = patience.is_zero();
        loop {
            if let Some((_, call)) = synced.queue.pop_first() {
                drop(synced);
                contain(call);
                timed_out = patience.is_zero();
                synced = lock(&self.synced);
            } else if timed_out || synced.dismissed {
                synced.threads -= 1;
                return;
            } else {
                synced.idle += 1;
                let waited = self.work_or_dismissal.wait_timeout(synced, patience);
                let (guard, wait) = waited.unwrap_or_else(PoisonError::into_inner);
                (synced, timed_out) = (guard, wait.timed_out());
                synced.idle -= 1;
            }
        }
    }
}

/// Takes a call back unless it has started.
pub(super) struct Queued<'a> {
    threads: &'a Threads,
    ticket: u64,
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        let unstarted = lock(&self.threads.synced).queue.remove(&self.ticket);
        drop(unstarted);
    }
}
