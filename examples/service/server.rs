//! An axum server on loopback whose handler awaits a parallel iterator under a time limit. The handler is in
//! `src/lib.rs`.

#[path = "../common/mod.rs"]
mod common;

use common::{Args, Failure};
use std::io::Write;
use std::net::Ipv4Addr;
use std::num::NonZeroU64;
use std::process::ExitCode;
use std::time::Duration;
use tokio::net::TcpListener;

const HELP: &str = "\
Usage: service [--port N] [--time-limit MS] [--workers N] [--policy NAME]

Serves HTTP on 127.0.0.1 until it is interrupted. GET /primes/N counts the primes below N, and
GET /running says how many such computations are under way. A client that hangs up stops its own.

  --port N         the port, or 0 for any free one (default: 3000)
  --time-limit MS  stop a computation after this many milliseconds, with status 504 (default: 2000)";

fn main() -> ExitCode {
    common::main(&[HELP, common::POOL_OPTIONS], serve)
}

fn serve(mut args: Args, out: &mut dyn Write) -> common::Result {
    let port: u16 = args.option("--port")?.unwrap_or(3000);
    let time_limit = Duration::from_millis(args.option("--time-limit")?.map_or(2000, NonZeroU64::get));
    args.configure(serrano::Runtime::builder())?.build_global()?;
    args.end()?;

    // One thread is plenty for the I/O, since no computation holds it for more than a millisecond or so.
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .map_err(|cause| Failure::Run(format!("cannot listen on port {port}: {cause}").into()))?;
        writeln!(out, "listening on http://{}", listener.local_addr()?)?;
        out.flush()?;
        Ok(axum::serve(listener, serrano_service::router(time_limit)).await?)
    })
}
