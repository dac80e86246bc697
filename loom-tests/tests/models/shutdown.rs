//! Shutdown ends every job and thread, and wakers and handles stay safe to use through it.

use crate::support::*;
use serrano::ErrorKind;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;

/// Once the task is queued, the pool can be freed under the thread that is still waking it.
#[test]
fn wake_against_shutdown() {
    check(1, &["polled again", "destroyed without a poll"], || {
        let (runtime, polls) = (asleep(workers(1)), Arc::new(Plain::default()));
        let (waker, counted) = (Arc::new(Mutex::new(None)), polls.clone());
        let slot = waker.clone();
        let job = runtime.submit(poll_fn(move |cx| {
            counted.bump();
            if counted.get() == 1 {
                *slot.lock().unwrap() = Some(cx.waker().clone());
            }
            Poll::<()>::Pending
        }));
        loom::thread::yield_now();
        let waker = waker.lock().unwrap().take().unwrap();

        // With the worker awake, the task can end as soon as it is queued.
        drop(runtime.submit(async {}));
        loom::thread::spawn(move || {
            drop(runtime);
            assert_eq!(block_on(job).0.unwrap_err().kind(), ErrorKind::Shutdown);
            assert_eq!(Arc::strong_count(&polls), 1, "the task is gone");
            saw(if polls.get() == 1 { "destroyed without a poll" } else { "polled again" });
        });
        loom::explore();
        waker.wake();
    });
}

#[test]
fn submit_against_shutdown() {
    check(2, &["the job ran", "the job was refused or cancelled"], || {
        let runtime = asleep(workers(1));
        let outside = runtime.handle();
        loom::explore();
        loom::thread::spawn(move || match block_on(outside.submit(async {})).0 {
            Ok(()) => saw("the job ran"),
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Shutdown);
                saw("the job was refused or cancelled");
            }
        });
        drop(runtime);
    });
}

#[test]
fn shutdown_against_going_to_sleep() {
    check(2, &["every thread ended"], || {
        loom::explore();
        drop(workers(2).build().unwrap());
        saw("every thread ended");
    });
}
