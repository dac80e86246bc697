//! `unblock`.

use crate::common::*;
use crate::limits::Gauge;
use futures::executor::block_on;
use futures::future::join_all;
use futures::poll;
use serrano::{Policy, TaskLocal, UnblockPool, join, unblock, worker_index};
use std::collections::HashSet;
use std::sync::{Arc, Mutex};

#[test]
fn the_only_worker_goes_on_while_a_call_blocks() {
    each_policy(1, |runtime| {
        let (started, release) = (Gate::new(), Gate::new());
        let (announce, hold) = (started.clone(), release.clone());
        let call = unblock(move || {
            announce.open();
            hold.block();
            worker_index()
        });
        let other = async move {
            started.wait().await;
            release.open();
        };
        assert_eq!(runtime.run(|_| join(call, other)).0, None);
    });
}

/// Makes `calls` calls, none of which ends before all are queued and `bound` are running.
fn reaches_but_never_passes<F>(bound: usize, calls: usize, unblock: impl Fn(Box<dyn FnOnce() + Send>) -> F)
where
    F: Future<Output = ()>,
{
    let (full, running) = (Gate::after(bound + 1), Arc::new(Gauge::default()));
    let (threads, drops) = (Arc::new(Mutex::new(HashSet::new())), DropCounter::new());
    let call = |_| {
        let (full, running, threads, drops) = (full.clone(), running.clone(), threads.clone(), drops.clone());
        Box::pin(unblock(Box::new(move || {
            let _running = (running.hold(1), drops.token());
            threads.lock().unwrap().insert(std::thread::current().id());
            full.meet();
        })))
    };
    block_on(async {
        let mut calls = Vec::from_iter((0..calls).map(call));
        for call in &mut calls {
            assert!(poll!(call).is_pending() && !full.is_open(), "more than {bound} calls ran at once");
        }
        full.open();
        join_all(calls).await;
    });
    assert_eq!((running.peak(), threads.lock().unwrap().len(), drops.dropped()), (bound, bound, calls));
}

#[test]
fn past_the_bound_calls_queue() {
    let pool = UnblockPool::new(3);
    watched("a pool of 3", || reaches_but_never_passes(3, sized(200, 6), |call| pool.unblock(call)));
}

#[test]
fn the_shared_set_has_256_threads() {
    in_own_process(&[], || reaches_but_never_passes(256, 1000, unblock));
}

#[test]
fn queued_calls_run_in_order_and_a_dropped_one_never_does() {
    let (pool, release, order) = (UnblockPool::new(1), Gate::new(), Arc::new(Mutex::new(Vec::new())));
    let (started, drops) = (Gate::new(), DropCounter::new());
    let call = |n| {
        let (started, release, order, token) =
            (started.clone(), release.clone(), order.clone(), drops.token());
        Box::pin(pool.unblock(move || {
            started.open();
            release.block();
            order.lock().unwrap().push(n);
            drop(token);
        }))
    };
    let test = async {
        let mut calls = [0, 1, 2, 3].map(call);
        for call in &mut calls {
            assert!(poll!(call).is_pending());
        }
        started.wait().await;
        let [running, second, queued, fourth] = calls;
        drop((running, queued));
        assert_eq!(drops.dropped(), 1);
        release.open();
        futures::future::join(fourth, second).await;
    };
    watched("order", || block_on(test));
    assert_eq!(*order.lock().unwrap(), [0, 1, 3]);
}

#[test]
fn a_panic_reaches_the_caller_and_costs_no_thread() {
    let pool = UnblockPool::new(1);
    Setup::new(1, Policy::Adaptive).check(|runtime| {
        assert_eq!(runtime.run(|_| caught(pool.unblock(|| fail("call")))), Err("call".into()));
        assert_eq!(runtime.run(|_| pool.unblock(|| 7)), 7);
    });
}

#[test]
fn a_call_sees_the_callers_task_locals_and_the_next_call_does_not() {
    static ID: TaskLocal<u32> = TaskLocal::new();
    let pool = UnblockPool::new(1);
    let read = || pool.unblock(|| ID.try_with(|id| *id));
    watched("locals", || assert_eq!([block_on(ID.scope(7, read())), block_on(read())], [Some(7), None]));
}

#[test]
fn a_pool_of_no_threads_names_the_remedy() {
    assert!(panic_message(|| UnblockPool::new(0)).contains("at least 1"));
}

#[test]
fn a_call_keeps_its_callers_runtime_and_leaves_its_thread_without_one() {
    let (one_thread, workers) = (UnblockPool::new(1), || serrano::RuntimeHandle::current().workers());
    let default_workers = workers();
    for count in [default_workers + 1, default_workers + 2] {
        let runtime = serrano::Runtime::builder().workers(count).build().unwrap();
        assert_eq!(runtime.run(|_| one_thread.unblock(workers)), count);
        let nested = move || block_on(unblock(workers));
        assert_eq!(runtime.run(|_| one_thread.unblock(nested)), count);
    }
    assert_eq!(block_on(one_thread.unblock(workers)), default_workers);
}

#[test]
fn a_call_that_outlives_its_runtime_can_still_make_synchronous_calls() {
    let runtime = serrano::Runtime::builder().workers(2).build().unwrap();
    let (started, dropped, (sender, sums)) = (Gate::new(), Gate::new(), std::sync::mpsc::channel());
    let (announce, hold) = (started.clone(), dropped.clone());
    let _job = runtime.submit(unblock(move || {
        announce.open();
        hold.block();
        sender.send(serrano::sync::join(|| 6, || 7)).unwrap();
    }));
    started.block();
    drop(runtime);
    dropped.open();
    assert_eq!(watched("the call", || sums.recv()), Ok((6, 7)));
}
