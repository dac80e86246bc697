//! Times two builds in turn. Each serves one workload from a process of its own, which idles during the other's turn.

use crate::workloads::{self, Workload};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Instant;

fn all() -> impl Iterator<Item = &'static Workload> {
    #[cfg(feature = "crates")]
    return workloads::ALL.iter().chain(crate::crates::ALL);
    #[cfg(not(feature = "crates"))]
    workloads::ALL.iter()
}

/// Runs the workload once for each line of input, and prints its seconds and its answer.
pub fn serve(name: &str) {
    let mut run = all().find(|(known, _)| *known == name).expect("a workload of that name").1();
    for _ in std::io::stdin().lines() {
        let start = Instant::now();
        let answer = run();
        println!("{} {answer}", start.elapsed().as_secs_f64());
    }
}

struct Server(Child, BufReader<ChildStdout>);

impl Server {
    fn start(program: &Path, workload: &str, workers: usize) -> Server {
        let mut child = Command::new(program)
            .args(["serve", workload])
            .env("RAYON_NUM_THREADS", workers.to_string())
            .env_remove("SERRANO_WORKERS")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("could not start {}: {error}", program.display()));
        let output = BufReader::new(child.stdout.take().unwrap());
        Server(child, output)
    }

    fn run(&mut self) -> (f64, u64) {
        writeln!(self.0.stdin.as_mut().unwrap()).unwrap();
        let mut line = String::new();
        self.1.read_line(&mut line).unwrap();
        let (seconds, answer) = line.trim().split_once(' ').expect("the workload to end normally");
        (seconds.parse().unwrap(), answer.parse().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // This closes its input first.
        _ = self.0.wait();
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median ratio of paired turns, with this build's median time.
fn cell(peer: &Path, workload: &str, workers: usize, turns: usize) -> String {
    let own = std::env::current_exe().unwrap();
    let mut servers = [&own, peer].map(|program| Server::start(program, workload, workers));
    let pair = |turn: usize| {
        let mut results = [(0.0, 0); 2];
        for side in [turn % 2, 1 - turn % 2] {
            results[side] = servers[side].run();
        }
        assert_eq!(results[0].1, results[1].1, "the two builds disagree on {workload}");
        (results[0].0 / results[1].0, results[0].0)
    };
    // The first turn starts the pools.
    let (ratios, times) = (0..=turns).map(pair).skip(1).unzip();
    format!("{:.2} ({:.1} ms)", median(ratios), median(times) * 1e3)
}

pub fn report(peer: &str, word: &str) {
    let turns = std::env::var("BENCH_REPS").map_or(21, |text| text.parse().expect("a number in BENCH_REPS"));
    println!("| Workload | 1 worker | 2 workers |\n|---|---|---|");
    for (name, _) in all().filter(|(name, _)| name.contains(word)) {
        let [one, two] = [1, 2].map(|workers| cell(Path::new(peer), name, workers, turns));
        println!("| {name} | {one} | {two} |");
    }
}
