//! Our futures among other people's: combinators, other executors, other runtimes and foreign task-locals.

use crate::common::*;
use crate::programs::{fib, foreign_yield, own_waker, woken_from_outside};
use futures::executor::block_on;
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt, poll};
use serrano::{Runtime, finish, fork, future, join, spawn};
use std::future::pending;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::task::Waker;

/// A finish that gives `value` once its one task has passed `gate`.
fn finish_after(gate: &Gate, value: usize) -> impl Future<Output = usize> + Send + use<> {
    let wait = gate.wait();
    finish(async move {
        spawn(wait);
        value
    })
}

#[test]
fn finishes_polled_by_one_task_each_wait_for_their_own_tasks() {
    everywhere(|rt, depth| {
        let gates = &[(); 4].map(|()| Gate::new());
        depth.run(rt, async |_| {
            let mut all: FuturesUnordered<_> =
                (0..4).map(|index| finish_after(&gates[index], index)).collect();
            for index in [2, 0, 3, 1] {
                assert!(poll!(all.next()).is_pending());
                gates[index].open();
                assert_eq!(all.next().await, Some(index));
            }
        });
    });
}

#[test]
fn a_task_joins_the_finish_whose_body_starts_it_whichever_was_polled_last() {
    everywhere(|rt, depth| {
        let (first_ended, drops) = (&Gate::new(), &DropCounter::new());
        depth.run(rt, async |_| {
            let first = async {
                finish(foreign_yield().map(|()| spawn(drops.track(woken_from_outside())))).await;
                drops.assert_all_dropped();
                first_ended.open();
            };
            futures::join!(first, finish(foreign_yield().map(|()| spawn(first_ended.wait()))));
        });
    });
}

#[test]
fn finishes_run_in_a_buffered_stream() {
    everywhere(|rt, depth| {
        let items = || stream::iter(0..8).map(|n| finish(async move { future(fib(n)).await })).buffered(3);
        assert_eq!(depth.run(rt, |_| items().collect::<Vec<_>>()), [0, 1, 1, 2, 3, 5, 8, 13]);
    });
}

/// The second item is first polled under the middle finish, but only the stream's owner can end it.
#[test]
fn a_finish_that_is_merely_suspended_holds_no_other_finish_open() {
    everywhere(|rt, depth| {
        for item_had_a_task in [false, true] {
            let (second_polled, middle_ended) = (&Gate::new(), &Gate::new());
            depth.run(rt, async move |_| {
                let first = finish(second_polled.wait()).boxed();
                let second = finish(async {
                    if item_had_a_task {
                        spawn(foreign_yield());
                    }
                    second_polled.open();
                    middle_ended.wait().await;
                });
                let mut items = stream::iter([first, second.boxed()]).buffered(2);
                assert_eq!(finish(items.next()).await, Some(()));
                middle_ended.open();
                assert_eq!(items.next().await, Some(()));
            });
        }
    });
}

#[test]
fn a_finish_may_start_tasks_after_the_one_that_first_polled_it_has_ended() {
    everywhere(|rt, depth| {
        let (resume, drops) = (&Gate::new(), &DropCounter::new());
        depth.run(rt, async |cx| {
            let mut inner = finish(resume.wait().map(|()| cx.spawn(drops.track(foreign_yield())))).boxed();
            finish(async { assert!(poll!(&mut inner).is_pending()) }).await;
            resume.open();
            inner.await;
            drops.assert_all_dropped();
        });
    });
}

#[test]
fn a_future_wakes_the_task_that_polled_it_last() {
    everywhere(|rt, depth| {
        for kind in 0..3 {
            let gate = &Gate::new();
            depth.run(rt, async move |cx| {
                let mut moved = match kind {
                    0 => finish_after(gate, 0).map(drop).boxed(),
                    1 => join(gate.wait(), gate.wait()).map(drop).boxed(),
                    _ => future(gate.wait()).boxed(),
                };
                assert!(poll!(&mut moved).is_pending());
                cx.spawn(async move {
                    assert!(poll!(&mut moved).is_pending());
                    gate.open();
                    moved.await;
                });
            });
        }
    });
}

#[test]
fn fork_works_inside_combinators_while_another_thread_keeps_waking_the_task() {
    let rounds = sized(100, 2);
    everywhere(|rt, depth| {
        let (ran, (wakers, to_wake)) = (&AtomicUsize::new(0), mpsc::channel::<Waker>());
        let child = || async { _ = ran.fetch_add(1, SeqCst) };
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let waker = to_wake.recv().unwrap();
                while to_wake.try_recv().is_err_and(|error| error == mpsc::TryRecvError::Empty) {
                    waker.wake_by_ref();
                    std::thread::yield_now();
                }
            });
            depth.run(rt, async move |cx| {
                wakers.send(own_waker().await).unwrap();
                for _ in 0..rounds {
                    futures::join!(cx.fork(child()), cx.fork(child()));
                    futures::future::select(cx.fork(child()).boxed(), async {}.boxed()).await;
                    FuturesUnordered::from_iter([(); 3].map(|()| cx.fork(child()))).count().await;
                    block_on(cx.fork(child()));
                    cx.join(async move { cx.fork(child()).await }, foreign_yield()).await;
                }
            });
        });
        assert_eq!(ran.load(SeqCst), 8 * rounds);
    });
}

tokio::task_local!(static REQUEST: u8);

#[test]
fn a_foreign_task_local_around_the_root_reaches_no_other_task() {
    let is_set = || REQUEST.try_get().is_ok();
    let before_and_after_a_wait = move || async move {
        let before = is_set();
        foreign_yield().await;
        assert_eq!((before, is_set()), (false, false));
    };
    each_runtime(|rt| {
        rt.run(|_| {
            REQUEST.scope(1, async move {
                join(before_and_after_a_wait(), before_and_after_a_wait()).await;
                future(before_and_after_a_wait()).await;
                fork(before_and_after_a_wait()).await;
                finish(async { spawn(before_and_after_a_wait()) }).await;
                assert!(is_set());
            })
        });
    });
}

/// The default pool outlives the process, which Miri reports.
#[cfg(not(miri))]
mod on_other_executors {
    use super::*;
    use futures::future::BoxFuture;

    async fn with_a_body_that_is_not_send() {
        let (drops, count) = (DropCounter::new(), Rc::new(10));
        let values = finish(async {
            (0..*count).for_each(|_| spawn(drops.track(woken_from_outside())));
            (join(fib(10), async { serrano::worker_index().is_some() }).await, *count)
        });
        assert_eq!(values.await, ((55, true), 10));
        assert_eq!(drops.dropped(), 10);
    }

    #[test]
    fn a_finish_works_and_its_body_need_not_be_send() {
        watched("", || {
            block_on(with_a_body_that_is_not_send());
            let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
            tokio.block_on(with_a_body_that_is_not_send());
        });
    }

    #[test]
    fn a_tokio_task_may_await_a_finish_whose_task_awaits_a_tokio_timer() {
        let tokio =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build().unwrap();
        let timer = || tokio::time::sleep(std::time::Duration::from_millis(2));
        let task = tokio.spawn(finish(async move { future(timer().map(|()| 3)).await }));
        assert_eq!(watched("", || tokio.block_on(task).unwrap()), 3);
    }

    #[test]
    fn a_destructor_in_a_dropped_body_may_spawn() {
        let drops = DropCounter::new();
        let mut scope = Box::pin(finish(async {
            let _cleanup = OnDrop::new(|| spawn(drops.track(async {})));
            pending::<()>().await;
        }));
        assert!((&mut scope).now_or_never().is_none());
        drop(scope);
        watched("", || eventually(|| drops.dropped() == 1));
    }

    #[test]
    fn a_dropped_finish_abandons_its_queued_tasks() {
        in_own_process(&[("SERRANO_WORKERS", "2")], || {
            static STARTED: AtomicUsize = AtomicUsize::new(0);
            let (both_busy, dropped, drops) = (Gate::after(2), Gate::new(), DropCounter::new());
            let task = || {
                let (both_busy, dropped) = (both_busy.clone(), dropped.clone());
                drops.track(async move {
                    STARTED.fetch_add(1, SeqCst);
                    both_busy.open();
                    dropped.block();
                })
            };
            let scope = finish(async { (0..10_000).for_each(|_| spawn(task())) });
            drop(block_on(futures::future::select(scope.boxed(), both_busy.wait())));
            dropped.open();
            eventually(|| drops.dropped() == 10_000);
            assert_eq!(STARTED.load(SeqCst), 2);
        });
    }

    /// A finish that starts a nested one when `resume` opens, after a first poll outside any runtime.
    fn half_polled(resume: &Gate, release: &Gate, has_a_task: bool) -> BoxFuture<'static, usize> {
        let (resume, release) = (resume.wait(), release.clone());
        let mut scope = Box::pin(finish(async move {
            if has_a_task {
                spawn(release.wait());
            }
            resume.await;
            finish_after(&release, 4).await
        }));
        assert!((&mut scope).now_or_never().is_none());
        scope
    }

    #[test]
    fn a_finish_survives_being_polled_once_on_a_runtime_that_then_ends() {
        for has_a_task in [false, true] {
            let (resume, release) = (Gate::new(), Gate::new());
            let mut scope = half_polled(&resume, &release, has_a_task);
            resume.open();
            Setup::new(1, serrano::Policy::Adaptive).check_owned(|passing| {
                passing.run(async |_| {
                    assert!(poll!(&mut scope).is_pending());
                    // A live task keeps the finish on its first pool. Otherwise this run adopts the new task.
                    if !has_a_task {
                        release.open();
                    }
                });
                drop(passing);
                release.open();
                assert_eq!(block_on(scope), 4);
            });
        }
    }
}

#[test]
fn a_task_may_await_a_submission_to_another_runtime() {
    let other = Runtime::builder().workers(1).thread_name("other").build().unwrap();
    let thread_name = || async { std::thread::current().name().unwrap().to_owned() };
    everywhere(|rt, depth| {
        let nested = async move { finish(async { future(thread_name()).await }).await };
        assert_eq!(depth.run(rt, async |_| other.submit(nested).await.unwrap()), "other-0");
    });
}
