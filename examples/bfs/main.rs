//! Breadth-first search over many ranks, with one algorithm for every mode, routing and reduction.

#[path = "../cluster/mod.rs"]
mod cluster;
#[path = "../common/mod.rs"]
mod common;
mod search;

use cluster::graph::{Graph, Input};
use cluster::{Origin, Report};
use search::Search;
use serrano::dist::{Error, Rank};
use std::process::ExitCode;

const HELP: &str = "\
Usage: bfs (FILE --source V | --kronecker SCALE) [--ranks N] [--mode NAME] [--routing NAME] [--reduce]

Prints how many vertices each level of a breadth-first search has. For a Kronecker graph it also validates the
result, and prints the edges searched per second.

  --source V       the vertex to start from, as the file writes it
  --reduce         drop duplicate messages on their way";

fn main() -> ExitCode {
    common::main(
        &[HELP, cluster::GRAPH_OPTIONS, cluster::COLUMNS_OPTION, cluster::OPTIONS],
        |mut args, out| {
            // A level of a large graph is a backlog of its own size.
            let ranks = cluster::from_args(&mut args)?
                .reductions(args.flag("--reduce"))
                .max_backlog_bytes(usize::MAX);
            let (origin, source) = cluster::search_input(args, false)?;
            cluster::run(&ranks, out, |rank| bfs(rank, &origin, source))
        },
    )
}

async fn bfs(rank: Rank, origin: &Origin, source: u64) -> Result<Report, Error> {
    let (input, source) = origin.load_search(&rank, source).await?;
    let graph = Graph::build(&rank, &input).await?;
    let search = Search::new(&rank, &graph);
    let (seconds, ()) = cluster::timed(&rank, search.run(&rank, source)).await?;
    let sizes: Vec<_> = search.level_sizes(&rank).await.iter().map(u64::to_string).collect();
    let report = Report { text: format!("levels: {}", sizes.join(" ")), errors: 0 };
    match input {
        Input::File { .. } => Ok(report),
        Input::Kronecker { .. } => {
            report.validated(&rank, &graph, source, search.distances(), |_| 1.0, seconds).await
        }
    }
}
