//! The examples, against answers that a separate program worked out from their definitions.

use crate::common::run_example;
use serrano::Policy;

/// Checks what `line` prints on one worker and on three, under each policy.
fn assert_prints_everywhere(line: &str, expected: &str) {
    for policy in Policy::ALL {
        for workers in [1, 3] {
            run_example(&format!("{line} --workers {workers} --policy {policy}")).assert_prints(expected);
        }
    }
}

#[test]
fn stencil_spreads_the_same_heat_however_the_rod_is_cut() {
    let heat = "heat with barrier: 4894.805\nheat with neighbours: 4894.805\n";
    assert_prints_everywhere("stencil 100 --steps 30 --strips 7", heat);
    for strips in [1, 1000] {
        run_example(&format!("stencil 100 --steps 30 --strips {strips}")).assert_prints(heat);
    }
}

#[test]
fn pipeline_keeps_its_items_in_order_with_any_bound() {
    for bound in [1, 16] {
        assert_prints_everywhere(
            &format!("pipeline 300 --stages 3 --bound {bound}"),
            "checksum: 16789635131390078955\n",
        );
    }
    run_example("pipeline 3 --stages 0").assert_prints("checksum: 33\n");
}

#[test]
fn bank_loses_no_money() {
    assert_prints_everywhere("bank 10001 --accounts 5", "total: 5000\naudits: 2\n");
    run_example("bank 10 --accounts 1").assert_prints("total: 1000\naudits: 1\n");
}

#[test]
fn sieve_finds_the_primes() {
    assert_prints_everywhere("sieve 5000 --batch 20", "primes: 669\nlargest: 4999\n");
    run_example("sieve 2").assert_prints("primes: 0\n");
}

#[test]
fn a_count_of_zero_is_explained() {
    for line in
        ["stencil 0", "stencil --strips 0", "pipeline --bound 0", "bank --accounts 0", "sieve --batch 0"]
    {
        run_example(line).assert_fails(2, "cannot be \"0\"");
    }
}
