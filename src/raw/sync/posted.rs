//! A shared list for closures that cannot wait in a worker's own deque.
//!
//! Unlike a task in a shared queue, a posted closure can be taken out again by its owner. So the owner needs no free
//! worker, and a call that has ended leaves nothing behind.

use super::call::{Call, ClosurePtr};
use super::help::Claim;
use crate::primitives::Mutex;
use crate::primitives::atomic::{AtomicUsize, Ordering::Relaxed};
use crate::primitives::explorer;
use crate::raw::task::Runnable;
use std::cell::Cell;
use std::collections::VecDeque;
use std::ptr::{self, NonNull};

/// The most closures that a helper takes beyond the first.
const MAX_BATCH: usize = 64;

/// Each closure here has a count in its call's `pending`, which keeps the call alive.
#[derive(Default)]
pub(crate) struct Posted {
    /// One group for each call, none of them empty. Calls take turns: a group goes to the back when it is served.
    groups: Mutex<VecDeque<Group>>,
    /// How many groups there are, to be read without the lock.
    len: AtomicUsize,
}

struct Group {
    call: NonNull<Call>,
    closures: VecDeque<ClosurePtr>,
}

// SAFETY: a call is made to be shared, and a closure is `Send`.
unsafe impl Send for Group {}

impl Posted {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    /// How many closures are waiting.
    pub(crate) fn closures(&self) -> usize {
        if self.is_empty() { 0 } else { self.groups.lock().iter().map(|group| group.closures.len()).sum() }
    }

    /// # Safety
    /// `closure` is the caller's to queue, and is of `call`, for which the caller may `add_pending`.
    pub(super) unsafe fn push(&self, call: &Call, closure: ClosurePtr) {
        call.add_pending();
        let mut groups = self.groups.lock();
        match groups.iter_mut().rfind(|group| ptr::eq(group.call.as_ptr(), call)) {
            Some(group) => group.closures.push_back(closure),
            None => groups.push_back(Group { call: call.into(), closures: [closure].into() }),
        }
        self.len.store(groups.len(), Relaxed);
    }

    /// For the owner of `call`: takes its newest closure back, with that one's count.
    pub(super) fn take_back(&self, call: &Call) -> Option<ClosurePtr> {
        if self.is_empty() {
            return None;
        }
        let mut groups = self.groups.lock();
        let index = groups.iter().rposition(|group| ptr::eq(group.call.as_ptr(), call))?;
        let closures = &mut groups[index].closures;
        // A task that yields would otherwise come straight back.
        let closure = if call.holds_job { closures.pop_front() } else { closures.pop_back() };
        if groups[index].closures.is_empty() {
            groups.remove(index);
            self.len.store(groups.len(), Relaxed);
        }
        closure
    }

    /// Takes the oldest closure of the first call that `is_wanted`. With `in_bulk`, a long group gives some more.
    pub(super) fn claim(&self, in_bulk: bool, is_wanted: impl Fn(&Call) -> bool) -> Option<Claim> {
        if self.is_empty() {
            return None;
        }
        let mut groups = self.groups.lock();
        // SAFETY: the group's counts keep its call alive, and we hold the lock.
        let index = groups.iter().position(|group| is_wanted(unsafe { group.call.as_ref() }))?;
        let mut group = groups.remove(index)?;
        let first = group.closures.pop_front()?;
        let batch = if in_bulk { (group.closures.len() / 4).min(MAX_BATCH) } else { 0 };
        let (call, more): (_, Vec<_>) = (group.call, group.closures.drain(..batch).collect());
        if !group.closures.is_empty() {
            groups.push_back(group);
        }
        self.len.store(groups.len(), Relaxed);
        drop(groups);
        // SAFETY: the closures are ours now, and the first one's count serves for them all.
        unsafe {
            if batch > 0 {
                call.as_ref().merge_pending(batch);
            }
            Some(Claim::new(first, more))
        }
    }

    /// For a worker's loop, which must run the task at once: nobody can take the closure back any more.
    pub(crate) fn take_as_task(&self) -> Option<Runnable> {
        self.claim(true, |_| true).map(Claim::into_task)
    }

    /// Like `take_as_task`, for closures that must not end up in a deque, where others could steal them.
    pub(in crate::raw) fn take_one_as_task(&self) -> Option<Runnable> {
        self.claim(false, |_| true).map(Claim::into_task)
    }

    /// Whether a closure of any other call than `call` is waiting.
    pub(super) fn has_others(&self, call: &Call) -> bool {
        !self.is_empty() && self.groups.lock().iter().any(|group| !ptr::eq(group.call.as_ptr(), call))
    }
}

thread_local! {
    /// The address of the call that this thread last posted a closure of. It is only ever compared.
    static LAST_POSTED: Cell<usize> = const { Cell::new(0) };
}

/// Whether this thread has posted a closure of another call since its last one of `call`.
pub(super) fn has_posted_since(call: &Call) -> bool {
    LAST_POSTED.get() != std::ptr::from_ref(call).addr()
}

/// Posts a closure for the workers of its call's place, and for its owner.
///
/// # Safety
/// `closure` is the caller's to queue. Its call cannot end before this returns, so the caller may `add_pending`.
#[cold]
pub(super) unsafe fn post(closure: ClosurePtr) {
    // SAFETY: the caller has the closure, and keeps its call alive.
    let call = unsafe { closure.call().as_ref() };
    LAST_POSTED.set(std::ptr::from_ref(call).addr());
    let scope = call.surroundings.scope;
    // An explored program can also wake work of a real pool, which is one that has workers.
    if explorer::is_exploring() && scope.scheduler().remotes(call.place).is_empty() {
        // SAFETY: the caller's promises are those that this asks for.
        return unsafe { super::loose::hand_to_explorer(call, closure) };
    }
    // SAFETY: the caller's promises are those that `push` asks for.
    unsafe { scope.scheduler().posted(call.place).push(call, closure) };
    call.wake_owner();
    if !scope.scheduler().wake_idle(call.place) {
        call.wake_a_waiter();
    }
}
