//! Small programs that several modules run.

use crate::common::Gate;
use serrano::{finish, join, spawn};
use std::future::{pending, poll_fn};
use std::task::{Poll, Waker};

#[path = "../../examples/threads_needed/program.rs"]
mod threads_needed;

pub use threads_needed::threads_needed;

#[serrano::task]
pub async fn fib(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = join(fib(n - 1), fib(n - 2)).await;
    a + b
}

/// The kinds of recursion that the scheduler runs inline.
#[derive(Clone, Copy, Debug)]
pub enum Recursion {
    Join,
    Spawn,
    Fork,
    Future,
}

pub const RECURSIONS: [Recursion; 4] =
    [Recursion::Join, Recursion::Spawn, Recursion::Fork, Recursion::Future];

/// A finish around a recursion that would take centuries and never waits for anything else.
pub async fn endless(kind: Recursion, started: Gate) {
    finish(async {
        spawn(async move {
            started.open();
            binary_tree(kind, 64).await;
        });
    })
    .await;
}

#[serrano::task]
async fn binary_tree(kind: Recursion, depth: u32) {
    let half = || binary_tree(kind, depth - 1);
    match kind {
        _ if depth == 0 => {}
        Recursion::Join => drop(join(half(), half()).await),
        Recursion::Spawn => finish(async { (0..2).for_each(|_| spawn(half())) }).await,
        Recursion::Fork => {
            finish(async {
                serrano::fork(half()).await;
                serrano::fork(half()).await;
            })
            .await;
        }
        Recursion::Future => {
            let (a, b) = (serrano::future(half()), serrano::future(half()));
            b.await;
            a.await;
        }
    }
}

/// Opens `reached`, and then waits for a wake that never comes.
pub fn stuck(reached: &Gate) -> impl Future<Output = ()> + Send + use<> {
    let reached = reached.clone();
    async move {
        reached.open();
        pending().await
    }
}

/// The waker of whatever polls this.
pub fn own_waker() -> impl Future<Output = Waker> {
    poll_fn(|context| Poll::Ready(context.waker().clone()))
}

/// Suspends once and wakes itself, as other libraries' yields do.
pub async fn foreign_yield() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Ends when another thread has woken it.
pub async fn woken_from_outside() {
    let gate = Gate::new();
    let mut wait = gate.wait();
    assert!(futures::poll!(&mut wait).is_pending());
    std::thread::spawn(move || gate.open());
    wait.await;
}
