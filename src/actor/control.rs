//! What a handler may ask of its own actor.

use super::post::Post;
use super::receiver::Receiver;
use super::{Address, Inbox};
use crate::raw::observe::SyncKind;
use std::sync::Arc;

/// An [`Actor`](crate::Actor)'s hold on itself. Each request takes effect when the current handler ends.
pub struct Control<M> {
    pub(super) receiver: Receiver<M>,
    pub(super) is_exiting: bool,
}

impl<M> Control<M> {
    pub(super) fn new(inbox: Inbox<M>) -> Self {
        Control { receiver: Receiver::new(inbox), is_exiting: false }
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
        self.receiver.pause();
        Pause(self.receiver.inbox.post.clone())
    }

    /// Stops delivery from one mailbox, which still accepts messages. All are enabled at first.
    ///
    /// # Panics
    /// If the actor has no such mailbox.
    #[track_caller]
    pub fn disable(&mut self, mailbox: usize) {
        self.receiver.set_enabled(mailbox, false);
    }

    /// Undoes [`disable`](Control::disable).
    ///
    /// # Panics
    /// If the actor has no such mailbox.
    #[track_caller]
    pub fn enable(&mut self, mailbox: usize) {
        self.receiver.set_enabled(mailbox, true);
    }

    /// The address of the actor's own mailbox 0.
    pub fn address(&self) -> Address<M> {
        self.receiver.inbox.address()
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
        self.0.hook_slots.resumed.release(SyncKind::Actor);
        let mut state = self.0.lock();
        state.pauses -= 1;
        self.0.rouse(state);
    }
}

opaque_debug!(Pause<M>);
