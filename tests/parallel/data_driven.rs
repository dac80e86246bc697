//! Tasks that start once their inputs have settled, and waits for all or any.

use crate::common::*;
use futures::poll;
use serrano::{ErrorKind, cancellable, finish, promise, wait_all, wait_any, yield_now};
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn a_task_starts_only_after_its_last_input_in_any_order() {
    each_runtime(|runtime| {
        each_seed(sized(5, 1), |mut rng| {
            let (mut promises, values): (Vec<_>, Vec<_>) = (0..6).map(|_| promise::<()>()).unzip();
            rng.shuffle(&mut promises);
            let (values, started) = (&values, &AtomicUsize::new(0));
            let task = || async move {
                assert!(values.iter().all(|value| value.try_get().is_some()));
                started.fetch_add(1, SeqCst);
            };
            runtime.run(async |cx| {
                cx.spawn_after(values, task());
                cx.spawn_after(
                    (&values[..3], Some(&values[3]), [values[4].clone(), values[5].clone()]),
                    task(),
                );
                for promise in promises {
                    yield_now().await;
                    promise.put(());
                }
            });
            assert_eq!(started.load(SeqCst), 2);
        });
    });
}

#[test]
fn failed_and_cancelled_inputs_count_as_settled() {
    each_runtime(|runtime| {
        let kinds = runtime.run(async |cx| {
            let panicked = cx.future(async { fail("input") }).shared();
            let broken = promise::<()>().1;
            let mut cancelled = None;
            cancellable(async |canceller| {
                cancelled = Some(cx.future(std::future::pending::<()>()).shared());
                canceller.cancel();
            })
            .await;
            let inputs = [panicked, broken, cancelled.unwrap()];
            let kinds = cx.future_after(inputs.clone(), async move {
                let mut kinds = Vec::new();
                for input in &inputs {
                    kinds.push(poll!(pin!(input.result())).map(|result| result.unwrap_err().kind()));
                }
                kinds
            });
            kinds.await
        });
        assert_eq!(
            kinds,
            [ErrorKind::Panicked, ErrorKind::BrokenPromise, ErrorKind::Cancelled].map(Into::into)
        );
    });
}

#[test]
fn a_panic_that_was_only_waited_for_is_not_lost() {
    each_runtime(|runtime| {
        let root =
            async |cx: serrano::Cx<'static>| cx.spawn_after(cx.future(async { fail("unseen") }), async {});
        assert_eq!(panic_message(|| runtime.run(root)), "unseen");
    });
}

#[test]
fn the_finish_waits_for_a_task_that_has_not_started_and_can_cancel_it() {
    each_cooperative_runtime(|runtime| {
        let drops = &DropCounter::new();
        runtime.run(async |cx| {
            let (put, value) = promise();
            let mut waiting = pin!(finish(async { serrano::spawn_after(&value, drops.track(async {})) }));
            assert!(poll!(&mut waiting).is_pending());
            put.put(1);
            waiting.await;

            let (_unset, never) = promise::<()>();
            cancellable(async |canceller| {
                cx.spawn_after(&never, drops.track(async { unreachable!() }));
                yield_now().await;
                canceller.cancel();
            })
            .await;
            drops.assert_all_dropped();
        });
    });
}

#[test]
fn a_long_chain_of_tasks_needs_no_stack() {
    each_cooperative_runtime(|runtime| {
        let count = sized(10_000, 20);
        let last = runtime.run(async |_| {
            let (first, mut last) = promise();
            for _ in 0..count {
                last =
                    serrano::future_after(last.clone(), async move { last.try_get().unwrap() + 1 }).shared();
            }
            first.put(0);
            *last.get().await
        });
        assert_eq!(last, count);
    });
}

#[test]
fn wait_all_needs_every_input_and_wait_any_only_one() {
    futures::executor::block_on(async {
        let (promises, values): (Vec<_>, Vec<_>) = (0..3).map(|_| promise::<u32>()).unzip();
        let [first, second, third] = promises.try_into().unwrap();
        let (mut all, mut any) = (wait_all(&values), pin!(wait_any(&values)));
        assert!(poll!(&mut all).is_pending() && poll!(&mut any).is_pending());
        drop(third);
        assert_eq!(any.await, 2);
        second.put(1);
        assert_eq!(wait_any(&values).await, 1);
        assert!(poll!(&mut all).is_pending());
        first.put(0);
        all.await;
        wait_all(&values[..0]).await;
    });
    assert!(panic_message(|| wait_any(Vec::<serrano::Shared<u32>>::new())).contains("at least one input"));
}

#[test]
fn wait_any_is_woken_by_whichever_input_settles() {
    each_runtime(|runtime| {
        for chosen in 0..3 {
            let (mut promises, values): (Vec<_>, Vec<_>) = (0..3).map(|_| promise::<()>()).unzip();
            let put = promises.remove(chosen);
            let first = runtime.run(async |cx| {
                let mut any = pin!(wait_any(&values));
                assert!(poll!(&mut any).is_pending());
                cx.spawn(async { put.put(()) });
                any.await
            });
            assert_eq!(first, chosen);
        }
    });
}
