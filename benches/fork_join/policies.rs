//! Whether the adaptive policy keeps up with the better fixed one, on a tree of forks and on a loop of them.

use crate::common::row::{Medians, Row, target};
use crate::common::settings::Settings;
use crate::common::trees::{self, TREE, TREE_LEAVES, TREE_TASKS};
use crate::common::{hits, rayon_pool, verdict};
use crate::iterative::with_forks;
use serrano::Runtime;

const FLAT_TASKS: u64 = 1_000_000;

/// The first of `pools` is the adaptive one.
pub fn report(settings: &Settings, pools: &[Runtime]) {
    let workers = pools[0].workers();
    let rayon = rayon_pool(workers);
    let compare = |name, hits, tasks, ours: fn(&Runtime), theirs: fn()| {
        let mut row = Row::new(settings, name, workers, hits).per(tasks, "task");
        for pool in pools {
            row = row.contender(pool.policy(), move || hits::count(|| ours(pool)));
        }
        let medians = row
            .contender("rayon", || hits::count(|| rayon.install(theirs)))
            .report(&[target("rayon", [1.0; 2])]);
        print_ratio(&medians, "adaptive", &["help-first", "work-first", "work-sharing"], 1.15);
        medians
    };

    let ours = |pool: &Runtime| pool.run(|_| trees::tree_of_forks(TREE));
    let tree = compare("fork-tree", TREE_LEAVES, TREE_TASKS, ours, || trees::tree_rayon(TREE));
    print_ratio(&tree, "work-first", &["rayon"], 1.5);

    let ours = |pool: &Runtime| pool.run(|_| with_forks(1, FLAT_TASKS));
    compare("fork-flat", FLAT_TASKS, FLAT_TASKS, ours, || trees::flat_rayon(FLAT_TASKS));
}

/// Prints the time of `subject` over that of the fastest of `peers`.
fn print_ratio(medians: &Medians, subject: &str, peers: &[&str], limit: f64) {
    let times = peers.iter().filter_map(|peer| Some((medians.of(peer)?, peer)));
    if let (Some(ours), Some((theirs, peer))) =
        (medians.of(subject), times.min_by(|a, b| a.0.total_cmp(&b.0)))
    {
        let ratio = ours / theirs;
        println!(
            "  {:47}   {ratio:6.3}   target {}",
            format!("{subject} over {peer}"),
            verdict(ratio, limit)
        );
    }
}
