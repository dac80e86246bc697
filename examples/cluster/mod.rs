//! What the examples that run on many ranks have in common.

#![allow(dead_code, reason = "each example uses a part of this module")]

pub mod graph;
mod numbering;
pub mod reader;

use crate::common::{self, Args, Failure};
use graph::{Graph, Input};
use reader::GraphFile;
use serrano::dist::{Cluster, Error, Rank};
use std::io::Write;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Instant;

/// The help for the options that [`from_args`] reads.
pub const OPTIONS: &str = "\
  --ranks N        ranks in this process (default: 1, or those of mpirun with feature `mpi`)
  --workers N      worker threads for each rank (default: its share of the cores)
  --helpers N      threads for each rank that only handle messages (default: 0)
  --mode NAME      async or bsp (default: async)
  --routing NAME   direct, grid, hypercube or host (default: direct)
  --no-coalescing  send each message in a buffer of its own";

/// The help for the options that [`graph_input`] reads.
pub const GRAPH_OPTIONS: &str = "\
  FILE             a Matrix Market file or an edge list. The graph is undirected, unless the matrix is `general`
  --kronecker S    instead, a Graph500-style graph of 2^S vertices and 16 times as many edges";

pub const COLUMNS_OPTION: &str = "\
  --columns A,B,W  the columns of the file, from 1, that hold an edge's two ids and perhaps its weight
                   (default: those that its header names, or else the first)";

pub fn from_args(args: &mut Args) -> common::Result<Cluster> {
    let mut cluster = Cluster::new();
    cluster = args.option("--ranks")?.into_iter().fold(cluster, Cluster::ranks);
    cluster = args.option("--workers")?.into_iter().fold(cluster, Cluster::workers);
    cluster = args.option("--helpers")?.into_iter().fold(cluster, Cluster::helpers);
    cluster = args.option("--mode")?.into_iter().fold(cluster, Cluster::mode);
    if args.flag("--no-coalescing") {
        cluster = cluster.block_bytes(0).buffer_bytes(0);
    }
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

/// Where the graph comes from.
pub enum Origin {
    File(GraphFile),
    Kronecker { scale: u32 },
}

impl Origin {
    /// Collective. The graph has the vertex `also`, if a file may.
    pub async fn load(&self, rank: &Rank, also: Option<u64>) -> Result<Input, Error> {
        match *self {
            Self::Kronecker { scale } => Ok(Input::Kronecker { scale }),
            Self::File(ref file) => {
                let (input, summary) = Input::read(rank, file, also).await?;
                note(rank, summary);
                Ok(input)
            }
        }
    }

    /// The graph, and its vertex that the user knows as `source`. Collective.
    pub async fn load_search(&self, rank: &Rank, source: u64) -> Result<(Input, u32), Error> {
        let input = self.load(rank, Some(source)).await?;
        let vertex = input.vertex(rank, source).await;
        Ok((input, vertex.ok_or_else(|| Error::program(format!("the graph has no vertex {source}")))?))
    }
}

/// The graph that the rest of the command line names.
pub fn graph_input(mut args: Args, has_lengths: bool) -> common::Result<Origin> {
    let columns = args.option("--columns")?;
    match (scale(&mut args, "--kronecker", 1..=31)?, args.operand()?) {
        (Some(scale), None) => Ok(Origin::Kronecker { scale }),
        (None, Some(path)) => Ok(Origin::File(GraphFile { path: path.into(), columns, has_lengths })),
        _ => Err(Failure::Usage("give either a FILE or --kronecker SCALE".into())),
    }
}

/// The graph and the `--source` id of a search.
pub fn search_input(mut args: Args, has_lengths: bool) -> common::Result<(Origin, u64)> {
    let source = args.option::<String>("--source")?;
    let source = source.map(|text| reader::vertex_id(&text)).transpose().map_err(Failure::Usage)?;
    match (graph_input(args, has_lengths)?, source) {
        (origin, Some(id)) => Ok((origin, id)),
        (origin @ Origin::Kronecker { scale }, None) => Ok((origin, graph::first_connected(scale).into())),
        (Origin::File(_), None) => Err(Failure::Usage("say where to start, with --source V".into())),
    }
}

/// Writes rank 0's line to standard error.
pub fn note(rank: &Rank, line: String) {
    if rank.id() == 0 {
        common::note(line);
    }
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
