//! How many threads does a program need? One if waits are cooperative, and more if they block.

#[path = "../common/mod.rs"]
mod common;
mod program;

use common::Args;
use serrano::{Runtime, Waiting};
use std::io::Write;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Mutex;

const HELP: &str = "\
Usage: threads_needed [--blocking MAX_THREADS] [--workers N] [--policy NAME]

Runs a program of nested finishes, and prints its statements in the order in which they ran. It completes on
one cooperative worker and on three blocking threads, and fails on two.

  --blocking MAX_THREADS
                   a waiting task keeps its thread, and there are at most MAX_THREADS
  --workers N      worker threads at the start (default: 1)
  --policy NAME    adaptive, help-first, work-first or work-sharing";

fn main() -> ExitCode {
    common::main(&[HELP], threads_needed)
}

fn threads_needed(mut args: Args, out: &mut dyn Write) -> common::Result {
    let waiting = match args.option::<NonZeroUsize>("--blocking")? {
        Some(max_threads) => Waiting::Blocking { max_threads: max_threads.get() },
        None => Waiting::Cooperative,
    };
    let runtime = args.runtime_from(Runtime::builder().workers(1).waiting(waiting))?;
    args.end()?;

    let order = Mutex::new(Vec::new());
    let statement = |number| order.lock().unwrap().push(format!("S{number}"));
    runtime.try_run(|cx| program::threads_needed(cx, &statement))?;

    writeln!(out, "completed: {}", order.into_inner().unwrap().join(" "))?;
    Ok(writeln!(out, "threads: {}", runtime.stats().peak_threads)?)
}
