//! What a thread knows of the code that it is running: the enclosing finish, the context and its seat.

use super::local::Own;
use super::queues::Seat;
use super::remote::Lane;
use crate::primitives::thread_state;
use crate::raw::PoolId;
use crate::raw::alloc::Cache;
use crate::raw::hooks::Hooks;
use crate::raw::scope::ScopePtr;
use crate::raw::task::Task;
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

/// How many units a thread takes from a scope at once.
pub(in crate::raw) const BATCH: u64 = 1 << 24;

pub(in crate::raw) struct Ambient {
    /// The dynamically enclosing finish.
    pub(in crate::raw) scope: Cell<Option<ScopePtr>>,
    /// Units of `scope` that this thread owns. Tasks take theirs from here and return them here, so the shared
    /// count changes only when a thread enters or leaves a scope.
    pub(in crate::raw) credits: Cell<u64>,
    /// The running task's context, borrowed from whoever installed it.
    pub(in crate::raw) context: Cell<Option<NonNull<Hooks>>>,
    pub(in crate::raw) seat: Cell<*const Seat>,
    /// The seat's lane, one load nearer. It is null exactly when `seat` is.
    pub(in crate::raw) lane: Cell<*const Lane>,
    /// Tasks are polled inline only while the stack pointer is above this.
    pub(in crate::raw) floor: Cell<usize>,
    pub(in crate::raw) enclosing_joins: Cell<EnclosingJoins>,
    /// The running task asked to go behind the others, so its wake is not urgent.
    pub(super) has_yielded: Cell<bool>,
    pub(in crate::raw) place: Cell<usize>,
    /// The pool that this thread works for. Unlike the seat, it is never hidden.
    pub(in crate::raw) home: Cell<Option<PoolId>>,
    pub(in crate::raw) frames: Cache,
}

/// The joins whose cancellation reaches the running code.
#[derive(Clone, Copy)]
pub(in crate::raw) struct EnclosingJoins {
    /// The task that the code is part of, which a join may cancel if it is a branch.
    pub(in crate::raw) task: Option<Task>,
    /// The joins on this thread's stack from this depth on.
    pub(in crate::raw) from_depth: usize,
}

thread_state! {
    static AMBIENT: Ambient = Ambient {
        scope: Cell::new(None),
        credits: Cell::new(0),
        context: Cell::new(None),
        seat: Cell::new(ptr::null()),
        lane: Cell::new(ptr::null()),
        floor: Cell::new(usize::MAX),
        enclosing_joins: Cell::new(EnclosingJoins { task: None, from_depth: 0 }),
        has_yielded: Cell::new(false),
        place: Cell::new(0),
        home: Cell::new(None),
        frames: Cache::new(),
    };
}

#[inline(always)]
pub(super) fn stack_pointer() -> usize {
    let probe = MaybeUninit::<u8>::uninit();
    probe.as_ptr().addr()
}

impl Ambient {
    #[inline(always)]
    pub(in crate::raw) fn get() -> &'static Ambient {
        // SAFETY: a thread-local without a destructor lasts as long as its thread, and the reference cannot
        // leave the thread because `Ambient` is not `Sync`.
        AMBIENT.with(|ambient| unsafe { &*ptr::from_ref(ambient) })
    }

    /// Not to be kept beyond the current poll.
    #[inline(always)]
    pub(in crate::raw) fn seat(&self) -> Option<&Seat> {
        // SAFETY: by W1 the `Runner` that owns it is further up this thread's stack.
        unsafe { self.seat.get().as_ref() }
    }

    /// The seat's lane. Not to be kept beyond the current poll.
    #[inline(always)]
    pub(in crate::raw) fn own(&self) -> Option<Own<'_>> {
        // SAFETY: as for `seat`, which owns the lane.
        unsafe { self.lane.get().as_ref().map(|lane| Own::new(lane)) }
    }

    /// The lane, if there is stack to spare for inline work.
    #[inline(always)]
    pub(in crate::raw) fn own_with_stack(&self) -> Option<Own<'_>> {
        // SAFETY: by W1 a floor below `usize::MAX` means that a seat is installed.
        (stack_pointer() > self.floor.get())
            .then(|| unsafe { Own::new(self.lane.get().as_ref().unwrap_unchecked()) })
    }

    /// The lane, if its worker may poll a task inline now.
    #[inline(always)]
    pub(in crate::raw) fn own_for_inline(&self) -> Option<Own<'_>> {
        self.own_with_stack().filter(|own| !own.must_give_way())
    }

    /// Takes a unit of `scope`, which is the ambient one.
    #[inline(always)]
    pub(in crate::raw) fn take_unit(&self, scope: ScopePtr) {
        let credits = match self.credits.get() {
            0 => Ambient::refill(scope),
            credits => credits,
        };
        self.credits.set(credits - 1);
    }

    #[cold]
    fn refill(scope: ScopePtr) -> u64 {
        scope.add_units(BATCH);
        BATCH
    }

    /// Gives back a unit of the ambient scope.
    #[inline(always)]
    pub(in crate::raw) fn return_unit(&self) {
        self.credits.set(self.credits.get() + 1);
    }
}

/// The index of the pool's worker that is running the caller.
#[inline]
pub(crate) fn worker_index() -> Option<usize> {
    Ambient::get().seat().map(|seat| seat.index)
}

/// What the scheduler wants of the running worker, for a loop that decides whether to split.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    /// How many other workers could steal from it.
    pub(crate) thieves: usize,
    /// Whether the running code may run a child's work itself.
    pub(crate) may_inline: bool,
    /// True in a job's root and in a blocking pool, however much stack there is.
    pub(crate) never_inlines: bool,
    pub(crate) must_give_way: bool,
    /// Whether a thief would find nothing to take from it.
    pub(crate) is_bare: bool,
}

/// `None` on a thread that has no seat. On the way it answers thieves, who would otherwise have to use force.
#[inline(always)]
pub(crate) fn demand() -> Option<Demand> {
    let here = Ambient::get();
    let seat = here.seat()?;
    let has_spare = seat.lane.latent.len() + seat.lane.fresh.len() > 0;
    if has_spare && seat.lane.has_requests() {
        seat.answer_thieves();
    }
    Some(Demand {
        thieves: seat.thieves,
        may_inline: here.own_with_stack().is_some(),
        never_inlines: here.floor.get() == usize::MAX,
        must_give_way: seat.lane.must_give_way(),
        is_bare: !has_spare && seat.thieves > 0 && seat.pops_newest_first(),
    })
}

/// Says that the running task is about to wake itself, only to let others run.
#[inline]
pub(crate) fn note_yield() {
    Ambient::get().has_yielded.set(true);
}

pub(crate) fn current_place() -> usize {
    Ambient::get().place.get()
}

/// How many places the enclosing finish's pool has.
pub(crate) fn place_count() -> Option<usize> {
    Ambient::get().scope.get().map(|scope| scope.scheduler().places())
}

/// How many finishes enclose the running code.
pub(crate) fn finish_depth() -> usize {
    Ambient::get().scope.get().map_or(0, ScopePtr::depth)
}

/// Whether this thread is one of any pool's.
pub(crate) fn is_worker() -> bool {
    Ambient::get().home.get().is_some()
}

/// Whether `pool` cannot stop before the caller returns: this is its thread, or is polling one of its scopes.
pub(crate) fn is_inside(pool: PoolId) -> bool {
    let here = Ambient::get();
    here.home.get() == Some(pool)
        || here.scope.get().is_some_and(|scope| PoolId::of(scope.scheduler()) == pool)
}
