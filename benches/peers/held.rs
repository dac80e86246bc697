//! The calls that borrow: `sync::join`, `sync::scope` and `par::join`.

use crate::common::hits::{self, hit};
use crate::common::row::{Row, target};
use crate::common::settings::Settings;
use crate::common::trees::{self, FIB, FIB_JOINS, FIB_VALUE, TREE, TREE_LEAVES, TREE_TASKS, fib_serial};
use crate::common::{rayon_pool, serrano_pool, time};
use crate::joins::{fib_chili, fib_rayon};
use crate::pools::Pools;
use serrano::{Policy, TaskLocal, sync};
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub fn report(pools: &Pools<'_>) {
    static DEPTH: TaskLocal<u32> = TaskLocal::new();
    let n = black_box(FIB);
    pools
        .row("fib-sync", FIB_VALUE)
        .per(FIB_JOINS, "join")
        .contender("serrano", || pools.serrano.run(|_| async { fib_sync(n) }))
        .contender("under-a-task-local", || pools.serrano.run(|_| DEPTH.scope(n, async { fib_sync(n) })))
        .contender("rayon", || pools.rayon.install(|| fib_rayon(n)))
        .contender("chili", || fib_chili(&mut pools.chili.scope(), n))
        .contender("serial", || fib_serial(n))
        .report(&[target("rayon", [0.35, 0.35])]);
    pools
        .row("fib-par", FIB_VALUE)
        .per(FIB_JOINS, "join")
        .contender("serrano", || pools.serrano.run(|_| fib_par(n)))
        .contender("rayon", || pools.rayon.install(|| fib_rayon(n)))
        .report(&[target("rayon", [1.5, 1.5])]);
    pools
        .row("tree-sync-scope", TREE_LEAVES)
        .per(TREE_TASKS, "task")
        .contender("serrano", || hits::count(|| pools.serrano.run(|_| async { tree(TREE) })))
        .contender("rayon", || hits::count(|| pools.rayon.install(|| trees::tree_rayon(TREE))))
        .report(&[target("rayon", [0.6, 0.6])]);
    const CLOSURES: u64 = 1_000_000;
    let flat = || sync::scope(|scope| (0..CLOSURES).for_each(|_| scope.spawn(|_| hit())));
    pools
        .row("flat-sync-scope", CLOSURES)
        .per(CLOSURES, "task")
        .contender("serrano", || hits::count(|| pools.serrano.run(|_| async { flat() })))
        .contender("rayon", || hits::count(|| pools.rayon.install(|| trees::flat_rayon(CLOSURES))))
        .report(&[target("rayon", [0.6, 0.6])]);
}

fn fib_sync(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = sync::join(|| fib_sync(n - 1), || fib_sync(n - 2));
    a + b
}

#[serrano::task]
async fn fib_par(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = serrano::par::join(fib_par(n - 1), fib_par(n - 2)).await;
    a + b
}

fn tree(n: u32) {
    if n < 2 {
        return hit();
    }
    sync::scope(|scope| {
        scope.spawn(move |_| tree(n - 1));
        scope.spawn(move |_| tree(n - 2));
    });
}

/// Leaves that sleep let a few cores show how well many workers are fed. The figure is the time of a whole run on
/// every worker, in thousandths of the time spent in leaves: 1,000 would be always busy.
pub fn sleeping_leaves(settings: &Settings) {
    const WORKERS: usize = 64;
    const NAME: &str = "sleeping-leaves";
    type Join = fn(&(dyn Fn() + Sync), &(dyn Fn() + Sync));
    fn recurse(n: u32, join: Join, leaf: &(dyn Fn() + Sync)) {
        if n < 2 { leaf() } else { join(&|| recurse(n - 1, join, leaf), &|| recurse(n - 2, join, leaf)) }
    }
    let sample = |enter: &dyn Fn(&(dyn Fn() + Sync)), join: Join| {
        let (leaves, busy) = (AtomicU64::new(0), AtomicU64::new(0));
        let leaf = || {
            busy.fetch_add(time(|| std::thread::sleep(Duration::from_millis(2))).0 as u64, Relaxed);
            leaves.fetch_add(1, Relaxed);
        };
        let (whole, ()) = time(|| enter(&|| recurse(21, join, &leaf)));
        (1e3 * whole * WORKERS as f64 / busy.into_inner() as f64, leaves.into_inner())
    };
    if settings.wants_row(NAME) {
        let (ours, rayon) = (serrano_pool(WORKERS, Policy::Adaptive), rayon_pool(WORKERS));
        Row::new(settings, NAME, WORKERS, 17_711)
            .per(1, "busy µs")
            .self_timed("serrano", || {
                sample(&|all| ours.run(|_| async { all() }), |a, b| _ = sync::join(a, b))
            })
            .self_timed("rayon", || sample(&|all| rayon.install(all), |a, b| _ = rayon::join(a, b)))
            .report(&[]);
    }
}
