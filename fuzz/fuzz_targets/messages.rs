//! Whatever a transport delivers, a rank handles it or reports a bad buffer. It never panics or hangs.
//!
//! The input replaces the blocks of a real frame between two ranks in this process, so it passes through the
//! shipped decoders of blocks, messages, requests, replies, fences and array operations. Threads are slow to start,
//! so one job serves many inputs, with an epoch for each.

#![no_main]

#[path = "../../src/dist/engine/wire.rs"]
#[allow(dead_code, reason = "only the parsers are used")]
mod wire;

use serrano::dist::transport::{Idle, Loopback, Transport};
use serrano::dist::{Cluster, Distribution, Error, ErrorKind, Rank};
use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::thread::{self, JoinHandle};

/// Inputs can allocate and free arrays, so a job is replaced after this many.
const INPUTS_PER_JOB: usize = 500;

type Body = Arc<Mutex<Option<Vec<u8>>>>;

/// A loopback end that swaps the body of the next data frame that it sends, when it has one to swap in.
struct Swapping(Loopback, Body);

impl Transport for Swapping {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn ranks(&self) -> usize {
        self.0.ranks()
    }

    fn send(&mut self, to: usize, mut frame: Vec<u8>) -> io::Result<()> {
        let (header, sequence) = wire::Header::read(&frame).unwrap();
        if let Some(body) = self.1.lock().unwrap().take_if(|_| header.kind == wire::Kind::Data) {
            frame = header.frame(&body);
            wire::number(&mut frame, sequence);
        }
        self.0.send(to, frame)
    }

    fn receive(&mut self) -> io::Result<Option<(usize, Vec<u8>)>> {
        self.0.receive()
    }

    fn close(&mut self, failure: Option<&Error>) -> io::Result<()> {
        self.0.close(failure)
    }

    fn idle(&mut self, waker: &Waker) -> Idle {
        self.0.idle(waker)
    }
}

/// Rank 0 has the `turns`: it is told when an input is ready, and says when that has been dealt with.
async fn program(rank: Rank, turns: Option<(Receiver<()>, Sender<()>)>) -> Result<(), Error> {
    let plain = rank.plain_handler::<[u16; 3]>("plain");
    rank.on(plain, |_, _| {});
    rank.dedup(plain);
    let rich = rank.handler::<(String, Option<Vec<i64>>, BTreeMap<u8, bool>)>("rich");
    rank.on_async(rich, async |_, _| {});
    rank.on_request(rank.procedure::<(), u8>("nothing"), async |_, ()| 0);
    rank.update("xor", |old: u64, bits: u8| old ^ u64::from(bits));
    rank.counter("counter");
    let start = rank.plain_handler::<u8>("start");
    rank.on(start, |_, _| {});
    rank.allocate::<u64>("block", 9, Distribution::block(9)).await?;
    rank.allocate::<u32>("cyclic", 9, Distribution::cyclic()).await?;
    rank.allocate::<[u8; 3]>("hashed", 9, Distribution::hashed()).await?;
    for _ in 0..INPUTS_PER_JOB {
        turns.iter().for_each(|(ready, _)| ready.recv().unwrap());
        if let Err(error) = rank.lead(async |epoch| Ok(epoch.post(start, 1, 0))).await {
            assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
        }
        turns.iter().for_each(|(_, done)| done.send(()).unwrap());
    }
    Ok(())
}

struct Job {
    body: Body,
    ready: Sender<()>,
    done: Receiver<()>,
    ranks: Vec<JoinHandle<()>>,
    inputs: usize,
}

impl Job {
    fn start() -> Self {
        let (body, (ready, is_ready), (is_done, done)) = (Body::default(), channel(), channel());
        let roles = [(body.clone(), Some((is_ready, is_done))), (Body::default(), None)];
        let cluster = || Cluster::new().workers(1).max_array_bytes(1 << 12);
        let ranks = Loopback::group(2).into_iter().zip(roles).map(|(end, (body, turns))| {
            thread::spawn(move || cluster().run_on(Swapping(end, body), |rank| program(rank, turns)).unwrap())
        });
        Self { ranks: ranks.collect(), body, ready, done, inputs: 0 }
    }

    /// Gives the job back if it can take another.
    fn deliver(mut self, body: Vec<u8>) -> Option<Self> {
        *self.body.lock().unwrap() = Some(body);
        self.ready.send(()).unwrap();
        self.done.recv().unwrap();
        self.inputs += 1;
        if self.inputs < INPUTS_PER_JOB {
            return Some(self);
        }
        self.ranks.into_iter().for_each(|rank| rank.join().unwrap());
        None
    }
}

/// Blocks with sound headers, so that the fuzzer's effort goes into what is inside them.
fn as_blocks(mut input: &[u8]) -> Vec<u8> {
    let mut body = Vec::new();
    while let Some((&[channel, count, length], rest)) = input.split_first_chunk() {
        let bytes;
        (bytes, input) = rest.split_at(rest.len().min(length.into()));
        let (channel, destination) = (usize::from(channel % 8), usize::from(channel < 192));
        wire::Block { channel, destination, count: usize::from(count % 4 + 1), bytes }.append_to(&mut body);
    }
    body
}

/// A block of array operations with sound headers, each of which comes up to four times over.
fn as_records(mut input: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some((&[array, action, flags, count, width, index], rest)) = input.split_first_chunk() {
        input = rest;
        let (count, width) = (u64::from(count % 4), u64::from(width % 17));
        let bits = u64::from(action % 5) | u64::from(flags % 16) << 8 | u64::from(action >> 7) << 16;
        let token = (flags & 8 != 0).then_some(0);
        let indices = (0..if flags & 1 != 0 { 1 } else { count }).map(|n| u64::from(index % 12) + n);
        let words = [u64::from(array % 4), bits, count | width << 32].into_iter().chain(token).chain(indices);
        let record: Vec<_> =
            words.flat_map(u64::to_le_bytes).chain((0..count * width).map(|_| index)).collect();
        bytes.extend(record.repeat(usize::from(flags >> 6) + 1));
    }
    let mut body = Vec::new();
    wire::Block { channel: 2, destination: 1, count: 1, bytes: &bytes }.append_to(&mut body);
    body
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    static JOB: Mutex<Option<Job>> = Mutex::new(None);
    let _ = wire::Header::read(input);
    let body = match input {
        [] => return,
        [..16, rest @ ..] => rest.to_vec(),
        [..80, rest @ ..] => as_records(rest),
        [_, rest @ ..] => as_blocks(rest),
    };
    let mut job = JOB.lock().unwrap();
    *job = job.take().unwrap_or_else(Job::start).deliver(body);
});
