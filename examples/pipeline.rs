//! A pipeline whose stages pass items through small rings, each guarded by a bounded phaser.

mod common;

use common::{Args, Failure};
use serrano::{Cx, Mode, Phaser};
use std::io::Write;
use std::num::NonZeroU16;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const HELP: &str = "\
Usage: pipeline [ITEMS] [--stages N] [--bound N] [--workers N] [--policy NAME]

Sends the numbers below ITEMS (default: 200000) through stages that scramble them, and checks a checksum of the
results, in their order, against serial code.

  --stages N       one task for each (default: 4)
  --bound N        how many items a stage may be ahead of the next (default: 64)";

/// One end of a ring, in which item `k` goes with phase `k`.
struct End {
    phaser: Phaser,
    ring: Arc<[AtomicU64]>,
}

/// The writing and the reading end of a new ring.
fn link(bound: usize) -> (End, End) {
    let phaser = Phaser::bounded(bound);
    // Besides the items that are signalled and waiting, one may be being written and one being read.
    let ring: Arc<[AtomicU64]> = (0..bound + 2).map(|_| AtomicU64::new(0)).collect();
    let end = |mode| End { phaser: phaser.register(mode), ring: ring.clone() };
    (end(Mode::SignalOnly), end(Mode::WaitOnly))
}

impl End {
    fn slot(&self, phase: u64) -> &AtomicU64 {
        &self.ring[(phase % self.ring.len() as u64) as usize]
    }

    async fn write(&mut self, item: u64) {
        self.slot(self.phaser.phase()).store(item, Relaxed);
        self.phaser.next().await;
    }

    async fn read(&mut self) -> u64 {
        let phase = self.phaser.phase();
        self.phaser.wait().await;
        self.slot(phase).load(Relaxed)
    }
}

fn scramble(item: u64, stage: u16) -> u64 {
    (0..100).fold(item, |x, _| (x ^ x >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(stage.into()))
}

fn add_to_checksum(checksum: u64, item: u64) -> u64 {
    checksum.wrapping_mul(31).wrapping_add(item)
}

async fn in_stages(cx: Cx<'_>, items: u64, stages: u16, bound: usize) -> u64 {
    let (mut source, mut last) = link(bound);
    cx.spawn(async move {
        for item in 0..items {
            source.write(item).await;
        }
    });
    for stage in 0..stages {
        let (mut output, next) = link(bound);
        let mut input = std::mem::replace(&mut last, next);
        cx.spawn(async move {
            for _ in 0..items {
                let item = input.read().await;
                output.write(scramble(item, stage)).await;
            }
        });
    }
    let mut checksum = 0;
    for _ in 0..items {
        checksum = add_to_checksum(checksum, last.read().await);
    }
    checksum
}

fn main() -> ExitCode {
    common::main(&[HELP, common::POOL_OPTIONS], pipeline)
}

fn pipeline(mut args: Args, out: &mut dyn Write) -> common::Result {
    let stages = args.option("--stages")?.unwrap_or(4);
    let bound = args.option("--bound")?.map_or(64, NonZeroU16::get);
    let runtime = args.runtime()?;
    let items = args.parsed_operand("ITEMS")?.unwrap_or(200_000);

    let checksum = common::timed(&runtime, || runtime.run(|cx| in_stages(cx, items, stages, bound.into())));
    let expected = (0..items).map(|item| (0..stages).fold(item, scramble)).fold(0, add_to_checksum);
    if checksum != expected {
        return Err(Failure::Run(
            format!("the checksum is {checksum}, but serial code gives {expected}").into(),
        ));
    }
    Ok(writeln!(out, "checksum: {checksum}")?)
}
