//! Tells observers when a poll of a finish begins and ends, and what a suspended finish waits for.

use super::{Awaited, Construct, ENABLED, Event, HookSlot, Manner, Origin, SLOTS, Site, key_of, notice};
use crate::raw::Scheduler;
use crate::raw::hooks::{Hook, HookSet, OwnedSwitch};
use crate::raw::scope::ScopeOwner;
use crate::raw::worker::Current;
use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;

/// Lives in a finish's future. It is filled by the first poll that is observed, and has no size unless `ENABLED`.
pub(in crate::raw) struct FinishWatch([Option<Arc<Watched>>; SLOTS], Origin);

struct Watched {
    hook_slot: HookSlot,
    site: Site,
    /// For a finish that is polled outside any other: the hooks that the default pool's observer gave it.
    adopted: Vec<Arc<dyn Hook>>,
}

/// One poll of a finish that is observed.
pub(in crate::raw) struct PollGuard {
    ended: bool,
    _switch: Option<OwnedSwitch>,
    watched: Arc<Watched>,
}

impl FinishWatch {
    #[inline(always)]
    pub(in crate::raw) fn new(origin: Origin) -> FinishWatch {
        FinishWatch([const { None }; SLOTS], origin)
    }

    /// Begins a poll. `default_pool` may be left out once the finish has begun.
    #[inline(always)]
    #[track_caller]
    pub(in crate::raw) fn enter(
        &mut self,
        default_pool: Option<fn() -> Arc<dyn Scheduler>>,
    ) -> Option<Box<PollGuard>> {
        let current = if ENABLED { Current::get() } else { return None };
        if current.hook_set.get().is_none() && current.scope.get().is_some() {
            return None;
        }
        self.enter_observed(default_pool, Location::caller())
    }

    #[cold]
    #[inline(never)]
    fn enter_observed(
        &mut self,
        default_pool: Option<fn() -> Arc<dyn Scheduler>>,
        site: Site,
    ) -> Option<Box<PollGuard>> {
        let slot = self.0.first_mut()?;
        if slot.is_none() {
            let pool = default_pool.filter(|_| Current::get().scope.get().is_none()).map(|pool| pool());
            let observer = pool.as_ref().and_then(|pool| pool.observer());
            let adopted = observer.map_or(Vec::new(), |observer| {
                // The line that polls it may be an executor's.
                let made_at = self.1.site().filter(|_| Construct::innermost().is_none());
                let _entered =
                    made_at.map(|site| Construct { manner: Manner::GoesOn, ..Construct::at(site) }.enter());
                observer.adopt(site)
            });
            if adopted.is_empty() && !HookSet::is_observed() {
                return None;
            }
            *slot = Some(Arc::new(Watched { hook_slot: HookSlot::new(), site, adopted }));
        }
        let watched = slot.clone()?;
        let switch = watched.switch();
        notice(|| Event::StopWaiting { key: key_of(&watched.hook_slot) });
        notice(|| Event::EnterFinish {
            finish: &watched.hook_slot,
            site: watched.site,
            written_at: self.1.site(),
        });
        Some(Box::new(PollGuard { ended: false, _switch: switch, watched }))
    }

    /// For a call that blocks outside any finish: lets the default pool's observer follow it until this is dropped.
    #[inline(always)]
    #[track_caller]
    pub(in crate::raw) fn if_outside(
        default_pool: fn() -> Arc<dyn Scheduler>,
    ) -> Option<(Box<PollGuard>, FinishWatch)> {
        let mut watch = (ENABLED && Current::get().scope.get().is_none())
            .then_some(FinishWatch::new(Origin::of_caller()))?;
        Some((watch.enter(Some(default_pool))?, watch))
    }

    /// Ends a poll that gave the finish's result.
    #[cold]
    #[inline(never)]
    pub(in crate::raw) fn end(&mut self, mut poll_guard: Box<PollGuard>) {
        poll_guard.ended = true;
        drop(poll_guard);
        *self = FinishWatch::new(self.1);
    }
}

impl Watched {
    fn switch(&self) -> Option<OwnedSwitch> {
        (!self.adopted.is_empty()).then(|| OwnedSwitch::to(HookSet::current_and(&self.adopted)))
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let _switch = self.switch();
        notice(|| Event::StopWaiting { key: key_of(&self.hook_slot) });
        self.adopted.iter().for_each(|hook| hook.end());
    }
}

impl PollGuard {
    /// Ends a poll that returned `Pending`.
    #[cold]
    #[inline(never)]
    #[expect(clippy::boxed_local, reason = "keeps the deallocation out of the callers' hot path")]
    pub(in crate::raw) fn suspend(self: Box<Self>, owner: Option<&ScopeOwner>, in_body: bool, waker: &Waker) {
        let scope = owner.map(ScopeOwner::scope);
        let trailer = scope.as_ref().and_then(|scope| scope.trailer());
        let keeps = |kept: &Waker| kept.will_wake(waker);
        if trailer.is_some_and(|trailer| trailer.synced.lock().waker.as_ref().is_some_and(keeps)) {
            let Watched { hook_slot, site, .. } = &*self.watched;
            let on = if in_body { Awaited::Cancellation } else { Awaited::Finish(hook_slot) };
            notice(|| Event::Wait { key: key_of(hook_slot), on, waker, site, made_at: None });
        }
    }
}

impl Drop for PollGuard {
    fn drop(&mut self) {
        notice(|| Event::LeaveFinish { finish: &self.watched.hook_slot, ended: self.ended });
    }
}
