//! A profile by time, from its start until it is in hand, on a loop of short iterations and on tasks of a microsecond.

use crate::common::hits::count;
use crate::common::row::{Row, target};
use crate::common::serrano_pool;
use crate::common::settings::Settings;
use crate::totals::{Shape, TASKS, microsecond, program, rounds_in_a_microsecond};
use serrano::{Policy, Runtime, par, spawn, sync};
use std::hint::black_box;

const ITEMS: u64 = 10_000_000;

fn profiled<R>(runtime: &Runtime, program: impl FnOnce() -> R) -> R {
    let profiler = runtime.handle().start_profile().unwrap();
    let answer = program();
    assert!(profiler.stop().metrics().work() > 0);
    answer
}

fn held_tree(tasks: u64, rounds: u64) {
    microsecond(rounds);
    if tasks > 1 {
        sync::join(|| held_tree(tasks / 2, rounds), || held_tree(tasks / 2, rounds));
    }
}

#[serrano::task]
async fn polled_tree(tasks: u64, rounds: u64) {
    microsecond(rounds);
    if tasks > 1 {
        par::join(polled_tree(tasks / 2, rounds), polled_tree(tasks / 2, rounds)).await;
    }
}

pub fn measure(settings: &Settings) {
    let rounds = rounds_in_a_microsecond();
    for &workers in &settings.worker_counts {
        let runtime = &serrano_pool(workers, Policy::Adaptive);
        let sum =
            || runtime.run(|cx| cx.map_reduce(0..ITEMS, |n| black_box(n).isqrt(), |a, b| a + b)).unwrap();
        Row::new(settings, "profile a map_reduce", workers, (0..ITEMS).map(u64::isqrt).sum::<u64>())
            .per(ITEMS, "item")
            .contender("profiled", || profiled(runtime, sum))
            .contender("unrecorded", sum)
            .report(&[target("unrecorded", [1.3, 1.3])]);

        let spawns = || (1..TASKS).for_each(|_| spawn(async move { microsecond(rounds) }));
        let closures =
            |scope: &sync::Scope<'_>| (1..TASKS).for_each(|_| scope.spawn(move |_| microsecond(rounds)));
        let programs: [(&str, &dyn Fn()); 6] = [
            ("profile a loop of spawns", &|| runtime.run(|_| async { spawns() })),
            ("profile a loop of forks", &|| runtime.run(|_| program(Shape::Forks, rounds))),
            ("profile a tree of joins", &|| runtime.run(|_| program(Shape::Joins, rounds))),
            ("profile a tree of sync joins", &|| runtime.install(|| held_tree(TASKS - 1, rounds))),
            ("profile a tree of par joins", &|| runtime.run(|_| polled_tree(TASKS - 1, rounds))),
            ("profile a sync scope", &|| runtime.install(|| sync::scope(closures))),
        ];
        for (name, program) in programs {
            Row::new(settings, name, workers, TASKS - 1)
                .per(TASKS - 1, "task")
                .contender("profiled", || count(|| profiled(runtime, program)))
                .contender("unrecorded", || count(program))
                .report(&[target("unrecorded", [2.0, 2.0])]);
        }
    }
}
