//! No failure is lost, and none harms the pool.

use crate::common::*;
use crate::programs::{foreign_yield, stuck, woken_from_outside};
use futures::channel::oneshot;
use futures::executor::block_on;
use futures::future::select;
use futures::{FutureExt, poll};
use serrano::{ErrorKind, Handle, cancellable, finish, fork, future, is_cancelled, join, promise, spawn};
use std::future::{pending, poll_fn};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::task::Poll;

async fn boom() {
    fail("boom");
}

/// Checks that what `body` does ends its `run` with the panic "boom", on every pool and at each depth.
#[track_caller]
fn assert_reported<F: Future<Output: Send + 'static> + Send + 'static>(body: fn() -> F) {
    everywhere(|rt, depth| assert_eq!(panic_message(|| depth.run(rt, move |_| body())), "boom"));
}

#[test]
fn a_panic_is_raised_at_its_finish_once_the_siblings_are_gone() {
    everywhere(|rt, depth| {
        let (all_stuck, drops) = (&Gate::after(10), &DropCounter::new());
        depth.run(rt, async |_| {
            let scope = finish(async {
                (0..10).for_each(|_| spawn(drops.track(stuck(all_stuck))));
                spawn(all_stuck.wait().then(|()| boom()));
            });
            assert_eq!(caught(scope).await, Err("boom".into()));
            drops.assert_all_dropped();
            assert!(!is_cancelled());
        });
    });
}

#[test]
fn a_failed_child_interrupts_a_suspended_body() {
    assert_reported(|| finish(async { spawn(boom()) }.then(|()| pending::<()>())));
    assert_reported(|| async { spawn(boom()) }.then(|()| pending::<()>()));
    assert_reported(|| finish(async { fork(boom()).await }.then(|()| pending::<()>())));
}

#[test]
fn a_failed_body_cancels_its_tasks() {
    assert_reported(|| finish(async { spawn(pending()) }.then(|()| boom())));
}

#[test]
fn a_failed_branch_cancels_the_other() {
    assert_reported(|| join(boom(), pending::<()>()));
    assert_reported(|| join(pending::<()>(), boom()));
    assert_reported(|| join(foreign_yield().then(|()| boom()), pending::<()>()));
    assert_reported(|| join(pending::<()>(), woken_from_outside().then(|()| boom())));
}

#[test]
fn the_panic_of_a_join_can_be_caught_and_the_other_result_is_dropped() {
    everywhere(|rt, depth| {
        let drops = &DropCounter::new();
        depth.run(rt, async |_| {
            let (first, second) = (drops.token(), drops.token());
            assert_eq!(caught(join(async { first }, boom())).await.unwrap_err(), "boom");
            assert_eq!(caught(join(boom(), async { second })).await.unwrap_err(), "boom");
            drops.assert_all_dropped();
        });
    });
}

#[test]
fn the_panic_of_a_forked_child_goes_to_the_finish_and_not_to_the_parent() {
    assert_reported(|| async { assert_eq!(caught(fork(boom())).await, Ok(())) });
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn a_payload_arrives_as_it_was_thrown() {
    everywhere(|rt, depth| {
        let thrower = async { resume_unwind(Box::new(42_u64)) };
        let nested = finish(async { _ = join(async { future(thrower).await }, async {}).await });
        let outcome = catch_unwind(AssertUnwindSafe(|| depth.run(rt, async |_| spawn(nested))));
        assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&42_u64));
    });
}

#[test]
fn a_submission_raises_its_panic_in_the_waiter() {
    each_runtime(|rt| assert_eq!(panic_message(|| block_on(rt.submit(async { spawn(boom()) }))), "boom"));
}

#[test]
fn a_panic_outranks_a_cancellation_that_it_raced_with() {
    assert_reported(|| {
        cancellable(async |canceller| {
            spawn(async move {
                canceller.cancel();
                boom().await;
            });
        })
    });
}

#[test]
fn a_panic_behind_a_live_handle_is_kept_for_its_reader_and_cancels_nothing() {
    everywhere(|rt, depth| {
        depth.run(rt, async |_| {
            let (a, b, sibling) =
                finish(async { (future(boom()), future(boom()), future(woken_from_outside().map(|()| 1))) })
                    .await;
            assert_eq!(caught(a).await, Err("boom".into()));
            let error = b.result().await.unwrap_err();
            assert!(error.kind() == ErrorKind::Panicked && error.to_string().contains("boom"), "{error}");
            assert_eq!(sibling.await, 1);
        });
    });
}

/// A handle whose task has failed, under a finish that has ended.
async fn failed_handle() -> (Handle<()>,) {
    finish(async { (future(boom()),) }).await
}

#[test]
fn an_unread_panic_is_reported_whenever_its_handle_is_dropped() {
    assert_reported(|| async { drop(future(boom())) });
    assert_reported(|| async {
        let handle_dropped = Gate::new();
        drop(future(handle_dropped.wait().then(|()| boom())));
        handle_dropped.open();
    });
    assert_reported(|| async {
        let (unwinding, failed) = oneshot::channel::<()>();
        let handle = future(boom().map(move |()| drop(unwinding)));
        failed.await.unwrap_err();
        woken_from_outside().await;
        drop(handle);
    });
    assert_reported(|| failed_handle().map(drop));
    assert_reported(|| failed_handle().map(|(handle,)| drop(handle.shared())));
}

#[test]
fn an_unread_panic_is_reported_when_another_thread_drops_its_handle() {
    assert_reported(|| failed_handle().map(|handle| std::thread::spawn(|| drop(handle)).join().unwrap()));
}

#[test]
fn the_panic_in_a_dropped_finish_goes_to_the_enclosing_one() {
    assert_reported(|| async {
        let (polled, (unwinding, failed)) = (Gate::new(), oneshot::channel::<()>());
        let task = polled.wait().then(|()| boom()).map(move |()| drop(unwinding));
        let mut scope = Box::pin(finish(async { spawn(task) }));
        assert!(poll!(&mut scope).is_pending());
        polled.open();
        failed.await.unwrap_err();
        woken_from_outside().await;
    });
}

#[test]
fn a_panic_in_the_destructor_of_a_cancelled_task_is_reported() {
    assert_reported(|| async {
        let waiting = Gate::new();
        let (bomb, wait) = (OnDrop::new(|| fail("boom")), stuck(&waiting));
        let scope = finish(async { spawn(wait.map(move |()| drop(bomb))) });
        select(scope.boxed(), waiting.wait()).await;
    });
}

#[test]
fn a_panic_in_the_destructor_of_a_completed_task_or_its_result_is_reported() {
    fn ready_with_a_bomb() -> impl Future<Output = ()> {
        let bomb = OnDrop::new(|| fail("boom"));
        poll_fn(move |_| {
            let _ = &bomb;
            Poll::Ready(())
        })
    }
    assert_reported(|| async { spawn(ready_with_a_bomb()) });
    assert_reported(|| async { fork(ready_with_a_bomb()).await });
    assert_reported(|| finish(ready_with_a_bomb()));
    assert_reported(|| join(ready_with_a_bomb(), async {}));
    assert_reported(|| join(async {}, ready_with_a_bomb()));
    assert_reported(|| async { drop(future(async { OnDrop::new(|| fail("boom")) })) });
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn payloads_that_panic_when_discarded_leave_the_workers_alive() {
    each_parallel_runtime(|rt| {
        let both_running = Gate::after(2);
        let thrower = || async {
            both_running.meet();
            resume_unwind(Box::new(OnDrop::new(|| fail("payload"))))
        };
        let outcome =
            catch_unwind(AssertUnwindSafe(|| rt.run(async |cx| (0..2).for_each(|_| cx.spawn(thrower())))));
        assert_eq!(panic_message(|| drop(outcome)), "payload");

        let all_workers = Gate::after(rt.workers());
        rt.run(async |cx| (0..rt.workers()).for_each(|_| cx.spawn(async { all_workers.meet() })));
    });
}

/// The unwinding task breaks a promise, and lingers until the reader has failed in its turn.
#[test]
fn the_first_cause_wins_over_a_broken_promise() {
    each_parallel_runtime(|rt| {
        let (reading, reader_gone) = (&Gate::new(), &Gate::new());
        let message = panic_message(|| {
            rt.run(async |cx| {
                let (unkept, value) = promise::<()>();
                cx.spawn(async move {
                    let _gone = OnDrop::new(|| reader_gone.open());
                    reading.open();
                    value.get().await;
                });
                cx.spawn(async move {
                    let _linger = OnDrop::new(|| reader_gone.block());
                    let _unkept = unkept;
                    reading.wait().await;
                    panic!("cause");
                });
            })
        });
        assert_eq!(message, "cause");
    });
}

#[test]
fn the_first_cause_wins_over_a_closed_foreign_channel() {
    each_parallel_runtime(|rt| {
        let (reading, reader_gone) = (&Gate::new(), &Gate::new());
        let message = panic_message(|| {
            rt.run(async |cx| {
                let (sender, receiver) = oneshot::channel::<()>();
                cx.spawn(async move {
                    let _gone = OnDrop::new(|| reader_gone.open());
                    reading.open();
                    receiver.await.expect("consequence");
                });
                cx.spawn(async move {
                    let _linger = OnDrop::new(|| reader_gone.block());
                    let _sender = sender;
                    reading.wait().await;
                    panic!("cause");
                });
            })
        });
        assert_eq!(message, "cause");
    });
}

/// A handle whose finish was dropped.
async fn cancelled_handle() -> (Handle<()>,) {
    let mut handle = None;
    let mut scope = Box::pin(finish(async { handle = Some(future(pending())) }));
    assert!(poll!(&mut scope).is_pending());
    drop(scope);
    (handle.unwrap(),)
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn a_task_that_awaits_a_cancelled_handle_fails_its_own_finish() {
    everywhere(|rt, depth| {
        depth.run(rt, async |_| {
            let (handle,) = cancelled_handle().await;
            let message = caught(finish(async { spawn(handle) })).await.unwrap_err();
            assert!(message.contains("cancel"), "{message}");

            let (handle,) = cancelled_handle().await;
            assert_eq!(handle.result().await.unwrap_err().kind(), ErrorKind::Cancelled);
        });
    });
}
