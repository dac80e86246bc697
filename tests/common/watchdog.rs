//! Turns a hang into a failure that names the test.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// Runs `test`, and ends the process if that takes two minutes, or `SERRANO_TEST_PATIENCE` seconds.
///
/// A stuck thread may have borrowed from the test, so nothing milder is possible.
pub fn watched<T>(circumstances: &str, test: impl FnOnce() -> T) -> T {
    if cfg!(miri) {
        return test();
    }
    let seconds = std::env::var("SERRANO_TEST_PATIENCE").map_or(120, |text| text.parse().expect("seconds"));
    let report = format!("\nHUNG: {} ({circumstances})\n", thread::current().name().unwrap_or("a test"));
    thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            if ended.recv_timeout(Duration::from_secs(seconds)) == Err(RecvTimeoutError::Timeout) {
                // `eprintln!` would go to the harness's capture, and die with it.
                let _ = std::io::stderr().write_all(report.as_bytes());
                std::process::exit(101);
            }
        });
        test()
    })
}

/// Polls until `condition` holds, for a change that no gate can signal. Call it under [`watched`].
pub fn eventually(mut condition: impl FnMut() -> bool) {
    while !condition() {
        thread::sleep(Duration::from_micros(200));
    }
}
