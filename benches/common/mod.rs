//! The measuring harness of every benchmark.
//!
//! `cargo bench --bench NAME -- FILTER...` runs the rows whose names contain any `FILTER`.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `BENCH_WORKERS=1,2` | the worker counts | 1, 2 and all cores |
//! | `BENCH_REPS=9` | samples of each contender | 7, or as few as 3 of a slow one |
//! | `BENCH_ONLY=serrano,rayon` | run only these contenders | all |
//! | `BENCH_SKIP=tokio` | leave these out | none |

#![allow(dead_code, reason = "each benchmark uses a part of this module")]

pub mod hits;
pub mod row;
pub mod settings;
pub mod trees;

use serrano::{Policy, Runtime};
use std::time::Instant;

pub fn serrano_pool(workers: usize, policy: Policy) -> Runtime {
    Runtime::builder().workers(workers).policy(policy).build().expect("our pool starts")
}

pub fn rayon_pool(workers: usize) -> rayon::ThreadPool {
    // rayon recurses on the native stack, and the deepest workloads overflow its default.
    let builder = rayon::ThreadPoolBuilder::new().num_threads(workers).stack_size(256 << 20);
    builder.build().expect("rayon's pool starts")
}

/// The nanoseconds that `work` takes, and its answer.
pub fn time<A>(work: impl FnOnce() -> A) -> (f64, A) {
    let start = Instant::now();
    let answer = work();
    (start.elapsed().as_secs_f64() * 1e9, answer)
}

/// The sample that `fraction` of them lie below.
pub fn percentile(samples: &mut [f64], fraction: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() as f64 * fraction) as usize).min(samples.len() - 1)]
}

pub fn median(samples: &mut [f64]) -> f64 {
    percentile(samples, 0.5)
}

/// Says whether `value` is within `limit`.
pub fn verdict(value: f64, limit: f64) -> String {
    format!("<= {limit} {}", if value <= limit { "met" } else { "MISSED" })
}
