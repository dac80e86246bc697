//! The steps of one registration: joining, signalling, waiting and leaving.

use super::observed::Party;
use super::standing::StandingWaker;
use super::state::{Hub, State};
use super::{Mode, Phaser};
use crate::primitives::MutexGuard;
use crate::primitives::WakerKey;
use crate::primitives::explorer::{self, Step};
use crate::raw::observe;
use crate::wait::heed_cancellation;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

/// The part of a registration that changes.
#[derive(Default)]
pub(super) struct Progress {
    pub(super) signalled: u64,
    pub(super) waited: u64,
    phase_key: Option<WakerKey>,
    room_key: Option<WakerKey>,
    standing: Option<Arc<StandingWaker>>,
    pub(super) party: Party,
}

impl Progress {
    #[inline]
    pub(super) fn standing(&self) -> Option<&StandingWaker> {
        self.standing.as_deref()
    }

    /// Every signal that takes no pass is given here.
    #[inline]
    pub(super) fn signal(&mut self, state: &mut State) {
        state.signallers.step(self.signalled, 1);
        self.signalled += 1;
    }

    /// Lists a waiter for one phase. Returns a waker to drop once the lock is released.
    #[inline]
    pub(super) fn await_phase(&mut self, state: &mut State, waker: Waker) -> Option<Waker> {
        state.awaiting_phase.enlist(&mut self.phase_key, waker)
    }

    /// Locks the phaser once its bound allows one more signal. Every wait for room suspends here.
    #[inline]
    pub(super) fn poll_room<'a>(&mut self, hub: &'a Hub, waker: &Waker) -> Poll<MutexGuard<'a, State>> {
        let Some(bound) = hub.bound else { return Poll::Ready(hub.lock()) };
        explorer::tell(Step::Contend);
        let signalled = self.signalled;
        let has_room = |state: &State| signalled < state.waiters.slowest().saturating_add(bound);
        loop {
            let state = hub.lock();
            if has_room(&state) {
                return Poll::Ready(state);
            }
            drop(state);
            let waker = waker.clone();
            let mut state = hub.lock();
            if !has_room(&state) {
                let _earlier = state.awaiting_room.enlist(&mut self.room_key, waker);
                drop(state);
                explorer::tell(Step::Wait("room in a bounded phaser"));
                return Poll::Pending;
            }
        }
    }
}

impl Phaser {
    /// Adds a registration that has passed `phase` phases.
    pub(super) fn join(hub: Arc<Hub>, mode: Mode, phase: u64) -> Phaser {
        let progress = Progress { signalled: phase, waited: phase, ..Progress::default() };
        let joined = Phaser { hub, mode, progress };
        let mut state = joined.hub.lock();
        if mode.signals() {
            state.signallers.add(phase);
        }
        if joined.is_tallied_waiter() {
            state.waiters.add(phase);
        }
        drop(state);
        joined
    }

    /// A plain barrier leaves its waiters out of the tally, which saves each a turn at the lock.
    #[inline]
    fn is_tallied_waiter(&self) -> bool {
        self.mode == Mode::WaitOnly || self.mode.waits() && self.hub.bound.is_some()
    }

    #[inline]
    pub(super) fn is_between_signal_and_wait(&self) -> bool {
        self.mode.waits() && self.progress.signalled > self.progress.waited
    }

    #[inline]
    pub(super) fn owes_signal(&self) -> bool {
        self.mode.signals() && !self.is_between_signal_and_wait()
    }

    #[cfg_attr(feature = "analysis", track_caller)]
    pub(super) fn poll_signal(&mut self, waker: &Waker) -> Poll<()> {
        if self.owes_signal() {
            ready!(self.note_arrival(waker));
            let mut state = ready!(self.progress.poll_room(&self.hub, waker));
            self.progress.signal(&mut state);
            self.hub.settle(state, self.progress.standing());
        }
        Poll::Ready(())
    }

    #[inline]
    #[cfg_attr(feature = "analysis", track_caller)]
    pub(super) fn poll_wait(&mut self, waker: &Waker) -> Poll<()> {
        explorer::tell(Step::Await(explorer::Arrival::Value));
        if !self.hub.is_complete(self.progress.waited) {
            ready!(self.poll_incomplete(waker));
        }
        self.end_wait();
        Poll::Ready(())
    }

    #[cfg_attr(feature = "analysis", track_caller)]
    fn poll_incomplete(&mut self, waker: &Waker) -> Poll<()> {
        let kept = waker.clone();
        let mut state = self.hub.lock();
        if state.completed > self.progress.waited {
            return Poll::Ready(());
        }
        let _earlier = self.progress.await_phase(&mut state, kept);
        drop(state);
        self.note_wait(waker);
        Poll::Pending
    }

    #[inline(never)]
    #[cfg_attr(feature = "analysis", track_caller)]
    fn poll_next(&mut self, is_first_poll: bool, waker: &Waker) -> Poll<()> {
        if is_first_poll {
            ready!(heed_cancellation(waker));
        }
        // Observers must hear of each signal, and take a waker that stays behind for a wait on something foreign.
        let is_barrier = self.mode.waits() && self.hub.bound.is_none() && !observe::may_be_observed();
        if is_barrier && self.owes_signal() {
            ready!(self.poll_at_barrier(waker));
        } else {
            ready!(self.poll_signal(waker));
        }
        if self.mode.waits() { self.poll_wait(waker) } else { Poll::Ready(()) }
    }

    /// Signals, and suspends unless that was the last signal. From now on `waker` is woken in every phase.
    fn poll_at_barrier(&mut self, waker: &Waker) -> Poll<()> {
        let is_known = self.progress.standing().is_some_and(|standing| standing.waker.will_wake(waker));
        let new = (!is_known).then(|| StandingWaker::new(waker.clone()));
        let mut earlier = None;
        let mut state = self.hub.lock();
        if let Some(new) = new {
            state.standing.add(&new);
            earlier = self.progress.standing.replace(new);
        }
        if let Some(earlier) = &earlier {
            state.standing.remove(earlier);
        }
        self.progress.signal(&mut state);
        if state.signallers.slowest() > state.completed {
            self.hub.settle(state, self.progress.standing());
            return Poll::Ready(());
        }
        self.hub.issue_passes(&mut state);
        Poll::Pending
    }

    /// Every wait that observers or the bound must hear of ends here, with its phase complete.
    #[inline]
    fn end_wait(&mut self) {
        self.note_end_of_wait();
        let phase = self.progress.waited;
        self.progress.waited += 1;
        if self.is_tallied_waiter() {
            self.hub.move_waiters(|waiters| waiters.step(phase, 1));
        }
    }
}

/// The future that `poll` makes, which a cancelled task does not get through.
pub(super) fn step(mut poll: impl FnMut(&Waker) -> Poll<()> + Unpin) -> impl Future<Output = ()> + Unpin {
    let mut is_unpolled = true;
    poll_fn(move |cx| {
        if std::mem::take(&mut is_unpolled) {
            ready!(heed_cancellation(cx.waker()));
        }
        poll(cx.waker())
    })
}

/// The future of [`Phaser::next`]. With a standing waker, both polls of a usual phase end here and take no lock.
pub(super) struct Next<'a> {
    pub(super) phaser: &'a mut Phaser,
    pub(super) is_unpolled: bool,
}

impl Future for Next<'_> {
    type Output = ();

    #[inline(always)]
    #[cfg_attr(feature = "analysis", track_caller)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Next { phaser, is_unpolled } = self.get_mut();
        let is_first_poll = std::mem::take(is_unpolled);
        let Phaser { hub, progress, .. } = &mut **phaser;
        if let Some(standing) = progress.standing().filter(|_| !observe::may_be_observed()) {
            if progress.signalled > progress.waited {
                if !is_first_poll && hub.is_complete(progress.waited) {
                    progress.waited += 1;
                    return Poll::Ready(());
                }
            } else if standing.waker.will_wake(cx.waker()) && hub.take_pass() {
                progress.signalled += 1;
                return Poll::Pending;
            }
        }
        phaser.poll_next(is_first_poll, cx.waker())
    }
}

impl Drop for Phaser {
    fn drop(&mut self) {
        self.note_leaving();
        let Progress { signalled, waited, phase_key, room_key, .. } = self.progress;
        let mut state = self.hub.lock();
        let _wakers = (state.awaiting_phase.withdraw(phase_key), state.awaiting_room.withdraw(room_key));
        if let Some(standing) = self.progress.standing() {
            state.standing.remove(standing);
        }
        if self.mode.signals() {
            state.signallers.remove(signalled);
        }
        self.hub.settle(state, None);
        if self.is_tallied_waiter() {
            self.hub.move_waiters(|waiters| waiters.remove(waited));
        }
    }
}
