//! Messages and global arrays against hand-written MPI, on two ranks that this program launches itself.
//!
//! `cargo bench --bench messages --features mpi -- FILTER...`, with the filters and variables of the other
//! benchmarks. `MPIRUN` replaces the launcher and its options. Times are those of the slower rank, for each of its
//! operations.

mod arrays;
#[path = "../common/mod.rs"]
mod common;
#[path = "../../examples/cluster/graph.rs"]
#[allow(dead_code, reason = "the examples use the rest")]
mod graph;
mod histogram;
mod job;
mod latency;
#[path = "../../examples/cluster/numbering.rs"]
#[allow(dead_code, reason = "the examples use it")]
mod numbering;
#[path = "../../examples/cluster/reader/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the examples use the rest")]
mod reader;
mod scale;
#[path = "../../examples/bfs/search.rs"]
mod search;
mod searches;

/// Where the examples' search expects to find its graph.
mod cluster {
    pub(crate) use crate::graph;
}

use common::settings::Settings;
use job::Job;
use serrano::dist::Cluster;
use serrano::dist::transport::mpi;
use std::process::{Command, ExitCode, Stdio};

fn main() -> ExitCode {
    let settings = Settings::from_env();
    if scale::measure_if_asked().is_some() {
        return ExitCode::SUCCESS;
    }
    if !Cluster::is_launched() {
        let launched = launch();
        searches::buffers_under_routing(&settings);
        scale::run(&settings);
        return launched;
    }
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Serialized).expect("MPI starts");
    let job = Job { world: universe.world(), settings };
    histogram::run(&job);
    arrays::run(&job);
    latency::run(&job);
    searches::run(&job);
    ExitCode::SUCCESS
}

fn launch() -> ExitCode {
    let launcher = std::env::var("MPIRUN").unwrap_or_else(|_| "mpirun --bind-to core".into());
    // `mpirun` listens on every interface, so it gets a network of its own where the system allows that.
    let isolated = |script: &str| {
        let mut command = Command::new("unshare");
        command.args([
            "--map-root-user",
            "--net",
            "sh",
            "-c",
            &format!("ip link set lo up && {script}"),
            "sh",
        ]);
        command.env("OMPI_ALLOW_RUN_AS_ROOT", "1").env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
        command
    };
    let script = format!("exec {launcher} -n 2 \"$@\"");
    let mut command = if isolated("true").stderr(Stdio::null()).status().is_ok_and(|status| status.success())
    {
        isolated(&script)
    } else {
        let mut command = Command::new("sh");
        command.args(["-c", &script, "sh"]);
        command
    };
    command.arg(std::env::current_exe().expect("the benchmark has a path")).args(std::env::args_os().skip(1));
    match command.status() {
        Ok(status) if status.success() => ExitCode::SUCCESS,
        failure => {
            eprintln!("`{launcher}` failed: {failure:?}");
            ExitCode::FAILURE
        }
    }
}
