//! Isolated sections. The global form affects the whole process, so a test that holds a section open, or counts
//! on one being free, has a process of its own.

use crate::common::{
    DropCounter, Gate, Setup, each_parallel_runtime, each_runtime, fail, in_own_process, panic_message, sized,
};
use crate::{assert_refused, passes, suspended};
use futures::executor::block_on;
use serrano::{Claim, Isolated, Policy, cancellable, isolated, isolated_global, sync};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};

/// Runs `test` while another thread is in a section on `claim`, or for `None` in the global one.
fn while_held<T>(claim: Option<Claim<'_>>, test: impl FnOnce() -> T) -> T {
    let (entered, done) = (Gate::new(), Gate::new());
    let hold = || (entered.open(), done.block());
    std::thread::scope(|scope| {
        scope.spawn(|| match claim {
            Some(claim) => block_on(isolated(claim, |_| hold())),
            None => block_on(isolated_global(|_| hold())),
        });
        entered.block();
        let _release = crate::common::OnDrop::new(|| done.open());
        test()
    })
}

#[test]
fn sections_of_every_form_lose_no_update() {
    each_runtime(|runtime| {
        let (object, plain, rounds) = (&Isolated::new(0), &AtomicUsize::new(0), sized(100, 3));
        let bump = move |count: &mut usize| {
            *count += 1;
            plain.store(plain.load(Relaxed) + 1, Relaxed);
        };
        runtime.run(async |cx| {
            for _ in 0..8 {
                cx.spawn(async move {
                    for _ in 0..rounds {
                        object.with(bump).await;
                        isolated(object, |section| bump(&mut section.write(object))).await;
                        isolated_global(|section| bump(&mut section.write(object))).await;
                        object.read(|&count| assert_eq!(count, plain.load(Relaxed))).await;
                    }
                });
            }
        });
        assert_eq!(block_on(object.read(|&count| count)), 24 * rounds);
    });
}

#[test]
fn objects_named_in_any_order_and_more_than_once_never_deadlock() {
    each_runtime(|runtime| {
        let accounts = &[100i64; 4].map(Isolated::new);
        runtime.run(async |cx| {
            for seed in 0..8 {
                cx.spawn(async move {
                    let mut random = fastrand::Rng::with_seed(seed);
                    for _ in 0..sized(100, 3) {
                        let [from, to, other] = [(); 3].map(|()| &accounts[random.usize(..4)]);
                        isolated((other.reading(), from, to), |section| {
                            let amount = *section.read(other) % 7;
                            *section.write(from) -= amount;
                            *section.write(to) += amount;
                        })
                        .await;
                        let all: Vec<Claim<'_>> = accounts.iter().rev().map(Isolated::reading).collect();
                        let total =
                            isolated(all, |all| accounts.iter().map(|each| *all.read(each)).sum::<i64>());
                        assert_eq!(total.await, 400);
                    }
                });
            }
        });
    });
}

#[test]
fn sections_conflict_exactly_when_they_share_an_object_that_one_writes_or_one_is_global() {
    in_own_process(&[], || {
        let (a, b) = (Isolated::new(0), Isolated::new(0));
        let attempts = || {
            let duplicated = isolated((a.reading(), &a, a.reading()), |_| ());
            let global = isolated_global(|_| ());
            [
                passes(a.read(|_| ())),
                passes(a.with(|_| ())),
                passes(duplicated),
                passes(b.with(|_| ())),
                passes(global),
            ]
        };
        assert_eq!(while_held(Some(a.reading()), attempts), [true, false, false, true, false]);
        assert_eq!(while_held(Some(a.writing()), attempts), [false, false, false, true, false]);
        assert_eq!(while_held(None, attempts), [false; 5]);
        assert_eq!(attempts(), [true; 5]);
    });
}

#[test]
fn readers_and_sections_on_other_objects_run_in_parallel() {
    in_own_process(&[], || {
        each_parallel_runtime(|runtime| {
            let (shared, own, both) = (&Isolated::new(0), [0, 0].map(Isolated::new), &Gate::after(2));
            runtime.run(async |cx| {
                own.iter().for_each(|own| cx.spawn(isolated((shared.reading(), own), |_| both.meet())));
            });
        });
    });
}

#[test]
fn waiters_are_served_in_order_and_one_that_is_dropped_passes_its_turn_on() {
    in_own_process(&[], || {
        let log = Isolated::new(Vec::new());
        let queue = || [1, 2, 3, 4].map(|n| suspended(log.with(move |log| log.push(n))));
        let [granted, waiting, mut third, mut fourth] = while_held(Some(log.writing()), queue);
        assert!(!passes(&mut third) && !passes(log.with(|log| log.push(5))));
        drop((waiting, granted));
        assert!(!passes(&mut fourth) && passes(third) && passes(fourth));
        assert_eq!(log.into_inner(), [3, 4]);
    });
}

#[test]
fn a_waiting_writer_holds_later_readers_back_until_it_is_dropped() {
    in_own_process(&[], || {
        let object = Isolated::new(0);
        while_held(Some(object.reading()), || {
            let writer = suspended(object.with(|_| ()));
            let readers = [(); 2].map(|()| suspended(object.read(|_| ())));
            drop(writer);
            assert!(readers.into_iter().rev().all(passes));
        });
    });
}

#[test]
fn a_waiting_task_frees_its_only_worker_and_can_be_cancelled() {
    in_own_process(&[], || {
        for &policy in Policy::ALL {
            Setup::new(1, policy).check(|runtime| {
                let (objects, drops) = ([0, 0].map(Isolated::new), DropCounter::new());
                while_held(Some(objects[1].writing()), || {
                    runtime.run(async |cx| {
                        cancellable(async |canceller| {
                            cx.spawn(drops.track(isolated(&objects, |_| unreachable!())));
                            while passes(objects[0].with(|_| ())) {
                                serrano::yield_now().await;
                            }
                            canceller.cancel();
                        })
                        .await
                    });
                    drops.assert_all_dropped();
                    assert!(passes(objects[0].with(|_| ())), "the cancelled section kept a lock");
                });
                assert!(passes(isolated_global(|_| ())));
            });
        }
    });
}

#[test]
fn a_panic_ends_its_section_and_poisons_nothing() {
    let mut object = Isolated::from(1);
    let spoil = |value: &mut i32| {
        *value = 2;
        fail("on purpose");
    };
    assert_eq!(panic_message(|| block_on(object.with(spoil))), "on purpose");
    assert_eq!(block_on(object.with(|value| std::mem::replace(value, 3))), 2);
    assert_eq!(*object.get_mut(), 3);
}

#[test]
fn every_form_of_a_set_names_its_objects() {
    let (number, text, many) = (Arc::new(Isolated::new(1)), Isolated::new("a"), vec![Isolated::new(2)]);
    let sum = isolated((&number, [text.reading()], &many, &many[..], vec![&many[0]]), |section| {
        *section.write(&number) + *section.write(&many[0]) + section.read(&text).len()
    });
    assert_eq!(block_on(sum), 4);
}

#[test]
fn a_section_reaches_only_what_it_named_and_in_that_mode() {
    let (a, b) = (Isolated::new(0), Isolated::new(0));
    assert_refused("only the objects that it named", || block_on(isolated(&a, |section| *section.read(&b))));
    assert_refused("may not upgrade", || block_on(isolated(a.reading(), |section| *section.write(&a))));
    assert_refused("twice at once", || block_on(isolated(&a, |s| drop((s.read(&a), s.write(&a))))));
    assert_refused("may not suspend", || block_on(a.with(|_| passes(b.with(|_| ())))));
    assert_eq!(block_on(isolated(&a, |section| *section.read(&a) + *section.read(&a))), 0);
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn a_task_started_inside_a_section_fails_the_finish_and_never_runs() {
    each_runtime(|runtime| {
        let (object, ran) = (Isolated::new(0), AtomicBool::new(false));
        assert_refused("may not be started inside an isolated section", || {
            runtime.run(async |cx| object.with(|_| cx.spawn(async { ran.store(true, Relaxed) })).await)
        });
        assert!(!ran.load(Relaxed));
        runtime.run(async |cx| {
            object.with(|_| ()).await;
            cx.spawn(async { ran.store(true, Relaxed) });
        });
        assert!(ran.load(Relaxed));
    });
}

#[test]
fn a_section_may_use_the_loops_and_sorts_that_hold_their_thread_on_any_number_of_workers() {
    each_runtime(|runtime| {
        let count = sized(5000, 20);
        let numbers = Isolated::new(Vec::from_iter((0..count).rev()));
        runtime.run(|_| {
            numbers.with(|numbers| {
                sync::forall(&mut *numbers, |n| *n += 1);
                sync::sort_unstable(numbers);
            })
        });
        assert!(numbers.into_inner().into_iter().eq(1..=count));
    });
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it panics")]
fn a_closure_that_another_worker_runs_for_a_section_may_start_no_task_either() {
    in_own_process(&[], || {
        each_parallel_runtime(|runtime| {
            let (object, both, ran) = (Isolated::new(0), Gate::after(2), AtomicBool::new(false));
            assert_refused("may not be started inside an isolated section", || {
                runtime.run(async |cx| {
                    let stolen = || {
                        both.meet();
                        assert!(!serrano::is_cancelled(), "the join itself was refused");
                        cx.spawn(async { ran.store(true, Relaxed) });
                    };
                    object.with(|_| sync::join(|| both.meet(), stolen)).await
                })
            });
            assert!(!ran.load(Relaxed));
        });
    });
}
