//! How the time of each analysis grows with the graph.

use crate::common::settings::Settings;
use crate::common::{median, serrano_pool, time};
use serrano::analysis::{Graph, Recorder, TrackedSlice, work};
use serrano::{Cx, Policy, finish};

/// A tree of finishes with ten children each. Every task reads its children's cells and writes its own.
#[serrano::task]
async fn tree<'env>(cx: Cx<'env>, cells: &'env TrackedSlice<u32>, at: usize) {
    let children = (10 * at + 1..cells.len()).take(10);
    if children.len() > 0 {
        finish(async { children.clone().for_each(|child| cx.spawn(tree(cx, cells, child))) }).await;
    }
    cells.set(at, 1 + children.map(|child| cells.get(child)).sum::<u32>());
    work(1);
}

const STAGES: [&str; 7] =
    ["record", "work and span", "races", "one schedule", "threads", "HTML report", "all"];

fn stages(tasks: usize) -> [f64; 7] {
    let (runtime, cells) = (serrano_pool(2, Policy::Adaptive), &TrackedSlice::new(vec![0; tasks]));
    let (recording, ((), graph)) = time(|| Recorder::new().runtime(&runtime).record(|cx| tree(cx, cells, 0)));
    assert_eq!(cells.get(0) as usize, tasks);
    let stage = |is_right: &dyn Fn(&Graph) -> bool| time(|| assert!(is_right(&graph))).0;
    let mut times = [
        recording,
        stage(&|graph| graph.metrics().work() == tasks as u64),
        stage(&|graph| graph.races().is_empty()),
        stage(&|graph| graph.schedule(Policy::Adaptive, 64).time() < tasks as u64 / 60),
        stage(&|graph| {
            graph.threads().blocking.fewest == (tasks.ilog10() as usize + 1..=tasks.ilog10() as usize + 1)
        }),
        stage(&|graph| graph.to_html().len() < 4 << 20),
        0.0,
    ];
    times[6] = times.iter().sum();
    times
}

pub fn measure(settings: &Settings) {
    if !settings.wants_row("size") {
        return;
    }
    let samples: Vec<_> =
        (0..settings.repetitions.unwrap_or(3)).map(|_| [100_000, 1_000_000].map(stages)).collect();
    println!("\n{:20} {:>14} {:>14}   ratio", "size, in ms", "100,000 tasks", "1,000,000");
    for (stage, name) in STAGES.iter().enumerate() {
        let milliseconds =
            |size: usize| median(&mut samples.iter().map(|it| it[size][stage]).collect::<Vec<_>>()) / 1e6;
        let (small, large) = (milliseconds(0), milliseconds(1));
        println!("  {name:18} {small:14.1} {large:14.1}   {:5.1}", large / small);
    }
}
