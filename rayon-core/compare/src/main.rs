//! A program that knows only rayon. `.ci/rayon` builds it on each rayon-core, and compares the two.

#[cfg(feature = "crates")]
mod crates;
mod hazards;
mod speed;
mod traits;
mod workloads;

use std::process::ExitCode;

const USAGE: &str = "usage: compare hazard NAME         run into one of the original's faults
       compare traits              list the auto traits of each type
       compare answers             print the answer of each workload of the real crates
       compare speed PEER [WORD]   time this build against PEER, on the workloads that have WORD in their name";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["hazard", "mutex"] => hazards::mutex(),
        ["hazard", "once-cell"] => hazards::once_cell(),
        ["hazard", "ref-cell"] => hazards::ref_cell(),
        ["hazard", "stack"] => hazards::stack(),
        ["traits"] => traits::list(),
        #[cfg(feature = "crates")]
        ["answers"] => crates::ALL.iter().for_each(|(name, make)| println!("{name}: {:x}", make()())),
        ["speed", peer] => speed::report(peer, ""),
        ["speed", peer, word] => speed::report(peer, word),
        ["serve", name] => speed::serve(name),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}
