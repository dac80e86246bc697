//! What observers are told of a phaser. Each phase orders its signals before its waits, and in a bounded phaser
//! its waits before the signals that they make room for.

use super::Phaser;
use super::state::Hub;
use crate::raw::observe::{self, Event, HookSlot, SLOTS, SyncKind};
use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::panic::Location;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Poll, Waker};

/// The phases that somebody may still ask about. A model need not see this lock, which orders nothing.
#[derive(Default)]
pub(super) struct Phases([Mutex<BTreeMap<u64, Arc<Phase>>>; SLOTS]);

#[derive(Default)]
struct Phase {
    signals: HookSlot,
    waits: HookSlot,
}

/// Tells a registration from the others, once a task has claimed it.
#[derive(Clone, Copy, Default)]
pub(super) struct Party([Option<NonZeroU64>; SLOTS]);

impl Hub {
    fn phase(&self, number: u64) -> Arc<Phase> {
        let Some(phases) = self.phases.0.first() else { return Arc::default() };
        let lock = || phases.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(phase) = lock().get(&number) {
            return phase.clone();
        }
        let oldest = self.oldest_readable().saturating_sub(self.bound.unwrap_or(0));
        let mut phases = lock();
        while let Some(first) = phases.first_entry().filter(|first| *first.key() < oldest) {
            first.remove();
        }
        phases.entry(number).or_default().clone()
    }
}

impl Phaser {
    /// Tells [diagnostics](crate::Builder::diagnostics) that this registration stays with the running task, so that
    /// a deadlock through it is found even while other tasks run. If it moves after all, claim it again there.
    ///
    /// ```
    /// serrano::run(|_| serrano::finish_phased(async |mut phaser| {
    ///     phaser.claim();
    ///     phaser.next().await;
    /// }));
    /// ```
    #[cfg(feature = "analysis")]
    pub fn claim(&mut self) {
        use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
        static PARTIES: AtomicU64 = AtomicU64::new(1);
        if observe::may_be_observed() && self.mode.signals() {
            let party = &mut self.progress.party.0[0];
            *party = party.or_else(|| NonZeroU64::new(PARTIES.fetch_add(1, Relaxed)));
            self.note_debt(self.progress.signalled, true);
        }
    }

    fn note_debt(&self, phase: u64, is_owed: bool) {
        if let Some(&Some(party)) = self.progress.party.0.first() {
            let phase = self.hub.phase(phase);
            observe::notice(|| Event::Claim { hook_slot: &phase.signals, party: party.get(), is_owed });
        }
    }

    /// Comes before a signal that may need room. Once there is room it stays, so the signal then goes through.
    #[inline(always)]
    #[cfg_attr(feature = "analysis", track_caller)]
    pub(super) fn note_arrival(&mut self, waker: &Waker) -> Poll<()> {
        if observe::may_be_observed() { self.note_arrival_observed(waker) } else { Poll::Ready(()) }
    }

    #[cold]
    #[cfg_attr(feature = "analysis", track_caller)]
    fn note_arrival_observed(&mut self, waker: &Waker) -> Poll<()> {
        if let Some(freeing) = self.hub.bound.and_then(|bound| self.progress.signalled.checked_sub(bound)) {
            let freeing = self.hub.phase(freeing);
            if self.progress.poll_room(&self.hub, waker).is_pending() {
                freeing.waits.wait(SyncKind::Phaser, waker, Location::caller(), self.hub.origin.site());
                return Poll::Pending;
            }
            freeing.waits.acquire(SyncKind::Phaser);
        }
        self.note_signal();
        Poll::Ready(())
    }

    #[inline(always)]
    pub(super) fn note_signal(&self) {
        if observe::may_be_observed() {
            self.note_last_signal();
            self.note_debt(self.progress.signalled + 1, true);
        }
    }

    #[cold]
    fn note_last_signal(&self) {
        self.note_debt(self.progress.signalled, false);
        self.hub.phase(self.progress.signalled).signals.release(SyncKind::Phaser);
    }

    #[inline(always)]
    #[cfg_attr(feature = "analysis", track_caller)]
    pub(super) fn note_wait(&self, waker: &Waker) {
        let (site, made_at) = (Location::caller(), self.hub.origin.site());
        self.on_awaited_phase(|phase| phase.signals.wait(SyncKind::Phaser, waker, site, made_at));
    }

    /// Comes before the count of waits goes up.
    #[inline(always)]
    pub(super) fn note_end_of_wait(&self) {
        self.on_awaited_phase(|phase| {
            phase.signals.acquire(SyncKind::Phaser);
            self.hub.bound.inspect(|_| phase.waits.release(SyncKind::Phaser));
        });
    }

    /// A single statement comes after every signal of its phase, and before every wait.
    #[inline(always)]
    pub(super) fn run_single(&self, statement: impl FnOnce()) {
        self.on_awaited_phase(|phase| phase.signals.acquire(SyncKind::Phaser));
        statement();
        self.on_awaited_phase(|phase| phase.signals.release(SyncKind::Phaser));
    }

    #[inline(always)]
    pub(super) fn note_leaving(&self) {
        self.on_awaited_phase(|phase| {
            phase.signals.stop_waiting();
            if let Some(bound) = self.hub.bound {
                self.hub.phase(self.progress.signalled.saturating_sub(bound)).waits.stop_waiting();
                self.mode.waits().then(|| phase.waits.release(SyncKind::Phaser));
            }
            self.mode.signals().then(|| self.note_last_signal());
        });
    }

    #[inline(always)]
    fn on_awaited_phase(&self, tell: impl FnOnce(&Phase)) {
        if observe::may_be_observed() {
            tell(&self.hub.phase(self.progress.waited));
        }
    }
}
