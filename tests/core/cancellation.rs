//! Dropping or cancelling a scope stops everything under it, and the enclosing finish waits for that.

use crate::common::*;
use crate::programs::{RECURSIONS, endless, stuck, woken_from_outside};
use futures::future::select;
use futures::{FutureExt, poll};
use serrano::{cancellable, finish, fork, future, is_cancelled, join, spawn, yield_now};
use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// How many tasks `tangle` leaves waiting for ever.
const STUCK: usize = 6;

/// Tasks under every kind of scope, none of which will ever be woken.
fn tangle(all_stuck: &Gate, drops: &DropCounter) -> impl Future<Output = ()> + Send + use<> {
    let [a, b, c, d, e, f] = [(); STUCK].map(|()| drops.track(stuck(all_stuck)));
    async move {
        spawn(a);
        fork(finish(async { spawn(finish(b)) })).await;
        let handle = future(c);
        join(join(d, e), async { futures::join!(handle, f) }).await;
    }
}

#[test]
fn dropping_a_finish_destroys_its_suspended_tasks_at_any_depth() {
    everywhere(|rt, depth| {
        let (all_stuck, drops) = (&Gate::after(STUCK), &DropCounter::new());
        depth.run(rt, async |_| {
            finish(async { drop(select(finish(tangle(all_stuck, drops)).boxed(), all_stuck.wait()).await) })
                .await;
            drops.assert_all_dropped();
        });
    });
}

#[test]
fn dropping_a_join_destroys_both_branches_and_the_scopes_in_them() {
    everywhere(|rt, depth| {
        let (all_stuck, drops) = (&Gate::after(2 * STUCK), &DropCounter::new());
        depth.run(rt, async |_| {
            let both = join(finish(tangle(all_stuck, drops)), finish(tangle(all_stuck, drops)));
            finish(async { drop(select(both.boxed(), all_stuck.wait()).await) }).await;
            drops.assert_all_dropped();
        });
    });
}

#[test]
fn dropping_a_submission_cancels_it() {
    each_runtime(|rt| {
        let (all_stuck, drops) = (Gate::after(STUCK), DropCounter::new());
        let submission = rt.submit(tangle(&all_stuck, &drops));
        all_stuck.block();
        drop(submission);
        eventually(|| drops.dropped() == STUCK);
    });
}

#[test]
fn cancel_from_any_thread_gives_none_once_all_is_destroyed() {
    everywhere(|rt, depth| {
        let (all_stuck, drops) = (&Gate::after(STUCK), &DropCounter::new());
        depth.run(rt, async |_| {
            let outcome = cancellable(|canceller| {
                let all_stuck_too = all_stuck.clone();
                std::thread::spawn(move || {
                    all_stuck_too.block();
                    canceller.cancel();
                });
                tangle(all_stuck, drops)
            });
            assert_eq!(outcome.await, None);
            drops.assert_all_dropped();
        });
    });
}

#[test]
fn a_task_may_cancel_its_own_scope_and_nothing_outside_it() {
    everywhere(|rt, depth| {
        depth.run(rt, async |_| {
            let bystander = future(woken_from_outside().map(|()| is_cancelled()));
            let outcome = cancellable(async |canceller| {
                spawn(pending());
                spawn(async move { canceller.cancel() });
            });
            assert_eq!((outcome.await, is_cancelled(), bystander.await), (None, false, false));
        });
    });
}

#[test]
fn cancelling_a_scope_that_has_ended_does_nothing() {
    each_runtime(|rt| {
        let late = rt.run(async |_| {
            let canceller = cancellable(async |canceller| canceller).await.unwrap();
            canceller.cancel();
            assert_eq!(finish(async { future(async { 1 }).await }).await, 1);
            canceller
        });
        late.cancel();
    });
}

#[test]
fn a_drop_returns_at_once_and_the_enclosing_finish_waits_for_the_running_task() {
    each_parallel_runtime(|rt| {
        let (running, dropped, drops) = (&Gate::new(), &Gate::new(), &DropCounter::new());
        rt.run(async |cx| {
            finish(async {
                let mut scope = Box::pin(finish(async {
                    cx.spawn(drops.track(async {
                        assert!(!is_cancelled());
                        running.open();
                        dropped.block();
                        assert!(is_cancelled());
                    }));
                    running.block();
                }));
                assert!(poll!(&mut scope).is_pending());
                drop(scope);
                assert_eq!(drops.dropped(), 0);
                dropped.open();
            })
            .await;
            drops.assert_all_dropped();
        });
    });
}

#[test]
fn synchronous_code_deep_in_a_scope_sees_its_cancellation() {
    each_runtime(|rt| {
        let spinning = Gate::new();
        let announce = spinning.clone();
        let leaf = async move {
            announce.open();
            eventually(is_cancelled);
        };
        let submission = rt.submit(async { spawn(finish(async { _ = join(finish(leaf), async {}).await })) });
        spinning.block();
        drop(submission);
    });
    assert!(!is_cancelled());
}

#[test]
fn the_queued_tasks_of_a_cancelled_scope_never_start() {
    each_policy(1, |rt| {
        for depth in DEPTHS {
            let (started, drops) = (&AtomicUsize::new(0), &DropCounter::new());
            depth.run(rt, async |cx| {
                let outcome = cancellable(async |canceller| {
                    for _ in 0..sized(1_000, 5) {
                        let canceller = canceller.clone();
                        cx.spawn(drops.track(async move {
                            started.fetch_add(1, SeqCst);
                            canceller.cancel();
                        }));
                    }
                });
                assert_eq!(outcome.await, None);
            });
            assert_eq!(started.load(SeqCst), 1);
            drops.assert_all_dropped();
        }
    });
}

#[test]
fn a_task_that_only_yields_can_be_cancelled() {
    everywhere(|rt, depth| {
        let started = &Gate::new();
        depth.run(rt, async |cx| {
            let spinner = async {
                loop {
                    started.open();
                    yield_now().await;
                }
            };
            select(finish(async { cx.spawn(spinner) }).boxed(), started.wait()).await;
        });
    });
}

#[test]
#[cfg_attr(miri, ignore = "too slow")]
fn a_timeout_in_tokio_stops_a_deep_recursion() {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let timed_out = |work| {
        tokio.block_on(async {
            tokio::time::timeout(std::time::Duration::from_millis(2), work).await.is_err()
        })
    };
    for kind in RECURSIONS {
        let drops = DropCounter::new();
        each_cooperative_runtime(|rt| {
            let started = Gate::new();
            let submission = rt.submit(drops.track(endless(kind, started.clone())));
            started.block();
            assert!(timed_out(submission.map(drop).boxed()));
        });
        watched("the default pool", || {
            let work = drops.track(endless(kind, Gate::new()));
            assert!(timed_out(finish(async { spawn(work) }).boxed()));
            eventually(|| drops.dropped() == drops.made());
        });
    }
}

#[test]
fn a_destructor_under_a_dropped_finish_may_start_tasks() {
    everywhere(|rt, depth| {
        let (all_stuck, drops) = (&Gate::after(2), &DropCounter::new());
        let with_cleanup = || async {
            let _cleanup = OnDrop::new(|| spawn(drops.track(pending())));
            stuck(all_stuck).await;
        };
        depth.run(rt, async |cx| {
            let scope = finish(async {
                cx.spawn(with_cleanup());
                with_cleanup().await;
            });
            select(scope.boxed(), all_stuck.wait()).await;
        });
        assert_eq!((drops.made(), drops.dropped()), (2, 2));
    });
}
