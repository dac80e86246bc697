//! Everything that a rank has registered. It must be the same on all ranks, and an epoch works from a snapshot.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::dispatch::Delivery;
use super::reduce::Reduction;
use super::wire::Block;
use crate::dist::distribution::{OwnerFn, mix};
use crate::dist::global::{Tally, UpdateFn};

/// The channels that every table starts with.
pub(crate) const REPLY: usize = 0;
pub(crate) const FENCE: usize = 1;

/// The signature of a place whose channel has been released. Those of handles are odd.
const VACANT: u32 = 0;

/// Decodes a block and handles its messages, or says why it cannot be decoded.
pub(crate) type Receiver = Arc<dyn Fn(&Delivery<'_>, Block<'_>) -> Result<(), String> + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// May linger in a block, and is held until the next superstep in bulk-synchronous mode.
    OneWay,
    /// Somebody waits for it, so it is flushed soon and never held.
    Awaited,
}

#[derive(Clone)]
pub(crate) struct Channel {
    pub name: String,
    pub class: Class,
    pub signature: u32,
    pub receiver: Option<Receiver>,
    pub reduction: Option<Arc<dyn Reduction>>,
    /// The size of its messages, if a `Sieve` drops their duplicates in place of a reduction.
    pub sifted_bytes: Option<usize>,
}

/// A channel's place in its table, and a check that a handle came from that table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ChannelId {
    pub index: u32,
    pub signature: u32,
}

/// The index and the signature of each channel that a rank, or every rank of a group, has released.
pub(crate) type Released = BTreeSet<(u32, u32)>;

/// What both have released.
pub(crate) fn by_both(mut left: Released, right: &Released) -> Released {
    left.retain(|channel| right.contains(channel));
    left
}

#[derive(Clone, Default)]
pub(crate) struct Table {
    pub channels: Vec<Channel>,
    /// The places in `channels` that are free for reuse.
    vacant: Vec<usize>,
    pub distributions: Vec<OwnerFn>,
    pub updates: Vec<UpdateFn>,
    pub counters: Vec<Arc<Tally>>,
    /// A line for each registration, in order, since the ranks last released something together.
    pub entries: Vec<String>,
    /// A hash of all registrations.
    pub fingerprint: u64,
}

impl Table {
    /// `settings` describes those on which the ranks must agree.
    pub fn new(settings: String) -> Self {
        let mut table = Self::default();
        table.record(settings);
        table.declare("reply", "built-in channel", Class::Awaited);
        table.declare("fence", "built-in channel", Class::Awaited);
        table.channels[REPLY].receiver =
            Some(Arc::new(|delivery, block| Ok(delivery.epoch.state.replies.deliver(block.bytes)?)));
        table
    }

    pub fn record(&mut self, entry: String) {
        self.fingerprint = mix(self.fingerprint ^ FxBuildHasher.hash_one(&entry));
        self.entries.push(entry);
    }

    pub fn declare(&mut self, name: &str, what: &str, class: Class) -> ChannelId {
        self.record(format!("{what} `{name}`"));
        let index = self.vacant.pop().unwrap_or(self.channels.len());
        let id = ChannelId { index: index as u32, signature: self.fingerprint as u32 | 1 };
        let name = name.to_owned();
        let channel = Channel {
            name,
            class,
            signature: id.signature,
            receiver: None,
            reduction: None,
            sifted_bytes: None,
        };
        match self.channels.get_mut(index) {
            Some(vacancy) => *vacancy = channel,
            None => self.channels.push(channel),
        }
        id
    }

    /// Takes out channels, which the caller drops. Every rank does this at the same point, with an equal table.
    pub fn remove(&mut self, released: &Released) -> Vec<Channel> {
        self.entries.clear();
        let remove = |&(index, signature): &(u32, u32)| {
            let channel =
                self.channels.get_mut(index as usize).filter(|known| known.signature == signature)?;
            self.vacant.push(index as usize);
            let vacancy = Channel {
                name: String::new(),
                signature: VACANT,
                receiver: None,
                reduction: None,
                sifted_bytes: None,
                ..*channel
            };
            Some(std::mem::replace(channel, vacancy))
        };
        released.iter().filter_map(remove).collect()
    }

    #[inline]
    #[track_caller]
    pub fn channel(&self, id: ChannelId) -> &Channel {
        let channel =
            self.channels.get(id.index as usize).filter(|channel| channel.signature == id.signature);
        channel
            .expect("this handle has been released, or was registered on another cluster; register a new one")
    }

    /// The first channel of the user's that has been given no code to run.
    pub fn unbound(&self) -> Option<&str> {
        let mut channels = self.channels.iter().skip(FENCE + 1);
        channels
            .find(|channel| channel.receiver.is_none() && channel.signature != VACANT)
            .map(|channel| &*channel.name)
    }
}
