//! Running code on another rank, with the result as a future.

use std::any::type_name;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::engine::coalesce::Duties;
use super::engine::codec::{self, Encode};
use super::engine::dispatch::{Delivery, start_task};
use super::engine::faithful;
use super::engine::replies::{Reply, Token, unanswered};
use super::engine::table::{ChannelId, Class};
use super::engine::wire::{Block, Reader};
use super::{Epoch, Error, Rank, To, handle_traits};

/// A kind of request, which takes an `A` to some rank and brings an `R` back.
///
/// ```
/// # serrano::dist::Cluster::new().ranks(3).run(async |rank| {
/// let scaled = rank.procedure::<usize, usize>("scaled id");
/// rank.on_request(scaled, async |epoch, factor| factor * epoch.rank().id());
/// rank.epoch(async |epoch| {
///     assert_eq!(epoch.request(scaled, 2, 10).await, 20);
///     assert_eq!(epoch.request_all(scaled, 10).await, [0, 10, 20]);
///     Ok(())
/// })
/// .await
/// # }).unwrap();
/// ```
pub struct Procedure<A, R> {
    id: ChannelId,
    argument: Encode<A>,
    result: Encode<R>,
}

handle_traits!(Procedure<A, R>, id.index);

impl<A, R> Procedure<A, R> {
    /// As for [`Handler::release`](super::Handler::release).
    pub fn release(self, rank: &Rank) {
        rank.node.release(self.id);
    }
}

impl Rank {
    /// Declares a procedure. [`on_request`](Self::on_request) gives it its code, which can therefore call it again.
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn procedure<A, R>(&self, name: &str) -> Procedure<A, R>
    where
        A: Serialize + DeserializeOwned + Send + 'static,
        R: Serialize + DeserializeOwned + Send + 'static,
    {
        let what = format!("procedure<{}, {}>", type_name::<A>(), type_name::<R>());
        Procedure {
            id: self.declare(name, &what, Class::Awaited),
            argument: faithful::encode,
            result: faithful::encode,
        }
    }

    /// Gives `procedure` its code. Each request is a task, whose sends wait for credit if its caller's would.
    ///
    /// # Panics
    /// During an epoch, or if `procedure` has code already.
    #[track_caller]
    pub fn on_request<A, R, Fut>(
        &self,
        procedure: Procedure<A, R>,
        code: impl Fn(Epoch, A) -> Fut + Send + Sync + 'static,
    ) where
        A: DeserializeOwned + Send + 'static,
        R: Serialize + Send + 'static,
        Fut: Future<Output = R> + Send + 'static,
    {
        let code = Arc::new(code);
        let receiver = move |delivery: &Delivery<'_>, block: Block<'_>| {
            let mut reader = Reader(block.bytes);
            let mut requests = Vec::new();
            while !reader.0.is_empty() {
                let [token] = reader.words().ok_or("a request is cut short")?;
                let mut epoch = Epoch::for_handlers(&delivery.epoch.state, false);
                epoch.patient = codec::decode(&mut reader.0)?;
                requests.push((epoch.checked(Token(token))?, epoch, codec::decode::<A>(&mut reader.0)?));
            }
            let (code, channel) = (code.clone(), block.channel);
            start_task(&delivery.epoch.state, async move {
                for (token, epoch, argument) in requests {
                    let result = code(epoch.clone(), argument);
                    crate::spawn(
                        async move { epoch.answer(channel, token, procedure.result, &result.await) },
                    );
                }
            });
            Ok(())
        };
        self.bind(procedure.id, Arc::new(receiver));
    }
}

impl Epoch {
    /// Runs `procedure` on the rank that `to` stands for, such as the owner of an [element](super::Array::at), and
    /// gives its result. Requests from many tasks share buffers, and a lone one leaves at once. It is to a rank what
    /// an actor's `ask` is, but it needs no mailbox: each request runs as a task of its own.
    ///
    /// # Cancel safety
    /// The request is sent by the call itself. If the future is dropped, the procedure still runs, the epoch waits
    /// for it, and its result is discarded.
    ///
    /// # Panics
    /// A panic in the procedure fails the epoch, which cancels the caller.
    #[doc(alias = "ask")]
    #[track_caller]
    pub fn request<A: Serialize, R: DeserializeOwned>(
        &self,
        procedure: Procedure<A, R>,
        to: impl Into<To>,
        argument: A,
    ) -> impl Future<Output = R> + Send {
        self.request_by_ref(procedure, self.resolve(to.into()), &argument)
    }

    /// A [`request`](Self::request) to every rank, this one included. The results are in rank order.
    ///
    /// # Cancel safety
    /// The call itself sends the requests, and they run even if the future is dropped.
    ///
    /// # Panics
    /// A panic in the procedure fails the epoch, which cancels the caller.
    #[track_caller]
    pub fn request_all<A: Serialize, R: DeserializeOwned + Send>(
        &self,
        procedure: Procedure<A, R>,
        argument: A,
    ) -> impl Future<Output = Vec<R>> + Send {
        let mut requests = Vec::new();
        for destination in 0..self.state.node.ranks {
            requests.push(self.request_by_ref(procedure, destination, &argument));
        }
        async move {
            let mut results = Vec::new();
            for request in requests {
                results.push(request.await);
            }
            results
        }
    }

    #[track_caller]
    pub(super) fn request_by_ref<'a, A: Serialize, R: DeserializeOwned>(
        &'a self,
        procedure: Procedure<A, R>,
        destination: usize,
        argument: &A,
    ) -> impl Future<Output = R> + Send + use<'a, A, R> {
        let (state, lane) = (&*self.state, self.lane());
        state.table.channel(procedure.id);
        let target = self.target(procedure.id.index as usize, destination);
        let reply = state.replies.expect(lane);
        let (token, patient) = (reply.token.0.to_le_bytes(), [u8::from(self.patient)]);
        let write = |bytes: &[u8]| state.write_parts(lane, target, [&token, &patient, bytes]);
        let duties = state.with_encoded(procedure.argument, argument, write);
        state.discharge(duties);
        self.decode_reply(destination, duties, reply)
    }

    async fn decode_reply<R: DeserializeOwned>(&self, from: usize, duties: Duties, reply: Reply<'_>) -> R {
        if self.should_pause(duties) {
            Box::pin(self.pause([from])).await;
        }
        let payload = reply.await.unwrap_or_else(unanswered);
        let cause = match codec::decode(&mut &payload[..]) {
            Ok(result) => return result,
            Err(cause) => Error::corrupt(self.state.node.id, from, cause),
        };
        self.state.fail(cause);
        std::future::pending().await
    }

    fn answer<R>(&self, channel: usize, token: Token, encode: Encode<R>, result: &R) {
        let state = &*self.state;
        state.discharge(state.with_encoded(encode, result, |bytes| {
            if state.fits(channel, bytes.len()) {
                state.reply(self.lane(), token, bytes)
            } else {
                Duties::NONE
            }
        }));
    }
}
