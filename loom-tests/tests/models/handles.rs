//! A task's outcome goes to exactly one of its handle and its finish.

use crate::support::*;
use std::task::Poll;

/// The second poll replaces the waker of the first.
#[test]
fn handle_against_completion() {
    check(2, &["done at the first poll", "done at the second", "woken"], || {
        let (runtime, written) = (asleep(workers(1)), &Plain::default());
        beside_the_pool(&runtime, |cx| {
            let mut handle = cx.future(async { written.bump() });
            saw(match poll_once(&mut handle) {
                Poll::Ready(()) => "done at the first poll",
                Poll::Pending if block_on(handle).1 => "woken",
                Poll::Pending => "done at the second",
            });
            assert_eq!(written.get(), 1);
        });
    });
}

#[test]
fn dropped_handle_against_completion() {
    struct Value<'a>(OnDrop<'a>);
    impl Drop for Value<'_> {
        fn drop(&mut self) {
            saw(if serrano::worker_index().is_some() {
                "the task dropped it"
            } else {
                "the handle dropped it"
            });
        }
    }
    check(2, &["the task dropped it", "the handle dropped it"], || {
        let (runtime, dropped) = (asleep(workers(1)), &Plain::default());
        beside_the_pool(&runtime, |cx| _ = poll_once(&mut cx.future(async { Value(OnDrop(dropped)) })));
        assert_eq!(dropped.get(), 1);
    });
}

#[test]
fn dropped_handle_against_panic() {
    check(2, &["dropped before the panic", "dropped after the panic"], || {
        let (runtime, ran) = (asleep(workers(1)), &Tally::default());
        assert!(fails(|| {
            beside_the_pool(&runtime, |cx| {
                drop(cx.future(async {
                    ran.bump();
                    fail();
                }));
                saw(["dropped before the panic", "dropped after the panic"][ran.get()]);
            });
        }));
    });
}

#[test]
fn shared_handle_against_completion() {
    check(2, &["the value was there", "the reader waited"], || {
        let (runtime, written) = (asleep(workers(1)), &Plain::default());
        beside_the_pool(&runtime, |cx| {
            let (_, waited) = block_on(cx.future(async { written.bump() }).shared().get());
            assert_eq!(written.get(), 1);
            saw(if waited { "the reader waited" } else { "the value was there" });
        });
    });
}
