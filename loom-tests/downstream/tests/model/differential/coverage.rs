//! Every public call is named by some program of the table, or is listed here with the reason why it needs none.
//!
//! It reads the library's source, and relies on the layout that rustfmt gives it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Folders and files of `src` that a model cannot reach. Any new one is searched.
const LEFT_OUT: &[&str] = &[
    // They watch or connect real pools, and have threads of their own.
    "analysis",
    "dist",
    "rayon_support.rs",
    // The explorers themselves, and the types that exist under only one of them.
    "model",
    "modelled",
    "testing",
];

const NEED_NONE: &[(&str, &[&str])] = &[
    (
        "a model fails at any panic, so it never has one to look at",
        &["Panic::message", "Panic::into_payload"],
    ),
    (
        "they choose among the schedules or set threads up, and an explorer tries every schedule and has no threads",
        &[
            "Builder::pin_workers",
            "Builder::policy",
            "Builder::stack_size",
            "Builder::thread_name",
            "Builder::tokio",
            "Builder::waiting",
            "Builder::wrap_workers",
            "Runtime::policy",
            "WorkerThread::index",
            "WorkerThread::run",
        ],
    ),
    (
        "they count what the scheduler did, which an explorer replaces",
        &["Runtime::stats", "RuntimeHandle::stats"],
    ),
    ("it only tells the search for deadlocks who owes a signal", &["Phaser::claim"]),
    ("a real process can make it only once; `tests/seeded.rs` has it", &["Builder::build_global"]),
    ("it exists only in the models of the core", &["RuntimeHandle::rescue_forks"]),
];

/// These are `pub` only for the sake of a bound, a macro or the rayon package, and are in no page of the reference.
const UNLISTED: &str = "Axes Divisible Feed Inherited Integer Launch Reversible Room ScopeWith Sealed Sink Slice Split \
                        SplitBack Stage TryLaunch Wait __Staged";

/// A user implements these, and the library calls them.
const CALLED_BACK: &[&str] = &["Actor", "Source"];

fn files_under(path: &Path, files: &mut Vec<PathBuf>) {
    match fs::read_dir(path) {
        Ok(entries) => entries.for_each(|entry| files_under(&entry.unwrap().path(), files)),
        Err(_) => files.extend(path.extension().is_some_and(|it| it == "rs").then(|| path.to_owned())),
    }
}

fn is_in_a_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn first_name(text: &str) -> &str {
    text.trim_start().split(|letter| !is_in_a_name(letter)).next().unwrap_or_default()
}

/// What follows the generic parameters of an `impl`.
fn after_generics(text: &str) -> &str {
    let mut depth = 0;
    let end = text.replace("->", "  ").find(|letter| {
        depth += i32::from(letter == '<') - i32::from(letter == '>');
        depth == 0
    });
    text[end.unwrap_or(0)..].trim_start_matches('>')
}

/// Each call of one file that is not hidden, as `Type::method`, or as `function` after `prefix`.
fn calls_in(source: &str, prefix: &str) -> Vec<String> {
    let (mut calls, mut owner, mut is_trait, mut is_hidden) = (Vec::new(), "", false, false);
    for line in source.lines() {
        let item = line.trim_start();
        if let Some(header) = line.strip_prefix("impl") {
            (owner, is_trait) = (first_name(after_generics(header)), false);
        } else if let Some(header) = item.strip_prefix("pub trait ") {
            (owner, is_trait) = (first_name(header), true);
        } else if line == "}" {
            is_trait = false;
        }
        let (qualifiers, name) = item.split_once("fn ").unwrap_or(("no function", ""));
        let is_public = match qualifiers {
            "pub " | "pub async " | "pub const " | "pub unsafe " => true,
            "" | "async " => is_trait,
            _ => false,
        };
        if is_public && !is_hidden {
            let path = if item == line { prefix.to_owned() } else { format!("{owner}::") };
            calls.push(path + first_name(name));
        }
        is_hidden = item == "#[doc(hidden)]" || is_hidden && item.starts_with(['#', '/']);
    }
    calls
}

/// The public calls. A method of `Cx` is left out if a function of its name is that method on `Cx::EVERYWHERE`.
fn public_calls() -> BTreeSet<String> {
    let (root, mut files) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../src"), Vec::new());
    files_under(&root, &mut files);
    let mut calls = BTreeSet::new();
    for file in files {
        let path = file.strip_prefix(&root).unwrap();
        if !LEFT_OUT.iter().any(|left_out| path.starts_with(left_out)) {
            let modules = [("par", "par::"), ("sync", "sync::"), ("loops/space", "space::")];
            let prefix = modules.iter().find(|(folder, _)| path.starts_with(folder)).map_or("", |it| it.1);
            let source = fs::read_to_string(&file).unwrap();
            let has_twin = |name: &str| source.contains(&format!("Cx::EVERYWHERE.{name}("));
            let found = calls_in(&source, prefix).into_iter();
            calls.extend(found.filter(|call| !call.strip_prefix("Cx::").is_some_and(has_twin)));
        }
    }
    calls
}

/// The code of the table, without its comments.
fn programs() -> String {
    let mut files = Vec::new();
    files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/model/differential"), &mut files);
    files.retain(|file| !file.ends_with("coverage.rs"));
    let text: String = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    text.lines().flat_map(|line| [line.split("//").next().unwrap_or_default(), "\n"]).collect()
}

fn is_made_in(programs: &str, call: &str) -> bool {
    if let Some((_, method)) = call.split_once("::").filter(|(owner, _)| CALLED_BACK.contains(owner)) {
        return programs.contains(&format!("fn {method}("));
    }
    programs.match_indices(call).any(|(at, _)| {
        let (before, after) = (&programs[..at], &programs[at + call.len()..]);
        // A type may come after its module, but `join` must not be found in `par::join`.
        let is_qualified = before.ends_with(':') && !call.starts_with(char::is_uppercase);
        let is_whole = !before.ends_with(|it| is_in_a_name(it) || it == '.') && !is_qualified;
        is_whole && !before.ends_with("fn ") && (after.starts_with('(') || after.starts_with("::<"))
    })
}

#[test]
fn each_public_call_has_a_program() {
    let (mut calls, programs) = (public_calls(), programs());
    for owner in UNLISTED.split_whitespace() {
        let before = calls.len();
        calls.retain(|call| !call.starts_with(&format!("{owner}::")));
        assert!(calls.len() < before, "`{owner}` has no calls any more; take it off the list");
    }
    for call in NEED_NONE.iter().flat_map(|(_, calls)| *calls) {
        assert!(calls.remove(*call), "`{call}` is no public call any more; take it off the list");
    }
    assert!(calls.len() > 150, "only {calls:?} were found in the source");
    calls.retain(|call| !is_made_in(&programs, call));
    assert!(
        calls.is_empty(),
        "no program of the table makes {calls:?}; add one, with each written like that"
    );
}

#[test]
fn a_call_is_not_taken_for_its_namesake() {
    let programs = "par::join(a, b); items.map(f); fn lend() {} try_join(a, b); Other::put(it)";
    assert!(is_made_in(programs, "par::join") && is_made_in(programs, "try_join"));
    assert!(!["join", "map", "lend", "Promise::put", "sync::join"].iter().any(|it| is_made_in(programs, it)));
}
