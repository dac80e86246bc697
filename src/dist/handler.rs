//! Declaring one-way messages, and the code that they run.

use std::any::type_name;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use bytemuck::Pod;
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::engine::codec::{Codec, Encoder};
use super::engine::dispatch::{Delivery, start_task};
use super::engine::reduce::Rule;
use super::engine::sieve::Sieve;
use super::engine::table::{ChannelId, Class, Receiver};
use super::{Epoch, Rank, handle_traits};

/// A kind of one-way message, of type `T`.
///
/// It is declared first and given its code second, so that the code can send more of the same kind. The
/// [module](super) has an example. Handlers run on many threads at once, and in no fixed order.
pub struct Handler<T> {
    pub(super) id: ChannelId,
    pub(super) codec: Codec<T>,
}

handle_traits!(Handler<T>, id.index);

impl<T> Handler<T> {
    /// Says that `rank` will send no more of these. Once all ranks have said so, the next epoch or barrier drops the
    /// handler's code and all that it holds. Sending such a message after that panics.
    ///
    /// ```
    /// # serrano::dist::Cluster::new().ranks(2).run(async |rank| {
    /// let table = std::sync::Arc::new(vec![0_u8; 1000]);
    /// let (look_up, held) = (rank.plain_handler::<u32>("look up"), table.clone());
    /// rank.on(look_up, move |_, index| assert_eq!(held[index as usize], 0));
    /// look_up.release(&rank);
    /// rank.barrier().await;
    /// assert_eq!(std::sync::Arc::strong_count(&table), 1);
    /// # Ok(()) }).unwrap();
    /// ```
    pub fn release(self, rank: &Rank) {
        rank.node.release(self.id);
    }
}

impl Rank {
    /// Declares messages of any type that serde can encode. They travel as postcard.
    ///
    /// A message that would arrive changed fails its epoch, with the name of its type and the reason. That happens
    /// with a skipped variant before others, with fields that are skipped in one direction or only sometimes, and
    /// with `untagged`, `tag` and `flatten`. A field marked `#[serde(skip)]` arrives as its default, and a line on
    /// standard error names its struct; `SERRANO_SKIPPED_FIELDS=refuse` makes that a failure too, and `allow` silences
    /// it. The same holds for the values of procedures, loops, containers and collective calls.
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn handler<T: Serialize + DeserializeOwned + Send + 'static>(&self, name: &str) -> Handler<T> {
        let id = self.declare(name, &format!("handler<{}>", type_name::<T>()), Class::OneWay);
        Handler { id, codec: Codec::serde() }
    }

    /// Declares messages of plain data, which travel as their bytes. That is several times as fast, and needs all
    /// ranks to have one byte order.
    ///
    /// # Panics
    /// During an epoch.
    #[track_caller]
    pub fn plain_handler<T: Pod + Send>(&self, name: &str) -> Handler<T> {
        let what = format!("plain handler<{}, {} bytes>", type_name::<T>(), size_of::<T>());
        Handler { id: self.declare(name, &what, Class::OneWay), codec: Codec::plain() }
    }

    /// Gives `handler` code to run for each message. It may [`post`](Epoch::post) and [`spawn`](crate::spawn), and
    /// the epoch waits for all of that.
    ///
    /// # Panics
    /// During an epoch, or if `handler` has code already.
    #[track_caller]
    pub fn on<T: Send + 'static>(
        &self,
        handler: Handler<T>,
        code: impl Fn(&Epoch, T) + Send + Sync + 'static,
    ) {
        self.on_batch(handler, move |epoch, messages| {
            messages.into_iter().for_each(|message| code(epoch, message))
        });
    }

    /// Like [`on`](Self::on), for code that takes a whole block of messages, and so locks its state once for all.
    ///
    /// ```
    /// # serrano::dist::Cluster::new().run(async |rank| {
    /// let counts = std::sync::Mutex::new(vec![0_u64; 100]);
    /// let count = rank.plain_handler::<u32>("count");
    /// rank.on_batch(count, move |_, slots| {
    ///     let mut counts = counts.lock().unwrap();
    ///     slots.into_iter().for_each(|slot| counts[slot as usize] += 1);
    /// });
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// # Panics
    /// During an epoch, or if `handler` has code already.
    #[track_caller]
    pub fn on_batch<T: Send + 'static>(
        &self,
        handler: Handler<T>,
        code: impl Fn(&Epoch, Vec<T>) + Send + Sync + 'static,
    ) {
        self.on_decoded(handler, move |delivery, messages| code(delivery.epoch, messages));
    }

    /// Like [`on`](Self::on), with a task for each message. Senders are held back while too many are unfinished.
    ///
    /// ```
    /// # serrano::dist::Cluster::new().run(async |rank| {
    /// let square = rank.procedure::<u64, u64>("square");
    /// rank.on_request(square, async |_, n| n * n);
    /// let check = rank.plain_handler::<u64>("check");
    /// rank.on_async(check, move |epoch, n| async move { assert_eq!(epoch.request(square, 0, n).await, n * n) });
    /// # rank.epoch(async |epoch| Ok(epoch.send(check, 0, 7).await)).await }).unwrap();
    /// ```
    ///
    /// # Panics
    /// During an epoch, or if `handler` has code already.
    #[track_caller]
    pub fn on_async<T, Fut>(
        &self,
        handler: Handler<T>,
        code: impl Fn(Epoch, T) -> Fut + Send + Sync + 'static,
    ) where
        T: Send + 'static,
        Fut: Future<Output = ()> + Send + 'static,
    {
        let code = Arc::new(code);
        self.on_decoded(handler, move |delivery, messages| {
            let (code, credit) = (code.clone(), delivery.credit.clone());
            let epoch = Epoch::for_handlers(&delivery.epoch.state, false);
            start_task(&delivery.epoch.state, async move {
                let spawn = |message| crate::spawn(code(epoch.clone(), message));
                crate::finish(async { messages.into_iter().for_each(spawn) }).await;
                drop(credit);
            });
        });
    }

    /// Lets the runtime drop a message that equals one sent to the same rank earlier in the epoch. It remembers
    /// some thousands for each worker, at the sender and at every hop, so the handler must still tolerate duplicates.
    /// Plain messages of 4, 8, 12 or 16 bytes are compared by their bytes, which is much faster.
    ///
    /// # Panics
    /// During an epoch, or if `handler` has a reduction already.
    #[track_caller]
    pub fn dedup<T: Hash + Eq + Send + 'static>(&self, handler: Handler<T>) {
        if matches!(handler.codec.encoder, Encoder::Plain(_)) && Sieve::takes(size_of::<T>()) {
            let channel = self.unreduced(handler);
            self.node.register(|table| table.channels[channel].sifted_bytes = Some(size_of::<T>()));
        } else {
            self.add_reduction(handler, |message| message, None);
        }
    }

    /// Lets the runtime `merge` two messages that have the same `key` and the same destination, at the sender and
    /// at every hop. Handling the merged message must do what handling both would, in any order and grouping.
    ///
    /// ```
    /// # serrano::dist::Cluster::new().run(async |rank| {
    /// let relax = rank.plain_handler::<[u64; 2]>("vertex and distance");
    /// rank.combine(relax, |[vertex, _]| vertex, |a, b| if a[1] <= b[1] { a } else { b });
    /// # Ok(()) }).unwrap();
    /// ```
    ///
    /// # Panics
    /// During an epoch, or if `handler` has a reduction already.
    #[track_caller]
    pub fn combine<T: Send + 'static, K: Hash + Eq + ?Sized>(
        &self,
        handler: Handler<T>,
        key: impl Fn(&T) -> &K + Copy + Send + Sync + 'static,
        merge: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) {
        self.add_reduction(handler, key, Some(Box::new(merge)));
    }

    /// The channel of a handler that is to get a reduction.
    #[track_caller]
    fn unreduced<T>(&self, handler: Handler<T>) -> usize {
        let table = self.node.table();
        let known = table.channel(handler.id);
        let is_reduced = known.reduction.is_some() || known.sifted_bytes.is_some();
        assert!(!is_reduced, "`{}` has a reduction already; choose one", known.name);
        handler.id.index as usize
    }

    #[track_caller]
    fn add_reduction<T: Send + 'static, K: Hash + Eq + ?Sized>(
        &self,
        handler: Handler<T>,
        key: impl Fn(&T) -> &K + Copy + Send + Sync + 'static,
        merge: Option<Box<dyn Fn(T, T) -> T + Send + Sync>>,
    ) {
        let channel = self.unreduced(handler);
        let hash = Box::new(move |message: &T| FxBuildHasher.hash_one(key(message)));
        let same = Box::new(move |a: &T, b: &T| key(a) == key(b));
        let rule = Arc::new(Rule { channel, codec: handler.codec, hash, same, merge });
        self.node.register(|table| table.channels[channel].reduction.replace(rule));
    }

    #[track_caller]
    fn on_decoded<T: 'static>(
        &self,
        handler: Handler<T>,
        code: impl Fn(&Delivery<'_>, Vec<T>) + Send + Sync + 'static,
    ) {
        let decode = handler.codec.decode;
        let receiver: Receiver = Arc::new(move |delivery, block| {
            decode(block.bytes, block.count).map(|messages| code(delivery, messages))
        });
        self.bind(handler.id, receiver);
    }

    #[track_caller]
    pub(super) fn declare(&self, name: &str, what: &str, class: Class) -> ChannelId {
        self.node.register(|table| table.declare(name, what, class))
    }

    #[track_caller]
    pub(super) fn bind(&self, id: ChannelId, receiver: Receiver) {
        let table = self.node.table();
        let known = table.channel(id);
        assert!(
            known.receiver.is_none(),
            "`{}` has code already; declare another for other code",
            known.name
        );
        drop(table);
        self.node.register(|table| table.channels[id.index as usize].receiver.replace(receiver));
    }
}
