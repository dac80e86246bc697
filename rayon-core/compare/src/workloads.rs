//! What is timed, in rayon alone.

use rayon::prelude::*;
use std::collections::HashMap;
use std::hint::black_box;

/// A name, and a function that prepares the input. What that returns is timed, and gives the answer.
pub type Workload = (&'static str, fn() -> Box<dyn FnMut() -> u64>);

pub const ALL: &[Workload] = &[
    ("fib(30) by `join`", || Box::new(|| fib(black_box(30)))),
    ("a tree of scopes, 18 deep", || Box::new(|| tree(black_box(18)))),
    ("a flat scope of 200,000", flat_scope),
    ("11 queens by nested iterators", || Box::new(|| queens(black_box(11), 0, 0, 0))),
    ("1,000 sums of 2,000 items, from outside the pool", short_sums),
    ("sort 500,000 numbers", sort),
    ("collect 200,000 pairs into a map", collect_map),
    ("a skewed loop", || Box::new(skewed)),
];

/// A cheap hash, as a source of data and of work.
pub fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 31)).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    value ^ (value >> 29)
}

/// Depends on every value, and on their order.
pub fn digest(values: impl IntoIterator<Item = u64>) -> u64 {
    values.into_iter().fold(0, |digest, value| digest.rotate_left(5).wrapping_add(value))
}

fn fib(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = rayon::join(|| fib(n - 1), || fib(n - 2));
    a + b
}

fn tree(depth: u32) -> u64 {
    if depth == 0 {
        return 1;
    }
    let (mut left, mut right) = (0, 0);
    rayon::scope(|scope| {
        scope.spawn(|_| left = tree(depth - 1));
        scope.spawn(|_| right = tree(depth - 1));
    });
    left + right
}

fn flat_scope() -> Box<dyn FnMut() -> u64> {
    let mut slots = vec![0_u64; 200_000];
    Box::new(move || {
        rayon::scope(|scope| slots.iter_mut().for_each(|slot| scope.spawn(move |_| *slot += 1)));
        slots.iter().sum()
    })
}

/// The last three are the squares of the next row that are under attack, by each line of attack.
fn queens(size: u32, columns: u32, rising: u32, falling: u32) -> u64 {
    if columns.count_ones() == size {
        return 1;
    }
    (0..size)
        .into_par_iter()
        .map(|column| 1 << column)
        .filter(|square| (columns | rising | falling) & square == 0)
        .map(|square| queens(size, columns | square, (rising | square) << 1, (falling | square) >> 1))
        .sum()
}

fn short_sums() -> Box<dyn FnMut() -> u64> {
    let numbers: Vec<u64> = (0..2_000).collect();
    Box::new(move || (0..1_000).map(|_| black_box(&numbers).par_iter().sum::<u64>()).sum())
}

fn sort() -> Box<dyn FnMut() -> u64> {
    let shuffled: Vec<u64> = (0..500_000).map(mix).collect();
    let mut numbers = shuffled.clone();
    Box::new(move || {
        numbers.copy_from_slice(&shuffled);
        numbers.par_sort();
        digest(numbers.iter().copied())
    })
}

fn collect_map() -> Box<dyn FnMut() -> u64> {
    Box::new(|| {
        let map: HashMap<u64, u64> = (0..200_000_u64).into_par_iter().map(|key| (mix(key), key)).collect();
        map.iter().fold(0, |digest, (key, value)| digest ^ key.wrapping_add(*value))
    })
}

/// The cost of an item grows with the square of its index.
fn skewed() -> u64 {
    let item = |index: u32| (0..index * index / 512).fold(index.into(), |value, _| mix(value));
    (0..2_000).into_par_iter().map(item).reduce(|| 0, u64::wrapping_add)
}
