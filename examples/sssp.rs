//! Shortest paths from one vertex, with a minimum combiner that merges offers for a vertex on their way.

#[path = "cluster/mod.rs"]
mod cluster;
#[path = "common/mod.rs"]
mod common;

use cluster::graph::{Graph, Input, owner};
use cluster::{Origin, Report};
use serrano::dist::{Error, Rank};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const HELP: &str = "\
Usage: sssp (FILE --source V | --kronecker SCALE) [--ranks N] [--mode NAME] [--routing NAME] [--no-reduce]

Prints how many vertices can be reached, and for a file a line `VERTEX DISTANCE` for each. An edge without a
weight has length 1. For a Kronecker graph it validates the result, and prints the edges searched per second.

  --source V       the vertex to start from, as the file writes it
  --no-reduce      turn the combiner off";

fn main() -> ExitCode {
    common::main(
        &[HELP, cluster::GRAPH_OPTIONS, cluster::COLUMNS_OPTION, cluster::OPTIONS],
        |mut args, out| {
            let ranks = cluster::from_args(&mut args)?
                .reductions(!args.flag("--no-reduce"))
                .max_backlog_bytes(usize::MAX);
            let (origin, source) = cluster::search_input(args, true)?;
            cluster::run(&ranks, out, |rank| sssp(rank, &origin, source))
        },
    )
}

async fn sssp(rank: Rank, origin: &Origin, source: u64) -> Result<Report, Error> {
    let (input, source) = origin.load_search(&rank, source).await?;
    let graph = Graph::build(&rank, &input).await?;
    // Distances are kept as bits, which for floats from zero up have the same order.
    let best: Arc<[AtomicU64]> = graph.own().map(|_| f64::INFINITY.to_bits().into()).collect();
    let relax = rank.plain_handler::<[u64; 2]>("vertex and distance");
    rank.combine(relax, |[vertex, _]| vertex, Ord::min);
    let (edges, known) = (graph.clone(), best.clone());
    rank.on(relax, move |epoch, [vertex, distance]| {
        if distance < known[edges.slot(vertex as u32)].fetch_min(distance, Relaxed) {
            for (neighbour, weight) in edges.edges_of(vertex as u32) {
                epoch.post(
                    relax,
                    owner(neighbour),
                    [neighbour.into(), (f64::from_bits(distance) + weight).to_bits()],
                );
            }
        }
    });
    let search = rank.lead(async |epoch| {
        epoch.send(relax, owner(source), [source.into(), 0]).await;
        Ok(())
    });
    let (seconds, _) = cluster::timed(&rank, search).await?;

    let distances: Vec<_> = best.iter().map(|bits| f64::from_bits(bits.load(Relaxed))).collect();
    let reached: Vec<_> =
        graph.own().zip(distances.clone()).filter(|(_, distance)| distance.is_finite()).collect();
    let mut report =
        Report { text: format!("reached: {}", cluster::sum(&rank, reached.len() as u64).await), errors: 0 };
    if let Input::Kronecker { .. } = input {
        return report.validated(&rank, &graph, source, distances, |weight| weight, seconds).await;
    }
    let mut all = rank.all_gather(reached).await.concat();
    all.sort_unstable_by_key(|&(vertex, _)| vertex);
    let (vertices, distances): (Vec<_>, Vec<_>) = all.into_iter().unzip();
    let ids = input.ids(&rank, &vertices).await;
    report.text.extend(ids.iter().zip(distances).map(|(id, distance)| format!("\n{id} {distance}")));
    Ok(report)
}
