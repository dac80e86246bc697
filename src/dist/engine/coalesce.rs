//! Two levels of coalescing: each worker's lane has a block per channel and destination, and blocks gather in
//! one buffer per next hop.
//!
//! Bytes move from a lane to a buffer, and from a buffer to the [`Outlet`], with both ends locked (lane, then
//! buffers, then whatever the outlet locks). So when a flush returns, all that was written before it began
//! has left, in order, even if another flush ran beside it. Fences rest on that.

use std::collections::BTreeMap;
use std::mem;

use super::ledger::{Admission, Ledger};
use super::wire::{Block, HEADER_BYTES};
use crate::primitives::biased::Biased;
use crate::primitives::{Mutex, Padded};

/// Where full buffers go. Its methods are called under our locks, so they only queue.
pub(crate) trait Outlet {
    fn ledger(&self) -> &Ledger;

    fn next_hop(&self, destination: usize) -> usize;

    /// An empty buffer, perhaps a used one.
    fn spare(&self) -> Vec<u8>;

    /// What [`Coalescer::try_write`] must be given for `channel`, unless its messages have to pass through a cache.
    fn key(&self, _channel: usize) -> Option<u32> {
        None
    }

    /// May remove messages from a block of `lane` that is about to leave, and says how many.
    fn sift(&self, _lane: usize, _channel: usize, _destination: usize, _block: &mut Vec<u8>) -> usize {
        0
    }

    /// Takes a buffer that starts with room for a header, and counts it as sent.
    fn accept(&self, hop: usize, buffer: Buffer);
}

pub(crate) struct Buffer {
    pub frame: Vec<u8>,
    pub blocks: usize,
    pub messages: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub ranks: usize,
    pub lanes: usize,
    /// The lanes from here on are flushed by helpers.
    pub first_helper_lane: usize,
    pub block_bytes: usize,
    pub buffer_bytes: usize,
}

impl Sizes {
    pub fn flush_soon(self, lane: usize) -> Duties {
        if lane < self.first_helper_lane { Duties::FLUSH_SOON } else { Duties::FLUSH_SOON_ON_HELPER }
    }
}

/// A block's address, and whether somebody is waiting for what it holds.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub channel: usize,
    pub destination: usize,
    pub urgent: bool,
}

/// What a writer must do once it holds no lock.
#[must_use]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Duties(u8);

impl Duties {
    pub const NONE: Self = Self(0);
    pub const START_TIMER: Self = Self(1);
    pub const FLUSH_SOON: Self = Self(2);
    pub const FLUSH_SOON_ON_HELPER: Self = Self(16);
    /// The outlet has new buffers.
    pub const ANNOUNCE: Self = Self(4);
    /// The ledger refused the message, and it was not written.
    pub const REFUSED: Self = Self(8);

    pub fn has(self, duty: Self) -> bool {
        self.0 & duty.0 != 0
    }
}

impl std::ops::BitOrAssign for Duties {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl From<Admission> for Duties {
    fn from(admission: Admission) -> Self {
        match admission {
            Admission::Admitted => Self::NONE,
            Admission::StartTimer => Self::START_TIMER,
            Admission::Refused => Self::REFUSED,
        }
    }
}

pub(crate) struct Coalescer {
    pub sizes: Sizes,
    lanes: Box<[Padded<Biased<Lane>>]>,
    /// The part-filled buffer of each next hop.
    buffers: Mutex<BTreeMap<usize, Buffer>>,
}

struct Lane {
    index: usize,
    /// What an urgent message asks for.
    flush_soon: Duties,
    /// By channel.
    rows: Vec<Row>,
    /// The blocks written since the last flush. The ledger counts the lane while there are any (L2).
    open: Vec<(usize, usize)>,
}

/// A lane's blocks for one channel.
#[derive(Clone, Default)]
struct Row {
    /// [`Outlet::key`], or zero, which is no key.
    key: u32,
    /// By destination, once the channel has been used.
    blocks: Vec<Filling>,
}

#[derive(Clone, Default)]
struct Filling {
    bytes: Vec<u8>,
    count: u32,
    /// The size at which it is full, or zero while it is not open.
    limit: u32,
}

impl Filling {
    /// Adds a message, unless that would open the block, fill it or need more memory.
    #[inline(always)]
    fn try_push(&mut self, message: &[u8]) -> bool {
        let (used, room) = (self.bytes.len(), self.bytes.capacity() - self.bytes.len());
        let fits = used + message.len() < self.limit as usize && message.len() <= room;
        if fits {
            self.bytes.extend_from_slice(message);
            self.count += 1;
        }
        fits
    }
}

impl Coalescer {
    pub fn new(sizes: Sizes) -> Self {
        let lane =
            |index| Lane { index, flush_soon: sizes.flush_soon(index), rows: Vec::new(), open: Vec::new() };
        let lanes = (0..sizes.lanes).map(|index| Padded::new(Biased::new(lane(index)))).collect();
        Self { sizes, lanes, buffers: Mutex::new(BTreeMap::new()) }
    }

    /// Writes `count` messages, whose bytes are the `parts` joined.
    #[inline(always)]
    pub fn write<const N: usize>(
        &self,
        outlet: &impl Outlet,
        lane: usize,
        target: Target,
        count: usize,
        parts: [&[u8]; N],
    ) -> Duties {
        self.lanes[lane].with(|lane| self.append(outlet, lane, target, count, parts))
    }

    /// The usual case of writing one message: this thread has had the lane to itself, and the message neither opens
    /// its block nor fills it. Says whether it was so. Nothing is left for the writer to do.
    #[inline(always)]
    pub fn try_write(
        &self,
        lane: usize,
        channel: usize,
        key: u32,
        destination: usize,
        message: &[u8],
    ) -> bool {
        let push = |lane: &mut Lane| {
            let row = lane.rows.get_mut(channel).filter(|row| row.key == key);
            row.and_then(|row| row.blocks.get_mut(destination)).is_some_and(|block| block.try_push(message))
        };
        self.lanes.get(lane).and_then(|lane| lane.if_favoured(push)) == Some(true)
    }

    /// Writes messages of `size` bytes each, which all have one target.
    pub fn write_run(
        &self,
        outlet: &impl Outlet,
        lane: usize,
        target: Target,
        size: usize,
        run: &[u8],
    ) -> Duties {
        self.lanes[lane].with(|lane| self.append_run(outlet, lane, target, size, run))
    }

    /// Writes the `size_of::<T>()` bytes of each message in `bytes` to the matching destination, under one lock.
    pub fn write_each<T>(
        &self,
        outlet: &impl Outlet,
        lane: usize,
        target: Target,
        destinations: &[u32],
        bytes: &[u8],
    ) -> Duties {
        let (size, mut duties) = (size_of::<T>(), Duties::NONE);
        let mut messages =
            destinations.iter().map(|&destination| destination as usize).zip(bytes.chunks_exact(size));
        self.lanes[lane].with(|lane| {
            loop {
                let row = lane.rows.get_mut(target.channel).map_or(&mut [][..], |row| &mut row.blocks);
                let unusual = messages.find(|&(destination, message)| {
                    !row.get_mut(destination).is_some_and(|block| block.try_push(&message[..size_of::<T>()]))
                });
                let Some((destination, message)) = unusual else { return duties };
                duties |= self.append_run(outlet, lane, Target { destination, ..target }, size, message);
            }
        })
    }

    /// Appends messages of `size` bytes each, and cuts them into blocks as if they had come one by one.
    fn append_run(
        &self,
        outlet: &impl Outlet,
        lane: &mut Lane,
        target: Target,
        size: usize,
        mut run: &[u8],
    ) -> Duties {
        let mut duties = Duties::NONE;
        while !run.is_empty() {
            let block = lane.rows.get(target.channel).and_then(|row| row.blocks.get(target.destination));
            let free = self.sizes.block_bytes.saturating_sub(block.map_or(0, |block| block.bytes.len()));
            let (piece, rest) = run.split_at(run.len().min(free.max(1).next_multiple_of(size)));
            duties |= self.append(outlet, lane, target, piece.len() / size, [piece]);
            run = rest;
        }
        duties
    }

    #[inline(always)]
    fn append<const N: usize>(
        &self,
        outlet: &impl Outlet,
        lane: &mut Lane,
        target: Target,
        count: usize,
        parts: [&[u8]; N],
    ) -> Duties {
        let Target { channel, destination, .. } = target;
        let (index, mut duties) = (lane.index, Duties::NONE);
        let block = match lane.rows.get_mut(channel).and_then(|row| row.blocks.get_mut(destination)) {
            Some(block) if block.limit > 0 => block,
            _ => {
                duties = self.open(outlet, lane, channel, destination, target.urgent);
                if duties.has(Duties::REFUSED) {
                    return duties;
                }
                &mut lane.rows[channel].blocks[destination]
            }
        };
        for part in parts {
            block.bytes.extend_from_slice(part);
        }
        block.count += count as u32;
        if block.bytes.len() >= self.sizes.block_bytes {
            duties |= self.spill(outlet, index, channel, destination, block);
        }
        duties
    }

    #[cold]
    fn open(&self, outlet: &impl Outlet, lane: &mut Lane, channel: usize, to: usize, urgent: bool) -> Duties {
        let mut duties =
            if lane.open.is_empty() { outlet.ledger().begin_wait().into() } else { Duties::NONE };
        if duties.has(Duties::REFUSED) {
            return duties;
        }
        if urgent {
            duties |= lane.flush_soon;
        }
        if lane.rows.len() <= channel {
            lane.rows.resize(channel + 1, Row::default());
        }
        let row = &mut lane.rows[channel];
        if row.blocks.is_empty() {
            let blocks = vec![Filling::default(); self.sizes.ranks];
            *row = Row { key: outlet.key(channel).unwrap_or(0), blocks };
        }
        row.blocks[to].limit = self.sizes.block_bytes.clamp(1, u32::MAX as usize) as u32;
        lane.open.push((channel, to));
        duties
    }

    /// Empties a block into the buffer of its next hop.
    #[cold]
    fn spill(
        &self,
        outlet: &impl Outlet,
        lane: usize,
        channel: usize,
        destination: usize,
        block: &mut Filling,
    ) -> Duties {
        let hop = outlet.next_hop(destination);
        let count =
            mem::take(&mut block.count) as usize - outlet.sift(lane, channel, destination, &mut block.bytes);
        if count == 0 {
            return Duties::NONE;
        }
        let mut buffers = self.buffers.lock();
        let buffer = buffers.entry(hop).or_insert_with(|| {
            let mut frame = outlet.spare();
            frame.resize(HEADER_BYTES, 0);
            Buffer { frame, blocks: 0, messages: 0 }
        });
        Block { channel, destination, count, bytes: &block.bytes }.append_to(&mut buffer.frame);
        buffer.blocks += 1;
        buffer.messages += count;
        block.bytes.clear();
        // One huge message must not leave every block that it passed through huge.
        block.bytes.shrink_to(2 * self.sizes.block_bytes + (1 << 16));
        if buffer.frame.len() < self.sizes.buffer_bytes {
            return Duties::NONE;
        }
        outlet.accept(hop, buffers.remove(&hop).expect("the buffer was just filled"));
        Duties::ANNOUNCE
    }

    /// Sends everything that has been written so far.
    pub fn flush(&self, outlet: &impl Outlet) -> Duties {
        let mut duties = Duties::NONE;
        if !outlet.ledger().begin_flush() {
            return duties;
        }
        Biased::end_favours(self.lanes.iter().map(|lane| &**lane));
        for lane in &self.lanes {
            lane.visit(|Lane { index, rows, open, .. }| {
                if open.is_empty() {
                    return;
                }
                for (channel, destination) in open.drain(..) {
                    let block = &mut rows[channel].blocks[destination];
                    block.limit = 0;
                    if block.count > 0 {
                        duties |= self.spill(outlet, *index, channel, destination, block);
                    }
                }
                outlet.ledger().end_wait();
            });
        }
        let mut buffers = self.buffers.lock();
        while let Some((hop, buffer)) = buffers.pop_first() {
            outlet.accept(hop, buffer);
            duties |= Duties::ANNOUNCE;
        }
        drop(buffers);
        outlet.ledger().end_wait();
        duties
    }
}
