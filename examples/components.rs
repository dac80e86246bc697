//! Connected components with a disjoint set. Each rank reads its share of the file, and joins the ends of each edge.

#[path = "cluster/mod.rs"]
mod cluster;
#[path = "common/mod.rs"]
mod common;

use cluster::Report;
use cluster::reader::GraphFile;
use serrano::dist::{CountingSet, DisjointSet, Error, Rank};

const HELP: &str = "\
Usage: components FILE [--columns A,B] [--ranks N]

Counts the connected components of a Matrix Market file or an edge list, whichever way its edges point, and prints
`SIZE LEAST_VERTEX` for the ten largest that have edges.\n";

fn main() -> std::process::ExitCode {
    common::main(&[HELP, cluster::COLUMNS_OPTION, cluster::OPTIONS], |mut args, out| {
        let (ranks, columns) = (cluster::from_args(&mut args)?, args.option("--columns")?);
        let path = args.operand()?.ok_or(common::Failure::Usage("give a FILE".into()))?;
        let file = GraphFile { path: path.into(), columns, has_lengths: false };
        cluster::run(&ranks, out, |rank| components(rank, &file))
    })
}

async fn components(rank: Rank, file: &GraphFile) -> Result<Report, Error> {
    let list = file.read(&rank).await?;
    let (sets, sizes) = (DisjointSet::new(&rank, "components"), CountingSet::counting(&rank, "sizes"));
    rank.epoch(async |epoch| {
        for &(from, to, _) in &list.edges {
            sets.union(&epoch, from, to).await;
        }
        Ok(())
    })
    .await?;

    let roots = sets.local_roots().await?;
    let connected = cluster::sum(&rank, roots.len() as u64).await;
    rank.epoch(async |epoch| {
        for (_, root) in roots {
            sizes.update(&epoch, root, 1).await;
        }
        Ok(())
    })
    .await?;

    let vertices = connected.max(list.declared);
    cluster::note(&rank, format!("read {vertices} vertices and {}", list.summary));
    let mut text = format!("components: {}", sizes.len().await + vertices - connected);
    text.extend(sizes.top(10).await.iter().map(|(root, size)| format!("\n{size} {root}")));
    Ok(Report { text, errors: 0 })
}
