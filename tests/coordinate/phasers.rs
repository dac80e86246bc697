//! Modes, joining and leaving, and the rules of registration.

use crate::common::{DropCounter, Gate, each_policy, each_runtime, each_seed, everywhere, fail, sized};
use crate::{assert_refused, passes, suspended};
use futures::FutureExt;
use serrano::Mode::{self, *};
use serrano::{Phaser, cancellable, finish, finish_phased, next_all};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const MODES: [Mode; 4] = [SignalWaitSingle, SignalWait, SignalOnly, WaitOnly];

/// Has `tasks` tasks meet `phases` times. Each checks that all arrived before it went on, and calls `inspect`.
async fn meet(tasks: usize, phases: usize, inspect: fn(usize)) {
    let arrivals: std::sync::Arc<[AtomicUsize]> = (0..phases).map(|_| AtomicUsize::new(0)).collect();
    finish_phased(async |ph| {
        for task in 0..tasks {
            let (mut ph, arrivals) = (ph.register(SignalWait), arrivals.clone());
            serrano::fork(async move {
                for arrived in arrivals.iter() {
                    arrived.fetch_add(1, Relaxed);
                    ph.next().await;
                    assert_eq!(arrived.load(Relaxed), tasks);
                    inspect(task);
                }
            })
            .await;
        }
    })
    .await;
    assert_eq!(arrivals[phases - 1].load(Relaxed), tasks);
}

#[test]
fn nobody_passes_a_barrier_before_all_have_arrived() {
    everywhere(|runtime, depth| depth.run(runtime, |_| meet(sized(20, 3), sized(20, 2), |_| {})));
}

#[test]
#[cfg(target_os = "linux")]
fn a_hundred_thousand_tasks_meet_ten_times_on_one_worker_and_no_thread_is_added() {
    use crate::common::{in_own_process, os_threads};
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    in_own_process(&[], || {
        each_policy(1, |runtime| {
            THREADS.store(os_threads(), Relaxed);
            let inspect = |task| assert!(task % 10_000 != 0 || os_threads() <= THREADS.load(Relaxed));
            runtime.run(|_| meet(100_000, 10, inspect));
            assert_eq!(runtime.stats().peak_threads, 1);
        });
    });
}

#[test]
fn a_child_joins_a_running_phaser_in_its_parents_phase() {
    #[serrano::task]
    async fn grow(mut ph: Phaser, arrivals: std::sync::Arc<[AtomicUsize; 5]>) {
        for phase in ph.phase() as usize..5 {
            arrivals[phase].fetch_add(1, Relaxed);
            ph.next().await;
            assert_eq!(arrivals[phase].load(Relaxed), 1 << phase);
            serrano::spawn(grow(ph.register(SignalWait), arrivals.clone()));
        }
    }
    each_runtime(|runtime| {
        let arrivals = std::sync::Arc::<[AtomicUsize; 5]>::default();
        runtime.run(|_| finish_phased(|ph| grow(ph, arrivals.clone())));
        assert_eq!(arrivals[4].load(Relaxed), 16);
    });
}

#[test]
fn tasks_that_end_in_different_phases_hold_nobody_up() {
    each_runtime(|runtime| {
        let arrivals = &<[AtomicUsize; 8]>::default();
        runtime.run(|cx| {
            finish_phased(async move |ph| {
                for stay in 0..=8 {
                    let mut ph = ph.register(SignalWait);
                    cx.spawn(async move {
                        for (phase, arrived) in arrivals[..stay].iter().enumerate() {
                            arrived.fetch_add(1, Relaxed);
                            ph.next().await;
                            assert_eq!(arrived.load(Relaxed), 8 - phase);
                        }
                    });
                }
            })
        });
    });
}

#[test]
fn a_task_that_panics_leaves() {
    each_runtime(|runtime| {
        runtime.run(|cx| {
            finish_phased(async move |mut ph| {
                let mut theirs = ph.register(SignalWait);
                let child = cx.future(async move {
                    theirs.next().await;
                    fail("on purpose");
                });
                for _ in 0..3 {
                    ph.next().await;
                }
                assert!(child.result().await.is_err());
            })
        });
    });
}

#[test]
fn a_task_that_is_cancelled_leaves() {
    each_runtime(|runtime| {
        let drops = DropCounter::new();
        runtime.run(async |cx| {
            let mut ph = Phaser::new();
            let (mut waiting, idle, arrived) =
                (ph.register(SignalWait), ph.register(SignalOnly), Gate::new());
            let ended = cancellable(async |canceller| {
                let opener = arrived.clone();
                cx.spawn(drops.track(async move {
                    waiting.signal();
                    opener.open();
                    waiting.wait().await;
                    unreachable!();
                }));
                cx.spawn(drops.track(std::future::pending().map(|()| drop(idle))));
                arrived.wait().await;
                canceller.cancel();
            });
            assert_eq!(ended.await, None);
            ph.next().await;
            ph.next().await;
        });
        drops.assert_all_dropped();
    });
}

#[test]
fn a_cancelled_task_stops_at_any_kind_of_wait_even_if_nobody_is_left_to_hold_it_back() {
    each_runtime(|runtime| {
        for kind in 0..5 {
            let ended = runtime.run(|_| {
                cancellable(async move |canceller| {
                    let mut ph = Phaser::new();
                    ph.next().await;
                    canceller.cancel();
                    if kind < 2 {
                        ph.signal();
                    }
                    match kind {
                        0 => ph.wait().await,
                        1 | 2 => ph.next().await,
                        3 => next_all([&mut ph]).await,
                        _ => ph.next_single(|| ()).await,
                    }
                    unreachable!("it got through wait {kind}");
                })
            });
            assert_eq!(ended, None);
        }
    });
}

#[test]
fn another_executor_inside_a_cancelled_task_still_gets_through_a_wait() {
    let (mut ph, inbox) = (Phaser::new(), serrano::Inbox::new());
    let address = inbox.address();
    drop(inbox);
    serrano::run(|_| {
        cancellable(async |canceller| {
            canceller.cancel();
            futures::executor::block_on(async {
                ph.next().await;
                next_all([&mut ph]).await;
                address.send(()).await;
            });
        })
    });
    assert_eq!(ph.phase(), 2);
}

#[test]
fn a_signal_only_task_runs_ahead_and_a_wait_only_one_passes_phases_one_by_one() {
    let ph = Phaser::new();
    let (mut producer, mut consumer) = (ph.register(SignalOnly), ph.register(WaitOnly));
    drop(ph);
    let half = sized(500, 10) as u64;
    (0..half).for_each(|_| producer.signal());
    assert!((0..half).all(|_| passes(producer.next())));
    assert!((0..2 * half).all(|_| passes(consumer.wait())));
    assert!(!passes(consumer.next()));
    assert_eq!((producer.phase(), consumer.phase()), (2 * half, 2 * half));
    drop(producer);
    assert!((0..10).all(|_| passes(consumer.next())), "with no signallers, waits pass at once");
}

#[test]
fn a_second_signal_does_nothing_and_next_after_a_signal_only_waits() {
    let mut a = Phaser::new();
    let mut b = a.register(SignalWait);
    a.signal();
    a.signal();
    assert!(!passes(a.next()));
    assert!(passes(b.next()) && passes(a.next()));
    assert!(!passes(b.next()), "one signal was counted twice");
    assert_eq!((a.phase(), b.phase()), (1, 1));
}

#[test]
fn next_all_signals_every_phaser_before_it_waits_on_any() {
    each_runtime(|runtime| {
        let rounds = &AtomicUsize::new(0);
        runtime.run(async |cx| {
            let phasers = [Phaser::new(), Phaser::new(), Phaser::bounded(1)];
            for first in 0..3 {
                let mut mine = phasers.each_ref().map(|ph| ph.register(SignalWait));
                mine.rotate_left(first);
                cx.spawn(async move {
                    for round in 1..=10 {
                        rounds.fetch_add(1, Relaxed);
                        next_all(&mut mine).await;
                        assert!(rounds.load(Relaxed) >= 3 * round);
                        assert!(mine.iter().all(|ph| ph.phase() == round as u64));
                    }
                });
            }
        });
    });
}

#[test]
fn next_all_signals_once_however_often_it_is_polled() {
    let (out, mut input) = (Phaser::new(), Phaser::new());
    let (mut signaller, mut waiter) = (out.register(SignalOnly), input.register(WaitOnly));
    let mut step = suspended(next_all([&mut signaller, &mut waiter]));
    assert!(!passes(&mut step));
    input.signal();
    assert!(passes(step));
    assert_eq!((signaller.phase(), waiter.phase()), (1, 1));
}

#[test]
fn a_mode_gives_only_those_that_are_no_stronger() {
    let allowed: [&[Mode]; 4] = [&MODES, &MODES[1..], &[SignalOnly], &[WaitOnly]];
    for (parent, allowed) in MODES.into_iter().zip(allowed) {
        let parent = Phaser::new().register(parent);
        for child in MODES {
            if allowed.contains(&child) {
                assert_eq!(parent.register(child).mode(), child);
            } else {
                assert_refused("may not be stronger", || parent.register(child));
            }
        }
    }
}

#[test]
fn steps_out_of_turn_are_refused() {
    let mut ph = Phaser::new();
    assert_refused("before it waits", || drop(ph.wait()));
    assert_refused("may not wait", || drop(ph.register(SignalOnly).wait()));
    assert_refused("may not signal", || ph.register(WaitOnly).signal());
    ph.signal();
    assert_refused("between `signal` and `wait`", || ph.register(WaitOnly));
}

#[test]
fn a_phaser_is_not_passed_on_in_a_nested_finish() {
    each_runtime(|runtime| {
        assert_refused("nested deeper", || {
            runtime.run(|_| finish_phased(async |ph| finish(async { drop(ph.register(SignalWait)) }).await))
        });
        // Neither a join nor a suspension with no task left changes the finish.
        runtime.run(|cx| {
            finish_phased(async move |ph| {
                serrano::yield_now().await;
                let (a, b) = (ph.register(SignalWait), ph.register(SignalWait));
                _ = cx.join(async move { a.register(WaitOnly) }, async move { b.register(WaitOnly) }).await;
            })
        });
    });
}

/// The rules in their plainest form, with two counters for each registration.
#[test]
fn random_steps_agree_with_a_table_of_counters() {
    each_seed(sized(300, 3), |mut random| {
        let bound = random.bool().then(|| random.u64(1..4));
        let creator = bound.map_or_else(Phaser::new, |bound| Phaser::bounded(bound as usize));
        let mut all = vec![(creator, 0u64, 0u64)];
        for _ in 0..200 {
            let index = random.usize(..all.len());
            let (mode, signalled, waited) = (all[index].0.mode(), all[index].1, all[index].2);
            let (signals, waits) = (mode != WaitOnly, mode != SignalOnly);
            let is_between = signals && waits && signalled > waited;
            match random.u8(..10) {
                0 if all.len() > 1 => drop(all.swap_remove(index)),
                1 if !is_between => {
                    let child = if signals && waits { MODES[random.usize(1..4)] } else { mode };
                    let phase = if waits { waited } else { signalled };
                    all.push((all[index].0.register(child), phase, phase));
                }
                _ => {
                    let mut waiters = all.iter().filter(|each| each.0.mode() != SignalOnly);
                    let has_room = bound.is_none_or(|bound| waiters.all(|each| signalled < each.2 + bound));
                    let must_signal = signals && !is_between;
                    all[index].1 += u64::from(must_signal && has_room);
                    let is_complete = all.iter().all(|each| each.0.mode() == WaitOnly || each.1 > waited);
                    let expected = (!must_signal || has_room) && (!waits || is_complete);
                    assert_eq!(passes(all[index].0.next()), expected);
                    all[index].2 += u64::from(waits && expected);
                }
            }
        }
    });
}
