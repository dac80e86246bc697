//! The parallel map over a stream.

use crate::common::*;
use crate::limits::Gauge;
use futures::executor::block_on;
use futures::stream::{FusedStream, iter};
use futures::{StreamExt, poll};
use serrano::{map_stream, map_stream_unordered, spawn, worker_index, yield_now};
use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn every_item_is_mapped_once_and_the_bound_holds() {
    each_seed(sized(2, 1), |mut random| {
        everywhere(|runtime, depth| {
            let (bound, length) = (random.usize(1..10), random.usize(0..sized(60, 6)));
            let delays = &Vec::from_iter((0..length).map(|_| random.usize(0..4)));
            let taken = &Gauge::default();
            let (ordered, mut unordered): (Vec<_>, Vec<_>) = depth.run(runtime, |cx| async move {
                let map = |n: usize| {
                    let counted = taken.hold(1);
                    async move {
                        for _ in 0..delays[n] {
                            yield_now().await;
                        }
                        (n, counted)
                    }
                };
                let read = |(n, _)| n;
                let ordered = cx.map_stream(iter(0..length), bound, map).map(read).collect().await;
                (ordered, cx.map_stream_unordered(iter(0..length), bound, map).map(read).collect().await)
            });
            unordered.sort();
            assert_eq!([ordered, unordered], [(); 2].map(|()| Vec::from_iter(0..length)));
            // The reader has one in hand.
            assert!(taken.peak() <= bound + 1, "{} of {bound}", taken.peak());
        });
    });
}

#[test]
fn items_run_in_parallel() {
    each_parallel_runtime(|runtime| {
        for depth in DEPTHS {
            let both = &Gate::after(2);
            let count =
                depth.run(runtime, |cx| cx.map_stream(iter(0..2), 2, |_| async { both.meet() }).count());
            assert_eq!(count, 2);
        }
    });
}

#[test]
fn unread_results_count_against_the_bound() {
    each_runtime(|runtime| {
        let (taken, first, others) = (&AtomicUsize::new(0), &Gate::new(), &Gate::after(3));
        runtime.run(async |cx| {
            let source = iter(0..).inspect(|_| _ = taken.fetch_add(1, SeqCst));
            let mut results = cx.map_stream(source, 4, |n| async move {
                if n == 0 {
                    first.wait().await
                } else {
                    others.open()
                }
                n
            });
            assert!(poll!(results.next()).is_pending());
            others.wait().await;
            yield_now().await;
            assert!(poll!(results.next()).is_pending());
            assert_eq!(taken.load(SeqCst), 4);
            first.open();
            assert_eq!((results.next().await, taken.load(SeqCst)), (Some(0), 5));
        });
    });
}

#[test]
fn unordered_results_pass_a_slow_item_and_are_bounded_too() {
    each_runtime(|runtime| {
        let (taken, slow) = (&AtomicUsize::new(0), &Gate::new());
        runtime.run(async |cx| {
            let source = iter(0..10).inspect(|_| _ = taken.fetch_add(1, SeqCst));
            let mut results = cx.map_stream_unordered(source, 2, |n| async move {
                if n == 0 {
                    slow.wait().await;
                }
                n
            });
            for n in 1..10 {
                assert_eq!((results.next().await, taken.load(SeqCst)), (Some(n), 10.min(n + 2)));
            }
            slow.open();
            assert_eq!(results.collect::<Vec<_>>().await, [0]);
        });
    });
}

#[test]
fn results_come_while_the_source_waits_and_from_any_executor() {
    let (sender, source) = futures::channel::mpsc::unbounded();
    let mut results = map_stream(source, 4, |n: u32| async move { (n, worker_index().is_some()) });
    watched("outside", || {
        for n in 0..5 {
            assert!(block_on(async { poll!(results.next()) }).is_pending());
            sender.unbounded_send(n).unwrap();
            assert_eq!(block_on(results.next()), Some((n, true)));
        }
        drop(sender);
        assert_eq!([block_on(results.next()), block_on(results.next())], [None, None]);
        assert!(results.is_terminated());
    });
}

#[test]
fn maps_chain_inside_a_tokio_task() {
    let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let sum = tokio.spawn(async {
        let doubled = map_stream(iter(1..=20), 3, |n| async move { 2 * n });
        let mut results = map_stream_unordered(doubled, 2, |n| async move { n + 1 });
        let mut sum = 0;
        while let Some(n) = results.next().await {
            sum += n;
        }
        sum
    });
    assert_eq!(watched("tokio", || tokio.block_on(sum)).unwrap(), 440);
}

#[test]
fn the_stream_ends_only_after_what_its_tasks_started() {
    each_runtime(|runtime| {
        let (release, drops) = (&Gate::new(), &DropCounter::new());
        runtime.run(async |cx| {
            let mut results = cx.map_stream(iter([()]), 1, |()| async { spawn(drops.track(release.wait())) });
            assert_eq!(results.next().await, Some(()));
            assert!(poll!(results.next()).is_pending());
            release.open();
            assert_eq!((results.next().await, drops.dropped()), (None, 1));
        });
    });
}

#[test]
fn dropping_the_stream_cancels_its_tasks() {
    each_runtime(|runtime| {
        let drops = DropCounter::new();
        runtime.run(|_| async {
            let mut results = map_stream(iter(0..), 5, |_| drops.track(pending::<()>()));
            assert!(poll!(results.next()).is_pending());
        });
        assert_eq!((drops.made(), drops.dropped()), (5, 5));
    });
}

#[test]
fn a_panic_cancels_the_other_items_and_ends_the_stream() {
    each_runtime(|runtime| {
        let drops = DropCounter::new();
        runtime.run(|_| async {
            let item = |n| drops.track(async move { if n == 2 { fail("item") } else { pending().await } });
            let mut results = map_stream(iter(0..), 4, item);
            assert_eq!(caught(results.next()).await, Err("item".into()));
            drops.assert_all_dropped();
            assert_eq!(results.next().await, None);
        });
    });
}

#[test]
fn a_bound_of_zero_names_the_remedy() {
    assert!(panic_message(|| map_stream(iter(0..1), 0, |_| async {})).contains("at least 1"));
}
