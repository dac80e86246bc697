//! The wakers of tasks that are all woken together, round after round.

use slab::Slab;
use std::task::Waker;

/// Lives under the phaser's lock, so it hands every waker back instead of waking or dropping it.
#[derive(Default)]
pub(super) struct Sleepers {
    wakers: Slab<Waker>,
    round: u64,
}

/// Where a registration's waker is. It lapses when the round ends.
#[derive(Clone, Copy)]
pub(super) struct Bed {
    round: u64,
    key: usize,
}

impl Sleepers {
    /// Keeps `waker`, and returns the one that it replaces.
    #[inline]
    pub(super) fn enlist(&mut self, bed: &mut Option<Bed>, waker: Waker) -> Option<Waker> {
        let earlier = self.withdraw(*bed);
        *bed = Some(Bed { round: self.round, key: self.wakers.insert(waker) });
        earlier
    }

    #[inline]
    pub(super) fn withdraw(&mut self, bed: Option<Bed>) -> Option<Waker> {
        bed.filter(|bed| bed.round == self.round).map(|bed| self.wakers.remove(bed.key))
    }

    /// Ends the round. The next is likely to be as large.
    pub(super) fn take(&mut self) -> Slab<Waker> {
        if self.wakers.is_empty() {
            return Slab::new();
        }
        self.round += 1;
        let next = Slab::with_capacity(self.wakers.len());
        std::mem::replace(&mut self.wakers, next)
    }
}
