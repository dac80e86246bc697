//! Reads a global table at random indices: in bulk, or one at a time from many tasks that hide each other's waits.

#[path = "cluster/mod.rs"]
mod cluster;
#[path = "common/mod.rs"]
mod common;

use cluster::Report;
use serrano::dist::{Array, Distribution, Epoch, Error, Rank};
use std::num::NonZeroUsize;
use std::process::ExitCode;

const HELP: &str = "\
Usage: index_gather [--ranks N] [--scale S] [--reads R] [--tasks T]

Reads random elements of a global array, checks every value, and prints the rate.

  --scale S        the table has 2^S words in all (default: 20)
  --reads R        reads by each rank (default: 1000000)
  --tasks T        await single reads from T tasks on each rank (default: one bulk gather)";

fn main() -> ExitCode {
    common::main(&[HELP, cluster::OPTIONS], |mut args, out| {
        let ranks = cluster::from_args(&mut args)?;
        let len = 1 << cluster::scale(&mut args, "--scale", 0..=60)?.unwrap_or(20);
        let (reads, tasks) = (args.option("--reads")?.unwrap_or(1_000_000), args.option("--tasks")?);
        args.end()?;
        cluster::run(&ranks, out, |rank| index_gather(rank, len, reads, tasks))
    })
}

fn value_at(index: u64) -> u64 {
    !index.wrapping_mul(index)
}

async fn index_gather(
    rank: Rank,
    len: u64,
    reads: usize,
    tasks: Option<NonZeroUsize>,
) -> Result<Report, Error> {
    let table = rank.allocate("table", len, Distribution::cyclic()).await?;
    let values = table.local_indices(&rank)?.map(value_at);
    table.with_local(&rank, |part| part.iter_mut().zip(values).for_each(|(word, value)| *word = value))?;
    let indices = cluster::stream(rank.id() as u64).map(|random| random % len);
    let indices =
        common::try_collect(reads, indices).map_err(|_| Error::program("too many reads to hold"))?;

    let read = rank.epoch(async |epoch| match tasks {
        None => table.gather(&epoch, &indices).await,
        Some(tasks) => read_from_tasks(&epoch, table, &indices, tasks.get()).await,
    });
    let (seconds, found) = cluster::timed(&rank, read).await?;
    let right = indices.iter().zip(found).filter(|&(&index, value)| value == value_at(index)).count();
    Ok(Report::of_rate(&rank, "reads", (reads * rank.ranks()) as u64, seconds, reads - right).await)
}

async fn read_from_tasks(
    epoch: &Epoch,
    table: Array<u64>,
    indices: &[u64],
    tasks: usize,
) -> Result<Vec<u64>, Error> {
    let mut handles = Vec::new();
    for share in indices.chunks(indices.len().div_ceil(tasks).max(1)) {
        let (epoch, mut share) = (epoch.clone(), share.to_vec());
        handles.push(serrano::future(async move {
            for slot in &mut share {
                *slot = table.get(&epoch, *slot).await?;
            }
            Ok::<_, Error>(share)
        }));
    }
    let mut values = Vec::with_capacity(indices.len());
    for handle in handles {
        values.extend(handle.await?);
    }
    Ok(values)
}
