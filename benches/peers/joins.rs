//! Divide and conquer by two-way joins: fib, Unbalanced Tree Search and quicksort.

#[path = "../../examples/quicksort/sort.rs"]
mod sort;
#[allow(dead_code, reason = "the two standard trees do not use every shape")]
#[path = "../../examples/uts/tree.rs"]
mod uts;

use crate::common::row::target;
use crate::common::time;
use crate::common::trees::{FIB, FIB_JOINS, FIB_VALUE, fib, fib_serial};
use crate::pools::Pools;
use rayon::prelude::*;
use std::cell::LazyCell;
use std::hint::black_box;
use uts::{Siblings, Summary, Tree};

pub fn report(pools: &Pools<'_>) {
    fibonacci(pools);
    tree_search(pools, "uts-t1", &uts::T1, Summary { nodes: 4_130_071, depth: 10, leaves: 3_305_118 });
    tree_search(pools, "uts-t3", &uts::T3, Summary { nodes: 4_112_897, depth: 1_572, leaves: 3_599_034 });
    quicksort(pools);
}

fn fibonacci(pools: &Pools<'_>) {
    let n = black_box(FIB);
    pools
        .row("fib-join", FIB_VALUE)
        .per(FIB_JOINS, "join")
        .contender("serrano", || pools.serrano.run(|_| fib(n)))
        .contender("rayon", || pools.rayon.install(|| fib_rayon(n)))
        .contender("chili", || fib_chili(&mut pools.chili.scope(), n))
        .contender("serial", || fib_serial(n))
        .report(&[target("rayon", [0.55, 0.55])]);
    static DEPTH: serrano::TaskLocal<u32> = serrano::TaskLocal::new();
    pools
        .row("fib-task-local", FIB_VALUE)
        .per(FIB_JOINS, "join")
        .contender("serrano", || pools.serrano.run(|_| DEPTH.scope(n, fib(n))))
        .contender("rayon", || pools.rayon.install(|| fib_rayon(n)))
        .report(&[]);
    pools
        .row("fib-future", FIB_VALUE)
        .per(FIB_JOINS, "task")
        .contender("serrano", || pools.serrano.run(|_| fib_future(n)))
        .contender("rayon", || pools.rayon.install(|| fib_rayon(n)))
        .contender("serial", || fib_serial(n))
        .report(&[target("rayon", [1.3, 1.3])]);
}

#[serrano::task]
async fn fib_future(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let smaller = serrano::future(fib_future(n - 2));
    fib_future(n - 1).await + smaller.await
}

pub fn fib_rayon(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = rayon::join(|| fib_rayon(n - 1), || fib_rayon(n - 2));
    a + b
}

pub fn fib_chili(scope: &mut chili::Scope<'_>, n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = scope.join(|scope| fib_chili(scope, n - 1), |scope| fib_chili(scope, n - 2));
    a + b
}

/// `rayon` makes the same joins as we do; `rayon-iter` leaves the splitting to a parallel iterator.
fn tree_search(pools: &Pools<'_>, name: &str, tree: &Tree, expected: Summary) {
    let mut row = pools
        .row(name, expected)
        .per(expected.nodes, "node")
        .contender("serrano", || pools.serrano.run(|cx| uts::search(cx, tree, tree.root())))
        .contender("rayon", || pools.rayon.install(|| search_rayon(tree, tree.root())))
        .contender("rayon-iter", || pools.rayon.install(|| search_rayon_iter(tree, tree.root())));
    // chili has no setting for its workers' stacks, which a deep tree may overflow.
    if expected.depth < 100 {
        row = row.contender("chili", || search_chili(&mut pools.chili.scope(), tree, tree.root()));
    }
    row.contender("serial", || search_serial(tree, tree.root())).report(&[target("rayon", [1.0, 1.0])]);
}

fn search_rayon(tree: &Tree, siblings: Siblings) -> Summary {
    let (visited, halves) = tree.divide(siblings);
    let Some((left, right)) = halves else { return visited };
    let (left, right) = rayon::join(|| search_rayon(tree, left), || search_rayon(tree, right));
    visited + left + right
}

fn search_rayon_iter(tree: &Tree, siblings: Siblings) -> Summary {
    let subtrees = siblings.indices.clone().into_par_iter().map(|index| {
        let (node, children) = tree.visit(&siblings, index);
        if children.indices.is_empty() { node } else { node + search_rayon_iter(tree, children) }
    });
    subtrees.reduce(Summary::default, |a, b| a + b)
}

fn search_chili(scope: &mut chili::Scope<'_>, tree: &Tree, siblings: Siblings) -> Summary {
    let (visited, halves) = tree.divide(siblings);
    let Some((left, right)) = halves else { return visited };
    let (left, right) = scope.join(|s| search_chili(s, tree, left), |s| search_chili(s, tree, right));
    visited + left + right
}

fn search_serial(tree: &Tree, siblings: Siblings) -> Summary {
    siblings.indices.clone().fold(Summary::default(), |sum, index| {
        let (node, children) = tree.visit(&siblings, index);
        sum + node + search_serial(tree, children)
    })
}

fn quicksort(pools: &Pools<'_>) {
    const COUNT: usize = 5_000_000;
    let input = LazyCell::new(|| sort::random_numbers(0).take(COUNT).collect::<Vec<_>>());
    let sorted = LazyCell::new(|| {
        let mut sorted = input.clone();
        sorted.sort_unstable();
        sorted
    });
    let sample = |sort: &dyn Fn(&mut [u32])| {
        let mut numbers = input.clone();
        let (nanoseconds, ()) = time(|| sort(&mut numbers));
        (nanoseconds, numbers == *sorted)
    };
    pools
        .row("quicksort", true)
        .per(COUNT as u64, "item")
        .self_timed("serrano", || sample(&|items| pools.serrano.run(|cx| sort::quicksort(cx, items))))
        .self_timed("rayon", || sample(&|items| pools.rayon.install(|| sort_rayon(items))))
        .self_timed("chili", || sample(&|items| sort_chili(&mut pools.chili.scope(), items)))
        .self_timed("serial", || sample(&sort_serial))
        .report(&[target("rayon", [1.0, 1.0])]);
}

fn sort_rayon(items: &mut [u32]) {
    if let Some((low, high)) = sort::divide(items) {
        rayon::join(|| sort_rayon(low), || sort_rayon(high));
    }
}

fn sort_chili(scope: &mut chili::Scope<'_>, items: &mut [u32]) {
    if let Some((low, high)) = sort::divide(items) {
        scope.join(|scope| sort_chili(scope, low), |scope| sort_chili(scope, high));
    }
}

fn sort_serial(items: &mut [u32]) {
    if let Some((low, high)) = sort::divide(items) {
        sort_serial(low);
        sort_serial(high);
    }
}
