//! What an actor shares with its addresses: the mailboxes, and a flag that says whether there is news in them.
//!
//! Under the lock, the actor marks the flag `ASLEEP` if it finds nothing to do, and `DRAINED` if it takes all that
//! there is. From `DRAINED` it can later fall asleep without the lock. Whoever gives it something to do marks
//! `NEWS` under the lock, and wakes it afterwards if it was asleep.
//!
//! A sender that finds a mailbox full leaves its message in the queue, and the actor moves it up, so a sender that
//! is slow to return delays no other.
//!
//! A lone message for an actor that has run out of them goes through the *hatch*, which lies beside the lock. So a
//! chain of actors that wake each other touches no queue.
//!
//! Models: `loom-tests/tests/models/mailboxes.rs`.

use super::observed::{HookSlots, Letter};
use crate::primitives::atomic::{AtomicU8, Ordering::Relaxed};
use crate::primitives::{Mutex, MutexGuard};
use crate::raw::contain;
use crate::wait::queue::WaitQueue;
use std::collections::VecDeque;
use std::sync::OnceLock;
use std::task::Waker;

const NEWS: u8 = 0;
const DRAINED: u8 = 1;
const ASLEEP: u8 = 2;

pub(super) struct Post<M> {
    state: Mutex<State<M>>,
    /// It carries no data: the actor reads any news under the lock.
    flag: AtomicU8,
    /// That of the actor's task, which never changes. Set before the actor first sleeps.
    pub(super) waker: OnceLock<Waker>,
    pub(super) mailboxes: usize,
    pub(super) hook_slots: HookSlots,
}

pub(super) struct State<M> {
    /// Empty once the actor has exited.
    pub(super) mailboxes: Vec<Mailbox<M>>,
    pub(super) hatch: Hatch<M>,
    /// The worker that brought news while the actor was busy with what it had drained.
    pub(super) interrupter: Option<usize>,
    pub(super) addresses: usize,
    pub(super) pauses: usize,
}

pub(super) enum Hatch<M> {
    /// The actor has one mailbox, with no bound, which holds nothing but this.
    Open(Option<Letter<M>>),
    Shut,
}

impl<M> State<M> {
    /// Comes before any use of a mailbox's queue.
    #[inline(always)]
    pub(super) fn shut_hatch(&mut self) {
        if matches!(self.hatch, Hatch::Open(_))
            && let Hatch::Open(Some(letter)) = std::mem::replace(&mut self.hatch, Hatch::Shut)
        {
            self.mailboxes[0].messages.push_back(letter);
        }
    }
}

pub(super) struct Mailbox<M> {
    pub(super) messages: VecDeque<Letter<M>>,
    pub(super) capacity: Option<usize>,
    /// Empty unless `messages` is full.
    pub(super) senders: WaitQueue<Letter<M>>,
}

impl<M> Mailbox<M> {
    /// Moves the first waiting message into the place that has just been freed, and gives its sender's waker.
    pub(super) fn admit_sender(&mut self) -> Option<Waker> {
        let (letter, sender) = self.senders.serve_if(|_| true)?;
        self.messages.push_back(letter);
        Some(sender)
    }
}

impl<M> Post<M> {
    #[track_caller]
    pub(super) fn new(capacities: Vec<Option<usize>>) -> Self {
        let mailbox =
            |capacity| Mailbox { messages: VecDeque::new(), capacity, senders: WaitQueue::default() };
        let mailboxes: Vec<Mailbox<M>> = capacities.into_iter().map(mailbox).collect();
        Post {
            mailboxes: mailboxes.len(),
            state: Mutex::new(State {
                mailboxes,
                hatch: Hatch::Shut,
                interrupter: None,
                addresses: 0,
                pauses: 0,
            }),
            flag: AtomicU8::new(NEWS),
            waker: OnceLock::new(),
            hook_slots: HookSlots::new(),
        }
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, State<M>> {
        self.state.lock()
    }

    /// Ends a change that the actor must hear of.
    #[inline(always)]
    pub(super) fn rouse(&self, mut state: MutexGuard<'_, State<M>>) {
        let was_asleep = match self.flag.load(Relaxed) {
            NEWS => false,
            ASLEEP => {
                self.flag.store(NEWS, Relaxed);
                true
            }
            // Only from here can the actor change the flag without the lock.
            _drained => {
                state.interrupter = crate::raw::worker_index();
                self.flag.swap(NEWS, Relaxed) == ASLEEP
            }
        };
        drop(state);
        if was_asleep && let Some(waker) = self.waker.get() {
            contain(|| waker.wake_by_ref());
        }
    }

    /// For the actor, under the lock.
    #[inline]
    pub(super) fn mark_drained(&self) {
        self.flag.store(DRAINED, Relaxed);
    }

    /// For the actor, under the lock.
    #[inline]
    pub(super) fn mark_asleep(&self) {
        self.flag.store(ASLEEP, Relaxed);
    }

    /// For the actor, with no lock. False unless it drained the mailboxes and there has been no news since.
    #[inline]
    pub(super) fn try_fall_asleep(&self) -> bool {
        self.flag.compare_exchange(DRAINED, ASLEEP, Relaxed, Relaxed).is_ok()
    }

    /// Delivers `message`, or drops it and gives false if the actor has exited. A full mailbox gives it back,
    /// with the lock.
    #[inline(always)]
    pub(super) fn deliver(
        &self,
        mailbox: usize,
        message: Letter<M>,
    ) -> Result<bool, (Letter<M>, MutexGuard<'_, State<M>>)> {
        let mut state = self.lock();
        if let Hatch::Open(slot @ None) = &mut state.hatch {
            *slot = Some(message);
            self.rouse(state);
            return Ok(true);
        }
        state.shut_hatch();
        match state.mailboxes.get_mut(mailbox) {
            Some(full) if full.capacity == Some(full.messages.len()) => return Err((message, state)),
            Some(mailbox) => mailbox.messages.push_back(message),
            None => {
                drop(state);
                return Ok(false);
            }
        }
        self.rouse(state);
        Ok(true)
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
