//! The wakers of a barrier's members, which stay from phase to phase so that an arrival need not list one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::Waker;

/// Lives under the phaser's lock. All are woken when a phase is complete, from a copy that needs no lock.
#[derive(Clone, Default)]
pub(super) struct StandingWakers(Option<Arc<Vec<Arc<StandingWaker>>>>);

/// One member's waker. Its registration holds it too, and drops it last, so no waker is dropped under the lock.
pub(super) struct StandingWaker {
    pub(super) waker: Waker,
    /// Used only under the lock.
    index: AtomicUsize,
}

impl StandingWaker {
    pub(super) fn new(waker: Waker) -> Arc<StandingWaker> {
        Arc::new(StandingWaker { waker, index: AtomicUsize::new(0) })
    }
}

impl StandingWakers {
    pub(super) fn add(&mut self, standing: &Arc<StandingWaker>) {
        let list = self.edit();
        standing.index.store(list.len(), Relaxed);
        list.push(standing.clone());
    }

    pub(super) fn remove(&mut self, standing: &StandingWaker) {
        let (list, index) = (self.edit(), standing.index.load(Relaxed));
        list.swap_remove(index);
        if let Some(moved) = list.get(index) {
            moved.index.store(index, Relaxed);
        }
    }

    fn edit(&mut self) -> &mut Vec<Arc<StandingWaker>> {
        Arc::make_mut(self.0.get_or_insert_default())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &StandingWaker> {
        self.0.as_deref().map_or(&[][..], Vec::as_slice).iter().map(|standing| &**standing)
    }
}
