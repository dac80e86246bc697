//! `Limit`.

use crate::common::*;
use futures::poll;
use serrano::{Limit, cancellable, finish, future, join, spawn_limited, yield_now};
use std::future::pending;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// How much of something exists, and the most that ever did.
#[derive(Default)]
pub struct Gauge {
    now: AtomicUsize,
    peak: AtomicUsize,
}

impl Gauge {
    pub fn hold(&self, amount: usize) -> impl Send + '_ {
        self.peak.fetch_max(self.now.fetch_add(amount, SeqCst) + amount, SeqCst);
        OnDrop::new(move || _ = self.now.fetch_sub(amount, SeqCst))
    }

    pub fn peak(&self) -> usize {
        self.peak.load(SeqCst)
    }
}

#[test]
fn ten_thousand_buffers_of_a_mebibyte_stay_near_eight_under_a_limit_of_eight() {
    const SIZE: usize = sized(1 << 20, 16);
    Setup::new(2, Default::default()).check(|runtime| {
        let (bytes, limit, done) = (&Gauge::default(), Limit::new(8), &AtomicUsize::new(0));
        let full = &Gate::after(9);
        runtime.run(async |cx| {
            for _ in 0..sized(10_000, 20) {
                let buffer = Vec::<u8>::with_capacity(SIZE);
                let counted = bytes.hold(buffer.capacity());
                full.open();
                let slow = async move {
                    full.wait().await;
                    for _ in 0..10 {
                        yield_now().await;
                    }
                    done.fetch_add(1, SeqCst);
                    drop((buffer, counted));
                };
                cx.spawn_limited(&limit, slow).await;
            }
        });
        // Eight in tasks, and one in the producer's hand.
        assert_eq!((bytes.peak(), done.load(SeqCst), limit.in_flight()), (9 * SIZE, sized(10_000, 20), 0));
    });
}

#[test]
fn many_producers_share_one_limit() {
    each_runtime(|runtime| {
        let (running, limit) = (&Gauge::default(), &Limit::new(3));
        runtime.run(async |cx| {
            for _ in 0..6 {
                cx.spawn(async move {
                    for _ in 0..sized(30, 2) {
                        let task = async { (running.hold(1), yield_now().await).1 };
                        cx.spawn_limited(limit, task).await;
                    }
                });
            }
        });
        assert!((1..=3).contains(&running.peak()), "{}", running.peak());
    });
}

/// Each level waits for its children, which reach the limit through a join and a future.
#[serrano::task]
async fn tree<'env>(
    cx: serrano::Cx<'env>,
    limit: &'env Limit,
    depth: u32,
    leaves: &'env (AtomicUsize, Gauge),
) {
    if depth == 0 {
        let _working = leaves.1.hold(1);
        yield_now().await;
        leaves.0.fetch_add(1, SeqCst);
        return;
    }
    let child = || cx.spawn_limited(limit, tree(cx, limit, depth - 1, leaves));
    finish(async {
        cx.future(child()).await;
        cx.join(child(), async {}).await;
    })
    .await;
}

#[test]
fn recursion_does_not_deadlock_and_stays_within_the_limit() {
    each_runtime(|runtime| {
        for slots in [1, 2, 5] {
            let (limit, leaves, depth) = (Limit::new(slots), Default::default(), sized(6, 2) as u32);
            runtime.run(|cx| cx.spawn_limited(&limit, tree(cx, &limit, depth, &leaves)));
            assert_eq!((leaves.0.load(SeqCst), limit.in_flight()), (1 << depth, 0));
            assert!(leaves.1.peak() <= slots, "{} of {slots}", leaves.1.peak());
        }
    });
}

#[test]
fn a_deep_recursion_at_a_full_limit_does_not_overflow_the_stack() {
    #[serrano::task]
    async fn chain(limit: Limit, left: usize, end: Gate) {
        if left == 0 { end.open() } else { spawn_limited(&limit, chain(limit.clone(), left - 1, end)).await }
    }
    each_policy(2, |runtime| {
        let end = Gate::new();
        runtime.run(|_| chain(Limit::new(1), sized(50_000, 20), end.clone()));
        assert!(end.is_open());
    });
}

#[test]
fn a_task_of_one_limit_waits_for_a_slot_of_another() {
    each_runtime(|runtime| {
        let (outer, inner, release) = (&Limit::new(1), &Limit::new(1), &Gate::new());
        runtime.run(async |cx| {
            cx.spawn_limited(inner, release.wait()).await;
            let task = async move {
                let mut second =
                    Box::pin(cx.spawn_limited(inner, async { assert_eq!(inner.in_flight(), 1) }));
                let started = runtime.stats().tasks;
                assert!(poll!(&mut second).is_pending());
                assert_eq!(runtime.stats().tasks, started);
                release.open();
                second.await;
            };
            cx.spawn_limited(outer, task).await;
        });
    });
}

#[test]
fn slots_go_to_waiters_in_order_and_one_that_gives_up_loses_none() {
    each_runtime(|runtime| {
        let (limit, release, order) = (&Limit::new(1), &Gate::new(), &Mutex::new(Vec::new()));
        runtime.run(async |cx| {
            let waiter = |n| Box::pin(cx.spawn_limited(limit, async move { order.lock().unwrap().push(n) }));
            let mut waiters = [0, 1, 2, 3].map(waiter);
            finish(async {
                cx.spawn_limited(limit, release.wait()).await;
                for waiter in &mut waiters {
                    assert!(poll!(waiter).is_pending());
                }
                release.open();
            })
            .await;
            let [granted, queued, third, fourth] = waiters;
            drop((queued, granted));
            futures::future::join(fourth, third).await;
        });
        assert_eq!((&order.lock().unwrap()[..], limit.in_flight()), (&[2, 3][..], 0));
    });
}

#[test]
fn panics_and_cancellation_free_their_slots() {
    each_runtime(|runtime| {
        let limit = &Limit::new(2);
        runtime.run(|_| async {
            let failed = caught(finish(spawn_limited(limit, async { fail("task") }))).await;
            assert_eq!((failed, limit.in_flight()), (Err("task".into()), 0));
            let stopped = cancellable(async |all| {
                spawn_limited(limit, pending()).await;
                spawn_limited(limit, pending()).await;
                join(future(spawn_limited(limit, pending())), async move { all.cancel() }).await;
            });
            assert_eq!((stopped.await, limit.in_flight()), (None, 0));
        });
    });
}

#[test]
fn a_cancelled_producer_stops_even_though_its_tasks_have_freed_their_slots() {
    each_runtime(|runtime| {
        let limit = &Limit::new(2);
        let ended = runtime.run(|_| {
            cancellable(async |all| {
                all.cancel();
                spawn_limited(limit, async {}).await;
                unreachable!("it would produce for ever");
            })
        });
        assert_eq!((ended, limit.in_flight()), (None, 0));
    });
}

#[test]
fn misuse_names_the_remedy() {
    assert!(panic_message(|| Limit::new(0)).contains("at least 1"));
    let limit = Limit::new(1);
    let outside = panic_message(|| futures::executor::block_on(spawn_limited(&limit, async {})));
    assert!(outside.contains("`spawn_limited` was used outside any finish"), "{outside}");
    assert_eq!(limit.in_flight(), 0);
}
