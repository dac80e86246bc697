//! The feature `analysis`, through its public API.

#[path = "../common/mod.rs"]
mod common;

mod api;
mod deadlocks;
mod dumps;
mod examples;
mod findings;
mod graphs;
mod hangs;
mod memory;
mod pictures;
mod profile;
mod profiling;
mod properties;
mod races;
mod random;
mod schedules;
mod stalls;

use serrano::analysis::{Graph, Profile, Recorder};
use serrano::{Cx, Runtime};

/// The profile of `program`, on a new runtime of two workers.
fn profile_of(program: impl FnOnce(&Runtime)) -> Profile {
    let runtime = Runtime::builder().workers(2).build().unwrap();
    let profiler = runtime.handle().start_profile().unwrap();
    common::watched("a profiled program", || program(&runtime));
    profiler.stop()
}

/// Work that takes as long however busy the machine is.
///
/// A profile leaves out the time for which Linux has a thread queued for a core, and that can overlap a sleep. It asks
/// at most once a millisecond, so it may also leave out that much from just before.
fn toil(milliseconds: u64) {
    use std::time::{Duration, Instant};
    let queued = || {
        let read =
            || std::fs::read_to_string("/proc/thread-self/schedstat").ok()?.split(' ').nth(1)?.parse().ok();
        Duration::from_nanos(read().unwrap_or(0))
    };
    let mut left = Duration::from_millis(milliseconds + u64::from(milliseconds > 0));
    while !left.is_zero() {
        let (before, began) = (queued(), Instant::now());
        std::thread::sleep(left);
        left = left.saturating_sub(began.elapsed().saturating_sub(queued() - before));
    }
}

/// The text of the cells in a report's row for that kind of code, at that line of a test.
#[track_caller]
fn row<'a>(page: &'a str, kind: &str, line: u32) -> Vec<&'a str> {
    let (start, end) = (format!("</span>{kind} <code>tests"), format!(".rs:{line}</code>"));
    let rows: Vec<&str> = page.lines().filter(|row| row.starts_with("<tr>")).collect();
    let row = rows.iter().find(|row| row.contains(&start) && row.contains(&end));
    let cells =
        row.unwrap_or_else(|| panic!("no {kind} {line} in {rows:#?}")).split(r#"<td class="number">"#);
    cells.skip(1).map(|cell| cell.split('<').next().unwrap()).collect()
}

#[track_caller]
fn graph_on<'env, F>(runtime: &Runtime, root: impl FnOnce(Cx<'env>) -> F) -> Graph
where
    F: Future<Output: Send + 'env> + Send + 'env,
{
    Recorder::new().runtime(runtime).record(root).1
}
