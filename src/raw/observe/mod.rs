//! What an observing hook hears beyond the life of its task: finishes, orderings, locks and waits.
//!
//! The constructs that order or block tasks each keep a `HookSlot`, and report an `Event` with `notice`. Loops mark
//! their iterations as `Logical` tasks. `analysis` and `model` listen, through a `Hook` that a pool's `Observer`
//! gives each job. All of that is safe code, open to the whole crate.
//!
//! Unless [`ENABLED`], every type here has no size and every call is empty. Otherwise a call costs a null check
//! while the running task has no hook set.
#![allow(dead_code, reason = "which parts are used depends on the features")]

mod construct;
mod finish;
mod introduction;
mod latecomer;
mod logical;
mod origin;
mod slot;

pub(crate) use construct::{Attributed, Construct, Manner};
pub(super) use finish::FinishWatch;
pub(super) use introduction::Introduction;
pub(crate) use introduction::Name;
pub(crate) use latecomer::Latecomer;
pub(crate) use logical::{Logical, Within};
pub(crate) use origin::Origin;
pub(crate) use slot::HookSlot;

#[allow(unused_imports, reason = "only some features use them")]
pub(crate) use crate::raw::task::{is_a_tasks_own, wakers_if_suspended};

use crate::raw::Scheduler;
use crate::raw::hooks::{Hook, HookSet, Start, Switch};
use crate::raw::worker::Current;
use std::panic::Location;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Instant;

/// Whether any feature that observes tasks is on.
pub(crate) const ENABLED: bool = cfg!(feature = "analysis") || crate::primitives::explorer::AVAILABLE;

/// The length of an array that holds one value if `ENABLED`, and takes no room otherwise.
pub(crate) const SLOTS: usize = ENABLED as usize;

pub(crate) type Site = &'static Location<'static>;

/// Something that the running task does. Its hooks hear of it through [`Hook::notice`], under no lock of ours.
#[derive(Clone, Copy)]
pub(crate) enum Event<'a> {
    /// The task calls a logical child, to which all that follows belongs until the matching `Return`.
    Call {
        how: Start,
        site: Site,
    },
    /// That child was a run of this many iterations, which only a hook that [takes runs](Hook::takes_runs) hears.
    /// With `is_a_piece` the loop has a grain, and scheduled the run by itself.
    Iterations {
        count: u64,
        is_a_piece: bool,
    },
    /// That child has ended, on the same thread.
    Return,
    /// The task enters a library call, which lasts until the matching `Leave`, in the same turn.
    Enter(Construct),
    Leave,
    /// A poll of a finish begins. Until it ends, the task's children belong to that finish.
    /// `site` is the line that polls it, and `written_at` the one that made it.
    EnterFinish {
        finish: &'a HookSlot,
        site: Site,
        written_at: Option<Site>,
    },
    /// That poll ends. With `ended`, so has every task of the finish, and each has had its `end`.
    LeaveFinish {
        finish: &'a HookSlot,
        ended: bool,
    },
    /// What the task has done so far happens before any later `Acquire` of this slot. Hooks hear of it before
    /// another task can acquire.
    Release(&'a HookSlot, SyncKind),
    /// What the task does next happens after every `Release` of this slot so far.
    Acquire(&'a HookSlot, SyncKind),
    /// The task has got a lock. Two holders overlap only if neither is `exclusive`.
    /// An isolated section gives its line.
    Lock {
        lock: &'a HookSlot,
        exclusive: bool,
        sync_kind: SyncKind,
        section: Option<Site>,
    },
    /// The task is about to give a lock up.
    Unlock {
        lock: &'a HookSlot,
        exclusive: bool,
    },
    /// The task is the handler of a message. It has acquired `letter`, and holds the lock `actor`.
    Deliver {
        letter: &'a HookSlot,
        actor: &'a HookSlot,
        mailbox: usize,
    },
    /// With `is_owed`, the task is the one that must release the slot for `party`, such as a phaser's registration.
    /// Without, nobody owes that any more. The search for deadlocks follows these from a waiter to whom it waits
    /// for.
    Claim {
        hook_slot: &'a HookSlot,
        party: u64,
        is_owed: bool,
    },
    /// Whether an actor keeps a clone of the task's waker, which it uses only during [`Awaited::Mail`].
    SpareWaker(bool),
    /// A future of ours is about to return `Pending`, and has left one clone of `waker` with what it awaits.
    /// It replaces any earlier wait under `key`, and stands at most until the task's next turn.
    ///
    /// `site` is where the task waits. `made_at` is the line that made the limit, isolated object, phaser or
    /// mailbox, or the blocking call.
    Wait {
        key: usize,
        on: Awaited<'a>,
        waker: &'a Waker,
        site: Site,
        made_at: Option<Site>,
    },
    /// The wait under `key`, if there is one, is over or was given up.
    StopWaiting {
        key: usize,
    },
}

/// The construct that orders or excludes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SyncKind {
    Promise,
    Phaser,
    Isolation,
    Actor,
}

/// What a wait is for.
#[derive(Clone, Copy)]
pub(crate) enum Awaited<'a> {
    /// The end of a task, through its handle.
    Task(&'a HookSet),
    /// The end of one branch of a join, which needs both.
    Branch(&'a HookSet),
    /// The tasks of a finish whose body has ended.
    Finish(&'a HookSlot),
    /// Nothing: a finish keeps the waker only to hear of its cancellation.
    Cancellation,
    /// A `Release` of this slot, by whoever has a `Claim` on it.
    Release(&'a HookSlot, SyncKind),
    /// An answer from this actor, or from whomever it passed the request to.
    Reply(&'a HookSlot),
    /// Room in a mailbox of this actor.
    Room(&'a HookSlot),
    /// A message, or the end of a pause. It leaves no clone beyond the spare one.
    Mail,
    /// One of the `slots` of a `Limit`. A task that holds one has a `Claim` on `holders` from its first turn on.
    Slot { holders: &'a HookSlot, slots: usize },
    /// Its turn at this lock of an isolated section.
    Section(&'a HookSlot),
    /// The result of an `unblock`.
    Call(&'a Arc<BlockingCall>),
}

/// How far the call of an `unblock` has got. Until it has begun, it is queued for a thread.
#[derive(Default)]
pub(crate) struct BlockingCall {
    pub(crate) began: OnceLock<Instant>,
    pub(crate) ended: OnceLock<Instant>,
}

/// A pool's source of hooks for work that enters it from outside.
pub(crate) trait Observer: Send + Sync + std::any::Any {
    /// Hooks for the caller's code, each in place of any of its type. They then start the job's root task as a
    /// child, or poll the outermost finish.
    fn adopt(&self, site: Site) -> Vec<Arc<dyn Hook>>;

    /// While there is a [`Latecomer`]: a hook for one turn of a task that has `hook_set`, in place of any of its type.
    fn adopt_turn(&self, _hook_set: Option<&HookSet>) -> Option<Arc<dyn Hook>> {
        None
    }
}

/// False only if no hook can be listening.
#[inline(always)]
pub(crate) fn may_be_observed() -> bool {
    ENABLED && Current::get().hook_set.get().is_some()
}

/// Tells the running task's hooks. `event` is called only if it has any.
#[inline(always)]
pub(crate) fn notice<'a>(event: impl FnOnce() -> Event<'a>) {
    if may_be_observed() {
        HookSet::tell(event());
    }
}

/// Pauses the running task's hooks until the guard is dropped, so that observers do not count the time for which
/// its thread blocks as its work.
pub(super) fn stand_aside() -> Option<Switch<'static>> {
    Logical::is_wanted().then(|| Switch::to(None))
}

/// Runs `block`, in which this thread only waits for others, with the running task's hooks paused.
#[inline]
pub(crate) fn while_blocked<R>(block: impl FnOnce() -> R) -> R {
    let _aside = stand_aside();
    block()
}

/// What observers take for a finish, so that they see its logical tasks joined.
pub(crate) struct LogicalFinish(FinishWatch);

impl LogicalFinish {
    #[inline(always)]
    pub(crate) fn new() -> LogicalFinish {
        LogicalFinish(FinishWatch::new(Origin::default()))
    }

    /// Runs a part of it, and passes on whether that was the last.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn around(&mut self, code: impl FnOnce() -> bool) -> bool {
        let poll_guard = if may_be_observed() { self.0.enter(None) } else { None };
        let has_ended = code();
        if let Some(poll_guard) = poll_guard.filter(|_| has_ended) {
            self.0.end(poll_guard);
        }
        has_ended
    }
}

/// The key of a wait that `owner` stands for.
#[inline(always)]
pub(crate) fn key_of<T>(owner: &T) -> usize {
    std::ptr::from_ref(owner).addr()
}

/// The hook set in which to start a job on `scheduler`, if that has an observer.
#[inline(always)]
#[track_caller]
pub(super) fn adopt(scheduler: &dyn Scheduler) -> Option<HookSet> {
    let observer = if ENABLED { scheduler.observer()? } else { return None };
    let hooks = observer.adopt(Location::caller());
    (!hooks.is_empty()).then(|| HookSet::current_and(&hooks))
}
