//! Loops are greedy and fair, however they are chunked.

use crate::common::*;
use futures::future::{Either, select};
use serrano::space::grain;
use serrano::{Policy, Waiting, cancellable, finish, worker_index};
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[test]
fn a_loop_with_an_iteration_for_each_worker_runs_them_all_at_once() {
    each_parallel_runtime(|runtime| {
        for depth in DEPTHS {
            let (workers, all) = (runtime.workers(), &Gate::after(runtime.workers()));
            depth.run(runtime, move |cx| cx.forall(0..workers, |_| all.meet()));
            let all = &Gate::after(workers);
            depth.run(runtime, move |cx| cx.map_reduce(0..workers, |_| all.meet(), |(), ()| ()));
        }
    });
}

#[test]
fn a_slow_first_iteration_hides_no_other() {
    each_parallel_runtime(|runtime| {
        for count in [2, 20, sized(5000, 50)] {
            let others = &Gate::after(count - 1);
            runtime.run(|cx| cx.forall(0..count, |i| if i == 0 { others.block() } else { others.open() }));
        }
    });
}

#[test]
fn with_a_grain_of_one_no_iteration_hides_another() {
    each_parallel_runtime(|runtime| {
        let count = sized(100, 10);
        let others = &Gate::after(count - 1);
        let body = |i| if i == sized(61, 6) { others.block() } else { others.open() };
        runtime.run(|cx| cx.forall(grain(0..count, 1), body));
    });
}

#[test]
#[cfg_attr(miri, ignore = "it is so slow there that every iteration gives way")]
fn a_grain_is_split_down_to_and_no_further() {
    each_policy(4, |runtime| {
        let before = runtime.stats().tasks;
        runtime.run(|cx| cx.forall(grain(0..1000, 100), async |_| {}));
        // Giving way may add tasks, but not nearly one for each iteration.
        assert!((10..500).contains(&(runtime.stats().tasks - before)));

        let last: &Vec<_> = &(0..10).map(|_| AtomicUsize::new(0)).collect();
        let in_order = |i: usize| assert_eq!(last[i / 100].fetch_add(1, Relaxed), i % 100);
        runtime.run(|cx| cx.forall(grain(0..1000, 100), in_order));
    });
}

/// Every iteration but those of the last piece is free, so only splitting that piece again can share it.
#[test]
#[cfg_attr(miri, ignore = "too long")]
fn a_piece_that_has_begun_is_split_for_a_worker_that_runs_dry() {
    Setup::new(2, Policy::Adaptive).check(|runtime| {
        let (count, seen) = (1 << 20, &AtomicUsize::new(0));
        runtime.run(|cx| {
            cx.forall(0..count, move |i| {
                if i >= count - count / 32 {
                    let me = 1 << worker_index().unwrap();
                    if seen.fetch_or(me, Relaxed) | me != 0b11 {
                        std::thread::sleep(std::time::Duration::from_micros(200));
                    }
                }
            })
        });
        assert_eq!(seen.load(Relaxed), 0b11);
    });
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn a_long_cheap_loop_makes_few_tasks() {
    for workers in [1, 2] {
        each_policy(workers, |runtime| {
            runtime.run(|cx| cx.forall(0..1_000_000, |_| {}));
            assert!(runtime.stats().tasks < 10_000, "{:?}", runtime.stats());
        });
    }
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn a_cancelled_loop_stops_within_a_stride() {
    each_policy(1, |runtime| {
        let (stop_at, ran) = (5000, &AtomicUsize::new(0));
        let ended = runtime.run(|cx| {
            cancellable(move |canceller| {
                cx.forall(0..usize::MAX, move |_| {
                    if ran.fetch_add(1, Relaxed) == stop_at {
                        canceller.cancel();
                    }
                })
            })
        });
        assert!(ended.is_none() && ran.load(Relaxed) <= stop_at + 4096, "{ran:?}");
    });
}

#[test]
fn an_endless_loop_gives_way_to_an_outside_job_and_stops_when_dropped() {
    for setup in Setup::all(WORKER_COUNTS, Waiting::Cooperative) {
        setup.check(|runtime| {
            let (plain, chunked) = (Gate::new(), Gate::new());
            let (began, also_began) = (plain.clone(), chunked.clone());
            let whole = || grain(0..usize::MAX, usize::MAX);
            let endless = [
                runtime.submit(serrano::forall(0..usize::MAX, move |_| began.open())),
                runtime.submit(serrano::forall(whole(), move |_| {
                    also_began.open();
                    async {}
                })),
                runtime.submit(async move { _ = serrano::map_reduce(whole(), |i| i, usize::max).await }),
            ];
            plain.block();
            chunked.block();
            assert_eq!(futures::executor::block_on(runtime.submit(async { 7 })).unwrap(), 7);
            drop(endless);
        });
    }
}

#[test]
fn an_endless_loop_lets_the_other_arm_of_a_select_win() {
    each_cooperative_runtime(|runtime| {
        for depth in DEPTHS {
            let (began, drops) = (&Gate::new(), &DropCounter::new());
            depth.run(runtime, async |cx| {
                finish(async {
                    let token = drops.token();
                    let endless = pin!(cx.forall(0..usize::MAX, move |_| {
                        let _held = &token;
                        began.open();
                    }));
                    assert!(matches!(select(endless, began.wait()).await, Either::Right(_)));
                })
                .await;
                drops.assert_all_dropped();
            });
        }
    });
}

/// Each iteration lingers until the outside job has run, so a loop that never gave way would outlast the watchdog.
#[test]
fn a_short_loop_on_a_lone_worker_gives_way_and_then_goes_on_where_it_stopped() {
    each_policy(1, |runtime| {
        let (count, began, served) = (sized(4000, 20), &Gate::new(), Gate::new());
        let item = |i: usize| {
            began.open();
            if !served.is_open() {
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
            i as u64
        };
        let hash = |a: u64, b: u64| a.wrapping_mul(31).wrapping_add(b);
        std::thread::scope(|scope| {
            let served = served.clone();
            scope.spawn(move || {
                began.block();
                runtime.run(async |_| served.open());
            });
            let total = Depth::Task.run(runtime, |cx| cx.map_reduce(0..count, item, hash));
            assert_eq!(total, (0..count as u64).reduce(hash));
        });
    });
}

/// Each slow iteration lingers until a second worker has had one.
#[test]
#[cfg_attr(miri, ignore = "too long")]
fn a_run_of_slow_iterations_among_cheap_ones_is_shared() {
    Setup::new(4, Policy::Adaptive).check(|runtime| {
        for (count, slow) in [(100_000, 33_333..33_397), (100_000, 99_930..100_000), (16, 1..16)] {
            for is_held in [false, true] {
                let seen = &AtomicUsize::new(0);
                let body = |i| {
                    if slow.contains(&i) {
                        let me = 1 << worker_index().unwrap();
                        if seen.fetch_or(me, Relaxed) | me == me {
                            std::thread::sleep(std::time::Duration::from_millis(20));
                        }
                    }
                };
                runtime.run(async |cx| {
                    if is_held {
                        serrano::sync::forall(0..count, body)
                    } else {
                        cx.forall(0..count, body).await
                    }
                });
                assert!(seen.load(Relaxed).count_ones() > 1, "{slow:?} of {count}");
            }
        }
    });
}

#[test]
fn a_cancelled_loop_stops_within_a_chunk_of_its_grain() {
    each_policy(1, |runtime| {
        for size in [1, 10] {
            let (stop_at, ran) = (sized(3000, 30), &AtomicUsize::new(0));
            runtime.run(|cx| {
                cancellable(move |canceller| {
                    cx.forall(grain(0..usize::MAX, size), move |_| {
                        if ran.fetch_add(1, Relaxed) == stop_at {
                            canceller.cancel();
                        }
                    })
                })
            });
            assert!(ran.load(Relaxed) <= stop_at + size, "{ran:?} with a grain of {size}");
        }
    });
}
