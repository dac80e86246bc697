//! Counts the ways to place N queens, with a task per legal placement down to a cutoff, and a sum accumulator.

#[path = "../common/mod.rs"]
mod common;
mod queens;

use common::{Args, Failure};
use queens::Board;
use std::io::Write;
use std::process::ExitCode;

const HELP: &str = "\
Usage: nqueens [N] [--cutoff DEPTH] [--workers N] [--policy NAME]

Counts the ways to place N queens (default: 12) on N by N squares so that none attacks another.
Serial code then checks the count.

  --cutoff DEPTH   make no more tasks once DEPTH queens stand (default: no cutoff)";

fn main() -> ExitCode {
    common::main(&[HELP, common::POOL_OPTIONS], nqueens)
}

fn nqueens(mut args: Args, out: &mut dyn Write) -> common::Result {
    let cutoff = args.option("--cutoff")?.unwrap_or(u32::MAX);
    let runtime = args.runtime()?;
    let size = args.parsed_operand("N")?.unwrap_or(12);
    let board = Board::new(size).ok_or(Failure::Usage("N must be at most 32".into()))?;

    let found = common::timed(&runtime, || runtime.run(|_| queens::count(board, cutoff)));
    let expected = queens::count_serially(board);
    if found != expected {
        return Err(Failure::Run(
            format!("the tasks found {found} solutions, but serial code {expected}").into(),
        ));
    }
    Ok(writeln!(out, "solutions: {found}")?)
}
