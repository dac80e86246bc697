//! The caller's side of one record: checking an operation, sending or applying the record, and reading its reply.
//!
//! What is on the path of an operation on one element is inlined and takes values, so that it stays in registers.

use super::memory::freed;
use super::record::{Head, Record};
use super::serve;
use super::shape::Shape;
use crate::dist::engine::coalesce::{Duties, Target};
use crate::dist::{Epoch, Error, ErrorKind};

/// An operation on one element, apart from its operand.
#[derive(Clone, Copy)]
pub(super) struct Single {
    pub shape: Shape,
    pub head: Head,
    pub index: u64,
}

impl Single {
    /// Checks the operation, and gives the rank that it is for.
    #[inline(always)]
    pub fn owner(self, epoch: &Epoch) -> Result<usize, Error> {
        check(epoch, self.shape, Some(self.index).filter(|&index| index >= self.shape.len))?;
        Ok(epoch.resolve(self.shape.distribution.at(self.index)))
    }

    #[inline(always)]
    pub fn send(self, epoch: &Epoch, owner: usize, operand: &[u8], token: Option<u64>) -> Duties {
        let head = Head { token, fetch: self.head.fetch && token.is_some(), ..self.head };
        let ([array, bits, sizes], index) = (head.words(), self.index.to_le());
        // The commonest records are five words, and a copy of a known size needs no call.
        let words = match (token, head.operand_bytes) {
            (Some(token), 0) => [array, bits, sizes, token.to_le(), index],
            (None, 8) => [array, bits, sizes, index, bytemuck::pod_read_unaligned(operand)],
            _ => {
                return send(
                    epoch,
                    owner,
                    &Record { head, indices: &[self.index.to_le_bytes()], operands: operand },
                );
            }
        };
        let (state, target) = (&*epoch.state, target(epoch, owner, head));
        let duties = state.coalescer.write(state, epoch.lane(), target, 1, [bytemuck::bytes_of(&words)]);
        state.discharge(duties);
        duties
    }

    /// Gives the fetched bytes.
    #[inline(always)]
    pub fn apply_here(self, epoch: &Epoch, operands: &[u8]) -> Result<Vec<u8>, Error> {
        let (record, mut fetched) =
            (Record { head: self.head, indices: &[self.index.to_le_bytes()], operands }, Vec::new());
        apply_here(epoch, &record, &mut fetched).map(|()| fetched)
    }
}

/// Finds every error that can be found before anything is sent, given an index that lies `outside` the array.
#[inline(always)]
pub(super) fn check(epoch: &Epoch, Shape { id, len, .. }: Shape, outside: Option<u64>) -> Result<(), Error> {
    let node = &*epoch.state.node;
    if epoch.state.ended.get().is_some() {
        too_late(epoch)?;
    }
    if !node.memory.is_live(id) {
        return Err(freed(node, id, node.id));
    }
    outside.map_or(Ok(()), |index| Err(out_of_range(epoch, id, len, index)))
}

#[cold]
fn too_late(epoch: &Epoch) -> Result<(), Error> {
    epoch.state.refuse();
    epoch.state.failure().cloned().map_or(Ok(()), Err)
}

#[cold]
fn out_of_range(epoch: &Epoch, array: u64, len: u64, index: u64) -> Error {
    let node = &epoch.state.node;
    let array = node.memory.describe(array);
    node.error(ErrorKind::OutOfRange, format!("index {index} is outside {array}, which has {len} elements"))
}

#[inline(always)]
fn target(epoch: &Epoch, destination: usize, head: Head) -> Target {
    let channels = epoch.state.node.memory.channels();
    // A task may be waiting for the counter, so the record must not be held for a superstep.
    if head.token.is_some() || head.counter.is_some() {
        Target { channel: channels.awaited, destination, urgent: true }
    } else {
        epoch.one_way(channels.one_way, destination)
    }
}

/// Writes `record` into the block for `owner`.
pub(super) fn send(epoch: &Epoch, owner: usize, &Record { head, indices, operands }: &Record<'_>) -> Duties {
    let (state, words, token) = (&*epoch.state, head.words(), head.token.map(u64::to_le_bytes));
    let parts =
        [bytemuck::bytes_of(&words), token.as_slice().as_flattened(), indices.as_flattened(), operands];
    let duties = state.coalescer.write(state, epoch.lane(), target(epoch, owner, head), 1, parts);
    state.discharge(duties);
    duties
}

/// Applies `record` to this rank's own part, with no message.
pub(super) fn apply_here(epoch: &Epoch, record: &Record<'_>, fetched: &mut Vec<u8>) -> Result<(), Error> {
    let (node, array) = (&*epoch.state.node, record.head.array);
    let part = node.memory.part(array).ok_or_else(|| freed(node, array, node.id))?;
    serve::apply(epoch, Some(&part), record, fetched).map_err(|cause| Error::corrupt(node.id, node.id, cause))
}

/// The `expected` bytes of fetched values in a reply from `owner`.
#[inline]
pub(super) fn unpack<'r>(
    epoch: &Epoch,
    array: u64,
    owner: usize,
    expected: usize,
    reply: &'r [u8],
) -> Result<&'r [u8], Error> {
    let node = &*epoch.state.node;
    match reply.split_last() {
        Some((&serve::DONE, values)) if values.len() == expected => Ok(values),
        Some((&serve::DONE, _)) | None => Err(Error::corrupt(node.id, owner, "a reply has the wrong size")),
        Some(_) => Err(freed(node, array, owner)),
    }
}
