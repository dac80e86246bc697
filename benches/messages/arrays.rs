//! One-way updates, bulk gathers and awaited single reads of a global array.

use crate::common::row::{Row, target};
use crate::histogram::empty_table;
use crate::job::{BATCH, Exchange, Job, Sample, checksum, timed};
use mpi::traits::*;
use serrano::dist::transport::mpi;
use serrano::dist::{Array, Cluster, Distribution, Error, Rank};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Each rank holds 2^BITS elements.
const BITS: u32 = 20;
const BULK: usize = 1 << 22;
const SINGLES: usize = 1 << 20;

pub fn run(job: &Job) {
    let indices = job.keys(BULK, (job.ranks() as u64) << BITS);
    let amounts: Vec<_> = indices.iter().map(|index| index % 7).collect();
    let total = |own: u64| job.agree((0.0, own)).1;

    let sum = total(indices.iter().zip(&amounts).map(|(index, amount)| (index + 1) * amount).sum());
    let update =
        |form| job.agree(job.serrano(Cluster::new(), |rank| updates(rank, &indices, &amounts, form)));
    let row = Row::new(&job.settings, "one-way updates", 1, sum)
        .per(BULK as u64, "update")
        .self_timed("serrano scatter_add", || update(Form::Bulk))
        .self_timed("serrano scatter_update", || update(Form::BulkCustom))
        .self_timed("serrano single fetch_add", || update(Form::Single))
        .self_timed("alltoallv", || job.agree(updates_by_hand(job, &indices, &amounts)));
    job.report(row, &[target("alltoallv", [2.0; 2])]);

    let values: Vec<_> = indices.iter().map(|&index| value_at(index) % 7).collect();
    let row = Row::new(&job.settings, "bulk gather", 1, total(checksum(&values, 0)))
        .per(BULK as u64, "element")
        .self_timed("serrano gather", || {
            job.agree(job.serrano(Cluster::new(), |rank| gather(rank, &indices)))
        })
        .self_timed("two rounds of alltoallv", || job.agree(gather_by_hand(job, &indices)));
    job.report(row, &[target("two rounds of alltoallv", [2.0; 2])]);

    // Every one of these reads is remote. A contender's answer is its count of wrong values.
    let far: Arc<[u64]> =
        indices.iter().copied().filter(|index| (index >> BITS) as usize != job.id()).take(SINGLES).collect();
    let mut row = Row::new(&job.settings, "awaited gets", 1, 0);
    for tasks in [10_000, 1, 10, 100, 1000, 100_000] {
        let (reads, far) = (SINGLES.min(5000 * tasks), &far);
        let sample =
            move || job.agree(job.serrano(Cluster::new(), |rank| gets(rank, far.clone(), reads, tasks)));
        row = row.per(reads as u64, "get").self_timed(format!("serrano {tasks} tasks"), sample);
    }
    let few = &far[..SINGLES / 16];
    row = row.per(few.len() as u64, "get").self_timed("blocking MPI", || job.agree(gets_by_hand(job, few)));
    job.report(row, &[target("blocking MPI", [0.2; 2])]);
}

fn value_at(index: u64) -> u64 {
    3 * index + 1
}

fn own_values(id: usize) -> Vec<u64> {
    ((id as u64) << BITS..(id as u64 + 1) << BITS).map(value_at).collect()
}

async fn table(rank: &Rank, own: &[u64]) -> Result<Array<u64>, Error> {
    let len = (rank.ranks() as u64) << BITS;
    let array = rank.allocate("table", len, Distribution::block(len)).await?;
    array.with_local(rank, |part| part.copy_from_slice(own)).map(|()| array)
}

#[derive(Clone, Copy)]
enum Form {
    Bulk,
    BulkCustom,
    Single,
}

async fn updates(rank: Rank, indices: &[u64], amounts: &[u64], form: Form) -> Result<Sample, Error> {
    let (array, add) = (table(&rank, &empty_table(BITS)).await?, rank.update("add", u64::wrapping_add));
    let epoch = rank.epoch(async |epoch| match form {
        Form::Bulk => array.scatter_add(&epoch, indices, amounts).send().await,
        Form::BulkCustom => array.scatter_update(&epoch, add, indices, amounts).send().await,
        Form::Single => {
            for (&index, &amount) in indices.iter().zip(amounts) {
                array.fetch_add(&epoch, index, amount).send().await?;
            }
            Ok(())
        }
    });
    let (nanoseconds, ()) = timed(&rank, epoch).await?;
    array.with_local(&rank, |part| (nanoseconds, checksum(part, (rank.id() as u64) << BITS)))
}

fn updates_by_hand(job: &Job, indices: &[u64], amounts: &[u64]) -> Sample {
    let (mut table, mut exchange) = (empty_table(BITS), Exchange::new(job.ranks(), 2));
    let nanoseconds = job.time(|| {
        for (indices, amounts) in indices.chunks(BATCH).zip(amounts.chunks(BATCH)) {
            exchange.sending.fill(0);
            for (&index, &amount) in indices.iter().zip(amounts) {
                exchange.push((index >> BITS) as usize, [index, amount]);
            }
            exchange.swap(&job.world);
            for words in exchange.arrived() {
                words
                    .as_chunks()
                    .0
                    .iter()
                    .for_each(|&[index, amount]| table[index as usize % (1 << BITS)] += amount);
            }
        }
    });
    (nanoseconds, checksum(&table, (job.id() as u64) << BITS))
}

fn digest(mut values: Vec<u64>) -> u64 {
    values.iter_mut().for_each(|value| *value %= 7);
    checksum(&values, 0)
}

async fn gather(rank: Rank, indices: &[u64]) -> Result<Sample, Error> {
    let array = table(&rank, &own_values(rank.id())).await?;
    let (nanoseconds, values) =
        timed(&rank, rank.epoch(async |epoch| array.gather(&epoch, indices).await)).await?;
    Ok((nanoseconds, digest(values)))
}

fn gather_by_hand(job: &Job, indices: &[u64]) -> Sample {
    let (table, mut exchange) = (own_values(job.id()), Exchange::new(job.ranks(), 1));
    let (mut values, mut places) = (Vec::new(), Vec::new());
    let nanoseconds = job.time(|| {
        values.reserve(indices.len());
        for batch in indices.chunks(BATCH) {
            exchange.sending.fill(0);
            places.extend(batch.iter().map(|&index| exchange.push((index >> BITS) as usize, [index])));
            exchange.swap(&job.world);
            exchange.arrived().flatten().for_each(|word| *word = table[*word as usize % (1 << BITS)]);
            exchange.swap_back(&job.world);
            values.extend(places.drain(..).map(|place| exchange.outgoing[place]));
        }
    });
    (nanoseconds, digest(values))
}

async fn gets(rank: Rank, indices: Arc<[u64]>, reads: usize, tasks: usize) -> Result<Sample, Error> {
    let (array, right) = (table(&rank, &own_values(rank.id())).await?, Arc::new(AtomicU64::new(0)));
    let epoch = rank.epoch(async |epoch| {
        for task in 0..tasks {
            let (epoch, indices, right) = (epoch.clone(), indices.clone(), right.clone());
            serrano::spawn(async move {
                let mut matches = 0;
                for position in (task..reads).step_by(tasks) {
                    let index = indices[position];
                    matches += u64::from(array.get(&epoch, index).await == Ok(value_at(index)));
                }
                right.fetch_add(matches, Relaxed);
            });
        }
        Ok(())
    });
    Ok((timed(&rank, epoch).await?.0, reads as u64 - right.load(Relaxed)))
}

/// Both ranks ask at once, and each answers the other before it waits for its own reply.
fn gets_by_hand(job: &Job, indices: &[u64]) -> Sample {
    let (table, other) = (own_values(job.id()), job.world.process_at_rank(1 - job.world.rank()));
    let mut wrong = 0;
    let nanoseconds = job.time(|| {
        for &index in indices {
            other.send(&index);
            other.send(&table[other.receive::<u64>().0 as usize % (1 << BITS)]);
            wrong += u64::from(other.receive::<u64>().0 != value_at(index));
        }
    });
    (nanoseconds, wrong)
}
