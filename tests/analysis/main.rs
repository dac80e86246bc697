//! The feature `analysis`, through its public API.

#[path = "../common/mod.rs"]
mod common;

mod api;
mod deadlocks;
mod dumps;
mod examples;
mod graphs;
mod hangs;
mod memory;
mod pictures;
mod profile;
mod properties;
mod races;
mod random;
mod schedules;
mod stalls;

use serrano::analysis::{Graph, Recorder};
use serrano::{Cx, Runtime};

#[track_caller]
fn graph_on<'env, F>(runtime: &Runtime, root: impl FnOnce(Cx<'env>) -> F) -> Graph
where
    F: Future<Output: Send + 'env> + Send + 'env,
{
    Recorder::new().runtime(runtime).record(root).1
}
