//! Two levels of coalescing: each worker's lane has a block per channel and destination, and blocks gather in
//! one buffer per next hop.
//!
//! Bytes move from a lane to a buffer, and from a buffer to the [`Outlet`], with both ends locked (lane, then
//! buffers, then whatever the outlet locks). So when a flush returns, all that was written before it began
//! has left, in order, even if another flush ran beside it. Fences rest on that.

use std::collections::BTreeMap;
use std::mem;

use super::deal::{HANDS, deal};
use super::ledger::{Admission, Ledger};
use super::wire::{Block, HEADER_BYTES};
use crate::primitives::{Mutex, Padded};

/// Messages are sorted before they are written if there are at least this many, of at most this many bytes each.
const WORTH_DEALING: (usize, usize) = (32, 32);

/// Where full buffers go. Its methods are called under our locks, so they only queue.
pub(crate) trait Outlet {
    fn ledger(&self) -> &Ledger;

    fn next_hop(&self, destination: usize) -> usize;

    /// An empty buffer, perhaps a used one.
    fn spare(&self) -> Vec<u8>;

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
    lanes: Box<[Padded<Mutex<Lane>>]>,
    /// The part-filled buffer of each next hop.
    buffers: Mutex<BTreeMap<usize, Buffer>>,
}

struct Lane {
    index: usize,
    /// What an urgent message asks for.
    flush_soon: Duties,
    /// By channel and then destination. A row is made on first use.
    blocks: Vec<Vec<Filling>>,
    /// The blocks written since the last flush. The ledger counts the lane while there are any (L2).
    open: Vec<(usize, usize)>,
    /// Room to sort messages in.
    dealt: Vec<u8>,
}

#[derive(Clone, Default)]
struct Filling {
    bytes: Vec<u8>,
    count: u32,
    open: bool,
}

impl Coalescer {
    pub fn new(sizes: Sizes) -> Self {
        let lane = |index| Lane {
            index,
            flush_soon: sizes.flush_soon(index),
            blocks: Vec::new(),
            open: Vec::new(),
            dealt: Vec::new(),
        };
        let lanes = (0..sizes.lanes).map(|index| Padded::new(Mutex::new(lane(index)))).collect();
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
        self.append(outlet, &mut self.lanes[lane].lock(), target, count, parts)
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
        let (lane, size, room) = (&mut *self.lanes[lane].lock(), size_of::<T>(), destinations.len());
        let mut messages =
            destinations.iter().map(|&destination| destination as usize).zip(bytes.chunks_exact(size));
        let mut duties = Duties::NONE;
        if self.sizes.ranks <= HANDS && room >= WORTH_DEALING.0 && size <= WORTH_DEALING.1 {
            let mut dealt = mem::take(&mut lane.dealt);
            dealt.resize(dealt.len().max(self.sizes.ranks * bytes.len()), 0);
            let slots = &mut dealt[..];
            let counts =
                deal(messages, room, |slot, message| slots[slot * size..][..size].copy_from_slice(message));
            for (destination, (hand, count)) in dealt.chunks(bytes.len()).zip(counts).enumerate() {
                duties |= self.append_run(
                    outlet,
                    lane,
                    Target { destination, ..target },
                    size,
                    &hand[..count * size],
                );
            }
            lane.dealt = dealt;
            return duties;
        }
        loop {
            // Most messages neither open their block nor fill it.
            let row = lane.blocks.get_mut(target.channel).map_or(&mut [][..], |row| row);
            let full = self.sizes.block_bytes.saturating_sub(size);
            let unusual = messages.find(|&(destination, message)| match row.get_mut(destination) {
                Some(block) if block.open && block.bytes.len() < full => {
                    block.bytes.extend_from_slice(&message[..size_of::<T>()]);
                    block.count += 1;
                    false
                }
                _ => true,
            });
            let Some((destination, message)) = unusual else { return duties };
            duties |= self.append_run(outlet, lane, Target { destination, ..target }, size, message);
        }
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
            let block = lane.blocks.get(target.channel).and_then(|row| row.get(target.destination));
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
        let block = match lane.blocks.get_mut(channel).and_then(|row| row.get_mut(destination)) {
            Some(block) if block.open => block,
            _ => {
                duties = self.open(outlet, lane, channel, destination, target.urgent);
                if duties.has(Duties::REFUSED) {
                    return duties;
                }
                &mut lane.blocks[channel][destination]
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
        if lane.blocks.len() <= channel {
            lane.blocks.resize(channel + 1, Vec::new());
        }
        lane.blocks[channel].resize(self.sizes.ranks, Filling::default());
        lane.blocks[channel][to].open = true;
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
        for lane in &self.lanes {
            let Lane { index, blocks, open, .. } = &mut *lane.lock();
            if open.is_empty() {
                continue;
            }
            for (channel, destination) in open.drain(..) {
                let block = &mut blocks[channel][destination];
                block.open = false;
                if block.count > 0 {
                    duties |= self.spill(outlet, *index, channel, destination, block);
                }
            }
            outlet.ledger().end_wait();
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
