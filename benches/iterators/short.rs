//! Loops so short that what they cost to start is most of their time.

use crate::{Pools, on_worker};
use rayon::prelude::*;
use serrano::prelude::*;
use serrano::sync;
use std::hint::black_box;

pub fn report(pools: &Pools<'_>) {
    for length in [16, 256, 2000] {
        let numbers = Vec::from_iter(0..length);
        inside(pools, &numbers);
        outside(pools, &numbers);
    }
    queens(pools);
}

fn repeat(loops: u64, numbers: &[u64], sum: fn(&[u64]) -> u64) -> u64 {
    (0..loops).map(|_| sum(black_box(numbers))).sum()
}

fn by_rayon(numbers: &[u64]) -> u64 {
    numbers.par_iter().sum()
}

fn by_wait(numbers: &[u64]) -> u64 {
    numbers.par().sum().wait()
}

fn by_sync(numbers: &[u64]) -> u64 {
    sync::map_reduce(numbers, |&n| n, |a, b| a + b).unwrap_or(0)
}

fn inside(pools: &Pools<'_>, numbers: &[u64]) {
    const LOOPS: u64 = 20_000;
    let awaited = || async {
        let mut total = 0;
        for _ in 0..LOOPS {
            total += black_box(numbers).par().sum::<u64>().await;
        }
        total
    };
    let of_a_task = || {
        serrano::run(|cx| async move {
            let loops = async move {
                let mut total = 0;
                for _ in 0..LOOPS {
                    total += cx.map_reduce(black_box(numbers), |&n| n, |a, b| a + b).await.unwrap_or(0);
                }
                total
            };
            cx.future(loops).await
        })
    };
    let name = &format!("short-{}-inside", numbers.len());
    let medians = pools
        .row(name, LOOPS * numbers.iter().sum::<u64>())
        .per(LOOPS, "loop")
        .contender("rayon", || pools.rayon.install(|| repeat(LOOPS, numbers, by_rayon)))
        .contender("wait", || on_worker(async { repeat(LOOPS, numbers, by_wait) }))
        .contender("await", || on_worker(awaited()))
        .contender("sync", || on_worker(async { repeat(LOOPS, numbers, by_sync) }))
        .contender("task", of_a_task)
        .measure();
    let of_loops = (pools.workers > 1).then_some(0.6);
    let of_chains = of_loops.or((numbers.len() == 256).then_some(0.7));
    pools.compare(
        name,
        &medians,
        &[("wait", of_chains), ("await", of_chains), ("sync", of_loops), ("task", of_loops)],
    );
}

fn outside(pools: &Pools<'_>, numbers: &[u64]) {
    const LOOPS: u64 = 2000;
    let name = &format!("short-{}-outside", numbers.len());
    let medians = pools
        .row(name, LOOPS * numbers.iter().sum::<u64>())
        .per(LOOPS, "loop")
        .contender("rayon", || (0..LOOPS).map(|_| pools.rayon.install(|| by_rayon(black_box(numbers)))).sum())
        .contender("wait", || repeat(LOOPS, numbers, by_wait))
        .contender("sync", || repeat(LOOPS, numbers, by_sync))
        .measure();
    pools.compare(name, &medians, &[("wait", Some(1.0)), ("sync", Some(1.0))]);
}

const QUEENS: u32 = 12;

/// The columns and diagonals that the queens so far attack.
#[derive(Clone, Copy, Default)]
struct Board {
    placed: u32,
    columns: u32,
    left: u32,
    right: u32,
}

impl Board {
    #[inline(always)]
    fn with_queen(self, column: u32) -> Option<Board> {
        let (Board { placed, columns, left, right }, bit) = (self, 1 << column);
        ((columns | left | right) & bit == 0).then_some(Board {
            placed: placed + 1,
            columns: columns | bit,
            left: (left | bit) << 1,
            right: (right | bit) >> 1,
        })
    }
}

fn queens(pools: &Pools<'_>) {
    fn ours(board: Board) -> u32 {
        let next = (0..black_box(QUEENS)).into_par().filter_map(|column| board.with_queen(column));
        if board.placed == QUEENS { 1 } else { next.map(ours).sum().wait() }
    }
    fn theirs(board: Board) -> u32 {
        let next = (0..black_box(QUEENS)).into_par_iter().filter_map(|column| board.with_queen(column));
        if board.placed == QUEENS { 1 } else { next.map(theirs).sum() }
    }
    let medians = pools
        .row("queens", 14_200)
        .contender("rayon", || pools.rayon.install(|| theirs(Board::default())))
        .contender("wait", || ours(Board::default()))
        .measure();
    pools.compare("queens", &medians, &[("wait", Some(0.7))]);
}
