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
fn toil(milliseconds: u64) {
    std::thread::sleep(std::time::Duration::from_millis(milliseconds));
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
