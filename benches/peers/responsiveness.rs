//! How soon a busy pool starts an outside job, and what an idle or nearly idle one costs.

use crate::common::row::Row;
use crate::common::settings::Settings;
use crate::common::trees::fib;
use crate::common::{median, percentile, rayon_pool, serrano_pool, verdict};
use cpu_time::ProcessTime;
use futures::FutureExt;
use futures::executor::block_on;
use serrano::Policy;
use std::thread::sleep;
use std::time::{Duration, Instant};

pub fn report(settings: &Settings, workers: usize) {
    if settings.wants_contender("serrano") && settings.wants_row("latency") {
        latency(workers);
    }
    if settings.wants_contender("serrano") && settings.wants_row("idle") {
        idle(workers);
    }
}

/// The CPU time of jobs that arrive one at a time. It should not grow with the number of sleeping workers.
pub fn trickle(settings: &Settings) {
    const JOBS: u64 = 200;
    let sample = |job: &dyn Fn() -> u64| {
        let cpu = ProcessTime::now();
        let sum = (0..JOBS).map(|_| (job(), sleep(Duration::from_millis(2))).0).sum::<u64>();
        (cpu.elapsed().as_secs_f64() * 1e9, sum)
    };
    for workers in [2, 64].into_iter().filter(|_| settings.wants_row("trickle")) {
        let (ours, theirs) = (serrano_pool(workers, Policy::Adaptive), rayon_pool(workers));
        let sum = |(a, b): (u64, u64)| a + b;
        Row::new(settings, "trickle", workers, JOBS)
            .per(JOBS, "job, of CPU")
            .self_timed("serrano", || sample(&|| ours.run(|_| fib(2))))
            .self_timed("rayon", || sample(&|| theirs.install(|| sum(rayon::join(|| 1, || 0)))))
            .report(&[]);
    }
}

fn latency(workers: usize) {
    let runtime = serrano_pool(workers, Policy::Adaptive);
    let load = runtime.submit(fib(90));
    let mut random = fastrand::Rng::with_seed(0);
    let mut sample = || {
        // An uneven pause, so that the jobs do not fall in step with any timer.
        sleep(Duration::from_micros(random.u64(200..2_000)));
        let submitted = Instant::now();
        let delay =
            block_on(runtime.submit(async move { submitted.elapsed() })).expect("the pool is running");
        delay.as_secs_f64() * 1e3
    };
    let mut delays: Vec<f64> = (0..1_000).map(|_| sample()).collect();
    assert!(load.now_or_never().is_none(), "the load ended before the measurement did");

    let tail = percentile(&mut delays, 0.99);
    println!("\nlatency, workers: {workers} (ms until an outside job starts, while fib saturates the pool)");
    println!("  {:32} {:14.3}", "median", median(&mut delays));
    println!("  {:32} {tail:14.3}   target {}", "99th percentile", verdict(tail, 2.0));
    println!("  {:32} {:14.3}", "longest", percentile(&mut delays, 1.0));
}

fn idle(workers: usize) {
    let busy_share = || {
        sleep(Duration::from_millis(100));
        let (cpu, wall) = (ProcessTime::now(), Instant::now());
        sleep(Duration::from_millis(400));
        100.0 * cpu.elapsed().div_duration_f64(wall.elapsed())
    };
    let without_pool = busy_share();
    let runtime = serrano_pool(workers, Policy::Adaptive);
    assert_eq!(runtime.run(|_| fib(25)), 75_025);
    let with_pool = busy_share();
    println!("\nidle, workers: {workers} (percent of one core that the process uses)");
    println!("  {:32} {with_pool:14.3}", "with an idle pool");
    println!("  {:32} {without_pool:14.3}", "with no pool");
}
