//! What to run, from the command line and the environment.

use std::num::NonZeroUsize;

pub struct Settings {
    pub worker_counts: Vec<usize>,
    /// An exact number of samples, if one was asked for.
    pub repetitions: Option<usize>,
    filters: Vec<String>,
    only: Option<Vec<String>>,
    skipped: Vec<String>,
}

impl Settings {
    /// Ends the process in a debug build, where `cargo test --all-targets` would time nothing of interest.
    pub fn from_env() -> Self {
        if cfg!(debug_assertions) {
            println!("This is a benchmark; run it with `cargo bench`.");
            std::process::exit(0);
        }
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let usual_counts = [1, 2].into_iter().chain((cores > 2).then_some(cores)).collect();
        Self {
            worker_counts: counts("BENCH_WORKERS").unwrap_or(usual_counts),
            repetitions: counts("BENCH_REPS").map(|counts| counts[0]),
            filters: std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect(),
            only: list("BENCH_ONLY"),
            skipped: list("BENCH_SKIP").unwrap_or_default(),
        }
    }

    pub fn wants_row(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    pub fn wants_contender(&self, name: &str) -> bool {
        let is_in = |names: &Vec<String>| names.iter().any(|listed| listed == name);
        self.only.as_ref().is_none_or(is_in) && !is_in(&self.skipped)
    }
}

fn list(variable: &str) -> Option<Vec<String>> {
    let text = std::env::var(variable).ok().filter(|text| !text.is_empty())?;
    Some(text.split(',').map(|item| item.trim().to_owned()).collect())
}

fn counts(variable: &str) -> Option<Vec<usize>> {
    let parse = |item: &String| match item.parse::<NonZeroUsize>() {
        Ok(count) => count.get(),
        Err(_) => panic!("{variable} must list whole numbers from 1 up, not {item:?}"),
    };
    list(variable).map(|items| items.iter().map(parse).collect())
}
