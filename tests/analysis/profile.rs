//! `SERRANO_PROFILE`, on a program that knows nothing of analysis.

use crate::common::*;
use serrano::{Runtime, finish, spawn, sync};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Enters the library in every way, and starts 14 tasks: 4 stand for the callers.
#[test]
#[ignore = "the other tests of this file run it in a process of its own"]
fn plain_program() {
    let three = || async { (0..3).for_each(|_| spawn(async {})) };
    serrano::run(|_| three());
    futures::executor::block_on(async { (finish(three()).await,) });
    let own = Runtime::builder().workers(1).build().unwrap();
    futures::executor::block_on(own.submit(serrano::join(async {}, async {}))).unwrap();
    assert_eq!(sync::join(|| 1, || 2), (1, 2));
}

fn profiled(path: &Path, limit: &str) -> Finished {
    let mut program = Command::new(std::env::current_exe().unwrap());
    program.args(["profile::plain_program", "--exact", "--ignored"]);
    Finished::of(program.env("SERRANO_PROFILE", path).env("SERRANO_PROFILE_LIMIT", limit))
}

fn fresh(name: &str) -> PathBuf {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    _ = std::fs::remove_file(&path);
    path
}

#[test]
fn every_job_of_the_process_goes_into_one_report_in_the_format_of_its_name() {
    for (name, expected) in [
        ("profile.html", r#"<dd id="tasks">14</dd>"#),
        ("profile.dot", "digraph computation"),
        ("profile.json", r#""traceEvents""#),
    ] {
        let (done, text) = (profiled(&fresh(name), ""), Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
        assert!(done.code == Some(0) && done.stderr.contains("wrote the profile"), "{done:?}");
        let text = std::fs::read_to_string(text).unwrap();
        assert!(text.contains(expected) && text.contains("profile.rs") && !text.contains("src/"), "{text}");
    }
}

#[test]
fn a_profile_that_cannot_be_written_says_why_and_does_not_fail_the_program() {
    let done = profiled(&fresh("no-such-folder/profile.html"), "");
    assert!(done.code == Some(0) && done.stderr.contains("could not write the profile"), "{done:?}");
    let path = fresh("too-large.html");
    let done = profiled(&path, "100");
    assert!(
        done.code == Some(0) && done.stderr.contains("SERRANO_PROFILE_LIMIT") && !path.exists(),
        "{done:?}"
    );
}

#[test]
fn a_limit_that_is_no_number_is_refused() {
    let done = profiled(&fresh("unused.html"), "plenty");
    assert!(done.code != Some(0) && done.stdout.contains("must be a whole number of bytes"), "{done:?}");
}
