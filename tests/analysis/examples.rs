//! The examples `schedule`, `find_race` and `indexer`.

use crate::common::*;

#[test]
fn schedule_prints_the_table_and_ends_with_the_time() {
    let table = |first, second, time| {
        format!(
            "work 24, span 12, parallelism 2.00\nprocessor 1: {first}\nprocessor 2: {second}\ntime: {time}\n"
        )
    };
    run_example("schedule q1 --policy help-first --processors 2").assert_prints(&table(
        "A@0 C@1 E@2 F@3",
        "B@1 D@2",
        13,
    ));
    run_example("schedule q2 --policy work-first").assert_prints(&table("A@0 C@1 E@2 B@3 D@4", "F@1", 14));
    assert!(run_example("schedule --processors 1000000000000").stdout.ends_with("\ntime: 12\n"));
}

#[test]
fn schedule_refuses_bad_arguments() {
    run_example("schedule q3").assert_fails(2, "use q1 or q2");
    run_example("schedule --processors 0").assert_fails(2, "--processors");
    run_example("schedule --policy random").assert_fails(2, "unknown policy");
}

#[test]
fn find_race_reports_the_bug_even_in_a_run_that_gets_the_right_answer() {
    let lucky = run_example("find_race --workers 1 --policy work-first").stdout;
    assert!(
        lucky.starts_with("this run's answer is right\nrace on element 0") && lucky.ends_with("races: 3\n"),
        "{lucky}"
    );
    let unlucky = run_example("find_race --workers 1 --policy help-first").stdout;
    assert_eq!(unlucky, lucky.replace("is right", "is wrong"));
    run_example("find_race fixed").assert_prints("this run's answer is right\nraces: 0\n");
    run_example("find_race --report no-such-folder/report.html")
        .assert_fails(1, "cannot write no-such-folder");
}

#[test]
fn indexer_gives_every_word_an_entry() {
    let printed = run_example("indexer --documents 4").stdout;
    assert!(printed.ends_with(" words, 2000 entries\n"), "{printed}");
}
