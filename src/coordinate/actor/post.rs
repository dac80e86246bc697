//! What an actor shares with its addresses: the mailboxes, and the flag that says it is asleep.
//!
//! The actor finds nothing to do and sets the flag in one turn at the lock. Whoever gives it something to do
//! clears the flag in the same turn, and wakes it afterwards. A sender that finds a mailbox full leaves its
//! message in the line, and the actor moves it up, so a sender that is slow to return delays no other.
//!
//! Models: `loom-tests/tests/coordinate/mailbox.rs`.

use super::observed::{Beacons, Letter};
use crate::coordinate::line::Line;
use crate::primitives::{Mutex, MutexGuard};
use crate::task::contain;
use std::collections::VecDeque;
use std::sync::OnceLock;
use std::task::Waker;

pub(super) struct Post<M> {
    state: Mutex<State<M>>,
    /// That of the actor's task, which never changes. Set before the actor first sleeps.
    pub(super) waker: OnceLock<Waker>,
    pub(super) mailboxes: usize,
    pub(super) beacons: Beacons,
}

pub(super) struct State<M> {
    /// Empty once the actor has exited.
    pub(super) mailboxes: Vec<Mailbox<M>>,
    pub(super) is_asleep: bool,
    pub(super) addresses: usize,
    pub(super) pauses: usize,
}

pub(super) struct Mailbox<M> {
    pub(super) messages: VecDeque<Letter<M>>,
    pub(super) capacity: Option<usize>,
    /// Empty unless `messages` is full.
    pub(super) senders: Line<Letter<M>>,
}

impl<M> Post<M> {
    pub(super) fn new(capacities: Vec<Option<usize>>) -> Self {
        let mailbox = |capacity| Mailbox { messages: VecDeque::new(), capacity, senders: Line::default() };
        let mailboxes: Vec<Mailbox<M>> = capacities.into_iter().map(mailbox).collect();
        Post {
            mailboxes: mailboxes.len(),
            state: Mutex::new(State { mailboxes, is_asleep: false, addresses: 0, pauses: 0 }),
            waker: OnceLock::new(),
            beacons: Beacons::default(),
        }
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, State<M>> {
        self.state.lock()
    }

    /// Ends a change that the actor must hear of.
    #[inline]
    pub(super) fn rouse(&self, mut state: MutexGuard<'_, State<M>>) {
        let was_asleep = std::mem::take(&mut state.is_asleep);
        drop(state);
        if was_asleep && let Some(waker) = self.waker.get() {
            contain(|| waker.wake_by_ref());
        }
    }

    /// Delivers `message`, or drops it if the actor has exited. A full mailbox gives it back, with the lock.
    #[inline]
    pub(super) fn deliver(
        &self,
        mailbox: usize,
        message: Letter<M>,
    ) -> Result<(), (Letter<M>, MutexGuard<'_, State<M>>)> {
        let mut state = self.lock();
        match state.mailboxes.get_mut(mailbox) {
            Some(full) if full.capacity == Some(full.messages.len()) => return Err((message, state)),
            Some(mailbox) => mailbox.messages.push_back(message),
            None => {
                drop(state);
                return Ok(());
            }
        }
        self.rouse(state);
        Ok(())
    }

    #[track_caller]
    pub(super) fn check(&self, mailbox: usize) {
        assert!(
            mailbox < self.mailboxes,
            "there is no mailbox {mailbox}: the actor has {}, numbered from 0; ask for more with `Inbox::selector`",
            self.mailboxes
        );
    }
}
