//! Requests that are waiting for their replies.

use std::mem;
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll, Waker};

use slab::Slab;
use smallvec::SmallVec;

use super::wire::Reader;
use crate::dist::Error;
use crate::primitives::{Mutex, Padded};

/// A reply's bytes. Those of one array element need no allocation.
pub(crate) type Payload = SmallVec<[u8; 16]>;

const MOST_SHARDS: usize = 256;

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
        let shards = (0..lanes.min(MOST_SHARDS)).map(|_| Padded(Mutex::new(Slab::new())));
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
        for reply in Reader(block).repeat(read, "a reply is cut short") {
            let (token, bytes) = reply?;
            let answer = Slot::Answered(Payload::from_slice(bytes));
            let mut shard = self.shards.get(token.shard()).ok_or(UNASKED)?.lock();
            match mem::replace(shard.get_mut(token.slot()).ok_or(UNASKED)?, answer) {
                Slot::Waiting(Some(waker)) => {
                    drop(shard);
                    waker.wake();
                }
                Slot::Abandoned => drop(shard.remove(token.slot())),
                Slot::Waiting(None) => {}
                Slot::Answered(_) => return Err(UNASKED),
            }
        }
        Ok(())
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

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let replies = self.replies.expect("a reply was polled after it had arrived");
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
    fn drop(&mut self) {
        let Some(replies) = self.replies else { return };
        let mut shard = replies.shards[self.token.shard()].lock();
        let old = mem::replace(&mut shard[self.token.slot()], Slot::Abandoned);
        if !matches!(old, Slot::Waiting(_)) {
            shard.remove(self.token.slot());
        }
        // `old` may hold a waker, which is dropped only after the lock.
        drop(shard);
    }
}
