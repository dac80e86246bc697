//! A cancellation reaches every task under it, whatever that task is doing, and each is destroyed once.

use crate::support::*;
use serrano::{cancellable, finish, promise};
use std::future::pending;

/// The task has suspended once, so it must leave its scope's list while the cancellation walks it.
#[test]
fn cancel_against_complete() {
    check(2, &["completed", "cancelled"], || {
        let (runtime, dropped, completed) = (asleep(workers(1)), &Plain::default(), &Plain::default());
        let (go, signal) = promise();
        runtime.run(|cx| {
            let held = OnDrop(dropped);
            let task = async move {
                let _held = held;
                signal.get().await;
                completed.bump();
            };
            let mut scope = Box::pin(finish(async { cx.spawn(task) }));
            assert!(poll_once(&mut scope).is_pending());
            loom::thread::yield_now();
            assert_eq!(runtime.stats().suspensions, 1);
            loom::explore();
            go.put(());
            drop(scope);
            loom::skip_branch();
            async {}
        });
        assert_eq!(dropped.get(), 1);
        saw(["cancelled", "completed"][completed.get()]);
    });
}

#[test]
fn cancel_against_suspend() {
    check(2, &["never polled", "polled", "suspended"], || {
        let (runtime, dropped, polled) = (asleep(workers(1)), &Plain::default(), &Plain::default());
        beside_the_pool(&runtime, |cx| {
            let held = OnDrop(dropped);
            let task = async move {
                let _held = held;
                polled.bump();
                pending().await
            };
            assert!(poll_once(&mut Box::pin(finish(async { cx.spawn(task) }))).is_pending());
        });
        assert_eq!(dropped.get(), 1);
        saw(["never polled", "polled", "suspended"][polled.get() + runtime.stats().suspensions as usize]);
    });
}

/// The inner finish is kept aside, as if leaked, so only the list of its parent leads to it.
#[test]
fn listing_against_cancellation_from_above() {
    check(2, &["cancelled before it suspended", "cancelled after it suspended"], || {
        let (runtime, dropped) = (asleep(workers(1)), &Plain::default());
        beside_the_pool(&runtime, |cx| {
            let held = OnDrop(dropped);
            let task = async move {
                let _held = held;
                pending().await
            };
            let mut inner = Box::pin(finish(async { cx.spawn(task) }));
            let (ended, _) = block_on(cancellable(async |outer| {
                assert!(poll_once(&mut inner).is_pending());
                outer.cancel();
            }));
            assert_eq!((ended, dropped.get()), (None, 1));
        });
        let suspended = runtime.stats().suspensions > 0;
        saw(if suspended { "cancelled after it suspended" } else { "cancelled before it suspended" });
    });
}

/// Whichever of the two comes last must pass the panic up.
#[test]
fn dropped_finish_against_panic() {
    check(2, &["the job failed", "the task never ran"], || {
        let (runtime, ran) = (asleep(workers(1)), &Tally::default());
        let failed = fails(|| {
            beside_the_pool(&runtime, |cx| {
                let task = async {
                    ran.bump();
                    fail();
                };
                _ = poll_once(&mut Box::pin(finish(async { cx.spawn(task) })));
            });
        });
        assert_eq!(failed, ran.get() == 1);
        saw(if failed { "the job failed" } else { "the task never ran" });
    });
}

/// In a model, the second task to suspend gives its scope shards, and the third is listed in one.
#[test]
fn sharding_against_cancellation() {
    check(2, &["before the shards", "with the shards empty", "with a task in a shard"], || {
        let (runtime, dropped) = (asleep(workers(1)), &Plain::default());
        let suspensions = || runtime.stats().suspensions as usize;
        runtime.run(|cx| {
            let task = |held| async move { (held, pending::<()>().await).1 };
            let mut scope = Box::pin(finish(async {
                cx.spawn(task(OnDrop(dropped)));
                loom::thread::yield_now();
                assert_eq!(suspensions(), 1);
                (0..2).for_each(|_| cx.spawn(task(OnDrop(dropped))));
            }));
            assert!(poll_once(&mut scope).is_pending());
            loom::explore();
            drop(scope);
            loom::skip_branch();
            async {}
        });
        assert_eq!(dropped.get(), 3);
        saw(["before the shards", "with the shards empty", "with a task in a shard"][suspensions() - 1]);
    });
}
