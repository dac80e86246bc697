//! Waiters that are served in the order of their arrival, and may leave at any time.

use std::collections::BTreeMap;
use std::task::Waker;

/// Lives under its owner's lock, so it hands every waker back instead of waking or dropping it.
/// A waiter whose ticket is no longer in the queue has been served.
pub(crate) struct WaitQueue<T> {
    waiters: BTreeMap<Ticket, (T, Waker)>,
    issued: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

impl<T> Default for WaitQueue<T> {
    fn default() -> Self {
        WaitQueue { waiters: BTreeMap::new(), issued: 0 }
    }
}

impl<T> WaitQueue<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub(crate) fn join(&mut self, request: T, waker: Waker) -> Ticket {
        self.issued += 1;
        self.waiters.insert(Ticket(self.issued), (request, waker));
        Ticket(self.issued)
    }

    /// Swaps `waker` with the one under `ticket`. False if that waiter has been served.
    pub(crate) fn renew(&mut self, ticket: Ticket, waker: &mut Waker) -> bool {
        self.waiters.get_mut(&ticket).map(|(_, kept)| std::mem::swap(kept, waker)).is_some()
    }

    /// `None` if the waiter has been served.
    pub(crate) fn leave(&mut self, ticket: Ticket) -> Option<(T, Waker)> {
        self.waiters.remove(&ticket)
    }

    /// Takes the first waiter, if its request can be met.
    pub(crate) fn serve_if(&mut self, can_meet: impl FnOnce(&T) -> bool) -> Option<(T, Waker)> {
        self.waiters.first_entry().filter(|first| can_meet(&first.get().0)).map(|first| first.remove())
    }
}
