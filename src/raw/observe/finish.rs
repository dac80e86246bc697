//! The events of a finish.

use super::{Awaited, Beacon, ENABLED, Event, SLOTS, Site, key_of, notice};
use crate::raw::Scheduler;
use crate::raw::hooks::{Context, Hook, OwnedSwitch};
use crate::raw::scope::Link;
use crate::raw::worker::Ambient;
use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;

/// Lives in a finish's future.
pub(in crate::raw) struct FinishWatch([Option<Arc<Watched>>; SLOTS]);

struct Watched {
    beacon: Beacon,
    site: Site,
    /// For a finish that is polled outside any other: the hooks that the default pool's observer gave it.
    adopted: Vec<Arc<dyn Hook>>,
}

/// One poll of a finish that is observed.
pub(in crate::raw) struct Stay {
    ended: bool,
    _switch: Option<OwnedSwitch>,
    watched: Arc<Watched>,
}

impl FinishWatch {
    #[inline(always)]
    pub(in crate::raw) const fn new() -> FinishWatch {
        FinishWatch([const { None }; SLOTS])
    }

    /// Begins a poll. `default_pool` may be left out once the finish has begun.
    #[inline(always)]
    #[track_caller]
    pub(in crate::raw) fn enter(
        &mut self,
        default_pool: Option<fn() -> Arc<dyn Scheduler>>,
    ) -> Option<Box<Stay>> {
        let here = if ENABLED { Ambient::get() } else { return None };
        if here.context.get().is_none() && here.scope.get().is_some() {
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
    ) -> Option<Box<Stay>> {
        let slot = self.0.first_mut()?;
        if slot.is_none() {
            let pool = default_pool.filter(|_| Ambient::get().scope.get().is_none()).map(|pool| pool());
            let observer = pool.as_ref().and_then(|pool| pool.observer());
            let adopted = observer.map_or(Vec::new(), |observer| observer.adopt(site));
            if adopted.is_empty() && !Context::is_observed() {
                return None;
            }
            *slot = Some(Arc::new(Watched { beacon: Beacon::new(), site, adopted }));
        }
        let watched = slot.clone()?;
        let switch = watched.switch();
        notice(|| Event::StopWaiting { key: key_of(&watched.beacon) });
        notice(|| Event::EnterFinish { finish: &watched.beacon, site: watched.site });
        Some(Box::new(Stay { ended: false, _switch: switch, watched }))
    }

    /// For a call that blocks outside any finish: lets the default pool's observer follow it until this is dropped.
    #[inline(always)]
    #[track_caller]
    pub(in crate::raw) fn if_outside(
        default_pool: fn() -> Arc<dyn Scheduler>,
    ) -> Option<(Box<Stay>, FinishWatch)> {
        let mut watch = (ENABLED && Ambient::get().scope.get().is_none()).then(FinishWatch::new)?;
        Some((watch.enter(Some(default_pool))?, watch))
    }

    /// Ends a poll that gave the finish's result.
    #[cold]
    #[inline(never)]
    pub(in crate::raw) fn end(&mut self, mut stay: Box<Stay>) {
        stay.ended = true;
        drop(stay);
        *self = FinishWatch::new();
    }
}

impl Watched {
    fn switch(&self) -> Option<OwnedSwitch> {
        (!self.adopted.is_empty()).then(|| OwnedSwitch::to(Context::current_and(&self.adopted)))
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        let _switch = self.switch();
        notice(|| Event::StopWaiting { key: key_of(&self.beacon) });
        self.adopted.iter().for_each(|hook| hook.end());
    }
}

impl Stay {
    /// Ends a poll that returned `Pending`.
    #[cold]
    #[inline(never)]
    #[expect(clippy::boxed_local, reason = "keeps the deallocation out of the callers' hot path")]
    pub(in crate::raw) fn suspend(self: Box<Self>, link: Option<&Link>, in_body: bool, waker: &Waker) {
        let annex = link.map(Link::scope);
        let annex = annex.as_ref().and_then(|scope| scope.annex());
        let keeps = |kept: &Waker| kept.will_wake(waker);
        if annex.is_some_and(|annex| annex.ledger.lock().waker.as_ref().is_some_and(keeps)) {
            let Watched { beacon, site, .. } = &*self.watched;
            let on = if in_body { Awaited::Cancellation } else { Awaited::Finish(beacon) };
            notice(|| Event::Wait { key: key_of(beacon), on, waker, site });
        }
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        notice(|| Event::LeaveFinish { finish: &self.watched.beacon, ended: self.ended });
    }
}
