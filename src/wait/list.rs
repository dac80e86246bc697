//! The wakers of everybody who waits for one event that happens once.

use crate::primitives::Mutex;
use crate::raw::contain;
use slab::Slab;
use std::sync::Arc;
use std::task::{Wake, Waker};

/// No waker is cloned, woken or dropped under the lock.
#[derive(Default)]
pub(crate) struct Waiters(Mutex<List>);

#[derive(Default)]
struct List {
    /// The first waiter has a slot of its own, since most events have only one.
    first: Option<Waker>,
    others: Option<Box<Slab<Waker>>>,
    released: bool,
}

/// Where a waiter's waker is.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Ticket(usize);

impl Ticket {
    const NONE: Ticket = Ticket(0);
    const FIRST: Ticket = Ticket(1);

    fn other(key: usize) -> Ticket {
        Ticket(key + 2)
    }

    fn key(self) -> usize {
        self.0 - 2
    }
}

impl Waiters {
    /// Keeps `waker` under `ticket`. False if the event has already happened.
    pub(crate) fn enlist(&self, ticket: &mut Ticket, waker: &Waker) -> bool {
        let waker = waker.clone();
        let mut list = self.0.lock();
        let _spare = if list.released {
            Some(waker)
        } else if *ticket == Ticket::FIRST || *ticket == Ticket::NONE && list.first.is_none() {
            *ticket = Ticket::FIRST;
            list.first.replace(waker)
        } else {
            let others = list.others.get_or_insert_default();
            if *ticket == Ticket::NONE {
                *ticket = Ticket::other(others.insert(waker));
                None
            } else {
                Some(std::mem::replace(&mut others[ticket.key()], waker))
            }
        };
        let enlisted = !list.released;
        drop(list);
        enlisted
    }

    /// Forgets a waiter that has given up.
    pub(crate) fn withdraw(&self, ticket: Ticket) {
        if ticket != Ticket::NONE {
            let mut list = self.0.lock();
            let _waker = if ticket == Ticket::FIRST {
                list.first.take()
            } else {
                list.others.as_mut().and_then(|others| others.try_remove(ticket.key()))
            };
            drop(list);
        }
    }

    /// Wakes everybody. A waker that panics costs no other its wake.
    pub(crate) fn release(&self) {
        let list = std::mem::replace(&mut *self.0.lock(), List { released: true, ..List::default() });
        let wake = |waker: Waker| contain(|| waker.wake());
        list.first.into_iter().for_each(wake);
        list.others.into_iter().for_each(|others| others.into_iter().for_each(|(_, waker)| wake(waker)));
    }
}

impl Wake for Waiters {
    fn wake(self: Arc<Self>) {
        self.release();
    }
}
