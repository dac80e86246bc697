//! Sorts a vector in place, with tasks that borrow its parts.

#[path = "../common/mod.rs"]
mod common;
mod sort;

use common::{Args, Failure};
use std::io::Write;
use std::process::ExitCode;

const HELP: &str = "\
Usage: quicksort [COUNT] [--seed S] [--workers N] [--policy NAME]

Sorts COUNT pseudo-random numbers (default: 5000000), and checks the result.

  --seed S         chooses the numbers (default: 0)";

fn main() -> ExitCode {
    common::main(&[HELP, common::POOL_OPTIONS], quicksort)
}

fn quicksort(mut args: Args, out: &mut dyn Write) -> common::Result {
    let seed = args.option("--seed")?.unwrap_or(0);
    let runtime = args.runtime()?;
    let count = args.parsed_operand("COUNT")?.unwrap_or(5_000_000);
    let mut numbers = common::try_collect(count, sort::random_numbers(seed))?;
    let checksum = |numbers: &[u32]| numbers.iter().fold(0, |sum: u64, &n| sum.wrapping_add(n.into()));
    let before = checksum(&numbers);

    common::timed(&runtime, || runtime.run(|cx| sort::quicksort(cx, &mut numbers)));

    if !numbers.is_sorted() || checksum(&numbers) != before {
        return Err(Failure::Run("the result is not the input in order".into()));
    }
    Ok(writeln!(out, "sorted: {count}")?)
}
