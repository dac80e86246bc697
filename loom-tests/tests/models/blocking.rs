//! `Waiting::Blocking`: a woken task returns to its thread, and a pool that is out of threads says so.

use crate::support::*;
use serrano::{ErrorKind, Runtime, Waiting};
use std::future::pending;

fn blocking(max_threads: usize) -> Runtime {
    asleep(workers(1).waiting(Waiting::Blocking { max_threads }))
}

#[test]
fn hand_back_against_blocking() {
    check(2, &["it never waited", "it kept its thread"], || {
        let (runtime, (promise, signal)) = (blocking(2), serrano::promise());
        let job = runtime.submit(async move {
            let thread = loom::thread::current().id();
            loom::explore();
            loom::thread::spawn(move || promise.put(()));
            signal.get().await;
            loom::skip_branch();
            loom::thread::current().id() == thread
        });
        let kept = block_on(job).0.unwrap();
        if runtime.stats().suspensions == 0 {
            saw("it never waited");
        } else {
            assert!(kept);
            saw("it kept its thread");
        }
    });
}

/// Whichever comes last, the second job or the last thread's blocking, must notice that nothing can go on.
#[test]
fn queued_work_against_the_last_thread_blocking() {
    check(2, &["max threads"], || {
        let runtime = blocking(1);
        let waiter = runtime.submit(pending::<()>());
        loom::explore();
        let _queued = runtime.submit(async {});
        assert_eq!(block_on(waiter).0.unwrap_err().kind(), ErrorKind::MaxThreads);
        loom::skip_branch();
        saw("max threads");
    });
}

/// Two threads are just enough, so no schedule may end in the error.
#[test]
fn enough_threads_never_run_out() {
    check(1, &["the job ended"], || {
        let runtime = blocking(2);
        let ended = runtime.try_run(async |cx| {
            loom::explore();
            cx.future(async {}).await;
            loom::skip_branch();
        });
        ended.unwrap();
        saw("the job ended");
    });
}
