//! Work and span alone, on tasks of a microsecond.

use crate::common::hits::{count, hit};
use crate::common::row::{Row, target};
use crate::common::settings::Settings;
use crate::common::{median, serrano_pool, time};
use serrano::analysis::{Cost, Recorder, work};
use serrano::{Policy, fork, join};
use std::hint::black_box;

const TASKS: u64 = 1 << 17;

fn spin(rounds: u64) {
    black_box((0..rounds).fold(black_box(1_u64), |x, _| (x ^ x >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
}

fn rounds_in_a_microsecond() -> u64 {
    let mut samples = [(); 9].map(|()| time(|| spin(1_000_000)).0);
    (1e9 / median(&mut samples)) as u64
}

fn microsecond(rounds: u64) {
    spin(rounds);
    work(1);
    hit();
}

#[serrano::task]
async fn tree(tasks: u64, rounds: u64) {
    microsecond(rounds);
    if tasks > 1 {
        join(tree(tasks / 2, rounds), tree(tasks / 2, rounds)).await;
    }
}

async fn program(is_tree: bool, rounds: u64) {
    if is_tree {
        return tree(TASKS - 1, rounds).await;
    }
    for _ in 1..TASKS {
        fork(async move { microsecond(rounds) }).await;
    }
}

pub fn measure(settings: &Settings) {
    let rounds = rounds_in_a_microsecond();
    for &workers in &settings.worker_counts {
        let runtime = &serrano_pool(workers, Policy::Adaptive);
        let recorder = Recorder::new().runtime(runtime);
        for (name, is_tree, span) in
            [("measure a loop of forks", false, 1), ("measure a tree of joins", true, 17)]
        {
            let root = move |_| program(is_tree, rounds);
            let abstract_cost = || {
                let ((), metrics) = recorder.measure(root);
                assert_eq!((metrics.work(), metrics.span()), (TASKS - 1, span));
            };
            Row::new(settings, name, workers, TASKS - 1)
                .per(TASKS - 1, "task")
                .contender("abstract cost", || count(abstract_cost))
                .contender("unrecorded", || count(|| runtime.run(root)))
                .report(&[target("unrecorded", [2.0, 2.0])]);
            Row::new(settings, format!("{name}, timed"), workers, TASKS - 1)
                .per(TASKS - 1, "task")
                .contender("measured time", || count(|| _ = recorder.cost(Cost::Time).measure(root)))
                .contender("unrecorded", || count(|| runtime.run(root)))
                .report(&[target("unrecorded", [2.0, 2.0])]);
        }
    }
}
