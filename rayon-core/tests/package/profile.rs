//! `SERRANO_PROFILE` on a program that names nothing but rayon.

use crate::passes_in_own_process;
use rayon::prelude::*;
use std::time::Duration;

/// Work that takes as long however busy the machine is.
fn toil(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}

fn load() {
    (0..100).into_par_iter().for_each(|_| toil(1));
}

fn store() {
    (0..100).into_par_iter().for_each(|_| toil(1));
}

const HALVES: u32 = line!() + 3;
fn halves(count: u32) {
    if count > 1 {
        rayon::join(|| halves(count / 2), || halves(count / 2));
    }
}

#[test]
fn a_report_names_the_programs_own_functions_and_lines() {
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/rayon-profile.html");
    passes_in_own_process(&[("SERRANO_PROFILE", path)], || {
        load();
        toil(500);
        store();
        halves(8192);
    });
    let page = std::fs::read_to_string(path).unwrap();
    std::fs::remove_file(path).unwrap();
    let findings: Vec<&str> = page.split("</ol>").next().unwrap().split("<strong>").skip(1).collect();
    let expected = [
        "A serial phase between the call in package::profile::load and the call in package::profile::store."
            .into(),
        format!("A grain that is too fine at {}:{HALVES} (package::profile::halves).", file!()),
    ];
    assert_eq!(findings.len(), 2, "{findings:?}");
    assert!(
        findings.iter().zip(expected).all(|(found, expected)| found.starts_with(&expected)),
        "{findings:?}"
    );
    assert_eq!(
        page.matches(".rs:").count(),
        page.matches("profile.rs:").count(),
        "a library's line is shown"
    );
}
