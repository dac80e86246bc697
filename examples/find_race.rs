//! A parallel prefix sum whose answer depends on the schedule, and the report that says why.

mod common;

use common::{Args, POOL_OPTIONS};
use serrano::analysis::{Recorder, TrackedSlice, label, work};
use serrano::{Cx, finish};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

const HELP: &str = "\
Usage: find_race [buggy|fixed] [--report FILE] [--workers N] [--policy NAME]

Computes prefix sums in blocks, and prints the races of that program. The buggy version adds up the blocks'
totals before the finish that computes them has ended. The verdict is the same on one worker.

  buggy, fixed     the version to run (default: buggy)
  --report FILE    also write the HTML report";

const BLOCKS: usize = 4;
const BLOCK: usize = 8;

#[derive(Clone, Copy)]
struct Arrays<'a> {
    numbers: &'a TrackedSlice<u64>,
    totals: &'a TrackedSlice<u64>,
    offsets: &'a TrackedSlice<u64>,
}

impl Arrays<'_> {
    async fn sum_block(self, block: usize) {
        label(format_args!("sum block {block}"));
        let mut sum = 0;
        for index in block * BLOCK..(block + 1) * BLOCK {
            sum += self.numbers.get(index);
            self.numbers.set(index, sum);
            work(2);
        }
        // No block comes after the last, so nobody needs its total.
        if block < BLOCKS - 1 {
            self.totals.set(block, sum);
        }
    }

    fn find_offsets(self) {
        for block in 1..BLOCKS {
            self.offsets.set(block, self.offsets.get(block - 1) + self.totals.get(block - 1));
            work(1);
        }
    }

    async fn shift_block(self, block: usize) {
        label(format_args!("shift block {block}"));
        for index in block * BLOCK..(block + 1) * BLOCK {
            self.numbers.update(index, |sum| *sum += self.offsets.get(block));
            work(1);
        }
    }
}

async fn prefix_sums<'env>(cx: Cx<'env>, arrays: Arrays<'env>, is_fixed: bool) {
    label("main");
    finish(async {
        for block in 0..BLOCKS {
            cx.fork(arrays.sum_block(block)).await;
        }
        if !is_fixed {
            // The bug: the tasks above may not have ended yet.
            arrays.find_offsets();
        }
    })
    .await;
    if is_fixed {
        arrays.find_offsets();
    }
    finish(async { (1..BLOCKS).for_each(|block| cx.spawn(arrays.shift_block(block))) }).await;
}

fn main() -> ExitCode {
    common::main(&[HELP, POOL_OPTIONS.trim_start()], find_race)
}

fn find_race(mut args: Args, out: &mut dyn Write) -> common::Result {
    let report: Option<PathBuf> = args.option("--report")?;
    let runtime = args.runtime()?;
    let is_fixed = match args.parsed_operand::<String>("the version")?.as_deref() {
        None | Some("buggy") => false,
        Some("fixed") => true,
        Some(other) => {
            return Err(common::Failure::Usage(format!("unknown version {other:?}; use buggy or fixed")));
        }
    };

    let numbers = &TrackedSlice::new([1; BLOCKS * BLOCK]);
    let totals = &TrackedSlice::new([0; BLOCKS]);
    let offsets = &TrackedSlice::new([0; BLOCKS]);
    let arrays = Arrays { numbers, totals, offsets };
    let ((), graph) = Recorder::new().runtime(&runtime).record(|cx| prefix_sums(cx, arrays, is_fixed));

    let is_right = numbers.to_vec().into_iter().eq(1..=(BLOCKS * BLOCK) as u64);
    writeln!(out, "this run's answer is {}", if is_right { "right" } else { "wrong" })?;
    let races = graph.races();
    races.iter().try_for_each(|race| writeln!(out, "{race}"))?;
    writeln!(out, "races: {}", races.len())?;
    if let Some(path) = report {
        let explain = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
        };
        std::fs::write(&path, graph.to_html()).map_err(explain)?;
    }
    Ok(())
}
