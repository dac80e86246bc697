//! All-reduce over a binomial tree whose two halves meet in one exchange.
//!
//! Every collective call, an epoch's waves included, uses the same edges in the same order, and links keep
//! their order. So the next frame on an edge must carry this call's label, or the ranks have diverged.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::codec;
use super::node::Node;
use super::waiters::Waiters;
use super::wire::{HEADER_BYTES, Header, Kind};
use crate::dist::{Error, ErrorKind};
use crate::primitives::Mutex;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A call of the program's between epochs.
    Call,
    CallInEpoch,
    Wave,
    Exit,
}

fn describe(label: Header) -> String {
    let names = ["a barrier or all-reduce", "a barrier or all-reduce inside an epoch", "the end of an epoch"];
    let name = names.get(label.step as usize).unwrap_or(&"the end of its program");
    format!("{name} (collective call {})", label.epoch)
}

pub(crate) struct Collectives {
    children: Vec<usize>,
    upward: Upward,
    state: Mutex<State>,
    arrivals: Waiters,
}

#[derive(Clone, Copy)]
enum Upward {
    Alone,
    Parent(usize),
    /// The root of the other half.
    Peer(usize),
}

#[derive(Default)]
struct State {
    frames: BTreeMap<usize, VecDeque<(Header, Vec<u8>)>>,
    /// Epochs, and calls between epochs, that this rank has begun.
    begun: u64,
    /// A neighbour whose program has ended, and how many calls it had begun.
    departed: Option<(usize, u64)>,
    in_call: bool,
    closed: bool,
}

impl Collectives {
    pub fn new(rank: usize, ranks: usize) -> Self {
        let half = ranks.next_power_of_two() / 2;
        let span = if rank == 0 { half } else { 1 << rank.trailing_zeros() };
        let distances = (0..usize::BITS).map(|bit| 1 << bit).take_while(|&distance| distance < span);
        let upward = match rank {
            _ if ranks == 1 => Upward::Alone,
            0 => Upward::Peer(half),
            _ if rank == half => Upward::Peer(0),
            _ => Upward::Parent(rank - span),
        };
        let children = distances.map(|distance| rank + distance).filter(|&child| child < ranks).collect();
        Self { children, upward, state: Mutex::new(State::default()), arrivals: Waiters::default() }
    }

    pub fn neighbours(&self) -> impl Iterator<Item = usize> {
        let above = match self.upward {
            Upward::Alone => None,
            Upward::Parent(rank) | Upward::Peer(rank) => Some(rank),
        };
        self.children.iter().copied().chain(above)
    }

    pub fn receive(&self, from: usize, header: Header, frame: Vec<u8>) {
        self.state.lock().frames.entry(from).or_default().push_back((header, frame));
        self.arrivals.wake();
    }

    /// Counts an epoch, or a call between epochs.
    pub fn begin(&self, node: &Node) {
        let closed = {
            let mut state = self.state.lock();
            state.begun += 1;
            state.closed
        };
        assert!(!closed, "a `Rank` was used after its program had ended; use it only inside `Cluster::run`");
        self.check_for_departure(node);
    }

    /// Tells the neighbours at once, because they may be waiting for a message and not in a collective call.
    pub fn say_goodbye(&self, node: &Node) {
        let goodbye = Header { kind: Kind::Goodbye, epoch: 0, step: 0, value: self.state.lock().begun };
        self.neighbours().for_each(|neighbour| node.send(neighbour, goodbye.frame(&[])));
    }

    pub fn note_goodbye(&self, node: &Node, from: usize, begun: u64) {
        {
            let mut state = self.state.lock();
            if state.departed.is_none_or(|(_, fewest)| begun < fewest) {
                state.departed = Some((from, begun));
            }
        }
        self.check_for_departure(node);
    }

    fn check_for_departure(&self, node: &Node) {
        let state = self.state.lock();
        if let Some((rank, _)) = state.departed.filter(|&(_, begun)| begun < state.begun) {
            drop(state);
            node.abort(left_early(rank, node.id));
        }
    }

    pub fn close(&self) {
        self.state.lock().closed = true;
    }

    /// The next frame from `from`, which must be labelled `label`.
    async fn next(&self, node: &Node, from: usize, label: Header) -> Result<Vec<u8>, Error> {
        loop {
            let front = || Some(self.state.lock().frames.get(&from)?.front()?.0);
            let found = self.arrivals.until(front).await;
            if found != label {
                if node.current_epoch().is_none_or(|epoch| epoch.stop.cause().is_none()) {
                    return Err(diverged([(node.id, label), (from, found)]));
                }
                // The epoch has failed. Its body is about to be cancelled, and its waves skip what such bodies left.
                if label.step != Purpose::Wave as u32 {
                    std::future::pending::<()>().await;
                }
            }
            let frame = self.state.lock().frames.get_mut(&from).and_then(VecDeque::pop_front);
            if let Some((_, frame)) = frame.filter(|_| found == label) {
                return Ok(frame);
            }
        }
    }
}

fn left_early(rank: usize, witness: usize) -> Error {
    let cause = format!("its program ended while rank {witness} was still in an epoch or a collective call");
    Error::new(ErrorKind::RankLeft, rank, cause)
}

fn diverged([(rank, label), (other, found)]: [(usize, Header); 2]) -> Error {
    let (here, there) = (describe(label), describe(found));
    let cause = match [label, found].map(|label| label.step == Purpose::Exit as u32) {
        [true, false] => return left_early(rank, other),
        [false, true] => return left_early(other, rank),
        _ if here == there => format!("its all-reduce has another type than that of rank {other}"),
        _ => format!("it is at {here}, while rank {other} is at {there}"),
    };
    Error::new(ErrorKind::Mismatch, rank, format!("{cause}; all ranks must make the same collective calls"))
}

/// Combines every rank's `value` in rank order. If that cannot be done, the run fails.
pub(crate) async fn all_reduce<T: Serialize + DeserializeOwned>(
    node: &Node,
    purpose: Purpose,
    value: T,
    combine: impl FnMut(T, T) -> T,
) -> T {
    let failure = match try_all_reduce(node, purpose, value, combine).await {
        Ok(total) => return total,
        Err(cause) => cause,
    };
    node.abort_and_wait(failure).await
}

async fn try_all_reduce<T: Serialize + DeserializeOwned>(
    node: &Node,
    purpose: Purpose,
    mut value: T,
    mut combine: impl FnMut(T, T) -> T,
) -> Result<T, Error> {
    let tree = &node.collectives;
    let (epoch, type_hash) = (tree.state.lock().begun, FxBuildHasher.hash_one(std::any::type_name::<T>()));
    let label = Header { kind: Kind::Collective, epoch, step: purpose as u32, value: type_hash };
    let send = |to: usize, value: &T| {
        let mut frame = Vec::with_capacity(2 * HEADER_BYTES);
        frame.resize(HEADER_BYTES, 0);
        codec::encode(value, &mut frame).map_err(|cause| {
            node.error(ErrorKind::Message, format!("cannot encode a value to reduce: {cause}"))
        })?;
        label.write(&mut frame);
        node.send(to, frame);
        node.give_comm_thread_a_turn();
        Ok::<_, Error>(())
    };
    let decode = |from: usize, frame: Vec<u8>| {
        codec::decode::<T>(&mut &frame[HEADER_BYTES..]).map_err(|cause| Error::corrupt(node.id, from, cause))
    };
    for &child in &tree.children {
        let theirs = decode(child, tree.next(node, child, label).await?)?;
        value = combine(value, theirs);
    }
    if let Upward::Parent(other) | Upward::Peer(other) = tree.upward {
        send(other, &value)?;
        let theirs = decode(other, tree.next(node, other, label).await?)?;
        value = match tree.upward {
            Upward::Peer(0) => combine(theirs, value),
            Upward::Peer(_) => combine(value, theirs),
            _ => theirs,
        };
    }
    for &child in tree.children.iter().rev() {
        send(child, &value)?;
    }
    Ok(value)
}

/// An all-reduce that the program asked for.
pub(crate) async fn call<T: Serialize + DeserializeOwned>(
    node: &Node,
    value: T,
    combine: impl FnMut(T, T) -> T,
) -> T {
    let overlaps = std::mem::replace(&mut node.collectives.state.lock().in_call, true);
    assert!(!overlaps, "two collective calls overlap on one rank; await each before starting the next");
    let mut call = Call { node, finished: false };
    let purpose = if node.in_epoch() { Purpose::CallInEpoch } else { Purpose::Call };
    if purpose == Purpose::Call {
        node.collectives.begin(node);
    }
    let total = all_reduce(node, purpose, value, combine).await;
    call.finished = true;
    total
}

struct Call<'a> {
    node: &'a Node,
    finished: bool,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.node.collectives.state.lock().in_call = false;
        if self.finished {
            return;
        }
        match self.node.current_epoch() {
            // If a panic in the epoch is what dropped the call, then that is the cause to report.
            Some(epoch) => drop(epoch.dropped_call.set(())),
            None => self.node.abort(dropped(self.node, "a collective call")),
        }
    }
}

pub(crate) fn dropped(node: &Node, what: &str) -> Error {
    let why = if std::thread::panicking() { "by a panic" } else { "unfinished" };
    node.error(ErrorKind::RankLeft, format!("{what} was dropped {why}, so the other ranks cannot finish it"))
}
