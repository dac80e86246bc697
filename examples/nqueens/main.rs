//! Counts the ways to place N queens, with a task per legal placement down to a cutoff.

#[path = "../common/mod.rs"]
mod common;
mod queens;

use common::{Args, Failure};
use queens::Board;
use std::io::Write;
use std::process::ExitCode;
use std::sync::atomic::AtomicU64;

const HELP: &str = "\
Usage: nqueens [N] [--cutoff DEPTH] [--workers N] [--policy NAME]

Counts the ways to place N queens (default: 12) on N by N squares so that none attacks another.

  --cutoff DEPTH   make no more tasks once DEPTH queens stand (default: no cutoff)";

fn main() -> ExitCode {
    common::main(&[HELP, common::POOL_OPTIONS], nqueens)
}

fn nqueens(mut args: Args, out: &mut dyn Write) -> common::Result {
    let cutoff = args.option("--cutoff")?.unwrap_or(u32::MAX);
    let runtime = args.runtime()?;
    let size = args.parsed_operand("N")?.unwrap_or(12);
    let board = Board::new(size).ok_or(Failure::Usage("N must be at most 32".into()))?;

    let found = AtomicU64::new(0);
    common::timed(&runtime, || runtime.run(|cx| queens::search(cx, board, cutoff, &found)));
    Ok(writeln!(out, "solutions: {}", found.into_inner())?)
}
