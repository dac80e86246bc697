//! Runs an epoch, and learns when it has ended everywhere.
//!
//! A *wave* sums the buffers that all ranks have sent and received, each rank reporting when it has settled
//! (see `ledger`). A settled rank is unsettled only by receiving. So if two waves in a row give the same,
//! balanced sums, no rank received anything between its two reports, and there was a moment between the waves
//! when all were settled with nothing in flight. The epoch's start serves as a wave of zeros.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join;

use super::collective::{self, Purpose};
use super::dispatch;
use super::inbox::Pool;
use super::ledger::{Buffers, Lull};
use super::node::Node;
use super::state::{EpochState, tables_differ};
use super::table::{Released, by_both};
use crate::dist::{Epoch, Error, ErrorKind};

/// Buffers sent and received, whether any are held for a superstep, the table's fingerprint, the channels that have
/// been released, and a failure.
type Report = (u64, u64, bool, u64, Released, Option<Error>);

pub(crate) async fn run_epoch<T, Fut>(node: &Arc<Node>, body: impl FnOnce(Epoch) -> Fut) -> Result<T, Error>
where
    Fut: Future<Output = Result<T, Error>>,
{
    let state =
        node.open_epoch().expect("an epoch was opened inside another; a rank has one epoch at a time");
    let mut open = OpenEpoch { state: &state, finished: false };
    node.collectives.begin(node, "an epoch");
    let (value, verdict) = join(work(&state, body), waves(&state)).await;
    // A rank that has failed reports only now, so that no collective call of its tasks can follow the last wave.
    let verdict = match verdict {
        Some(verdict) => verdict,
        None => wave(&state, Buffers::default()).await.map(drop),
    };
    let verdict = match verdict {
        Err(cause) if cause == tables_differ() => Err(name_the_difference(&state).await),
        verdict => verdict,
    };
    open.finished = true;
    // A failure after this rank's last report can only come from a thread outside the epoch.
    verdict.and_then(|()| {
        value.ok_or_else(|| state.stop.cause().cloned().expect("only a failure cancels an epoch"))
    })
}

struct OpenEpoch<'a> {
    state: &'a Arc<EpochState>,
    finished: bool,
}

impl Drop for OpenEpoch<'_> {
    fn drop(&mut self) {
        let node = &self.state.node;
        if self.finished {
            self.state.give_up_on_replies();
        } else {
            node.abandon_epoch(self.state.clone());
        }
        node.collectives.end();
        node.close_epoch(self.state);
    }
}

/// The body and the handlers, until they have all stopped.
async fn work<T, Fut>(state: &Arc<EpochState>, body: impl FnOnce(Epoch) -> Fut) -> Option<T>
where
    Fut: Future<Output = Result<T, Error>>,
{
    let here = async {
        crate::spawn(dispatch::pump(state.clone(), Pool::Workers));
        let fail = |cause: Error| state.fail(cause.or_on(state.node.id));
        let value = crate::finish(async { body(Epoch::for_body(state)).await.map_err(fail).ok() }).await;
        if state.dropped_call.get().is_some() {
            state.fail(collective::dropped(&state.node, "a collective call"));
        }
        state.ledger.check_out();
        value
    };
    let helping = state.node.helpers.as_ref().map(|helpers| {
        let state = state.clone();
        helpers
            .submit(async move { until_failure(&state, dispatch::pump(state.clone(), Pool::Helpers)).await })
    });
    let value = until_failure(state, here).await;
    if let Some(helping) = helping {
        helping.await.expect("a rank's helpers outlive its program");
    }
    let _ = state.stopped.set(());
    value.flatten()
}

/// A finish around `tasks` that the epoch's failure cancels, and whose panic is such a failure.
async fn until_failure<T>(state: &EpochState, tasks: impl Future<Output = T>) -> Option<T> {
    AssertUnwindSafe(state.stop.run(tasks)).catch_unwind().await.unwrap_or_else(|panic| {
        state.fail(Error::panicked(state.node.id, &*panic));
        None
    })
}

/// Gives `None` if this rank has a failure that it has yet to report.
async fn waves(state: &EpochState) -> Option<Result<(), Error>> {
    let mut previous = Buffers::default();
    loop {
        let (total, held, released) = match wave(state, settle(state).await?).await {
            Ok(sums) => sums,
            Err(cause) => return Some(Err(cause)),
        };
        if total.sent == total.received && previous == total {
            if !held {
                state.inbox.stop();
                state.guard(|| state.node.remove_channels(&released));
                return Some(Ok(()));
            }
            state.node.gauges.supersteps.add(1);
            state.released_held(state.inbox.advance(&state.ledger));
        }
        previous = total;
    }
}

/// The buffers of all ranks, whether any are held, and what all have released, or the first rank's failure.
async fn wave(
    state: &EpochState,
    Buffers { sent, received }: Buffers,
) -> Result<(Buffers, bool, Released), Error> {
    let (held, failure) = (state.inbox.holds_any(), state.stop.cause().cloned());
    let report = (sent, received, held, state.table.fingerprint, state.node.released(), failure);
    state.node.gauges.waves.add(1);
    match collective::all_reduce(&state.node, Purpose::Wave, report, sum).await {
        (sent, received, held, _, released, None) => Ok((Buffers { sent, received }, held, released)),
        (.., Some(cause)) => {
            state.fail(cause.clone());
            Err(cause)
        }
    }
}

/// Waits until this rank has settled, and flushes whenever only that is missing. Gives `None` if it fails first.
async fn settle(state: &EpochState) -> Option<Buffers> {
    let mut flushed = false;
    loop {
        match state.ledger.lull().await {
            Lull::Settled(buffers) => return Some(buffers),
            Lull::Closed => return None,
            Lull::Unflushed => {
                // If one flush was not enough, the communication thread may be part-way through its own.
                if std::mem::replace(&mut flushed, true) {
                    crate::yield_now().await;
                }
                state.flush();
            }
        }
    }
}

fn sum(left: Report, right: Report) -> Report {
    let failure = left.5.or(right.5).or_else(|| (left.3 != right.3).then(tables_differ));
    (
        left.0.wrapping_add(right.0),
        left.1.wrapping_add(right.1),
        left.2 || right.2,
        left.3,
        by_both(left.4, &right.4),
        failure,
    )
}

async fn name_the_difference(state: &EpochState) -> Error {
    type Comparison = (usize, Vec<String>, Option<Error>);
    let compare = |(rank, entries, found): Comparison, (other, others, other_found): Comparison| {
        let differ =
            (0..entries.len().max(others.len())).find(|&index| entries.get(index) != others.get(index));
        let difference = differ.map(|index| {
            let [there, here] =
                [&entries, &others].map(|list| list.get(index).map_or("nothing more", String::as_str));
            let remedy = "register the same things in the same order on every rank";
            let cause =
                format!("handler tables differ: it has {here} where rank {rank} has {there}; {remedy}");
            Error::new(ErrorKind::Mismatch, other, cause)
        });
        (rank, entries, found.or(difference).or(other_found))
    };
    let own = (state.node.id, state.table.entries.clone(), None);
    collective::all_reduce(&state.node, Purpose::Wave, own, compare).await.2.unwrap_or_else(tables_differ)
}
