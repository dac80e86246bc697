//! A bounded set of threads that make queued calls in order. They start when needed, and end when idle.

use crate::raw::contain;
use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

pub(super) struct Crew {
    pub(super) max_threads: usize,
    /// How long a thread waits for another call before it ends.
    keep_alive: Duration,
    stack_size: Option<usize>,
    roster: Mutex<Roster>,
    work_or_dismissal: Condvar,
}

type Call = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Roster {
    queue: BTreeMap<u64, Call>,
    next_ticket: u64,
    threads: usize,
    idle: usize,
    dismissed: bool,
}

/// No user code runs under this lock, so poison says nothing.
fn lock(roster: &Mutex<Roster>) -> MutexGuard<'_, Roster> {
    roster.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Crew {
    pub(super) fn new(max_threads: usize, keep_alive: Duration, stack_size: Option<usize>) -> Crew {
        Crew {
            max_threads,
            keep_alive,
            stack_size,
            roster: Mutex::default(),
            work_or_dismissal: Condvar::new(),
        }
    }

    /// Lets each thread end as soon as it finds no call.
    pub(super) fn dismiss(&self) {
        lock(&self.roster).dismissed = true;
        self.work_or_dismissal.notify_all();
    }

    pub(super) fn queue(self: &Arc<Self>, call: Call) -> Queued<'_> {
        let mut roster = lock(&self.roster);
        let ticket = roster.next_ticket;
        roster.next_ticket += 1;
        roster.queue.insert(ticket, call);
        let needs_thread = roster.queue.len() > roster.idle && roster.threads < self.max_threads;
        roster.threads += usize::from(needs_thread);
        drop(roster);
        self.work_or_dismissal.notify_one();
        if needs_thread {
            self.start_thread();
        }
        Queued { crew: self, ticket }
    }

    /// Starts a thread that has been counted.
    fn start_thread(self: &Arc<Self>) {
        let mut builder = thread::Builder::new().name("serrano-unblock".into());
        if let Some(bytes) = self.stack_size {
            builder = builder.stack_size(bytes);
        }
        let crew = self.clone();
        if builder.spawn(move || crew.serve(crew.keep_alive)).is_err() {
            let mut roster = lock(&self.roster);
            if roster.threads > 1 {
                roster.threads -= 1;
            } else {
                drop(roster);
                self.serve(Duration::ZERO);
            }
        }
    }

    /// Makes calls until none has come for `patience`. The thread stops counting only with the queue empty.
    fn serve(&self, patience: Duration) {
        let mut roster = lock(&self.roster);
        let mut timed_out = patience.is_zero();
        loop {
            if let Some((_, call)) = roster.queue.pop_first() {
                drop(roster);
                contain(call);
                timed_out = patience.is_zero();
                roster = lock(&self.roster);
            } else if timed_out || roster.dismissed {
                roster.threads -= 1;
                return;
            } else {
                roster.idle += 1;
                let waited = self.work_or_dismissal.wait_timeout(roster, patience);
                let (guard, wait) = waited.unwrap_or_else(PoisonError::into_inner);
                (roster, timed_out) = (guard, wait.timed_out());
                roster.idle -= 1;
            }
        }
    }
}

/// Takes a call back unless it has started.
pub(super) struct Queued<'a> {
    crew: &'a Crew,
    ticket: u64,
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        let unstarted = lock(&self.crew.roster).queue.remove(&self.ticket);
        drop(unstarted);
    }
}
