//! How time and memory grow with the number of ranks in one process, when each has the same work.

use crate::common::settings::Settings;
use crate::common::{median, time};
use serrano::dist::Cluster;
use std::process::Command;

const EPOCHS: u64 = 5;
const MESSAGES: u64 = 1000;
/// Tells a process that this program has started how many ranks to measure.
const RANKS: &str = "BENCH_SCALE_RANKS";

/// Each size gets processes of its own, so that none finds memory that another has left.
pub fn run(settings: &Settings) {
    if !settings.wants_row("scale") {
        return;
    }
    println!(
        "\n{:36} {:>12} {:>12} {:>12} {:>12}",
        "scale, ranks in one process", "ms", "growth", "MiB", "growth"
    );
    let mut before = None::<[f64; 2]>;
    for ranks in [10, 100, 1000] {
        let samples: Vec<_> = (0..settings.repetitions.unwrap_or(3)).map(|_| sample(ranks)).collect();
        let now =
            [0, 1].map(|which| median(&mut samples.iter().map(|sample| sample[which]).collect::<Vec<_>>()));
        let growth = |which: usize| {
            before.map_or(String::new(), |before| format!("{:.1}", now[which] / before[which]))
        };
        println!("  {ranks:<34} {:12.1} {:>12} {:12.1} {:>12}", now[0], growth(0), now[1], growth(1));
        before = Some(now);
    }
}

fn sample(ranks: usize) -> [f64; 2] {
    let program = std::env::current_exe().expect("the benchmark has a path");
    let output = Command::new(program).env(RANKS, ranks.to_string()).output().expect("the benchmark starts");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).expect("two numbers")
}

/// If this process is one of those, runs a whole job and prints its milliseconds and mebibytes.
pub fn measure_if_asked() -> Option<()> {
    let ranks: usize = std::env::var(RANKS).ok()?.parse().ok()?;
    let at_start = peak_mebibytes();
    let (nanoseconds, handled) = time(|| {
        Cluster::new().ranks(ranks).workers(1).run(async |rank| {
            let hello = rank.plain_handler::<u64>("hello");
            rank.on(hello, |_, _| {});
            let neighbour = |n: u64| ((rank.id() + 1 + n as usize % 4) % ranks, n);
            for _ in 0..EPOCHS {
                rank.epoch(async |epoch| {
                    epoch.send_all(hello, (0..MESSAGES).map(neighbour)).await;
                    Ok(())
                })
                .await?;
            }
            Ok(rank.stats().handled)
        })
    });
    assert_eq!(handled, Ok(vec![EPOCHS * MESSAGES; ranks]));
    println!("{:?}", [nanoseconds / 1e6, peak_mebibytes() - at_start]);
    Some(())
}

/// Zero where the system does not say.
fn peak_mebibytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse().ok());
    kibibytes.unwrap_or(0.0) / 1024.0
}
