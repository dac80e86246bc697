//! What each policy does at a `fork`, and what the counters say of it.

use crate::common::*;
use crate::programs::{fib, threads_needed, woken_from_outside};
use serrano::{Policy, Runtime, finish, fork, future, spawn};
use std::sync::Mutex;

#[derive(Default)]
struct Log(Mutex<Vec<&'static str>>);

impl Log {
    fn step(&self, name: &'static str) {
        self.0.lock().unwrap().push(name);
    }

    async fn steps(&self, names: &[&'static str]) {
        names.iter().for_each(|name| self.step(name));
    }

    fn text(&self) -> String {
        self.0.lock().unwrap().join(" ")
    }
}

/// Checks the order in which `program` logs its steps on one worker.
fn assert_order(policy: Policy, expected: &str, program: fn(&Runtime, Depth, &Log)) {
    Setup::new(1, policy).check(|rt| {
        for depth in DEPTHS {
            let log = Log::default();
            program(rt, depth, &log);
            assert_eq!(log.text(), expected, "{depth:?}");
        }
    });
}

/// `A; finish { async { B; D }  async F  async { C; E } }`
fn q1(rt: &Runtime, depth: Depth, log: &Log) {
    depth.run(rt, async |cx| {
        log.step("A");
        finish(async {
            cx.fork(log.steps(&["B", "D"])).await;
            cx.fork(log.steps(&["F"])).await;
            cx.fork(log.steps(&["C", "E"])).await;
        })
        .await;
    });
}

#[test]
fn one_worker_runs_q1_in_the_order_of_its_policy() {
    assert_order(Policy::WorkFirst, "A B D F C E", q1);
    assert_order(Policy::HelpFirst, "A C E F B D", q1);
    assert_order(Policy::WorkSharing, "A B D F C E", q1);
}

/// `finish { async A1; (1) finish { async A3; (2) async A4; (3) } (4) S5 } (5)`
fn switch_points(rt: &Runtime, depth: Depth, log: &Log) {
    depth.run(rt, async |cx| {
        finish(async {
            cx.fork(log.steps(&["A1"])).await;
            log.step("1");
            finish(async {
                cx.fork(log.steps(&["A3"])).await;
                log.step("2");
                cx.fork(log.steps(&["A4"])).await;
                log.step("3");
            })
            .await;
            log.steps(&["4", "S5"]).await;
        })
        .await;
        log.step("5");
    });
}

#[test]
fn work_first_switches_at_each_fork_and_help_first_only_where_a_finish_ends() {
    assert_order(Policy::WorkFirst, "A1 1 A3 2 A4 3 4 S5 5", switch_points);
    assert_order(Policy::HelpFirst, "1 2 3 A4 A3 4 S5 A1 5", switch_points);
    assert_order(Policy::WorkSharing, "1 2 3 A1 A3 A4 4 S5 5", switch_points);
}

#[test]
fn under_work_first_spawn_still_lets_the_parent_go_first() {
    assert_order(Policy::WorkFirst, "forked parent parent spawned", |rt, depth, log| {
        depth.run(rt, async |cx| {
            cx.fork(log.steps(&["forked"])).await;
            log.step("parent");
            cx.spawn(log.steps(&["spawned"]));
            log.step("parent");
        });
    });
}

#[test]
fn work_sharing_has_one_queue_for_the_children_of_all_tasks() {
    assert_order(Policy::WorkSharing, "a b a1 a2 b1", |rt, depth, log| {
        depth.run(rt, async |cx| {
            for (name, children) in [("a", &["a1", "a2"][..]), ("b", &["b1"])] {
                cx.spawn(async move {
                    log.step(name);
                    children.chunks(1).for_each(|child| cx.spawn(log.steps(child)));
                });
            }
        });
    });
}

/// Which threads run the parent before a fork, the child, and the parent after it, if the child and the
/// rest of the parent must overlap. The other worker is held until one of the two has begun.
fn threads_around_a_fork(rt: &Runtime, depth: Depth) -> [std::thread::ThreadId; 3] {
    let here = || std::thread::current().id();
    let (thief_held, begun, overlap) = (&Gate::new(), &Gate::new(), &Gate::after(2));
    let child = &std::sync::OnceLock::new();
    let (before, after) = depth.run(rt, async move |cx| {
        cx.spawn(async {
            thief_held.open();
            begun.block();
        });
        thief_held.block();
        let before = here();
        let overlapping = move || {
            begun.open();
            overlap.meet();
            here()
        };
        cx.fork(async move { child.set(overlapping()).unwrap() }).await;
        (before, overlapping())
    });
    [before, *child.get().unwrap(), after]
}

#[test]
fn work_first_keeps_the_child_and_a_thief_takes_the_continuation() {
    for depth in DEPTHS {
        Setup::new(2, Policy::WorkFirst).check(|rt| {
            let [before, child, after] = threads_around_a_fork(rt, depth);
            assert!(before == child && after != before, "{depth:?}");
            assert!(rt.stats().steals >= 2);
        });
    }
}

#[test]
fn help_first_keeps_the_continuation_and_a_thief_takes_the_child() {
    for depth in DEPTHS {
        Setup::new(2, Policy::HelpFirst).check(|rt| {
            let [before, child, after] = threads_around_a_fork(rt, depth);
            assert!(before == after && child != before, "{depth:?}");
        });
    }
}

#[test]
fn six_threads_can_be_busy_at_once_in_the_threads_needed_program() {
    for waiting in [serrano::Waiting::Cooperative, serrano::Waiting::Blocking { max_threads: 6 }] {
        for setup in Setup::all(&[6], waiting) {
            setup.check(|rt| {
                let (six_at_once, order) = (Gate::after(6), Mutex::new(Vec::new()));
                let statement = |number| {
                    if ![4, 8].contains(&number) {
                        six_at_once.meet();
                    }
                    order.lock().unwrap().push(number);
                };
                rt.run(|cx| threads_needed(cx, &statement));
                let order = order.into_inner().unwrap();
                let at = |number| order.iter().position(|&ran| ran == number).unwrap();
                assert_eq!((order.len(), rt.stats().peak_threads), (8, 6));
                assert!(at(2).max(at(3)) < at(4) && (2..8).all(|number| at(number) < at(8)), "{order:?}");
            });
        }
    }
}

#[test]
fn the_counters_count_each_task_and_each_choice() {
    each_cooperative_runtime(|rt| {
        let forks = sized(1_000, 5) as u64;
        Depth::Task.run(rt, async move |_| {
            for _ in 0..forks {
                fork(async {}).await;
            }
        });
        let stats = rt.stats();
        assert_eq!((stats.tasks, stats.help_first + stats.work_first), (forks + 1, forks));
        match rt.policy() {
            Policy::WorkFirst => assert_eq!(stats.help_first, 0),
            Policy::HelpFirst | Policy::WorkSharing => assert_eq!(stats.work_first, 0),
            _ => {}
        }

        rt.run(async |_| {
            spawn(async {});
            future(fib(10)).await;
        });
        assert_eq!(rt.stats().tasks - stats.tasks, 2 + 88);
        assert_eq!(rt.stats().peak_threads, rt.workers());
    });
}

#[test]
fn one_worker_suspends_but_never_steals() {
    each_policy(1, |rt| {
        assert_eq!((rt.stats().tasks, rt.stats().suspensions), (0, 0));
        let all_waiting = Gate::after(10);
        let waiter = || async {
            all_waiting.open();
            all_waiting.wait().await;
        };
        rt.run(async |cx| {
            (0..10).for_each(|_| cx.spawn(waiter()));
            woken_from_outside().await;
        });
        assert!(rt.stats().suspensions >= 9 && rt.stats().steals == 0, "{:?}", rt.stats());
    });
}

#[test]
fn queued_counts_what_waits_for_a_worker_in_every_kind_of_queue() {
    let rt = Setup::new(1, Policy::HelpFirst).builder().build().unwrap();
    let (inside, release) = (Gate::new(), Gate::new());
    let (entered, released) = (inside.clone(), release.clone());
    watched("the queues", || {
        let job = rt.submit(async move {
            (0..5).for_each(|_| spawn(async {}));
            serrano::sync::scope(|scope| {
                (0..3).for_each(|_| scope.spawn(|_| {}));
                serrano::sync::join(|| (entered.open(), released.block()), || {});
            });
        });
        inside.block();
        assert_eq!(rt.stats().queued, 5 + 3 + 1);
        let others = [rt.submit(async {}), rt.submit(async {})];
        assert_eq!(rt.stats().queued, 9 + 2);
        std::thread::scope(|threads| {
            threads.spawn(|| rt.install(|| {}));
            eventually(|| rt.stats().queued == 11 + 1);
            release.open();
        });
        others.into_iter().chain([job]).for_each(|job| futures::executor::block_on(job).unwrap());
        assert_eq!(rt.stats().queued, 0);
    });
}

#[test]
fn busy_time_runs_while_a_worker_is_in_a_task_and_stands_while_all_are_idle() {
    each_runtime(|rt| {
        let before = rt.stats();
        rt.run(async |_| {
            let at_first = rt.stats().busy;
            eventually(|| rt.stats().busy - at_first >= std::time::Duration::from_millis(2));
        });
        eventually(|| {
            let earlier = rt.stats().busy;
            std::thread::sleep(std::time::Duration::from_millis(1));
            rt.stats().busy == earlier
        });
        let after = rt.stats();
        assert!(after.busy > before.busy && after == before, "{before:?}, and then {after:?}");
    });
}
