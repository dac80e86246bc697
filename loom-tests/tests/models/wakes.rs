//! A wake is never lost, and the next poll sees what came before it.

use crate::support::*;
use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

#[test]
fn wake_against_suspend() {
    two_wakes_against_a_task(Waker::wake);
}

/// Whoever lets go last frees the frame, after everything that the other did to it.
#[test]
fn dropped_waker_against_completion() {
    two_wakes_against_a_task(|waker| waker.wake_by_ref());
}

/// The flag is relaxed, so only the wake itself can make it visible.
fn two_wakes_against_a_task(last_wake: fn(Waker)) {
    check(2, &["never suspended", "suspended once", "suspended twice"], move || {
        let (runtime, flag) = (asleep(workers(1)), Arc::new(AtomicUsize::new(0)));
        let mut sender = Some(flag.clone());
        on_a_worker(&runtime, |_| {
            poll_fn(move |cx| {
                if let Some(flag) = sender.take() {
                    let waker = cx.waker().clone();
                    loom::thread::spawn(move || {
                        flag.store(1, Relaxed);
                        waker.wake_by_ref();
                        flag.store(2, Relaxed);
                        last_wake(waker);
                    });
                }
                if flag.load(Relaxed) == 2 { Poll::Ready(()) } else { Poll::Pending }
            })
        });
        saw(["never suspended", "suspended once", "suspended twice"][runtime.stats().suspensions as usize]);
    });
}

#[test]
fn put_against_get() {
    check(2, &["the value was there", "the reader suspended"], || {
        let (runtime, written) = (asleep(workers(1)), &Plain::default());
        let (promise, value) = serrano::promise();
        beside_the_pool(&runtime, |cx| {
            cx.spawn(async { assert_eq!((*value.get().await, written.get()), (7, 1)) });
            written.bump();
            promise.put(7);
        });
        saw(["the value was there", "the reader suspended"][runtime.stats().suspensions as usize]);
    });
}
