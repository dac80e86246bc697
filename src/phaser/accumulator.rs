//! A reduction that starts afresh in each phase.

use super::Phaser;
use super::state::Hub;
use crate::primitives::Mutex;
use crate::primitives::explorer::{self, Step};
use std::collections::BTreeMap;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

/// Combines what tasks put in one phase, for all to read in the next. [`Phaser::accumulator`] makes one, and
/// its clones share their values.
pub struct PhaserAccumulator<T>(Arc<Reduction<T>>);

struct Reduction<T> {
    hub: Arc<Hub>,
    identity: T,
    op: Box<dyn Fn(T, T) -> T + Send + Sync>,
    phases: Mutex<BTreeMap<u64, Slot<T>>>,
}

/// A putter takes the partial result away to combine it outside the lock. Every put ends before its task
/// signals, so the whole result is back when the phase is complete.
struct Slot<T> {
    partial: Option<T>,
    /// How many partial results have been taken away and not brought back. Only a panic leaves any.
    away: usize,
    /// Made by the first reader, so that readers can clone it outside the lock.
    whole: Option<Arc<T>>,
}

impl Phaser {
    /// Makes an accumulator on this phaser. `op` must be associative and commutative, since values are
    /// combined as they come. A phase in which nothing was put gives `identity`.
    ///
    /// ```
    /// use serrano::Mode;
    ///
    /// serrano::run(|cx| {
    ///     serrano::finish_phased(async move |ph| {
    ///         let sum = ph.accumulator(0, |a, b| a + b);
    ///         for n in 1..=4 {
    ///             let (mut ph, sum) = (ph.register(Mode::SignalWait), sum.clone());
    ///             cx.spawn(async move {
    ///                 for round in 1..=3 {
    ///                     sum.put(&ph, n * round);
    ///                     ph.next().await;
    ///                     assert_eq!(sum.get(&ph), 10 * round);
    ///                 }
    ///             });
    ///         }
    ///     })
    /// });
    /// ```
    pub fn accumulator<T>(
        &self,
        identity: T,
        op: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> PhaserAccumulator<T> {
        let (hub, op) = (self.hub.clone(), Box::new(op));
        PhaserAccumulator(Arc::new(Reduction { hub, identity, op, phases: Mutex::default() }))
    }
}

impl<T> PhaserAccumulator<T> {
    /// Contributes `value` to the phase that `registration` will signal next.
    ///
    /// # Panics
    /// If `registration` is wait-only, or is on another phaser.
    #[track_caller]
    pub fn put(&self, registration: &Phaser, mut value: T) {
        self.check(registration);
        assert!(
            registration.mode.signals(),
            "a WaitOnly registration may not put to an accumulator, since no phase would wait for its value; \
             register with a mode that signals"
        );
        explorer::tell(Step::Contend);
        let phase = registration.progress.signalled;
        let mut has_combined = false;
        loop {
            let mut phases = self.0.phases.lock();
            let Some(slot) = phases.get_mut(&phase) else {
                phases.insert(phase, Slot { partial: Some(value), away: 0, whole: None });
                drop(phases);
                return self.forget_unreadable();
            };
            slot.away -= usize::from(has_combined);
            let Some(partial) = slot.partial.take() else {
                slot.partial = Some(value);
                return;
            };
            slot.away += 1;
            drop(phases);
            (value, has_combined) = ((self.0.op)(partial, value), true);
        }
    }

    /// The result of the last phase that `registration` waited for, and the identity before its first.
    ///
    /// # Panics
    /// If `registration` is signal-only, or is on another phaser. Also if `op` panicked in that phase, since
    /// values were lost.
    #[track_caller]
    pub fn get(&self, registration: &Phaser) -> T
    where
        T: Clone,
    {
        self.check(registration);
        assert!(
            registration.mode.waits(),
            "a SignalOnly registration may not read an accumulator, since it waits for no phase; \
             register with a mode that waits"
        );
        let Some(phase) = registration.progress.waited.checked_sub(1) else { return self.0.identity.clone() };
        let whole = self.whole(phase);
        whole.as_deref().unwrap_or(&self.0.identity).clone()
    }

    #[track_caller]
    fn whole(&self, phase: u64) -> Option<Arc<T>> {
        let mut phases = self.0.phases.lock();
        let slot = phases.get_mut(&phase)?;
        if slot.away > 0 {
            drop(phases);
            panic!(
                "part of phase {phase}'s total is missing, because the accumulator's operation panicked; \
                 let such a panic end the finish"
            );
        }
        if let Some(result) = slot.partial.take() {
            slot.whole = Some(Arc::new(result));
        }
        slot.whole.clone()
    }

    fn forget_unreadable(&self) {
        let oldest = self.0.hub.oldest_readable();
        let take_one = || {
            let mut phases = self.0.phases.lock();
            phases.first_entry().filter(|first| *first.key() < oldest).map(|first| first.remove())
        };
        std::iter::from_fn(take_one).for_each(drop);
    }

    #[track_caller]
    fn check(&self, registration: &Phaser) {
        assert!(
            Arc::ptr_eq(&self.0.hub, &registration.hub),
            "an accumulator was used with a registration on another phaser; \
             pass one on the phaser that made the accumulator"
        );
    }
}

impl<T> Clone for PhaserAccumulator<T> {
    fn clone(&self) -> Self {
        PhaserAccumulator(self.0.clone())
    }
}

// A panic in the operation spoils its phase, and whoever reads that is told.
impl<T: RefUnwindSafe> UnwindSafe for PhaserAccumulator<T> {}
impl<T: RefUnwindSafe> RefUnwindSafe for PhaserAccumulator<T> {}

opaque_debug!(PhaserAccumulator<T>);
