//! Starting tasks and waiting for them. No thread waits for a task.

use crate::common::*;
use crate::programs::{fib, foreign_yield, woken_from_outside};
use futures::executor::block_on;
use serrano::{Cx, Handle, Promise, Runtime, RuntimeHandle, Shared};
use serrano::{finish, fork, future, join, spawn, worker_index, yield_now};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn a_recursion_of_joins_gives_the_right_answer() {
    let (n, expected) = if cfg!(miri) { (5, 5) } else { (18, 2584) };
    each_cooperative_runtime(|rt| assert_eq!(rt.run(|_| fib(n)), expected));
    each_runtime(|rt| assert_eq!(rt.run(|_| fib(8)), 21));
}

#[test]
fn a_finish_waits_for_tasks_that_outlive_their_parents() {
    #[serrano::task]
    async fn descendants<'env>(cx: Cx<'env>, depth: u32, ended: &'env AtomicUsize) {
        if depth > 0 {
            cx.spawn(descendants(cx, depth - 1, ended));
            cx.fork(descendants(cx, depth - 1, ended)).await;
            drop(cx.future(descendants(cx, depth - 1, ended)));
        }
        yield_now().await;
        ended.fetch_add(1, SeqCst);
    }
    everywhere(|rt, depth| {
        let ended = &AtomicUsize::new(0);
        depth.run(rt, async |cx| {
            finish(descendants(cx, 3, ended)).await;
            assert_eq!(ended.load(SeqCst), 40);
        });
    });
}

#[test]
fn an_inner_finish_does_not_wait_for_the_outer_ones_tasks() {
    everywhere(|rt, depth| {
        let inner_ended = &Gate::new();
        depth.run(rt, async |_| {
            spawn(inner_ended.wait());
            let value = finish(async {
                spawn(woken_from_outside());
                7
            });
            assert_eq!(value.await, 7);
            inner_ended.open();
        });
    });
}

#[test]
fn the_branches_of_a_join_may_wait_for_each_other() {
    everywhere(|rt, depth| {
        let (first, second) = (&Gate::new(), &Gate::new());
        let a = async {
            first.wait().await;
            second.open();
            'a'
        };
        let b = async {
            first.open();
            second.wait().await;
            "b"
        };
        assert_eq!(depth.run(rt, |cx| cx.join(a, b)), ('a', "b"));
    });
}

#[test]
fn a_child_that_waits_for_its_parent_lets_the_parent_go_on() {
    everywhere(|rt, depth| {
        let (gate, ended) = (&Gate::new(), &DropCounter::new());
        depth.run(rt, async |_| {
            fork(ended.track(gate.wait())).await;
            assert_eq!(ended.dropped(), 0);
            gate.open();
        });
        ended.assert_all_dropped();
    });
}

#[test]
fn spawn_and_future_run_nothing_before_they_return() {
    each_policy(1, |rt| {
        for depth in DEPTHS {
            let ran = &AtomicUsize::new(0);
            depth.run(rt, async |cx| {
                for _ in 0..sized(1_000, 5) {
                    cx.spawn(async { _ = ran.fetch_add(1, SeqCst) });
                    drop(cx.future(async { ran.fetch_add(1, SeqCst) }));
                }
                assert_eq!(ran.load(SeqCst), 0);
            });
            assert_eq!(ran.load(SeqCst), 2 * sized(1_000, 5));
        }
    });
}

#[test]
fn finish_fork_and_join_do_nothing_until_polled() {
    each_runtime(|rt| {
        let drops = DropCounter::new();
        let never = || drops.track(async { fail("it ran") });
        rt.run(async |_| drop((finish(never()), fork(never()), join(never(), never()))));
        drops.assert_all_dropped();
    });
}

#[test]
fn a_thousand_tasks_each_hold_one_mutex_across_an_inner_finish() {
    let (holders, children) = (sized(1_000, 3), sized(100, 2));
    each_cooperative_runtime(|rt| {
        let (mutex, ended) = (tokio::sync::Mutex::new(0), AtomicUsize::new(0));
        rt.run(async |cx| {
            let (mutex, ended) = (&mutex, &ended);
            for _ in 0..holders {
                cx.spawn(async move {
                    let mut turns = mutex.lock().await;
                    finish(async {
                        (1..children).for_each(|_| cx.spawn(async { _ = ended.fetch_add(1, SeqCst) }));
                        // This child suspends, so the worker is free to start a rival for the mutex.
                        cx.spawn(async {
                            yield_now().await;
                            ended.fetch_add(1, SeqCst);
                        });
                    })
                    .await;
                    *turns += 1;
                    assert_eq!(ended.load(SeqCst), *turns * children);
                });
            }
        });
        assert_eq!(mutex.into_inner(), holders);
    });
}

/// If the worker ran the outer task on top of the finish that waits, neither could end.
#[test]
fn a_waiting_finish_is_not_buried_under_an_unrelated_task() {
    each_policy(1, |rt| {
        let (outer_started, finished) = (&Gate::new(), &Gate::new());
        Depth::Task.run(rt, async |cx| {
            cx.spawn(async {
                outer_started.open();
                finished.wait().await;
            });
            finish(async { spawn(outer_started.wait()) }).await;
            finished.open();
        });
    });
}

#[test]
fn a_large_future_fits_wherever_a_plain_executor_could_run_it() {
    fn large() -> impl Future<Output = u8> + Send {
        let bytes = [1; 256 << 10];
        async move {
            foreign_yield().await;
            black_box(&bytes)[1_000]
        }
    }
    fn on_a_small_stack(name: &str, test: impl FnOnce() -> u8 + Send) {
        std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().name(name.into()).stack_size(2 << 20).spawn_scoped(scope, test);
            assert_eq!(thread.unwrap().join().unwrap(), 1);
        });
    }
    on_a_small_stack("block_on", || block_on(large()));
    each_policy(2, |rt| {
        on_a_small_stack("run", || rt.run(|_| large()));
        assert_eq!(rt.run(async |_| future(large()).await), 1);
        assert_eq!(Depth::Task.run(rt, async |_| join(large(), async { 2 }).await), (1, 2));
        on_a_small_stack("submit", || block_on(rt.submit(large())).unwrap());
    });
}

#[test]
fn a_task_may_be_aligned_beyond_the_usual() {
    #[repr(align(512))]
    struct Aligned(u8);
    let task = || async {
        let value = Aligned(3);
        yield_now().await;
        assert_eq!(black_box(&raw const value).addr() % 512, 0);
        value
    };
    everywhere(|rt, depth| {
        let (a, b) = depth.run(rt, |_| join(task(), async move { future(task()).await }));
        assert_eq!((a.0, b.0), (3, 3));
    });
}

#[test]
fn many_threads_may_use_one_runtime_at_once() {
    each_runtime(|rt| {
        let all_running = Gate::after(4);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    let value = rt.run(async |_| {
                        all_running.open();
                        all_running.wait().await;
                        fib(6).await
                    });
                    assert_eq!(value, 8);
                });
            }
        });
    });
}

#[test]
fn a_submission_starts_at_once_and_ends_after_its_tasks() {
    each_runtime(|rt| {
        let (started, drops) = (Gate::new(), DropCounter::new());
        let (announce, child) = (started.clone(), drops.track(woken_from_outside()));
        let submission = rt.handle().submit(async move {
            announce.open();
            spawn(child);
            5
        });
        started.block();
        assert_eq!(block_on(submission).unwrap(), 5);
        drops.assert_all_dropped();
    });
}

#[test]
fn only_a_worker_has_an_index() {
    each_cooperative_runtime(|rt| assert!(rt.run(async |_| worker_index()).unwrap() < rt.workers()));
    assert_eq!(worker_index(), None);
}

#[test]
fn starting_a_task_outside_any_finish_names_the_remedy() {
    let messages = [
        panic_message(|| spawn(async {})),
        panic_message(|| future(async {})),
        panic_message(|| block_on(fork(async {}))),
    ];
    assert!(messages.iter().all(|message| message.contains("finish")), "{messages:?}");
}

const _PUBLIC_TYPES_CROSS_THREADS: fn() = || {
    fn shareable<T: Send + Sync + std::fmt::Debug>() {}
    fn awaitable_by_reference<T: Unpin + Send>() {}
    shareable::<(Runtime, RuntimeHandle, Cx<'_>, Promise<u8>, Shared<u8>, serrano::Error, serrano::Canceller)>(
    );
    awaitable_by_reference::<(Handle<u8>, serrano::Submission<u8>)>();
};

#[test]
fn a_value_reaches_its_handle_whatever_its_alignment_and_its_future_s() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(align(256))]
    struct Aligned(u8);

    async fn check<T: Copy + Send + PartialEq + std::fmt::Debug + 'static>(
        value: T,
        held: impl Send + Copy + 'static,
    ) {
        for suspends in [false, true] {
            let task = move || async move {
                if suspends {
                    serrano::yield_now().await;
                }
                (std::hint::black_box(held), value).1
            };
            assert_eq!(serrano::future(task()).await, value);
            assert_eq!(serrano::future_seq(true, task()).await.await, value);
            assert_eq!(serrano::join(task(), task()).await, (value, value));
        }
    }
    everywhere(|rt, depth| {
        depth.run(rt, async |_| {
            check(7_u8, Aligned(1)).await;
            check([9_u64; 100], Aligned(2)).await;
            check(Aligned(3), ()).await;
        });
    });
}
