//! Programs that must keep compiling: they borrow locals across an `.await`, and their futures are `Send`.

use crate::common::*;
use rayon::prelude::*;
use serrano::prelude::*;
use std::collections::HashMap;

struct Order {
    is_paid: bool,
    total: f64,
    currency: &'static str,
}

async fn handler(orders: &[Order], rates: &HashMap<&str, f64>) -> f64 {
    orders.par().filter(|o| o.is_paid).map(|o| o.total * rates[&o.currency]).sum::<f64>().await
}

async fn mean(values: &[f64]) -> f64 {
    values.par().copied().sum::<f64>().await / values.len() as f64
}

fn long_words(text: &str) -> impl ParIter<Item = &str> {
    text.par().lines().flat_map(|line| line.split(' ')).filter(|word| word.len() > 3)
}

async fn program() {
    let order = |is_paid, total, currency| Order { is_paid, total, currency };
    let orders = [order(true, 2.0, "eur"), order(false, 5.0, "eur"), order(true, 10.0, "mxn")];
    assert_eq!(handler(&orders, &[("eur", 1.5), ("mxn", 0.5)].into()).await, 8.0);

    let mut grid = vec![1.0; 100];
    for _ in 0..3 {
        grid.par_mut().for_each(|cell| *cell *= 2.0).await;
    }
    assert_eq!(mean(&grid).await, 8.0);

    // The iterator itself is held across an await, with closures over references in it.
    let text = String::from("red hot\nchili peppers");
    let (words, limit) = (long_words(&text).map(|word| (word, word.len())), &mut 6);
    serrano::yield_now().await;
    let short = words
        .filter(|(_, length)| length < limit)
        .fold(Vec::new, |run, (word, _)| [run, vec![word]].concat());
    let mut short: Vec<_> = short.flatten().collect().await;
    short.par_mut().sort_by_key(|word| word.len()).await;
    assert_eq!(
        short.par().zip(&grid).find_first(|(word, _)| word.starts_with('c')).await,
        Some((&"chili", &8.0))
    );
}

#[test]
fn the_same_program_runs_on_tokio_on_our_workers_and_under_block_on() {
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    tokio.block_on(tokio.spawn(program())).unwrap();
    futures::executor::block_on(program());
    everywhere(|runtime, depth| depth.run(runtime, |_| program()));
}

#[test]
fn both_preludes_can_be_used_together() {
    fn total(ours: impl IndexedParIter<Item = u32>, theirs: impl IndexedParallelIterator<Item = u32>) -> u32 {
        ours.map(|n| n + 1).sum::<u32>().wait() + theirs.map(|n| n + 1).sum::<u32>()
    }
    let mut numbers = vec![1, 2, 3];
    numbers.par_sort();
    assert_eq!(total(numbers.par().copied(), numbers.par_chunks(1).map(|one| one[0])), 18);
}

#[test]
fn iterators_nest_to_any_depth() {
    fn queens(size: u32, row: u32, taken: [u32; 3]) -> usize {
        let [columns, left, right] = taken;
        let free =
            (0..size).into_par().map(|column| 1 << column).filter(|bit| (columns | left | right) & bit == 0);
        let place = |bit| queens(size, row + 1, [columns | bit, (left | bit) << 1, (right | bit) >> 1]);
        if row == size { 1 } else { free.map(place).sum().wait() }
    }
    let (size, solutions) = if cfg!(miri) { (4, 2) } else { (8, 92) };
    crate::on_any_thread(|| assert_eq!(queens(size, 0, [0; 3]), solutions));
}
