//! Sending messages, and waiting for them.

use std::any::Any;
use std::sync::Arc;
use std::{fmt, slice};

use super::engine::coalesce::{Duties, Target};
use super::engine::codec::Encoder;
use super::engine::dispatch::send_fence;
use super::engine::reduce::TypedCaches;
use super::engine::replies::{Token, unanswered};
use super::engine::state::EpochState;
use super::engine::table::Class;
use super::{Handler, Mode, Rank, To};

/// The right to send messages in one epoch, which [`Rank::epoch`] opens. Clones are cheap, so give one to each task.
///
/// The value that a body gets holds its tasks back while a receiver is slow. The value that a handler gets never
/// does, because handlers that wait for each other could deadlock; what they send counts as
/// [backlog](super::Cluster::max_backlog_bytes) instead.
///
/// # Panics
/// Every call panics if it names a rank that does not exist, or if it is made after the epoch's work on this rank
/// has ended, as from a thread that the epoch does not wait for.
///
/// A failure cancels the epoch's tasks, but not a thread that they were waiting for. What that thread goes on to send
/// is dropped. Once the epoch has ended its array operations give the epoch's error, and its requests and fences,
/// which have no way to, panic with it.
#[derive(Clone)]
pub struct Epoch {
    pub(super) state: Arc<EpochState>,
    /// Whether sends wait for credit.
    pub(super) patient: bool,
    /// Whether even one-way messages are flushed as soon as a worker is idle, which keeps cascades moving.
    prompt: bool,
    /// The lane of the first thread of the pool that this value was made for.
    first_lane: u32,
}

impl Epoch {
    /// The rank that this value is on.
    pub fn rank(&self) -> &Rank {
        &self.state.rank
    }

    /// Sends `message`, and nothing comes back. Awaiting the result suspends the task while the receiver is too far
    /// behind, and lets this rank handle what has arrived.
    ///
    /// [`Rank::epoch`] has an example.
    ///
    /// # Cancel safety
    /// The message is sent by the call itself. Dropping the future only skips the wait.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[inline(always)]
    #[track_caller]
    pub fn send<T: Send + 'static>(
        &self,
        handler: Handler<T>,
        to: impl Into<To>,
        message: T,
    ) -> impl Future<Output = ()> + Send {
        let destination = self.resolve(to.into());
        let is_written = self.try_write(handler, destination, &message);
        let pauses = !is_written && self.should_pause(self.write(handler, destination, message));
        async move {
            if pauses {
                Box::pin(self.pause([destination])).await;
            }
            crate::checkpoint().await;
        }
    }

    /// Sends `message` and never waits. It is the form for synchronous handlers.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[inline]
    #[track_caller]
    pub fn post<T: Send + 'static>(&self, handler: Handler<T>, to: impl Into<To>, message: T) {
        let destination = self.resolve(to.into());
        if !self.try_write(handler, destination, &message) {
            let _ = self.write(handler, destination, message);
        }
    }

    /// Sends `message` to every rank, this one included. It is encoded once, and otherwise is as
    /// [`send`](Self::send).
    ///
    /// # Cancel safety
    /// The message is sent by the call itself. Dropping the future only skips the wait.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[track_caller]
    pub fn broadcast<T: Send + 'static>(
        &self,
        handler: Handler<T>,
        message: T,
    ) -> impl Future<Output = ()> + Send {
        let (state, lane, ranks) = (&*self.state, self.lane(), self.state.node.ranks);
        let target = self.checked_target(handler, 0);
        let to_all = |bytes: &[u8]| {
            let mut duties = Duties::NONE;
            (0..ranks).for_each(|destination| {
                duties |= state.write_parts(lane, Target { destination, ..target }, [bytes])
            });
            duties
        };
        let duties = match handler.codec.encoder {
            Encoder::Plain(plain) => to_all(plain.bytes(&[message])),
            Encoder::Serde(encode) => state.with_encoded(encode, &message, to_all),
        };
        state.discharge(duties);
        async move {
            if self.should_pause(duties) {
                self.pause(0..ranks).await;
            }
            crate::checkpoint().await;
        }
    }

    /// Waits until everything that this rank has sent to `to` so far has been handled, so that whatever follows is
    /// handled later. That covers synchronous handlers and array operations. An async handler has only been queued,
    /// and what handlers sent in turn is not waited for: use a [`request`](Self::request) or the epoch's end.
    ///
    /// ```
    /// # serrano::dist::Cluster::new().ranks(2).run(async |rank| {
    /// # let say = rank.handler::<String>("say");
    /// # rank.on(say, |_, text| println!("{text}"));
    /// # rank.lead(async |epoch| {
    /// epoch.send(say, 1, "first".to_owned()).await;
    /// epoch.fence(1).await;
    /// epoch.send(say, 1, "second".to_owned()).await;
    /// # Ok(()) }).await }).unwrap();
    /// ```
    ///
    /// # Cancel safety
    /// Nothing is lost if the future is dropped.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[track_caller]
    pub fn fence(&self, to: impl Into<To>) -> impl Future<Output = ()> + Send {
        let destination = self.resolve(to.into());
        self.fence_all(destination..destination + 1)
    }

    /// A [`fence`](Self::fence) towards every rank. Only this rank takes part.
    ///
    /// # Cancel safety
    /// Nothing is lost if the future is dropped.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    pub async fn quiet(&self) {
        self.fence_all(0..self.state.node.ranks).await;
    }

    async fn fence_all(&self, destinations: std::ops::Range<usize>) {
        self.state.flush_fully().await;
        let fence = |destination| {
            let reply = self.state.replies.expect(self.lane());
            send_fence(self, destination, reply.token);
            reply
        };
        for reply in destinations.map(fence).collect::<Vec<_>>() {
            reply.await.unwrap_or_else(unanswered);
        }
    }
}

/// The paths that messages share with procedures and arrays.
impl Epoch {
    pub(super) fn for_body(state: &Arc<EpochState>) -> Self {
        Self { state: state.clone(), patient: true, prompt: false, first_lane: 0 }
    }

    pub(super) fn for_handlers(state: &Arc<EpochState>, on_helper: bool) -> Self {
        let prompt = state.node.settings.mode == Mode::Asynchronous;
        let first_lane = if on_helper { state.node.workers as u32 } else { 0 };
        Self { state: state.clone(), patient: false, prompt, first_lane }
    }

    /// Any lane would be correct. One for each thread keeps them uncontended.
    #[inline]
    pub(super) fn lane(&self) -> usize {
        let own = crate::worker_index().map_or(usize::MAX, |index| self.first_lane as usize + index);
        own.min(self.state.node.lanes - 1)
    }

    #[inline(always)]
    #[track_caller]
    pub(super) fn resolve(&self, to: To) -> usize {
        to.resolve(self.state.coalescer.sizes.ranks, &self.state.table.distributions)
    }

    #[inline]
    pub(super) fn target(&self, channel: usize, destination: usize) -> Target {
        let urgent = self.prompt || self.state.table.channels[channel].class == Class::Awaited;
        Target { channel, destination, urgent }
    }

    /// Checks a token that came from another rank.
    pub(super) fn checked(&self, token: Token) -> Result<Token, &'static str> {
        if token.origin() < self.state.node.ranks { Ok(token) } else { Err("a request comes from no rank") }
    }

    #[inline]
    #[track_caller]
    pub(super) fn checked_target<T>(&self, handler: Handler<T>, destination: usize) -> Target {
        self.state.table.channel(handler.id);
        self.one_way(handler.id.index as usize, destination)
    }

    #[inline]
    pub(super) fn one_way(&self, channel: usize, destination: usize) -> Target {
        Target { channel, destination, urgent: self.prompt }
    }

    #[inline]
    pub(super) fn caches<T: 'static>(&self, channel: usize) -> Option<&TypedCaches<T>> {
        let caches: &dyn Any = self.state.caches[channel].as_deref()?;
        caches.downcast_ref()
    }

    /// Adds a plain message to a block that this thread is filling, if it can. Whatever else a message needs, such as
    /// the check of its size or a wait for credit, is left to the one that opens or fills the block.
    #[inline(always)]
    fn try_write<T>(&self, handler: Handler<T>, destination: usize, message: &T) -> bool {
        let (Encoder::Plain(plain), Some(index)) = (handler.codec.encoder, crate::worker_index()) else {
            return false;
        };
        let (lane, channel) = (self.first_lane as usize + index, handler.id.index as usize);
        let bytes = plain.bytes(slice::from_ref(message));
        self.state.coalescer.try_write(lane, channel, handler.id.signature, destination, bytes)
    }

    #[inline(never)]
    #[track_caller]
    fn write<T: Send + 'static>(&self, handler: Handler<T>, destination: usize, message: T) -> Duties {
        let (state, lane, target) = (&*self.state, self.lane(), self.checked_target(handler, destination));
        let duties = match self.caches(target.channel) {
            Some(caches) => caches.absorb(state, lane, target, [(destination as u32, message)]),
            None => state.write(lane, target, handler.codec, &message),
        };
        state.discharge(duties);
        duties
    }

    /// Whether a sender that has discharged `duties` needs [`Self::pause`].
    #[inline]
    pub(super) fn should_pause(&self, duties: Duties) -> bool {
        duties.has(Duties::ANNOUNCE)
            || self.patient && self.state.is_congested()
            || self.state.stop.cause().is_some()
    }

    /// Lets arrivals be handled, and waits for credit towards each of `destinations`.
    pub(super) async fn pause(&self, destinations: impl IntoIterator<Item = usize>) {
        let state = &*self.state;
        if state.wants_a_turn() {
            crate::yield_now().await;
        }
        for destination in destinations {
            if self.patient && state.is_congested() && !state.has_room(destination) {
                state.node.gauges.credit_waits.add(1);
                state.room(destination).await;
            }
        }
    }
}

impl fmt::Debug for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Epoch")
            .field("number", &self.state.number)
            .field("rank", &self.state.node.id)
            .finish()
    }
}
