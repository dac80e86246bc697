//! For tests of what a whole process shares: its environment, its threads, its memory and its limits.

use super::watched;
use std::process::Command;

const CASE: &str = "SERRANO_TEST_CASE";

/// Runs `body` in a child process that runs only the calling test, with `variables` as its only settings of
/// ours. A test may call this several times, with different variables.
pub fn in_own_process(variables: &[(&str, &str)], body: impl FnOnce()) {
    let case = format!("{variables:?}");
    let proof = format!("passed with {case}");
    match std::env::var(CASE) {
        _ if cfg!(miri) => {}
        // The harness has made a process for the test, but keeps its name to itself.
        _ if cfg!(panic = "abort") && variables.is_empty() => watched(&case, body),
        _ if cfg!(panic = "abort") => {}
        Ok(chosen) if chosen == case => {
            watched(&case, body);
            println!("{proof}");
        }
        Ok(_) => {}
        Err(_) => {
            let output = child_for(variables).output().unwrap();
            let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success() && text.contains(&proof), "{case}: {}\n{text}", output.status);
        }
    }
}

/// The command for the process in which [`in_own_process`] runs its body, for a test that must watch it from outside.
pub fn child_for(variables: &[(&str, &str)]) -> Command {
    let test = std::thread::current().name().expect("called on the test's thread").to_owned();
    let mut child = this_program();
    child.args([&test, "--exact", "--nocapture", "--include-ignored"]).env(CASE, format!("{variables:?}"));
    child.env_remove("SERRANO_WORKERS").env_remove("SERRANO_POLICY").envs(variables.iter().copied());
    child
}

/// Whether this process was started by [`child_for`].
pub fn is_child() -> bool {
    std::env::var_os(CASE).is_some()
}

/// A command for the running test binary, behind the emulator that `SERRANO_TEST_EMULATOR` names, if any.
fn this_program() -> Command {
    let program = std::env::current_exe().unwrap();
    let Some(emulator) = std::env::var_os("SERRANO_TEST_EMULATOR") else { return Command::new(program) };
    let mut command = Command::new(emulator);
    command.arg(program);
    command
}

/// How many threads Linux says that this process has.
pub fn os_threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}
