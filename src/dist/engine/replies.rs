//! Requests that are waiting for their replies.

use std::cell::Cell;
use std::mem;
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll, Waker};

use slab::Slab;
use smallvec::SmallVec;

use super::payload::Payload;
use super::wire::Reader;
use crate::dist::Error;
use crate::primitives::{Mutex, Padded};

/// Tasks that are woken for each hold of a shard's lock.
const WAKES: usize = 32;

const MOST_SHARDS: usize = 256;

thread_local! {
    static HAS_DELIVERED: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread has filled in any replies since it last asked.
pub(super) fn has_delivered() -> bool {
    HAS_DELIVERED.take()
}

/// Names a request: its rank (24 bits), its shard there (8 bits) and its slot (32 bits).
#[derive(Clone, Copy)]
pub(crate) struct Token(pub u64);

impl Token {
    pub fn origin(self) -> usize {
        (self.0 >> 40) as usize
    }

    fn shard(self) -> usize {
        usize::from((self.0 >> 32) as u8)
    }

    fn slot(self) -> usize {
        self.0 as u32 as usize
    }

    /// What precedes a reply of `length` bytes in its block.
    #[inline]
    pub fn reply_header(self, length: usize) -> [u8; 16] {
        bytemuck::cast([self.0.to_le(), (length as u64).to_le()])
    }
}

pub(crate) struct Replies {
    rank: usize,
    shards: Box<[Padded<Mutex<Slab<Slot>>>]>,
    /// Set before `fail` takes the shards' locks, and read under them.
    failure: OnceLock<Error>,
}

enum Slot {
    Waiting(Option<Waker>),
    Answered(Payload),
    /// The request was dropped. Its slot is kept until the reply comes, so that no other request takes it.
    Abandoned,
}

impl Replies {
    pub fn new(rank: usize, lanes: usize) -> Self {
        let shards = (0..lanes.min(MOST_SHARDS)).map(|_| Padded::new(Mutex::new(Slab::new())));
        Self { rank, shards: shards.collect(), failure: OnceLock::new() }
    }

    #[inline]
    pub fn expect(&self, lane: usize) -> Reply<'_> {
        let shard = lane % MOST_SHARDS;
        let slot = self.shards[shard].lock().insert(Slot::Waiting(None));
        let token = Token((self.rank as u64) << 40 | (shard as u64) << 32 | slot as u64);
        Reply { replies: Some(self), token, polled: false }
    }

    /// Fills in the replies of one block.
    pub fn deliver(&self, block: &[u8]) -> Result<(), &'static str> {
        fn read<'a>(reader: &mut Reader<'a>) -> Option<(Token, &'a [u8])> {
            let [token, length] = reader.words()?;
            Some((Token(token), reader.take(length.try_into().ok()?)?))
        }
        const UNASKED: &str = "a reply answers no request";
        const CUT_SHORT: &str = "a reply is cut short";
        HAS_DELIVERED.set(true);
        let mut reader = Reader(block);
        let mut wakers = SmallVec::<[Waker; WAKES]>::new();
        // A block's replies are mostly for one shard, whose lock is kept until there are tasks enough to wake.
        while let Some([first]) = Reader(reader.0).words() {
            let index = Token(first).shard();
            let mut shard = self.shards.get(index).ok_or(UNASKED)?.lock();
            let outcome = loop {
                let mut ahead = Reader(reader.0);
                let Some((token, bytes)) = read(&mut ahead) else {
                    break if reader.0.is_empty() { Ok(()) } else { Err(CUT_SHORT) };
                };
                if token.shard() != index || wakers.len() == WAKES {
                    break Ok(());
                }
                reader = ahead;
                match shard.get_mut(token.slot()) {
                    Some(Slot::Abandoned) => drop(shard.remove(token.slot())),
                    Some(Slot::Answered(_)) | None => break Err(UNASKED),
                    Some(slot) => {
                        if let Slot::Waiting(Some(waker)) =
                            mem::replace(slot, Slot::Answered(Payload::new(bytes)))
                        {
                            wakers.push(waker);
                        }
                    }
                }
            };
            drop(shard);
            wakers.drain(..).for_each(Waker::wake);
            outcome?;
        }
        if reader.0.is_empty() { Ok(()) } else { Err(CUT_SHORT) }
    }

    fn abandon(&self, token: Token) {
        let mut shard = self.shards[token.shard()].lock();
        let old = mem::replace(&mut shard[token.slot()], Slot::Abandoned);
        if !matches!(old, Slot::Waiting(_)) {
            shard.remove(token.slot());
        }
        // `old` may hold a waker, which is dropped only after the lock.
        drop(shard);
    }

    /// Wakes whoever still waits after the epoch has failed, which can only be from outside it.
    pub fn fail(&self, cause: &Error) {
        self.failure.get_or_init(|| cause.clone());
        for shard in &self.shards {
            let take =
                |(_, slot): (_, &mut Slot)| if let Slot::Waiting(waker) = slot { waker.take() } else { None };
            let wakers: Vec<_> = shard.lock().iter_mut().filter_map(take).collect();
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}

/// For a call that has no way to return an error.
#[cold]
pub(crate) fn unanswered<T>(cause: Error) -> T {
    panic!(
        "no reply will come, because its epoch has failed ({cause}); wait in a task of the epoch, to be cancelled with it"
    )
}

/// The future of one reply.
pub(crate) struct Reply<'a> {
    /// `None` once the reply has been taken.
    replies: Option<&'a Replies>,
    pub token: Token,
    polled: bool,
}

impl Future for Reply<'_> {
    type Output = Result<Payload, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let replies = self.replies.expect("a reply was polled after it had arrived");
        if !self.polled && Pin::new(&mut crate::checkpoint()).poll(cx).is_pending() {
            self.polled = true;
            return Poll::Pending;
        }
        // A later poll nearly always finds the reply, and so needs no waker.
        let mut waker = (!mem::replace(&mut self.polled, true)).then(|| cx.waker().clone());
        let mut shard = replies.shards[self.token.shard()].lock();
        if let Slot::Waiting(stored) = &mut shard[self.token.slot()] {
            if let Some(cause) = replies.failure.get() {
                return Poll::Ready(Err(cause.clone()));
            }
            if waker.is_none() {
                drop(shard);
                self.polled = false;
                return self.poll(cx);
            }
            mem::swap(stored, &mut waker);
            return Poll::Pending;
        }
        let slot = shard.remove(self.token.slot());
        drop(shard);
        self.replies = None;
        match slot {
            Slot::Answered(payload) => Poll::Ready(Ok(payload)),
            _ => unreachable!("only dropping this future abandons its slot"),
        }
    }
}

impl Drop for Reply<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(replies) = self.replies {
            replies.abandon(self.token);
        }
    }
}
