//! Whatever a transport delivers, a rank handles it or reports a bad buffer. It never panics or hangs.
//!
//! The input replaces the blocks of a real frame between two ranks in this process, so it passes through the
//! shipped decoders of blocks, messages, requests, replies, fences and array operations.

#![no_main]

#[path = "../../src/dist/engine/wire.rs"]
#[allow(dead_code, reason = "only the parsers are used")]
mod wire;

use serrano::dist::transport::{Idle, Loopback, Transport};
use serrano::dist::{Cluster, Distribution, Error, ErrorKind, Rank};
use std::collections::BTreeMap;
use std::io;
use std::task::Waker;

/// A loopback end that swaps the body of the first data frame that it sends.
struct Swapping<'a>(Loopback, Option<&'a [u8]>);

impl Transport for Swapping<'_> {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn ranks(&self) -> usize {
        self.0.ranks()
    }

    fn send(&mut self, to: usize, mut frame: Vec<u8>) -> io::Result<()> {
        let (header, sequence) = wire::Header::read(&frame).unwrap();
        if let Some(body) = self.1.take_if(|_| header.kind == wire::Kind::Data) {
            frame = header.frame(body);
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

async fn program(rank: Rank) -> Result<(), Error> {
    let plain = rank.plain_handler::<[u16; 3]>("plain");
    rank.on(plain, |_, _| {});
    rank.dedup(plain);
    let rich = rank.handler::<(String, Option<Vec<i64>>, BTreeMap<u8, bool>)>("rich");
    rank.on_async(rich, async |_, _| {});
    rank.on_request(rank.procedure::<(), u8>("nothing"), async |_, ()| 0);
    rank.update("xor", |old: u64, bits: u8| old ^ u64::from(bits));
    rank.counter("counter");
    rank.allocate::<u64>("block", 9, Distribution::block(9)).await?;
    rank.allocate::<u32>("cyclic", 9, Distribution::cyclic()).await?;
    rank.allocate::<[u8; 3]>("hashed", 9, Distribution::hashed()).await?;
    rank.lead(async |epoch| {
        epoch.send(plain, 1, [0; 3]).await;
        Ok(())
    })
    .await
    .map(drop)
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

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = wire::Header::read(input);
    let Some((&style, input)) = input.split_first() else { return };
    let body = if style < 16 { input.to_vec() } else { as_blocks(input) };
    let cluster = Cluster::new().workers(1).max_array_bytes(1 << 16);
    std::thread::scope(|threads| {
        for end in Loopback::group(2) {
            let end = Swapping(end, Some(&body[..]));
            let end = if end.rank() == 0 { end } else { Swapping(end.0, None) };
            threads.spawn(|| match cluster.run_on(end, program) {
                Err(error) if error.kind() != ErrorKind::Corrupt => panic!("{error}"),
                _ => {}
            });
        }
    });
});
