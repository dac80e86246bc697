//! Counters that fill as array operations arrive.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::dist::Rank;
use crate::primitives::Mutex;
use crate::{Promise, Shared};

/// A count on each rank of the elements that operations marked with [`Op::signal`](super::Op::signal) have reached
/// there. A task that needs the data waits for the count, with no polling. It never resets.
///
/// ```
/// # use serrano::dist::{Cluster, Distribution};
/// # Cluster::new().ranks(2).run(async |rank| {
/// let halo = rank.allocate::<f64>("halo", 4, Distribution::on(1)).await?;
/// let arrived = rank.counter("halo arrived");
/// rank.epoch(async |epoch| {
///     if rank.id() == 0 {
///         halo.put_range(&epoch, 0, &[1.0, 2.0, 3.0, 4.0]).signal(arrived).send().await?;
///     } else {
///         arrived.reaches(&rank, 4).get().await;
///         assert_eq!(halo.get(&epoch, 3).await?, 4.0);
///     }
///     Ok(())
/// })
/// .await
/// # }).unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Counter {
    pub(super) index: u16,
}

#[derive(Default)]
pub(crate) struct Tally(Mutex<Count>);

#[derive(Default)]
struct Count {
    value: u64,
    /// By the value that each waits for.
    waiting: BTreeMap<u64, Vec<Promise<()>>>,
}

impl Tally {
    pub(super) fn add(&self, amount: u64) {
        let mut count = self.0.lock();
        count.value = count.value.saturating_add(amount);
        let value = count.value;
        let mut reached = Vec::new();
        while let Some(next) = count.waiting.first_entry().filter(|next| *next.key() <= value) {
            reached.extend(next.remove());
        }
        drop(count);
        reached.into_iter().for_each(|promise| promise.put(()));
    }
}

impl Rank {
    /// Registers a counter, which starts at zero.
    ///
    /// # Panics
    /// During an epoch, or past 65,536 counters.
    #[track_caller]
    pub fn counter(&self, name: &str) -> Counter {
        let index = self
            .node
            .table()
            .counters
            .len()
            .try_into()
            .expect("too many counters; wait for higher counts of one");
        self.node.register(|table| {
            table.record(format!("counter `{name}`"));
            table.counters.push(Arc::default());
        });
        Counter { index }
    }
}

impl Counter {
    /// The count on `rank` so far.
    ///
    /// # Panics
    /// If the counter was registered on another cluster.
    #[track_caller]
    pub fn value(self, rank: &Rank) -> u64 {
        self.tally(rank).0.lock().value
    }

    /// A promise that is kept when the count on `rank` reaches `count`, and broken if the run ends first. Await it,
    /// or make it an input of a data-driven task.
    ///
    /// # Panics
    /// If the counter was registered on another cluster.
    #[must_use = "nothing waits until the promise is awaited"]
    #[track_caller]
    pub fn reaches(self, rank: &Rank, count: u64) -> Shared<()> {
        let (promise, reached) = crate::promise();
        let tally = self.tally(rank);
        tally.0.lock().waiting.entry(count).or_default().push(promise);
        tally.add(0);
        reached
    }

    #[track_caller]
    fn tally(self, rank: &Rank) -> Arc<Tally> {
        let tally = rank.node.table().counters.get(usize::from(self.index)).cloned();
        tally.expect("this counter was registered on another cluster; register it on this rank")
    }
}
