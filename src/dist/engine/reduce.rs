//! Caches that drop duplicate messages, or combine those with one key, before they reach a block.
//!
//! Each lane has a direct-mapped cache. Hashing and combining are the user's code, so no lock guards it:
//! whoever works on a cache takes it out of its cell, and a sender that finds the cell empty goes without.

use std::any::Any;
use std::mem;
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
        let cell = || AtomicCell::new(Some(Box::new(Cache { places: Vec::new(), entries: Vec::new() })));
        Box::new(TypedCaches { rule: self, lanes: (0..lanes).map(|_| Padded::new(cell())).collect() })
    }
}

pub(crate) struct TypedCaches<T> {
    rule: Arc<Rule<T>>,
    lanes: Vec<Padded<Cell<T>>>,
}

type Cell<T> = AtomicCell<Option<Box<Cache<T>>>>;

struct Cache<T> {
    /// For each slot, zero or the position of its entry from one up. Allocated on first use, and small, because an
    /// epoch that sends one message pays for all of it.
    places: Vec<u16>,
    /// Under a rule that merges, these are still to be sent. The ledger counts the cache while there are any (L2).
    entries: Vec<Entry<T>>,
}

struct Entry<T> {
    slot: u16,
    destination: u32,
    /// `None` while it is being merged.
    message: Option<T>,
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
        let Cache { places, entries } = &mut *cache;
        if places.is_empty() {
            *places = vec![0; 1 << SLOT_BITS];
        }
        let mut absorbed = 0;
        // A panic here loses other senders' messages, so it must fail the epoch even if this sender catches it.
        state.guard(|| {
            for (destination, message) in messages {
                let hash = (rule.hash)(&message) ^ u64::from(destination);
                let slot = (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as u16;
                let place = &mut places[usize::from(slot)];
                if *place == 0 {
                    if rule.merge.is_some() && entries.is_empty() {
                        duties |= state.begin_wait(lane, target.urgent);
                        if duties.has(Duties::REFUSED) {
                            return;
                        }
                    }
                    entries.push(Entry { slot, destination, message: None });
                    *place = entries.len() as u16;
                }
                let entry = &mut entries[usize::from(*place) - 1];
                let (old, elsewhere) =
                    (entry.message.take(), mem::replace(&mut entry.destination, destination));
                let hit =
                    elsewhere == destination && old.as_ref().is_some_and(|old| (rule.same)(old, &message));
                absorbed += usize::from(hit);
                entry.message = Some(match (&rule.merge, old) {
                    (Some(merge), Some(old)) if hit => merge(old, message),
                    (Some(_), Some(evicted)) => {
                        duties |= write(elsewhere, &evicted);
                        message
                    }
                    (None, _) if !hit => {
                        duties |= write(destination, &message);
                        message
                    }
                    _ => message,
                });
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
        if !cache.entries.is_empty() {
            let Cache { places, entries } = &mut *cache;
            entries.iter().for_each(|entry| places[usize::from(entry.slot)] = 0);
            state.guard(|| {
                for Entry { destination, message, .. } in entries.drain(..) {
                    let target = Target {
                        channel: self.rule.channel,
                        destination: destination as usize,
                        urgent: false,
                    };
                    message.inspect(|message| duties |= state.write(lane, target, self.rule.codec, message));
                }
            });
            state.ledger.end_wait();
        }
        self.lanes[lane].store(Some(cache));
        state.discharge(duties);
        true
    }
}
