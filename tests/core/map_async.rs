//! `map_async` and `try_map_async`.

use crate::common::*;
use futures::executor::block_on;
use serrano::{map_async, yield_now};
use std::future::{pending, ready};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn results_come_in_order_and_exactly_the_limit_is_in_flight() {
    everywhere(|rt, depth| {
        let (running, most, full) = (&AtomicUsize::new(0), &AtomicUsize::new(0), &Gate::after(3));
        let words: Vec<String> = (0..sized(40, 5)).map(|n| n.to_string()).collect();
        let copies = depth.run(rt, |cx| {
            cx.map_async(&words, 3, move |word| {
                most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
                async move {
                    full.open();
                    full.wait().await;
                    yield_now().await;
                    running.fetch_sub(1, SeqCst);
                    word.clone()
                }
            })
        });
        assert_eq!((copies, most.load(SeqCst)), (words, 3));
    });
}

#[test]
fn a_slow_item_holds_back_no_later_one() {
    everywhere(|rt, depth| {
        let others = &Gate::after(9);
        let item = move |n| async move {
            if n == 0 {
                others.wait().await
            } else {
                others.open()
            }
            n
        };
        assert!(depth.run(rt, |cx| cx.map_async(0..10, 2, item)).into_iter().eq(0..10));
    });
}

#[test]
fn an_error_ends_the_tasks_and_an_endless_source() {
    everywhere(|rt, depth| {
        let drops = &DropCounter::new();
        let item = move |n| {
            drops.track(async move {
                match n {
                    0 => pending().await,
                    5 => Err(n),
                    _ => Ok(drops.token()),
                }
            })
        };
        depth.run(rt, async |cx| {
            assert_eq!(cx.try_map_async(0_u64.., 2, item).await.unwrap_err(), 5);
            drops.assert_all_dropped();
        });
    });
}

#[test]
fn it_works_from_another_executor_and_with_no_items() {
    assert_eq!(watched("", || block_on(map_async(0..5, 2, |n| ready(n * n)))), [0, 1, 4, 9, 16]);
    assert_eq!(watched("", || block_on(map_async(0..0, 2, ready))), [0; 0]);
}

#[test]
fn a_limit_of_zero_is_refused() {
    assert!(panic_message(|| map_async(0..1, 0, ready)).contains("limit of at least 1"));
}
