//! Nothing that keeps a worker busy can keep other work from it for ever.

use crate::common::*;
use crate::programs::{RECURSIONS, endless, fib, foreign_yield};
use futures::channel::mpsc::unbounded;
use futures::future::{Either, select};
use futures::{FutureExt, StreamExt};
use serrano::{Cx, finish, yield_now};

#[test]
#[cfg_attr(miri, ignore = "too slow")]
fn a_timer_in_a_select_ends_an_endless_recursion_whichever_is_polled_first() {
    each_cooperative_runtime(|rt| {
        for (kind, depth) in RECURSIONS.into_iter().flat_map(|kind| DEPTHS.map(|depth| (kind, depth))) {
            for timer_first in [false, true] {
                let (started, expired) = (Gate::new(), Gate::new());
                let (work, timer) = (endless(kind, started.clone()).boxed(), expired.wait());
                std::thread::spawn(move || {
                    started.block();
                    expired.open();
                });
                // `run` returns only when the recursion has stopped.
                assert!(depth.run(rt, async move |_| match timer_first {
                    true => matches!(select(timer, work).await, Either::Left(_)),
                    false => matches!(select(work, timer).await, Either::Right(_)),
                }));
            }
        }
    });
}

#[test]
#[cfg_attr(miri, ignore = "too slow")]
fn an_outside_job_is_served_while_a_recursion_saturates_the_pool() {
    each_cooperative_runtime(|rt| {
        for kind in RECURSIONS {
            let started = Gate::new();
            let _load = rt.submit(endless(kind, started.clone()));
            started.block();
            // Under work-sharing the job's own tasks would rightly queue behind an ever longer line.
            let (n, value) = if rt.policy() == serrano::Policy::WorkSharing { (1, 1) } else { (3, 2) };
            (0..3).for_each(|_| assert_eq!(rt.run(|_| fib(n)), value));
        }
    });
}

#[test]
fn a_task_that_computes_past_a_tick_between_yields_lets_others_run() {
    for is_foreign in [false, true] {
        each_policy(1, |rt| {
            let ran = &Gate::new();
            rt.run(async |cx| {
                cx.spawn(async { ran.open() });
                while !ran.is_open() {
                    // Stands for a computation that outlasts a tick.
                    std::thread::sleep(std::time::Duration::from_millis(3));
                    if is_foreign { foreign_yield().await } else { serrano::yield_now().await }
                }
            });
        });
    }
}

#[test]
#[cfg_attr(miri, ignore = "too slow")]
fn a_loop_of_scopes_that_never_suspend_gives_way() {
    each_policy(1, |rt| {
        for kind in 0..4 {
            let (started, stop) = (Gate::new(), Gate::new());
            let (announce, stopped) = (started.clone(), stop.clone());
            let busy = async move {
                announce.open();
                while !stopped.is_open() {
                    match kind {
                        0 => _ = serrano::join(async {}, async {}).await,
                        1 => finish(async { serrano::spawn(async {}) }).await,
                        2 => finish(serrano::fork(async {})).await,
                        _ => serrano::future(async {}).await,
                    }
                }
            };
            let load = rt.submit(async { serrano::spawn(busy) });
            started.block();
            rt.run(async |_| stop.open());
            futures::executor::block_on(load).unwrap();
        }
    });
}

/// Runs `hog` on one worker between two other tasks, and tells it when both have run.
fn assert_starves_nobody(hog: impl for<'env> Fn(Cx<'env>, &'env Gate) + Sync) {
    each_policy(1, |rt| {
        for depth in DEPTHS {
            let both_ran = Gate::after(2);
            depth.run(rt, async |cx| {
                finish(async {
                    cx.spawn(async { both_ran.open() });
                    hog(cx, &both_ran);
                    cx.spawn(async { both_ran.open() });
                })
                .await;
            });
        }
    });
}

#[test]
fn two_tasks_that_wake_each_other_starve_nobody() {
    assert_starves_nobody(|cx, enough| {
        let ((ping, mut pings), (pong, mut pongs)) = (unbounded(), unbounded());
        cx.spawn(async move {
            while !enough.is_open() {
                ping.unbounded_send(()).unwrap();
                pongs.next().await;
            }
        });
        cx.spawn(async move {
            while let Some(()) = pings.next().await {
                pong.unbounded_send(()).unwrap();
            }
        });
    });
}

#[test]
fn a_task_that_respawns_itself_starves_nobody() {
    #[serrano::task]
    async fn respawn<'env>(cx: Cx<'env>, enough: &'env Gate, by_fork: bool) {
        match (enough.is_open(), by_fork) {
            (true, _) => {}
            (false, true) => cx.fork(respawn(cx, enough, by_fork)).await,
            (false, false) => cx.spawn(respawn(cx, enough, by_fork)),
        }
    }
    assert_starves_nobody(|cx, enough| cx.spawn(respawn(cx, enough, false)));
    assert_starves_nobody(|cx, enough| cx.spawn(respawn(cx, enough, true)));
}

#[test]
fn a_task_that_wakes_itself_starves_nobody() {
    assert_starves_nobody(|cx, enough| {
        cx.spawn(async {
            while !enough.is_open() {
                foreign_yield().await;
            }
        });
    });
}

/// A tick may let the yielding task go early, so that an endless queue cannot starve it. Few rounds meet one.
#[test]
fn yield_now_goes_behind_the_queued_tasks() {
    each_policy(1, |rt| {
        for depth in DEPTHS {
            let went_behind = |_: &u8| {
                let all_ran = &Gate::after(3);
                depth.run(rt, async |cx| {
                    (0..3).for_each(|_| cx.spawn(async { all_ran.open() }));
                    yield_now().await;
                    all_ran.is_open()
                })
            };
            assert!((0..50).filter(went_behind).count() > 25);
        }
    });
}
