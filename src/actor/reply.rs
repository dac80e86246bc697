//! The answer to a request. Unlike a promise's value, it moves to its one reader.

use super::observed::HookSlots;
use crate::error::{Error, ErrorKind};
use crate::primitives::explorer::{self, Step};
use crate::raw::observe::{self, Awaited, Event, HookSlot, SyncKind};
use crate::wait::oneshot::Oneshot;
use std::panic::Location;
use std::sync::Arc;
use std::task::{Poll, Waker};

/// The right to answer one [`ask`](crate::Address::ask). It may be kept for later, or passed to another task or
/// actor. Dropping it unsent gives the asker an error, so none waits for ever.
#[must_use = "dropping a reply unsent gives the asker an error"]
pub struct Reply<R> {
    exchange: Arc<Exchange<R>>,
    value: Option<R>,
}

pub(super) struct Answer<R> {
    exchange: Arc<Exchange<R>>,
    asked_at: &'static Location<'static>,
}

struct Exchange<R> {
    /// Gets `None` if the reply is dropped unsent.
    answer: Oneshot<Option<R>>,
    hook_slot: HookSlot,
}

pub(super) fn pair<R>(asked_at: &'static Location<'static>) -> (Reply<R>, Answer<R>) {
    let exchange = Arc::new(Exchange { answer: Oneshot::new(), hook_slot: HookSlot::new() });
    (Reply { exchange: exchange.clone(), value: None }, Answer { exchange, asked_at })
}

impl<R> Reply<R> {
    /// Answers the request. If the asker has given up, `value` is dropped.
    pub fn send(mut self, value: R) {
        self.value = Some(value);
    }
}

impl<R> Drop for Reply<R> {
    /// Every request is settled here, with a value or without.
    fn drop(&mut self) {
        self.exchange.hook_slot.release(SyncKind::Actor);
        self.exchange.answer.send(self.value.take());
    }
}

opaque_debug!(Reply<R>);

impl<R> Answer<R> {
    /// Every asker suspends here.
    pub(super) fn poll(&self, actor: &HookSlots, waker: &Waker) -> Poll<Result<R, Error>> {
        explorer::tell(Step::Await(explorer::Arrival::Value));
        let Poll::Ready(value) = self.exchange.answer.poll(waker) else {
            let key = observe::key_of(&self.exchange.hook_slot);
            let (on, made_at) = (Awaited::Reply(&actor.actor), actor.origin.site());
            observe::notice(|| Event::Wait { key, on, waker, site: self.asked_at, made_at });
            return Poll::Pending;
        };
        self.exchange.hook_slot.acquire(SyncKind::Actor);
        Poll::Ready(value.ok_or_else(|| {
            let message = format!(
                "the request made at {} got no answer: the actor exited, or dropped the reply",
                self.asked_at
            );
            Error::new(ErrorKind::BrokenPromise, message)
        }))
    }
}

impl<R> Drop for Answer<R> {
    #[inline]
    fn drop(&mut self) {
        self.exchange.hook_slot.stop_waiting();
    }
}
