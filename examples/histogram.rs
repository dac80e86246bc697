//! Counts random keys in a table that is spread over the ranks: one tiny message for each key.

#[path = "cluster/mod.rs"]
mod cluster;
#[path = "common/mod.rs"]
mod common;

use cluster::Report;
use serrano::dist::{Distribution, Error, Rank};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

const HELP: &str = "\
Usage: histogram [--ranks N] [--scale S] [--updates U]

Counts random keys, checks every count, and prints the rate.

  --scale S        2^S slots on each rank (default: 16)
  --updates U      keys that each rank sends (default: 1000000)";

fn main() -> ExitCode {
    common::main(&[HELP, cluster::OPTIONS], |mut args, out| {
        let ranks = cluster::from_args(&mut args)?;
        let slots = 1 << cluster::scale(&mut args, "--scale", 0..=30)?.unwrap_or(16);
        let updates = args.option("--updates")?.unwrap_or(1_000_000);
        args.end()?;
        cluster::run(&ranks, out, |rank| histogram(rank, slots, updates))
    })
}

async fn histogram(rank: Rank, slots: u64, updates: usize) -> Result<Report, Error> {
    let all_slots = slots * rank.ranks() as u64;
    let owners = Distribution::block(all_slots);
    let keys_of =
        |sender: usize| cluster::stream(sender as u64).take(updates).map(move |random| random % all_slots);

    let table = Arc::new(Mutex::new(vec![0_i64; slots as usize]));
    let (count, counts) = (rank.plain_handler::<u64>("count"), table.clone());
    rank.on_batch(count, move |_, keys| {
        let mut counts = counts.lock().unwrap();
        keys.into_iter().for_each(|key| counts[(key & (slots - 1)) as usize] += 1);
    });
    let send = rank.epoch(async |epoch| {
        epoch.send_all(count, keys_of(rank.id()).map(|key| (owners.at(key), key))).await;
        Ok(())
    });
    let (seconds, ()) = cluster::timed(&rank, send).await?;

    let mut surplus = std::mem::take(&mut *table.lock().unwrap());
    for key in (0..rank.ranks()).flat_map(keys_of).filter(|key| key / slots == rank.id() as u64) {
        surplus[(key % slots) as usize] -= 1;
    }
    let errors = surplus.into_iter().filter(|&count| count != 0).count();
    Ok(Report::of_rate(&rank, "updates", (updates * rank.ranks()) as u64, seconds, errors).await)
}
