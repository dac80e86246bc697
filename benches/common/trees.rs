//! Workloads that more than one benchmark runs: fib, a tree of scopes, and a flat loop.

use super::hits::hit;
use serrano::{finish, fork, join, spawn};

pub const FIB: u32 = 32;
pub const FIB_VALUE: u64 = 2_178_309;
/// The calls in `fib(FIB)` that recurse.
pub const FIB_JOINS: u64 = 3_524_577;

#[serrano::task]
pub async fn fib(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = join(fib(n - 1), fib(n - 2)).await;
    a + b
}

pub fn fib_serial(n: u32) -> u64 {
    // Without `black_box` the compiler turns much of the recursion into a loop.
    if std::hint::black_box(n) < 2 { n.into() } else { fib_serial(n - 1) + fib_serial(n - 2) }
}

/// The tree is the call tree of `fib(TREE)`, with a scope and two tasks at each inner node.
pub const TREE: u32 = 28;
pub const TREE_LEAVES: u64 = 514_229;
pub const TREE_TASKS: u64 = 2 * (TREE_LEAVES - 1);

#[serrano::task]
pub async fn tree_of_spawns(n: u32) {
    if n < 2 {
        return hit();
    }
    finish(async move {
        spawn(tree_of_spawns(n - 1));
        spawn(tree_of_spawns(n - 2));
    })
    .await;
}

#[serrano::task]
pub async fn tree_of_forks(n: u32) {
    if n < 2 {
        return hit();
    }
    finish(async move {
        fork(tree_of_forks(n - 1)).await;
        fork(tree_of_forks(n - 2)).await;
    })
    .await;
}

pub fn tree_rayon(n: u32) {
    if n < 2 {
        return hit();
    }
    rayon::scope(|scope| {
        scope.spawn(move |_| tree_rayon(n - 1));
        scope.spawn(move |_| tree_rayon(n - 2));
    });
}

/// `tasks` empty tasks in one finish.
pub async fn flat(tasks: u64) {
    finish(async { (0..tasks).for_each(|_| spawn(async { hit() })) }).await;
}

pub fn flat_rayon(tasks: u64) {
    rayon::scope(|scope| (0..tasks).for_each(|_| scope.spawn(|_| hit())));
}

pub fn flat_serial(tasks: u64) {
    (0..tasks).for_each(|_| hit());
}
