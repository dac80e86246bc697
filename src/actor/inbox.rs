//! An actor's mailboxes, from before it starts until it exits.

use super::Address;
use super::post::Post;
use crate::primitives::explorer::{self, Step};
use crate::raw::contain;
use crate::wait::wake_all;
use std::sync::Arc;

/// The mailboxes of an actor that has not started yet, for [`Cx::start_with`](crate::Cx::start_with).
///
/// Make one to bound a mailbox, to have several, or to know an address before the actor exists, as actors that
/// send to each other must. Dropping it counts as the actor's exit. An inbox starts once:
///
/// ```compile_fail,E0382
/// fn twice<A: serrano::Actor + 'static>(first: A, second: A) {
///     let inbox = serrano::Inbox::new();
///     serrano::start_with(inbox, first);
///     serrano::start_with(inbox, second);
/// }
/// ```
#[doc(alias = "mailbox")]
#[must_use = "an inbox's messages are handled only once it is given to `start_with`"]
pub struct Inbox<M> {
    pub(super) post: Arc<Post<M>>,
}

impl<M> Inbox<M> {
    /// One mailbox with no bound.
    #[track_caller]
    pub fn new() -> Self {
        Inbox::selector([None])
    }

    /// One mailbox that holds up to `capacity` messages, besides the one being handled.
    ///
    /// # Panics
    /// If `capacity` is 0.
    #[track_caller]
    pub fn bounded(capacity: usize) -> Self {
        Inbox::selector([Some(capacity)])
    }

    /// Several mailboxes, numbered from 0, each with its capacity or `None` for no bound.
    ///
    /// The next message comes from the lowest-numbered mailbox that has one, is
    /// [enabled](crate::Control::disable) and whose [guard](crate::Actor::guard) holds. The others keep filling.
    ///
    /// ```
    /// use serrano::{Actor, Control, Inbox, Reply};
    ///
    /// enum Request {
    ///     Put(u32),
    ///     Take(Reply<u32>),
    /// }
    /// const PUTS: usize = 0;
    /// const TAKES: usize = 1;
    ///
    /// struct Slot(Option<u32>);
    ///
    /// impl Actor for Slot {
    ///     type Message = Request;
    ///
    ///     fn guard(&self, mailbox: usize) -> bool {
    ///         mailbox == if self.0.is_some() { TAKES } else { PUTS }
    ///     }
    ///
    ///     async fn handle(&mut self, request: Request, _: &mut Control<Request>) {
    ///         match request {
    ///             Request::Put(value) => self.0 = Some(value),
    ///             Request::Take(reply) => reply.send(self.0.take().unwrap()),
    ///         }
    ///     }
    /// }
    ///
    /// serrano::run(async |cx| {
    ///     let slot = cx.start_with(Inbox::selector([Some(8), None]), Slot(None));
    ///     let (puts, takes) = (slot.mailbox(PUTS), slot.mailbox(TAKES));
    ///     puts.send(Request::Put(1)).await;
    ///     puts.send(Request::Put(2)).await;
    ///     assert_eq!(takes.ask(Request::Take).await?, 1);
    ///     assert_eq!(takes.ask(Request::Take).await?, 2);
    ///     Ok::<(), serrano::Error>(())
    /// })?;
    /// # Ok::<(), serrano::Error>(())
    /// ```
    ///
    /// # Panics
    /// If there is no mailbox, or a capacity is 0.
    #[track_caller]
    pub fn selector(capacities: impl IntoIterator<Item = Option<usize>>) -> Self {
        let capacities: Vec<Option<usize>> = capacities.into_iter().collect();
        assert!(!capacities.is_empty(), "a selector needs at least one mailbox; give a capacity for each");
        assert!(
            !capacities.contains(&Some(0)),
            "a mailbox's capacity must be at least 1, or no message could ever be delivered"
        );
        Inbox { post: Arc::new(Post::new(capacities)) }
    }

    /// The address of mailbox 0.
    pub fn address(&self) -> Address<M> {
        Address::new(&self.post, 0)
    }

    /// Drops every message, and lets the senders that wait go on.
    pub(super) fn close(&self) {
        explorer::tell(Step::Contend);
        let mut state = self.post.lock();
        state.shut_hatch();
        let mailboxes = std::mem::take(&mut state.mailboxes);
        drop(state);
        for mut mailbox in mailboxes {
            discard(mailbox.messages);
            while let Some((message, sender)) = mailbox.senders.serve_if(|_| true) {
                discard([message]);
                wake_all([sender]);
            }
        }
    }
}

/// A message whose destructor panics keeps no other from being dropped, and no sender from being woken.
pub(super) fn discard<M>(messages: impl IntoIterator<Item = M>) {
    messages.into_iter().for_each(|message| contain(|| drop(message)));
}

impl<M> Default for Inbox<M> {
    #[track_caller]
    fn default() -> Self {
        Inbox::new()
    }
}

impl<M> Drop for Inbox<M> {
    fn drop(&mut self) {
        self.close();
    }
}

opaque_debug!(Inbox<M>);
