//! The examples that need no input, against their known answers.

use crate::common::{Finished, example, run_example};
use serrano::Policy;

#[test]
fn uts_finds_the_published_sizes_of_t1_and_t3() {
    run_example("uts").assert_prints("nodes: 4130071\ndepth: 10\nleaves: 3305118\n");
    run_example("uts T3 --workers 2").assert_prints("nodes: 4112897\ndepth: 1572\nleaves: 3599034\n");
}

/// A separate program, written from the definition of the trees, gave these figures.
#[test]
fn uts_searches_a_tree_given_by_its_parameters() {
    run_example("uts geometric --b 4 --d 5 --seed 19").assert_prints("nodes: 3987\ndepth: 5\nleaves: 3232\n");
    run_example("uts geometric --b 4 --d 10 --shape linear --seed 34")
        .assert_prints("nodes: 5577\ndepth: 10\nleaves: 3111\n");
    run_example("uts binomial --b 50 --q 0.2 --m 4 --seed 7")
        .assert_prints("nodes: 307\ndepth: 10\nleaves: 242\n");
    run_example("uts geometric --b 0 --d 3").assert_prints("nodes: 1\ndepth: 0\nleaves: 1\n");
}

#[test]
fn nqueens_counts_the_same_solutions_with_any_cutoff_and_policy() {
    for (size, solutions) in [(0, 1), (1, 1), (3, 0), (4, 2), (10, 724)] {
        run_example(&format!("nqueens {size}")).assert_prints(&format!("solutions: {solutions}\n"));
    }
    for policy in Policy::ALL {
        for (cutoff, tasks) in [(0, 0), (2, 8 + 42), (8, 2056)] {
            let run = run_example(&format!("nqueens 8 --cutoff {cutoff} --workers=3 --policy {policy}"));
            run.assert_prints("solutions: 92\n");
            assert!(run.stderr.contains(&format!("workers: 3 ({policy})\ntasks: {tasks} (")), "{run:?}");
        }
    }
}

#[test]
fn quicksort_sorts() {
    for count in [0, 1, 100_000] {
        run_example(&format!("quicksort {count} --seed 3")).assert_prints(&format!("sorted: {count}\n"));
    }
}

#[test]
fn a_million_tasks_wait_on_one_worker() {
    let run = run_example("million_waiters");
    run.assert_prints("waiting: 1000000\nreleased: 1000000\n");
    assert!(run.stderr.contains("workers: 1 "), "{run:?}");
}

#[test]
fn array_sum_makes_tasks_only_above_its_cutoff() {
    for (cutoff, tasks) in [(1_000_000, 1), (50_000, 1 + 6)] {
        let run = run_example(&format!("array_sum 100000 --cutoff {cutoff}"));
        run.assert_prints("two-way: 5000050000\nrecursive: 5000050000\n");
        assert!(run.stderr.contains(&format!("tasks: {tasks} (")), "{run:?}");
    }
    run_example("array_sum 0").assert_prints("two-way: 0\nrecursive: 0\n");
}

#[test]
fn threads_needed_completes_on_one_worker_or_three_blocking_threads_but_not_two() {
    for (options, threads) in [("", 1), ("--blocking 3", 3)] {
        let run = run_example(&format!("threads_needed {options}"));
        assert!(run.code == Some(0) && run.stdout.ends_with(&format!("threads: {threads}\n")), "{run:?}");
        assert!((1..=8).all(|number| run.stdout.contains(&format!(" S{number}"))), "{run:?}");
    }
    run_example("threads_needed --blocking 2").assert_fails(1, "max threads");
}

#[test]
fn every_example_has_help_and_refuses_a_wrong_command_line() {
    for name in ["array_sum", "million_waiters", "nqueens", "quicksort", "threads_needed", "uts", "wordfreq"]
    {
        let help = run_example(&format!("{name} --help"));
        assert!(help.code == Some(0) && help.stdout.starts_with(&format!("Usage: {name}")), "{help:?}");
        for (mistake, reason) in [
            ("--workers 0", "--workers"),
            ("--workers many", "many"),
            ("--workers", "--workers"),
            ("--policy eager", "work-sharing"),
            ("--frobnicate", "--frobnicate"),
            ("1 2", "unexpected argument"),
        ] {
            run_example(&format!("{name} {mistake}")).assert_fails(2, reason);
        }
    }
}

#[test]
fn impossible_parameters_are_explained() {
    for (line, reason) in [
        ("nqueens 33", "at most 32"),
        ("threads_needed --blocking 0", "--blocking"),
        ("uts T2", "T1, T3"),
        ("uts --b 4", "say which"),
        ("uts binomial --b 4", "--q"),
        ("uts binomial --b 4 --q 1.5 --m 2", "--q"),
        ("uts geometric --b NaN --d 2", "--b"),
        ("uts geometric --b 2 --d 2 --shape round", "linear"),
        ("wordfreq --top -1", "--top"),
    ] {
        run_example(line).assert_fails(2, reason);
    }
    run_example(&format!("quicksort {}", usize::MAX)).assert_fails(1, "memory");
    Finished::of(example("nqueens").env("SERRANO_WORKERS", "0")).assert_fails(1, "SERRANO_WORKERS");
}
