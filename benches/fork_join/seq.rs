//! What a `seq` clause costs when it holds, in a loop and under recursion.

use crate::common::hits::{self, hit};
use crate::common::row::{Medians, Row};
use crate::common::settings::Settings;
use crate::common::trees::{FIB, FIB_JOINS, FIB_VALUE, fib_serial};
use crate::common::{serrano_pool, verdict};
use serrano::{Policy, fork_seq, future_seq, join_seq};
use std::hint::black_box;

const CLAUSES: u64 = 2_000_000;

pub fn report(settings: &Settings) {
    let pool = serrano_pool(1, Policy::Adaptive);
    let holds = || black_box(true);
    let body = || async { hit() };
    // A macro, so that each clause is awaited in the loop itself, as a user would write it.
    macro_rules! repeat {
        ($clause:expr) => {
            || {
                hits::count(|| {
                    pool.run(async |_| {
                        for _ in 0..CLAUSES {
                            $clause;
                        }
                    })
                })
            }
        };
    }
    let in_a_loop = Row::new(settings, "seq-loop", 1, CLAUSES)
        .per(CLAUSES, "clause")
        .contender("serial", repeat!(body().await))
        .contender("fork_seq", repeat!(fork_seq(holds(), body()).await))
        .contender("future_seq", repeat!(future_seq(holds(), body()).await.await))
        .contender("join_seq", repeat!(join_seq(holds(), body(), async {}).await))
        .measure();
    print_costs("seq-loop", &in_a_loop);

    let under_recursion = Row::new(settings, "seq-recursion", 1, FIB_VALUE)
        .per(FIB_JOINS, "clause")
        .contender("serial", || fib_serial(FIB))
        .contender("join_seq", || pool.run(|_| fib_by_join(FIB)))
        .per(2 * FIB_JOINS, "clause")
        .contender("fork_seq", || hits::count(|| pool.run(|_| fib_by_fork(FIB))))
        .contender("future_seq", || pool.run(|_| fib_by_future(FIB)))
        .measure();
    print_costs("seq-recursion", &under_recursion);
    assert_eq!(pool.stats().tasks, 0, "a clause that holds makes no task");
}

fn print_costs(name: &str, medians: &Medians) {
    if !medians.is_empty() {
        println!("\n{name} (ns per clause that holds, with its body)");
    }
    for clause in ["fork_seq", "future_seq", "join_seq"] {
        if let Some(cost) = medians.of(clause) {
            println!("  {clause:32} {cost:14.1}   target {}", verdict(cost, 10.0));
        }
    }
    if let Some(cost) = medians.of("serial") {
        println!("  {:32} {cost:14.1}", "serial");
    }
}

#[serrano::task]
async fn fib_by_join(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = join_seq(n <= black_box(FIB), fib_by_join(n - 1), fib_by_join(n - 2)).await;
    a + b
}

#[serrano::task]
async fn fib_by_future(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let a = future_seq(n <= black_box(FIB), fib_by_future(n - 1)).await;
    let b = future_seq(n <= black_box(FIB), fib_by_future(n - 2)).await;
    a.await + b.await
}

#[serrano::task]
async fn fib_by_fork(n: u32) {
    if n < 2 {
        return (0..n).for_each(|_| hit());
    }
    fork_seq(n <= black_box(FIB), fib_by_fork(n - 1)).await;
    fork_seq(n <= black_box(FIB), fib_by_fork(n - 2)).await;
}
