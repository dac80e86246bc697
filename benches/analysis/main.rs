//! What analysis costs, and how well it predicts: `cargo bench --features analysis --bench analysis`.

#[path = "../common/mod.rs"]
mod common;
mod prediction;
mod profile;
mod races;
mod size;
mod totals;

fn main() {
    let settings = common::settings::Settings::from_env();
    profile::measure(&settings);
    totals::measure(&settings);
    races::measure(&settings);
    size::measure(&settings);
    prediction::measure(&settings);
}
