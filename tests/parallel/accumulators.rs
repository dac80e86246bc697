//! Finish accumulators.

use crate::common::*;
use serrano::{Accumulator, finish, finish_max, finish_min, finish_product, finish_reduce, finish_sum};
use std::sync::{Arc, OnceLock};

#[serrano::task]
async fn count_leaves(depth: u32, leaves: Accumulator<u64>) {
    match depth {
        0 => leaves.put(1),
        _ => (0..3).for_each(|_| serrano::spawn(count_leaves(depth - 1, leaves))),
    }
}

#[test]
fn the_total_has_what_tasks_at_any_depth_put() {
    everywhere(|runtime, depth| {
        let levels = sized(6, 2) as u32;
        let leaves = depth.run(runtime, move |_| finish_sum(move |leaves| count_leaves(levels, leaves)));
        assert_eq!(leaves, 3_u64.pow(levels));
    });
}

#[test]
fn each_operator_gives_its_result_or_its_identity() {
    each_runtime(|runtime| {
        runtime.run(async |cx| {
            let put_all =
                |count: i64| move |all: Accumulator<i64>| cx.forall(1..count + 1, move |n| all.put(n));
            assert_eq!((finish_sum(put_all(10)).await, finish_sum(put_all(0)).await), (55, 0));
            assert_eq!((finish_product(put_all(10)).await, finish_product(put_all(0)).await), (3_628_800, 1));
            assert_eq!((finish_min(put_all(10)).await, finish_min(put_all(0)).await), (Some(1), None));
            assert_eq!((finish_max(put_all(10)).await, finish_max(put_all(0)).await), (Some(10), None));
            // The starting value counts once, so a total can carry over from one finish to the next.
            assert_eq!(finish_reduce(100, |a, b| a + b, put_all(10)).await, 155);
        });
    });
}

#[test]
fn a_nan_loses_to_any_number_in_any_order() {
    for numbers in [[f64::NAN, 1.0, 2.0], [1.0, f64::NAN, 2.0], [2.0, 1.0, f64::NAN]] {
        let put_all = async move |all: Accumulator<f64>| numbers.into_iter().for_each(|x| all.put(x));
        assert_eq!(serrano::run(|_| finish_min(put_all)), Some(1.0));
        assert_eq!(serrano::run(|_| finish_max(put_all)), Some(2.0));
    }
}

#[test]
fn many_open_accumulators_keep_their_values_apart() {
    each_cooperative_runtime(|runtime| {
        let (count, all_open) = (sized(100, 20), &Gate::after(sized(100, 20)));
        let total = runtime.run(|cx| {
            finish_sum(move |outer| {
                cx.forall(0..count, move |i| async move {
                    let inner = finish_sum(move |inner| async move {
                        inner.put(i);
                        all_open.open();
                        all_open.wait().await;
                        cx.forall(0..3, move |_| inner.put(i)).await;
                    });
                    assert_eq!(inner.await, 4 * i);
                    outer.put(1);
                })
            })
        });
        assert_eq!(total, count);
    });
}

#[test]
fn workers_do_not_wait_for_each_others_operation() {
    each_parallel_runtime(|runtime| {
        let both = Gate::after(2);
        let started = &Gate::after(2);
        let add = move |a: u32, b: u32| {
            both.meet();
            a + b
        };
        let put_twice = move |sum: Accumulator<u32>| {
            started.meet();
            sum.put(1);
            sum.put(2);
        };
        assert_eq!(
            runtime.run(|cx| finish_reduce(0, add, move |sum| cx.forall(0..2, move |_| put_twice(sum)))),
            6
        );
    });
}

#[test]
fn another_thread_and_the_operation_itself_may_put() {
    let own = Arc::new(OnceLock::<Accumulator<u32>>::new());
    let seen = own.clone();
    let add = move |a, b| {
        if b == 20 {
            seen.get().unwrap().put(300);
        }
        a + b
    };
    let total = serrano::run(|_| {
        finish_reduce(0, add, async move |sum| {
            own.set(sum).unwrap();
            sum.put(1);
            sum.put(20);
            std::thread::spawn(move || sum.put(4000)).join().unwrap();
        })
    });
    assert_eq!(total, 4321);
}

#[test]
fn a_put_after_the_finish_panics() {
    each_policy(1, |runtime| {
        let message = panic_message(|| {
            runtime.run(async |_| {
                let mut escaped = None;
                finish_sum(async |sum: Accumulator<u32>| escaped.insert(sum).put(1)).await;
                escaped.unwrap().put(2);
            })
        });
        assert!(message.contains("whose finish has ended"), "{message}");
    });
}

#[test]
fn a_swallowed_panic_of_the_operation_never_gives_a_wrong_total() {
    let broken = |a: u32, _| {
        fail("operation");
        a
    };
    let body = async |sum: Accumulator<u32>| {
        sum.put(1);
        assert_eq!(panic_message(|| sum.put(2)), "operation");
    };
    assert!(panic_message(|| serrano::run(|_| finish_reduce(0, broken, body))).contains("total is missing"));
}

#[test]
fn a_dropped_or_failed_accumulator_drops_its_values_and_its_operation() {
    each_cooperative_runtime(|runtime| {
        let (drops, all_put) = (&DropCounter::new(), &Gate::after(10));
        let keep_first = || {
            let held = drops.token();
            move |a: Token, _| {
                let _held = &held;
                a
            }
        };
        runtime.run(async |cx| {
            let endless = finish_reduce(drops.token(), keep_first(), move |tokens| {
                cx.forall(0..10, move |_| async move {
                    let _late = OnDrop::new(|| tokens.put(drops.token()));
                    tokens.put(drops.token());
                    all_put.open();
                    std::future::pending().await
                })
            });
            finish(async { _ = futures::future::select(Box::pin(endless), all_put.wait()).await }).await;
            let failing = finish_reduce(drops.token(), keep_first(), async |tokens| {
                tokens.put(drops.token());
                cx.spawn(async { fail("task") });
            });
            assert_eq!(caught(failing).await.err().as_deref(), Some("task"));
            drops.assert_all_dropped();
        });
    });
}
