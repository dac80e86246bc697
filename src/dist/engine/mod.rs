//! The machinery behind ranks and epochs.
//!
//! A message is reduced (`reduce`), encoded (`codec`) and coalesced (`coalesce`) by the task that sends it. The
//! communication thread (`comm_thread`) carries buffers (`wire`) through its `port` to the next rank's `inbox`, where a
//! task forwards or handles their blocks (`dispatch`) and then returns the sender's `credit`. The `ledger` counts all
//! this, and `termination` sums the counts of all ranks with a `collective`.

pub(super) mod coalesce;
pub(super) mod codec;
pub(super) mod collective;
pub(super) mod comm_thread;
mod credit;
pub(super) mod deal;
pub(super) mod dispatch;
pub(super) mod faithful;
mod flow;
mod inbox;
mod ledger;
pub(super) mod node;
pub(super) mod payload;
mod port;
pub(super) mod reduce;
pub(super) mod replies;
pub(super) mod sieve;
pub(super) mod state;
mod stop;
pub(super) mod table;
pub(super) mod termination;
mod unread;
mod waiters;
mod watchdog;
pub(super) mod wire;
