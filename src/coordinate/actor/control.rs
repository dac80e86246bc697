//! The receiving side of an actor: what a handler may ask for, and the choice of the next message.

use super::inbox::discard;
use super::observed::{Beacons, Letter};
use super::post::{Mailbox, Post};
use super::{Address, Inbox};
use crate::coordinate::wake_all;
use crate::primitives::MODELLED;
use crate::task::observe::{self, Carrier, Event};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, Waker};

/// A buffer that a burst has grown beyond this many messages is freed when the burst is over.
const KEPT_CAPACITY: usize = 4096;

/// Each visit to the mailboxes takes their memory from a sender on another core. So an actor that gets short
/// batches from such a sender lets the next one grow, for this many spin-loop hints.
const LINGER: usize = if MODELLED || cfg!(miri) { 0 } else { 128 };
const SHORT_BATCH: Range<usize> = 1..256;

/// An [`Actor`](crate::Actor)'s hold on itself. Each request takes effect when the current handler ends.
pub struct Control<M> {
    inbox: Inbox<M>,
    trays: Vec<Tray<M>>,
    pub(super) is_exiting: bool,
    /// Whether a `Pause` may be alive. If not, a message can be taken from a tray without the lock.
    may_be_paused: bool,
    has_paused: bool,
    /// Whether its last visit to the mailboxes left them empty.
    has_drained: bool,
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

impl<M> Control<M> {
    pub(super) fn new(inbox: Inbox<M>) -> Self {
        let tray = |_| Tray { taken: VecDeque::new(), is_enabled: true, is_open: true };
        let trays = (0..inbox.post.mailboxes).map(tray).collect();
        Control {
            inbox,
            trays,
            is_exiting: false,
            may_be_paused: false,
            has_paused: false,
            has_drained: false,
            must_linger: false,
        }
    }

    /// Ends the actor. The messages that are left are dropped, as are any that come later.
    pub fn exit(&mut self) {
        self.is_exiting = true;
    }

    /// Stops delivery until the result is [resumed](Pause::resume) or dropped. The mailboxes keep filling.
    ///
    /// ```
    /// use serrano::{Actor, Control};
    ///
    /// struct Printer;
    ///
    /// impl Actor for Printer {
    ///     type Message = u32;
    ///
    ///     async fn handle(&mut self, page: u32, me: &mut Control<u32>) {
    ///         let pause = me.pause();
    ///         serrano::spawn(async move {
    ///             println!("page {page}"); // in order, and never two at once
    ///             pause.resume();
    ///         });
    ///     }
    /// }
    ///
    /// serrano::run(async |cx| {
    ///     let printer = cx.start(Printer);
    ///     for page in 1..=3 {
    ///         printer.send(page).await;
    ///     }
    /// });
    /// ```
    pub fn pause(&mut self) -> Pause<M> {
        (self.may_be_paused, self.has_paused) = (true, true);
        self.inbox.post.lock().pauses += 1;
        Pause(self.inbox.post.clone())
    }

    /// Stops delivery from one mailbox, which still accepts messages. All are enabled at first.
    ///
    /// # Panics
    /// If the actor has no such mailbox.
    #[track_caller]
    pub fn disable(&mut self, mailbox: usize) {
        self.inbox.post.check(mailbox);
        self.trays[mailbox].is_enabled = false;
    }

    /// Undoes [`disable`](Control::disable).
    ///
    /// # Panics
    /// If the actor has no such mailbox.
    #[track_caller]
    pub fn enable(&mut self, mailbox: usize) {
        self.inbox.post.check(mailbox);
        self.trays[mailbox].is_enabled = true;
    }

    /// The address of the actor's own mailbox 0.
    pub fn address(&self) -> Address<M> {
        self.inbox.address()
    }

    /// Asks the guards, which are user code, before any lock is taken. Gives the next message if it is at hand.
    #[inline(always)]
    pub(super) fn consult(&mut self, guard: impl Fn(usize) -> bool) -> Option<Letter<M>> {
        let first_open = match &mut self.trays[..] {
            [only] => {
                only.is_open = only.is_enabled && guard(0);
                only.is_open.then_some(only)
            }
            several => {
                for (mailbox, tray) in several.iter_mut().enumerate() {
                    tray.is_open = tray.is_enabled && guard(mailbox);
                }
                several.iter_mut().find(|tray| tray.is_open)
            }
        };
        if self.may_be_paused { None } else { first_open?.taken.pop_front() }
    }

    /// Every actor suspends here. `waker` is the same at each call.
    #[inline(always)]
    pub(super) fn poll_message(&mut self, waker: &Waker) -> Poll<Result<Letter<M>, Deserted>> {
        observe::notice(|| Event::SpareWaker(true));
        let may_sleep = std::mem::take(&mut self.has_drained) && !self.may_be_paused;
        if !(may_sleep && self.trays.iter().all(Tray::is_spent) && self.inbox.post.try_fall_asleep())
            && let Poll::Ready(next) = self.visit_mailboxes(waker)
        {
            return Poll::Ready(next);
        }
        self.beacons().note_idleness(waker);
        Poll::Pending
    }

    #[inline(always)]
    fn visit_mailboxes(&mut self, waker: &Waker) -> Poll<Result<Letter<M>, Deserted>> {
        let post = &*self.inbox.post;
        post.waker.get_or_init(|| waker.clone());
        if std::mem::take(&mut self.must_linger) {
            (0..LINGER).for_each(|_| std::hint::spin_loop());
        }
        let mut state = post.lock();
        let is_contended =
            state.interrupter.take().is_some_and(|worker| Some(worker) != crate::worker_index());
        self.may_be_paused = state.pauses > 0;
        if !self.may_be_paused {
            // Otherwise an empty mailbox does not mean that the actor has nothing to do.
            let is_plain = state.mailboxes.len() == 1 && state.addresses > 0;
            let pairs = self.trays.iter_mut().zip(&mut state.mailboxes);
            for (tray, mailbox) in pairs.filter(|(tray, _)| tray.is_open) {
                let Some(letter) = tray.take_from(mailbox) else { continue };
                self.must_linger = is_contended && SHORT_BATCH.contains(&tray.taken.len());
                if is_plain && mailbox.messages.is_empty() && mailbox.senders.is_empty() {
                    self.has_drained = true;
                    post.mark_drained();
                } else if let Some(sender) = mailbox.admit_sender() {
                    drop(state);
                    wake_all([sender]);
                }
                return Poll::Ready(Ok(letter));
            }
            if state.addresses == 0 {
                let mut pairs = self.trays.iter().zip(&state.mailboxes);
                let stuck = pairs.position(|(tray, mailbox)| tray.taken.len() + mailbox.messages.len() > 0);
                return Poll::Ready(Err(Deserted { stuck }));
            }
        }
        post.mark_asleep();
        Poll::Pending
    }

    #[inline(always)]
    pub(super) fn beacons(&self) -> &Beacons {
        &self.inbox.post.beacons
    }

    /// Tells observers, once a message has been taken, that any pause before it is over.
    #[inline(always)]
    pub(super) fn note_resumption(&mut self) {
        if observe::ENABLED && std::mem::take(&mut self.has_paused) {
            self.beacons().resumed.acquire(Carrier::Actor);
        }
    }
}

impl<M> Drop for Control<M> {
    fn drop(&mut self) {
        // First, so that an asker who is told of the exit by a dropped reply also sees it at the address.
        self.inbox.close();
        self.trays.drain(..).for_each(|tray| discard(tray.taken));
    }
}

opaque_debug!(Control<M>);

/// Keeps an actor [paused](Control::pause). Only a pause can resume, and only once:
///
/// ```compile_fail,E0382
/// fn twice(me: &mut serrano::Control<u32>) {
///     let pause = me.pause();
///     pause.resume();
///     pause.resume();
/// }
/// ```
#[must_use = "dropping a pause resumes the actor"]
pub struct Pause<M>(Arc<Post<M>>);

impl<M> Pause<M> {
    /// Lets delivery go on, unless another pause is alive. Dropping it does the same. It works from any thread.
    pub fn resume(self) {}
}

impl<M> Drop for Pause<M> {
    fn drop(&mut self) {
        self.0.beacons.resumed.release(Carrier::Actor);
        let mut state = self.0.lock();
        state.pauses -= 1;
        self.0.rouse(state);
    }
}

opaque_debug!(Pause<M>);
