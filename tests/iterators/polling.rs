//! What happens between polls: giving way, and being dropped, leaked or cancelled.

use crate::common::*;
use crate::{end_the_slice, on_any_thread, poll_once, poll_to_end};
use futures::future::{Either, select};
use serrano::prelude::*;
use serrano::{Policy, par};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// Counts its own drops, so that a second one cannot make up for a missing one.
struct Item<'a>(&'a AtomicUsize);

impl Drop for Item<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Completed,
    Dropped,
    Leaked,
    Panicked,
}

#[test]
fn each_item_is_dropped_once_however_the_work_ends() {
    on_any_thread(|| {
        each_seed(sized(if is_thorough() { 400 } else { 60 }, 4), |mut rng| {
            let ending =
                [Ending::Completed, Ending::Dropped, Ending::Leaked, Ending::Panicked][rng.usize(..4)];
            let length = rng.usize(1..sized(3000, 30));
            let drops = Vec::from_iter((0..length).map(|_| AtomicUsize::new(0)));
            let (slow, fatal, calls) =
                (length / rng.usize(1..8) + 10, rng.usize(..length), AtomicUsize::new(0));
            let visit = |(at, item)| {
                calls.fetch_add(1, Relaxed);
                match at {
                    _ if at == fatal && ending == Ending::Panicked => fail("item"),
                    _ if at % slow == 3 => end_the_slice(),
                    _ => {}
                }
                item
            };
            let items = Vec::from_iter(drops.iter().map(Item));
            let owned = |items: Vec<_>| items.into_par().enumerate().map(visit);
            let mut work: Pin<Box<dyn Future<Output = ()>>> = match rng.u8(..5) {
                0 => Box::pin(async { drop(owned(items).collect::<Vec<_>>().await) }),
                1 => Box::pin(async { drop(owned(items).rev().filter(|_| true).collect::<Vec<_>>().await) }),
                2 => Box::pin(async { drop(owned(items).reduce_with(|_, b| b).await) }),
                3 => Box::pin(async { _ = owned(items).fold(|| None, |_, b| Some(b)).count().await }),
                _ => Box::pin(par::bridge(items.into_iter().enumerate()).map(visit).for_each(drop)),
            };
            let is_cut_short = matches!(ending, Ending::Dropped | Ending::Leaked);
            let polls = if is_cut_short { rng.usize(..130) } else { usize::MAX };
            let poll = || (0..polls).any(|_| poll_once(Pin::new(&mut work)).is_ready());
            assert_eq!(catch_unwind(AssertUnwindSafe(poll)).is_err(), ending == Ending::Panicked);
            let before = calls.load(Relaxed);
            // A leak is never polled or dropped, which is all that `forget` would add.
            let leaked = Some(work).filter(|_| ending == Ending::Leaked);
            std::thread::yield_now();
            assert!(drops.iter().all(|drops| drops.load(Relaxed) <= 1));
            assert_eq!(calls.load(Relaxed), before, "an item ran between polls");
            drop(leaked);
            assert!(drops.iter().all(|drops| drops.load(Relaxed) == 1), "{ending:?}");
        });
    });
}

#[test]
fn what_a_leaked_loop_borrowed_can_be_freed() {
    on_any_thread(|| {
        let mut numbers = vec![0_u8; 1000];
        let mut work = std::mem::ManuallyDrop::new(Box::pin(numbers.par_mut().for_each(|n| {
            *n += 1;
            end_the_slice();
        })));
        (0..3).for_each(|_| assert!(poll_once(work.as_mut()).is_pending()));
        let seen = numbers.clone();
        (0..3).for_each(|_| end_the_slice());
        assert_eq!(numbers, seen);
    });
}

#[test]
fn a_panic_in_a_destructor_is_contained_while_another_unwinds() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            fail("destructor");
        }
    }
    let make = |n| {
        if n == 3 {
            fail("item");
        }
        Bomb
    };
    let cases: [&(dyn Fn() + Sync); 5] = [
        &|| drop((0..9).par().map(make).collect::<Vec<_>>().wait()),
        &|| drop((0..9).par().filter_map(|n| Some(make(n))).collect::<Vec<_>>().wait()),
        &|| drop(serrano::sync::map(0..9, make)),
        &|| drop(serrano::sync::map_reduce(0..9, make, |a, b| (std::mem::forget(a), b).1)),
        &|| drop(serrano::run(|cx| cx.map(0..9, make))),
    ];
    for case in cases {
        assert_eq!(panic_message(case), "item");
        each_policy(2, |runtime| assert_eq!(panic_message(|| runtime.run(|_| async { case() })), "item"));
    }
}

#[test]
fn an_endless_loop_lets_the_other_arm_of_a_select_win() {
    let race = || async {
        let began = Gate::new();
        let endless = pin!((0..u64::MAX).par().for_each(|_| began.open()));
        assert!(matches!(select(endless, began.wait()).await, Either::Right(_)));
    };
    watched("another executor", || futures::executor::block_on(race()));
    everywhere(|runtime, depth| depth.run(runtime, |_| race()));
}

#[test]
fn an_endless_loop_gives_way_to_another_job_and_stops_when_cancelled() {
    each_cooperative_runtime(|runtime| {
        let (began, drops) = (Gate::new(), DropCounter::new());
        let (opened, token) = (began.clone(), drops.token());
        let endless = runtime.submit((0..u64::MAX).into_par().for_each(move |_| (&token, opened.open()).1));
        began.block();
        assert_eq!(runtime.run(|_| async { 7 }), 7);
        drop(endless);
        eventually(|| drops.dropped() == 1);
    });
}

/// The poll cannot end while that item runs, so a loop that only waited for it would never end.
#[test]
fn one_slow_item_does_not_keep_the_others_waiting_at_the_end_of_a_slice() {
    for workers in [2, 8] {
        Setup::new(workers, Policy::Adaptive).check(|runtime| {
            for slow in [0, 20, 39] {
                let others = &Gate::after(39);
                let item =
                    move |n| if n == slow { others.block() } else { (end_the_slice(), others.open()).1 };
                runtime.run(|_| async { poll_to_end((0..40).par().grain(1).for_each(item)) });
            }
        });
    }
}

fn on_tokios_only_thread(test: impl Future<Output = ()> + Send + 'static) {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    watched("tokio", || tokio.block_on(tokio.spawn(test)).unwrap());
}

#[test]
fn a_timeout_ends_long_loops_and_a_run_of_short_ones() {
    on_tokios_only_thread(async {
        let limit = Duration::from_millis(5);
        let long = || (0..u64::MAX).into_par().for_each(|n| _ = std::hint::black_box(n));
        assert!(tokio::time::timeout(limit, futures::future::join(long(), long())).await.is_err());
        let short = async {
            loop {
                (0..100).par().count().await;
            }
        };
        assert!(tokio::time::timeout(limit, short).await.is_err());
    });
}

#[test]
fn loops_that_share_a_thread_all_get_slices() {
    for count in [2, 3, 4] {
        on_tokios_only_thread(async move {
            let all = Gate::after(count);
            for _ in 0..count {
                let (all, items) = (all.clone(), AtomicUsize::new(0));
                tokio::spawn((0..u64::MAX).into_par().grain(1).for_each(move |_| {
                    std::thread::sleep(Duration::from_micros(100));
                    if items.fetch_add(1, Relaxed) == sized(100, 10) {
                        all.open();
                    }
                }));
            }
            all.wait().await;
        });
    }
}

/// Waking itself once, the loop would get 61 slices for each look that tokio takes at its timers.
#[test]
#[cfg_attr(miri, ignore = "its idle polls are too slow there")]
fn tokio_sees_to_its_timers_between_slices() {
    on_tokios_only_thread(async {
        let has_worked = AtomicBool::new(false);
        let mut endless = pin!((0..u64::MAX).par().for_each(|_| has_worked.store(true, Relaxed)));
        let mut slices = 0;
        let counted = std::future::poll_fn(|cx| {
            let polled = endless.as_mut().poll(cx);
            slices += usize::from(has_worked.swap(false, Relaxed));
            polled
        });
        // In a task of its own, the timer is not polled by the loop's wakes.
        let timer = tokio::spawn(tokio::time::sleep(Duration::from_millis(2)));
        assert!(matches!(select(timer, counted).await, Either::Left(_)));
        assert!(slices < 20, "{slices}");
    });
}

#[test]
fn every_thread_has_the_pollers_surroundings() {
    static REQUEST: serrano::TaskLocal<u32> = serrano::TaskLocal::new();
    on_tokios_only_thread(REQUEST.scope(7, async {
        let both = Gate::after(serrano::RuntimeHandle::current().workers().min(2));
        let item = |_| {
            both.meet();
            assert_eq!(REQUEST.with(|request| *request), 7);
            assert!(!cfg!(feature = "tokio") || tokio::runtime::Handle::try_current().is_ok());
        };
        (0..2).par().for_each(item).await;
    }));
}
