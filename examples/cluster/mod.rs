//! What the examples that run on many ranks have in common.

#![allow(dead_code, reason = "each example uses a part of this module")]

pub mod graph;
pub mod reader;

use crate::common::{self, Args, Failure};
use graph::{Graph, Input};
use serrano::dist::{Cluster, Error, Rank};
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

/// The help for the options that [`from_args`] reads.
pub const OPTIONS: &str = "\
  --ranks N        ranks in this process (default: 1, or those of mpirun with feature `mpi`)
  --workers N      worker threads for each rank (default: its share of the cores)
  --helpers N      threads for each rank that only handle messages (default: 0)
  --mode NAME      async or bsp (default: async)
  --routing NAME   direct, grid, hypercube or host (default: direct)";

/// The help for the options that [`graph_input`] reads.
pub const GRAPH_OPTIONS: &str = "\
  FILE             a Matrix Market file or an edge list, read as an undirected graph
  --kronecker S    instead, a Graph500-style graph of 2^S vertices and 16 times as many edges";

pub fn from_args(args: &mut Args) -> common::Result<Cluster> {
    let mut cluster = Cluster::new();
    cluster = args.option("--ranks")?.into_iter().fold(cluster, Cluster::ranks);
    cluster = args.option("--workers")?.into_iter().fold(cluster, Cluster::workers);
    cluster = args.option("--helpers")?.into_iter().fold(cluster, Cluster::helpers);
    cluster = args.option("--mode")?.into_iter().fold(cluster, Cluster::mode);
    Ok(args.option("--routing")?.into_iter().fold(cluster, Cluster::routing))
}

/// An option that gives a size as a power of two.
pub fn scale(
    args: &mut Args,
    name: &'static str,
    allowed: RangeInclusive<u32>,
) -> common::Result<Option<u32>> {
    match args.option(name)? {
        Some(scale) if !allowed.contains(&scale) => {
            Err(Failure::Usage(format!("{name} must be from {} to {}", allowed.start(), allowed.end())))
        }
        scale => Ok(scale),
    }
}

/// The graph that the rest of the command line names. It has the vertex `source`, if a file may.
pub fn graph_input(mut args: Args, source: Option<u64>) -> common::Result<Input> {
    match (scale(&mut args, "--kronecker", 1..=31)?, args.operand()?) {
        (Some(scale), None) => Ok(Input::Kronecker { scale }),
        (None, Some(path)) => {
            let read =
                || Input::from_file(reader::read(&std::fs::read(&path).map_err(|e| e.to_string())?)?, source);
            read().map_err(|cause| Failure::Run(format!("{}: {cause}", Path::new(&path).display()).into()))
        }
        _ => Err(Failure::Usage("give either a FILE or --kronecker SCALE".into())),
    }
}

/// The graph and the `--source` vertex of a search.
pub fn search_input(mut args: Args) -> common::Result<(Input, u32)> {
    let source = args.option::<String>("--source")?;
    let source = source.map(|text| reader::vertex_id(&text)).transpose().map_err(Failure::Usage)?;
    let input = graph_input(args, source)?;
    let vertex = match (source, &input) {
        (Some(id), _) => {
            input.vertex(id).ok_or_else(|| Failure::Run(format!("the graph has no vertex {id}").into()))?
        }
        (None, Input::Kronecker { .. }) => input.first_connected(),
        (None, Input::File { .. }) => {
            return Err(Failure::Usage("say where to start, with --source V".into()));
        }
    };
    Ok((input, vertex))
}

/// What a program has to say. Only rank 0's is printed.
pub struct Report {
    pub text: String,
    /// How many wrong answers its own check found, on all ranks.
    pub errors: u64,
}

impl Report {
    /// Adds the verdict of [`Graph::count_errors`] on a search, and the rate of one that took `seconds`.
    pub async fn validated(
        self,
        rank: &Rank,
        graph: &Arc<Graph>,
        source: u32,
        distances: Vec<f64>,
        length: fn(f64) -> f64,
        seconds: f64,
    ) -> Result<Self, Error> {
        let rate = graph.edges_reached(rank, &distances).await as f64 / seconds;
        let errors = graph.count_errors(rank, source, distances, length).await?;
        let verdict = if errors == 0 { "passed" } else { "FAILED" };
        Ok(Self {
            text: format!("{}\nvalidation: {verdict}\nedges per second: {rate:.0}", self.text),
            errors,
        })
    }

    /// For `count` of `what` that took `seconds`, and whose check found `own_errors` on this rank.
    pub async fn of_rate(rank: &Rank, what: &str, count: u64, seconds: f64, own_errors: usize) -> Self {
        let (rate, errors) = (count as f64 / seconds, sum(rank, own_errors as u64).await);
        Self { text: format!("{what}: {count}\n{what} per second: {rate:.0}\nerrors: {errors}"), errors }
    }
}

pub fn run<Fut>(
    cluster: &Cluster,
    out: &mut dyn Write,
    program: impl Fn(Rank) -> Fut + Sync,
) -> common::Result
where
    Fut: Future<Output = Result<Report, Error>> + Send,
{
    let reports = cluster.run(|rank| {
        let (speaks, report) = (rank.id() == 0, program(rank));
        async move { Ok(speaks.then_some(report.await?)) }
    })?;
    let Some(Report { text, errors }) = reports.into_iter().flatten().next() else { return Ok(()) };
    writeln!(out, "{text}")?;
    if errors == 0 { Ok(()) } else { Err(Failure::Run(format!("the check found {errors} errors").into())) }
}

/// Starts `work` on all ranks together, and gives the seconds that it took with its result.
pub async fn timed<T>(rank: &Rank, work: impl Future<Output = Result<T, Error>>) -> Result<(f64, T), Error> {
    rank.barrier().await;
    let start = Instant::now();
    let result = work.await?;
    Ok((start.elapsed().as_secs_f64(), result))
}

pub async fn sum(rank: &Rank, count: u64) -> u64 {
    rank.all_reduce(count, |a, b| a + b).await
}

/// The random numbers of one rank or walker, which any other can repeat in order to check its answers.
pub fn stream(owner: u64) -> impl Iterator<Item = u64> + Send {
    let mut random = fastrand::Rng::with_seed(fastrand::Rng::with_seed(owner).u64(..));
    std::iter::repeat_with(move || random.u64(..))
}
