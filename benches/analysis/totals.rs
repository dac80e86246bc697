//! Work and span alone, on tasks of a microsecond.

use crate::common::hits::{count, hit};
use crate::common::row::{Row, target};
use crate::common::settings::Settings;
use crate::common::{median, serrano_pool, time};
use serrano::analysis::{Cost, Recorder, work};
use serrano::{Policy, forall, fork, join};
use std::hint::black_box;

pub const TASKS: u64 = 1 << 17;

fn spin(rounds: u64) {
    black_box((0..rounds).fold(black_box(1_u64), |x, _| (x ^ x >> 7).wrapping_mul(0x9e37_79b9_7f4a_7c15)));
}

pub fn rounds_in_a_microsecond() -> u64 {
    let mut samples = [(); 9].map(|()| time(|| spin(1_000_000)).0);
    (1e9 / median(&mut samples)) as u64
}

pub fn microsecond(rounds: u64) {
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

#[derive(Clone, Copy)]
pub enum Shape {
    Forks,
    Joins,
    Iterations,
}

pub async fn program(shape: Shape, rounds: u64) {
    match shape {
        Shape::Forks => {
            for _ in 1..TASKS {
                fork(async move { microsecond(rounds) }).await;
            }
        }
        Shape::Joins => tree(TASKS - 1, rounds).await,
        Shape::Iterations => forall(1..TASKS, move |_| microsecond(rounds)).await,
    }
}

pub fn measure(settings: &Settings) {
    let rounds = rounds_in_a_microsecond();
    for &workers in &settings.worker_counts {
        let runtime = &serrano_pool(workers, Policy::Adaptive);
        let recorder = Recorder::new().runtime(runtime);
        for (name, shape, span) in [
            ("measure a loop of forks", Shape::Forks, 1),
            ("measure a tree of joins", Shape::Joins, 17),
            ("measure a forall", Shape::Iterations, 1),
        ] {
            let root = move |_| program(shape, rounds);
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
