//! Groups of workers with no stealing between them, and pinning to cores.

use crate::common::*;
use serrano::{ErrorKind, Runtime, Waiting, here, places, promise, worker_index, yield_now};

/// Three places of two workers each, under every policy.
fn each_divided_runtime(test: impl Fn(&Runtime)) {
    for setup in Setup::all(&[6], Waiting::Cooperative) {
        watched(&format!("{setup:?}"), || test(&setup.builder().places(3).build().unwrap()));
    }
}

#[track_caller]
fn assert_at(place: usize) {
    assert_eq!((here(), worker_index().map(|worker| worker / 2)), (place, Some(place)));
}

#[test]
fn children_loops_and_resumed_tasks_stay_at_their_place() {
    each_divided_runtime(|runtime| {
        let (put, value) = promise();
        let (value, waiting) = (&value, &Gate::after(3));
        runtime.run(async |cx| {
            assert_at(0);
            for place in 0..places() {
                cx.spawn_at(place, async move {
                    let check = move || async move { assert_at(place) };
                    cx.spawn(check());
                    cx.spawn_after(value, check());
                    cx.fork(check()).await;
                    cx.join(check(), cx.future(check())).await;
                    cx.forall(0..sized(20_000, 40), move |_| assert_at(place)).await;
                    cx.forall(0..20, move |_| check()).await;
                    yield_now().await;
                    waiting.open();
                    value.get().await;
                    assert_at(place);
                });
            }
            waiting.wait().await;
            put.put(());
        });
    });
}

#[test]
fn idle_workers_of_other_places_leave_a_queued_task_alone() {
    each_divided_runtime(|runtime| {
        let (held, release, ran) = (&Gate::after(2), &Gate::new(), &Gate::new());
        runtime.run(async |cx| {
            for _ in 0..2 {
                cx.spawn_at(1, async move {
                    held.meet();
                    cx.spawn(async { ran.open() });
                    release.block();
                });
            }
            held.wait().await;
            // Each of these sends the other places' workers looking for work.
            for round in 0..sized(200, 4) {
                serrano::finish(async { cx.spawn_at(round % 2 * 2, async {}) }).await;
            }
            let was_stolen = ran.is_open();
            release.open();
            assert!(!was_stolen);
        });
        assert!(ran.is_open());
    });
}

#[test]
fn workers_of_one_place_share_its_work() {
    each_divided_runtime(|runtime| {
        let all = &Gate::after(6);
        runtime.run(async |cx| (0..3).for_each(|place| cx.spawn_at(place, cx.forall(0..2, |_| all.meet()))));
    });
}

#[test]
fn a_panic_cancels_and_waits_across_places() {
    each_divided_runtime(|runtime| {
        let (drops, started) = (&DropCounter::new(), &Gate::new());
        let message = panic_message(|| {
            runtime.run(async |cx| {
                cx.spawn_at(
                    1,
                    drops.track(async {
                        started.open();
                        std::future::pending().await
                    }),
                );
                started.wait().await;
                serrano::spawn_at(2, async { fail("far away") });
            })
        });
        assert_eq!(message, "far away");
        drops.assert_all_dropped();
    });
}

#[test]
fn a_place_that_does_not_exist_is_refused() {
    assert_eq!((here(), places()), (0, 1));
    each_divided_runtime(|runtime| {
        let message = panic_message(|| runtime.run(async |cx| cx.spawn_at(3, async {})));
        assert!(message.contains("place 3, but the runtime has 3"), "{message}");
    });
    for count in [0, 3] {
        assert_eq!(
            Runtime::builder().workers(2).places(count).build().unwrap_err().kind(),
            ErrorKind::Config
        );
    }
}

#[cfg(all(target_os = "linux", not(miri)))]
fn allowed_cores() -> Vec<usize> {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        first.parse().unwrap()..=last.parse().unwrap()
    };
    list.trim().split(',').flat_map(range).collect()
}

#[test]
#[cfg(all(target_os = "linux", not(miri)))]
fn pinned_workers_take_the_allowed_cores_in_turn_and_others_stay_free() {
    let cores = &allowed_cores();
    for is_pinned in [true, false] {
        let runtime = Runtime::builder().workers(3).pin_workers(is_pinned).build().unwrap();
        let all = &Gate::after(3);
        let check = move |_| {
            all.meet();
            let own = vec![cores[worker_index().unwrap() % cores.len()]];
            assert_eq!(&allowed_cores(), if is_pinned { &own } else { cores });
        };
        watched("pinning", || runtime.run(|cx| cx.forall(0..3, check)));
    }
}

#[test]
#[cfg(all(target_os = "linux", not(miri)))]
fn nothing_that_a_pinned_worker_starts_inherits_or_counts_its_core() {
    in_own_process(&[], || {
        let (cores, count) = (&allowed_cores(), std::thread::available_parallelism().unwrap().get());
        let runtime = Runtime::builder().workers(1).pin_workers(true).build().unwrap();
        runtime.run(async |_| {
            assert_eq!(&serrano::unblock(allowed_cores).await, cores);

            let inner = Runtime::builder().build().unwrap();
            assert_eq!(inner.workers(), count);
            assert_eq!(&inner.submit(async { allowed_cores() }).await.unwrap(), cores);

            let pinned = Runtime::builder().workers(2).places(2).pin_workers(true).build().unwrap();
            let second = vec![cores[1 % cores.len()]];
            let check = async { serrano::spawn_at(1, async move { assert_eq!(allowed_cores(), second) }) };
            pinned.submit(check).await.unwrap();

            assert_eq!(allowed_cores(), [cores[0]]);
        });
    });
}

#[test]
#[cfg(all(target_os = "linux", not(miri)))]
fn in_a_blocking_runtime_the_core_goes_with_the_worker() {
    let (cores, waiting) = (&allowed_cores(), Waiting::Blocking { max_threads: 4 });
    let runtime = Runtime::builder().workers(1).waiting(waiting).pin_workers(true).build().unwrap();
    watched("pinning", || {
        runtime.run(async |cx| {
            assert_eq!(cx.future(async { allowed_cores() }).await, [cores[0]]);
            assert_eq!((worker_index(), &allowed_cores()), (None, cores));
        });
    });
}
