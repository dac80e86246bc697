//! The caller's side of an array operation: checks it, cuts it up by owner, and puts the replies together.

use std::borrow::Cow;
use std::ops::Range;

use super::array::Shape;
use super::memory::freed;
use super::record::{Action, Head, Record};
use super::{serve, with_size};
use crate::dist::distribution::{Rule, block_len};
use crate::dist::engine::coalesce::Duties;
use crate::dist::engine::replies::Reply;
use crate::dist::{Epoch, Error, ErrorKind, Mode};

/// About how large one owner's record, or its reply, is allowed to be.
const RECORD_BYTES: usize = 32 << 10;

pub(super) enum Indices<'a> {
    One(u64),
    Run { start: u64, count: u64 },
    List(Cow<'a, [u64]>),
}

pub(super) enum Operands<'a> {
    /// The operand of most single operations needs no allocation.
    Small([u8; 16], usize),
    Many(Cow<'a, [u8]>),
}

impl Operands<'_> {
    #[inline]
    pub fn copied(bytes: &[u8]) -> Self {
        let mut small = [0; 16];
        match small.get_mut(..bytes.len()) {
            Some(room) => room.copy_from_slice(bytes),
            None => return Self::Many(Cow::Owned(bytes.to_vec())),
        }
        Self::Small(small, bytes.len())
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Small(bytes, length) => &bytes[..*length],
            Self::Many(bytes) => bytes,
        }
    }
}

pub(super) struct Plan<'a> {
    pub shape: Shape,
    /// Its `run`, `token` and `count` are set for each record.
    pub head: Head,
    pub indices: Indices<'a>,
    operands: Operands<'a>,
}

/// Which of an operation's elements one record covers.
enum Positions {
    Run(Range<usize>),
    /// Offsets from a base.
    List(usize, Vec<u32>),
}

/// An operation on many elements that is under way.
pub(super) struct Progress<'e> {
    awaited: bool,
    next: usize,
    pub fetched: Vec<u8>,
    /// The owners that the last step sent to.
    pub sent_to: Vec<usize>,
    replies: Vec<(usize, Positions, Reply<'e>)>,
    by_owner: Vec<Vec<u32>>,
    indices: Vec<[u8; 8]>,
    operands: Vec<u8>,
    local: Vec<u8>,
}

impl<'a> Plan<'a> {
    #[inline]
    pub fn new(
        shape: Shape,
        action: Action,
        indices: Indices<'a>,
        operands: Operands<'a>,
        operand_bytes: usize,
    ) -> Self {
        let (array, counter, token) = (shape.id, None, None);
        let head = Head { array, action, run: false, fetch: false, counter, token, count: 1, operand_bytes };
        Self { shape, head, indices, operands }
    }

    pub fn into_owned(self) -> Plan<'static> {
        let indices = match self.indices {
            Indices::One(index) => Indices::One(index),
            Indices::Run { start, count } => Indices::Run { start, count },
            Indices::List(list) => Indices::List(Cow::Owned(list.into_owned())),
        };
        Plan {
            shape: self.shape,
            head: self.head,
            indices,
            operands: Operands::copied(self.operands.bytes()),
        }
    }

    /// Finds every error that can be found before anything is sent.
    #[inline]
    pub fn check(&self, epoch: &Epoch) -> Result<(), Error> {
        let (node, len) = (&*epoch.state.node, self.shape.len);
        if epoch.state.ended.get().is_some() {
            epoch.state.refuse();
        }
        if !node.memory.is_live(self.shape.id) {
            return Err(freed(node, self.shape.id, node.id));
        }
        let outside = match &self.indices {
            Indices::One(index) => Some(*index).filter(|&index| index >= len),
            Indices::Run { start, count } => {
                (*start > len || *count > len - start).then_some(len.max(*start))
            }
            Indices::List(list) => list.iter().copied().find(|&index| index >= len),
        };
        outside.map_or(Ok(()), |index| Err(self.out_of_range(epoch, index)))
    }

    #[cold]
    fn out_of_range(&self, epoch: &Epoch, index: u64) -> Error {
        let node = &epoch.state.node;
        let (array, len) = (node.memory.describe(self.shape.id), self.shape.len);
        node.error(
            ErrorKind::OutOfRange,
            format!("index {index} is outside {array}, which has {len} elements"),
        )
    }

    #[inline]
    pub fn owner(&self, epoch: &Epoch, index: u64) -> usize {
        epoch.resolve(self.shape.distribution.at(index))
    }

    /// The record of an operation on one element.
    #[inline]
    pub fn single<'r>(&'r self, index: &'r [[u8; 8]; 1], token: Option<u64>) -> Record<'r> {
        let head = Head { token, fetch: self.head.fetch && token.is_some(), ..self.head };
        Record { head, indices: index, operands: self.operands.bytes() }
    }

    /// Writes `record` into the block for `owner`.
    #[inline]
    pub fn send(&self, epoch: &Epoch, owner: usize, record: &Record<'_>) -> Duties {
        let (state, head) = (&*epoch.state, &record.head);
        let channels = state.node.memory.channels();
        // A task may be waiting for the counter, so the record must not be held for a superstep.
        let channel =
            if head.token.is_some() || head.counter.is_some() { channels.awaited } else { channels.one_way };
        let (header, length) = head.encode();
        let parts = [&header[..length], record.indices.as_flattened(), record.operands];
        let duties = state.coalescer.write(state, epoch.lane(), epoch.target(channel, owner), 1, parts);
        state.discharge(duties);
        duties
    }

    /// Applies `record` to this rank's own part, with no message.
    pub fn apply_here(&self, epoch: &Epoch, record: &Record<'_>, fetched: &mut Vec<u8>) -> Result<(), Error> {
        let node = &*epoch.state.node;
        let part = node.memory.part(self.shape.id).ok_or_else(|| freed(node, self.shape.id, node.id))?;
        serve::apply(epoch, Some(&part), record, fetched)
            .map_err(|cause| Error::corrupt(node.id, node.id, cause))
    }

    /// The fetched values in a reply from `owner` to a record of `count` elements.
    #[inline]
    pub fn unpack<'r>(
        &self,
        epoch: &Epoch,
        owner: usize,
        count: usize,
        reply: &'r [u8],
    ) -> Result<&'r [u8], Error> {
        let node = &*epoch.state.node;
        let expected = if self.head.fetch { count * self.shape.element_bytes } else { 0 };
        match reply.split_last() {
            Some((&serve::DONE, values)) if values.len() == expected => Ok(values),
            Some((&serve::DONE, _)) | None => {
                Err(Error::corrupt(node.id, owner, "a reply has the wrong size"))
            }
            Some(_) => Err(freed(node, self.shape.id, owner)),
        }
    }

    fn count(&self) -> usize {
        match &self.indices {
            Indices::One(_) => 1,
            Indices::Run { count, .. } => *count as usize,
            Indices::List(list) => list.len(),
        }
    }

    pub fn begin<'e>(&self, epoch: &'e Epoch, awaited: bool) -> Result<Progress<'e>, Error> {
        self.check(epoch)?;
        let wanted = if awaited && self.head.fetch {
            self.count().saturating_mul(self.shape.element_bytes)
        } else {
            0
        };
        let fetched = bytemuck::try_zeroed_vec(wanted).map_err(|()| {
            let node = &epoch.state.node;
            let array = node.memory.describe(self.shape.id);
            node.error(
                ErrorKind::Allocation,
                format!("the system refused {wanted} bytes for a copy of {array}"),
            )
        })?;
        Ok(Progress {
            awaited,
            next: 0,
            fetched,
            sent_to: Vec::new(),
            replies: Vec::new(),
            by_owner: Vec::new(),
            indices: Vec::new(),
            operands: Vec::new(),
            local: Vec::new(),
        })
    }

    /// Sends the next few records, or gives `None` when all have been sent.
    pub fn step<'e>(&self, epoch: &'e Epoch, progress: &mut Progress<'e>) -> Result<Option<Duties>, Error> {
        let (base, ranks) = (progress.next, epoch.state.node.ranks);
        let left = self.count() - base;
        if left == 0 {
            return Ok(None);
        }
        progress.sent_to.clear();
        let most = RECORD_BYTES.div_ceil((8 + self.head.operand_bytes).max(self.shape.element_bytes));
        if let Some((start, together)) = self.run_on_one_owner(base, ranks) {
            progress.next += left.min(most).min(together.try_into().unwrap_or(usize::MAX));
            return self
                .emit(epoch, self.owner(epoch, start), Positions::Run(base..progress.next), progress)
                .map(Some);
        }
        progress.next += left.min(most * ranks.min(16));
        let mut by_owner = std::mem::take(&mut progress.by_owner);
        by_owner.resize(ranks, Vec::new());
        let (distribution, custom) = (self.shape.distribution, &*epoch.state.table.distributions);
        for (offset, position) in (0..).zip(base..progress.next) {
            by_owner[distribution.at(self.index(position)).resolve(ranks, custom)].push(offset);
        }
        let mut duties = Duties::NONE;
        for (owner, offsets) in by_owner.iter_mut().enumerate().filter(|(_, offsets)| !offsets.is_empty()) {
            let room = if progress.next < self.count() { offsets.capacity() } else { 0 };
            let positions = Positions::List(base, std::mem::replace(offsets, Vec::with_capacity(room)));
            duties |= self.emit(epoch, owner, positions, progress)?;
        }
        progress.by_owner = by_owner;
        Ok(Some(duties))
    }

    #[inline(always)]
    fn index(&self, position: usize) -> u64 {
        match &self.indices {
            Indices::One(start) | Indices::Run { start, .. } => start + position as u64,
            Indices::List(list) => list[position],
        }
    }

    /// If the elements from `position` on lie side by side on one owner: the first index, and how many do.
    fn run_on_one_owner(&self, position: usize, ranks: usize) -> Option<(u64, u64)> {
        let start = self.index(position);
        match (&self.indices, self.shape.distribution.0) {
            (Indices::Run { .. }, Rule::On { .. }) => Some((start, u64::MAX)),
            (Indices::Run { .. }, Rule::Block { len }) => {
                let each = block_len(len, ranks);
                Some((start, each - start % each))
            }
            _ => None,
        }
    }

    fn emit<'e>(
        &self,
        epoch: &'e Epoch,
        owner: usize,
        positions: Positions,
        progress: &mut Progress<'e>,
    ) -> Result<Duties, Error> {
        let Progress { awaited, indices, operands, local, fetched, .. } = progress;
        let (all, width) = (self.operands.bytes(), self.head.operand_bytes);
        indices.clear();
        let operands = match &positions {
            Positions::Run(run) => {
                indices.push(self.index(run.start).to_le_bytes());
                &all[run.start * width..run.end * width]
            }
            Positions::List(base, offsets) => {
                indices
                    .extend(offsets.iter().map(|&offset| self.index(base + offset as usize).to_le_bytes()));
                operands.resize(offsets.len() * width, 0);
                let all = &all[base * width..];
                if width > 0 {
                    with_size!(width => for (operand, &offset) in operands.chunks_exact_mut(width).zip(offsets) {
                        operand.copy_from_slice(&all[offset as usize * width..][..width]);
                    });
                }
                &operands[..]
            }
        };
        let (run, count) = (matches!(positions, Positions::Run(_)), positions.len());
        let head = Head { run, count, fetch: *awaited && self.head.fetch, ..self.head };
        let mut record = Record { head, indices, operands };
        let node = &*epoch.state.node;
        if owner == node.id && (*awaited || node.settings.mode == Mode::Asynchronous) {
            local.clear();
            self.apply_here(epoch, &record, local)?;
            positions.place(local, fetched, self.shape.element_bytes);
            return Ok(Duties::NONE);
        }
        let reply = awaited.then(|| epoch.state.replies.expect(epoch.lane()));
        record.head.token = reply.as_ref().map(|reply| reply.token.0);
        let duties = self.send(epoch, owner, &record);
        progress.sent_to.push(owner);
        progress.replies.extend(reply.map(|reply| (owner, positions, reply)));
        Ok(duties)
    }

    /// Waits for the replies to all the records.
    pub async fn collect(&self, epoch: &Epoch, progress: &mut Progress<'_>) -> Result<(), Error> {
        for (owner, positions, reply) in std::mem::take(&mut progress.replies) {
            let reply = reply.await;
            let values = self.unpack(epoch, owner, positions.len(), &reply)?;
            positions.place(values, &mut progress.fetched, self.shape.element_bytes);
        }
        Ok(())
    }
}

impl Positions {
    fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::List(_, offsets) => offsets.len(),
        }
    }

    /// Copies one record's fetched `values`, if it has any, to their places among `all`.
    fn place(&self, values: &[u8], all: &mut [u8], size: usize) {
        match self {
            _ if values.is_empty() => {}
            Self::Run(run) => all[run.start * size..run.end * size].copy_from_slice(values),
            Self::List(base, offsets) => {
                let all = &mut all[base * size..];
                with_size!(size => for (value, &offset) in values.chunks_exact(size).zip(offsets) {
                    all[offset as usize * size..][..size].copy_from_slice(value);
                });
            }
        }
    }
}
