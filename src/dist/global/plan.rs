//! An operation on many elements: cuts it up by owner, and puts the replies together.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;

use super::issue::{apply_here, check, send, unpack};
use super::record::{Head, Record};
use super::shape::Shape;
use super::with_size;
use crate::dist::distribution::{Rule, block_len, divide};
use crate::dist::engine::coalesce::Duties;
use crate::dist::engine::deal::{HANDS, deal};
use crate::dist::engine::replies::Reply;
use crate::dist::{Epoch, Error, ErrorKind, Mode};

/// About how large one owner's record, or its reply, is allowed to be.
const RECORD_BYTES: usize = 32 << 10;

/// Records of one operation whose replies may be outstanding, so that replies take a bounded amount of memory.
const MOST_UNANSWERED: usize = 64;

pub(super) enum Indices<'a> {
    Run { start: u64, count: u64 },
    List(Cow<'a, [u64]>),
}

pub(super) struct Plan<'a> {
    pub shape: Shape,
    /// Its `run`, `token` and `count` are set for each record.
    pub head: Head,
    pub indices: Indices<'a>,
    pub operands: Cow<'a, [u8]>,
}

/// Which of an operation's elements one record covers.
enum Positions {
    Run(Range<usize>),
    /// Offsets from a base.
    List(usize, Vec<u32>),
}

/// An operation on many elements that is under way.
#[derive(Default)]
struct Progress<'e> {
    next: usize,
    /// Where fetched values go, if the operation is awaited.
    fetched: Option<&'e mut [u8]>,
    /// The owners that the last step sent to.
    sent_to: Vec<usize>,
    replies: VecDeque<(usize, Positions, Reply<'e>)>,
    by_owner: Vec<Vec<u32>>,
    dealt: Vec<u32>,
    indices: Vec<[u8; 8]>,
    operands: Vec<u8>,
    local: Vec<u8>,
}

impl Plan<'_> {
    pub fn into_owned(self) -> Plan<'static> {
        let indices = match self.indices {
            Indices::Run { start, count } => Indices::Run { start, count },
            Indices::List(list) => Indices::List(Cow::Owned(list.into_owned())),
        };
        Plan { shape: self.shape, head: self.head, indices, operands: Cow::Owned(self.operands.into_owned()) }
    }

    /// Finds every error that can be found before anything is sent.
    pub fn check(&self, epoch: &Epoch) -> Result<(), Error> {
        let len = self.shape.len;
        let outside = match &self.indices {
            Indices::Run { start, count } => {
                (*start > len || *count > len - start).then_some(len.max(*start))
            }
            Indices::List(list) => list.iter().copied().find(|&index| index >= len),
        };
        check(epoch, self.shape, outside)
    }

    pub fn count(&self) -> usize {
        match &self.indices {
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

    /// Sends all the records, and never waits.
    pub fn post(&self, epoch: &Epoch) -> Result<(), Error> {
        self.check(epoch)?;
        let mut progress = Progress::default();
        while self.step(epoch, &mut progress)?.is_some() {}
        Ok(())
    }

    /// Sends the records of a checked operation. It is awaited if there is somewhere for `fetched` values to go, be
    /// it empty.
    pub async fn issue(&self, epoch: &Epoch, fetched: Option<&mut [u8]>) -> Result<(), Error> {
        let mut progress = Progress { fetched, ..Progress::default() };
        while let Some(duties) = self.step(epoch, &mut progress)? {
            if epoch.should_pause(duties) || epoch.state.wants_a_turn() {
                epoch.pause(std::mem::take(&mut progress.sent_to)).await;
            }
            self.collect(epoch, &mut progress, MOST_UNANSWERED).await?;
        }
        self.collect(epoch, &mut progress, 0).await
    }

    /// Sends the next few records, or gives `None` when all have been sent.
    fn step<'e>(&self, epoch: &'e Epoch, progress: &mut Progress<'e>) -> Result<Option<Duties>, Error> {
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
                .emit(
                    epoch,
                    epoch.resolve(self.shape.distribution.at(start)),
                    Positions::Run(base..progress.next),
                    progress,
                )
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
                    &mut progress.dealt,
                    list[base..progress.next].iter().map(|&index| divide(index, each).0 as usize),
                );
            }
            (Indices::List(list), Rule::Cyclic) => {
                let list = list[base..progress.next].iter();
                sort(
                    &mut by_owner,
                    &mut progress.dealt,
                    list.map(|&index| divide(index, ranks as u64).1 as usize),
                );
            }
            _ => {
                let owner = |position| distribution.at(self.index(position)).resolve(ranks, custom);
                sort(&mut by_owner, &mut progress.dealt, (base..progress.next).map(owner));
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
            Indices::Run { start, .. } => start + position as u64,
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
        let (all, width) = (&*self.operands, self.head.operand_bytes);
        indices.clear();
        let operands = match &positions {
            Positions::Run(run) => {
                indices.push(self.index(run.start).to_le_bytes());
                &all[run.start * width..run.end * width]
            }
            Positions::List(base, offsets) => {
                match &self.indices {
                    Indices::List(list) => {
                        let list = &list[*base..];
                        indices.extend(offsets.iter().map(|&offset| list[offset as usize].to_le_bytes()));
                    }
                    _ => {
                        let first = self.index(*base);
                        indices
                            .extend(offsets.iter().map(|&offset| (first + u64::from(offset)).to_le_bytes()));
                    }
                }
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
            apply_here(epoch, &record, local)?;
            positions.place(local, fetched.as_deref_mut().unwrap_or_default(), self.shape.element_bytes);
            return Ok(Duties::NONE);
        }
        let reply = awaited.then(|| epoch.state.replies.expect(epoch.lane()));
        record.head.token = reply.as_ref().map(|reply| reply.token.0);
        let duties = send(epoch, owner, &record);
        progress.sent_to.push(owner);
        progress.replies.extend(reply.map(|reply| (owner, positions, reply)));
        Ok(duties)
    }

    /// Takes in replies until at most `keep` are outstanding.
    async fn collect(&self, epoch: &Epoch, progress: &mut Progress<'_>, keep: usize) -> Result<(), Error> {
        while progress.replies.len() > keep
            && let Some((owner, positions, reply)) = progress.replies.pop_front()
        {
            let reply = reply.await?;
            let expected = if self.head.fetch { positions.len() * self.shape.element_bytes } else { 0 };
            let values = unpack(epoch, self.shape.id, owner, expected, &reply)?;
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
fn sort(by_owner: &mut [Vec<u32>], dealt: &mut Vec<u32>, owners: impl ExactSizeIterator<Item = usize>) {
    let (room, offsets) = (owners.len(), owners.enumerate().map(|(offset, owner)| (owner, offset as u32)));
    if by_owner.len() > HANDS {
        return offsets.for_each(|(owner, offset)| by_owner[owner].push(offset));
    }
    dealt.resize(by_owner.len() * room, 0);
    let slots = &mut dealt[..];
    let counts = deal(offsets, room, |slot, offset| slots[slot] = offset);
    for ((list, hand), count) in by_owner.iter_mut().zip(dealt.chunks(room)).zip(counts) {
        list.extend_from_slice(&hand[..count]);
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
