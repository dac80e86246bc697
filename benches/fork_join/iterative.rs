//! The iterative fork-join table of Rice University's COMP 322 course: a finish, `k - 1` forked tasks, and one
//! more that the parent runs.

use crate::common::hits::{self, hit};
use crate::common::row::Row;
use crate::common::settings::Settings;
use crate::common::trees::flat_serial;
use serrano::{Runtime, finish, fork};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const TASKS_PER_SAMPLE: u64 = 1 << 16;
const THREADS_PER_SAMPLE: u64 = 1 << 10;

pub fn report(settings: &Settings, pools: &[Runtime]) {
    if !settings.wants_row("iterative") {
        return;
    }
    let workers = pools[0].workers();
    let mut columns = vec!["sequential".to_owned()];
    columns.extend(pools.iter().map(|pool| pool.policy().to_string()));
    columns.push("threads".to_owned());
    println!(
        "\niterative, workers: {workers} (ns per finish of k tasks; `threads` starts one for each fork)"
    );
    println!("{:>6}{}", "k", columns.iter().map(|name| format!("{name:>14}")).collect::<String>());

    for k in (0..=10).map(|power| 1 << power) {
        let (rounds, thread_rounds) = (TASKS_PER_SAMPLE / k, THREADS_PER_SAMPLE / k);
        let mut row = Row::new(settings, "iterative", workers, true)
            .per(rounds, "finish")
            .contender("sequential", || hits::count(|| flat_serial(rounds * k)) == TASKS_PER_SAMPLE);
        for pool in pools {
            let work = move || hits::count(|| pool.run(|_| with_forks(rounds, k))) == TASKS_PER_SAMPLE;
            row = row.contender(pool.policy(), work);
        }
        let medians = row
            .per(thread_rounds, "finish")
            .contender("threads", || with_threads(thread_rounds, k) == THREADS_PER_SAMPLE)
            .measure();
        let cell = |name: &String| medians.of(name).map_or(format!("{:>14}", "-"), |ns| format!("{ns:14.0}"));
        println!("{k:6}{}", columns.iter().map(cell).collect::<String>());
    }
}

pub async fn with_forks(rounds: u64, k: u64) {
    for _ in 0..rounds {
        finish(async {
            for _ in 1..k {
                fork(async { hit() }).await;
            }
            hit();
        })
        .await;
    }
}

fn with_threads(rounds: u64, k: u64) -> u64 {
    let ran = AtomicU64::new(0);
    let task = || ran.fetch_add(1, Relaxed);
    for _ in 0..rounds {
        std::thread::scope(|scope| {
            (1..k).for_each(|_| drop(scope.spawn(task)));
            task();
        });
    }
    ran.into_inner()
}
