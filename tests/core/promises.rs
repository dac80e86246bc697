//! Promises, and handles shared among readers.

use crate::common::*;
use crate::programs::woken_from_outside;
use futures::executor::block_on;
use futures::{FutureExt, poll};
use serrano::{ErrorKind, finish, future, promise};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[test]
fn a_promise_needs_no_runtime_and_its_value_lives_as_long_as_a_reader() {
    let drops = DropCounter::new();
    let (writer, value) = promise();
    let reader = value.clone();
    assert!(value.try_get().is_none() && value.get().now_or_never().is_none());
    std::thread::scope(|scope| {
        scope.spawn(|| writer.put((7, drops.token())));
        assert_eq!(watched("", || block_on(value.get()).0), 7);
    });
    drop(value);
    assert_eq!((reader.try_get().unwrap().0, drops.dropped()), (7, 0));
    drop(reader);
    drops.assert_all_dropped();
}

#[test]
fn a_value_that_nobody_can_read_is_dropped() {
    let drops = DropCounter::new();
    let (writer, _) = promise();
    writer.put(drops.token());
    drops.assert_all_dropped();
}

#[test]
fn one_put_releases_every_reader() {
    let readers = sized(50, 3);
    everywhere(|rt, depth| {
        let ((writer, value), all_waiting, sum) = (promise(), Gate::after(readers), AtomicUsize::new(0));
        let reader = || async {
            all_waiting.open();
            sum.fetch_add(*value.get().await, SeqCst);
        };
        depth.run(rt, async |cx| {
            (0..readers).for_each(|_| cx.spawn(reader()));
            all_waiting.wait().await;
            writer.put(3);
        });
        assert_eq!(sum.into_inner(), 3 * readers);
    });
}

#[test]
fn a_reader_that_gives_up_disturbs_no_other() {
    everywhere(|rt, depth| {
        let (writer, value) = promise();
        depth.run(rt, async |_| {
            let mut reads = [(); 3].map(|()| Box::pin(value.get()));
            for read in &mut reads {
                assert!(poll!(read).is_pending());
            }
            let [first, abandoned, last] = reads;
            drop(abandoned);
            serrano::spawn(async { writer.put('x') });
            assert_eq!(futures::join!(first, last), (&'x', &'x'));
        });
    });
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn a_promise_dropped_unset_fails_its_readers() {
    everywhere(|rt, depth| {
        let (writer, value) = promise::<u8>();
        let value = &value;
        depth.run(rt, async |cx| {
            let early = cx.future(async { value.result().await.unwrap_err().kind() });
            woken_from_outside().await;
            drop(writer);
            assert_eq!(early.await, ErrorKind::BrokenPromise);

            let late = finish(async { cx.spawn(async { _ = value.get().await }) });
            let message = caught(late).await.unwrap_err();
            assert!(message.contains("promise"), "{message}");
        });
        assert_eq!(value.try_get(), None);
    });
}

/// B and C await A, D awaits B and C, E awaits C, and F awaits D and E.
#[test]
fn shared_handles_form_a_graph() {
    everywhere(|rt, depth| {
        let paths = depth.run(rt, async |_| {
            let node = |inputs: &[&serrano::Shared<u32>]| {
                let inputs: Vec<_> = inputs.iter().map(|&input| input.clone()).collect();
                let sum = async move {
                    let mut paths = 0;
                    for input in &inputs {
                        paths += input.get().await;
                    }
                    paths
                };
                future(sum).shared()
            };
            let a = future(woken_from_outside().map(|()| 1)).shared();
            let (b, c) = (node(&[&a]), node(&[&a]));
            let f = node(&[&node(&[&b, &c]), &node(&[&c])]);
            *f.get().await
        });
        assert_eq!(paths, 3);
    });
}

#[test]
fn every_reader_of_a_shared_handle_sees_its_panic() {
    everywhere(|rt, depth| {
        depth.run(rt, async |_| {
            let shared = future(async { fail("boom") }).shared();
            for reader in [shared.clone(), shared] {
                assert_eq!(reader.result().await.unwrap_err().kind(), ErrorKind::Panicked);
                assert!(caught(reader.get()).await.unwrap_err().contains("boom"));
            }
        });
    });
}

#[test]
fn a_handle_keeps_its_value_after_its_runtime_is_gone() {
    for setup in every_setup() {
        setup.check_owned(|rt| {
            let drops = DropCounter::new();
            let [read, unread] =
                rt.run(async |_| [(); 2].map(|()| future(std::future::ready(drops.token()))));
            drop(rt);
            assert_eq!(drops.dropped(), 0);
            drop((block_on(read), unread));
            drops.assert_all_dropped();
        });
    }
}

#[test]
fn a_chain_that_was_spawned_in_order_is_mostly_run_in_order() {
    let links = sized(10_000, 400) as u64;
    each_policy(1, |rt| {
        let last = rt.run(async |_| {
            let mut last = serrano::future(async { 0 }).shared();
            for _ in 0..links {
                last = serrano::future(async move { last.get().await + 1 }).shared();
            }
            *last.get().await
        });
        assert_eq!(last, links);
        assert!(rt.stats().suspensions < 300, "{:?}", rt.stats());
    });
}
