//! A work-first fork: the child and the parent's continuation each run once, wherever they end up.

use crate::support::*;
use serrano::{Policy, finish, worker_index};
use std::sync::Arc;

#[test]
fn continuation_hand_over() {
    check(1, &["the parent stayed", "the parent was stolen"], || {
        let runtime = asleep(workers(2).policy(Policy::WorkFirst));
        let (parent, child) = (&Plain::default(), &Plain::default());
        on_a_worker(&runtime, async |cx| {
            let forked_on = worker_index();
            parent.bump();
            child.bump();
            finish(async {
                cx.fork(async { child.bump() }).await;
                parent.bump();
                saw(if worker_index() == forked_on { "the parent stayed" } else { "the parent was stolen" });
            })
            .await;
            assert_eq!((parent.get(), child.get()), (2, 2));
        });
    });
}

/// The child holds its worker until the continuation has run.
#[test]
fn continuation_against_going_to_sleep() {
    check(2, &["the parent was stolen"], || {
        let (runtime, gate) = (asleep(workers(2).policy(Policy::WorkFirst)), &Gate::default());
        on_a_worker(&runtime, async |cx| {
            let forked_on = worker_index();
            cx.fork(async { gate.wait() }).await;
            loom::skip_branch();
            assert_ne!(worker_index(), forked_on);
            gate.open();
            saw("the parent was stolen");
        });
    });
}

/// A parent that is slow to return has its child taken by the pool's timer, which this model plays.
#[test]
fn rescue_of_a_child_against_its_parent() {
    check(1, &["the child stayed", "the child was rescued"], || {
        let (runtime, child) = (asleep(workers(2).policy(Policy::WorkFirst)), &Plain::default());
        let pool = runtime.handle();
        on_a_worker(&runtime, async |cx| {
            let rescued = Arc::new(Tally::default());
            let counted = rescued.clone();
            let timer = loom::thread::spawn(move || pool.rescue_forks(|| counted.bump()));
            child.bump();
            cx.fork(async {
                loom::skip_branch();
                child.bump();
            })
            .await;
            timer.join().unwrap();
            saw(["the child stayed", "the child was rescued"][rescued.get()]);
        });
        assert_eq!(child.get(), 2);
    });
}

/// The parent polls its fork once and then holds the worker, so only the rescue orders the child after it.
#[test]
fn rescue_of_a_child_whose_parent_computes_on() {
    check(1, &["the child was rescued"], || {
        let runtime = asleep(workers(2).policy(Policy::WorkFirst));
        let (pool, child, gate) = (runtime.handle(), &Plain::default(), &Gate::default());
        on_a_worker(&runtime, async |cx| {
            loom::thread::spawn(move || {
                let rescued = Tally::default();
                while rescued.get() == 0 {
                    loom::thread::yield_now();
                    pool.rescue_forks(|| rescued.bump());
                }
            });
            child.bump();
            let mut fork = cx.fork(async {
                loom::skip_branch();
                child.bump();
                gate.open();
            });
            assert!(poll_once(&mut fork).is_pending());
            gate.wait();
            saw("the child was rescued");
        });
    });
}
