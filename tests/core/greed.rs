//! While a worker is idle, no work stays hidden behind code that never yields. Such code is played by
//! `Gate::block`, so each of these tests hangs if the work that it waits for is hidden.

use crate::common::*;
use serrano::{Cx, finish};

/// Repeats `test` so that it meets the other workers busy, searching, falling asleep and asleep.
fn at_many_moments(mut test: impl FnMut(&serrano::Runtime, Depth)) {
    each_parallel_runtime(|rt| {
        for round in 0..sized(20, 2) {
            std::thread::sleep(std::time::Duration::from_micros((round * round) as u64));
            test(rt, DEPTHS[round % 2]);
        }
    });
}

#[test]
fn children_start_while_their_parent_computes() {
    at_many_moments(|rt, depth| {
        let (first_ran, all_ran) = (&Gate::new(), &Gate::after(20));
        depth.run(rt, async |cx| {
            cx.spawn(async { first_ran.open() });
            first_ran.block();
            finish(async {
                (0..10).for_each(|_| cx.spawn(async { all_ran.open() }));
                let _handles = [(); 10].map(|()| cx.future(async { all_ran.open() }));
                all_ran.block();
            })
            .await;
        });
    });
}

#[test]
fn a_long_leaf_hides_none_of_the_join_branches_above_it() {
    #[serrano::task]
    async fn spine<'env>(cx: Cx<'env>, levels: usize, all_ran: &'env Gate) {
        if levels == 0 {
            return all_ran.block();
        }
        cx.join(spine(cx, levels - 1, all_ran), async { all_ran.open() }).await;
    }
    at_many_moments(|rt, depth| {
        let all_ran = Gate::after(20);
        depth.run(rt, |cx| spine(cx, 20, &all_ran));
    });
}

#[test]
fn a_thief_takes_the_oldest_work_first() {
    for policy in [serrano::Policy::Adaptive, serrano::Policy::HelpFirst, serrano::Policy::WorkFirst] {
        Setup::new(2, policy).check(|rt| {
            let (thief_held, queued, stolen) = (&Gate::new(), &Gate::new(), &Gate::new());
            let first = &std::sync::OnceLock::new();
            rt.run(async |cx| {
                cx.spawn(async {
                    thief_held.open();
                    queued.block();
                });
                thief_held.block();
                for age in 0..20 {
                    cx.spawn(async move {
                        first.get_or_init(|| age);
                        stolen.open();
                    });
                }
                queued.open();
                stolen.block();
            });
            assert_eq!(first.get(), Some(&0));
        });
    }
}

#[test]
fn a_long_forked_child_hides_no_continuation_however_much_is_queued() {
    at_many_moments(|rt, depth| {
        let resumed = &Gate::new();
        depth.run(rt, async |cx| {
            (0..sized(300, 3)).for_each(|_| cx.spawn(async {}));
            cx.fork(async { resumed.block() }).await;
            resumed.open();
        });
    });
}

#[test]
fn a_burst_of_tasks_rouses_every_worker() {
    at_many_moments(|rt, depth| {
        let all_busy = &Gate::after(rt.workers());
        depth.run(rt, async |cx| (0..rt.workers()).for_each(|_| cx.spawn(async { all_busy.meet() })));
    });
}

#[test]
fn a_burst_of_outside_wakes_rouses_every_worker() {
    at_many_moments(|rt, depth| {
        let (all_waiting, all_busy) = (&Gate::after(rt.workers()), &Gate::after(rt.workers()));
        let go = &Gate::new();
        let task = || async {
            all_waiting.open();
            go.wait().await;
            all_busy.meet();
        };
        std::thread::scope(|scope| {
            scope.spawn(|| {
                all_waiting.block();
                go.open();
            });
            depth.run(rt, async |cx| (0..rt.workers()).for_each(|_| cx.spawn(task())));
        });
    });
}

#[test]
fn a_task_woken_by_a_worker_that_then_computes_runs_elsewhere() {
    at_many_moments(|rt, depth| {
        let (waiting, go, resumed) = (&Gate::new(), &Gate::new(), &Gate::new());
        depth.run(rt, async |cx| {
            cx.spawn(async {
                waiting.open();
                go.wait().await;
                resumed.open();
            });
            waiting.wait().await;
            go.open();
            resumed.block();
        });
    });
}

#[test]
fn a_task_that_yielded_is_not_hidden_by_the_one_it_yielded_to() {
    at_many_moments(|rt, depth| {
        let resumed = &Gate::new();
        depth.run(rt, async |cx| {
            cx.spawn(async { resumed.block() });
            serrano::yield_now().await;
            resumed.open();
        });
    });
}
