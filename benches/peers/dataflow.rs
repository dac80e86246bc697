//! Tasks that wait for values, against tokio's tasks and channels: a wavefront, and a million readers of one.

use crate::common::hits::{self, hit};
use crate::common::row::target;
use crate::pools::Pools;
use serrano::{Shared, finish, fork, future, promise, spawn, spawn_after, yield_now};
use std::mem::replace;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;
use tokio::sync::{oneshot, watch};

pub fn report(pools: &Pools<'_>) {
    wavefront(pools);
    release(pools);
}

const SIDE: usize = 500;

/// A cell's value, from those above it and to its left. Beyond the edges they are 1.
fn cell(above: u64, left: u64) -> u64 {
    above.wrapping_mul(3).wrapping_add(left)
}

fn wavefront(pools: &Pools<'_>) {
    for (name, ours) in [
        ("wavefront-futures", &(|| pools.serrano.run(|_| wavefront_of_futures())) as &dyn Fn() -> u64),
        ("wavefront-promises", &|| pools.serrano.run(|_| wavefront_of_promises())),
        ("wavefront-forks", &|| pools.serrano.run(|_| async { future(wavefront_of_forks()).await })),
    ] {
        pools
            .row(name, wavefront_serial())
            .per((SIDE * SIDE) as u64, "cell")
            .contender("serrano", ours)
            .contender("tokio", || pools.on_tokio(|_| wavefront_tokio()))
            .report(&[target("tokio", [0.25, 0.25])]);
    }
}

fn edge() -> Shared<u64> {
    let (put, one) = promise();
    put.put(1);
    one
}

/// Calls `start` for each cell, row by row, with the cells above it and to its left. Returns the last.
fn grid(start: impl Fn(Shared<u64>, Shared<u64>) -> Shared<u64>) -> Shared<u64> {
    let mut row = vec![edge(); SIDE];
    for _ in 0..SIDE {
        let mut left = edge();
        let next = row.into_iter().map(|above| {
            left = start(above, left.clone());
            left.clone()
        });
        row = next.collect();
    }
    row.swap_remove(SIDE - 1)
}

async fn wavefront_of_futures() -> u64 {
    let last =
        grid(|above, left| future(async move { cell(*above.get().await, *left.get().await) }).shared());
    *last.get().await
}

async fn wavefront_of_promises() -> u64 {
    let last = grid(|above, left| {
        let (put, value) = promise();
        spawn_after([above.clone(), left.clone()], async move {
            put.put(cell(*above.get().await, *left.get().await));
        });
        value
    });
    *last.get().await
}

/// `fork` lets the policy run a cell before the next is made, so few cells exist at once and fewer wait.
async fn wavefront_of_forks() -> u64 {
    let mut row = vec![edge(); SIDE];
    for _ in 0..SIDE {
        let mut previous = edge();
        for slot in &mut row {
            let (put, value) = promise();
            let (above, left) = (replace(slot, value.clone()), replace(&mut previous, value));
            fork(async move { put.put(cell(*above.get().await, *left.get().await)) }).await;
        }
    }
    *row[SIDE - 1].get().await
}

async fn wavefront_tokio() -> u64 {
    let edge = || {
        let (send, one) = oneshot::channel();
        _ = send.send(1);
        one
    };
    let mut row: Vec<_> = (0..SIDE).map(|_| edge()).collect();
    for _ in 0..SIDE {
        let mut left = edge();
        for slot in &mut row {
            let ((downwards, below), (rightwards, right)) = (oneshot::channel(), oneshot::channel());
            let (above, left) = (replace(slot, below), replace(&mut left, right));
            tokio::spawn(async move {
                let value = cell(above.await.expect("a value"), left.await.expect("a value"));
                _ = (downwards.send(value), rightwards.send(value));
            });
        }
    }
    row.swap_remove(SIDE - 1).await.expect("a value")
}

fn wavefront_serial() -> u64 {
    let mut row = [1; SIDE];
    for _ in 0..SIDE {
        row.iter_mut().fold(1, |left, above| {
            *above = cell(*above, left);
            *above
        });
    }
    row[SIDE - 1]
}

const WAITERS: u64 = 1_000_000;

/// Times from the moment at which all wait until all have ended.
fn release(pools: &Pools<'_>) {
    let sample = |release: &dyn Fn() -> Instant| {
        WAITING.store(0, Relaxed);
        let mut nanoseconds = 0.0;
        let released = hits::count(|| nanoseconds = release().elapsed().as_secs_f64() * 1e9);
        (nanoseconds, released)
    };
    pools
        .row("release", WAITERS)
        .per(WAITERS, "task")
        .self_timed("serrano", || sample(&|| pools.serrano.run(|_| finish(release_ours()))))
        .self_timed("tokio", || sample(&|| pools.on_tokio(|_| release_tokio())))
        .report(&[target("tokio", [0.3, 0.3])]);
}

static WAITING: AtomicU64 = AtomicU64::new(0);

async fn release_ours() -> Instant {
    let (put, value) = promise();
    for _ in 0..WAITERS {
        let value = value.clone();
        spawn(async move {
            WAITING.fetch_add(1, Relaxed);
            if *value.get().await {
                hit();
            }
        });
    }
    while WAITING.load(Relaxed) < WAITERS {
        yield_now().await;
    }
    let began = Instant::now();
    put.put(true);
    began
}

async fn release_tokio() -> Instant {
    let (send, value) = watch::channel(false);
    let start = |_| {
        let mut value = value.clone();
        tokio::spawn(async move {
            WAITING.fetch_add(1, Relaxed);
            if value.wait_for(|is_set| *is_set).await.is_ok() {
                hit();
            }
        })
    };
    let tasks: Vec<_> = (0..WAITERS).map(start).collect();
    while WAITING.load(Relaxed) < WAITERS {
        tokio::task::yield_now().await;
    }
    let began = Instant::now();
    send.send_replace(true);
    for task in tasks {
        task.await.expect("no task panics");
    }
    began
}
