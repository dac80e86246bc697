//! One epoch on one rank: its sending side, and how it fails.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::{any, slice};

use super::coalesce::{Buffer, Coalescer, Duties, Outlet, Sizes, Target};
use super::codec::{self, Codec, Encode, Encoder};
use super::credit::Credits;
use super::dispatch;
use super::inbox::{Inbox, Pool};
use super::ledger::Ledger;
use super::node::Node;
use super::reduce::Caches;
use super::replies::{Replies, Token};
use super::sieve::Sieve;
use super::stop::Stop;
use super::table::{Channel, REPLY, Table};
use super::waiters::Waiters;
use super::wire::{HEADER_BYTES, Header, Kind};
use crate::dist::{Error, ErrorKind, Rank};
use crate::primitives::Mutex;

pub(crate) struct EpochState {
    pub node: Arc<Node>,
    /// The public face of `node`.
    pub rank: Rank,
    pub number: u64,
    pub table: Arc<Table>,
    pub ledger: Ledger,
    pub coalescer: Coalescer,
    /// By channel.
    pub caches: Vec<Option<Box<dyn Caches>>>,
    /// By channel, and then by lane if the channel has any.
    sieves: Vec<Vec<Mutex<Sieve>>>,
    pub inbox: Inbox,
    pub replies: Replies,
    pub stop: Stop,
    /// Set when the body, the handlers and their tasks have all stopped on this rank.
    pub stopped: OnceLock<()>,
    /// Set when the epoch has ended, in any way.
    pub ended: OnceLock<()>,
    /// Set when the body has dropped a collective call, which fails the epoch once the body ends.
    pub dropped_call: OnceLock<()>,
    pub(super) credits: Mutex<Credits>,
    /// A hint that some link is full, so that senders need not lock `credits` to learn that none is.
    pub(super) congested: AtomicBool,
    pub(super) room: Waiters,
}

thread_local! {
    /// Where a message is serialised, which is the user's code, before its lane is locked.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

impl EpochState {
    pub fn new(node: Arc<Node>, number: u64, table: Arc<Table>) -> Self {
        let (settings, lanes) = (&node.settings, node.lanes);
        let (block_bytes, buffer_bytes) = (settings.block_bytes, settings.buffer_bytes);
        let (receivers, first_helper_lane) =
            if node.helpers.is_some() { (Pool::Helpers, node.workers) } else { (Pool::Workers, lanes) };
        let reductions = table.channels.iter().map(|channel| channel.reduction.clone());
        let sieves = |channel: &Channel| {
            let count = if settings.reductions && channel.sifted_bytes.is_some() { lanes } else { 0 };
            (0..count).map(|_| Mutex::new(Sieve::default())).collect()
        };
        Self {
            sieves: table.channels.iter().map(sieves).collect(),
            caches: reductions
                .map(|rule| Some(rule.filter(|_| settings.reductions)?.caches(lanes)))
                .collect(),
            ledger: Ledger::new(),
            coalescer: Coalescer::new(Sizes {
                ranks: node.ranks,
                lanes,
                first_helper_lane,
                block_bytes,
                buffer_bytes,
            }),
            inbox: Inbox::new(receivers),
            replies: Replies::new(node.id, lanes),
            stop: Stop::default(),
            stopped: OnceLock::new(),
            ended: OnceLock::new(),
            dropped_call: OnceLock::new(),
            credits: Mutex::new(Credits::new(settings.window_bytes)),
            congested: AtomicBool::new(false),
            room: Waiters::default(),
            rank: Rank { node: node.clone() },
            number,
            table,
            node,
        }
    }

    #[inline(always)]
    pub fn write<T>(&self, lane: usize, target: Target, codec: Codec<T>, message: &T) -> Duties {
        match codec.encoder {
            Encoder::Plain(plain) => self.write_parts(lane, target, [plain.bytes(slice::from_ref(message))]),
            Encoder::Serde(encode) => {
                self.with_encoded(encode, message, |bytes| self.write_parts(lane, target, [bytes]))
            }
        }
    }

    /// Serialises `message` for `write`, or fails the epoch.
    pub fn with_encoded<T>(
        &self,
        encode: Encode<T>,
        message: &T,
        write: impl FnOnce(&[u8]) -> Duties,
    ) -> Duties {
        let mut bytes = SCRATCH.take();
        let duties = encode(message, &mut bytes).map(|()| write(&bytes)).unwrap_or_else(|cause| {
            self.fail_here(
                ErrorKind::Message,
                format!("cannot encode a `{}`: {cause}", any::type_name::<T>()),
            );
            Duties::NONE
        });
        bytes.clear();
        bytes.shrink_to(1 << 16);
        SCRATCH.set(bytes);
        duties
    }

    /// Writes one message. Its size is that of the last part; the others are our own headers.
    #[inline(always)]
    pub fn write_parts<const N: usize>(&self, lane: usize, target: Target, parts: [&[u8]; N]) -> Duties {
        if !self.fits(target.channel, parts[N - 1].len()) {
            return Duties::NONE;
        }
        self.coalescer.write(self, lane, target, 1, parts)
    }

    /// Fails the epoch unless a message of this size is allowed.
    #[inline]
    pub fn fits(&self, channel: usize, bytes: usize) -> bool {
        let fits = bytes <= self.node.settings.max_message_bytes;
        if !fits {
            self.too_large(channel, bytes);
        }
        fits
    }

    #[cold]
    fn too_large(&self, channel: usize, bytes: usize) {
        let (name, most) = (&self.table.channels[channel].name, self.node.settings.max_message_bytes);
        let remedy = "split it, or raise `Cluster::max_message_bytes`";
        let cause = format!("a `{name}` message of {bytes} bytes is past the limit of {most}; {remedy}");
        self.fail_here(ErrorKind::Message, cause);
    }

    /// Answers a request with bytes whose size has been checked.
    pub fn reply(&self, lane: usize, token: Token, bytes: &[u8]) -> Duties {
        let target = Target { channel: REPLY, destination: token.origin(), urgent: true };
        self.coalescer.write(self, lane, target, 1, [&token.reply_header(bytes.len()), bytes])
    }

    pub fn begin_wait(&self, lane: usize, urgent: bool) -> Duties {
        let mut duties = Duties::from(self.ledger.begin_wait());
        if urgent {
            duties |= self.coalescer.sizes.flush_soon(lane);
        }
        duties
    }

    #[inline]
    #[track_caller]
    pub fn discharge(&self, duties: Duties) {
        if duties != Duties::NONE {
            self.discharge_some(duties);
        }
    }

    #[track_caller]
    fn discharge_some(&self, duties: Duties) {
        if duties.has(Duties::REFUSED) {
            self.refuse();
        }
        if duties.has(Duties::START_TIMER) {
            self.node.start_flush_timer();
        }
        if duties.has(Duties::FLUSH_SOON) {
            self.inbox.want_flush(Pool::Workers);
        }
        if duties.has(Duties::FLUSH_SOON_ON_HELPER) {
            self.inbox.want_flush(Pool::Helpers);
        }
        if duties.has(Duties::ANNOUNCE) {
            self.check_backlog();
            self.node.ring();
            self.inbox.announce();
        }
    }

    /// Why the epoch has failed, or the whole run.
    pub fn failure(&self) -> Option<&Error> {
        self.stop.cause().or_else(|| self.node.stop.cause())
    }

    /// Reports work that came from outside the epoch. A failure cuts an epoch short under the feet of the timer
    /// and of any thread that its tasks were waiting for, so from then on such work is simply dropped.
    #[track_caller]
    pub fn refuse(&self) {
        assert!(
            self.failure().is_some() || std::thread::panicking(),
            "an `Epoch` was used from outside that epoch; use it only in its body, its handlers and their tasks"
        );
    }

    /// Sends what waits in caches, lanes and buffers. Gives the caches that were in use, and so were missed.
    pub fn flush(&self) -> Vec<(&dyn Caches, usize)> {
        let missed = self.drain_caches();
        self.discharge(self.coalescer.flush(self));
        missed
    }

    /// A flush for the pump, whose worker may as well take in a prompt answer itself.
    pub fn flush_and_listen(&self) {
        self.drain_caches();
        let duties = self.coalescer.flush(self);
        if self.node.has_frames_to_send() {
            self.node.ring_and_listen();
        }
        self.discharge(duties);
    }

    fn drain_caches(&self) -> Vec<(&dyn Caches, usize)> {
        let caches = self.caches.iter().flatten();
        let all = caches.flat_map(|caches| (0..self.node.lanes).map(move |lane| (&**caches, lane)));
        all.filter(|&(caches, lane)| !caches.drain(self, lane)).collect()
    }

    /// Sends everything that was sent before this call.
    pub async fn flush_fully(&self) {
        let mut missed = self.flush();
        while !missed.is_empty() {
            crate::yield_now().await;
            missed.retain(|&(caches, lane)| !caches.drain(self, lane));
            self.discharge(self.coalescer.flush(self));
        }
    }

    /// Called by the communication thread.
    pub fn flush_on_timer(&self) {
        self.ledger.timer_fired();
        if !self.flush().is_empty() {
            self.node.start_flush_timer();
        }
    }

    /// Whether a task that could go on for long should yield: arrivals are waiting, or it is to be cancelled.
    pub fn wants_a_turn(&self) -> bool {
        self.failure().is_some() || self.inbox.has_chores()
    }

    pub(super) fn header(&self, kind: Kind, value: u64) -> Header {
        Header { kind, epoch: self.number, step: 0, value }
    }

    /// Takes a frame of this epoch from another rank.
    pub fn receive(self: &Arc<Self>, from: usize, header: Header, frame: Vec<u8>) {
        match header.kind {
            Kind::Data if header.value != self.table.fingerprint => self.fail(tables_differ()),
            Kind::Data if self.stop.cause().is_some() => {}
            Kind::Data if dispatch::is_brief(self, header, &frame) => dispatch::at_once(self, from, &frame),
            Kind::Data => {
                self.inbox.push(&self.ledger, from, header.step, frame);
                self.inbox.announce();
            }
            Kind::Credit => self.regain(from, header.value as usize),
            _ => match codec::decode(&mut &frame[HEADER_BYTES..]) {
                Ok(cause) => self.fail(cause),
                Err(cause) => self.node.abort(Error::corrupt(self.node.id, from, cause)),
            },
        }
    }

    /// Runs the user's code somewhere that a panic must not unwind through.
    pub fn guard(&self, code: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(code)) {
            self.fail(Error::panicked(self.node.id, &*panic));
        }
    }

    pub(super) fn fail_here(&self, kind: ErrorKind, cause: String) {
        self.fail(Error::new(kind, self.node.id, cause));
    }

    /// Cancels the epoch on every rank. The notice is queued before the cause shows, so on each edge of the
    /// tree it precedes any wave that reports the failure.
    pub fn fail(&self, cause: Error) {
        if self.stop.raise(cause, |cause| self.node.flood(self.header(Kind::Fail, 0), cause)) {
            self.ledger.close();
            self.stop.cancel();
        }
    }

    /// Marks the epoch as over.
    pub fn end(&self) {
        let _ = self.ended.set(());
        self.ledger.close();
        self.inbox.stop();
        self.room.wake();
        self.node.gauges.peak_links.raise_to(self.credits.lock().links(self.node.id));
    }

    /// Tells whoever still waits for a reply that none will come. The epoch's own tasks must all have stopped.
    pub fn give_up_on_replies(&self) {
        if let Some(cause) = self.failure() {
            self.replies.fail(cause);
        }
    }
}

/// Stands in until the ranks have compared their tables and can name the difference.
pub(crate) fn tables_differ() -> Error {
    Error::new(ErrorKind::Mismatch, None, "the ranks' handler tables differ")
}

impl Outlet for EpochState {
    fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    #[inline]
    fn next_hop(&self, destination: usize) -> usize {
        self.node.routes.next_hop(destination)
    }

    fn spare(&self) -> Vec<u8> {
        self.node.spare()
    }

    fn key(&self, channel: usize) -> Option<u32> {
        self.caches[channel].is_none().then(|| self.table.channels[channel].signature)
    }

    #[inline]
    fn sift(&self, lane: usize, channel: usize, destination: usize, block: &mut Vec<u8>) -> usize {
        let Some((sieve, size)) =
            self.sieves[channel].get(lane).zip(self.table.channels[channel].sifted_bytes)
        else {
            return 0;
        };
        let dropped = sieve.lock().sift(size, destination, self.node.ranks, block);
        self.node.gauges.duplicates.add(dropped);
        dropped
    }

    fn accept(&self, hop: usize, Buffer { mut frame, blocks, messages }: Buffer) {
        if self.stop.cause().is_some() {
            return;
        }
        let (gauges, step) = (&self.node.gauges, self.inbox.superstep());
        gauges.blocks.add(blocks);
        gauges.messages.add(messages);
        self.with_credits(|credits| credits.spend(hop, frame.len()));
        self.ledger.depart();
        if hop == self.node.id {
            return self.inbox.push(&self.ledger, hop, step, frame);
        }
        gauges.buffers.add(1);
        gauges.bytes.add(frame.len());
        Header { step, ..self.header(Kind::Data, self.table.fingerprint) }.write(&mut frame);
        self.node.queue(hop, frame);
    }
}
