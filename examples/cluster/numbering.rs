//! Numbers the vertices of a file from 0, in the order of their ids, with each rank keeping a range of the ids.

use serrano::dist::{Error, Rank};
use std::sync::{Arc, Mutex};

/// How many of its ids each rank offers as bounds of the ranges.
const SAMPLES: usize = 64;
const IDS_PER_REQUEST: usize = 1 << 14;

pub struct Numbering {
    /// The sorted ids of the vertices from `first` on.
    own: Arc<Vec<u64>>,
    first: u32,
    pub vertices: u32,
}

impl Numbering {
    /// Each rank gives the ids that it has met, sorted and distinct, and gets the number of each. Collective.
    pub async fn new(rank: &Rank, met: &[u64]) -> Result<(Self, Vec<u32>), Error> {
        let samples: Vec<_> = met.iter().copied().step_by(met.len().div_ceil(SAMPLES).max(1)).collect();
        let mut samples = rank.all_gather(samples).await.concat();
        samples.sort_unstable();
        let start = |owner: usize| samples.get(samples.len() * owner / rank.ranks());
        let place = |owner| start(owner).map_or(met.len(), |start| met.partition_point(|id| id < start));
        let runs =
            |owner| met[place(owner)..place(owner + 1)].chunks(IDS_PER_REQUEST).map(move |ids| (owner, ids));
        let runs: Vec<_> = (0..rank.ranks()).flat_map(runs).collect();

        let received = Arc::new(Mutex::new(Vec::new()));
        let (offer, inbox) = (rank.handler::<Vec<u64>>("ids"), received.clone());
        rank.on(offer, move |_, ids| inbox.lock().unwrap().extend(ids));
        let offer_all = rank.epoch(async |epoch| {
            for &(owner, ids) in &runs {
                epoch.send(offer, owner, ids.to_vec()).await;
            }
            Ok(())
        });
        offer_all.await?;
        let mut own = std::mem::take(&mut *received.lock().unwrap());
        own.sort_unstable();
        own.dedup();
        own.shrink_to_fit();
        let vertices = rank.all_reduce(own.len(), |a, b| a + b).await.try_into();
        let vertices = vertices.map_err(|_| Error::program("the graph has 2^32 vertices or more"))?;
        let (first, own) = (rank.prefix_sum(own.len() as u32).await, Arc::new(own));

        let (look_up, known) = (rank.procedure::<Vec<u64>, Vec<u32>>("numbers"), own.clone());
        rank.on_request(look_up, move |_, ids| {
            let number = |id: &u64| first + known.partition_point(|other| other < id) as u32;
            std::future::ready(ids.iter().map(number).collect())
        });
        let ask_all = rank.epoch(async |epoch| {
            let mut numbers = Vec::with_capacity(met.len());
            for &(owner, ids) in &runs {
                numbers.extend(epoch.request(look_up, owner, ids.to_vec()).await);
            }
            Ok(numbers)
        });
        Ok((Self { own, first, vertices }, ask_all.await?))
    }

    /// Collective.
    pub async fn vertex(&self, rank: &Rank, id: u64) -> Option<u32> {
        rank.all_reduce(self.own.binary_search(&id).ok().map(|index| self.first + index as u32), Option::or)
            .await
    }

    /// The ids of `vertices`, which are in rising order and the same on all ranks. Collective.
    pub async fn ids(&self, rank: &Rank, vertices: &[u32]) -> Vec<u64> {
        let id = |vertex: &u32| self.own.get(vertex.checked_sub(self.first)? as usize).copied();
        let own: Vec<_> = vertices.iter().filter_map(id).collect();
        rank.all_gather(own).await.concat()
    }
}
