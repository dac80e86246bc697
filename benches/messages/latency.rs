//! The median time of an empty epoch, and of a lone `get`.

use crate::common::row::{Row, target};
use crate::common::{median, time};
use crate::job::{Job, Sample};
use mpi::collective::SystemOperation;
use mpi::traits::*;
use serrano::dist::transport::mpi;
use serrano::dist::{Cluster, Distribution, Error, Rank};
use std::thread::sleep;
use std::time::{Duration, Instant};

const EPOCHS: usize = 2000;

pub fn run(job: &Job) {
    let row = Row::new(&job.settings, "empty epoch", 1, (job.ranks() * EPOCHS) as u64)
        .per(1, "epoch")
        .self_timed("serrano", || job.agree(job.serrano(Cluster::new(), empty_epochs)))
        .self_timed("two all-reduces", || job.agree(all_reduces(job)));
    job.report(row, &[target("two all-reduces", [4.0; 2])]);

    for (name, pause, trips) in [("lone get, warm", 0, 2000), ("lone get, after 20 ms idle", 20, 15)] {
        let pause = Duration::from_millis(pause);
        let row = Row::new(&job.settings, name, 1, 7 * trips)
            .per(1, "get")
            .self_timed("serrano", || {
                job.agree(job.serrano(Cluster::new(), |rank| lone_gets(rank, pause, trips)))
            })
            .self_timed("MPI round trip", || job.agree(round_trips(job, pause, trips)));
        let warm = pause.is_zero().then(|| target("MPI round trip", [8.0; 2]));
        job.report(row, warm.as_slice());
    }
}

/// The median of the times, and the sum of the answers.
fn summary(samples: Vec<Sample>) -> Sample {
    let (mut times, answers): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
    (median(&mut times), answers.into_iter().sum())
}

async fn time_async(work: impl Future<Output = Result<u64, Error>>) -> Result<Sample, Error> {
    let start = Instant::now();
    work.await.map(|answer| (start.elapsed().as_secs_f64() * 1e9, answer))
}

async fn empty_epochs(rank: Rank) -> Result<Sample, Error> {
    let mut samples = Vec::with_capacity(EPOCHS);
    for _ in 0..EPOCHS {
        samples.push(time_async(rank.epoch(async |_| Ok(1))).await?);
    }
    Ok(summary(samples))
}

fn all_reduces(job: &Job) -> Sample {
    let pair = || {
        let (mut first, mut second) = (0_u64, 0);
        job.world.all_reduce_into(&1_u64, &mut first, SystemOperation::max());
        job.world.all_reduce_into(&first, &mut second, SystemOperation::max());
        second
    };
    summary((0..EPOCHS).map(|_| time(pair)).collect())
}

async fn lone_gets(rank: Rank, pause: Duration, trips: u64) -> Result<Sample, Error> {
    let array = rank.allocate::<u64>("far", 1, Distribution::on(1)).await?;
    array.with_local(&rank, |part| part.fill(7))?;
    let main = rank.lead(async |epoch| {
        let mut samples = Vec::new();
        for _ in 0..trips {
            sleep(pause);
            samples.push(time_async(array.get(&epoch, 0).into_future()).await?);
        }
        Ok(summary(samples))
    });
    Ok(main.await?.unwrap_or_default())
}

/// The answering rank spins in MPI all through the pause.
fn round_trips(job: &Job, pause: Duration, trips: u64) -> Sample {
    let other = job.world.process_at_rank(1 - job.world.rank());
    if job.id() == 1 {
        (0..trips).for_each(|_| other.send(&(other.receive::<u64>().0 + 7)));
        return Sample::default();
    }
    let trip = |_| {
        sleep(pause);
        time(|| {
            other.send(&0_u64);
            other.receive::<u64>().0
        })
    };
    summary((0..trips).map(trip).collect())
}
