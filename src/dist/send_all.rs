//! Sending many messages at once.

use super::engine::coalesce::{Duties, Target};
use super::engine::codec::Encoder;
use super::engine::deal::{Cursors, HANDS};
use super::{Epoch, Handler, To};
use crate::primitives::plain::Plain;

/// Messages that [`Epoch::send_all`] takes from its iterator for each lock of a lane.
const CHUNK: usize = 512;

/// In a run of few ranks, plain messages of up to this size are sorted by destination as they are taken,
/// this many at a time.
const MOST_DEALT_BYTES: usize = 32;
const DEALT: usize = 1024;

impl Epoch {
    /// Does what [`send`](Self::send) does for each item, and much faster if they are plain data.
    ///
    /// ```
    /// # serrano::dist::Cluster::new().ranks(2).run(async |rank| {
    /// # let count = rank.plain_handler::<u64>("count");
    /// # rank.on(count, |_, _| {});
    /// let owners = serrano::dist::Distribution::cyclic();
    /// rank.epoch(async |epoch| Ok(epoch.send_all(count, (0..1000).map(|key| (owners.at(key), key))).await)).await
    /// # }).unwrap();
    /// ```
    ///
    /// # Cancel safety
    /// If the future is dropped, exactly the items that were taken from the iterator have been sent.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    pub fn send_all<T: Send + 'static, A: Into<To>>(
        &self,
        handler: Handler<T>,
        messages: impl IntoIterator<Item = (A, T), IntoIter: Send>,
    ) -> impl Future<Output = ()> + Send {
        // Promising `Send` here spares callers the compiler's failure to prove it of closures over references.
        self.send_chunks(handler, messages.into_iter())
    }

    async fn send_chunks<T: Send + 'static, A: Into<To>>(
        &self,
        handler: Handler<T>,
        mut messages: impl Iterator<Item = (A, T)>,
    ) {
        let (mut destinations, mut chunk) =
            (Vec::new(), Vec::with_capacity(messages.size_hint().0.min(CHUNK)));
        loop {
            self.take_chunk(&mut messages, &mut destinations, &mut chunk);
            let last = chunk.len() < CHUNK;
            let duties = self.write_chunk(handler, &destinations, &mut chunk);
            if self.should_pause(duties) {
                // Only a congested link is waited for.
                destinations.truncate(if self.state.is_congested() { CHUNK } else { 0 });
                destinations.sort_unstable();
                destinations.dedup();
                self.pause(destinations.iter().map(|&destination| destination as usize).collect::<Vec<_>>())
                    .await;
            }
            crate::checkpoint().await;
            if last {
                return;
            }
            if let Encoder::Plain(plain) = handler.codec.encoder
                && self.state.node.ranks <= HANDS
                && size_of::<T>() <= MOST_DEALT_BYTES
                && self.state.caches[handler.id.index as usize].is_none()
            {
                return self.deal_chunks(handler, plain, messages).await;
            }
        }
    }

    /// The rest of a long `send_all`, in one pass over each chunk.
    async fn deal_chunks<T: Send + 'static, A: Into<To>>(
        &self,
        handler: Handler<T>,
        plain: Plain<T>,
        mut messages: impl Iterator<Item = (A, T)>,
    ) {
        let (state, size) = (&*self.state, size_of::<T>());
        let (ranks, custom) = (state.node.ranks, &*state.table.distributions);
        let mut hands = (handler.codec.decode)(&vec![0; HANDS * DEALT * size], HANDS * DEALT)
            .expect("any bytes are plain data");
        while state.fits(handler.id.index as usize, size) {
            let counts = {
                let Some((to, first)) = messages.next() else { return };
                let (to, hands) = (to.into(), hands.first_chunk_mut().expect("it has this length"));
                let first = (to.resolve(ranks, custom), first);
                match to.bit_field(ranks) {
                    Some(field) => {
                        deal(first, &mut messages, hands, move |to| field.resolve(to, ranks, custom))
                    }
                    None => deal(first, &mut messages, hands, move |to| to.resolve(ranks, custom)),
                }
            };
            let mut duties = Duties::NONE;
            for (destination, (hand, count)) in hands.chunks(DEALT).zip(counts).take(ranks).enumerate() {
                let target = self.checked_target(handler, destination);
                duties |=
                    state.coalescer.write_run(state, self.lane(), target, size, plain.bytes(&hand[..count]));
            }
            state.discharge(duties);
            if self.should_pause(duties) {
                self.pause((0..ranks).filter(|&destination| counts[destination] > 0)).await;
            }
            crate::checkpoint().await;
            if counts.iter().sum::<usize>() < DEALT {
                return;
            }
        }
    }

    /// Takes up to a chunk of messages, and works out where each goes. They replace what `chunk` has.
    fn take_chunk<T, A: Into<To>>(
        &self,
        messages: &mut impl Iterator<Item = (A, T)>,
        destinations: &mut Vec<u32>,
        chunk: &mut Vec<T>,
    ) {
        destinations.clear();
        let Some((to, first)) = messages.next() else { return chunk.clear() };
        let (to, ranks, custom) = (to.into(), self.state.node.ranks, &*self.state.table.distributions);
        destinations.resize(CHUNK, 0);
        destinations[0] = to.resolve(ranks, custom) as u32;
        match chunk.first_mut() {
            Some(old) => *old = first,
            None => chunk.push(first),
        }
        let (room, places) = (chunk.len(), &mut destinations[1..]);
        let taken = 1 + match to.bit_field(ranks) {
            Some(field) => {
                refill(messages, places, &mut chunk[1..], move |to| field.resolve(to, ranks, custom))
            }
            None => refill(messages, places, &mut chunk[1..], move |to| to.resolve(ranks, custom)),
        };
        chunk.truncate(taken);
        if taken == room {
            for (destination, (to, message)) in destinations[room..].iter_mut().zip(messages) {
                *destination = to.into().resolve(ranks, custom) as u32;
                chunk.push(message);
            }
        }
        destinations.truncate(chunk.len());
    }

    fn write_chunk<T: Send + 'static>(
        &self,
        handler: Handler<T>,
        destinations: &[u32],
        chunk: &mut Vec<T>,
    ) -> Duties {
        let (state, lane, target) = (&*self.state, self.lane(), self.checked_target(handler, 0));
        let mut duties = Duties::NONE;
        match (self.caches(target.channel), handler.codec.encoder) {
            (Some(caches), _) => {
                duties =
                    caches.absorb(state, lane, target, destinations.iter().copied().zip(chunk.drain(..)));
            }
            (None, Encoder::Plain(plain)) => {
                if chunk.is_empty() || state.fits(target.channel, size_of::<T>()) {
                    duties = state.coalescer.write_each::<T>(
                        state,
                        lane,
                        target,
                        destinations,
                        plain.bytes(chunk),
                    );
                }
            }
            (None, Encoder::Serde(_)) => {
                for (&destination, message) in destinations.iter().zip(chunk.drain(..)) {
                    let target = Target { destination: destination as usize, ..target };
                    duties |= state.write(lane, target, handler.codec, &message);
                }
            }
        }
        state.discharge(duties);
        duties
    }
}

/// Overwrites plain messages that have been sent, and says how many. With slices, and no `Vec` to grow or future
/// to live in, the loop's state stays in registers.
#[inline(never)]
fn refill<T, A: Into<To>>(
    messages: &mut impl Iterator<Item = (A, T)>,
    destinations: &mut [u32],
    chunk: &mut [T],
    owner: impl Fn(To) -> usize,
) -> usize {
    for (taken, (destination, old)) in destinations.iter_mut().zip(chunk.iter_mut()).enumerate() {
        let Some((to, message)) = messages.next() else { return taken };
        (*destination, *old) = (owner(to.into()) as u32, message);
    }
    chunk.len()
}

/// Deals `first` and the rest of a chunk into a hand for each rank, and says how many each got.
#[inline(never)]
fn deal<T, A: Into<To>>(
    first: (usize, T),
    messages: &mut impl Iterator<Item = (A, T)>,
    hands: &mut [T; HANDS * DEALT],
    owner: impl Fn(To) -> usize,
) -> [usize; HANDS] {
    let mut cursors = Cursors::new(DEALT);
    // The remainder changes no slot, and spares the check of its bounds.
    let mut place = |owner, message| hands[cursors.next(owner) % (HANDS * DEALT)] = message;
    place(first.0, first.1);
    for _ in 1..DEALT {
        let Some((to, message)) = messages.next() else { break };
        place(owner(to.into()), message);
    }
    cursors.counts(DEALT)
}
