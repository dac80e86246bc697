//! Each folder of `src` uses only those above it in the table of `docs/architecture.md`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The one arrow that runs the wrong way. The page says why.
const EXCEPTION: &str = "runtime/builder.rs uses crate::analysis";

/// From this layer on, whatever the crate root exports comes from an earlier one, and so may be named there.
const FIRST_TO_USE_THE_ROOT: &str = "analysis";

fn layers() -> Vec<&'static str> {
    let rows = include_str!("../../docs/architecture.md").lines();
    rows.filter_map(|row| row.strip_prefix("| `src/")?.split(['`', '.']).next()).collect()
}

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then_some(path)),
    }
}

/// What follows each `crate::` outside comments and exported macros. It is empty for a group in braces.
fn roots(source: &str) -> impl Iterator<Item = &str> {
    source.lines().filter_map(|line| line.split("//").next()).flat_map(|code| {
        let paths = code.match_indices("crate::").filter(|(at, _)| !code[..*at].ends_with('$'));
        paths.filter_map(|(at, it)| {
            code[at + it.len()..].split(|c: char| !c.is_alphanumeric() && c != '_').next()
        })
    })
}

#[test]
#[cfg_attr(miri, ignore = "reads files")]
fn arrows_between_folders_run_one_way() {
    let (src, layers) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), layers());
    let rank = |name: &str| layers.iter().position(|&layer| layer == name);
    let mut wrong = BTreeSet::new();
    for file in sources(src.clone()) {
        let name = file.strip_prefix(&src).unwrap().to_str().unwrap().replace('\\', "/");
        let folder = name.split(['/', '.']).next().unwrap();
        let Some(own) = rank(folder) else {
            // The files beside `lib.rs` belong to the root, which uses everything.
            assert!(!name.contains('/'), "src/{folder} is missing from the table in docs/architecture.md");
            continue;
        };
        let may_use_root = own >= rank(FIRST_TO_USE_THE_ROOT).unwrap();
        for root in roots(&fs::read_to_string(&file).unwrap()) {
            if !rank(root).map_or(may_use_root, |used| used <= own) {
                wrong.insert(format!("{name} uses crate::{root}"));
            }
        }
    }
    assert!(wrong.remove(EXCEPTION), "the exception has gone: take it out of this test and of the page");
    assert!(wrong.is_empty(), "name an earlier folder, and not a later one or the crate root: {wrong:#?}");
}
