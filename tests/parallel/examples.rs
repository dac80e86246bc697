//! The example `smith_waterman`.

use crate::common::run_example;
use serrano::Policy;

/// A-CACACTA against AGCACAC-A has seven matches and two gaps.
#[test]
fn smith_waterman_gives_the_known_score_with_any_tile_and_policy() {
    for policy in Policy::ALL {
        for (tile, tasks) in [(1, 64), (3, 9), (100, 1)] {
            let options = format!("--first ACACACTA --second AGCACACA --tile {tile} --policy {policy}");
            let run = run_example(&format!("smith_waterman {options} --workers 3"));
            run.assert_prints("score: 12\n");
            assert!(run.stderr.contains(&format!("tasks: {tasks} (")), "{run:?}");
        }
    }
}

#[test]
fn smith_waterman_agrees_with_serial_code_on_random_and_odd_sequences() {
    let whole = run_example("smith_waterman 500 --seed 3 --tile 500");
    run_example("smith_waterman 500 --seed 3 --tile 7 --workers 2").assert_prints(&whole.stdout);
    run_example("smith_waterman 0").assert_prints("score: 0\n");
    run_example("smith_waterman --first AAA --second CCCCC").assert_prints("score: 0\n");
    run_example("smith_waterman --first xxéèyy --second éè --tile 1").assert_prints("score: 4\n");
}

#[test]
fn smith_waterman_explains_a_wrong_command_line() {
    assert!(run_example("smith_waterman --help").stdout.starts_with("Usage: smith_waterman"));
    run_example("smith_waterman --tile 0").assert_fails(2, "--tile");
    run_example("smith_waterman long").assert_fails(2, "LENGTH");
    run_example(&format!("smith_waterman {}", usize::MAX)).assert_fails(1, "memory");
}
