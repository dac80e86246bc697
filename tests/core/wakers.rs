//! Our wakers are safe for ever, and other people's may do anything.

use crate::common::*;
use crate::programs::{own_waker, stuck, woken_from_outside};
use futures::FutureExt;
use futures::executor::block_on;
use futures::future::BoxFuture;
use serrano::{finish, fork, future, join, promise, spawn};
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};

type Wakers = Arc<Mutex<Vec<Waker>>>;

/// How many wakers `collect_wakers` collects.
const PLACES: usize = 7;

/// Keeps a waker from every kind of place, each of which then awaits `rest`.
async fn collect_wakers(wakers: Wakers, rest: impl Fn() -> BoxFuture<'static, ()>) {
    let place = move || {
        let (wakers, rest) = (wakers.clone(), rest());
        async move {
            let waker = own_waker().await;
            wakers.lock().unwrap().push(waker);
            rest.await;
        }
    };
    let [a, b, c, d, e, f, g] = [(); PLACES].map(|()| place());
    spawn(async move {
        spawn(a);
        fork(b).await;
        futures::join!(future(c), join(d, e), finish(f));
    });
    g.await;
}

fn exercise(wakers: &Wakers) {
    let wakers = wakers.lock().unwrap().clone();
    assert_eq!(wakers.len(), PLACES);
    wakers.iter().for_each(Waker::wake_by_ref);
    wakers.into_iter().for_each(Waker::wake);
}

#[test]
fn the_waker_of_an_ended_task_is_harmless_before_and_after_shutdown() {
    for setup in every_setup() {
        setup.check_owned(|rt| {
            let wakers = Wakers::default();
            rt.run(|_| collect_wakers(wakers.clone(), || async {}.boxed()));
            exercise(&wakers);
            rt.run(async |_| exercise(&wakers));
            drop(rt);
            exercise(&wakers);
        });
    }
}

#[test]
fn wakes_may_race_with_cancellation_and_shutdown() {
    for (setup, is_cancelled_first) in every_setup().flat_map(|setup| [(setup, false), (setup, true)]) {
        setup.check_owned(|rt| {
            let (wakers, all_stuck, drops) = (Wakers::default(), Gate::after(PLACES), DropCounter::new());
            let (reached, counter) = (all_stuck.clone(), drops.clone());
            let submission =
                rt.submit(collect_wakers(wakers.clone(), move || counter.track(stuck(&reached)).boxed()));
            all_stuck.block();
            let (waking, gone) = (Gate::new(), Gate::new());
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    while !gone.is_open() {
                        exercise(&wakers);
                        waking.open();
                        std::thread::yield_now();
                    }
                    exercise(&wakers);
                });
                waking.block();
                if is_cancelled_first {
                    drop(submission);
                }
                drop(rt);
                gone.open();
            });
            drops.assert_all_dropped();
        });
    }
}

#[test]
fn a_kept_waker_keeps_neither_a_capture_nor_a_result_alive() {
    everywhere(|rt, depth| {
        let (drops, kept) = (&DropCounter::new(), &Mutex::new(None));
        depth.run(rt, async |cx| {
            drop(cx.future(drops.track(own_waker().map(|waker| {
                *kept.lock().unwrap() = Some(waker);
                drops.token()
            }))));
        });
        drops.assert_all_dropped();
    });
}

#[test]
fn a_stolen_branch_that_its_sibling_wakes_runs_once() {
    each_parallel_runtime(|rt| {
        for depth in DEPTHS {
            let (suspended, wake, woken) = (&Gate::new(), &Gate::new(), &Gate::new());
            let drops = &DropCounter::new();
            let values = depth.run(rt, async |cx| {
                let owner = async {
                    suspended.block();
                    wake.open();
                    woken.open();
                    1
                };
                let stolen = drops.track(async move {
                    // The thief runs this next, and so cannot take the branch back when it is woken.
                    cx.spawn(async {
                        suspended.open();
                        woken.block();
                    });
                    wake.wait().await;
                    2
                });
                cx.join(owner, stolen).await
            });
            assert_eq!(values, (1, 2));
            drops.assert_all_dropped();
        }
    });
}

struct OnWake<F>(F);

impl<F: Fn()> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

/// Polls `future`, which must not be ready, with a waker that calls `action`.
fn register(future: &mut (impl Future + Unpin), action: impl Fn() + Send + Sync + 'static) {
    let waker = Waker::from(Arc::new(OnWake(action)));
    assert!(future.poll_unpin(&mut Context::from_waker(&waker)).is_pending());
}

#[test]
fn a_foreign_waker_that_panics_leaves_the_workers_alive() {
    each_runtime(|rt| {
        let (release, both_woken) = (Gate::new(), Gate::after(2));
        let bomb = || {
            let woken = both_woken.clone();
            move || {
                woken.open();
                fail("waker");
            }
        };
        let (send_handle, handle) = futures::channel::oneshot::channel();
        let wait = release.wait();
        let mut submission = rt.submit(async move { send_handle.send(future(wait)).unwrap() });
        let mut handle = block_on(handle).unwrap();
        register(&mut submission, bomb());
        register(&mut handle, bomb());
        release.open();
        both_woken.block();
        block_on(handle);

        let all_workers = Gate::after(rt.workers());
        rt.run(async |cx| (0..rt.workers()).for_each(|_| cx.spawn(async { all_workers.meet() })));
    });
}

#[test]
fn a_waker_that_panics_keeps_no_other_reader_of_a_promise_waiting() {
    let ((writer, value), all_woken) = (promise(), Gate::after(3));
    let mut reads = [(); 3].map(|()| Box::pin(value.get()));
    for read in &mut reads {
        let woken = all_woken.clone();
        register(read, move || {
            woken.open();
            fail("waker");
        });
    }
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| writer.put(1)));
    assert!(all_woken.is_open());
    assert_eq!(value.try_get(), Some(&1));
}

/// Each of these would deadlock if it ran under the promise's lock.
#[test]
fn a_waker_may_use_the_promise_when_it_is_woken_replaced_or_abandoned() {
    let ((writer, value), uses) = (promise::<u8>(), Gate::after(4));
    let reenter = || {
        let (value, uses) = (value.clone(), uses.clone());
        move || {
            assert_eq!(value.clone().get().now_or_never(), value.try_get());
            uses.open();
        }
    };
    let reenter_on_drop = || {
        let guard = OnDrop::new(reenter());
        move || _ = &guard
    };
    watched("", || {
        let (mut read, mut abandoned) = (Box::pin(value.get()), Box::pin(value.get()));
        register(&mut read, reenter_on_drop());
        register(&mut read, reenter_on_drop());
        register(&mut read, reenter());
        register(&mut abandoned, reenter_on_drop());
        drop(abandoned);
        writer.put(1);
    });
    assert!(uses.is_open());
}

#[test]
fn a_waker_may_drop_the_submission_that_wakes_it_and_submit_another() {
    each_runtime(|rt| {
        let (release, resubmitted) = (Gate::new(), Gate::new());
        let slot = Arc::new(Mutex::new(rt.submit(release.wait().boxed())));
        let (handle, same_slot, announce) = (rt.handle(), Arc::downgrade(&slot), resubmitted.clone());
        register(&mut *slot.lock().unwrap(), move || {
            // Before the job that ends the test can start.
            let (announce, slot) = (announce.clone(), same_slot.upgrade().unwrap());
            let next = handle.submit(woken_from_outside().map(move |()| announce.open()));
            *slot.lock().unwrap() = next;
        });
        release.open();
        resubmitted.block();
    });
}
