//! Dropping a runtime, from anywhere, with work in any state.

use crate::common::*;
use crate::programs::{RECURSIONS, endless, stuck};
use futures::FutureExt;
use futures::channel::oneshot;
use futures::executor::block_on;
use serrano::{ErrorKind, Runtime, finish, future, join, spawn};
use std::cell::Cell;
use std::time::Duration;

fn each_owned_runtime(mut test: impl FnMut(Runtime)) {
    every_setup().for_each(|setup| setup.check_owned(&mut test));
}

#[test]
fn shutdown_joins_every_thread() {
    thread_local!(static DROPPED_AT_EXIT: Cell<Option<Token>> = const { Cell::new(None) });
    each_owned_runtime(|rt| {
        let (all_workers, threads) = (Gate::after(rt.workers()), DropCounter::new());
        let mark_thread = || async {
            all_workers.meet();
            DROPPED_AT_EXIT.set(Some(threads.token()));
        };
        rt.run(async |cx| (0..rt.workers()).for_each(|_| cx.spawn(mark_thread())));
        drop(rt);
        threads.assert_all_dropped();
    });
}

#[test]
fn shutdown_drops_each_suspended_task_once_and_outside_waiters_get_errors() {
    each_owned_runtime(|rt| {
        let (all_stuck, drops) = (Gate::after(5), DropCounter::new());
        let [a, b, c, d, e] = [(); 5].map(|()| drops.track(stuck(&all_stuck)));
        let ((send_handle, handle), (unkept, value)) = (oneshot::channel(), serrano::promise::<()>());
        let submission = rt.submit(async move {
            spawn(a.map(|()| unkept.put(())));
            spawn(finish(async { spawn(b) }));
            send_handle.send(future(c)).unwrap();
            join(d, e).await;
        });
        let handle = block_on(handle).unwrap();
        let waiter = std::thread::spawn(|| block_on(submission));
        all_stuck.block();
        drop(rt);
        drops.assert_all_dropped();
        assert_eq!(waiter.join().unwrap().unwrap_err().kind(), ErrorKind::Shutdown);
        assert!(block_on(handle.result()).is_err() && block_on(value.result()).is_err());
    });
}

#[test]
fn a_submission_after_shutdown_is_an_error() {
    each_owned_runtime(|rt| {
        let (handle, drops) = (rt.handle(), DropCounter::new());
        drop(rt);
        let error = block_on(handle.submit(drops.track(async { fail("it ran") }))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Shutdown);
        drops.assert_all_dropped();
    });
}

#[test]
fn submissions_that_race_with_shutdown_all_end() {
    each_owned_runtime(|rt| {
        let (handle, under_way, drops) = (rt.handle(), Gate::after(3), DropCounter::new());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while block_on(handle.submit(drops.track(async { spawn(async {}) }))).is_ok() {
                    under_way.open();
                }
            });
            under_way.block();
            drop(rt);
        });
        drops.assert_all_dropped();
    });
}

#[test]
#[cfg_attr(miri, ignore = "too slow")]
fn shutdown_stops_an_endless_recursion() {
    for kind in RECURSIONS {
        for setup in Setup::all(WORKER_COUNTS, serrano::Waiting::Cooperative) {
            setup.check_owned(|rt| {
                let started = Gate::new();
                let submission = rt.submit(endless(kind, started.clone()));
                started.block();
                drop(rt);
                assert_eq!(block_on(submission).unwrap_err().kind(), ErrorKind::Shutdown);
            });
        }
    }
}

#[test]
fn a_runtime_may_be_dropped_by_its_own_task() {
    each_owned_runtime(|rt| {
        let (waiting, went_on, drops) = (Gate::new(), Gate::new(), DropCounter::new());
        let bystander = rt.submit(drops.track(stuck(&waiting)));
        let announce = went_on.clone();
        let dropper = rt.handle().submit(async move {
            waiting.wait().await;
            drop(rt);
            announce.open();
        });
        went_on.block();
        assert!(block_on(dropper).err().is_none_or(|error| error.kind() == ErrorKind::Shutdown));
        assert_eq!(block_on(bystander).unwrap_err().kind(), ErrorKind::Shutdown);
        drops.assert_all_dropped();
    });
}

#[test]
fn a_runtime_may_be_dropped_inside_another_executor() {
    let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let other = Runtime::builder().workers(1).build().unwrap();
    for executor in 0..3 {
        each_owned_runtime(|rt| {
            let (waiting, drops) = (Gate::new(), DropCounter::new());
            let submission = rt.submit(drops.track(stuck(&waiting)));
            let dropper = async move {
                waiting.wait().await;
                drop(rt);
                submission.await.unwrap_err().kind()
            };
            let kind = match executor {
                0 => block_on(dropper),
                1 => tokio.block_on(dropper),
                _ => other.run(|_| dropper),
            };
            assert_eq!((kind, drops.dropped()), (ErrorKind::Shutdown, 1));
        });
    }
}

#[test]
fn destructors_that_run_at_shutdown_may_spawn_submit_and_panic() {
    each_owned_runtime(|rt| {
        let (waiting, drops, handle) = (Gate::new(), DropCounter::new(), rt.handle());
        let (spawned, submitted) = (drops.track(async {}), drops.track(async {}));
        let cleanup = OnDrop::new(move || {
            spawn(spawned);
            drop(handle.submit(submitted));
            fail("cleanup");
        });
        let submission = rt.submit(stuck(&waiting).map(move |()| drop(cleanup)));
        waiting.block();
        drop(rt);
        drops.assert_all_dropped();
        assert_eq!(block_on(caught(submission)).unwrap_err(), "cleanup");
    });
}

#[test]
fn a_worker_s_wrapper_may_panic_when_the_last_job_lets_go_of_the_pool() {
    watched("a wrapper's destructor", || {
        let (drops, release) = (DropCounter::new(), Gate::new());
        let token = drops.token();
        let bomb = OnDrop::new(move || {
            drop(token);
            fail("the wrapper's destructor")
        });
        let builder = serrano::Runtime::builder().workers(1);
        let rt = builder.wrap_workers(move |worker| (&bomb, worker.run()).1).build().unwrap();
        let job = rt.submit(release.wait());
        drop(rt);
        assert_eq!(drops.dropped(), 0);
        let ended = futures::executor::block_on(job);
        assert_eq!((ended.unwrap_err().kind(), drops.dropped()), (serrano::ErrorKind::Shutdown, 1));
    });
}

/// Each future is suspended on one runtime and dropped outside all, where the default pool either cannot start or has
/// no reason to.
#[test]
fn no_destructor_starts_a_pool_or_skips_a_pinned_drop() {
    fn spawn_a_chain(links: usize, drops: DropCounter) {
        let token = drops.token();
        let next =
            OnDrop::new(move || (0..links.min(1)).for_each(|_| spawn_a_chain(links - 1, drops.clone())));
        spawn(async move { unreachable!("a cancelled task ran: {:p} {:p}", &token, &next) });
    }
    for workers in ["auto", "2"] {
        in_own_process(&[("SERRANO_WORKERS", workers)], || {
            let (runtime, drops) = (Runtime::builder().workers(1).build().unwrap(), DropCounter::new());
            let body = || {
                let drops = drops.clone();
                drops.clone().track(async move {
                    let _spawner = OnDrop::new(|| {
                        assert_eq!(serrano::sync::join(|| 1, || 2), (1, 2));
                        spawn_a_chain(100_000, drops.clone());
                    });
                    std::future::pending::<()>().await;
                })
            };
            let mut futures = [
                finish(body()).boxed(),
                finish(finish(body())).boxed(),
                serrano::cancellable(|_| body()).map(drop).boxed(),
                serrano::finish_search::<(), _>(|_| body()).map(drop).boxed(),
            ];
            runtime.run(async |_| futures.iter_mut().for_each(|each| assert!(each.now_or_never().is_none())));
            let threads = cfg!(target_os = "linux").then(os_threads);
            drop(futures);
            assert_eq!(drops.made(), 4 * 100_002);
            drops.assert_all_dropped();
            assert_eq!(cfg!(target_os = "linux").then(os_threads), threads);
        });
    }
}

#[test]
fn a_shutdown_need_not_wait_for_a_task_that_never_awaits() {
    let ways: [fn(Runtime); 2] =
        [Runtime::shutdown_background, |rt| assert!(!rt.shutdown_timeout(Duration::from_millis(1)))];
    for shut_down in ways {
        Setup::new(2, serrano::Policy::Adaptive).check_owned(|rt| {
            let (started, release) = (Gate::new(), Gate::new());
            let (announce, held) = (started.clone(), release.clone());
            let job = rt.submit(async move { (announce.open(), held.block()) });
            started.block();
            shut_down(rt);
            release.open();
            assert_eq!(block_on(job).unwrap_err().kind(), ErrorKind::Shutdown);
        });
    }
}

#[test]
fn a_shutdown_that_ends_in_time_has_destroyed_every_task() {
    each_owned_runtime(|rt| {
        let (waiting, drops) = (Gate::new(), DropCounter::new());
        let _job = rt.submit(drops.track(stuck(&waiting)));
        waiting.block();
        assert!(rt.shutdown_timeout(Duration::MAX));
        drops.assert_all_dropped();
    });
}

#[test]
fn two_runtimes_may_drop_each_other() {
    watched("mutual drops", || {
        let [a, b] = [(); 2].map(|()| Runtime::builder().workers(1).build().unwrap());
        let (both_running, both_dropped) = (Gate::after(2), Gate::after(2));
        let (on_a, on_b) = (a.handle(), b.handle());
        let _jobs = [(on_a, b), (on_b, a)].map(|(own, other)| {
            let (both_running, both_dropped) = (both_running.clone(), both_dropped.clone());
            own.submit(async move {
                both_running.meet();
                drop(other);
                both_dropped.open();
            })
        });
        both_dropped.block();
    });
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn a_runtime_may_be_dropped_under_one_of_its_finishes_from_inside_another_runtime() {
    watched("a drop two runtimes deep", || {
        let [a, b] = [(); 2].map(|()| Runtime::builder().workers(1).build().unwrap());
        let (on_a, go_on, dropped) = (a.handle(), Gate::new(), Gate::new());
        let (wait, announce, (hand_out, handed_out)) = (go_on.wait(), dropped.clone(), oneshot::channel());
        let mut begun_on_a = Box::pin(finish(async move {
            spawn(std::future::pending());
            wait.await;
            b.run(|_| {
                drop(a);
                async {}
            });
            announce.open();
        }));
        let _job = on_a.submit(async move {
            assert!((&mut begun_on_a).now_or_never().is_none());
            assert!(hand_out.send(begun_on_a).is_ok());
        });
        let mut begun_on_a = block_on(handed_out).unwrap();
        go_on.open();
        _ = caught(&mut begun_on_a).now_or_never();
        assert!(dropped.is_open());
    });
}
