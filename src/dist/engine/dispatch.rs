//! The receiving side of an epoch: a task for each buffer, which forwards or handles its blocks.

use std::sync::{Arc, OnceLock};

use super::coalesce::Target;
use super::credit::Pinned;
use super::inbox::{Arrival, Chores, Pool};
use super::port::Occasion;
use super::replies::Token;
use super::state::EpochState;
use super::table::{Class, FENCE, REPLY};
use super::wire::{self, Block, HEADER_BYTES, Header, Reader};
use crate::dist::global;
use crate::dist::{Epoch, Error, Mode};

/// What a channel's receiver gets beside its block.
pub(crate) struct Delivery<'a> {
    pub epoch: &'a Epoch,
    /// A task that keeps a clone holds the sender back until it ends.
    pub credit: &'a Arc<Credit>,
}

/// The sender's credit for one buffer, returned on drop.
pub(crate) struct Credit {
    state: Arc<EpochState>,
    owed: OnceLock<(usize, usize, Pinned)>,
}

impl Drop for Credit {
    fn drop(&mut self) {
        if let Some(&(from, bytes, pinned)) = self.owed.get() {
            self.state.release(from, bytes, pinned);
        }
    }
}

/// Starts `task` on the workers, as part of the epoch but not of the buffer that is being handled.
pub(crate) fn start_task(state: &Arc<EpochState>, task: impl Future<Output = ()> + Send + 'static) {
    if !state.ledger.check_in() {
        return state.refuse();
    }
    let owner = state.clone();
    state.inbox.push_task(Box::pin(async move {
        crate::finish(task).await;
        owner.ledger.check_out();
    }));
}

/// Turns the inbox into tasks of `pool`, on which it runs, until the epoch is over.
pub(crate) async fn pump(state: Arc<EpochState>, pool: Pool) {
    while let Some(Chores { buffers, tasks, flush }) = state.inbox.next(pool).await {
        tasks.into_iter().for_each(crate::spawn);
        for _ in 0..buffers {
            crate::spawn(receive(Epoch::for_handlers(&state, pool == Pool::Helpers)));
        }
        if flush {
            // Tasks that are ready get to add to the blocks first. With none, this costs next to nothing.
            crate::yield_now().await;
            state.inbox.flushing(pool);
            state.flush_and_listen();
        }
    }
}

/// A frame past this size has enough in it to be worth a task.
const BRIEF_BYTES: usize = 160;

/// Whether a frame has only a few replies and awaited array operations for this rank, which run none of the user's
/// code. Handing those to a worker would take longer than they do.
pub(crate) fn is_brief(state: &EpochState, header: Header, frame: &[u8]) -> bool {
    let node = &*state.node;
    let is_brief = |block: Block<'_>| {
        block.destination == node.id && (block.channel == REPLY || global::is_brief(node, block))
    };
    frame.len() <= BRIEF_BYTES
        && node.helpers.is_none()
        && node.occasion() != Some(Occasion::Sending)
        && wire::blocks(frame).all(|block| block.is_ok_and(is_brief))
        && header.step == state.inbox.superstep()
}

/// Handles a frame that [`is_brief`] on the thread that received it, and sends its answers.
pub(crate) fn at_once(state: &Arc<EpochState>, from: usize, frame: &[u8]) {
    state.ledger.arrive();
    let answers = wire::blocks(frame).flatten().any(|block| block.channel != REPLY);
    if answers {
        state.inbox.promise_flush();
    }
    let epoch = Epoch::for_handlers(state, false);
    let credit = Arc::new(Credit { state: state.clone(), owed: OnceLock::new() });
    let (delivery, mut rest) = (Delivery { epoch: &epoch, credit: &credit }, Remainder::default());
    // The wakers of replies may be the user's.
    state.guard(|| {
        if let Err(cause) =
            wire::blocks(frame).try_for_each(|block| dispatch(&delivery, block?, false, &mut rest))
        {
            state.fail(Error::corrupt(state.node.id, from, cause));
        }
    });
    if answers {
        state.inbox.flushing(Pool::Workers);
        state.flush();
    }
    state.release(from, frame.len(), state.pin(from, frame.len()));
    state.ledger.check_out();
}

/// What remains to be done for a buffer once its blocks have been dispatched.
#[derive(Default)]
struct Remainder {
    /// Each fence, and the rank that it is bound for.
    fences: Vec<(usize, Token)>,
    forwarded_to: Vec<usize>,
    held: Vec<u8>,
}

async fn receive(epoch: Epoch) {
    let state = &epoch.state;
    let Some(Arrival { from, ticket, frame }) = state.inbox.oldest() else { return };
    let credit = Arc::new(Credit { state: state.clone(), owed: OnceLock::new() });
    crate::finish(async {
        let mut rest = Remainder::default();
        let delivery = Delivery { epoch: &epoch, credit: &credit };
        let holding = from.is_some() && state.node.settings.mode == Mode::BulkSynchronous;
        let dispatched =
            wire::blocks(&frame).try_for_each(|block| dispatch(&delivery, block?, holding, &mut rest));
        if let Err(cause) = dispatched {
            return state.fail(Error::corrupt(state.node.id, from.unwrap_or(state.node.id), cause));
        }
        let bytes = frame.len();
        state.node.recycle(frame);
        if state.node.helpers.is_some() {
            state.node.gauges.helped.add(1);
        }
        if !rest.held.is_empty() {
            state.hold(rest.held);
        }
        state.inbox.dispatched(ticket);
        if !rest.fences.is_empty() {
            pass_fences(&epoch, &rest.fences).await;
        }
        // A slow receiver beyond this rank must hold back the sender before it.
        for destination in rest.forwarded_to {
            if state.is_congested() {
                state.room(destination).await;
            }
        }
        if let Some(from) = from {
            credit.owed.get_or_init(|| (from, bytes, state.pin(from, bytes)));
        }
    })
    .await;
    drop(credit);
    state.ledger.check_out();
}

fn dispatch(
    delivery: &Delivery<'_>,
    block: Block<'_>,
    holding: bool,
    rest: &mut Remainder,
) -> Result<(), String> {
    let (epoch, state) = (delivery.epoch, &*delivery.epoch.state);
    let node = &*state.node;
    let channel = state.table.channels.get(block.channel).ok_or("a block names no handler")?;
    if block.destination >= node.ranks {
        return Err("a block names no rank".into());
    }
    if block.channel == FENCE {
        let read = |reader: &mut Reader<'_>| reader.words().map(|[token]| Token(token));
        for token in Reader(block.bytes).repeat(read, "a fence is cut short") {
            rest.fences.push((block.destination, epoch.checked(token?)?));
        }
    } else if block.destination != node.id {
        if channel.sifted_bytes.is_some_and(|size| block.bytes.len() != size * block.count) {
            return Err("a block's size does not fit its count".into());
        }
        node.gauges.forwarded.add(block.count);
        rest.forwarded_to.push(block.destination);
        let (lane, target) = (epoch.lane(), epoch.target(block.channel, block.destination));
        match &state.caches[block.channel] {
            Some(caches) => caches.forward(state, lane, target, block)?,
            None => state.discharge(state.coalescer.write(state, lane, target, block.count, [block.bytes])),
        }
    } else if holding && channel.class == Class::OneWay {
        rest.held.resize(rest.held.len().max(HEADER_BYTES), 0);
        block.append_to(&mut rest.held);
    } else if state.stop.cause().is_none() {
        node.gauges.handled.add(block.count);
        channel.receiver.as_ref().ok_or("a block names no handler")?(delivery, block)?;
    }
    Ok(())
}

/// A fence follows the route of the messages before it. At each rank it waits until they have been dispatched
/// and sent on, and at the last it is answered.
async fn pass_fences(epoch: &Epoch, fences: &[(usize, Token)]) {
    let state = &*epoch.state;
    let here = state.node.id;
    state.inbox.catch_up().await;
    if fences.iter().any(|&(destination, _)| destination != here) {
        state.flush_fully().await;
    }
    if state.node.settings.mode == Mode::BulkSynchronous
        && fences.iter().any(|&(destination, _)| destination == here)
    {
        state.released_held(state.inbox.release(&state.ledger));
        state.inbox.catch_up().await;
    }
    for &(destination, token) in fences {
        if destination == here {
            state.discharge(state.reply(epoch.lane(), token, &[]));
        } else {
            send_fence(epoch, destination, token);
        }
    }
}

pub(crate) fn send_fence(epoch: &Epoch, destination: usize, token: Token) {
    let (state, target) = (&*epoch.state, Target { channel: FENCE, destination, urgent: true });
    state.discharge(state.coalescer.write(state, epoch.lane(), target, 1, [&token.0.to_le_bytes()]));
}
