//! The caller's side of an array operation: checks it, cuts it up by owner, and puts the replies together.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;

use super::array::Shape;
use super::memory::freed;
use super::record::{Action, Head, Record};
use super::{serve, with_size};
use crate::dist::distribution::{Rule, block_len, divide};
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
#[derive(Default)]
pub(super) struct Progress<'e> {
    next: usize,
    /// Where fetched values go, if the operation is awaited.
    pub fetched: Option<&'e mut [u8]>,
    /// The owners that the last step sent to.
    pub sent_to: Vec<usize>,
    replies: VecDeque<(usize, Positions, Reply<'e>)>,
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
            epoch.state.failure().cloned().map_or(Ok(()), Err)?;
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
        let (lane, target) = (epoch.lane(), epoch.target(channel, owner));
        // The commonest records are 40 bytes, and a copy of a known size needs no call.
        let duties = match (length, record.indices, record.operands) {
            (32, [index], []) => state.coalescer.write(state, lane, target, 1, [&header, index, &[]]),
            (24, [index], operand @ &[_, _, _, _, _, _, _, _]) => {
                state.coalescer.write(state, lane, target, 1, [&header[..24], index, operand])
            }
            (_, indices, operands) => state.coalescer.write(
                state,
                lane,
                target,
                1,
                [&header[..length], indices.as_flattened(), operands],
            ),
        };
        state.discharge(duties);
        duties
    }

    /// Applies `record` to this rank's own part, with no message.
    pub fn apply_here(&self, epoch: &Epoch, record: &Record<'_>, fetched: &mut Vec<u8>) -> Result<(), Error> {
        let node = &*epoch.state.node;
        let part = node.memory.part(self.shape.id).ok_or_else(|| freed(node, self.shape.id, node.id))?;
        serve::apply(epoch, Some(&part), &mut None, record, fetched)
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

    #[inline]
    pub fn count(&self) -> usize {
        match &self.indices {
            Indices::One(_) => 1,
            Indices::Run { count, .. } => *count as usize,
            Indices::List(list) => list.len(),
        }
    }

    #[cold]
    pub fn no_room_for_result(&self, epoch: &Epoch) -> Error {
        let node = &epoch.state.node;
        let (count, array) = (self.count(), node.memory.describe(self.shape.id));
        node.error(ErrorKind::Allocation, format!("the system has no room for {count} elements of {array}"))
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
        match (&self.indices, distribution.0) {
            (Indices::List(list), Rule::Block { len }) => {
                let each = block_len(len, ranks);
                sort(
                    &mut by_owner,
                    list[base..progress.next].iter().map(|&index| divide(index, each).0 as usize),
                );
            }
            (Indices::List(list), Rule::Cyclic) => {
                let list = list[base..progress.next].iter();
                sort(&mut by_owner, list.map(|&index| divide(index, ranks as u64).1 as usize));
            }
            _ => {
                let owner = |position| distribution.at(self.index(position)).resolve(ranks, custom);
                sort(&mut by_owner, (base..progress.next).map(owner));
            }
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
        let Progress { indices, operands, local, fetched, .. } = progress;
        let awaited = fetched.is_some();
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
        let head = Head { run, count, fetch: awaited && self.head.fetch, ..self.head };
        let mut record = Record { head, indices, operands };
        let node = &*epoch.state.node;
        if owner == node.id && (awaited || node.settings.mode == Mode::Asynchronous) {
            local.clear();
            self.apply_here(epoch, &record, local)?;
            positions.place(local, fetched.as_deref_mut().unwrap_or_default(), self.shape.element_bytes);
            return Ok(Duties::NONE);
        }
        let reply = awaited.then(|| epoch.state.replies.expect(epoch.lane()));
        record.head.token = reply.as_ref().map(|reply| reply.token.0);
        let duties = self.send(epoch, owner, &record);
        progress.sent_to.push(owner);
        progress.replies.extend(reply.map(|reply| (owner, positions, reply)));
        Ok(duties)
    }

    /// Takes in replies until at most `keep` are outstanding.
    pub async fn collect(
        &self,
        epoch: &Epoch,
        progress: &mut Progress<'_>,
        keep: usize,
    ) -> Result<(), Error> {
        while progress.replies.len() > keep
            && let Some((owner, positions, reply)) = progress.replies.pop_front()
        {
            let reply = reply.await?;
            let values = self.unpack(epoch, owner, positions.len(), &reply)?;
            positions.place(
                values,
                progress.fetched.as_deref_mut().unwrap_or_default(),
                self.shape.element_bytes,
            );
        }
        Ok(())
    }
}

/// Lists, for each owner, where it comes in `owners`.
#[inline(never)]
fn sort(by_owner: &mut [Vec<u32>], owners: impl Iterator<Item = usize>) {
    for (offset, owner) in owners.enumerate() {
        by_owner[owner].push(offset as u32);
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
