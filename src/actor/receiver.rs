//! The receiving side of an actor: the choice of its next message.

use super::inbox::{Inbox, discard};
use super::observed::{HookSlots, Letter};
use super::post::{Hatch, Mailbox};
use crate::primitives::CORE_LOOM;
use crate::primitives::explorer::{self, Step};
use crate::raw::observe::{self, Event, SyncKind};
use crate::wait::wake_all;
use std::collections::VecDeque;
use std::iter::once;
use std::ops::Range;
use std::task::{Poll, Waker};

/// A buffer that a burst has grown beyond this many messages is freed when the burst is over.
const KEPT_CAPACITY: usize = 4096;

/// Each visit to the mailboxes takes their memory from a sender on another core. So an actor that gets short
/// batches from such a sender lets the next one grow, for this many spin-loop hints.
const LINGER: usize = if CORE_LOOM || cfg!(miri) { 0 } else { 128 };
const SHORT_BATCH: Range<usize> = 1..256;

pub(super) struct Receiver<M> {
    pub(super) inbox: Inbox<M>,
    /// The tray of mailbox 0, which is all that most actors have.
    first: Tray<M>,
    others: Box<[Tray<M>]>,
    /// Whether a `Pause` may be alive. If not, a message can be taken from a tray without the lock.
    may_be_paused: bool,
    has_paused: bool,
    /// Whether its last visit to the mailboxes left them empty.
    has_drained: bool,
    has_opened_hatch: bool,
    must_linger: bool,
}

/// The actor's own end of a mailbox.
struct Tray<M> {
    /// An unbounded mailbox is emptied into this in one turn at the lock.
    taken: VecDeque<Letter<M>>,
    is_enabled: bool,
    /// Enabled, and its guard held after the last handler.
    is_open: bool,
}

impl<M> Tray<M> {
    fn new() -> Self {
        Tray { taken: VecDeque::new(), is_enabled: true, is_open: true }
    }

    #[inline]
    fn is_spent(&self) -> bool {
        self.taken.is_empty() && self.taken.capacity() <= KEPT_CAPACITY
    }

    /// The mailbox's next message. From an unbounded one, the rest come along.
    #[inline]
    fn take_from(&mut self, mailbox: &mut Mailbox<M>) -> Option<Letter<M>> {
        if !self.taken.is_empty() || mailbox.capacity.is_some() {
            return self.taken.pop_front().or_else(|| mailbox.messages.pop_front());
        }
        let first = mailbox.messages.pop_front();
        if !mailbox.messages.is_empty() {
            std::mem::swap(&mut self.taken, &mut mailbox.messages);
        }
        if self.taken.capacity().max(mailbox.messages.capacity()) > KEPT_CAPACITY
            && self.taken.len() < SHORT_BATCH.end
        {
            self.taken.shrink_to_fit();
            mailbox.messages.shrink_to_fit();
        }
        first
    }
}

/// Why an actor will get no more messages: every address is gone.
pub(super) struct Deserted {
    /// A mailbox that is shut and still has some.
    pub(super) stuck: Option<usize>,
}

impl<M> Receiver<M> {
    pub(super) fn new(inbox: Inbox<M>) -> Self {
        Receiver {
            first: Tray::new(),
            others: (1..inbox.post.mailboxes).map(|_| Tray::new()).collect(),
            inbox,
            may_be_paused: false,
            has_paused: false,
            has_drained: false,
            has_opened_hatch: false,
            must_linger: false,
        }
    }

    /// Whether a sender could tell when the actor looked: by which mailbox it served, or by finding one full.
    fn timing_shows(&self) -> bool {
        let mailboxes = &self.inbox.post.lock().mailboxes;
        mailboxes.len() > 1 || mailboxes.iter().any(|mailbox| mailbox.capacity.is_some())
    }

    pub(super) fn pause(&mut self) {
        (self.may_be_paused, self.has_paused) = (true, true);
        self.inbox.post.lock().pauses += 1;
    }

    #[track_caller]
    pub(super) fn set_enabled(&mut self, mailbox: usize, is_enabled: bool) {
        self.inbox.post.check(mailbox);
        mailbox.checked_sub(1).map_or(&mut self.first, |other| &mut self.others[other]).is_enabled =
            is_enabled;
    }

    /// Asks the guards, which are user code, before any lock is taken. Gives the next message if it is at hand.
    #[inline(always)]
    pub(super) fn consult(&mut self, guard: impl Fn(usize) -> bool) -> Option<Letter<M>> {
        self.first.is_open = self.first.is_enabled && guard(0);
        for (tray, mailbox) in self.others.iter_mut().zip(1..) {
            tray.is_open = tray.is_enabled && guard(mailbox);
        }
        if self.may_be_paused {
            None
        } else if self.first.is_open {
            self.first.taken.pop_front()
        } else {
            self.others.iter_mut().find(|tray| tray.is_open)?.taken.pop_front()
        }
    }

    /// Every actor suspends here. `waker` is the same at each call.
    #[inline(always)]
    pub(super) fn poll_message(&mut self, waker: &Waker) -> Poll<Result<Letter<M>, Deserted>> {
        observe::notice(|| Event::SpareWaker(true));
        if explorer::is_exploring() && self.timing_shows() {
            explorer::tell(Step::Contend);
        }
        let may_sleep = std::mem::take(&mut self.has_drained) && !self.may_be_paused;
        if !(may_sleep && self.first.is_spent() && self.inbox.post.try_fall_asleep()) {
            if let Some(letter) = self.take_from_hatch() {
                return Poll::Ready(Ok(letter));
            }
            if let Poll::Ready(next) = self.visit_mailboxes(waker) {
                return Poll::Ready(next);
            }
        }
        self.hook_slots().note_idleness(waker);
        Poll::Pending
    }

    /// The one message that has come since the last visit, if nothing else has changed.
    #[inline(always)]
    fn take_from_hatch(&mut self) -> Option<Letter<M>> {
        if !self.has_opened_hatch || self.may_be_paused || !self.first.is_open {
            return None;
        }
        let mut state = self.inbox.post.lock();
        let is_reachable = state.addresses > 0;
        let Hatch::Open(slot) = &mut state.hatch else { return None };
        let letter = slot.take_if(|_| is_reachable)?;
        state.interrupter = None;
        self.has_drained = true;
        self.inbox.post.mark_drained();
        Some(letter)
    }

    #[inline(never)]
    fn visit_mailboxes(&mut self, waker: &Waker) -> Poll<Result<Letter<M>, Deserted>> {
        let post = &*self.inbox.post;
        post.waker.get_or_init(|| waker.clone());
        if std::mem::take(&mut self.must_linger) {
            (0..LINGER).for_each(|_| std::hint::spin_loop());
        }
        let mut state = post.lock();
        state.shut_hatch();
        self.has_opened_hatch = false;
        let is_contended =
            state.interrupter.take().is_some_and(|worker| Some(worker) != crate::raw::worker_index());
        self.may_be_paused = state.pauses > 0;
        if !self.may_be_paused {
            // Otherwise an empty mailbox does not mean that the actor has nothing to do.
            let is_plain = state.mailboxes.len() == 1 && state.addresses > 0;
            let pairs = once(&mut self.first).chain(&mut self.others).zip(&mut state.mailboxes);
            for (tray, mailbox) in pairs.filter(|(tray, _)| tray.is_open) {
                let Some(letter) = tray.take_from(mailbox) else { continue };
                self.must_linger = is_contended && SHORT_BATCH.contains(&tray.taken.len());
                if is_plain && mailbox.messages.is_empty() && mailbox.senders.is_empty() {
                    self.has_drained = true;
                    post.mark_drained();
                    if mailbox.capacity.is_none() && tray.is_spent() {
                        (state.hatch, self.has_opened_hatch) = (Hatch::Open(None), true);
                    }
                } else if let Some(sender) = mailbox.admit_sender() {
                    drop(state);
                    wake_all([sender]);
                }
                return Poll::Ready(Ok(letter));
            }
            if state.addresses == 0 {
                let mut pairs = once(&self.first).chain(&self.others).zip(&state.mailboxes);
                let stuck = pairs.position(|(tray, mailbox)| tray.taken.len() + mailbox.messages.len() > 0);
                return Poll::Ready(Err(Deserted { stuck }));
            }
        }
        post.mark_asleep();
        Poll::Pending
    }

    #[inline(always)]
    pub(super) fn hook_slots(&self) -> &HookSlots {
        &self.inbox.post.hook_slots
    }

    /// Tells observers, once a message has been taken, that any pause before it is over.
    #[inline(always)]
    pub(super) fn note_resumption(&mut self) {
        if observe::ENABLED && std::mem::take(&mut self.has_paused) {
            self.hook_slots().resumed.acquire(SyncKind::Actor);
        }
    }
}

impl<M> Drop for Receiver<M> {
    fn drop(&mut self) {
        // First, so that an asker who is told of the exit by a dropped reply also sees it at the address.
        self.inbox.close();
        once(&mut self.first).chain(&mut self.others).for_each(|tray| discard(tray.taken.drain(..)));
    }
}
