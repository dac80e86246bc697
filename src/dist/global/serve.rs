//! The owner's side of array operations.

use std::sync::Arc;

use super::part::Part;
use super::record::{Action, Alike, Record};
use super::with_size;
use crate::dist::Epoch;
use crate::dist::engine::coalesce::Target;
use crate::dist::engine::node::Node;
use crate::dist::engine::replies::Token;
use crate::dist::engine::table::REPLY;
use crate::dist::engine::wire::{Block, Reader};

/// The last byte of a reply, after any fetched values.
pub(super) const DONE: u8 = 0;
const FREED: u8 = 1;

/// Operations on single elements are applied together up to about this many bytes of elements.
const BATCH_BYTES: usize = 32 << 10;

/// Whether `block` has only awaited operations on single elements, and no update of the user's.
pub(crate) fn is_brief(node: &Node, block: Block<'_>) -> bool {
    let is_brief = |Record { head, .. }| {
        head.count == 1 && head.counter.is_none() && !matches!(head.action, Action::Update(_))
    };
    block.channel == node.memory.channels().awaited
        && Reader(block.bytes).repeat(Record::read, "").all(|record| record.is_ok_and(is_brief))
}

/// Applies a block of records, and answers those that ask for it.
///
/// Single operations that are alike are applied as one record, whose tight loop lets their cache misses overlap.
pub(super) fn serve(epoch: &Epoch, block: &[u8]) -> Result<(), String> {
    let mut reader = Reader(block);
    let mut latest: Option<(u64, Option<Arc<Part>>)> = None;
    let (mut alike, mut fetched, mut replies) = (Alike::default(), Vec::new(), Vec::new());
    while !reader.0.is_empty() {
        let start = reader.0;
        let first = Record::read(&mut reader).ok_or("an array operation is cut short or unknown")?;
        let array = first.head.array;
        latest.take_if(|latest| latest.0 != array);
        let part = latest.get_or_insert_with(|| (array, epoch.state.node.memory.part(array))).1.as_deref();
        let most = BATCH_BYTES / part.map_or(1, |part| part.element_bytes);
        let (record, tokens) = alike.join(first, &start[..start.len() - reader.0.len()], &mut reader, most);
        fetched.clear();
        apply(epoch, part, &record, &mut fetched)?;
        answer(epoch, tokens, &fetched, if part.is_some() { DONE } else { FREED }, &mut replies)?;
    }
    Ok(())
}

/// Sends each of `tokens` its equal share of `fetched`.
fn answer(
    epoch: &Epoch,
    tokens: &[Token],
    fetched: &[u8],
    status: u8,
    replies: &mut Vec<u8>,
) -> Result<(), &'static str> {
    let state = &*epoch.state;
    let Some(size) = fetched.len().checked_div(tokens.len()) else { return Ok(()) };
    let mut rest = fetched;
    for tokens in tokens.chunk_by(|a, b| a.origin() == b.origin()) {
        let target = Target { channel: REPLY, destination: epoch.checked(tokens[0])?.origin(), urgent: true };
        let values;
        (values, rest) = rest.split_at(tokens.len() * size);
        let duties = if let [token] = tokens {
            state.coalescer.write(
                state,
                epoch.lane(),
                target,
                1,
                [&token.reply_header(size + 1), values, &[status]],
            )
        } else {
            replies.clear();
            replies.resize(tokens.len() * (16 + size + 1), status);
            with_size!(size => for (position, (reply, token)) in replies.chunks_exact_mut(16 + size + 1).zip(tokens).enumerate() {
                reply[..16].copy_from_slice(&token.reply_header(size + 1));
                reply[16..][..size].copy_from_slice(&values[position * size..][..size]);
            });
            state.coalescer.write(state, epoch.lane(), target, tokens.len(), [replies])
        };
        state.discharge(duties);
    }
    Ok(())
}

/// With no `part`, the array was freed while the record was on its way. Nobody can read what it would have
/// written, but somebody may be waiting for its counter.
pub(super) fn apply(
    epoch: &Epoch,
    part: Option<&Part>,
    record: &Record<'_>,
    fetched: &mut Vec<u8>,
) -> Result<(), &'static str> {
    let table = &epoch.state.table;
    if let Some(part) = part {
        part.apply(record, &table.updates, fetched)?;
    }
    if let Some(counter) = record.head.counter {
        table.counters.get(usize::from(counter)).ok_or("a counter is unknown")?.add(record.head.count as u64);
    }
    Ok(())
}
