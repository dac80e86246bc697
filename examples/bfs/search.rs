//! Breadth-first search as one handler: a vertex that learns of a lower level tells its neighbours.
//!
//! Run asynchronously, levels are corrected until none can fall. Run in supersteps, this is the textbook search,
//! one level at a time.

use crate::cluster::graph::{Graph, owner};
use serrano::dist::{Error, Handler, Rank};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const UNREACHED: u32 = u32::MAX;

pub struct Search {
    /// A vertex, and a level that it can have.
    visit: Handler<[u32; 2]>,
    levels: Arc<[AtomicU32]>,
}

impl Search {
    pub fn new(rank: &Rank, graph: &Arc<Graph>) -> Self {
        let visit = rank.plain_handler("visit");
        let search = Self { visit, levels: graph.own().map(|_| UNREACHED.into()).collect() };
        let (graph, levels) = (graph.clone(), search.levels.clone());
        rank.dedup(visit);
        rank.on(visit, move |epoch, [vertex, level]| {
            let known = &levels[graph.slot(vertex)];
            if level < known.load(Relaxed) && level < known.fetch_min(level, Relaxed) {
                for &neighbour in graph.neighbours(vertex) {
                    epoch.post(visit, owner(neighbour), [neighbour, level + 1]);
                }
            }
        });
        search
    }

    pub async fn run(&self, rank: &Rank, source: u32) -> Result<(), Error> {
        self.levels.iter().for_each(|level| level.store(UNREACHED, Relaxed));
        let start = rank.lead(async |epoch| {
            epoch.send(self.visit, owner(source), [source, 0]).await;
            Ok(())
        });
        start.await.map(drop)
    }

    /// The level of each of this rank's vertices, or infinity.
    pub fn distances(&self) -> Vec<f64> {
        let distance = |level: u32| if level == UNREACHED { f64::INFINITY } else { level.into() };
        self.levels.iter().map(|level| distance(level.load(Relaxed))).collect()
    }

    /// How many vertices each level has, on all ranks.
    pub async fn level_sizes(&self, rank: &Rank) -> Vec<u64> {
        let mut sizes = Vec::new();
        for level in self.levels.iter().map(|level| level.load(Relaxed)).filter(|&level| level != UNREACHED) {
            sizes.resize(sizes.len().max(level as usize + 1), 0);
            sizes[level as usize] += 1;
        }
        rank.all_reduce(sizes, |mut sizes, more| {
            sizes.resize(sizes.len().max(more.len()), 0);
            sizes.iter_mut().zip(more).for_each(|(size, more)| *size += more);
            sizes
        })
        .await
    }
}
