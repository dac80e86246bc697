//! The wakers of tasks that are all woken together, round after round.

use slab::Slab;
use std::task::Waker;

/// Lives under its owner's lock, so it hands every waker back instead of waking or dropping it.
#[derive(Default)]
pub(crate) struct WakerSet {
    wakers: Slab<Waker>,
    round: u64,
}

/// Where one waiter's waker is. It lapses when the round ends.
#[derive(Clone, Copy)]
pub(crate) struct WakerKey {
    round: u64,
    index: usize,
}

impl WakerSet {
    /// Keeps `waker` under `key`, and returns the one that it replaces.
    #[inline]
    pub(crate) fn enlist(&mut self, key: &mut Option<WakerKey>, waker: Waker) -> Option<Waker> {
        let earlier = self.withdraw(*key);
        *key = Some(WakerKey { round: self.round, index: self.wakers.insert(waker) });
        earlier
    }

    /// Takes out the waker under `key`, unless its round has ended. The key is not to be used again.
    #[inline]
    pub(crate) fn withdraw(&mut self, key: Option<WakerKey>) -> Option<Waker> {
        key.filter(|key| key.round == self.round).map(|key| self.wakers.remove(key.index))
    }

    /// Ends the round, and returns its wakers. The next is likely to be as large.
    pub(crate) fn take(&mut self) -> Slab<Waker> {
        if self.wakers.is_empty() {
            return Slab::new();
        }
        self.round += 1;
        let next = Slab::with_capacity(self.wakers.len());
        std::mem::replace(&mut self.wakers, next)
    }
}
