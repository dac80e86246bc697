//! Everything that a rank has registered. It must be the same on all ranks, and an epoch works from a snapshot.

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
}

/// A channel's place in its table, and a check that a handle came from that table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ChannelId {
    pub index: u32,
    signature: u32,
}

#[derive(Clone, Default)]
pub(crate) struct Table {
    pub channels: Vec<Channel>,
    pub distributions: Vec<OwnerFn>,
    pub updates: Vec<UpdateFn>,
    pub counters: Vec<Arc<Tally>>,
    /// A line for each registration, in order.
    pub entries: Vec<String>,
    /// A hash of `entries`.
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
        let id = ChannelId { index: self.channels.len() as u32, signature: self.fingerprint as u32 };
        let name = name.to_owned();
        self.channels.push(Channel { name, class, signature: id.signature, receiver: None, reduction: None });
        id
    }

    #[inline]
    #[track_caller]
    pub fn channel(&self, id: ChannelId) -> &Channel {
        let channel =
            self.channels.get(id.index as usize).filter(|channel| channel.signature == id.signature);
        channel.expect("this handle was registered on another cluster; register it on this rank")
    }

    /// The first channel of the user's that has been given no code to run.
    pub fn unbound(&self) -> Option<&str> {
        let mut channels = self.channels.iter().skip(FENCE + 1);
        channels.find(|channel| channel.receiver.is_none()).map(|channel| &*channel.name)
    }
}
