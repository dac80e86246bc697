//! The owner's side of array operations.

use std::sync::Arc;

use super::part::Part;
use super::record::{Record, records};
use crate::dist::Epoch;
use crate::dist::engine::coalesce::Duties;
use crate::dist::engine::replies::Token;

/// The last byte of a reply, after any fetched values.
pub(super) const DONE: u8 = 0;
const FREED: u8 = 1;

/// Applies a block of records, and answers those that ask for it.
pub(super) fn serve(epoch: &Epoch, block: &[u8]) -> Result<(), String> {
    let (state, lane) = (&*epoch.state, epoch.lane());
    let mut last: (u64, Option<Arc<Part>>) = (0, None);
    let mut reply = Vec::new();
    let mut duties = Duties::NONE;
    let served = records(block).try_for_each(|record| {
        let record = record?;
        if last.0 != record.head.array {
            last = (record.head.array, state.node.memory.part(record.head.array));
        }
        reply.clear();
        apply(epoch, last.1.as_deref(), &record, &mut reply)?;
        if let Some(token) = record.head.token {
            reply.push(if last.1.is_some() { DONE } else { FREED });
            duties |= state.reply(lane, epoch.checked(Token(token))?, &reply);
        }
        Ok::<_, &str>(())
    });
    state.discharge(duties);
    Ok(served?)
}

/// With no `part`, the array was freed while the record was on its way. Nobody can read what it would have
/// written, but somebody may be waiting for its counter.
#[inline]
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
