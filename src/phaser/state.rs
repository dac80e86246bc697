//! What the registrations of one phaser share.
//!
//! Every count changes under one lock. A task joins at its parent's counts, and the parent still holds that
//! phase back, so joining never reopens a phase. A waiter tests its phase and lists its waker in one step.
//! The number of completed phases is also published outside the lock, so that a woken task need not take it.
//!
//! Most arrivals at a barrier take no lock either. The lock's holder may issue *passes* for all but one of the
//! signals that the phase lacks. A member with a [standing waker](super::standing) signals by taking one, and so is
//! never the last. The next holder withdraws those that are left, and counts the others as signals before it does
//! anything else.
//!
//! Models: `loom-tests/tests/models/phasers.rs`.

use super::observed::Phases;
use super::standing::{StandingWaker, StandingWakers};
use super::tally::Tally;
use crate::primitives::atomic::{AtomicIsize, AtomicU64, Ordering::*};
use crate::primitives::explorer::{self, Step};
use crate::primitives::{Mutex, MutexGuard, Padded, WakerSet};
use crate::raw::contain;
use crate::raw::observe::Origin;
use crate::wait::wake_all;
use std::panic::Location;

pub(super) struct Hub {
    state: Mutex<State>,
    completed: Padded<AtomicU64>,
    /// Below zero once somebody has found none.
    passes: Padded<AtomicIsize>,
    pub(super) bound: Option<u64>,
    /// How many finishes enclosed the creator.
    pub(super) depth: usize,
    pub(super) phases: Phases,
    pub(super) origin: Origin,
}

#[derive(Default)]
pub(super) struct State {
    /// Every phase below this is complete.
    pub(super) completed: u64,
    /// Signals given, for each registration that signals.
    pub(super) signallers: Tally,
    /// Waits ended, for each registration that the bound or an accumulator must wait for.
    pub(super) waiters: Tally,
    /// The statement that holds back the phase `completed`.
    pub(super) single: Option<Single>,
    /// All wait for the phase `completed`: nobody can have passed it.
    pub(super) awaiting_phase: WakerSet,
    pub(super) awaiting_room: WakerSet,
    pub(super) standing: StandingWakers,
    passes_issued: usize,
}

pub(super) struct Single {
    pub(super) site: &'static Location<'static>,
    /// The participants that could still run it.
    pub(super) offers: usize,
    pub(super) stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    AwaitsSignals,
    Due,
    Running,
}

impl Hub {
    pub(super) fn new(bound: Option<u64>, depth: usize, origin: Origin) -> Hub {
        Hub {
            state: Mutex::default(),
            completed: Padded::new(AtomicU64::new(0)),
            passes: Padded::new(AtomicIsize::new(0)),
            bound,
            depth,
            phases: Phases::default(),
            origin,
        }
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        if state.passes_issued > 0 {
            self.count_passes(&mut state);
        }
        state
    }

    fn count_passes(&self, state: &mut State) {
        // Acquire: collects what each taker did before it signalled.
        let left = self.passes.swap(0, Acquire).max(0) as usize;
        let taken = std::mem::take(&mut state.passes_issued) - left;
        if taken > 0 {
            state.signallers.step(state.completed, taken);
        }
    }

    /// The last step of a turn at the lock, while the phase `completed` lacks a signal.
    pub(super) fn issue_passes(&self, state: &mut State) {
        state.passes_issued = state.signallers.laggards() - 1;
        if state.passes_issued > 0 {
            self.passes.swap(state.passes_issued as isize, Relaxed);
        }
    }

    /// Signals for a member that has a standing waker and owes a signal, which can only be for the phase `completed`.
    #[inline]
    pub(super) fn take_pass(&self) -> bool {
        self.passes.fetch_sub(1, Release) > 0
    }

    /// If so, whatever its signallers did before they signalled is visible.
    #[inline]
    pub(super) fn is_complete(&self, phase: u64) -> bool {
        self.completed.load(Acquire) > phase
    }

    /// Ends a change to the signallers or the single statement: completes what can be, and wakes its waiters.
    /// `caller` is awake, and needs no wake.
    #[inline]
    pub(super) fn settle(&self, state: MutexGuard<'_, State>, caller: Option<&StandingWaker>) {
        if state.signallers.slowest() > state.completed {
            self.change_phase(state, caller);
        }
    }

    fn change_phase(&self, mut state: MutexGuard<'_, State>, caller: Option<&StandingWaker>) {
        let mut standing = StandingWakers::default();
        match &mut state.single {
            Some(Single { stage: stage @ Stage::AwaitsSignals, .. }) => *stage = Stage::Due,
            Some(_) => return,
            None => {
                state.completed = state.signallers.slowest();
                self.completed.store(state.completed, Release);
                standing = state.standing.clone();
            }
        }
        let woken = state.awaiting_phase.take();
        drop(state);
        wake_all(woken.into_iter().map(|(_, waker)| waker));
        for member in standing.iter().filter(|&each| caller.is_none_or(|caller| !std::ptr::eq(each, caller)))
        {
            contain(|| member.waker.wake_by_ref());
        }
    }

    /// Changes the waiters' counts, and wakes the signallers if that makes room.
    pub(super) fn move_waiters(&self, change: impl FnOnce(&mut Tally)) {
        if self.bound.is_some() {
            explorer::tell(Step::Contend);
        }
        let mut state = self.lock();
        let slowest = state.waiters.slowest();
        change(&mut state.waiters);
        if state.waiters.slowest() > slowest {
            let woken = state.awaiting_room.take();
            drop(state);
            wake_all(woken.into_iter().map(|(_, waker)| waker));
        }
    }

    /// The oldest phase whose result a registration can still read.
    pub(super) fn oldest_readable(&self) -> u64 {
        let state = self.lock();
        // A waiter that also signals is not always in the tally, but is at most one phase behind.
        state.waiters.slowest().min(state.completed.saturating_sub(1)).saturating_sub(1)
    }
}
