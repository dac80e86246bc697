//! The parallel iterators, through the public API alone.

#![forbid(unsafe_code)]

#[path = "../common/mod.rs"]
mod common;

mod borrowing;
mod chains;
mod consumers;
mod polling;
mod sources;

use common::*;
use serrano::Policy;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

/// Runs `test` on this thread, and then on a worker of pools of 1 to 8.
fn on_any_thread(test: impl Fn() + Sync) {
    watched("outside any pool", &test);
    for &workers in if cfg!(miri) { &[2][..] } else { &[1, 2, 3, 8] } {
        Setup::new(workers, Policy::Adaptive).check(|runtime| Depth::Task.run(runtime, |_| async { test() }));
    }
}

/// An item that outlasts a slice, so that the poll ends soon after it.
fn end_the_slice() {
    std::thread::sleep(Duration::from_micros(1100));
}

fn poll_once<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Polls as another executor would, on whichever thread this is.
fn poll_to_end<F: Future>(future: F) -> F::Output {
    let mut future = std::pin::pin!(future);
    loop {
        if let Poll::Ready(output) = poll_once(future.as_mut()) {
            return output;
        }
    }
}
