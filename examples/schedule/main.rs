//! Records a small program once, and then simulates it under any policy on any number of processors.

#[path = "../common/mod.rs"]
mod common;
mod programs;

use common::{Args, Failure};
use serrano::analysis::Recorder;
use serrano::{Policy, Runtime};
use std::io::Write;
use std::num::NonZeroUsize;
use std::process::ExitCode;

const HELP: &str = "\
Usage: schedule [q1|q2] [--policy NAME] [--processors N]

Prints which processor runs which step when, and the time in all. D and F cost 10, and the others 1.

  q1               A; finish { async { B; D }  async F  async { C; E } }  (the default)
  q2               A; finish { async { C; E }  async F  async { B; D } }
  --policy NAME    adaptive (the default), help-first, work-first or work-sharing
  --processors N   simulated processors (default: 2)";

fn main() -> ExitCode {
    common::main(&[HELP], schedule)
}

fn schedule(mut args: Args, out: &mut dyn Write) -> common::Result {
    let policy: Policy = args.option("--policy")?.unwrap_or_default();
    let processors = args.option("--processors")?.map_or(2, NonZeroUsize::get);
    let program = match args.parsed_operand::<String>("the program")?.as_deref() {
        None | Some("q1") => programs::Q1,
        Some("q2") => programs::Q2,
        Some(other) => return Err(Failure::Usage(format!("unknown program {other:?}; use q1 or q2"))),
    };

    let runtime = Runtime::builder().build()?;
    let ((), graph) = Recorder::new().runtime(&runtime).record(|cx| programs::run(cx, program));

    writeln!(out, "{}", graph.metrics())?;
    Ok(writeln!(out, "{}", graph.schedule(policy, processors))?)
}
