//! Nothing but a whole search without a panic is a pass.

use crate::finds;
use serrano::{future, spawn, yield_now};
use std::process::Command;

#[test]
fn a_panic_fails_the_model_even_if_a_handle_takes_it() {
    finds("no route", || async { _ = future(async { panic!("no route") }).result().await });
}

#[test]
fn the_first_panic_is_reported_while_other_tasks_wait() {
    finds("no route", || async {
        let (promise, value) = serrano::promise::<()>();
        spawn(async move { *value.get().await });
        spawn(async move {
            let _unset = promise;
            panic!("no route")
        });
    });
}

#[test]
fn a_task_that_spins_for_ever_fails_the_model() {
    finds("maximum number of branches", || async {
        spawn(std::future::pending());
        loop {
            yield_now().await;
        }
    });
}

#[test]
fn a_model_inside_a_model_is_refused() {
    finds("put it in a test of its own", || async { serrano::model(|| async {}) });
}

/// Loom reads its limits from the environment, so this runs another test of this binary in a process of its own.
#[test]
fn a_search_that_is_cut_short_is_no_pass() {
    for (limit, value) in [("LOOM_MAX_PERMUTATIONS", "3"), ("LOOM_MAX_DURATION", "0")] {
        let ran = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "faults::atomic_updates_by_all_of_eight_tasks_pass"])
            .env(limit, value)
            .output()
            .unwrap();
        assert!(!ran.status.success());
        assert!(String::from_utf8_lossy(&ran.stdout).contains("the search was cut short"));
    }
}
