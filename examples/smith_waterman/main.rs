//! Scores the best local alignment of two sequences, as a wavefront of data-driven tasks.

mod align;
#[path = "../common/mod.rs"]
mod common;

use common::{Args, Failure};
use std::io::Write;
use std::num::NonZeroUsize;
use std::process::ExitCode;

const HELP: &str = "\
Usage: smith_waterman [LENGTH] [--first TEXT] [--second TEXT] [--tile SIDE] [--seed N]
                      [--workers N] [--policy NAME]

Scores the best local alignment of two sequences: 2 for a match, -1 for a mismatch or a gap.
Each tile of the table is a task that starts once the tiles above it and to its left are done.
Serial code then checks the score.

  --first TEXT     one sequence (default: LENGTH random bases; LENGTH is 2000 by default)
  --second TEXT    the other (the same default)
  --tile SIDE      rows and columns of a tile (default: 100)
  --seed N         for the random bases (default: 0)";

fn main() -> ExitCode {
    common::main(&[HELP, common::POOL_OPTIONS], smith_waterman)
}

fn smith_waterman(mut args: Args, out: &mut dyn Write) -> common::Result {
    let (first, second) = (args.option::<String>("--first")?, args.option::<String>("--second")?);
    let tile = args.option("--tile")?.map_or(100, NonZeroUsize::get);
    let mut random = fastrand::Rng::with_seed(args.option("--seed")?.unwrap_or(0));
    let runtime = args.runtime()?;
    let length = args.parsed_operand("LENGTH")?.unwrap_or(2000);
    let mut sequence = |given: Option<String>| match given {
        Some(text) => Ok(text.chars().collect()),
        None => {
            common::try_collect(length, std::iter::repeat_with(|| ['A', 'C', 'G', 'T'][random.usize(..4)]))
        }
    };
    let (first, second) = (sequence(first)?, sequence(second)?);

    let score = common::timed(&runtime, || runtime.run(|cx| align::best_score(cx, &first, &second, tile)));
    let expected = align::best_score_serially(&first, &second);
    if score != expected {
        return Err(Failure::Run(format!("the tasks scored {score}, but serial code {expected}").into()));
    }
    Ok(writeln!(out, "score: {score}")?)
}
