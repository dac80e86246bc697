//! Long chains, each waited for, awaited on our workers and awaited on tokio.

use crate::{Pools, on_worker};
use rayon::prelude::*;
use serrano::prelude::*;
use std::collections::HashMap;
use std::fmt::Debug;
use std::hint::black_box;
use std::sync::LazyLock;

static NUMBERS: LazyLock<Vec<u64>> = LazyLock::new(|| (0..8_000_000).map(|n| mix(n, 1) >> 32).collect());
static CELLS: LazyLock<Vec<f64>> =
    LazyLock::new(|| NUMBERS[..SIDE * SIDE].iter().map(|&n| n as f64).collect());

const SIDE: usize = 1024;

#[inline(always)]
fn mix(seed: u64, rounds: u64) -> u64 {
    (0..rounds).fold(seed + 1, |x, _| (x ^ x >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

const LEVEL: [Option<f64>; 3] = [Some(1.0), Some(1.0), Some(1.1)];

/// `check` makes a small answer of a result, outside the timing.
fn row<W: Work<Output: Send> + 'static, A: PartialEq + Debug>(
    pools: &Pools<'_>,
    name: &str,
    [wait, awaited, tokio]: [Option<f64>; 3],
    ours: impl Fn() -> W + Sync,
    theirs: impl Fn() -> W::Output + Sync,
    check: impl Fn(W::Output) -> A,
) {
    if !pools.settings.wants_row(name) {
        return;
    }
    let timed = |work: &dyn Fn() -> W::Output| {
        let (nanoseconds, result) = crate::common::time(work);
        (nanoseconds, check(result))
    };
    let medians = pools
        .row(name, check(pools.rayon.install(&theirs)))
        .self_timed("rayon", || timed(&|| pools.rayon.install(&theirs)))
        .self_timed("wait", || timed(&|| ours().wait()))
        .self_timed("await", || timed(&|| on_worker(ours())))
        .self_timed("tokio", || timed(&|| pools.on_tokio(ours())))
        .measure();
    pools.compare(name, &medians, &[("wait", wait), ("await", awaited), ("tokio", tokio)]);
}

fn digest(numbers: impl IntoIterator<Item = u64>) -> u64 {
    numbers.into_iter().fold(0, |digest, n| mix((digest ^ n) >> 1, 1))
}

pub fn report(pools: &Pools<'_>) {
    row(pools, "sum", LEVEL, || NUMBERS.par().sum::<u64>(), || NUMBERS.par_iter().sum(), |sum| sum);
    row(
        pools,
        "sum-in-cache",
        [None; 3],
        || NUMBERS[..100_000].par().sum::<u64>(),
        || NUMBERS[..100_000].par_iter().sum(),
        |sum| sum,
    );
    row(
        pools,
        "filter-collect",
        LEVEL,
        || NUMBERS.par().copied().filter(|n| n % 3 == 0).collect::<Vec<_>>(),
        || NUMBERS.par_iter().copied().filter(|n| n % 3 == 0).collect(),
        digest,
    );
    row(
        pools,
        "fold-map",
        LEVEL,
        || NUMBERS[..2_000_000].par().fold(Counts::new, count).reduce(Counts::new, merge),
        || NUMBERS[..2_000_000].par_iter().fold(Counts::new, count).reduce(Counts::new, merge),
        |counts| counts,
    );
    let spread = |&n: &u64| (0..n % 16).map(move |k| mix(n + k, 2) >> 32);
    row(
        pools,
        "flat-map",
        LEVEL,
        || NUMBERS[..2_000_000].par().flat_map(spread).sum::<u64>(),
        || NUMBERS[..2_000_000].par_iter().flat_map_iter(spread).sum(),
        |sum| sum,
    );
    let relax = |near: &[f64]| 0.25 * (near[0] + near[SIDE - 1] + near[SIDE + 1] + near[2 * SIDE]);
    row(
        pools,
        "stencil",
        LEVEL,
        || CELLS.par().windows(2 * SIDE + 1).map(relax).collect::<Vec<_>>(),
        || CELLS.par_windows(2 * SIDE + 1).map(relax).collect(),
        |cells| digest(cells.into_iter().map(f64::to_bits)),
    );
    row(
        pools,
        "slow-items",
        [None, None, Some(1.15)],
        || (0..40).into_par().map(slow_item).reduce(|| 0, |a, b| a ^ b),
        || (0..40).into_par_iter().map(slow_item).reduce(|| 0, |a, b| a ^ b),
        |digest| digest,
    );
    sort(pools, "sort-stable", |items| on_worker(items.par_mut().sort()), |items| items.par_sort());
    sort(
        pools,
        "sort-unstable",
        |items| on_worker(items.par_mut().sort_unstable()),
        |items| items.par_sort_unstable(),
    );
}

type Counts = HashMap<u64, u32>;

#[inline(always)]
fn count(mut counts: Counts, n: &u64) -> Counts {
    *counts.entry(n % 10_000).or_default() += 1;
    counts
}

fn merge(mut counts: Counts, others: Counts) -> Counts {
    others.into_iter().for_each(|(key, count)| *counts.entry(key).or_default() += count);
    counts
}

/// From about 1 ms to about 20.
#[inline(never)]
fn slow_item(n: u64) -> u64 {
    mix(n, black_box(600_000 * (1 + (mix(n, 2) >> 32) % 20)))
}

fn sort(pools: &Pools<'_>, name: &str, ours: fn(&mut [u64]), theirs: fn(&mut [u64])) {
    let sorted = |sort: &dyn Fn(&mut [u64])| {
        let mut numbers = NUMBERS[..2_000_000].to_vec();
        (crate::common::time(|| sort(&mut numbers)).0, digest(numbers))
    };
    if pools.settings.wants_row(name) {
        let medians = pools
            .row(name, sorted(&<[u64]>::sort_unstable).1)
            .self_timed("rayon", || sorted(&|items| pools.rayon.install(|| theirs(items))))
            .self_timed("await", || sorted(&ours))
            .measure();
        pools.compare(name, &medians, &[("await", None)]);
    }
}
