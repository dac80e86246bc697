//! Runs the programs in `examples/`.

use super::watched;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Mutex;

/// What a program did.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn of(command: &mut Command) -> Self {
        let output = watched(&format!("{command:?}"), || command.output().unwrap());
        let text = |bytes| String::from_utf8(bytes).expect("the output is text");
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn assert_prints(&self, expected: &str) {
        assert_eq!((self.code, self.stdout.as_str()), (Some(0), expected), "{}", self.stderr);
    }

    /// Checks the exit status, and that standard error gives `reason` in a message rather than in a panic.
    #[track_caller]
    pub fn assert_fails(&self, code: i32, reason: &str) {
        let is_explained = self.stderr.contains(reason) && !self.stderr.contains("panicked");
        assert!(self.code == Some(code) && is_explained, "expected {code} and {reason:?}: {self:?}");
    }
}

/// Runs a command line such as `"nqueens 8 --workers 2"`.
pub fn run_example(line: &str) -> Finished {
    let mut words = line.split_whitespace();
    Finished::of(example(words.next().unwrap()).args(words))
}

/// A command for the example `name`, as built from the present sources in this test's profile.
pub fn example(name: &str) -> Command {
    static BUILDING: Mutex<()> = Mutex::new(());
    let test = std::env::current_exe().unwrap();
    let profile = test.ancestors().nth(2).unwrap();
    let program = profile.join("examples").join(name).with_extension(std::env::consts::EXE_EXTENSION);

    // A plain `cargo test` has built it already, but `cargo test --test NAME` has not.
    let _building = BUILDING.lock().unwrap();
    if is_fresh(&program) != Some(true) {
        let profile = profile.file_name().unwrap();
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args([
            "build",
            "--quiet",
            "--example",
            name,
            "--profile",
        ]);
        cargo.arg(if profile == "debug" { "dev".as_ref() } else { profile });
        cargo.args(cfg!(feature = "analysis").then_some("--features=analysis"));
        cargo.args(cfg!(feature = "dist").then_some("--features=dist"));
        assert!(cargo.status().unwrap().success(), "cannot build the example {name}");
    }
    let mut command = Command::new(program);
    command.env_remove("SERRANO_WORKERS").env_remove("SERRANO_POLICY").stdin(Stdio::null());
    command
}

/// Whether `program` is newer than each source in the list that cargo wrote beside it.
fn is_fresh(program: &Path) -> Option<bool> {
    let modified = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    let built = modified(program)?;
    let rule = std::fs::read_to_string(program.with_extension("d")).ok()?;
    let mut sources = rule.split_once(": ")?.1.split_whitespace();
    Some(sources.all(|source| modified(source.as_ref()).is_some_and(|edited| edited <= built)))
}
