//! A rank's end of its links: numbering the frames that leave, and putting those that arrive back in order.
//!
//! That is the communication thread's work. But where it shares a core with the workers, giving it a turn takes two
//! context switches, which cost several times what the network does. So if the transport lets other threads call it, a
//! worker that has frames to send *stands in*: it takes that turn itself.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::node::Node;
use super::replies::has_delivered;
use super::watchdog::Watchdog;
use super::wire::{self, Header, Kind};
use crate::dist::Error;
use crate::dist::transport::Transport;

/// After sending only small frames, a thread keeps its core this long, because the answer is often that close.
pub(super) const EXPECTANT: Duration = Duration::from_micros(12);
const SMALL_FRAMES: std::ops::Range<usize> = wire::HEADER_BYTES + 1..256;
/// Frames taken in before the outgoing ones get another turn.
pub(super) const BURST: usize = 64;

thread_local! {
    /// The rank whose port this thread holds, and why.
    static HELD: Cell<Option<(*const Node, Occasion)>> = const { Cell::new(None) };
}

/// What a thread is doing when it takes a turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    /// It is in a call of the user's, who may hold locks. So it must not flush caches, which would run their code.
    Sending,
    /// It is the communication thread, or will now wait for an answer.
    Waiting,
}

/// Wakers run under this lock. That is safe from deadlock, because only the communication thread ever waits for it.
#[derive(Default)]
pub(crate) struct Port(Mutex<State>);

#[derive(Default)]
struct State {
    links: BTreeMap<usize, Link>,
    watchdog: Watchdog,
    /// The transport, if workers may stand in.
    shared: Option<Box<dyn Transport + Send>>,
    /// Whether one has, since the communication thread last asked.
    has_stood_in: bool,
}

#[derive(Default)]
struct Link {
    sent: u64,
    delivered: u64,
    overtaking: BTreeMap<u64, (Header, Vec<u8>)>,
}

/// One thread's hold on the port.
pub(super) struct Turn<'a> {
    node: &'a Node,
    pub transport: &'a mut dyn Transport,
    links: &'a mut BTreeMap<usize, Link>,
    watchdog: &'a mut Watchdog,
    pub has_stood_in: &'a mut bool,
}

/// Restores [`HELD`].
struct Release(Option<(*const Node, Occasion)>);

impl Drop for Release {
    fn drop(&mut self) {
        HELD.set(self.0);
    }
}

impl Port {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn share(&self, transport: Option<Box<dyn Transport + Send>>) {
        self.lock().shared = transport;
    }

    /// After this, no worker calls the transport.
    pub fn take_back(&self) -> Option<Box<dyn Transport + Send>> {
        self.lock().shared.take()
    }
}

impl State {
    /// Gives `None` if there is no transport, shared or `own`.
    fn turn<R>(
        &mut self,
        node: &Node,
        occasion: Occasion,
        own: Option<&mut dyn Transport>,
        work: impl FnOnce(&mut Turn<'_>) -> R,
    ) -> Option<R> {
        let Self { links, watchdog, shared, has_stood_in } = self;
        let transport: &mut dyn Transport = match shared {
            Some(shared) => &mut **shared,
            None => own?,
        };
        let _release = Release(HELD.replace(Some((node, occasion))));
        Some(work(&mut Turn { node, transport, links, watchdog, has_stood_in }))
    }
}

impl Node {
    /// For the communication thread, which has its `own` transport unless it has shared it.
    pub(super) fn take_turn<R>(&self, own: &mut dyn Transport, work: impl FnOnce(&mut Turn<'_>) -> R) -> R {
        self.port.lock().turn(self, Occasion::Waiting, Some(own), work).expect("it has a transport")
    }

    /// Why this thread is taking a turn, if it is.
    pub(super) fn occasion(&self) -> Option<Occasion> {
        HELD.get().filter(|&(node, _)| ptr::eq(node, self)).map(|(_, occasion)| occasion)
    }

    /// Has the queued frames sent.
    pub fn ring(&self) {
        if self.occasion().is_none() && self.has_frames_to_send() {
            self.ring_on(Occasion::Sending);
        }
    }

    /// The same for a caller that is about to wait for an answer, and has none of the user's code on its stack.
    pub fn ring_and_listen(&self) {
        self.ring_on(Occasion::Waiting);
    }

    fn ring_on(&self, occasion: Occasion) {
        let stand_in = |turn: &mut Turn<'_>| {
            let outcome = catch_unwind(AssertUnwindSafe(|| turn.stand_in(occasion)));
            outcome.unwrap_or_else(|panic| Err(Error::panicked(self.id, &*panic)))
        };
        let may_try = self.comm_thread_needs_turns.get().is_some() && self.stop.cause().is_none();
        let port = may_try.then(|| self.port.0.try_lock().ok()).flatten();
        match port.and_then(|mut state| state.turn(self, occasion, None, stand_in)) {
            // A transfer may be unfinished, and more may be coming, so the communication thread must not nap.
            Some(Ok(())) => self.wake_comm_thread(),
            Some(Err(cause)) => self.abort(cause),
            None if self.has_frames_to_send() => {
                self.wake_comm_thread();
                self.give_comm_thread_a_turn();
            }
            None => {}
        }
    }
}

/// Whether these are frames that may soon have answers.
pub(super) fn are_small(frames: &[(usize, Vec<u8>)]) -> bool {
    frames.iter().all(|(_, frame)| SMALL_FRAMES.contains(&frame.len()))
}

impl Turn<'_> {
    fn stand_in(&mut self, occasion: Occasion) -> Result<(), Error> {
        *self.has_stood_in = true;
        let frames = self.node.take_frames();
        let listens = occasion == Occasion::Waiting && are_small(&frames);
        self.send(frames)?;
        if !listens {
            self.receive(BURST)?;
            return self.send(self.node.take_frames());
        }
        let start = Instant::now();
        has_delivered();
        loop {
            if self.receive(1)? > 0 {
                // After another rank's request our own answer is still to come, unless that frame had a reply too.
                let answers = self.node.take_frames();
                let was_request = !answers.is_empty();
                self.send(answers)?;
                if !was_request || has_delivered() {
                    return Ok(());
                }
            }
            if start.elapsed() >= EXPECTANT {
                return Ok(());
            }
        }
    }

    /// Lets the watchdog's time pass.
    pub fn watch(&mut self, passed: Duration) {
        if let Some(cause) = self.watchdog.tick(self.node, passed, self.links.keys().copied()) {
            self.transport.abort(&cause);
        }
    }

    pub fn send(&mut self, frames: Vec<(usize, Vec<u8>)>) -> Result<(), Error> {
        for (to, mut frame) in frames {
            let link = self.links.entry(to).or_default();
            wire::number(&mut frame, link.sent);
            link.sent += 1;
            self.transport.send(to, frame).map_err(|cause| Error::transport(self.node.id, cause))?;
        }
        Ok(())
    }

    /// Takes in up to `most` frames, and says how many.
    pub fn receive(&mut self, most: usize) -> Result<usize, Error> {
        let node = self.node;
        for taken in 0..most {
            let arrival = self.transport.receive().map_err(|cause| Error::transport(node.id, cause))?;
            let Some((from, frame)) = arrival else { return Ok(taken) };
            let corrupt = |cause: &str| Error::corrupt(node.id, from, cause);
            let (header, sequence) = Header::read(&frame).map_err(|cause| corrupt(&cause))?;
            if from >= node.ranks || from == node.id {
                return Err(corrupt("no other rank has that number"));
            }
            self.watchdog.hear(node, from, header);
            let link = self.links.entry(from).or_default();
            // The frames before an abort may never come.
            if sequence == link.delivered || header.kind == Kind::Abort {
                link.delivered += 1;
                node.receive(from, header, frame);
            } else if sequence < link.delivered || link.overtaking.insert(sequence, (header, frame)).is_some()
            {
                return Err(corrupt("it was delivered twice"));
            }
            while let Some((header, frame)) = link.overtaking.remove(&link.delivered) {
                link.delivered += 1;
                node.receive(from, header, frame);
            }
            // Somebody is waiting for what a lone small frame has led to, and another poll would only delay that.
            if taken == 0 && node.has_frames_to_send() {
                return Ok(1);
            }
        }
        Ok(most)
    }
}
