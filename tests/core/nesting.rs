//! A library can call `run`, `install` and `join` without knowing its caller.

use crate::common::*;
use crate::programs::{fib, stuck};
use futures::FutureExt;
use futures::executor::block_on;
use serrano::{
    ErrorKind, Policy, Runtime, RuntimeHandle, future, join, run, spawn, sync, worker_index, yield_now,
};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

fn one_worker() -> Runtime {
    Runtime::builder().workers(1).build().unwrap()
}

/// A library's call, whose tasks borrow, fork, yield, wake each other and use `sync`.
fn library() -> u64 {
    let started = AtomicUsize::new(0);
    let started = &started;
    run(async |cx| {
        let (promise, value) = serrano::promise();
        let reader = cx.future(async move { *value.get().await });
        cx.fork(async { _ = started.fetch_add(1, SeqCst) }).await;
        sync::scope(|scope| scope.spawn(|_| cx.spawn(async { _ = started.fetch_add(1, SeqCst) })));
        cx.spawn(async move {
            while started.load(SeqCst) < 2 {
                yield_now().await;
            }
            promise.put(fib(10).await);
        });
        reader.await
    })
}

#[test]
fn run_works_in_a_task_a_closure_a_destructor_and_another_run() {
    everywhere(|runtime, depth| {
        depth.run(runtime, |_| async {
            assert_eq!(library(), 55);
            assert_eq!(sync::join(library, library), (55, 55));
            assert_eq!(join(async { library() }, async { library() }).await, (55, 55));
            assert_eq!(run(async |_| future(async { run(async |_| library()) }).await), 55);
            assert_eq!(run(|_| std::future::ready(library())), 55);
            drop(future(async { OnDrop::new(|| assert_eq!(library(), 55)) }));
        });
    });
}

#[test]
fn a_nested_run_stays_on_its_runtime_and_starts_no_thread() {
    in_own_process(&[], || {
        let runtime = one_worker();
        let threads = || cfg!(target_os = "linux").then(os_threads);
        let place = move || (thread::current().id(), worker_index(), threads());
        let (outer, inner) =
            runtime.run(async |_| (place(), run(|_| async { future(async move { place() }).await })));
        assert_eq!(outer, inner);
    });
}

#[test]
fn the_held_thread_runs_nothing_unrelated() {
    thread_local!(static IS_HELD: Cell<bool> = const { Cell::new(false) });
    let lock = &Mutex::new(());
    each_runtime(|runtime| {
        let task = || async {
            assert!(!IS_HELD.replace(true));
            let guard = lock.lock().unwrap();
            assert_eq!(library(), 55);
            drop(guard);
            IS_HELD.set(false);
        };
        runtime.run(async |cx| (0..30).for_each(|_| cx.spawn(cx.join(task(), task()).map(drop))));
    });
}

#[test]
fn a_long_nested_run_leaves_the_branches_of_outer_joins_to_others() {
    let (is_held, seen) = (&AtomicBool::new(false), &AtomicBool::new(false));
    each_policy(1, |runtime| {
        let held = async {
            is_held.store(true, SeqCst);
            run(|_| async { future(join(yield_now(), fib(20))).await });
            is_held.store(false, SeqCst);
        };
        Depth::Task.run(runtime, |cx| cx.join(held, async { seen.fetch_or(is_held.load(SeqCst), SeqCst) }));
        assert!(!seen.load(SeqCst));
    });
}

#[test]
fn idle_workers_and_the_held_thread_share_the_tasks_of_a_nested_run() {
    each_parallel_runtime(|runtime| {
        let workers = runtime.workers();
        let (all, woken) = (&Gate::after(workers), &Gate::after(workers));
        runtime.run(async |_| {
            // Whichever worker gets the spawner, the others must take from it.
            run(async |cx| {
                cx.spawn(async move { (0..workers).for_each(|_| cx.spawn(async { all.meet() })) })
            });
            run(async |cx| {
                let go = Gate::after(workers + 1);
                for _ in 0..workers {
                    let go = go.clone();
                    cx.spawn(async move { (go.open(), go.wait().await, woken.meet()).2 });
                }
                go.open();
            });
        });
    });
}

#[test]
fn a_nested_run_is_woken_from_outside_and_stops_an_endless_task() {
    each_runtime(|runtime| {
        let found = runtime.run(async |_| {
            run(|_| {
                serrano::finish_search(async |search| {
                    spawn(crate::programs::endless(crate::programs::RECURSIONS[0], Gate::new()));
                    search.put(serrano::unblock(|| 7).await);
                })
            })
        });
        assert_eq!(found, Some(7));
    });
}

#[test]
fn a_nested_run_raises_the_panic_of_its_task_and_fails_nothing_else() {
    everywhere(|runtime, depth| {
        let message =
            depth.run(runtime, |_| async { panic_message(|| run(async |_| spawn(async { fail("inner") }))) });
        assert_eq!(message, "inner");
    });
}

#[test]
fn calls_may_go_to_another_runtime_and_come_back() {
    type Way = fn(&Runtime, &(dyn Fn() -> usize + Sync)) -> usize;
    watched("there and back", || {
        let (a, b) = (one_worker(), Runtime::builder().workers(2).build().unwrap());
        let ways: [Way; 2] = [
            |runtime, call| runtime.run(async |cx| cx.future(async { call() }).await),
            |runtime, call| runtime.install(call),
        ];
        let workers = || RuntimeHandle::current().workers();
        for (there, back) in ways.into_iter().flat_map(|there| ways.map(|back| (there, back))) {
            assert_eq!(a.run(async |_| there(&b, &|| 10 * workers() + back(&a, &workers))), 21);
        }
    });
}

#[test]
fn two_runtimes_may_call_each_other_at_once() {
    watched("crossed calls", || {
        let (a, b, both) = (one_worker(), one_worker(), Gate::after(2));
        let cross = |from: &Runtime, to: &Runtime| from.run(async |_| (both.meet(), to.run(|_| fib(5))).1);
        thread::scope(|scope| {
            scope.spawn(|| assert_eq!(cross(&a, &b), 5));
            assert_eq!(cross(&b, &a), 5);
        });
    });
}

#[test]
fn install_runs_a_borrowing_closure_on_the_runtime() {
    each_runtime(|runtime| {
        let mut calls = 0;
        let mut call = || {
            calls += 1;
            assert_eq!(RuntimeHandle::current().workers(), runtime.workers());
            sync::join(library, library)
        };
        assert!(runtime.install(worker_index).is_some());
        assert_eq!(runtime.install(&mut call), (55, 55));
        assert_eq!(runtime.run(async |_| runtime.handle().install(&mut call)), (55, 55));
        assert_eq!(runtime.install(|| run(|_| std::future::ready(runtime.install(&mut call)))), (55, 55));
        assert_eq!(panic_message(|| runtime.install(|| fail("installed"))), "installed");
        assert_eq!(calls, 3);
    });
}

#[test]
fn install_on_a_runtime_that_is_gone_says_so() {
    let handle = one_worker().handle();
    assert!(panic_message(|| handle.install(|| ())).contains("shut down"));
}

#[test]
fn a_nested_run_stays_at_its_callers_place() {
    watched("places", || {
        let runtime = Runtime::builder().workers(2).places(2).build().unwrap();
        let both = &Gate::after(2);
        let at = move |place| async move {
            both.meet();
            assert_eq!(run(|_| async { future(async { serrano::here() }).await }), place);
            both.block();
        };
        runtime.run(async |cx| (0..2).for_each(|place| cx.spawn_at(place, at(place))));
    });
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn a_shutdown_ends_the_runs_that_its_tasks_wait_for() {
    for is_elsewhere in [false, true] {
        Setup::new(1, Policy::Adaptive).check_owned(|runtime| {
            let (waiting, drops, other) = (Gate::new(), DropCounter::new(), one_worker());
            let endless = drops.track(stuck(&waiting));
            let job = runtime
                .submit(async move { if is_elsewhere { other.run(|_| endless) } else { run(|_| endless) } });
            waiting.block();
            drop(runtime);
            drops.assert_all_dropped();
            assert_eq!(block_on(job).unwrap_err().kind(), ErrorKind::Shutdown);
        });
    }
}

#[test]
fn a_join_outside_any_finish_is_a_finish_on_the_default_pool() {
    watched("bare joins", || {
        let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
        assert_eq!(tokio.block_on(join(fib(10), async { worker_index().is_some() })), (55, true));
        for seq in [false, true] {
            assert_eq!(block_on(serrano::join_seq(seq, fib(5), fib(6))), (5, 8));
        }
        let drops = DropCounter::new();
        let child = drops.track(yield_now());
        block_on(join(async {}, async { spawn(child) }));
        drops.assert_all_dropped();
        let never = std::future::pending::<Result<(), u8>>();
        assert_eq!(block_on(serrano::try_join(never, async { Err::<(), u8>(7) })), Err(7));
        let failed = join(async { spawn(async { fail("child") }) }, std::future::pending::<()>());
        assert_eq!(block_on(caught(failed)).unwrap_err(), "child");
        let failed =
            join(std::future::pending::<()>(), async { (spawn(std::future::pending()), fail("branch")) });
        assert_eq!(block_on(caught(failed)).unwrap_err(), "branch");

        let (waiting, drops) = (Gate::after(2), DropCounter::new());
        let mut dropped = join(drops.track(stuck(&waiting)), drops.track(stuck(&waiting)));
        assert!((&mut dropped).now_or_never().is_none());
        waiting.block();
        drop(dropped);
        eventually(|| drops.dropped() == 2);
    });
}
