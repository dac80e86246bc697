//! All-reduce over a binomial tree whose two halves meet in one exchange.
//!
//! Every collective call, an epoch's waves included, uses the same edges in the same order, and links keep
//! their order. So the next frame on an edge must carry this call's label, or the ranks have diverged. A frame's body
//! is the name of the call, for that error, and then the value, if the receiver needs it.

use std::any::type_name;
use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::node::Node;
use super::waiters::Waiters;
use super::wire::{HEADER_BYTES, Header, Kind};
use super::{codec, faithful};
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

fn describe(label: Header, name: &str) -> String {
    let call = match label.step {
        step if step == Purpose::Wave as u32 => "the end of an epoch".into(),
        step if step == Purpose::CallInEpoch as u32 => format!("{name} inside an epoch"),
        _ => name.to_owned(),
    };
    format!("{call} (collective call {})", label.epoch)
}

const EXIT: &str = "the end of the program";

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
    /// Calls of any kind that this rank has begun, for the watchdog.
    calls: u64,
    /// The epoch, or the call between epochs, that this rank is in.
    activity: Option<String>,
    /// The neighbour whose frame this rank is waiting for.
    awaited: Option<usize>,
    in_call: bool,
    closed: bool,
}

impl Collectives {
    pub fn new(rank: usize, ranks: usize) -> Self {
        let half = ranks.next_power_of_two() / 2;
        let span = span(rank, ranks);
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
    pub fn begin(&self, node: &Node, name: &str) {
        let closed = {
            let mut state = self.state.lock();
            state.begun += 1;
            state.calls += 1;
            state.activity = Some(name.to_owned());
            state.closed
        };
        assert!(!closed, "a `Rank` was used after its program had ended; use it only inside `Cluster::run`");
        self.check_for_departure(node);
    }

    /// Follows [`Self::begin`].
    pub fn end(&self) {
        self.state.lock().activity = None;
    }

    pub fn calls(&self) -> u64 {
        self.state.lock().calls
    }

    pub fn activity(&self) -> Option<String> {
        let state = self.state.lock();
        state.activity.as_ref().map(|name| format!("{name} (collective call {})", state.begun))
    }

    pub fn awaited(&self) -> Option<usize> {
        self.state.lock().awaited
    }

    /// Tells the neighbours at once, because they may be waiting for a message and not in a collective call.
    pub fn say_goodbye(&self, node: &Node) {
        self.state.lock().activity = Some(EXIT.into());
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

    /// Sends what has been queued, and gives the next frame from `from`, which must be labelled `label`.
    async fn next(&self, node: &Node, from: usize, label: Header, name: &str) -> Result<Vec<u8>, Error> {
        let is_awaited = self.state.lock().frames.get(&from).is_none_or(VecDeque::is_empty);
        if is_awaited {
            node.ring_and_listen()
        } else {
            node.ring()
        }
        loop {
            let front = || {
                let mut state = self.state.lock();
                let found = state.frames.get(&from).and_then(VecDeque::front).map(|&(header, _)| header);
                state.awaited = found.is_none().then_some(from);
                found
            };
            let found = self.arrivals.until(front).await;
            if found != label {
                if node.current_epoch().is_none_or(|epoch| epoch.stop.cause().is_none()) {
                    let theirs = self.state.lock().frames[&from].front().map(|(_, frame)| name_in(frame));
                    return Err(diverged([
                        (node.id, label, name),
                        (from, found, &theirs.unwrap_or_default()),
                    ]));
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

fn name_in(frame: &[u8]) -> String {
    codec::decode(&mut &frame[HEADER_BYTES..]).unwrap_or_default()
}

fn left_early(rank: usize, witness: usize) -> Error {
    let cause = format!("its program ended while rank {witness} was still in an epoch or a collective call");
    Error::new(ErrorKind::RankLeft, rank, cause)
}

fn diverged([(rank, label, ours), (other, found, theirs)]: [(usize, Header, &str); 2]) -> Error {
    let (here, there) = (describe(label, ours), describe(found, theirs));
    let cause = match [label, found].map(|label| label.step == Purpose::Exit as u32) {
        [true, false] => return left_early(rank, other),
        [false, true] => return left_early(other, rank),
        _ if here == there => format!("at {here}, its value has another type than that of rank {other}"),
        _ => format!("it is at {here}, while rank {other} is at {there}"),
    };
    Error::new(ErrorKind::Mismatch, rank, format!("{cause}; all ranks must make the same collective calls"))
}

/// The engine's own all-reduce, which combines every rank's `value` in rank order.
pub(crate) async fn all_reduce<T: Serialize + DeserializeOwned>(
    node: &Node,
    purpose: Purpose,
    value: T,
    combine: impl FnMut(T, T) -> T,
) -> T {
    reduce(node, purpose, "", None, value, combine).await.expect("with no root, every rank gets it")
}

/// Gives the result to `root`, or with none to all. If that cannot be done, the run fails.
async fn reduce<T: Serialize + DeserializeOwned>(
    node: &Node,
    purpose: Purpose,
    name: &str,
    root: Option<usize>,
    value: T,
    combine: impl FnMut(T, T) -> T,
) -> Option<T> {
    let failure = match try_reduce(node, purpose, name, root, value, combine).await {
        Ok(total) => return total,
        Err(cause) => cause,
    };
    node.abort_and_wait(failure).await
}

async fn try_reduce<T: Serialize + DeserializeOwned>(
    node: &Node,
    purpose: Purpose,
    name: &str,
    root: Option<usize>,
    mut value: T,
    mut combine: impl FnMut(T, T) -> T,
) -> Result<Option<T>, Error> {
    let tree = &node.collectives;
    let (epoch, identity) = (tree.state.lock().begun, FxBuildHasher.hash_one((name, type_name::<T>())));
    let label = Header { kind: Kind::Collective, epoch, step: purpose as u32, value: identity };
    let send = |to: usize, value: Option<&T>| {
        let mut frame = Vec::with_capacity(2 * HEADER_BYTES);
        frame.resize(HEADER_BYTES, 0);
        codec::encode(name, &mut frame).expect("a name is text");
        value.map_or(Ok(()), |value| faithful::encode(value, &mut frame)).map_err(|cause| {
            node.error(
                ErrorKind::Message,
                format!("cannot encode a `{}` for {name}: {cause}", type_name::<T>()),
            )
        })?;
        label.write(&mut frame);
        node.queue(to, frame);
        Ok::<_, Error>(())
    };
    let decode = |from: usize, frame: Vec<u8>| {
        let mut body = &frame[HEADER_BYTES..];
        let value = codec::decode::<String>(&mut body).and_then(|_| codec::decode::<T>(&mut body));
        value.map_err(|cause| Error::corrupt(node.id, from, cause))
    };
    // Whether the result is wanted by `top` or a rank below it.
    let leads_to_root =
        |top: usize| root.is_none_or(|root| (top..top + span(top, node.ranks)).contains(&root));

    for &child in &tree.children {
        let theirs = decode(child, tree.next(node, child, label, name).await?)?;
        value = combine(value, theirs);
    }
    if let Upward::Parent(other) | Upward::Peer(other) = tree.upward {
        let is_needed = matches!(tree.upward, Upward::Parent(_)) || leads_to_root(other);
        send(other, is_needed.then_some(&value))?;
        let frame = tree.next(node, other, label, name).await?;
        if leads_to_root(node.id) {
            let theirs = decode(other, frame)?;
            value = match tree.upward {
                Upward::Peer(0) => combine(theirs, value),
                Upward::Peer(_) => combine(value, theirs),
                _ => theirs,
            };
        }
    }
    for &child in tree.children.iter().rev() {
        send(child, leads_to_root(child).then_some(&value))?;
    }
    if !tree.children.is_empty() {
        node.ring();
    }
    Ok(root.is_none_or(|root| root == node.id).then_some(value))
}

/// The most ranks that `rank` can be the top of, itself included.
fn span(rank: usize, ranks: usize) -> usize {
    if rank == 0 { ranks.next_power_of_two() / 2 } else { 1 << rank.trailing_zeros() }
}

/// A collective call that the program asked for. All ranks must give the same `name` and `root`.
pub(crate) async fn call<T: Serialize + DeserializeOwned>(
    node: &Node,
    name: &str,
    root: Option<usize>,
    value: T,
    combine: impl FnMut(T, T) -> T,
) -> Option<T> {
    let overlaps = {
        let mut state = node.collectives.state.lock();
        state.calls += 1;
        std::mem::replace(&mut state.in_call, true)
    };
    assert!(!overlaps, "two collective calls overlap on one rank; await each before starting the next");
    let mut call = Call { node, finished: false };
    let purpose = if node.in_epoch() { Purpose::CallInEpoch } else { Purpose::Call };
    if purpose == Purpose::Call {
        node.collectives.begin(node, name);
    }
    let total = reduce(node, purpose, name, root, value, combine).await;
    if purpose == Purpose::Call {
        node.collectives.end();
    }
    call.finished = true;
    drop(call);
    crate::checkpoint().await;
    total
}

struct Call<'a> {
    node: &'a Node,
    finished: bool,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let mut state = self.node.collectives.state.lock();
        (state.in_call, state.awaited) = (false, None);
        drop(state);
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
