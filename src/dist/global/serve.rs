//! The owner's side of array operations.

use super::part::{Held, Part};
use super::record::{Record, records};
use crate::dist::Epoch;
use crate::dist::engine::coalesce::Target;
use crate::dist::engine::replies::Token;
use crate::dist::engine::table::REPLY;

/// The last byte of a reply, after any fetched values.
pub(super) const DONE: u8 = 0;
const FREED: u8 = 1;

/// Replies that are written together. Even the largest of them then stay far below a block's limit.
const STRETCH: usize = 32;

/// Records whose elements are fetched from memory together.
const BATCH: usize = 128;

/// Applies a block of records, and answers those that ask for it.
pub(super) fn serve(epoch: &Epoch, block: &[u8]) -> Result<(), String> {
    let state = &*epoch.state;
    let mut replies = Vec::new();
    // For each stretch of `replies` that goes to one rank: that rank, how many they are, and where they end.
    let mut stretches: Vec<(usize, usize, usize)> = Vec::new();
    let mut batch = Vec::new();
    let mut records = records(block).peekable();
    while let Some(&first) = records.peek() {
        let array = first?.head.array;
        let part = state.node.memory.part(array);
        let same_array = || records.next_if(|next| next.is_ok_and(|next| next.head.array == array))?.ok();
        batch.clear();
        batch.extend(std::iter::from_fn(same_array).take(BATCH));
        let mut held = None;
        if let Some(part) = part.as_deref().filter(|_| batch.len() > 1) {
            part.prefetch(&mut held, &batch)?;
        }
        for record in &batch {
            let start = replies.len();
            let Some(token) = record.head.token else {
                apply(epoch, part.as_deref(), &mut held, record, &mut replies)?;
                replies.truncate(start);
                continue;
            };
            let token = epoch.checked(Token(token))?;
            replies.extend_from_slice(&[0; 16]);
            apply(epoch, part.as_deref(), &mut held, record, &mut replies)?;
            replies.push(if part.is_some() { DONE } else { FREED });
            let end = replies.len();
            replies[start..][..16].copy_from_slice(&token.reply_header(end - start - 16));
            match stretches.last_mut() {
                Some(last) if last.0 == token.origin() && last.1 < STRETCH => {
                    *last = (last.0, last.1 + 1, end);
                }
                _ => stretches.push((token.origin(), 1, end)),
            }
        }
    }
    let mut start = 0;
    for (destination, count, end) in stretches {
        let target = Target { channel: REPLY, destination, urgent: true };
        state.discharge(state.coalescer.write(state, epoch.lane(), target, count, [&replies[start..end]]));
        start = end;
    }
    Ok(())
}

/// With no `part`, the array was freed while the record was on its way. Nobody can read what it would have
/// written, but somebody may be waiting for its counter.
#[inline]
pub(super) fn apply<'p>(
    epoch: &Epoch,
    part: Option<&'p Part>,
    held: &mut Held<'p>,
    record: &Record<'_>,
    fetched: &mut Vec<u8>,
) -> Result<(), &'static str> {
    let table = &epoch.state.table;
    if let Some(part) = part {
        part.apply(held, record, &table.updates, fetched)?;
    }
    if let Some(counter) = record.head.counter {
        // The counter wakes tasks.
        *held = None;
        table.counters.get(usize::from(counter)).ok_or("a counter is unknown")?.add(record.head.count as u64);
    }
    Ok(())
}
