//! Sums an array twice: in two halves, and recursively with futures and the `seq` clause.

mod common;

use common::Args;
use serrano::Cx;
use std::io::Write;
use std::process::ExitCode;

const HELP: &str = "\
Usage: array_sum [COUNT] [--cutoff SIZE] [--workers N] [--policy NAME]

Sums an array of the numbers from 1 to COUNT (default: 10000000) in two ways.

  --cutoff SIZE    make no tasks for a part smaller than SIZE (default: 1000000)";

/// A part this short is summed by a plain loop, whatever the cutoff.
const LEAF: usize = 1024;

/// One task sums the upper half while its parent sums the lower.
async fn two_way<'env>(cx: Cx<'env>, numbers: &'env [u64]) -> u64 {
    let (lower, upper) = numbers.split_at(numbers.len() / 2);
    let upper = cx.future(async { upper.iter().sum::<u64>() });
    lower.iter().sum::<u64>() + upper.await
}

/// Two futures per level. Below the cutoff the same code runs in the parent, and makes no task.
#[serrano::task]
async fn recursive<'env>(cx: Cx<'env>, numbers: &'env [u64], cutoff: usize) -> u64 {
    if numbers.len() <= LEAF {
        return numbers.iter().sum();
    }
    let is_small = numbers.len() < cutoff;
    let (lower, upper) = numbers.split_at(numbers.len() / 2);
    let lower = cx.future_seq(is_small, recursive(cx, lower, cutoff)).await;
    let upper = cx.future_seq(is_small, recursive(cx, upper, cutoff)).await;
    upper.await + lower.await
}

fn main() -> ExitCode {
    common::main(&[HELP, common::POOL_OPTIONS], array_sum)
}

fn array_sum(mut args: Args, out: &mut dyn Write) -> common::Result {
    let cutoff = args.option("--cutoff")?.unwrap_or(1_000_000);
    let runtime = args.runtime()?;
    let count: u32 = args.parsed_operand("COUNT")?.unwrap_or(10_000_000);
    let numbers = common::try_collect(count as usize, 1..)?;

    let (in_halves, by_recursion) = common::timed(&runtime, || {
        runtime.run(async |cx| (two_way(cx, &numbers).await, recursive(cx, &numbers, cutoff).await))
    });
    Ok(writeln!(out, "two-way: {in_halves}\nrecursive: {by_recursion}")?)
}
