//! A `run` on a worker ends, with all that its tasks wrote, whoever runs or wakes them.

use crate::support::*;
use std::future::poll_fn;
use std::task::Poll;

#[test]
fn wake_against_the_owner_of_a_held_job() {
    check(1, &["the job ended"], || {
        let (runtime, written) = (asleep(workers(1)), &Plain::default());
        let mut has_waited = false;
        let wait = poll_fn(move |cx| {
            if std::mem::replace(&mut has_waited, true) {
                written.bump();
                return Poll::Ready(());
            }
            let waker = cx.waker().clone();
            loom::explore();
            loom::thread::spawn(move || waker.wake());
            Poll::Pending
        });
        runtime.run(async |_| {
            runtime.run(|_| wait);
            loom::skip_branch();
            assert_eq!(written.get(), 1);
        });
        saw("the job ended");
    });
}

#[test]
fn helper_against_the_owner_of_a_held_job() {
    check(1, &["the owner ran the task", "a helper ran the task"], || {
        let (runtime, written) = (asleep(workers(2)), &Plain::default());
        runtime.run(async |_| {
            let owner = serrano::worker_index();
            runtime.run(async |cx| {
                loom::explore();
                cx.spawn(async move {
                    written.bump();
                    let is_owner = serrano::worker_index() == owner;
                    saw(if is_owner { "the owner ran the task" } else { "a helper ran the task" });
                });
            });
            loom::skip_branch();
            assert_eq!(written.get(), 1);
        });
    });
}
