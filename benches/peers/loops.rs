//! Loops and sorts against rayon's parallel iterators.

use crate::common::row::target;
use crate::common::time;
use crate::pools::Pools;
use rayon::prelude::*;
use serrano::space::{chunks, chunks_mut, zip};
use serrano::sync;
use std::cell::LazyCell;
use std::hint::black_box;

pub fn report(pools: &Pools<'_>) {
    sum(pools);
    matrix_product(pools);
    skewed(pools);
    short_sum(pools);
    short_update(pools);
    sort(pools, "sort-stable", sync::sort, |items| items.par_sort(), <[u32]>::sort);
    sort(
        pools,
        "sort-unstable",
        sync::sort_unstable,
        |items| items.par_sort_unstable(),
        <[u32]>::sort_unstable,
    );
}

fn sum(pools: &Pools<'_>) {
    const COUNT: u64 = 50_000_000;
    let input = LazyCell::new(|| (0..COUNT).collect::<Vec<_>>());
    let sample = |sum: &dyn Fn(&[u64]) -> u64| {
        let numbers = &*input;
        time(|| sum(numbers))
    };
    let ours = |numbers: &[u64]| pools.serrano.run(|cx| cx.map_reduce(numbers, |&n| n, |a, b| a + b));
    pools
        .row("loop-sum", COUNT * (COUNT - 1) / 2)
        .per(COUNT / 1000, "1000")
        .self_timed("serrano", || sample(&|numbers| ours(numbers).unwrap_or(0)))
        .self_timed("rayon", || sample(&|numbers| pools.rayon.install(|| numbers.par_iter().sum())))
        .self_timed("serial", || sample(&|numbers| numbers.iter().sum()))
        .report(&[target("rayon", [1.0, 1.0])]);
}

const SIDE: usize = 512;

/// Not inlined, so that every contender runs the same instructions.
#[inline(never)]
fn multiply_row(product: &mut [f64], row: &[f64], matrix: &[f64]) {
    for (factor, other) in row.iter().zip(matrix.chunks(SIDE)) {
        product.iter_mut().zip(other).for_each(|(sum, x)| *sum += factor * x);
    }
}

fn matrix_product(pools: &Pools<'_>) {
    let matrix = |step: usize| (0..SIDE * SIDE).map(|i| (i * step % 13) as f64).collect::<Vec<_>>();
    let (a, b) = (&matrix(3), &matrix(7));
    let serial =
        |c: &mut [f64]| c.chunks_mut(SIDE).zip(a.chunks(SIDE)).for_each(|(c, a)| multiply_row(c, a, b));
    let product = |multiply: &dyn Fn(&mut [f64])| {
        let mut c = vec![1.0; SIDE * SIDE];
        (time(|| multiply(&mut c)).0, c)
    };
    let expected = LazyCell::new(|| product(&serial).1);
    let sample = |multiply: &dyn Fn(&mut [f64])| {
        let (nanoseconds, c) = product(multiply);
        (nanoseconds, c == *expected)
    };
    let ours = |c: &mut [f64]| {
        let rows = zip(chunks_mut(c, SIDE), chunks(a, SIDE));
        pools.serrano.run(|cx| cx.forall(rows, |(c, a)| multiply_row(c, a, b)));
    };
    let rayon = |c: &mut [f64]| {
        let rows = c.par_chunks_mut(SIDE).zip(a.par_chunks(SIDE));
        pools.rayon.install(|| rows.for_each(|(c, a)| multiply_row(c, a, b)));
    };
    pools
        .row("loop-matrix", true)
        .per(SIDE as u64, "row")
        .self_timed("serrano", || sample(&ours))
        .self_timed("rayon", || sample(&rayon))
        .self_timed("serial", || sample(&serial))
        .report(&[target("rayon", [1.0, 1.0])]);
}

const SKEWED: u64 = 100_000;

/// The last fiftieth of the iterations have nine tenths of the work.
#[inline(never)]
fn uneven_work(index: u64) -> u64 {
    let rounds = if index < SKEWED - SKEWED / 50 { 20 } else { 9_000 };
    (0..rounds).fold(index, |x, _| (x ^ x >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

fn skewed(pools: &Pools<'_>) {
    let serial = |out: &mut [u64]| out.iter_mut().for_each(|x| *x = uneven_work(*x));
    let results = |update: &dyn Fn(&mut [u64])| {
        let mut out: Vec<u64> = (0..SKEWED).collect();
        (time(|| update(&mut out)).0, out)
    };
    let expected = LazyCell::new(|| results(&serial).1);
    let sample = |update: &dyn Fn(&mut [u64])| {
        let (nanoseconds, out) = results(update);
        (nanoseconds, out == *expected)
    };
    let ours = |out: &mut [u64]| pools.serrano.run(|cx| cx.forall(out, |x| *x = uneven_work(*x)));
    let rayon =
        |out: &mut [u64]| pools.rayon.install(|| out.par_iter_mut().for_each(|x| *x = uneven_work(*x)));
    pools
        .row("loop-skewed", true)
        .per(SKEWED, "item")
        .self_timed("serrano", || sample(&ours))
        .self_timed("rayon", || sample(&rayon))
        .self_timed("serial", || sample(&serial))
        .report(&[target("rayon", [1.0, 1.0])]);
}

const SHORT: u64 = 2_000;
const SHORT_LOOPS: u64 = 10_000;

fn short_sum(pools: &Pools<'_>) {
    let numbers = &(0..SHORT).collect::<Vec<_>>();
    let ours = || {
        pools.serrano.run(|cx| async move {
            let loops = cx.future(async move {
                let mut total = 0;
                for _ in 0..SHORT_LOOPS {
                    total += cx.map_reduce(black_box(numbers), |&n| n, |a, b| a + b).await.unwrap_or(0);
                }
                total
            });
            loops.await
        })
    };
    let repeat = |sum: fn(&[u64]) -> u64| (0..SHORT_LOOPS).map(|_| sum(black_box(numbers))).sum();
    pools
        .row("loop-short-sum", SHORT_LOOPS * SHORT * (SHORT - 1) / 2)
        .per(SHORT_LOOPS, "loop")
        .contender("serrano", ours)
        .contender("rayon", || pools.rayon.install(|| repeat(|numbers| numbers.par_iter().sum())))
        .contender("serrano-sync", || {
            pools
                .serrano
                .run(|_| async { repeat(|all| sync::map_reduce(all, |&n| n, |a, b| a + b).unwrap_or(0)) })
        })
        .contender("serial", || repeat(|numbers| numbers.iter().sum()))
        .report(&[target("rayon", [0.5, 0.5])]);
}

/// Each loop writes numbers that its task owns, which takes a `lend`.
fn short_update(pools: &Pools<'_>) {
    let ours = || {
        let loops = async {
            let mut numbers = vec![0; SHORT as usize];
            for _ in 0..SHORT_LOOPS {
                numbers = serrano::lend(numbers, |cx, numbers| cx.forasync(numbers, |n| *n += 3)).await;
            }
            numbers
        };
        pools.serrano.run(|cx| async move { cx.future(loops).await })
    };
    let repeat = |update: fn(&mut [u64])| {
        let mut numbers = vec![0; SHORT as usize];
        (0..SHORT_LOOPS).for_each(|_| update(black_box(&mut numbers)));
        numbers
    };
    pools
        .row("loop-short-update", vec![3 * SHORT_LOOPS; SHORT as usize])
        .per(SHORT_LOOPS, "loop")
        .contender("serrano", ours)
        .contender("rayon", || pools.rayon.install(|| repeat(|all| all.par_iter_mut().for_each(|n| *n += 3))))
        .contender("serial", || repeat(|all| all.iter_mut().for_each(|n| *n += 3)))
        .report(&[target("rayon", [0.5, 0.5])]);
}

type Sort = fn(&mut [u32]);

fn sort(pools: &Pools<'_>, name: &str, ours: Sort, rayon: Sort, serial: Sort) {
    const COUNT: usize = 5_000_000;
    let mut random = fastrand::Rng::with_seed(0);
    let input = LazyCell::new(|| (0..COUNT).map(|_| random.u32(..)).collect::<Vec<_>>());
    let sorted = |sort: &dyn Fn(&mut [u32])| {
        let mut numbers = input.clone();
        (time(|| sort(&mut numbers)).0, numbers)
    };
    let expected = LazyCell::new(|| sorted(&serial).1);
    let sample = |sort: &dyn Fn(&mut [u32])| {
        let (nanoseconds, numbers) = sorted(sort);
        (nanoseconds, numbers == *expected)
    };
    pools
        .row(name, true)
        .per(COUNT as u64, "item")
        .self_timed("serrano", || sample(&|items| pools.serrano.run(|_| async move { ours(items) })))
        .self_timed("rayon", || sample(&|items| pools.rayon.install(|| rayon(items))))
        .self_timed("serial", || sample(&serial))
        .report(&[target("rayon", [1.0, 1.0])]);
}
