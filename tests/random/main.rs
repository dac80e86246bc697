//! Seeded random programs that mix every construct, checked against a serial interpreter.
//!
//! `.ci/soak` runs them for `SERRANO_SOAK_SECONDS`. `SERRANO_TEST_SEED` replays one seed, which fixes the program,
//! the pool and the ending, but not the schedule.

#![forbid(unsafe_code)]

#[path = "../common/mod.rs"]
mod common;

mod generate;
mod leaves;
mod parallel;
mod program;
mod serial;
mod trial;
mod world;

use common::{each_seed, sized};
use serrano::Policy;
use std::time::{Duration, Instant, SystemTime};
use trial::{Ending, Trial};

#[test]
fn random_programs_agree_with_the_serial_interpreter_under_every_policy() {
    each_seed(sized(300, 1), |rng| {
        let trial = Trial::new(rng.get_seed(), 4);
        Policy::ALL.iter().for_each(|&policy| trial.with(policy, Ending::Run).check());
    });
}

#[test]
fn random_programs_leave_nothing_behind_however_they_end() {
    each_seed(sized(600, 2), |rng| Trial::new(rng.get_seed(), 16).check());
}

/// A generator that left a construct out, or made most programs fail, would let the tests above pass unearned.
#[test]
#[cfg_attr(miri, ignore = "too long")]
#[cfg(panic = "unwind")]
fn the_generator_uses_every_construct_and_most_of_what_it_makes_has_an_exact_answer() {
    use program::{Node, Panics};
    use std::collections::HashSet;

    let programs: Vec<_> =
        (0..300).map(|seed| generate::program(&mut fastrand::Rng::with_seed(seed))).collect();
    let mut constructs = HashSet::new();
    let mut unvisited: Vec<&Node> = programs.iter().map(|program| &program.root).collect();
    while let Some(node) = unvisited.pop() {
        constructs.insert(node.construct);
        unvisited.extend(&node.children);
    }
    assert_eq!(constructs.len(), program::CONSTRUCTS.len());

    let count = |panics| programs.iter().filter(|program| serial::panics(&program.root) == panics).count();
    assert!(count(Panics::Never) > 200 && count(Panics::Maybe) > 0 && count(Panics::Surely) > 0);
    let runs: Vec<_> = programs.iter().flat_map(serial::runs).collect();
    let exact = runs.iter().filter(|range| range.start() == range.end()).count();
    assert!(exact > runs.len() / 3 && runs.len() > 3000, "{exact} of {}", runs.len());
}

#[test]
#[ignore = "runs for SERRANO_SOAK_SECONDS"]
fn soak() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a whole number"));
    let end = Instant::now() + Duration::from_secs(number("SERRANO_SOAK_SECONDS").unwrap_or(60));
    let chosen = number("SERRANO_TEST_SEED");
    let first = chosen.unwrap_or(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64);
    // A crash cannot print its own seed.
    println!("first seed: {first}");
    let mut trials = 0;
    while trials == 0 || Instant::now() < end {
        Trial::new(chosen.unwrap_or(first + trials), 16).check();
        trials += 1;
    }
    println!("{trials} random programs passed");
}
