//! A waker for each branch of a join that has had to wait, and what a wake does.
//!
//! Between polls, a wake marks its branch and wakes the join's own waker, so the next poll goes down that path alone.
//! During a poll, a branch that is woken while the other runs is polled again at once, through a [`Bell`]. The bell is
//! closed when neither is running or about to, and that ends the poll.
//!
//! Model: `wake_against_the_end_of_a_poll`.

use crate::primitives::{CORE_LOOM, Mutex, MutexGuard, explorer, thread_state};
use crate::raw::contain;
use crate::raw::sync::{Arming, Bell};
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::task::{Wake, Waker};

/// Once the turn is over, this many more wakes are served at once. One branch may be holding its thread until the
/// other answers, but two that keep waking each other must not keep the poll from ending.
const LATE_RINGS: u8 = 16;

/// What a poll of a branch came to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Pending,
    Done,
    /// Done, with an error or a panic, so the other branch is no longer wanted.
    Stopped,
}

/// Why a thread runs a branch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    /// It was due when the join's poll began.
    Poll,
    Ring,
}

pub(super) struct Wakes {
    shared: Arc<Shared>,
    wakers: [Waker; 2],
}

struct Shared {
    synced: Mutex<Synced>,
    bell: Bell,
}

#[derive(Default)]
struct Synced {
    /// `None` during a poll.
    parent: Option<Waker>,
    branches: [State; 2],
    is_armed: bool,
    is_stopped: bool,
    /// How many rings are left, once the turn has been seen to be over.
    late_rings: Option<u8>,
}

#[derive(Clone, Copy, Default)]
struct State {
    woken: Option<Cause>,
    /// Some thread is polling it, or will before the join's poll ends.
    is_running: bool,
    /// Which thread is polling it, as far as is known.
    poller: Option<usize>,
    is_done: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// It woke itself, to let others run.
    Yield,
    Event,
}

/// The waker of one branch.
struct Signal(Arc<Shared>, usize);

fn this_thread() -> usize {
    thread_state! {
        static MARK: Cell<u8> = Cell::new(0);
    }
    MARK.with(|mark| mark.as_ptr().addr())
}

impl Wakes {
    /// For a join in the middle of a poll, in which both branches are running.
    pub(super) fn new() -> Wakes {
        // The first is being polled already, by a thread whose wakes go to another waker.
        let branches = [Some(0), None].map(|poller| State { is_running: true, poller, ..State::default() });
        let synced = Mutex::new(Synced { branches, ..Synced::default() });
        let shared = Arc::new(Shared { synced, bell: Bell::default() });
        Wakes { wakers: [0, 1].map(|index| Arc::new(Signal(shared.clone(), index)).into()), shared }
    }

    /// Begins a later poll, and says which branches it must run.
    pub(super) fn begin_poll(&self) -> [bool; 2] {
        let mut synced = self.shared.synced.lock();
        let parent = synced.parent.take();
        synced.late_rings = None;
        synced.branches.iter_mut().for_each(|branch| branch.is_running = branch.woken.is_some());
        let due = synced.branches.map(|branch| branch.is_running);
        drop(synced);
        drop(parent);
        due
    }

    /// Ends a poll that leaves the join pending. A branch that was woken too late for it has `waker` woken.
    pub(super) fn end_poll(&self, waker: &Waker) {
        let parent = waker.clone();
        let mut synced = self.shared.synced.lock();
        synced.parent = Some(parent);
        let is_woken = synced.branches.iter().any(|branch| branch.woken.is_some() && !branch.is_done);
        drop(synced);
        if is_woken {
            waker.wake_by_ref();
        }
    }

    /// For a thread that is about to run a branch.
    pub(super) fn arm(&self, arming: Arming<'_>) {
        self.shared.bell.arm(arming);
        self.shared.synced.lock().is_armed = true;
    }

    /// Polls a branch that counts as running, unless the other has stopped the join. If the other has yielded, it is
    /// served now, except by a ring: two branches that keep yielding would otherwise never leave a lone worker.
    pub(super) fn run(
        &self,
        index: usize,
        start: Start,
        poll: impl FnOnce(&Waker) -> Progress,
        is_late: impl FnOnce() -> bool,
    ) {
        let mut synced = self.shared.synced.lock();
        (synced.branches[index].woken, synced.branches[index].poller) = (None, Some(this_thread()));
        let is_stopped = synced.is_stopped;
        self.shared.ring_if_due(synced, if start == Start::Ring { Cause::Event } else { Cause::Yield });
        let progress = if is_stopped { Progress::Stopped } else { poll(&self.wakers[index]) };
        self.leave(index, progress, progress == Progress::Pending && is_late());
    }

    /// Says that a branch is no longer running.
    pub(super) fn leave(&self, index: usize, progress: Progress, is_late: bool) {
        let mut synced = self.shared.synced.lock();
        synced.is_stopped |= progress == Progress::Stopped;
        synced.late_rings = synced.late_rings.or(is_late.then_some(LATE_RINGS));
        let (woken, other) = (synced.branches[index].woken, synced.branches[1 - index]);
        synced.branches[index] = State { woken, is_done: progress != Progress::Pending, ..State::default() };
        if other.is_running {
            // A yield is for the sake of other work, so it waits unless the join could not end its poll anyway.
            return self
                .shared
                .ring_if_due(synced, if other.poller.is_some() { Cause::Yield } else { Cause::Event });
        }
        synced.is_armed = false;
        drop(synced);
        self.shared.bell.close();
    }
}

impl Drop for Wakes {
    /// A waker may outlive the join, and must not keep a long chain of others.
    fn drop(&mut self) {
        let parent = self.shared.synced.lock().parent.take();
        contain(|| drop(parent));
    }
}

impl Shared {
    /// Has a branch polled again if the other is running, and it was woken for at least the `weakest` cause.
    fn ring_if_due(&self, mut synced: MutexGuard<'_, Synced>, weakest: Cause) {
        let weakest = if synced.late_rings.is_some() { Cause::Event } else { weakest };
        let is_due = |&index: &usize| {
            let (branch, other) = (synced.branches[index], synced.branches[1 - index]);
            branch.woken >= Some(weakest) && !branch.is_running && !branch.is_done && other.is_running
        };
        let may_ring = synced.is_armed && !synced.is_stopped && synced.late_rings != Some(0);
        let Some(index) = (0..2).find(is_due).filter(|_| may_ring) else { return };
        // That keeps the bell armed until the ring has been served.
        synced.branches[index].is_running = true;
        synced.late_rings = synced.late_rings.map(|left| left - 1);
        drop(synced);
        self.bell.ring(index);
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let Signal(shared, index) = &**self;
        let mut synced = shared.synced.lock();
        let branch = &mut synced.branches[*index];
        let cause = if branch.poller == Some(this_thread()) { Cause::Yield } else { Cause::Event };
        branch.woken = branch.woken.max(Some(cause));
        match synced.parent.take() {
            Some(parent) => {
                drop(synced);
                wake_upwards(parent);
            }
            None => shared.ring_if_due(synced, Cause::Event),
        }
    }
}

/// Wakes a join's own waker, which may be a branch's of another. A long chain of them is walked in a loop.
fn wake_upwards(waker: Waker) {
    thread_local! {
        /// `Some` while this thread is in that loop.
        static WAITING: RefCell<Option<Vec<Waker>>> = const { RefCell::new(None) };
    }
    let mut next = Some(waker);
    let enter = |waiting: &RefCell<Option<Vec<Waker>>>| match &mut *waiting.borrow_mut() {
        Some(waiting) => waiting.extend(next.take()),
        idle => *idle = Some(Vec::new()),
    };
    // A model's threads share one of the system's, and a thread that is ending has no thread-locals.
    if CORE_LOOM || explorer::is_exploring() || WAITING.try_with(enter).is_err() {
        return next.into_iter().for_each(Waker::wake);
    }
    while let Some(waker) = next {
        contain(|| waker.wake());
        next = WAITING.with_borrow_mut(|waiting| {
            waiting.as_mut()?.pop().or_else(|| {
                *waiting = None;
                None
            })
        });
    }
}
