//! serrano against rayon, tokio, chili, async-executor and serial code. `common` lists the settings.

#[path = "../common/mod.rs"]
mod common;
mod coordination;
mod dataflow;
mod footprint;
mod held;
mod joins;
mod loops;
mod pools;
mod responsiveness;
mod scopes;

use common::settings::Settings;
use pools::Pools;

fn main() {
    let settings = Settings::from_env();
    if footprint::serve_probe() {
        return;
    }
    for &workers in &settings.worker_counts {
        // First, while no other pool has threads in the process.
        responsiveness::report(&settings, workers);
        let pools = Pools::new(&settings, workers);
        joins::report(&pools);
        held::report(&pools);
        scopes::report(&pools);
        coordination::report(&pools);
        loops::report(&pools);
        dataflow::report(&pools);
    }
    responsiveness::trickle(&settings);
    held::sleeping_leaves(&settings);
    footprint::report(&settings);
}
