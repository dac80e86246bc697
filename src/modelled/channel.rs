//! The channel.

use super::Monitor;
use crate::primitives::explorer::Line;
use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

struct State<T> {
    messages: VecDeque<T>,
    capacity: usize,
    senders: usize,
    has_receiver: bool,
}

/// A channel from any number of senders to one receiver, with room for `capacity` messages.
///
/// # Panics
/// If `capacity` is 0.
#[track_caller]
pub fn channel<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    assert!(capacity > 0, "a channel of capacity 0 could take no message; give it at least 1");
    let state = State { messages: VecDeque::new(), capacity, senders: 1, has_receiver: true };
    let monitor = Arc::new(Monitor::new(state));
    (Sender(monitor.clone()), Receiver(monitor))
}

/// The sending end of a [`channel`].
pub struct Sender<T>(Arc<Monitor<State<T>>>);

/// The receiving end of a [`channel`].
pub struct Receiver<T>(Arc<Monitor<State<T>>>);

/// A message that was not sent, because the receiver is gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SendError<T>(pub T);

impl<T> Sender<T> {
    /// Waits for room, and sends `message`.
    ///
    /// # Errors
    /// The receiver has been dropped.
    ///
    /// # Cancel safety
    /// Dropping the future drops the message unsent.
    ///
    /// # Panics
    /// Outside a model.
    #[track_caller]
    pub fn send(&self, message: T) -> impl Future<Output = Result<(), SendError<T>>> {
        let mut message = Some(message);
        self.0.wait("room in a channel", Line::of_caller(), move |state| {
            if !state.has_receiver {
                return message.take().map(|message| Err(SendError(message)));
            }
            let message = message.take_if(|_| state.messages.len() < state.capacity)?;
            state.messages.push_back(message);
            Some(Ok(()))
        })
    }
}

impl<T> Receiver<T> {
    /// Waits for the next message. `None` once every sender is gone and no message is left.
    ///
    /// # Cancel safety
    /// Dropping the future loses nothing.
    ///
    /// # Panics
    /// Outside a model.
    #[track_caller]
    pub fn recv(&mut self) -> impl Future<Output = Option<T>> {
        self.0.wait("a message of a channel", Line::of_caller(), |state| {
            let message = state.messages.pop_front();
            (message.is_some() || state.senders == 0).then_some(message)
        })
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.change(|state| state.senders += 1);
        Sender(self.0.clone())
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.change(|state| state.senders -= 1);
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        // They are dropped outside the lock, since one may hold a sender.
        let mut unread = VecDeque::new();
        self.0.change(|state| (state.has_receiver, unread) = (false, std::mem::take(&mut state.messages)));
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the channel's receiver is gone")
    }
}

impl<T> std::error::Error for SendError<T> {}

opaque_debug!(Sender<T>);
opaque_debug!(Receiver<T>);
opaque_debug!(SendError<T>);
