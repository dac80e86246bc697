//! The sending side of an actor.

use super::observed::Letter;
use super::post::Post;
use super::reply::{self, Reply};
use crate::error::Error;
use crate::primitives::explorer::{self, Step};
use crate::raw::checkpoint;
use crate::raw::observe::{self, Awaited, Event};
use crate::wait::heed_cancellation;
use crate::wait::queue::Ticket;
use std::fmt;
use std::future::poll_fn;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

/// Sends messages to one mailbox of an [`Actor`](crate::Actor). It can be cloned, and used from any task,
/// executor or thread.
///
/// A mailbox keeps each sender's messages in order. Messages that come before the actor starts wait for it, and
/// those that come after it exits are dropped.
pub struct Address<M> {
    post: Arc<Post<M>>,
    mailbox: usize,
}

impl<M> Address<M> {
    pub(super) fn new(post: &Arc<Post<M>>, mailbox: usize) -> Self {
        post.lock().addresses += 1;
        Address { post: post.clone(), mailbox }
    }

    /// Puts `message` in the mailbox. It waits only while a bounded mailbox is full, and such senders are served in
    /// order.
    ///
    /// # Cancel safety
    /// If it is dropped while it waits, the message is either delivered whole or dropped.
    ///
    /// # Panics
    /// Never.
    #[inline]
    pub fn send(&self, message: M) -> impl Future<Output = ()> {
        Sending { to: self, message: Some(message), ticket: None }
    }

    /// Like [`send`](Address::send), for code that cannot suspend.
    ///
    /// ```
    /// let inbox = serrano::Inbox::bounded(1);
    /// assert_eq!(inbox.address().try_send('a'), Ok(()));
    /// assert_eq!(inbox.address().try_send('b'), Err('b'));
    /// ```
    ///
    /// # Errors
    /// Gives the message back if a bounded mailbox is full.
    #[inline(always)]
    pub fn try_send(&self, message: M) -> Result<(), M> {
        self.deliver(message).map(drop)
    }

    /// False if the actor has exited.
    #[inline(always)]
    fn deliver(&self, message: M) -> Result<bool, M> {
        self.post
            .deliver(self.mailbox, Letter::new(message, self.mailbox))
            .map_err(|(letter, _)| letter.message)
    }

    /// Sends the message that `request` makes of a [`Reply`], and waits for the answer.
    /// [`Actor`](crate::Actor) has an example.
    ///
    /// An actor handles one message at a time, so a handler that asks its own actor, directly or through
    /// others, waits for ever.
    ///
    /// # Errors
    /// [`BrokenPromise`](crate::ErrorKind::BrokenPromise) if the reply is dropped unsent, as it is when the actor
    /// exits first.
    ///
    /// # Cancel safety
    /// A request that was delivered is still handled, and its answer is dropped.
    ///
    /// # Panics
    /// Only if `request` does. A panic in the handler goes to the actor's finish.
    #[track_caller]
    pub fn ask<R>(&self, request: impl FnOnce(Reply<R>) -> M) -> impl Future<Output = Result<R, Error>> {
        let site = Location::caller();
        async move {
            let (reply, answer) = reply::pair(site);
            self.send(request(reply)).await;
            poll_fn(|cx| answer.poll(&self.post.hook_slots, cx.waker())).await
        }
    }

    /// The address of another mailbox of the same [selector](crate::Inbox::selector).
    ///
    /// # Panics
    /// If the actor has no such mailbox.
    #[track_caller]
    #[must_use]
    pub fn mailbox(&self, mailbox: usize) -> Address<M> {
        self.post.check(mailbox);
        Address::new(&self.post, mailbox)
    }

    /// Whether the actor has exited, so that a message would be dropped.
    pub fn has_exited(&self) -> bool {
        explorer::tell(Step::Contend);
        self.post.lock().mailboxes.is_empty()
    }
}

impl<M> Clone for Address<M> {
    fn clone(&self) -> Self {
        Address::new(&self.post, self.mailbox)
    }
}

impl<M> Drop for Address<M> {
    fn drop(&mut self) {
        let mut state = self.post.lock();
        state.addresses -= 1;
        if state.addresses == 0 {
            self.post.rouse(state);
        }
    }
}

impl<M> fmt::Debug for Address<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Address").field("mailbox", &self.mailbox).finish_non_exhaustive()
    }
}

/// A message on its way: first in `message`, and then perhaps in the mailbox's line under `ticket`.
struct Sending<'a, M> {
    to: &'a Address<M>,
    message: Option<M>,
    ticket: Option<Ticket>,
}

/// The message is only ever moved, never pinned.
impl<M> Unpin for Sending<'_, M> {}

impl<M> Future for Sending<'_, M> {
    type Output = ();

    #[inline(always)]
    #[cfg_attr(feature = "analysis", track_caller)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        if self.message.is_some() {
            ready!(checkpoint(cx.waker()));
        }
        let refused = match self.message.take().map(|message| self.to.deliver(message)) {
            Some(Ok(true)) => return Poll::Ready(()),
            Some(Ok(false)) => return heed_cancellation(cx.waker()),
            Some(Err(message)) => Some(message),
            None => None,
        };
        self.poll_room(refused, cx.waker())
    }
}

impl<M> Sending<'_, M> {
    /// Every sender suspends here.
    #[inline(never)]
    #[cfg_attr(feature = "analysis", track_caller)]
    fn poll_room(&mut self, refused: Option<M>, waker: &Waker) -> Poll<()> {
        let Address { post, mailbox } = self.to;
        let mut kept = waker.clone();
        self.ticket = match refused {
            Some(message) => (post.deliver(*mailbox, Letter::new(message, *mailbox)).err())
                .map(|(message, mut state)| state.mailboxes[*mailbox].senders.join(message, kept)),
            None => self.ticket.filter(|&ticket| {
                post.lock()
                    .mailboxes
                    .get_mut(*mailbox)
                    .is_some_and(|full| full.senders.renew(ticket, &mut kept))
            }),
        };
        let (key, site, made_at) = (observe::key_of(self), Location::caller(), post.hook_slots.origin.site());
        observe::notice(|| match self.ticket {
            Some(_) => Event::Wait { key, on: Awaited::Room(&post.hook_slots.actor), waker, site, made_at },
            None => Event::StopWaiting { key },
        });
        if self.ticket.is_some() { Poll::Pending } else { Poll::Ready(()) }
    }

    #[cold]
    fn give_up(&self, ticket: Ticket) {
        observe::notice(|| Event::StopWaiting { key: observe::key_of(self) });
        let mut state = self.to.post.lock();
        let _unsent = state.mailboxes.get_mut(self.to.mailbox).and_then(|full| full.senders.leave(ticket));
        drop(state);
    }
}

impl<M> Drop for Sending<'_, M> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.give_up(ticket);
        }
    }
}
