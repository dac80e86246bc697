//! `Waiting::Blocking`: a waiting task keeps its thread.

use crate::common::*;
use crate::programs::{threads_needed, woken_from_outside};
use futures::executor::block_on;
use serrano::{Error, ErrorKind, Runtime, Waiting, finish, spawn};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

fn each_capped_at(max_threads: usize, workers: usize, mut test: impl FnMut(&Runtime)) {
    for setup in Setup::all(&[workers], Waiting::Blocking { max_threads }) {
        setup.check_owned(|rt| {
            test(&rt);
            assert!(rt.stats().peak_threads <= max_threads);
        });
    }
}

fn statements_run(rt: &Runtime) -> Result<usize, Error> {
    let count = AtomicUsize::new(0);
    let statement = |_| _ = count.fetch_add(1, SeqCst);
    rt.try_run(|cx| threads_needed(cx, &statement)).map(|()| count.into_inner())
}

#[track_caller]
fn assert_out_of_threads(error: Error) {
    let message = error.to_string();
    assert_eq!(error.kind(), ErrorKind::MaxThreads);
    assert!(message.contains("max threads") && message.to_lowercase().contains("cooperative"), "{message}");
}

#[test]
fn the_threads_needed_program_needs_one_cooperative_worker_or_three_blocking_threads() {
    each_policy(1, |rt| assert_eq!(statements_run(rt).unwrap(), 8));
    for workers in [1, 2, 3] {
        each_capped_at(3, workers, |rt| {
            (0..sized(20, 1)).for_each(|_| assert_eq!(statements_run(rt).unwrap(), 8))
        });
    }
    each_capped_at(2, 1, |rt| {
        (0..sized(20, 1)).for_each(|_| assert_out_of_threads(statements_run(rt).unwrap_err()))
    });
}

/// Twenty tasks, each of which waits for all the others.
fn rendezvous(drops: &DropCounter) -> impl Future<Output = ()> + Send + use<> {
    let (all_here, drops) = (Gate::after(20), drops.clone());
    async move {
        for _ in 0..20 {
            let all_here = all_here.clone();
            spawn(drops.track(async move {
                all_here.open();
                all_here.wait().await;
            }));
        }
    }
}

#[test]
fn running_out_of_threads_destroys_the_tasks_and_spares_the_pool() {
    for workers in [1, 2, 8] {
        each_capped_at(10, workers, |rt| {
            let drops = DropCounter::new();
            assert_out_of_threads(rt.try_run(|_| rendezvous(&drops)).unwrap_err());
            drops.assert_all_dropped();
            assert_out_of_threads(block_on(rt.submit(rendezvous(&drops))).unwrap_err());
            assert!(panic_message(|| rt.run(|_| rendezvous(&drops))).contains("max threads"));
            drops.assert_all_dropped();
            assert_eq!(statements_run(rt).unwrap(), 8);
        });
    }
}

#[test]
fn blocked_threads_are_no_error_while_nothing_is_queued() {
    each_capped_at(1, 1, |rt| assert!(rt.try_run(|_| woken_from_outside()).is_ok()));
}

#[test]
fn a_waiting_task_keeps_its_thread_and_nothing_else_runs_there() {
    let here = || std::thread::current().id();
    for workers in [1, 2, 8] {
        each_capped_at(100, workers, |rt| {
            let (threads, gates) = (&Mutex::new(Vec::new()), &[Gate::new(), Gate::new()]);
            let child = move |round: usize| async move {
                let before = here();
                gates[round].wait().await;
                assert_eq!(here(), before);
                threads.lock().unwrap().push(before);
            };
            std::thread::scope(|outside| {
                // A wake that came before the suspension would leave nothing to wait for. First the root, the parent
                // and ten children suspend, and then the parent and one more.
                outside.spawn(move || {
                    for (gate, suspensions) in gates.iter().zip([12, 14]) {
                        eventually(|| rt.stats().suspensions >= suspensions);
                        gate.open();
                    }
                });
                Depth::Task.run(rt, async move |cx| {
                    let before = here();
                    finish(async { (0..10).for_each(|_| cx.spawn(child(0))) }).await;
                    cx.future(child(1)).await;
                    assert_eq!(here(), before);
                    assert!(!threads.lock().unwrap().contains(&before));
                });
            });
        });
    }
}

#[test]
fn spare_threads_are_used_again() {
    each_capped_at(4, 1, |rt| {
        Depth::Task.run(rt, async |_| {
            for _ in 0..sized(200, 3) {
                finish(async { spawn(async {}) }).await;
            }
        });
    });
}
