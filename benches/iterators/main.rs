//! The parallel iterators and short loops against rayon's. `common` lists the settings.

mod chains;
#[path = "../common/mod.rs"]
mod common;
mod short;

use common::row::{Medians, Row};
use common::settings::Settings;
use common::{percentile, rayon_pool, verdict};
use serrano::Runtime;
use serrano::prelude::*;
use std::process::Command;
use std::time::{Duration, Instant};

struct Pools<'a> {
    settings: &'a Settings,
    workers: usize,
    rayon: rayon::ThreadPool,
    tokio: tokio::runtime::Runtime,
}

fn main() {
    let settings = Settings::from_env();
    // Work that is awaited on tokio runs on the default pool, so each size of that needs a process.
    let [workers] = settings.worker_counts[..] else {
        for workers in &settings.worker_counts {
            let mut again = Command::new(std::env::current_exe().expect("the benchmark has a path"));
            again.args(std::env::args().skip(1)).env("BENCH_WORKERS", workers.to_string());
            assert!(again.status().expect("the benchmark starts").success());
        }
        return;
    };
    Runtime::builder().workers(workers).build_global().expect("our pool starts");
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("tokio starts");
    let pools = Pools { settings: &settings, workers, rayon: rayon_pool(workers), tokio };
    chains::report(&pools);
    short::report(&pools);
    timeout(&pools);
}

impl Pools<'_> {
    fn row<A: PartialEq + std::fmt::Debug>(&self, name: &str, expected: A) -> Row<'_, A> {
        Row::new(self.settings, name, self.workers, expected)
    }

    /// As a task on tokio's only thread.
    fn on_tokio<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> T {
        self.tokio.block_on(self.tokio.spawn(task)).expect("no task panics")
    }

    /// Prints the time of each of `ours` over rayon's, beside the most that it may be.
    fn compare(&self, name: &str, medians: &Medians, ours: &[(&str, Option<f64>)]) {
        let Some(theirs) = medians.of("rayon") else { return };
        println!("\n{name}, workers: {}\n  {:16} {theirs:14.1} ns", self.workers, "rayon");
        for (way, limit, time) in ours.iter().filter_map(|&(way, limit)| Some((way, limit, medians.of(way)?)))
        {
            let verdict =
                limit.map_or(String::new(), |limit| format!("target {}", verdict(time / theirs, limit)));
            println!("  {way:16} {time:14.1} ns   {:6.3}   {verdict}", time / theirs);
        }
    }
}

/// As a task on one of our workers.
fn on_worker<T: Send>(task: impl Future<Output = T> + Send) -> T {
    serrano::run(|cx| async move { cx.future(task).await })
}

fn timeout(pools: &Pools<'_>) {
    if !pools.settings.wants_row("timeout") {
        return;
    }
    let once = |_| {
        pools.on_tokio(async {
            let start = Instant::now();
            let endless = (0..u64::MAX).into_par().for_each(|n| _ = std::hint::black_box(n));
            assert!(tokio::time::timeout(Duration::from_millis(10), endless).await.is_err());
            start.elapsed().as_secs_f64() * 1e3
        })
    };
    let mut samples = Vec::from_iter((0..40).map(once));
    let [median, longest] = [0.5, 1.0].map(|fraction| percentile(&mut samples, fraction));
    println!("\na 10 ms timeout on tokio's only thread, workers: {}", pools.workers);
    println!(
        "  fires after {median:.1} ms, and at the latest {longest:.1}   target {}",
        verdict(longest, 15.0)
    );
}
