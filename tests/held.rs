//! `sync::join` and `sync::scope`: calls that hold their thread.

mod common;

use common::{
    DropCounter, Gate, each_parallel_runtime, each_policy, each_runtime, fail, panic_message, sized, watched,
};
use serrano::sync::{Scope, join, scope};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

fn fib(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = join(|| fib(n - 1), || fib(n - 2));
    a + b
}

/// Counts the nodes of a binary tree, with a nested scope at every other level.
fn count<'scope>(outer: &Scope<'scope>, depth: u32, nodes: &'scope AtomicUsize) {
    nodes.fetch_add(1, SeqCst);
    if depth % 2 == 1 {
        (0..2).for_each(|_| outer.spawn(move |outer| count(outer, depth - 1, nodes)));
    } else if depth > 0 {
        let below = AtomicUsize::new(0);
        scope(|inner| (0..2).for_each(|_| inner.spawn(|inner| count(inner, depth - 1, &below))));
        nodes.fetch_add(below.into_inner(), SeqCst);
    }
}

fn both_kinds() {
    assert_eq!(fib(sized(20, 7) as u32), sized(6765, 13) as u64);
    let (depth, nodes) = (sized(8, 3) as u32, AtomicUsize::new(0));
    scope(|scope| count(scope, depth, &nodes));
    assert_eq!(nodes.into_inner(), (2 << depth) - 1);
}

#[test]
fn they_nest_in_a_root_in_a_task_and_after_a_wait() {
    each_runtime(|runtime| {
        runtime.run(async |cx| {
            both_kinds();
            cx.join(async { both_kinds() }, async { both_kinds() }).await;
            both_kinds();
        })
    });
}

#[test]
fn they_work_from_plain_threads_and_from_another_executor() {
    watched("outside any runtime", || {
        std::thread::scope(|threads| (0..3).for_each(|_| _ = threads.spawn(both_kinds)));
        futures::executor::block_on(serrano::finish(async { both_kinds() }));
    });
}

#[test]
fn an_idle_worker_takes_the_second_closure_and_the_spawned_ones() {
    each_parallel_runtime(|runtime| {
        runtime.run(async |_| {
            let meeting = Gate::after(2);
            join(|| meeting.meet(), || meeting.meet());
            let meeting = Gate::after(2);
            scope(|scope| {
                scope.spawn(|_| meeting.meet());
                meeting.meet();
            });
        })
    });
}

/// The thief holds its worker until the owner has run a branch that the thief put on offer.
#[test]
fn a_waiting_join_runs_descendants_of_its_stolen_half() {
    each_policy(2, |runtime| {
        runtime.run(async |_| {
            let (stolen, helped) = (Gate::new(), Gate::new());
            let owner = std::thread::current().id();
            let inner = || {
                helped.open();
                std::thread::current().id()
            };
            let thief = || {
                stolen.open();
                join(|| helped.block(), inner).1
            };
            assert_eq!(join(|| stolen.block(), thief).1, owner);
        })
    });
}

#[test]
fn a_std_mutex_may_be_held_across_them() {
    each_runtime(|runtime| {
        let calls = &Mutex::new(0);
        runtime.run(async |cx| {
            for _ in 0..12 {
                cx.spawn(async {
                    let mut calls = calls.lock().unwrap();
                    assert_eq!(fib(12), 144);
                    scope(|scope| (0..4).for_each(|_| scope.spawn(|_| assert_eq!(fib(8), 21))));
                    *calls += 1;
                });
            }
        });
        assert_eq!(*calls.lock().unwrap(), 12);
    });
}

#[test]
fn an_outside_caller_needs_no_free_worker() {
    common::in_own_process(&[("SERRANO_WORKERS", "1")], || {
        let (lock, stuck) = (Mutex::new(()), Gate::new());
        let guard = lock.lock().unwrap();
        std::thread::scope(|threads| {
            threads.spawn(|| {
                serrano::run(async |_| {
                    stuck.open();
                    drop(lock.lock());
                })
            });
            stuck.block();
            watched("the only worker waits for our lock", both_kinds);
            drop(guard);
        });
    });
}

/// An inner async join that suspends turns the outer second closure into a queued task, under other tasks.
#[test]
fn a_second_closure_that_was_queued_is_claimed_back() {
    each_policy(1, |runtime| {
        let both = runtime.run(async |cx| {
            let first = || {
                let suspends = serrano::join(std::future::pending::<()>(), async {});
                assert!(futures::FutureExt::now_or_never(suspends).is_none());
                1
            };
            cx.future(async move { join(first, || 2) }).await
        });
        assert_eq!(both, (1, 2));
    });
}

#[test]
fn a_cancelled_task_still_completes_them() {
    each_runtime(|runtime| {
        let completed = &AtomicUsize::new(0);
        let ended = runtime.run(|_| {
            serrano::cancellable(async move |canceller| {
                canceller.cancel();
                both_kinds();
                completed.fetch_add(1, SeqCst);
            })
        });
        assert_eq!((ended, completed.load(SeqCst)), (None, 1));
    });
}

#[test]
fn tasks_that_the_closures_start_belong_to_the_enclosing_finish() {
    static RAN: AtomicUsize = AtomicUsize::new(0);
    let start = || serrano::spawn(async { _ = RAN.fetch_add(1, SeqCst) });
    let start_three = move || {
        join(start, start);
        scope(|scope| scope.spawn(|_| start()));
    };
    each_runtime(|runtime| {
        runtime.run(async |_| {
            serrano::finish(async { start_three() }).await;
            assert_eq!(RAN.swap(0, SeqCst), 3);
        })
    });
    watched("outside any finish, the call waits for them", start_three);
    assert_eq!(RAN.load(SeqCst), 3);
}

#[test]
fn a_panic_is_raised_after_the_other_side_has_stopped() {
    each_parallel_runtime(|runtime| {
        runtime.run(async |_| {
            let (meeting, drops) = (Gate::after(2), DropCounter::new());
            let (token, meeting) = (drops.token(), &meeting);
            let fails = || {
                meeting.meet();
                fail("first");
            };
            let lingers = move || {
                meeting.meet();
                assert_eq!(fib(10), 55);
                token
            };
            assert_eq!(panic_message(|| join(fails, lingers)), "first");
            drops.assert_all_dropped();
            assert_eq!(panic_message(|| join(|| (), || fail("second"))), "second");
        })
    });
}

#[test]
fn a_panic_in_a_scope_drops_every_closure_once() {
    let check = || {
        let drops = DropCounter::new();
        let message = panic_message(|| {
            scope(|scope| {
                for index in 0..50 {
                    let token = drops.token();
                    scope.spawn(move |_| {
                        drop(token);
                        if index == 25 {
                            fail("closure");
                        }
                    });
                }
            })
        });
        assert_eq!(message, "closure");
        drops.assert_all_dropped();
    };
    each_runtime(|runtime| runtime.run(async |_| check()));
    watched("outside any runtime", check);
}

#[test]
fn outside_any_finish_a_tasks_panic_outranks_the_promise_that_it_broke() {
    let call = || {
        let (promise, value) = serrano::promise::<()>();
        scope(|_| {
            serrano::spawn(async move {
                let _unset = promise;
                panic!("cause");
            });
            // The task fails the scope only after its unwinding has broken the promise.
            let broken = futures::executor::block_on(value.result()).unwrap_err();
            panic!("{broken}");
        })
    };
    assert_eq!(watched("outside any runtime", || panic_message::<()>(call)), "cause");
}
