//! Pointer chasing over a graph in global arrays. Each step needs the last one's answer, so only the number of
//! walkers can hide the latency. It is written from one main task, while the other ranks serve.

#[path = "cluster/mod.rs"]
mod cluster;
#[path = "common/mod.rs"]
mod common;

use cluster::graph::{Graph, Input};
use cluster::{Origin, Report};
use serrano::dist::{Array, Distribution, Epoch, Error, Placement, Rank};
use std::cmp::Reverse;
use std::process::ExitCode;

const HELP: &str = "\
Usage: random_walk (FILE | --kronecker SCALE) [--ranks N] [--walkers W] [--steps S]

Walks the graph at random, and prints the most visited vertex. The walks do not depend on the number of ranks. The
rate goes to standard error.

  --walkers W      walks, each from a random vertex (default: 10000)
  --steps S        steps in each (default: 100)";

/// For each vertex, where its neighbours start and how many there are; all the neighbours; and visits per vertex.
type Arrays = (Array<[u64; 2]>, Array<u32>, Array<u64>);

fn main() -> ExitCode {
    common::main(
        &[HELP, cluster::GRAPH_OPTIONS, cluster::COLUMNS_OPTION, cluster::OPTIONS],
        |mut args, out| {
            let ranks = cluster::from_args(&mut args)?;
            let walkers = args.option::<u32>("--walkers")?.unwrap_or(10_000);
            let steps = args.option("--steps")?.unwrap_or(100);
            let origin = cluster::graph_input(args, false)?;
            cluster::run(&ranks, out, |rank| random_walk(rank, &origin, walkers.into(), steps))
        },
    )
}

async fn random_walk(rank: Rank, origin: &Origin, walkers: u64, steps: u32) -> Result<Report, Error> {
    let input = &origin.load(&rank, None).await?;
    if input.vertices() == 0 {
        return Err(Error::program("the graph has no edges to walk"));
    }
    let arrays @ (.., visits) = store(&rank, input).await?;
    let each_walker = rank.parallel_loop::<Arrays>("walk");
    rank.on_iteration(each_walker, move |epoch, walker, arrays| walk(epoch, walker, steps, arrays));
    let main =
        rank.lead(async |epoch| epoch.forall(each_walker, 0..walkers, Placement::Spread, arrays).await);
    let (seconds, _) = cluster::timed(&rank, main).await?;

    let vertices = visits.local_indices(&rank)?;
    let own = visits.with_local(&rank, |counts| {
        (counts.iter().sum::<u64>(), counts.iter().copied().zip(vertices.map(Reverse)).max())
    })?;
    let (total, most) = rank.all_reduce(own, |a, b| (a.0 + b.0, a.1.max(b.1))).await;
    let (times, Reverse(vertex)) = most.expect("the graph has a vertex");
    if rank.id() == 0 {
        common::note(format_args!("steps per second: {:.0}", total as f64 / seconds));
    }
    let errors = total.abs_diff(walkers * u64::from(steps));
    let id = input.ids(&rank, &[vertex as u32]).await[0];
    let text = format!("steps: {total}\nmost visited: {id} ({times} times)\nerrors: {errors}");
    Ok(Report { text, errors })
}

/// A walker at a vertex with no edges jumps to a random one.
async fn walk(
    epoch: Epoch,
    walker: u64,
    steps: u32,
    (spans, neighbours, visits): Arrays,
) -> Result<(), Error> {
    let mut draws = cluster::stream(walker);
    let mut vertex = draws.next().unwrap_or_default() % spans.len();
    for draw in draws.take(steps as usize) {
        vertex = match spans.get(&epoch, vertex).await? {
            [_, 0] => draw % spans.len(),
            [start, degree] => neighbours.get(&epoch, start + draw % degree).await?.into(),
        };
        visits.fetch_add(&epoch, vertex, 1).send().await?;
    }
    Ok(())
}

async fn store(rank: &Rank, input: &Input) -> Result<Arrays, Error> {
    let graph = Graph::build(rank, input).await?;
    let own = graph.targets.len() as u64;
    let (before, ends) = (rank.prefix_sum(own).await, cluster::sum(rank, own).await);
    let spans = rank.allocate("spans", input.vertices().into(), Distribution::cyclic()).await?;
    spans.with_local(rank, |spans| {
        for (span, bounds) in spans.iter_mut().zip(graph.starts.windows(2)) {
            *span = [before + bounds[0] as u64, (bounds[1] - bounds[0]) as u64];
        }
    })?;
    let neighbours = rank.allocate("neighbours", ends, Distribution::block(ends)).await?;
    rank.epoch(async |epoch| neighbours.put_range(&epoch, before, &graph.targets).send().await).await?;
    Ok((spans, neighbours, rank.allocate("visits", spans.len(), spans.distribution()).await?))
}
