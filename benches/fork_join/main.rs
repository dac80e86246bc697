//! The scheduling policies and the ways of waiting, against one another. `common` lists the settings.

#[path = "../common/mod.rs"]
mod common;
mod iterative;
mod policies;
mod seq;
mod waiting;

use common::settings::Settings;
use serrano::Policy;

fn main() {
    let settings = Settings::from_env();
    for &workers in &settings.worker_counts {
        let mut pools: Vec<_> =
            Policy::ALL.iter().map(|&policy| common::serrano_pool(workers, policy)).collect();
        pools.sort_by_key(|pool| pool.policy() != Policy::Adaptive);
        iterative::report(&settings, &pools);
        policies::report(&settings, &pools);
        waiting::report(&settings, workers);
    }
    seq::report(&settings);
}
