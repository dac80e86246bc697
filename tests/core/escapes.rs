//! The compiler refuses each program in `src/compile_fail.rs` for the stated reason, and for no other.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

fn newest_library(directory: &Path) -> PathBuf {
    let files = directory.read_dir().unwrap().map(Result::unwrap);
    let libraries = files.filter(|file| {
        file.file_name()
            .to_str()
            .is_some_and(|name| name.starts_with("libserrano-") && name.ends_with(".rlib"))
    });
    libraries.max_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap().path()
}

/// The compiler's errors for a program with `body` as its `main`.
fn errors(body: &str) -> Vec<String> {
    let test = std::env::current_exe().unwrap();
    let dependencies = test.parent().unwrap();
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["-", "--edition=2024", "--emit=metadata", "--error-format=short", "-Awarnings"])
        .args(["--out-dir", env!("CARGO_TARGET_TMPDIR")])
        .arg(format!("--extern=serrano={}", newest_library(dependencies).display()))
        .arg(format!("-Ldependency={}", dependencies.display()))
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    write!(rustc.stdin.take().unwrap(), "fn main() {{ {body} }}").unwrap();
    let report = String::from_utf8(rustc.wait_with_output().unwrap().stderr).unwrap();
    report.lines().filter(|line| line.starts_with("<anon>")).map(str::to_owned).collect()
}

#[test]
#[cfg_attr(miri, ignore = "starts processes")]
fn each_escape_is_refused_for_its_reason() {
    let page = include_str!("../../src/compile_fail.rs").replace("//! ", "");
    let mut wrong = Vec::new();
    let mut cases = 0;
    for block in page.split("```").filter_map(|block| block.strip_prefix("compile_fail")) {
        let (attributes, body) = block.split_once('\n').unwrap();
        let without_code = || body.split_once("// error: ").expect("a code or a message").1;
        let reason = attributes.strip_prefix(',').unwrap_or_else(without_code).trim();
        let errors = errors(body);
        if errors.is_empty() || !errors.iter().all(|error| error.contains(reason)) {
            wrong.push(format!("{body}should give {reason}, but gives {errors:#?}\n"));
        }
        cases += 1;
    }
    assert!(cases > 0 && wrong.is_empty(), "{}", wrong.join("\n"));
}
