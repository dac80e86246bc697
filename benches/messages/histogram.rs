//! One 8-byte message for each update of a table, half of them remote.

use crate::common::row::{Row, target};
use crate::job::{BATCH, Exchange, Job, Sample, checksum, timed};
use mpi::traits::*;
use serrano::dist::transport::mpi;
use serrano::dist::{Cluster, Distribution};
use std::sync::{Arc, Mutex};

const UPDATES: usize = 1 << 22;

pub fn run(job: &Job) {
    for bits in [16, 22] {
        let name = format!("histogram 2^{bits}");
        if !job.settings.wants_row(&name) {
            continue;
        }
        let keys = job.keys(UPDATES, (job.ranks() as u64) << bits);
        let few = &keys[..UPDATES / 32];
        let sum = |keys: &[u64]| job.agree((0.0, keys.iter().map(|key| key + 1).sum())).1;
        // The slowest contender gets fewer keys, and is credited with the rest.
        let rest = sum(&keys[few.len()..]);
        let row = |call: &str| {
            Row::new(&job.settings, format!("{name}, {call}"), 1, sum(&keys)).per(UPDATES as u64, "update")
        };
        let in_bulk = row("send_all")
            .self_timed("serrano", || job.agree(with_serrano(job, &keys, bits, true)))
            .self_timed("alltoallv", || job.agree(with_alltoallv(job, &keys, bits)));
        job.report(in_bulk, &[target("alltoallv", [1.3; 2])]);
        let singly = row("send")
            .self_timed("serrano", || job.agree(with_serrano(job, &keys, bits, false)))
            .self_timed("alltoallv", || job.agree(with_alltoallv(job, &keys, bits)))
            .per(few.len() as u64, "update")
            .self_timed("an MPI message each", || {
                let (nanoseconds, answer) = job.agree(with_a_message_each(job, few, bits));
                (nanoseconds, answer + rest)
            });
        job.report(singly, &[target("alltoallv", [2.5; 2])]);
    }
}

/// Zeroes that have been written, so that no contender pays for page faults.
pub fn empty_table(bits: u32) -> Vec<u64> {
    let mut table = std::hint::black_box(vec![1; 1 << bits]);
    table.fill(0);
    table
}

fn count(table: &mut [u64], keys: &[u64]) {
    let mask = table.len() - 1;
    keys.iter().for_each(|&key| table[key as usize & mask] += 1);
}

fn with_serrano(job: &Job, keys: &[u64], bits: u32, in_bulk: bool) -> Sample {
    job.serrano(Cluster::new(), async |rank| {
        let owners = Distribution::block((rank.ranks() as u64) << bits);
        let table = Arc::new(Mutex::new(empty_table(bits)));
        let (update, shared) = (rank.plain_handler::<u64>("update"), table.clone());
        rank.on_batch(update, move |_, keys| count(&mut shared.lock().unwrap(), &keys));
        let epoch = rank.epoch(async |epoch| {
            if in_bulk {
                epoch.send_all(update, keys.iter().map(move |&key| (owners.at(key), key))).await;
            } else {
                for &key in keys {
                    epoch.send(update, owners.at(key), key).await;
                }
            }
            Ok(())
        });
        let (nanoseconds, ()) = timed(&rank, epoch).await?;
        Ok((nanoseconds, checksum(&table.lock().unwrap(), (rank.id() as u64) << bits)))
    })
}

fn with_alltoallv(job: &Job, keys: &[u64], bits: u32) -> Sample {
    let (mut table, mut exchange) = (empty_table(bits), Exchange::new(job.ranks(), 1));
    let nanoseconds = job.time(|| {
        for batch in keys.chunks(BATCH) {
            exchange.sending.fill(0);
            batch.iter().for_each(|&key| _ = exchange.push((key >> bits) as usize, [key]));
            exchange.swap(&job.world);
            exchange.arrived().for_each(|keys| count(&mut table, keys));
        }
    });
    (nanoseconds, checksum(&table, (job.id() as u64) << bits))
}

fn with_a_message_each(job: &Job, keys: &[u64], bits: u32) -> Sample {
    const LAST: u64 = u64::MAX;
    let (mut table, other) = (empty_table(bits), job.world.process_at_rank(1 - job.world.rank()));
    let nanoseconds = job.time(|| {
        let mut open = true;
        for &key in keys.iter().chain(&[LAST]) {
            if (key >> bits) as usize == job.id() {
                count(&mut table, &[key])
            } else {
                other.send(&key)
            }
            while open && (key == LAST || other.immediate_probe().is_some()) {
                match other.receive::<u64>().0 {
                    LAST => open = false,
                    key => count(&mut table, &[key]),
                }
            }
        }
    });
    (nanoseconds, checksum(&table, (job.id() as u64) << bits))
}
