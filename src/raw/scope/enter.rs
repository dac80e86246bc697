//! A thread's stay in a scope: from making it the ambient one to giving its units back.

use super::count::{ScopePtr, ScopeRef};
use super::failure::Failure;
use super::owner::Link;
use super::region::Realm;
use crate::error::Error;
use crate::raw::task::{Poller, Ran, Runnable};
use crate::raw::worker::{Ambient, BATCH, EnclosingJoins, Lane, Own, Seat};
use crate::raw::{PoolId, Scheduler};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::Arc;

/// Ends with `leave`, on every path: user code runs under it only inside `catch`.
#[must_use]
pub(in crate::raw) struct Visit {
    pub(in crate::raw) scope: ScopePtr,
    outer_scope: Option<ScopePtr>,
    outer_credits: u64,
    hidden: ManuallyDrop<Option<Box<Hidden>>>,
}

/// What a worker puts aside to act as an outsider, in a scope that is not of its own pool or job.
struct Hidden {
    seat: *const Seat,
    lane: *const Lane,
    floor: usize,
    place: usize,
    enclosing_joins: EnclosingJoins,
}

impl Visit {
    /// Enters a scope of which the caller owns `BATCH` units. One stays out of the credits, for the visit itself.
    #[inline(always)]
    fn enter(here: &'static Ambient, scope: ScopePtr) -> Visit {
        let outer_scope = here.scope.replace(Some(scope));
        Visit {
            scope,
            outer_scope,
            outer_credits: here.credits.replace(BATCH - 1),
            hidden: ManuallyDrop::new(None),
        }
    }

    /// Like `enter`, for a scope that may belong to another pool than this thread's seat.
    fn enter_any(here: &'static Ambient, scope: ScopePtr) -> Visit {
        let pool = PoolId::of(scope.scheduler());
        let is_foreign = here.home.get() != Some(pool) || here.seat().is_some_and(|seat| seat.pool != pool);
        let mut visit = Visit::enter(here, scope);
        if is_foreign {
            visit.hide_seat();
        }
        visit
    }

    fn hide_seat(&mut self) {
        let here = Ambient::get();
        if here.home.get().is_some() {
            *self.hidden = Some(Box::new(Hidden {
                seat: here.seat.replace(ptr::null()),
                lane: here.lane.replace(ptr::null()),
                floor: here.floor.replace(usize::MAX),
                place: here.place.replace(0),
                enclosing_joins: here.enclosing_joins.get(),
            }));
        }
    }

    /// Opens a scope under `parent`, the ambient one.
    #[inline(always)]
    pub(in crate::raw) fn open(here: &'static Ambient, parent: ScopePtr) -> Visit {
        Visit::enter(here, ScopePtr::open(parent))
    }

    /// Opens a scope that begins a region, under the ambient scope if there is one.
    pub(in crate::raw) fn open_region(
        here: &'static Ambient,
        default_pool: fn() -> Arc<dyn Scheduler>,
    ) -> Visit {
        match here.scope.get() {
            Some(parent) => {
                Visit::enter(here, ScopePtr::open_realm(Some(parent), Realm::inside(parent.realm())))
            }
            None => Visit::open_root(here, default_pool()),
        }
    }

    /// Opens a scope with no parent. If the pool has shut down, it starts out failed.
    pub(in crate::raw) fn open_root(here: &'static Ambient, scheduler: Arc<dyn Scheduler>) -> Visit {
        let scope = ScopePtr::open_realm(None, Realm::outermost(scheduler));
        let mut visit = Visit::enter(here, scope);
        visit.hide_seat();
        here.enclosing_joins.set(EnclosingJoins { task: None, from_depth: 0 });
        match scope.scheduler().admit(scope.retain()) {
            Some(key) => scope.ledger().key = Some(key),
            None => scope.fail(Failure::halt(Error::shutdown())),
        }
        visit
    }

    /// Enters the scope that `link` had, if it is still open. Otherwise this opens a new one, which takes over
    /// any failure or cancellation, and clears `link`.
    #[cold]
    #[inline(never)]
    pub(in crate::raw) fn resume(link: &mut Option<Link>, default_pool: fn() -> Arc<dyn Scheduler>) -> Visit {
        let here = Ambient::get();
        if let Some(scope) = link.as_ref().map(Link::scope)
            && scope.try_add_units(BATCH)
        {
            return Visit::enter_any(here, scope);
        }
        let visit = match here.scope.get() {
            Some(parent) => Visit::open(here, parent),
            None => Visit::open_root(here, default_pool()),
        };
        if let Some(closed) = link.take() {
            closed.pass_on_to(visit.scope);
        }
        visit
    }

    /// Runs `code`, which does not unwind, in a scope of which the caller holds a unit.
    pub(in crate::raw) fn during(scope: ScopePtr, code: impl FnOnce()) {
        scope.add_units(BATCH);
        let visit = Visit::enter_any(Ambient::get(), scope);
        code();
        // SAFETY: these are the visit's units. They can be the last only after the opener has left (S2).
        unsafe { scope.release(visit.restore()) };
    }

    #[inline(always)]
    fn units(&self) -> u64 {
        Ambient::get().credits.get() + 1
    }

    /// Whether no task of the scope is left.
    #[inline(always)]
    pub(in crate::raw) fn is_alone(&self) -> bool {
        self.scope.has_only(self.units())
    }

    /// Runs the scope's own tasks from this worker's queue. Any other task could bury the finish's continuation
    /// under unrelated work. Returns whether none is left.
    #[inline(always)]
    pub(in crate::raw) fn help(&self) -> bool {
        while !self.is_alone() {
            let Some(own) = Ambient::get().own_for_inline() else { return false };
            let Some(task) = own.pop() else { return false };
            if task.task().scope != self.scope {
                put_back(own, task);
                return false;
            }
            // SAFETY: its scope is the ambient one.
            if let Ran::Again(task) = unsafe { task.run(Ambient::get(), Poller::Anybody) } {
                Ambient::get().requeue_inline(task);
            }
        }
        true
    }

    /// Puts the outer scope back, and returns the units that the caller now owns.
    #[inline(always)]
    fn restore(self) -> u64 {
        let (here, units) = (Ambient::get(), self.units());
        here.scope.set(self.outer_scope);
        here.credits.set(self.outer_credits);
        if let Some(hidden) = ManuallyDrop::into_inner(self.hidden) {
            hidden.restore(here);
        }
        units
    }

    /// Ends a visit and its scope at once.
    ///
    /// # Safety
    /// The visit opened the scope, `is_alone` has held since user code last ran, and after that the scope was
    /// seen to have no annex.
    #[inline(always)]
    pub(in crate::raw) unsafe fn close(self) {
        let (here, scope) = (Ambient::get(), self.scope);
        // Only a root or a scope that is entered again hides the seat, and a root has an annex.
        here.scope.set(self.outer_scope);
        here.credits.set(self.outer_credits);
        // SAFETY: we own every unit and the opener's reference, and there is no annex.
        unsafe { scope.discard() };
    }

    /// The same visit, copied field by field. Passing the original to or from a call that is not inlined would
    /// keep it in memory on the hot path too.
    #[inline(always)]
    pub(in crate::raw) fn in_registers(self) -> Visit {
        let Visit { scope, outer_scope, outer_credits, hidden } = self;
        Visit { scope, outer_scope, outer_credits, hidden }
    }

    /// Ends the visit. `link` is `None` exactly if the visit opened its scope, and is set afterwards.
    #[inline(never)]
    pub(in crate::raw) fn leave(self, link: &mut Option<Link>) {
        let (here, scope) = (Ambient::get(), self.scope);
        let units = self.restore();
        link.get_or_insert_with(|| {
            // From here on the future can be leaked, so the scope must hold its parent by itself (S2).
            if let Some(parent) = scope.parent {
                here.take_unit(parent);
            }
            // SAFETY: this visit opened the scope.
            Link::new(unsafe { ScopeRef::of_opener(scope) })
        });
        // SAFETY: these are the visit's units, and the scope holds its parent.
        unsafe { scope.release(units) };
    }

    /// Like `leave`, for an owner that will then wait for the scope to drain.
    #[inline(never)]
    pub(in crate::raw) fn leave_to_drain(self, link: &mut Option<Link>) {
        self.scope.ensure_annex();
        self.leave(link);
    }
}

#[cold]
#[inline(never)]
fn put_back(own: Own<'_>, task: Runnable) {
    own.push(task);
}

impl Hidden {
    #[cold]
    #[expect(clippy::boxed_local, reason = "keeps the deallocation out of the callers' hot path")]
    fn restore(self: Box<Self>, here: &Ambient) {
        here.seat.set(self.seat);
        here.lane.set(self.lane);
        here.floor.set(self.floor);
        here.place.set(self.place);
        here.enclosing_joins.set(self.enclosing_joins);
    }
}
