//! An undirected graph whose vertices are dealt out to the ranks in turn.

use super::reader::EdgeList;
use bytemuck::{Pod, Zeroable};
use serrano::dist::{Distribution, Error, Rank, To};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// How many edges each rank sends in one epoch while the graph is built.
const EDGES_PER_EPOCH: u64 = 1 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Edge {
    pub from: u32,
    pub to: u32,
    pub weight: f64,
}

/// A list of edges between the vertices `0..n`, any of which a rank can look at.
pub enum Input {
    /// `ids` is sorted, and holds each vertex's id in the file.
    File {
        ids: Vec<u64>,
        edges: Vec<Edge>,
        negative_weight: Option<usize>,
    },
    Kronecker {
        scale: u32,
    },
}

impl Input {
    /// Only vertices with edges are kept, and `also` if the file declares it.
    pub fn from_file(list: EdgeList, also: Option<u64>) -> Result<Self, String> {
        let ends = list.edges.iter().flat_map(|&(from, to, _)| [from, to]);
        let mut ids: Vec<_> = ends.chain(also.filter(|id| (1..=list.declared).contains(id))).collect();
        ids.sort_unstable();
        ids.dedup();
        u32::try_from(ids.len()).map_err(|_| "it has 2^32 vertices or more")?;
        let vertex = |id| ids.partition_point(|&other| other < id) as u32;
        let edge = |&(from, to, weight)| Edge { from: vertex(from), to: vertex(to), weight };
        Ok(Self::File {
            edges: list.edges.iter().map(edge).collect(),
            ids,
            negative_weight: list.negative_weight,
        })
    }

    pub fn vertices(&self) -> u32 {
        match self {
            Self::File { ids, .. } => ids.len() as u32,
            Self::Kronecker { scale } => 1 << scale,
        }
    }

    /// The vertex that the user knows as `id`.
    pub fn vertex(&self, id: u64) -> Option<u32> {
        match self {
            Self::File { ids, .. } => ids.binary_search(&id).ok().map(|vertex| vertex as u32),
            Self::Kronecker { .. } => id.try_into().ok().filter(|&vertex| vertex < self.vertices()),
        }
    }

    pub fn id(&self, vertex: u32) -> u64 {
        match self {
            Self::File { ids, .. } => ids[vertex as usize],
            Self::Kronecker { .. } => vertex.into(),
        }
    }

    pub fn first_connected(&self) -> u32 {
        (0..self.edges())
            .map(|index| self.edge(index))
            .find(|edge| edge.from != edge.to)
            .map_or(0, |edge| edge.from)
    }

    fn edges(&self) -> u64 {
        match self {
            Self::File { edges, .. } => edges.len() as u64,
            Self::Kronecker { scale } => 16 << scale,
        }
    }

    fn edge(&self, index: u64) -> Edge {
        match self {
            Self::File { edges, .. } => edges[index as usize],
            Self::Kronecker { scale } => kronecker_edge(*scale, index),
        }
    }
}

/// Picks a quadrant of the adjacency matrix for each bit, with Graph500's odds of 57, 19, 19 and 5 in a hundred.
fn kronecker_edge(scale: u32, index: u64) -> Edge {
    let mut random = fastrand::Rng::with_seed(fastrand::Rng::with_seed(index).u64(..));
    let (mut from, mut to) = (0, 0);
    for _ in 0..scale {
        let draw = random.u32(..100);
        from = 2 * from + u32::from(draw >= 76);
        to = 2 * to + u32::from((57..76).contains(&draw) || draw >= 95);
    }
    // Each step is a bijection on `scale` bits. Without it, low numbers would have most of the edges.
    let scramble = |vertex: u32| {
        let stir = |vertex: u32| (vertex.wrapping_mul(0x9e37_79b1) << (32 - scale)).reverse_bits();
        stir(stir(vertex ^ 1))
    };
    Edge { from: scramble(from), to: scramble(to), weight: random.f64() }
}

pub fn owner(vertex: u32) -> To {
    Distribution::cyclic().at(vertex.into())
}

/// The edges of this rank's vertices, without self-loops, and sorted by their far ends.
pub struct Graph {
    rank: u32,
    ranks: u32,
    /// Where each vertex's edges start, and then where the last one's end.
    pub starts: Vec<usize>,
    pub targets: Vec<u32>,
    weights: Vec<f64>,
}

impl Graph {
    /// Each rank takes a share of the edges, and sends each to the owners of its two ends.
    pub async fn build(rank: &Rank, input: &Input) -> Result<Arc<Self>, Error> {
        let received = Arc::new(Mutex::new(Vec::new()));
        let (add, inbox) = (rank.plain_handler::<Edge>("edge"), received.clone());
        rank.on_batch(add, move |_, edges| inbox.lock().unwrap().extend(edges));
        let (id, ranks) = (rank.id() as u64, rank.ranks());
        let round = EDGES_PER_EPOCH * ranks as u64;
        for start in (0..input.edges()).step_by(round as usize) {
            let share =
                (start + id..input.edges().min(start + round)).step_by(ranks).map(|index| input.edge(index));
            let both_ways = |edge: Edge| [edge, Edge { from: edge.to, to: edge.from, ..edge }];
            let edges = share.filter(|edge| edge.from != edge.to).flat_map(both_ways);
            rank.epoch(async |epoch| {
                epoch.send_all(add, edges.map(|edge| (owner(edge.from), edge))).await;
                Ok(())
            })
            .await?;
        }
        let mut edges = std::mem::take(&mut *received.lock().unwrap());
        edges.sort_unstable_by_key(|edge| u64::from(edge.from) << 32 | u64::from(edge.to));
        let own = (id..input.vertices().into()).step_by(ranks);
        let starts = own.map(|vertex| edges.partition_point(|edge| u64::from(edge.from) < vertex));
        let starts = starts.chain([edges.len()]).collect();
        let (targets, weights) = edges.iter().map(|edge| (edge.to, edge.weight)).unzip();
        Ok(Arc::new(Self { rank: id as u32, ranks: ranks as u32, starts, targets, weights }))
    }

    /// This rank's vertices, in the order of their slots.
    pub fn own(&self) -> impl Iterator<Item = u32> + Send + use<> {
        let (rank, ranks) = (self.rank, self.ranks);
        (0..self.starts.len() as u32 - 1).map(move |slot| rank + slot * ranks)
    }

    /// Where this rank keeps the data of one of its vertices.
    pub fn slot(&self, vertex: u32) -> usize {
        (vertex / self.ranks) as usize
    }

    pub fn neighbours(&self, vertex: u32) -> &[u32] {
        &self.targets[self.starts[self.slot(vertex)]..self.starts[self.slot(vertex) + 1]]
    }

    pub fn edges_of(&self, vertex: u32) -> impl Iterator<Item = (u32, f64)> + Send {
        let weights = &self.weights[self.starts[self.slot(vertex)]..];
        self.neighbours(vertex).iter().copied().zip(weights.iter().copied())
    }

    /// Counts, on all ranks, the ways in which `distances` (by slot) are not those of the shortest paths from
    /// `source`: no edge may offer a shorter one, and some edge must account for each. `length` maps a weight.
    pub async fn count_errors(
        self: &Arc<Self>,
        rank: &Rank,
        source: u32,
        distances: Vec<f64>,
        length: fn(f64) -> f64,
    ) -> Result<u64, Error> {
        let explained = self.own().map(|vertex| AtomicBool::new(vertex == source)).collect::<Vec<_>>();
        let state = Arc::new((self.clone(), distances, explained, AtomicU64::new(0)));
        let (offer, shared) = (rank.plain_handler::<Edge>("offer"), state.clone());
        rank.on(offer, move |_, Edge { to, weight: offered, .. }| {
            let (graph, distances, explained, shortcuts) = &*shared;
            if offered < distances[graph.slot(to)] {
                shortcuts.fetch_add(1, Relaxed);
            } else if offered == distances[graph.slot(to)] {
                explained[graph.slot(to)].store(true, Relaxed);
            }
        });
        let (_, distances, explained, shortcuts) = &*state;
        let offer_all = async |epoch: serrano::dist::Epoch| {
            for from in self.own() {
                for (to, weight) in self.edges_of(from) {
                    let weight = distances[self.slot(from)] + length(weight);
                    epoch.send(offer, owner(to), Edge { from, to, weight }).await;
                }
            }
            Ok(())
        };
        let is_wrong = |&vertex: &u32| match distances[self.slot(vertex)] {
            distance if vertex == source => distance != 0.0,
            distance => distance.is_finite() && !explained[self.slot(vertex)].load(Relaxed),
        };
        let count = |()| self.own().filter(is_wrong).count() as u64 + shortcuts.load(Relaxed);
        rank.epoch_reduce(offer_all, count, |a, b| a + b).await
    }

    /// Graph500's measure of a search: the input's edges among the vertices whose `distances` are finite.
    pub async fn edges_reached(&self, rank: &Rank, distances: &[f64]) -> u64 {
        let reached = self.own().filter(|&vertex| distances[self.slot(vertex)].is_finite());
        let ends = reached.map(|vertex| self.neighbours(vertex).len() as u64).sum::<u64>();
        rank.all_reduce(ends, |a, b| a + b).await / 2
    }
}
