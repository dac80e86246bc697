//! The `seq` clause: where its condition holds, the parent runs the body and no task is made.

use crate::common::*;
use crate::programs::{foreign_yield, woken_from_outside};
use serrano::{Cx, fork_seq, future_seq, join_seq};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

#[test]
fn a_clause_that_holds_runs_its_body_to_the_end_and_makes_no_task() {
    each_runtime(|rt| {
        let log = &Mutex::new(String::new());
        let step = |letter| async move {
            woken_from_outside().await;
            log.lock().unwrap().push(letter);
            letter
        };
        rt.run(async |cx| {
            cx.fork_seq(true, async move { _ = step('a').await }).await;
            let handle = cx.future_seq(true, step('b')).await;
            assert_eq!(*log.lock().unwrap(), "ab");
            assert_eq!(cx.join_seq(true, step('c'), step('d')).await, ('c', 'd'));
            assert_eq!(handle.await, 'b');
        });
        assert_eq!((log.lock().unwrap().as_str(), rt.stats().tasks), ("abcd", 0));
    });
}

#[test]
fn a_clause_that_does_not_hold_makes_a_task() {
    each_runtime(|rt| {
        let gate = Gate::new();
        let (first, opener) = (gate.wait(), gate.clone());
        rt.run(async |_| {
            fork_seq(false, gate.wait()).await;
            let handle = future_seq(false, gate.wait()).await;
            join_seq(false, first, async move { opener.open() }).await;
            handle.await;
        });
        assert_eq!(rt.stats().tasks, 3);
    });
}

/// Each of these counts the leaves of a binary tree, with tasks only above `cutoff`.
#[serrano::task]
async fn by_join(height: u32, cutoff: u32) -> u64 {
    if height == 0 {
        foreign_yield().await;
        return 1;
    }
    let (a, b) = join_seq(height <= cutoff, by_join(height - 1, cutoff), by_join(height - 1, cutoff)).await;
    a + b
}

#[serrano::task]
async fn by_future(height: u32, cutoff: u32) -> u64 {
    if height == 0 {
        return 1;
    }
    let a = future_seq(height <= cutoff, by_future(height - 1, cutoff)).await;
    let b = future_seq(height <= cutoff, by_future(height - 1, cutoff)).await;
    a.await + b.await
}

#[serrano::task]
async fn by_fork<'env>(cx: Cx<'env>, height: u32, cutoff: u32, leaves: &'env AtomicU64) {
    if height == 0 {
        leaves.fetch_add(1, SeqCst);
        return;
    }
    for _ in 0..2 {
        cx.fork_seq(height <= cutoff, by_fork(cx, height - 1, cutoff, leaves)).await;
    }
}

#[test]
fn under_recursion_tasks_are_made_only_above_the_cutoff() {
    const HEIGHT: u32 = 5;
    each_runtime(|rt| {
        for cutoff in [0, 2, HEIGHT] {
            let (before, leaves) = (rt.stats().tasks, AtomicU64::new(0));
            rt.run(|cx| by_fork(cx, HEIGHT, cutoff, &leaves));
            let counts = [
                leaves.into_inner(),
                rt.run(|_| by_join(HEIGHT, cutoff)),
                rt.run(|_| by_future(HEIGHT, cutoff)),
            ];
            assert_eq!(counts, [1 << HEIGHT; 3]);
            let parallel_nodes = (1 << (HEIGHT - cutoff)) - 1;
            assert_eq!(rt.stats().tasks - before, (2 + 1 + 2) * parallel_nodes);
        }
    });
}

#[test]
fn a_panic_in_the_body_is_reported_whether_or_not_the_clause_holds() {
    everywhere(|rt, depth| {
        for holds in [false, true] {
            let boom = || async { fail("boom") };
            let messages = [
                panic_message(|| depth.run(rt, move |_| fork_seq(holds, boom()))),
                panic_message(|| depth.run(rt, async move |_| drop(future_seq(holds, boom()).await))),
                panic_message(|| depth.run(rt, async move |_| future_seq(holds, boom()).await.await)),
                panic_message(|| depth.run(rt, move |_| join_seq(holds, async {}, boom()))),
            ];
            assert_eq!(messages, ["boom"; 4]);
        }
    });
}

#[test]
fn the_handle_of_a_body_that_the_parent_ran_works_like_any_other() {
    each_runtime(|rt| {
        rt.run(async |_| {
            assert_eq!(future_seq(true, async { 1 }).await.result().await.unwrap(), 1);
            assert_eq!(future_seq(true, async { 2 }).await.shared().try_get(), Some(&2));
        });
    });
}

#[test]
fn a_join_in_order_drops_everything_once_wherever_it_is_given_up() {
    each_policy(1, |rt| {
        for polls in 0..4 {
            let drops = DropCounter::new();
            let body = || {
                let value = drops.token();
                drops.track(async { (serrano::yield_now().await, value).1 })
            };
            let (a, b) = (body(), body());
            rt.run(async |_| {
                let mut join = std::pin::pin!(join_seq(true, a, b));
                for poll in 1..=polls {
                    assert_eq!(futures::poll!(&mut join).is_ready(), poll == 3);
                }
            });
            assert_eq!((drops.made(), drops.dropped()), (4, 4));
        }
    });
}
