//! Takes samples on all ranks at once.

use crate::common::row::{Row, Target};
use crate::common::settings::Settings;
use mpi::collective::SystemOperation;
use mpi::datatype::{Partition, PartitionMut};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use serrano::dist::transport::{Mpi, mpi};
use serrano::dist::{Cluster, Error, Rank};
use std::time::Instant;

/// Items that a hand-written exchange sends at a time.
pub const BATCH: usize = 16_384;

/// Nanoseconds, and a checksum of the answer.
pub type Sample = (f64, u64);

pub struct Job {
    pub world: SimpleCommunicator,
    pub settings: Settings,
}

impl Job {
    pub fn id(&self) -> usize {
        self.world.rank() as usize
    }

    pub fn ranks(&self) -> usize {
        self.world.size() as usize
    }

    /// This rank's random keys.
    pub fn keys(&self, count: usize, below: u64) -> Vec<u64> {
        let mut random = fastrand::Rng::with_seed(self.id() as u64);
        (0..count).map(|_| random.u64(..below)).collect()
    }

    /// The slowest rank's time, and the sum of the checksums. All ranks get the same, and so stay in step.
    pub fn agree(&self, (nanoseconds, checksum): Sample) -> Sample {
        let mut all = (0.0, 0);
        self.world.all_reduce_into(&nanoseconds, &mut all.0, SystemOperation::max());
        self.world.all_reduce_into(&checksum, &mut all.1, SystemOperation::sum());
        all
    }

    /// Times hand-written code.
    pub fn time(&self, work: impl FnOnce()) -> f64 {
        self.world.barrier();
        crate::common::time(work).0
    }

    /// Runs a program that times itself.
    pub fn serrano<T: Send, Fut>(&self, cluster: Cluster, program: impl FnOnce(Rank) -> Fut + Send) -> T
    where
        Fut: Future<Output = Result<T, Error>> + Send,
    {
        Mpi::from_communicator(&self.world)
            .and_then(|transport| cluster.run_on(transport, program))
            .expect("the job runs")
    }

    pub fn report(&self, row: Row<'_, u64>, targets: &[Target]) {
        drop(if self.id() == 0 { row.report(targets) } else { row.measure() });
    }
}

pub async fn timed<T>(rank: &Rank, work: impl Future<Output = Result<T, Error>>) -> Result<(f64, T), Error> {
    rank.barrier().await;
    let start = Instant::now();
    work.await.map(|result| (start.elapsed().as_secs_f64() * 1e9, result))
}

/// The sum of `values`, each weighted by its position.
pub fn checksum(values: &[u64], first: u64) -> u64 {
    values.iter().zip(first + 1..).map(|(value, weight)| value * weight).sum()
}

/// One round of `alltoallv`, with room for a whole batch to or from each rank, so that nothing is copied twice.
pub struct Exchange {
    pub outgoing: Vec<u64>,
    pub incoming: Vec<u64>,
    pub sending: Vec<i32>,
    pub receiving: Vec<i32>,
    starts: Vec<i32>,
    room: usize,
}

impl Exchange {
    pub fn new(ranks: usize, words_per_item: usize) -> Self {
        let room = BATCH * words_per_item;
        let (words, counts) = (vec![0; ranks * room], vec![0; ranks]);
        let starts = (0..ranks).map(|rank| (rank * room) as i32).collect();
        Self {
            outgoing: words.clone(),
            incoming: words,
            sending: counts.clone(),
            receiving: counts,
            starts,
            room,
        }
    }

    /// Gives the place of the item.
    #[inline]
    pub fn push<const WORDS: usize>(&mut self, to: usize, item: [u64; WORDS]) -> usize {
        let place = to * self.room + self.sending[to] as usize;
        self.outgoing[place..][..WORDS].copy_from_slice(&item);
        self.sending[to] += WORDS as i32;
        place
    }

    pub fn swap(&mut self, world: &SimpleCommunicator) {
        world.all_to_all_into(&self.sending[..], &mut self.receiving[..]);
        world.all_to_all_varcount_into(
            &Partition::new(&self.outgoing[..], &self.sending[..], &self.starts[..]),
            &mut PartitionMut::new(&mut self.incoming[..], &self.receiving[..], &self.starts[..]),
        );
    }

    /// Sends what arrived back to where it came from.
    pub fn swap_back(&mut self, world: &SimpleCommunicator) {
        world.all_to_all_varcount_into(
            &Partition::new(&self.incoming[..], &self.receiving[..], &self.starts[..]),
            &mut PartitionMut::new(&mut self.outgoing[..], &self.sending[..], &self.starts[..]),
        );
    }

    /// What arrived from each rank.
    pub fn arrived(&mut self) -> impl Iterator<Item = &mut [u64]> {
        self.incoming
            .chunks_mut(self.room)
            .zip(&self.receiving)
            .map(|(words, &count)| &mut words[..count as usize])
    }
}
