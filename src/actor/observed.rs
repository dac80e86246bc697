//! What observers are told of an actor. Each handler is a logical task, which follows the sending of its message
//! and holds the actor's lock.

use crate::raw::Start;
use crate::raw::observe::{self, Awaited, Event, HookSlot, Logical, Origin, SLOTS, Site, SyncKind};
use std::panic::Location;
use std::task::Waker;

/// A message on its way.
pub(super) struct Letter<M> {
    pub(super) message: M,
    pub(super) stamp: Stamp,
}

/// If the sender was observed: its send, and the mailbox.
pub(super) struct Stamp([Option<Box<(HookSlot, usize)>>; SLOTS]);

impl<M> Letter<M> {
    #[inline(always)]
    pub(super) fn new(message: M, mailbox: usize) -> Self {
        #[cold]
        fn note_send(mailbox: usize) -> Box<(HookSlot, usize)> {
            let stamp = Box::new((HookSlot::new(), mailbox));
            stamp.0.release(SyncKind::Actor);
            stamp
        }
        Letter {
            message,
            stamp: Stamp(std::array::from_fn(|_| Logical::is_wanted().then(|| note_send(mailbox)))),
        }
    }
}

#[derive(Default)]
pub(super) struct HookSlots {
    /// The actor's lock, and whatever its task owes to others.
    pub(super) actor: HookSlot,
    /// The ends of its handlers, which come before its exit.
    pub(super) handled: HookSlot,
    pub(super) resumed: HookSlot,
    /// Where the inbox was made.
    pub(super) origin: Origin,
}

impl HookSlots {
    #[track_caller]
    pub(super) fn new() -> HookSlots {
        HookSlots { origin: Origin::of_caller(), ..HookSlots::default() }
    }

    /// For the actor's task, before anything else.
    #[inline(always)]
    pub(super) fn note_start(&self) {
        observe::notice(|| Event::Claim { hook_slot: &self.actor, party: 0, is_owed: true });
    }

    #[inline(always)]
    pub(super) fn note_idleness(&self, waker: &Waker) {
        let (key, made_at) = (observe::key_of(&self.actor), self.origin.site());
        observe::notice(|| Event::Wait { key, on: Awaited::Mail, waker, site: Location::caller(), made_at });
    }

    #[inline(always)]
    pub(super) fn note_exit(&self) {
        observe::notice(|| Event::SpareWaker(false));
        self.handled.acquire(SyncKind::Actor);
    }

    #[inline(always)]
    pub(super) fn begin_handler(&self, stamp: Stamp, started_at: Site) -> Logical {
        let handler = Logical::start(Start::Handler, started_at);
        if handler.exists() {
            handler.around(|| self.note_delivery(stamp.0.first().and_then(Option::as_deref)));
        }
        handler
    }

    #[cold]
    fn note_delivery(&self, stamp: Option<&(HookSlot, usize)>) {
        let unstamped = (HookSlot::new(), 0);
        let (letter, mailbox) = stamp.unwrap_or(&unstamped);
        self.actor.stop_waiting();
        letter.acquire(SyncKind::Actor);
        observe::notice(|| Event::Lock {
            lock: &self.actor,
            exclusive: true,
            sync_kind: SyncKind::Actor,
            section: None,
        });
        observe::notice(|| Event::Deliver { letter, actor: &self.actor, mailbox: *mailbox });
    }

    #[inline(always)]
    pub(super) fn end_handler(&self, handler: Logical) {
        if handler.exists() {
            handler.around(|| {
                observe::notice(|| Event::Unlock { lock: &self.actor, exclusive: true });
                self.handled.release(SyncKind::Actor);
            });
        }
    }
}
