//! Breadth-first search under each mode and optimisation, and what routing does to the number of buffers.

use crate::common::median;
use crate::common::row::{Row, target};
use crate::common::settings::Settings;
use crate::graph::{Graph, Input, first_connected};
use crate::job::{Job, timed};
use crate::search::Search;
use serrano::dist::{Cluster, Mode, Routing};

const SCALE: u32 = 18;

pub fn run(job: &Job) {
    duplicates(job);
    if job.settings.wants_row("bfs") {
        optimisations(job);
    }
}

/// The same search with duplicates dropped and kept, in turn.
fn duplicates(job: &Job) {
    if !job.settings.wants_row("duplicates") {
        return;
    }
    let (input, source) = (Input::Kronecker { scale: SCALE }, first_connected(SCALE));
    let graph = job.serrano(Cluster::new(), async |rank| Graph::build(&rank, &input).await);
    let search = |cluster: Cluster| {
        job.agree(job.serrano(cluster, async |rank| {
            let search = Search::new(&rank, &graph);
            let (nanoseconds, ()) = timed(&rank, search.run(&rank, source)).await?;
            let levels = search.distances().into_iter().filter(|level| level.is_finite());
            Ok((nanoseconds, levels.sum::<f64>() as u64))
        }))
    };
    for &mode in Mode::ALL {
        let cluster = |reductions| Cluster::new().mode(mode).reductions(reductions);
        let row = Row::new(&job.settings, format!("duplicates, {mode}"), 1, search(cluster(false)).1)
            .per(16 << SCALE, "edge")
            .self_timed("dropped", || search(cluster(true)))
            .self_timed("kept", || search(cluster(false)));
        job.report(row, &[target("kept", [1.0; 2])]);
    }
}

fn optimisations(job: &Job) {
    let say = |line: String| (job.id() == 0).then(|| println!("{line}"));
    let input = Input::Kronecker { scale: SCALE };
    let source = first_connected(SCALE);
    let graph = job.serrano(Cluster::new(), async |rank| Graph::build(&rank, &input).await);
    say(format!(
        "\n{:36} {:>12} {:>12} {:>10}",
        format!("bfs, scale {SCALE}"),
        "M edges/s",
        "M messages",
        "buffers"
    ));
    let (mut expected, repetitions) = (None, job.settings.repetitions.unwrap_or(3));
    for &mode in Mode::ALL {
        let plain = Cluster::new().mode(mode).reductions(false);
        for (name, cluster) in [
            ("blocks only", plain.clone().buffer_bytes(0)),
            ("buffers only", plain.clone().block_bytes(0)),
            ("both levels", plain.clone()),
            ("both, duplicates dropped", plain.clone().reductions(true)),
            ("both, grid", plain.clone().routing(Routing::Grid)),
            ("both, hypercube", plain.clone().routing(Routing::Hypercube)),
        ] {
            let (rate, sizes, (messages, buffers)) = job.serrano(cluster, async |rank| {
                let search = Search::new(&rank, &graph);
                let mut times = Vec::new();
                for _ in 0..repetitions {
                    times.push(timed(&rank, search.run(&rank, source)).await?.0);
                }
                let (stats, runs) = (rank.stats(), times.len() as u64);
                let counts = rank
                    .all_reduce((stats.messages / runs, stats.buffers / runs), |a, b| (a.0 + b.0, a.1 + b.1));
                let (counts, distances) = (counts.await, search.distances());
                let rate = graph.edges_reached(&rank, &distances).await as f64 / median(&mut times) * 1e3;
                assert_eq!(graph.count_errors(&rank, source, distances, |_| 1.0).await?, 0);
                Ok((rate, search.level_sizes(&rank).await, counts))
            });
            assert_eq!(*expected.get_or_insert_with(|| sizes.clone()), sizes);
            say(format!("  {mode:5} {name:28} {rate:12.1} {:12.1} {buffers:10}", messages as f64 / 1e6));
        }
    }
}

/// With ranks in this process, every one of which sends to every other.
pub fn buffers_under_routing(settings: &Settings) {
    if !settings.wants_row("routing") {
        return;
    }
    println!("\n{:36} {:>12} {:>12}", "routing, 256 ranks, 16 to a host", "buffers kept", "buffers sent");
    for &routing in Routing::ALL {
        let cluster = Cluster::new().ranks(256).ranks_per_host(16).routing(routing);
        let all = cluster.run(async |rank| {
            let hello = rank.plain_handler::<u64>("hello");
            rank.on(hello, |_, _| {});
            rank.epoch(async |epoch| {
                epoch.broadcast(hello, 0).await;
                Ok(())
            })
            .await?;
            Ok(rank.stats())
        });
        let all = all.expect("the job runs");
        assert!(all.iter().all(|stats| stats.handled == 256));
        let kept = all.iter().map(|stats| stats.peak_links).max().unwrap_or_default();
        println!("  {routing:34} {kept:12} {:12}", all.iter().map(|stats| stats.buffers).sum::<u64>() / 256);
    }
}
