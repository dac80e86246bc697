//! `RuntimeHandle`: `submit`, and the `Spawn` trait.

use crate::common::*;
use futures::executor::block_on;
use futures::task::{Spawn, SpawnExt};
use serrano::{ErrorKind, Runtime, finish, future, spawn};
use std::future::pending;

fn named(name: &str) -> Runtime {
    Runtime::builder().workers(1).thread_name(name).build().unwrap()
}

async fn thread_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}

#[test]
fn a_job_and_its_tasks_run_on_their_own_runtime_whoever_awaits_them() {
    let (ours, other) = (named("ours"), named("other"));
    let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let job = || {
        let handle = ours.handle();
        async move { handle.submit(async { (thread_name().await, future(thread_name()).await) }).await.unwrap() }
    };
    watched("three executors", || {
        let from_a_task = other.run(|_| async { future(job()).await });
        for names in [block_on(job()), tokio.block_on(job()), other.run(|_| job()), from_a_task] {
            assert_eq!(names, ("ours-0".into(), "ours-0".into()));
        }
    });
}

#[test]
fn dropping_a_submission_cancels_its_tasks() {
    each_runtime(|runtime| {
        let (started, drops) = (Gate::new(), DropCounter::new());
        let child = drops.track({
            let started = started.clone();
            async move {
                started.open();
                pending().await
            }
        });
        let job = runtime.handle().submit(async { spawn(child) });
        started.block();
        drop(job);
        eventually(|| drops.dropped() == 1);
    });
}

#[test]
fn a_spawned_future_outlives_its_callers_finish_and_may_start_tasks() {
    each_runtime(|runtime| {
        let (go, done, handle) = (Gate::new(), Gate::new(), runtime.handle());
        let (wait, finished) = (go.wait(), done.clone());
        runtime.run(|_| async move {
            let job = async move {
                wait.await;
                spawn(async move { finished.open() });
            };
            handle.spawn(job).unwrap();
        });
        go.open();
        done.block();
        assert_eq!(block_on(runtime.handle().spawn_with_handle(async { 7 }).unwrap()), 7);
    });
}

#[test]
fn a_spawned_future_that_panics_fails_no_other_finish() {
    each_runtime(|runtime| {
        let (handle, gone) = (runtime.handle(), Gate::after(sized(100, 3)));
        runtime.run(|_| {
            finish(async {
                for _ in 0..sized(100, 3) {
                    let gone = gone.clone();
                    let guard = OnDrop::new(move || gone.open());
                    handle.spawn(async move { (guard, fail("detached")).1 }).unwrap();
                }
                gone.wait().await;
            })
        });
        let failed = handle.spawn_with_handle(async { fail("seen") }).unwrap();
        assert_eq!(block_on(caught(failed)), Err("seen".into()));
    });
}

#[test]
fn shutdown_drops_spawned_futures_and_refuses_more() {
    every_setup().for_each(|setup| {
        setup.check_owned(|runtime| {
            let (handle, drops) = (runtime.handle(), DropCounter::new());
            assert!(handle.status().is_ok());
            handle.spawn(drops.track(pending())).unwrap();
            drop(runtime);
            assert!(handle.status().unwrap_err().is_shutdown());
            assert!(handle.spawn(drops.track(pending())).unwrap_err().is_shutdown());
            drops.assert_all_dropped();
            assert_eq!(block_on(handle.submit(async {})).unwrap_err().kind(), ErrorKind::Shutdown);
        });
    });
}

#[test]
fn a_spawned_future_that_has_ended_does_not_keep_the_pool() {
    let (drops, done) = (DropCounter::new(), Gate::new());
    let token = drops.token();
    let runtime = Runtime::builder().workers(1).wrap_workers(move |worker| (&token, worker.run()).1);
    watched("detached", || {
        let (runtime, finished) = (runtime.build().unwrap(), done.clone());
        runtime.handle().spawn(async move { finished.open() }).unwrap();
        done.block();
    });
    drops.assert_all_dropped();
}
