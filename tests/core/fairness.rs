//! Nothing that keeps a worker busy can keep other work from it for ever.

use crate::common::*;
use crate::programs::{RECURSIONS, endless, fib, foreign_yield};
use futures::channel::mpsc::unbounded;
use futures::future::{Either, select};
use futures::{FutureExt, StreamExt};
use serrano::{Cx, finish, yield_now};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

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

/// How the many tasks of a heavy job become ready, all at once.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flood {
    New,
    Yielded,
    WokenByATask,
    WokenFromOutside,
}

const FLOOD: usize = 4_000;

/// What a heavy job and a light one share.
#[derive(Default)]
struct Contest {
    leaves: AtomicUsize,
    has_begun: Gate,
    is_over: Gate,
    for_the_next_leaf: Mutex<Option<Gate>>,
}

impl Contest {
    fn leaf(&self) {
        self.leaves.fetch_add(1, SeqCst);
        self.has_begun.open();
        self.for_the_next_leaf.lock().unwrap().take().inspect(Gate::open);
        if !self.is_over.is_open() {
            // Stands for a computation, and leaves the core to the ticker.
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
    }

    async fn heavy_job(self: Arc<Self>, flood: Flood, all_started: Gate, go: Gate) {
        for _ in 0..FLOOD {
            let (contest, all_started, go) = (self.clone(), all_started.clone(), go.clone());
            serrano::spawn(async move {
                all_started.open();
                match flood {
                    Flood::New => {}
                    Flood::Yielded => {
                        while !all_started.is_open() {
                            yield_now().await;
                        }
                    }
                    Flood::WokenByATask | Flood::WokenFromOutside => go.wait().await,
                }
                contest.leaf();
            });
        }
        if flood == Flood::WokenByATask {
            all_started.wait().await;
            go.open();
        }
    }

    /// Becomes ready in every way in turn, and says how many leaves had run by then.
    async fn light_job(&self) -> usize {
        yield_now().await;
        foreign_yield().await;
        serrano::future(yield_now()).await;
        serrano::join(async {}, async {}).await;
        let (by_a_task, from_outside) = (Gate::new(), Gate::new());
        *self.for_the_next_leaf.lock().unwrap() = Some(by_a_task.clone());
        if self.leaves.load(SeqCst) < FLOOD {
            by_a_task.wait().await;
        }
        let wait = from_outside.wait();
        std::thread::spawn(move || from_outside.open());
        wait.await;
        self.is_over.open();
        self.leaves.load(SeqCst)
    }
}

#[test]
#[cfg_attr(miri, ignore = "too slow")]
fn jobs_take_turns_however_their_tasks_became_ready() {
    for flood in [Flood::New, Flood::Yielded, Flood::WokenByATask, Flood::WokenFromOutside] {
        for workers in [1, 2] {
            each_policy(workers, |rt| {
                let (contest, all_started, go) =
                    (Arc::new(Contest::default()), Gate::after(FLOOD), Gate::new());
                let heavy = rt.submit(contest.clone().heavy_job(flood, all_started.clone(), go.clone()));
                if flood == Flood::WokenFromOutside {
                    all_started.block();
                    go.open();
                }
                contest.has_begun.block();
                let leaves = rt.run(|_| contest.light_job());
                assert!(
                    leaves < FLOOD / 2,
                    "{flood:?}: the light job ended after {leaves} of {FLOOD} leaves"
                );
                futures::executor::block_on(heavy).unwrap();
            });
        }
    }
}

#[test]
fn a_long_leaf_does_not_hold_up_another_jobs_task_that_it_woke() {
    fn respawn(started: Gate, enough: Gate) {
        serrano::spawn(async move {
            started.open();
            if !enough.is_open() {
                respawn(started, enough);
            }
        });
    }
    Setup::new(2, serrano::Policy::HelpFirst).check(|rt| {
        let (signal, resumed, other_is_busy) = (Gate::new(), Gate::new(), Gate::new());
        let (wait, announce) = (signal.wait(), resumed.clone());
        let _light = rt.submit(wait.map(move |()| announce.open()));
        eventually(|| rt.stats().suspensions > 0);
        rt.run(async |_| {
            respawn(other_is_busy.clone(), resumed.clone());
            other_is_busy.block();
            signal.open();
            resumed.block();
        });
    });
}
