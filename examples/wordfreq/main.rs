//! Counts the words in a directory tree, with a task per directory and per file under one finish.

#[cfg(feature = "dist")]
mod across_ranks;
#[path = "../common/mod.rs"]
mod common;
mod count;
mod tally;
mod walk;

use common::{Args, Failure};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tally::Tally;

const HELP: &str = "\
Usage: wordfreq [PATH] [--workers N] [--policy NAME] [--top K]

Counts the words in the file or directory tree PATH (default: the current directory). A word is a run of
alphabetic characters with their combining marks, lower-cased and composed (NFC). Symbolic links and special
files within the tree are skipped. The exit status is 1 if anything could not be read.

  --top K          list the K most frequent words (default: 10)
  --ranks N        share the files among N ranks, or those of mpirun (needs feature `dist`, or `mpi`)";

fn main() -> ExitCode {
    common::main(&[HELP, common::POOL_OPTIONS], wordfreq)
}

fn wordfreq(mut args: Args, out: &mut dyn Write) -> common::Result {
    let top = args.option("--top")?.unwrap_or(10);
    let ranks = args.option::<usize>("--ranks")?;
    #[cfg(feature = "dist")]
    if ranks.is_some() || serrano::dist::Cluster::is_launched() {
        return across_ranks::wordfreq(args, ranks, top, out);
    }
    if ranks.is_some() {
        return Err(Failure::Usage("--ranks needs a build with `--features dist`".into()));
    }
    let runtime = args.runtime()?;
    let root = PathBuf::from(args.operand()?.unwrap_or(".".into()));

    let unreadable = AtomicUsize::new(0);
    let report = |path: &Path, error: io::Error| {
        common::complain(format_args!("{}: {error}", path.display()));
        unreadable.fetch_add(1, Relaxed);
    };
    let counts = common::timed(&runtime, || {
        let tally = Tally::new(runtime.workers(), &report);
        runtime.run(async |cx| walk::visit(cx, root, &tally));
        common::note(format_args!("files read: {}", tally.files_read()));
        runtime.run(|_| tally.into_counts())
    });

    print(out, counts.total(), &counts, top, unreadable.into_inner())
}

fn print(
    out: &mut dyn Write,
    total: u64,
    counts: &count::Counts,
    top: usize,
    unreadable: usize,
) -> common::Result {
    writeln!(out, "words: {total}")?;
    for (count, word) in counts.top(top) {
        writeln!(out, "{count} {word}")?;
    }
    match unreadable {
        0 => Ok(()),
        paths => Err(Failure::Run(format!("the counts are incomplete; unreadable paths: {paths}").into())),
    }
}
