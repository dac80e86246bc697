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

#[test]
fn a_result_whose_destructor_panics_beside_a_panic_aborts_nothing() {
    fn bomb() -> impl Send {
        common::OnDrop::new(|| fail("destructor"))
    }
    let programs: [fn(); 4] = [
        || _ = join(bomb, || fail("first")),
        || _ = join(|| fail("first"), bomb),
        || {
            let (uncalled, has_failed) = (bomb(), Gate::new());
            let first = || {
                let _open = common::OnDrop::new(|| has_failed.open());
                panic!("first")
            };
            join(first, || (has_failed.block(), uncalled).1);
        },
        || {
            _ = scope(|scope| {
                scope.spawn(|_| fail("first"));
                bomb()
            })
        },
    ];
    for program in programs {
        // The destructor's panic goes to the enclosing finish, which may hear of it first.
        let is_raised = |message: String| assert!(["first", "destructor"].contains(&&*message), "{message}");
        each_runtime(|runtime| is_raised(panic_message(|| runtime.run(async |_| program()))));
        assert_eq!(watched("outside any runtime", || panic_message(program)), "first");
    }
}

/// Two thieves hold their workers, one inside the other's closure, until the owner has run what the second offers.
#[test]
fn a_waiting_call_runs_descendants_on_any_worker() {
    each_policy(3, |runtime| {
        runtime.run(async |_| {
            let (all_taken, helped, owner) = (Gate::new(), Gate::new(), serrano::worker_index());
            let descendant = |_: &Scope<'_>| {
                assert_eq!(serrano::worker_index(), owner);
                helped.open();
            };
            let second_thief = || {
                scope(|scope| {
                    scope.spawn(|scope| descendant(scope));
                    all_taken.open();
                    helped.block();
                })
            };
            join(|| all_taken.block(), || join(|| helped.block(), second_thief));
        })
    });
}

#[test]
fn an_inner_scope_does_not_run_an_outer_ones_closure_under_its_lock() {
    let check = || {
        let count = &Mutex::new(0);
        scope(|outer| {
            let _held = count.lock().unwrap();
            scope(|inner| {
                inner.spawn(|_| outer.spawn(|_| *count.lock().unwrap() += 1));
                outer.spawn(|_| *count.lock().unwrap() += 1);
            });
        });
        assert_eq!(*count.lock().unwrap(), 2);
    };
    each_policy(1, |runtime| runtime.run(async |_| check()));
    watched("outside any runtime", check);
}

#[test]
fn any_thread_may_spawn_in_a_scope() {
    each_runtime(|runtime| {
        let ran = &AtomicUsize::new(0);
        runtime.run(async |_| {
            scope(|scope| {
                let spawn = || scope.spawn(|scope| scope.spawn(|_| _ = ran.fetch_add(1, SeqCst)));
                std::thread::scope(|threads| _ = threads.spawn(spawn));
                join(spawn, spawn);
            })
        });
        assert_eq!(ran.load(SeqCst), 3);
    });
}

#[test]
fn a_stolen_closure_sees_its_owners_task_locals_and_no_others() {
    static NAME: serrano::TaskLocal<u8> = serrano::TaskLocal::new();
    each_parallel_runtime(|runtime| {
        let seen = || {
            let (meeting, spawned) = (Gate::after(2), Mutex::new(None));
            let read = || {
                meeting.meet();
                NAME.try_with(|name| *name)
            };
            let joined = join(read, read);
            let meeting = Gate::after(2);
            scope(|scope| {
                scope.spawn(|_| {
                    meeting.meet();
                    *spawned.lock().unwrap() = NAME.try_with(|name| *name);
                });
                meeting.meet();
            });
            [joined.0, joined.1, spawned.into_inner().unwrap()]
        };
        assert_eq!(runtime.run(|_| NAME.scope(7, async { seen() })), [Some(7); 3]);
        assert_eq!(runtime.run(|_| async { seen() }), [None; 3]);
    });
}

/// Runs `budget` steps in a seeded nest of joins, scopes and spawns. Each step counts in `steps` before the call of
/// `outer` ends, and an inner scope checks that its own have when it returns.
fn nest<'scope>(outer: &Scope<'scope>, seed: u64, budget: usize, steps: &'scope AtomicUsize) {
    let mut random = fastrand::Rng::with_seed(seed);
    if budget <= 1 {
        steps.fetch_add(budget, SeqCst);
        return;
    }
    let (part, seeds) = (random.usize(1..budget), [random.u64(..), random.u64(..)]);
    let (some, rest) = (
        move |scope: &Scope<'scope>| nest(scope, seeds[0], part, steps),
        move |scope: &Scope<'scope>| nest(scope, seeds[1], budget - part, steps),
    );
    match random.u8(..8) {
        0 | 1 => _ = join(|| some(outer), || rest(outer)),
        2 | 3 => {
            outer.spawn(some);
            rest(outer);
        }
        // Enough at once for the deque to grow and move while marks are in it.
        4 if part < 1_000 => {
            (0..part).for_each(|_| outer.spawn(|_| _ = steps.fetch_add(1, SeqCst)));
            rest(outer);
        }
        _ => {
            let inner_steps = AtomicUsize::new(0);
            scope(|inner| {
                inner.spawn(|inner| nest(inner, seeds[0], part, &inner_steps));
                inner.spawn(|_| rest(outer));
            });
            assert_eq!(inner_steps.into_inner(), part);
            steps.fetch_add(part, SeqCst);
        }
    }
}

#[test]
fn random_nests_run_each_closure_once_before_its_scope_ends() {
    let check = |seeds: std::ops::Range<u64>| {
        for seed in seeds {
            let (budget, steps) = (sized(3_000, 30), AtomicUsize::new(0));
            scope(|scope| nest(scope, seed, budget, &steps));
            assert_eq!(steps.into_inner(), budget, "seed {seed}");
        }
    };
    let mut next = 0;
    each_runtime(|runtime| {
        next += 3;
        runtime.run(async |_| check(next..next + 3));
    });
    watched("outside any runtime", || check(0..3));
}
