//! A graph whose vertices are dealt out to the ranks in turn.

use super::numbering::Numbering;
use super::reader::GraphFile;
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

/// A list of edges between the vertices `0..n`, of which each rank takes a share.
pub enum Input {
    File { own: Vec<Edge>, numbering: Numbering, is_directed: bool },
    Kronecker { scale: u32 },
}

impl Input {
    /// Collective. Only vertices with edges are kept, and `also` if the file declares it. The text says what was read.
    pub async fn read(rank: &Rank, file: &GraphFile, also: Option<u64>) -> Result<(Self, String), Error> {
        let list = file.read(rank).await?;
        let ends = list.edges.iter().flat_map(|&(from, to, _)| [from, to]);
        let mut ids: Vec<_> = ends.chain(also.filter(|id| (1..=list.declared).contains(id))).collect();
        ids.sort_unstable();
        ids.dedup();
        ids.shrink_to_fit();
        let (numbering, numbers) = Numbering::new(rank, &ids).await?;
        let position = position_in(&ids);
        let vertex = |id| numbers[position(id)];
        let edge = |(from, to, weight)| Edge { from: vertex(from), to: vertex(to), weight };
        let summary =
            format!("read {} vertices and {}", list.declared.max(numbering.vertices.into()), list.summary);
        let own = list.edges.into_iter().map(edge).collect();
        Ok((Self::File { own, numbering, is_directed: list.is_directed }, summary))
    }

    pub fn vertices(&self) -> u32 {
        match self {
            Self::File { numbering, .. } => numbering.vertices,
            Self::Kronecker { scale } => 1 << scale,
        }
    }

    /// The vertex that the user knows as `id`. Collective.
    pub async fn vertex(&self, rank: &Rank, id: u64) -> Option<u32> {
        match self {
            Self::File { numbering, .. } => numbering.vertex(rank, id).await,
            Self::Kronecker { .. } => id.try_into().ok().filter(|&vertex| vertex < self.vertices()),
        }
    }

    /// As for [`Numbering::ids`].
    pub async fn ids(&self, rank: &Rank, vertices: &[u32]) -> Vec<u64> {
        match self {
            Self::File { numbering, .. } => numbering.ids(rank, vertices).await,
            Self::Kronecker { .. } => vertices.iter().map(|&vertex| vertex.into()).collect(),
        }
    }

    /// How many edges are this rank's to send.
    fn own_edges(&self, rank: &Rank) -> u64 {
        match self {
            Self::File { own, .. } => own.len() as u64,
            Self::Kronecker { scale } => {
                (16_u64 << scale).saturating_sub(rank.id() as u64).div_ceil(rank.ranks() as u64)
            }
        }
    }

    fn own_edge(&self, rank: &Rank, index: u64) -> Edge {
        match self {
            Self::File { own, .. } => own[index as usize],
            Self::Kronecker { scale } => {
                kronecker_edge(*scale, index * rank.ranks() as u64 + rank.id() as u64)
            }
        }
    }
}

/// Finds one of the sorted `ids`. A table says where each stretch of values starts, which spares a binary search most
/// of its cache misses.
fn position_in(ids: &[u64]) -> impl Fn(u64) -> usize {
    let (least, greatest) = (ids.first().map_or(0, |&id| id), ids.last().map_or(0, |&id| id));
    let width = ((greatest - least) / (ids.len() as u64 / 8 + 1)).saturating_add(1);
    let stretch = move |id: u64| ((id - least) / width) as usize;
    let starts: Vec<_> =
        (0..=stretch(greatest) + 1).map(|n| ids.partition_point(|&id| stretch(id) < n)).collect();
    move |id| {
        let (start, end) = (starts[stretch(id)], starts[stretch(id) + 1]);
        start + ids[start..end].partition_point(|&other| other < id)
    }
}

/// A vertex of a Kronecker graph that has a neighbour.
pub fn first_connected(scale: u32) -> u32 {
    (0..16 << scale)
        .map(|index| kronecker_edge(scale, index))
        .find(|edge| edge.from != edge.to)
        .map_or(0, |edge| edge.from)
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
    /// Each rank takes a share of the edges, and sends each to the owner of each end that it leads from.
    pub async fn build(rank: &Rank, input: &Input) -> Result<Arc<Self>, Error> {
        let received = Arc::new(Mutex::new(Vec::new()));
        let (add, inbox) = (rank.plain_handler::<Edge>("edge"), received.clone());
        rank.on_batch(add, move |_, edges| inbox.lock().unwrap().extend(edges));
        let (id, ranks) = (rank.id() as u64, rank.ranks());
        let (count, ways) =
            (input.own_edges(rank), if let Input::File { is_directed: true, .. } = input { 1 } else { 2 });
        for start in (0..rank.all_reduce(count, u64::max).await).step_by(EDGES_PER_EPOCH as usize) {
            let share = (start..count.min(start + EDGES_PER_EPOCH)).map(|index| input.own_edge(rank, index));
            let each_way =
                |edge: Edge| [edge, Edge { from: edge.to, to: edge.from, ..edge }].into_iter().take(ways);
            let edges = share.filter(|edge| edge.from != edge.to).flat_map(each_way);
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
