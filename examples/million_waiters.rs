//! A million tasks wait for one promise, on one worker. A waiting task holds no thread and no stack.

mod common;

use common::Args;
use serrano::Runtime;
use std::io::Write;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const HELP: &str = "\
Usage: million_waiters [COUNT] [--workers N] [--policy NAME]

Blocks COUNT tasks (default: 1000000) on one promise, and then releases them.

  --workers N      worker threads (default: 1)
  --policy NAME    adaptive, help-first, work-first or work-sharing";

fn main() -> ExitCode {
    common::main(&[HELP], million_waiters)
}

fn million_waiters(mut args: Args, out: &mut dyn Write) -> common::Result {
    let runtime = args.runtime_from(Runtime::builder().workers(1))?;
    let count: u64 = args.parsed_operand("COUNT")?.unwrap_or(1_000_000);

    let (arrived, released) = (AtomicU64::new(0), AtomicU64::new(0));
    let (promise, value) = serrano::promise();
    let waiting = common::timed(&runtime, || {
        runtime.run(async |cx| {
            for _ in 0..count {
                cx.spawn(async {
                    arrived.fetch_add(1, Relaxed);
                    released.fetch_add(*value.get().await, Relaxed);
                });
            }
            while arrived.load(Relaxed) < count {
                serrano::yield_now().await;
            }
            let waiting = arrived.load(Relaxed) - released.load(Relaxed);
            promise.put(1);
            waiting
        })
    });
    Ok(writeln!(out, "waiting: {waiting}\nreleased: {}", released.into_inner())?)
}
