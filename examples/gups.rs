//! Random updates of a global table, after the HPC Challenge's RandomAccess: each is an exclusive or.

#[path = "cluster/mod.rs"]
mod cluster;
#[path = "common/mod.rs"]
mod common;

use cluster::Report;
use serrano::dist::{Distribution, Error, Rank};
use std::process::ExitCode;

const HELP: &str = "\
Usage: gups [--ranks N] [--scale S] [--updates U]

Applies random one-way updates to a global array, checks every element, and prints the rate.

  --scale S        the table has 2^S words in all (default: 20)
  --updates U      updates that each rank sends (default: 4 for each of its words)";

/// Updates that are issued together.
const BATCH: usize = 4096;

fn main() -> ExitCode {
    common::main(&[HELP, cluster::OPTIONS], |mut args, out| {
        let ranks = cluster::from_args(&mut args)?;
        let words = 1 << cluster::scale(&mut args, "--scale", 0..=60)?.unwrap_or(20);
        let updates = args.option("--updates")?;
        args.end()?;
        cluster::run(&ranks, out, |rank| gups(rank, words, updates))
    })
}

async fn gups(rank: Rank, words: u64, updates: Option<usize>) -> Result<Report, Error> {
    let updates = updates.unwrap_or((4 * words as usize).div_ceil(rank.ranks()));
    let values_of = |sender: usize| cluster::stream(sender as u64).take(updates);
    let table = rank.allocate::<u64>("table", words, Distribution::block(words)).await?;
    let own = table.local_indices(&rank)?;
    table.with_local(&rank, |part| part.iter_mut().zip(own).for_each(|(word, index)| *word = index))?;

    let xor = rank.update("xor", |word: u64, value: u64| word ^ value);
    let update = rank.epoch(async |epoch| {
        let mut values = values_of(rank.id());
        for _ in 0..updates.div_ceil(BATCH) {
            let batch: Vec<_> = values.by_ref().take(BATCH).collect();
            let indices: Vec<_> = batch.iter().map(|value| value & (words - 1)).collect();
            table.scatter_update(&epoch, xor, &indices, &batch).send().await?;
        }
        Ok(())
    });
    let (seconds, ()) = cluster::timed(&rank, update).await?;

    // Each rank undoes all ranks' updates to its own words, with no messages. That must restore the table.
    let first = table.local_indices(&rank)?.next().unwrap_or(0);
    let errors = table.with_local(&rank, |part| {
        for value in (0..rank.ranks()).flat_map(values_of) {
            if let Some(word) = part.get_mut((value & (words - 1)).wrapping_sub(first) as usize) {
                *word ^= value;
            }
        }
        part.iter().zip(first..).filter(|&(&word, index)| word != index).count()
    })?;
    Ok(Report::of_rate(&rank, "updates", (updates * rank.ranks()) as u64, seconds, errors).await)
}
