//! Half-polled futures are forgotten, dropped and moved, while their tasks read borrowed memory. A refusal by
//! panic is fine, and a use after free is not. Quick enough for valgrind, which sees what the checks cannot.

use crate::common::*;
use crate::programs::{foreign_yield, stuck};
use futures::executor::block_on;
use futures::future::{BoxFuture, select};
use futures::{FutureExt, poll};
use serrano::{Cx, Policy, Runtime, Waiting, finish, spawn};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

/// Heap memory that knows whether a task still has it on loan.
struct Data {
    bytes: Vec<u8>,
    readers: Arc<AtomicUsize>,
}

impl Data {
    fn new() -> Self {
        Self { bytes: vec![1; 8], readers: Arc::default() }
    }

    /// Waits for `gate`, and reads the data when it is dropped, be that as a task or as its result.
    async fn read_late(&self, gate: &Gate) -> impl Send + use<'_> {
        let readers = Arc::clone(&self.readers);
        readers.fetch_add(1, SeqCst);
        let bytes = &self.bytes[..];
        let reader = OnDrop::new(move || {
            std::thread::yield_now();
            assert_eq!(std::hint::black_box(bytes), [1; 8]);
            readers.fetch_sub(1, SeqCst);
        });
        gate.wait().await;
        foreign_yield().await;
        reader
    }

    async fn read_and_release(&self, gate: &Gate) {
        drop(self.read_late(gate).await);
    }
}

impl Drop for Data {
    fn drop(&mut self) {
        self.bytes.fill(0);
    }
}

fn few_setups() -> impl Iterator<Item = Setup> {
    let blocking = Setup { waiting: BLOCKING, ..Setup::new(2, Policy::HelpFirst) };
    Setup::all(&[1, 2], Waiting::Cooperative).chain([blocking])
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Finish,
    Join,
    Future,
    Fork,
    Lend,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Forgotten,
    Dropped,
    Spawned,
    DroppedOnAnotherThread,
    AwaitedOnAnotherThread,
    AwaitedOnAnotherRuntime,
}

fn make<'env>(kind: Kind, cx: Cx<'env>, data: &'env Data, gate: &'env Gate) -> BoxFuture<'env, ()> {
    match kind {
        Kind::Finish => finish(async move { cx.spawn(data.read_and_release(gate)) }).boxed(),
        Kind::Join => cx.join(data.read_late(gate), data.read_late(gate)).map(drop).boxed(),
        Kind::Future => cx.future(data.read_late(gate)).map(drop).boxed(),
        Kind::Fork => cx.fork(data.read_and_release(gate)).boxed(),
        Kind::Lend => {
            let loan = cx.lend(Data::new(), move |scoped, own| {
                drop(scoped.future(own.read_late(gate)));
                cx.spawn(data.read_and_release(gate));
            });
            loan.map(drop).boxed()
        }
    }
}

fn mistreat(rt: &Runtime, other: &Runtime, depth: Depth, kind: Kind, is_polled: bool, fate: Fate) {
    let (data, gate) = (&Data::new(), &Gate::new());
    let (courier, parcels) = mpsc::channel::<BoxFuture<'_, ()>>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let Ok(future) = parcels.recv() else { return };
            let _refusal = catch_unwind(AssertUnwindSafe(|| match fate {
                Fate::AwaitedOnAnotherThread => block_on(future),
                Fate::AwaitedOnAnotherRuntime => other.run(|_| future),
                _ => drop(future),
            }));
        });
        let _refusal = catch_unwind(AssertUnwindSafe(|| {
            depth.run(rt, async move |cx| {
                let _release = OnDrop::new(|| gate.open());
                let mut future = make(kind, cx, data, gate);
                if is_polled && poll!(&mut future).is_ready() {
                    return;
                }
                match fate {
                    Fate::Forgotten => std::mem::forget(future),
                    Fate::Dropped => drop(future),
                    Fate::Spawned => {
                        gate.open();
                        finish(async { [async {}.boxed(), future].map(|task| cx.spawn(task)) }).await;
                    }
                    _ => courier.send(future).unwrap(),
                }
            })
        }));
    });
    // A forgotten result is never dropped, so it reads nothing.
    if fate != Fate::Forgotten || !matches!(kind, Kind::Join | Kind::Future) {
        assert_eq!(data.readers.load(SeqCst), 0, "{depth:?}, {kind:?}, polled: {is_polled}, {fate:?}");
    }
}

fn mistreat_every_future(fates: &[Fate]) {
    let other = Runtime::builder().workers(1).build().unwrap();
    for setup in few_setups() {
        setup.check(|rt| {
            for kind in [Kind::Finish, Kind::Join, Kind::Future, Kind::Fork, Kind::Lend] {
                for (depth, is_polled) in DEPTHS.into_iter().flat_map(|depth| [(depth, false), (depth, true)])
                {
                    fates.iter().for_each(|&fate| mistreat(rt, &other, depth, kind, is_polled, fate));
                }
            }
        });
    }
}

/// Apart from the rest, because it leaks on purpose.
#[test]
fn any_future_may_be_forgotten_at_any_stage() {
    mistreat_every_future(&[Fate::Forgotten]);
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn any_future_may_be_dropped_or_moved_at_any_stage() {
    use Fate::*;
    let fates = [Dropped, Spawned, DroppedOnAnotherThread, AwaitedOnAnotherThread, AwaitedOnAnotherRuntime];
    mistreat_every_future(&fates);
}

#[test]
fn a_lend_within_a_lend_may_be_dropped() {
    for setup in few_setups() {
        setup.check(|rt| {
            for depth in DEPTHS {
                let (deepest, never, outer) = (&Gate::new(), &Gate::new(), Data::new());
                let readers = Arc::clone(&outer.readers);
                depth.run(rt, async |cx| {
                    let loan = cx.lend(outer, move |middle, outer| {
                        let (middle, outer) = (*middle, &*outer);
                        let inner_loan = middle.lend(Data::new(), move |inner, own| {
                            middle.spawn(outer.read_and_release(never));
                            let reads = inner.join(own.read_late(never), outer.read_late(never));
                            inner.spawn(inner.join(reads, stuck(deepest)).map(drop));
                        });
                        middle.spawn(inner_loan.map(drop));
                    });
                    select(loan.boxed(), deepest.wait()).await;
                });
                assert_eq!(readers.load(SeqCst), 0);
            }
        });
    }
}

#[test]
fn run_waits_for_its_tasks_when_its_closure_or_its_future_panics() {
    for setup in few_setups() {
        setup.check(|rt| {
            for in_the_closure in [true, false] {
                let (data, never) = (&Data::new(), &Gate::new());
                panic_message(|| {
                    rt.run(|cx| {
                        let unpolled = cx.join(data.read_late(never), data.read_late(never));
                        cx.spawn(data.read_and_release(never));
                        if in_the_closure {
                            fail("closure");
                        }
                        async move {
                            let mut polled = Box::pin(unpolled);
                            assert!(poll!(&mut polled).is_pending());
                            foreign_yield().await;
                            fail("future");
                        }
                    })
                });
                assert_eq!(data.readers.load(SeqCst), 0);
            }
        });
    }
}

#[test]
fn a_task_may_drive_our_futures_with_a_blocking_executor_and_then_panic() {
    each_policy(2, |rt| {
        for depth in DEPTHS {
            let (data, open, never) = (&Data::new(), &Gate::after(0), &Gate::new());
            let message = panic_message(|| {
                depth.run(rt, async |cx| {
                    let scope = finish(async move { cx.spawn(data.read_and_release(open)) });
                    block_on(cx.join(data.read_and_release(open), scope));
                    cx.spawn(data.read_and_release(never));
                    fail("afterwards");
                })
            });
            assert_eq!((message.as_str(), data.readers.load(SeqCst)), ("afterwards", 0));
        }
    });
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn polling_a_future_after_its_end_is_safe() {
    each_policy(1, |rt| {
        let drops = &DropCounter::new();
        let value = || std::future::ready(drops.token());
        Depth::Task.run(rt, async move |cx| {
            let futures =
                [finish(async { spawn(async {}) }.then(|()| value())).boxed(), cx.future(value()).boxed()];
            for mut future in futures {
                drop((&mut future).await);
                assert!(!matches!(poll!(caught(&mut future)), std::task::Poll::Ready(Ok(_))));
            }
            let mut both = Box::pin(cx.join(value(), value()));
            drop((&mut both).await);
            assert!(!matches!(poll!(caught(&mut both)), std::task::Poll::Ready(Ok(_))));
        });
        drops.assert_all_dropped();
    });
}

/// The worker finds the cancellation as it takes the yielded task, just after it has freed a task of an open scope.
#[test]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn a_waker_that_is_called_between_tasks_is_in_no_finish() {
    use std::sync::atomic::AtomicBool;
    use std::task::{Context, Wake, Waker};

    #[derive(Default)]
    struct Probe {
        was_refused: AtomicBool,
    }
    impl Wake for Probe {
        fn wake(self: Arc<Self>) {
            let spawned = catch_unwind(|| spawn(async {}));
            self.was_refused.store(spawned.is_err() && !serrano::is_cancelled(), SeqCst);
        }
    }

    Setup::new(1, Policy::WorkSharing).check(|rt| {
        let (probe, over) = (Arc::<Probe>::default(), &Gate::new());
        let waker = &Waker::from(probe.clone());
        rt.run(async |cx| {
            cx.spawn(over.wait());
            serrano::yield_now().await;
            // In order in the one queue: a task of the run's scope, then one of a scope that nothing has listed.
            cx.spawn(async {});
            let mut inner = Box::pin(finish(async move {
                cx.spawn(async {});
                std::future::pending::<()>().await
            }));
            let outer =
                finish(std::future::poll_fn(|_| inner.as_mut().poll(&mut Context::from_waker(waker))));
            assert!(outer.now_or_never().is_none());
            serrano::yield_now().await;
            over.open();
        });
        assert!(probe.was_refused.load(SeqCst));
    });
}
