//! What the original's tests do not cover. `.ci/rayon` runs those.

mod context;
mod global;
mod pools;
mod profile;
mod spawns;

use rayon::{ThreadPool, ThreadPoolBuilder};
use std::process::{Command, Output};

fn pool(threads: usize) -> ThreadPool {
    ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
}

fn runtime(workers: usize) -> serrano::Runtime {
    serrano::Runtime::builder().workers(workers).thread_name("own").build().unwrap()
}

fn thread_name() -> String {
    std::thread::current().name().unwrap_or_default().to_owned()
}

/// Runs the calling test again in a process of its own, with these variables, and there calls `test`.
fn in_own_process(variables: &[(&str, &str)], test: impl FnOnce()) -> Output {
    if std::env::var_os("IN_OWN_PROCESS").is_some() {
        test();
        println!("reached the end");
        std::process::exit(0);
    }
    Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", &thread_name()])
        .env_remove("SERRANO_WORKERS")
        .env_remove("RAYON_NUM_THREADS")
        .env("IN_OWN_PROCESS", "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap()
}

#[track_caller]
fn passes_in_own_process(variables: &[(&str, &str)], test: impl FnOnce()) {
    let output = in_own_process(variables, test);
    let has_passed = String::from_utf8_lossy(&output.stdout).contains("reached the end");
    assert!(has_passed, "with {variables:?}: {}", String::from_utf8_lossy(&output.stderr));
}
