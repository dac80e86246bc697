//! Tasks in scopes: a binary tree, twelve queens, skynet, a flat loop, and many short rounds.

#[path = "../../examples/nqueens/queens.rs"]
mod queens;

use crate::common::hits::{self, hit};
use crate::common::row::{Target, goal, target};
use crate::common::trees::{self, TREE, TREE_LEAVES, TREE_TASKS};
use crate::pools::{Pools, Spawner};
use queens::Board;
use rayon::prelude::*;
use serrano::{Cx, finish, future};
use std::array::from_fn;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub fn report(pools: &Pools<'_>) {
    tree(pools);
    twelve_queens(pools);
    skynet(pools);
    rounds(pools, "flat", 1, 1_000_000, &[target("rayon", [0.9, 0.8]), goal("rayon", [0.5, 0.5])]);
    rounds(pools, "rounds", 10_000, 16, &[goal("rayon", [0.6, 0.6])]);
}

fn tree(pools: &Pools<'_>) {
    let rayon = || hits::count(|| pools.rayon.install(|| trees::tree_rayon(TREE)));
    pools
        .row("tree-spawn", TREE_LEAVES)
        .per(TREE_TASKS, "task")
        .contender("serrano", || hits::count(|| pools.serrano.run(|_| trees::tree_of_spawns(TREE))))
        .contender("rayon", rayon)
        .contender("rayon-join", || hits::count(|| pools.rayon.install(|| tree_rayon_join(TREE))))
        .contender("tokio", || hits::count(|| pools.on_tokio(|on| tree_of_handles(on, TREE))))
        .contender("async-executor", || hits::count(|| pools.on_executor(|on| tree_of_handles(on, TREE))))
        .contender("chili", || hits::count(|| tree_chili(&mut pools.chili.scope(), TREE)))
        .contender("serial", || hits::count(|| tree_serial(TREE)))
        .report(&[target("rayon", [0.8, 0.6]), goal("rayon", [0.5, 0.4]), target("tokio", [0.1, 0.1])]);
    pools
        .row("tree-work-first", TREE_LEAVES)
        .per(TREE_TASKS, "task")
        .contender("serrano", || hits::count(|| pools.work_first.run(|_| trees::tree_of_forks(TREE))))
        .contender("rayon", rayon)
        .report(&[target("rayon", [1.5, 1.5]), goal("rayon", [1.0, 0.8])]);
}

#[serrano::task]
async fn tree_of_handles(on: impl Spawner, n: u32) {
    if n < 2 {
        return hit();
    }
    let (a, b) = (on.start(tree_of_handles(on, n - 1)), on.start(tree_of_handles(on, n - 2)));
    a.await;
    b.await;
}

fn tree_rayon_join(n: u32) {
    if n < 2 {
        return hit();
    }
    rayon::join(|| tree_rayon_join(n - 1), || tree_rayon_join(n - 2));
}

fn tree_chili(scope: &mut chili::Scope<'_>, n: u32) {
    if n < 2 {
        return hit();
    }
    scope.join(|scope| tree_chili(scope, n - 1), |scope| tree_chili(scope, n - 2));
}

fn tree_serial(n: u32) {
    if black_box(n) < 2 {
        return hit();
    }
    tree_serial(n - 1);
    tree_serial(n - 2);
}

/// A task per placement: with a scope at each, and then as the example does it, all in one scope.
fn twelve_queens(pools: &Pools<'_>) {
    const SOLUTIONS: u64 = 14_200;
    const PLACEMENTS: u64 = 856_188;
    let board = Board::new(black_box(12)).expect("twelve columns fit");
    let solutions = |search: &dyn Fn(&AtomicU64)| {
        let found = AtomicU64::new(0);
        search(&found);
        found.into_inner()
    };
    pools
        .row("queens-nested", SOLUTIONS)
        .per(PLACEMENTS, "task")
        .contender("serrano", || solutions(&|found| pools.serrano.run(|cx| nested(cx, board, found))))
        .contender("rayon", || solutions(&|found| pools.rayon.install(|| nested_rayon(board, found))))
        .contender("rayon-join", || pools.rayon.install(|| queens_rayon_join(board)))
        .contender("serial", || queens::count_serially(board))
        .report(&[target("rayon", [0.8, 0.6]), goal("rayon", [0.5, 0.4])]);
    pools
        .row("queens-one-scope", SOLUTIONS)
        .per(PLACEMENTS, "task")
        .contender("serrano", || pools.serrano.run(|_| queens::count(board, u32::MAX)))
        .contender("rayon", || solutions(&|found| pools.rayon.scope(|s| one_scope_rayon(s, board, found))))
        .contender("serial", || queens::count_serially(board))
        .report(&[target("rayon", [0.8, 0.6]), goal("rayon", [0.5, 0.4])]);
}

#[serrano::task]
async fn nested<'env>(cx: Cx<'env>, board: Board, found: &'env AtomicU64) {
    if board.is_full() {
        found.fetch_add(1, Relaxed);
    }
    finish(async move { board.placements().for_each(|next| cx.spawn(nested(cx, next, found))) }).await;
}

fn nested_rayon(board: Board, found: &AtomicU64) {
    if board.is_full() {
        found.fetch_add(1, Relaxed);
    }
    rayon::scope(|scope| board.placements().for_each(|next| scope.spawn(move |_| nested_rayon(next, found))));
}

/// Joins the first placement with the others, which needs neither an allocation nor a shared count.
fn queens_rayon_join(board: Board) -> u64 {
    fn each(first: Option<Board>, mut others: impl Iterator<Item = Board> + Send) -> u64 {
        let Some(first) = first else { return 0 };
        let Some(second) = others.next() else { return queens_rayon_join(first) };
        let (a, b) = rayon::join(|| queens_rayon_join(first), || each(Some(second), others));
        a + b
    }
    let mut placements = board.placements();
    u64::from(board.is_full()) + each(placements.next(), placements)
}

fn one_scope_rayon<'s>(scope: &rayon::Scope<'s>, board: Board, found: &'s AtomicU64) {
    if board.is_full() {
        found.fetch_add(1, Relaxed);
    }
    board.placements().for_each(|next| scope.spawn(move |scope| one_scope_rayon(scope, next, found)));
}

/// A range of numbers, summed by a tree of tasks that has ten children at each node and a leaf per number.
#[derive(Clone, Copy)]
struct Span {
    first: u64,
    length: u64,
}

impl Span {
    fn tenth(self, index: usize) -> Self {
        let length = self.length / 10;
        Self { first: self.first + index as u64 * length, length }
    }
}

fn skynet(pools: &Pools<'_>) {
    let all = black_box(Span { first: 0, length: 1_000_000 });
    pools
        .row("skynet", all.length * (all.length - 1) / 2)
        .per(1_111_110, "task")
        .contender("serrano", || pools.serrano.run(|_| skynet_futures(all)))
        .contender("rayon", || pools.rayon.install(|| skynet_rayon(all)))
        .contender("rayon-iter", || pools.rayon.install(|| skynet_rayon_iter(all)))
        .contender("tokio", || pools.on_tokio(|on| skynet_handles(on, all)))
        .contender("async-executor", || pools.on_executor(|on| skynet_handles(on, all)))
        .contender("serial", || skynet_serial(all))
        .report(&[target("rayon", [0.9, 0.8]), goal("rayon", [0.5, 0.4]), target("tokio", [0.1, 0.1])]);
}

#[serrano::task]
async fn skynet_futures(span: Span) -> u64 {
    if span.length == 1 {
        return span.first;
    }
    let mut sum = 0;
    for part in from_fn::<_, 10, _>(|index| future(skynet_futures(span.tenth(index)))) {
        sum += part.await;
    }
    sum
}

#[serrano::task]
async fn skynet_handles(on: impl Spawner, span: Span) -> u64 {
    if span.length == 1 {
        return span.first;
    }
    let mut sum = 0;
    for part in from_fn::<_, 10, _>(|index| on.start(skynet_handles(on, span.tenth(index)))) {
        sum += part.await;
    }
    sum
}

fn skynet_rayon(span: Span) -> u64 {
    if span.length == 1 {
        return span.first;
    }
    let mut parts = [0; 10];
    rayon::scope(|scope| {
        for (index, part) in parts.iter_mut().enumerate() {
            scope.spawn(move |_| *part = skynet_rayon(span.tenth(index)));
        }
    });
    parts.iter().sum()
}

fn skynet_rayon_iter(span: Span) -> u64 {
    if span.length == 1 {
        return span.first;
    }
    (0..10).into_par_iter().map(|index| skynet_rayon_iter(black_box(span.tenth(index)))).sum()
}

fn skynet_serial(span: Span) -> u64 {
    if span.length == 1 { span.first } else { (0..10).map(|i| skynet_serial(black_box(span.tenth(i)))).sum() }
}

/// `rounds` scopes in a row, of `tasks` empty tasks each.
fn rounds(pools: &Pools<'_>, name: &str, rounds: u64, tasks: u64, targets: &[Target]) {
    let ours = async || {
        for _ in 0..rounds {
            trees::flat(tasks).await;
        }
    };
    let rayon = || (0..rounds).for_each(|_| trees::flat_rayon(tasks));
    pools
        .row(name, rounds * tasks)
        .per(rounds * tasks, "task")
        .contender("serrano", || hits::count(|| pools.serrano.run(|_| ours())))
        .contender("rayon", || hits::count(|| pools.rayon.install(rayon)))
        .contender("tokio", || hits::count(|| pools.on_tokio(|on| rounds_of_handles(on, rounds, tasks))))
        .contender("async-executor", || {
            hits::count(|| pools.on_executor(|on| rounds_of_handles(on, rounds, tasks)))
        })
        .contender("serial", || hits::count(|| trees::flat_serial(rounds * tasks)))
        .report(targets);
}

async fn rounds_of_handles(on: impl Spawner, rounds: u64, tasks: u64) {
    for _ in 0..rounds {
        for handle in (0..tasks).map(|_| on.start(async { hit() })).collect::<Vec<_>>() {
            handle.await;
        }
    }
}
