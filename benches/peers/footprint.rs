//! The memory of a blocked task, and how time and memory grow with the number of tasks.
//!
//! Each sample is a fresh process with one worker. Memory is the growth of its peak resident size, so it
//! includes what the allocator wastes.

use crate::common::settings::Settings;
use crate::common::{hits, median, serrano_pool, time, trees, verdict};
use serrano::Policy;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Tells a child process which probe to be, as `KIND COUNT`.
const PROBE: &str = "BENCH_PROBE";
const MANY: u64 = 1_000_000;

pub fn report(settings: &Settings) {
    if peak_resident_bytes().is_none() {
        return println!("\nmemory and scaling are not measured: they need /proc/self/status");
    }
    if settings.wants_row("memory") {
        println!("\nmemory (bytes per blocked task, beyond its own future)");
        if settings.wants_contender("serrano") {
            let bytes = probe(settings, "waiters", MANY).1 / MANY as f64;
            println!("  {:32} {bytes:14.1}   target {}", "serrano", verdict(bytes, 128.0));
        }
        if settings.wants_contender("tokio") {
            println!("  {:32} {:14.1}", "tokio", probe(settings, "tokio", MANY).1 / MANY as f64);
        }
    }
    if settings.wants_row("scaling") && settings.wants_contender("serrano") {
        println!("\nscaling (the cost of {MANY} over that of {}; 10 is linear)", MANY / 10);
        for kind in ["tasks", "waiters"] {
            let (few, many) = (probe(settings, kind, MANY / 10), probe(settings, kind, MANY));
            println!("  {kind:32} time {:5.1}   memory {:5.1}", many.0 / few.0, many.1 / few.1);
        }
    }
}

/// The median nanoseconds and bytes of a probe.
fn probe(settings: &Settings, kind: &str, count: u64) -> (f64, f64) {
    let sample = |_| {
        let mut child = Command::new(std::env::current_exe().expect("the benchmark knows its own path"));
        child.env(PROBE, format!("{kind} {count}")).stderr(Stdio::inherit());
        let output = String::from_utf8(child.output().expect("the probe starts").stdout).unwrap();
        let (nanoseconds, bytes) = output.trim().split_once(' ').expect("the probe succeeds");
        (nanoseconds.parse::<f64>().unwrap(), bytes.parse::<f64>().unwrap())
    };
    let (mut times, mut sizes): (Vec<_>, Vec<_>) = (0..settings.repetitions.unwrap_or(3)).map(sample).unzip();
    (median(&mut times), median(&mut sizes))
}

/// If this process is a probe, measures, prints the result and returns true.
pub fn serve_probe() -> bool {
    let Ok(request) = std::env::var(PROBE) else { return false };
    let (kind, count) = request.split_once(' ').expect("a kind and a count");
    let count = count.parse().expect("a count");
    let runtime = serrano_pool(1, Policy::Adaptive);
    let tokio = tokio::runtime::Builder::new_current_thread().build().expect("tokio starts");
    let before = peak_resident_bytes().unwrap();
    let (nanoseconds, (ended, future_size)) = time(|| match kind {
        "tasks" => (hits::count(|| runtime.run(|_| trees::flat(count))), 0),
        "waiters" => waiters(&runtime, count),
        "tokio" => tokio.block_on(tokio_waiters(count)),
        _ => panic!("{PROBE} names no probe"),
    });
    assert_eq!(ended, count);
    println!("{nanoseconds} {}", peak_resident_bytes().unwrap() - before - count * future_size as u64);
    true
}

static BLOCKED: AtomicU64 = AtomicU64::new(0);
static RELEASED: AtomicU64 = AtomicU64::new(0);

/// Starts `count` tasks a few at a time, so that they are never all queued, and waits until all have blocked.
async fn block_all<Y: Future>(count: u64, mut start: impl FnMut(), yield_now: impl Fn() -> Y) {
    for started in 1..=count {
        start();
        while (started % 1_000 == 0 || started == count) && BLOCKED.load(Relaxed) < started {
            yield_now().await;
        }
    }
}

/// Returns how many tasks were released, and the size of each one's future.
fn waiters(runtime: &serrano::Runtime, count: u64) -> (u64, usize) {
    let (promise, value) = serrano::promise();
    let waiter = || async {
        BLOCKED.fetch_add(1, Relaxed);
        RELEASED.fetch_add(*value.get().await, Relaxed);
    };
    runtime.run(async |cx| {
        block_all(count, || cx.spawn(waiter()), serrano::yield_now).await;
        promise.put(1);
    });
    (RELEASED.load(Relaxed), size_of_val(&waiter()))
}

async fn tokio_waiters(count: u64) -> (u64, usize) {
    static EVENT: tokio::sync::Notify = tokio::sync::Notify::const_new();
    let waiter = || async {
        BLOCKED.fetch_add(1, Relaxed);
        EVENT.notified().await;
        RELEASED.fetch_add(1, Relaxed);
    };
    block_all(count, || drop(tokio::spawn(waiter())), tokio::task::yield_now).await;
    EVENT.notify_waiters();
    while RELEASED.load(Relaxed) < count {
        tokio::task::yield_now().await;
    }
    (RELEASED.load(Relaxed), size_of_val(&waiter()))
}

fn peak_resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
