//! Caches that drop duplicate messages, or combine those with one key, before they reach a block.
//!
//! Each lane has a direct-mapped cache. Hashing and combining are the user's code, so no lock guards it:
//! whoever works on a cache takes it out of its cell, and a sender that finds the cell empty goes without.

use std::any::Any;
use std::sync::Arc;

use crossbeam_utils::atomic::AtomicCell;

use super::coalesce::{Duties, Target};
use super::codec::Codec;
use super::state::EpochState;
use super::wire::Block;
use crate::primitives::Padded;

const SLOT_BITS: u32 = if cfg!(miri) { 4 } else { 13 };

/// How to reduce the messages of one channel.
pub(crate) trait Reduction: Send + Sync {
    fn caches(self: Arc<Self>, lanes: usize) -> Box<dyn Caches>;
}

/// One channel's caches in one epoch.
pub(crate) trait Caches: Any + Send + Sync {
    /// Reduces a block that is passing through this rank.
    fn forward(
        &self,
        state: &EpochState,
        lane: usize,
        target: Target,
        block: Block<'_>,
    ) -> Result<(), String>;

    /// Writes out what waits in the lane's cache, or gives `false` if somebody is using it.
    fn drain(&self, state: &EpochState, lane: usize) -> bool;
}

type SameKey<T> = Box<dyn Fn(&T, &T) -> bool + Send + Sync>;

pub(crate) struct Rule<T> {
    pub channel: usize,
    pub codec: Codec<T>,
    pub hash: Box<dyn Fn(&T) -> u64 + Send + Sync>,
    pub same: SameKey<T>,
    /// Without one, a message is sent at once and remembered, and its duplicates are dropped.
    pub merge: Option<Box<dyn Fn(T, T) -> T + Send + Sync>>,
}

impl<T: Send + 'static> Reduction for Rule<T> {
    fn caches(self: Arc<Self>, lanes: usize) -> Box<dyn Caches> {
        let cell = || AtomicCell::new(Some(Box::new(Cache { slots: Vec::new(), waiting: Vec::new() })));
        Box::new(TypedCaches { rule: self, lanes: (0..lanes).map(|_| Padded(cell())).collect() })
    }
}

pub(crate) struct TypedCaches<T> {
    rule: Arc<Rule<T>>,
    lanes: Vec<Padded<Cell<T>>>,
}

type Cell<T> = AtomicCell<Option<Box<Cache<T>>>>;

struct Cache<T> {
    /// A message and its destination. Allocated on first use.
    slots: Vec<Option<(u32, T)>>,
    /// The slots whose messages are still to be sent. The ledger counts the cache while there are any (L2).
    waiting: Vec<u32>,
}

impl<T: Send + 'static> TypedCaches<T> {
    /// Sends each message to its destination, unless the cache absorbs it.
    pub fn absorb(
        &self,
        state: &EpochState,
        lane: usize,
        target: Target,
        messages: impl IntoIterator<Item = (u32, T)>,
    ) -> Duties {
        let rule = &*self.rule;
        let write = |destination: u32, message: &T| {
            state.write(lane, Target { destination: destination as usize, ..target }, rule.codec, message)
        };
        let mut duties = Duties::NONE;
        let Some(mut cache) = self.lanes[lane].take() else {
            messages.into_iter().for_each(|(destination, message)| duties |= write(destination, &message));
            return duties;
        };
        cache.slots.resize_with(1 << SLOT_BITS, || None);
        let mut absorbed = 0;
        // A panic here loses other senders' messages, so it must fail the epoch even if this sender catches it.
        state.guard(|| {
            for (destination, message) in messages {
                let hash = (rule.hash)(&message) ^ u64::from(destination);
                let index = (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize;
                let old = cache.slots[index].take();
                let hit =
                    old.as_ref().is_some_and(|old| old.0 == destination && (rule.same)(&old.1, &message));
                absorbed += usize::from(hit);
                let kept = match (&rule.merge, old) {
                    (None, _) => {
                        if !hit {
                            duties |= write(destination, &message);
                        }
                        message
                    }
                    (Some(merge), Some((_, old))) if hit => merge(old, message),
                    (Some(_), Some((elsewhere, evicted))) => {
                        duties |= write(elsewhere, &evicted);
                        message
                    }
                    (Some(_), None) => {
                        if cache.waiting.is_empty() {
                            duties |= state.begin_wait(lane, target.urgent);
                            if duties.has(Duties::REFUSED) {
                                return;
                            }
                        }
                        cache.waiting.push(index as u32);
                        message
                    }
                };
                cache.slots[index] = Some((destination, kept));
            }
        });
        self.lanes[lane].store(Some(cache));
        if absorbed > 0 {
            let gauges = &state.node.gauges;
            if rule.merge.is_some() { &gauges.combined } else { &gauges.duplicates }.add(absorbed);
        }
        duties
    }
}

impl<T: Send + 'static> Caches for TypedCaches<T> {
    fn forward(
        &self,
        state: &EpochState,
        lane: usize,
        target: Target,
        block: Block<'_>,
    ) -> Result<(), String> {
        let messages = (self.rule.codec.decode)(block.bytes, block.count)?;
        let addressed = messages.into_iter().map(|message| (block.destination as u32, message));
        state.discharge(self.absorb(state, lane, target, addressed));
        Ok(())
    }

    fn drain(&self, state: &EpochState, lane: usize) -> bool {
        if self.rule.merge.is_none() {
            return true;
        }
        let Some(mut cache) = self.lanes[lane].take() else { return false };
        let mut duties = Duties::NONE;
        if !cache.waiting.is_empty() {
            let Cache { slots, waiting } = &mut *cache;
            state.guard(|| {
                for (destination, message) in
                    waiting.drain(..).filter_map(|index| slots[index as usize].take())
                {
                    let destination = destination as usize;
                    let target = Target { channel: self.rule.channel, destination, urgent: false };
                    duties |= state.write(lane, target, self.rule.codec, &message);
                }
            });
            state.ledger.end_wait();
        }
        self.lanes[lane].store(Some(cache));
        state.discharge(duties);
        true
    }
}
