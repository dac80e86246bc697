//! A reader-writer lock whose waiters suspend, and are served in order.
//!
//! Whoever frees it grants it to the head of the queue, so nobody starves. A waiter that is dropped after that
//! grant frees it again.
//!
//! Models: `loom-tests/tests/models/isolation.rs`.

use crate::primitives::{CORE_LOOM, Mutex, MutexGuard};
use crate::raw::observe::{HookSlot, Origin};
use crate::wait::queue::{Ticket, WaitQueue};
use crate::wait::wake_all;
use std::task::{Poll, Waker};

/// A holder is usually running a short body, and a queue, once formed, costs each section a suspension.
const RETRIES: usize = if CORE_LOOM || cfg!(miri) { 0 } else { 8 };

/// The pause before a retry, in spin-loop hints.
const RETRY_PAUSE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    Write,
    Read,
}

#[derive(Default)]
pub(super) struct Lock(Mutex<State>, pub(super) HookSlot, pub(super) Origin);

#[derive(Default)]
struct State {
    holders: Holders,
    queue: WaitQueue<Access>,
}

#[derive(Default)]
struct Holders {
    readers: usize,
    has_writer: bool,
}

impl Holders {
    fn try_add(&mut self, access: Access) -> bool {
        match access {
            _ if self.has_writer => return false,
            Access::Write if self.readers > 0 => return false,
            Access::Write => self.has_writer = true,
            Access::Read => self.readers += 1,
        }
        true
    }

    fn remove(&mut self, access: Access) {
        match access {
            Access::Write => self.has_writer = false,
            Access::Read => self.readers -= 1,
        }
    }
}

impl Lock {
    #[track_caller]
    pub(super) fn new() -> Lock {
        Lock(Mutex::default(), HookSlot::new(), Origin::of_caller())
    }

    /// While it is pending, `ticket` is the caller's place in the queue.
    pub(super) fn poll_acquire(
        &self,
        access: Access,
        ticket: &mut Option<Ticket>,
        waker: &Waker,
    ) -> Poll<()> {
        if ticket.is_none() && self.acquire_soon(access) {
            return Poll::Ready(());
        }
        let mut waker = waker.clone();
        let mut state = self.0.lock();
        *ticket = match *ticket {
            Some(ticket) => state.queue.renew(ticket, &mut waker).then_some(ticket),
            None if state.queue.is_empty() && state.holders.try_add(access) => None,
            None => Some(state.queue.join(access, waker)),
        };
        if ticket.is_some() { Poll::Pending } else { Poll::Ready(()) }
    }

    fn acquire_soon(&self, access: Access) -> bool {
        for retries_left in (0..=RETRIES).rev() {
            let mut state = self.0.lock();
            if !state.queue.is_empty() {
                break;
            }
            if state.holders.try_add(access) {
                return true;
            }
            drop(state);
            if retries_left > 0 {
                (0..RETRY_PAUSE).for_each(|_| std::hint::spin_loop());
            }
        }
        false
    }

    pub(super) fn release(&self, access: Access) {
        let mut state = self.0.lock();
        state.holders.remove(access);
        Lock::pass_on(state);
    }

    /// Leaves the queue, or frees the lock if it was granted meanwhile.
    pub(super) fn give_up(&self, access: Access, ticket: Ticket) {
        let mut state = self.0.lock();
        let waiter = state.queue.leave(ticket);
        if waiter.is_none() {
            state.holders.remove(access);
        }
        Lock::pass_on(state);
    }

    /// Grants the lock to as many from the head of the queue as can share it.
    fn pass_on(mut state: MutexGuard<'_, State>) {
        let State { holders, queue } = &mut *state;
        if queue.is_empty() {
            return;
        }
        let served = std::iter::from_fn(|| queue.serve_if(|&access| holders.try_add(access)));
        let woken: Vec<Waker> = served.map(|(_, waker)| waker).collect();
        drop(state);
        wake_all(woken);
    }
}
