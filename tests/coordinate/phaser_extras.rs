//! Single statements, bounds and accumulators.

use crate::common::{DropCounter, each_runtime, fail, panic_message, sized};
use crate::{assert_refused, passes, suspended};
use serrano::Mode::*;
use serrano::{Phaser, finish_phased};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::*};

/// One place in the source, which all participants share.
fn single(ph: &mut Phaser, statement: impl FnOnce()) -> impl Future<Output = ()> {
    ph.next_single(statement)
}

#[test]
fn a_single_statement_runs_once_after_every_signal_and_before_any_wait_ends() {
    each_runtime(|runtime| {
        let (arrivals, runs) = (&AtomicU64::new(0), &AtomicU64::new(0));
        runtime.run(|cx| {
            finish_phased(async move |ph| {
                for mode in [SignalWaitSingle, SignalWait].repeat(3) {
                    let mut ph = ph.register(mode);
                    cx.spawn(async move {
                        for round in 1..=sized(20, 2) as u64 {
                            arrivals.fetch_add(1, Relaxed);
                            let statement = || {
                                assert_eq!(arrivals.load(Relaxed), 6 * round);
                                runs.fetch_add(1, Relaxed);
                            };
                            if mode == SignalWait {
                                ph.next().await
                            } else {
                                ph.next_single(statement).await
                            }
                            assert_eq!(runs.load(Relaxed), round);
                        }
                    });
                }
            })
        });
    });
}

#[test]
fn another_participant_runs_the_statement_of_one_that_is_dropped() {
    let (mut a, runs) = (Phaser::new(), Cell::new(0));
    let (mut b, last, mut watcher) =
        (a.register(SignalWaitSingle), a.register(SignalOnly), a.register(WaitOnly));
    let first = suspended(single(&mut a, || runs.set(runs.get() + 1)));
    let second = suspended(single(&mut b, || runs.set(runs.get() + 10)));
    drop((last, first));
    assert!(!passes(watcher.wait()));
    assert!(passes(second) && passes(watcher.wait()) && passes(a.wait()));
    assert_eq!(runs.get(), 10);
}

#[test]
fn a_phase_ends_when_its_statement_panics_or_nobody_is_left_to_run_it() {
    let mut a = Phaser::new();
    let mut b = a.register(SignalWait);
    b.signal();
    assert_eq!(panic_message(|| passes(a.next_single(|| fail("on purpose")))), "on purpose");
    assert!(passes(a.wait()) && passes(b.wait()));

    let offer = suspended(a.next_single(|| unreachable!()));
    assert!(!passes(b.next()));
    drop(offer);
    assert!(passes(b.next()));
}

#[test]
fn misplaced_single_statements_are_refused() {
    let mut a = Phaser::new();
    assert_refused("may not run a single", || drop(a.register(SignalWait).next_single(|| ())));
    let mut b = a.register(SignalWaitSingle);
    let _named = suspended(a.next_single(|| ()));
    assert_refused("the same single statement", || passes(b.next_single(|| ())));
    b.signal();
    assert_refused("signalled already", || drop(b.next_single(|| ())));
}

#[test]
fn a_signaller_gets_exactly_the_bound_ahead_of_the_slowest_waiter() {
    let ph = Phaser::bounded(3);
    let (mut producer, mut fast, mut slow) =
        (ph.register(SignalOnly), ph.register(WaitOnly), ph.register(WaitOnly));
    drop(ph);
    let mut run_ahead = || (0..100).take_while(|_| passes(producer.next())).count();
    assert_eq!(run_ahead(), 3);
    assert!((0..3).all(|_| passes(fast.wait())));
    assert_eq!(run_ahead(), 0);
    assert!(passes(slow.wait()));
    assert_eq!(run_ahead(), 1);
    drop(slow);
    assert_eq!(run_ahead(), 2);
    drop(fast);
    assert_eq!(run_ahead(), 100);
}

#[test]
fn a_bounded_phaser_guards_a_ring_of_two_more_slots_than_its_bound() {
    each_runtime(|runtime| {
        let (ring, items) = (&<[AtomicU64; 3]>::default(), sized(200, 8) as u64);
        runtime.run(async |cx| {
            let ph = Phaser::bounded(1);
            for mut consumer in [ph.register(WaitOnly), ph.register(WaitOnly)] {
                cx.spawn(async move {
                    for item in 0..items {
                        consumer.wait().await;
                        assert_eq!(ring[item as usize % 3].load(Relaxed), item);
                    }
                });
            }
            let mut producer = ph.register(SignalOnly);
            drop(ph);
            for item in 0..items {
                ring[item as usize % 3].store(item, Relaxed);
                producer.next().await;
            }
        });
    });
}

#[test]
fn what_could_break_a_bound_is_refused() {
    assert_refused("at least 1", || Phaser::bounded(0));
    assert_refused("cannot suspend", || Phaser::bounded(1).signal());
}

#[test]
fn each_phase_accumulates_afresh_and_is_read_in_the_next() {
    each_runtime(|runtime| {
        runtime.run(|cx| {
            finish_phased(async move |ph| {
                let (sum, most) = (ph.accumulator(0, |a, b| a + b), ph.accumulator(0, u64::max));
                for task in 1..=8 {
                    let (mut ph, sum, most) = (ph.register(SignalWait), sum.clone(), most.clone());
                    cx.spawn(async move {
                        for round in 1..=sized(20, 2) as u64 {
                            sum.put(&ph, task * round);
                            most.put(&ph, task + round);
                            assert_eq!(sum.get(&ph), 36 * (round - 1));
                            ph.next().await;
                            assert_eq!((sum.get(&ph), most.get(&ph)), (36 * round, 8 + round));
                        }
                        ph.next().await;
                        assert_eq!(sum.get(&ph), 0);
                    });
                }
            })
        });
    });
}

#[test]
fn a_waiter_that_lags_reads_the_result_of_each_phase() {
    let mut ph = Phaser::new();
    let (sum, mut reader) = (ph.accumulator(0, |a, b| a + b), ph.register(WaitOnly));
    for phase in 0..50 {
        sum.put(&ph, phase);
        ph.signal();
        sum.put(&ph, 1000);
        assert!(passes(ph.wait()));
    }
    for phase in 0..50 {
        assert!(passes(reader.wait()));
        assert_eq!(sum.get(&reader), if phase == 0 { 0 } else { 1000 + phase });
    }
}

#[test]
fn a_result_stays_readable_until_its_readers_next_wait_ends() {
    let mut slow = Phaser::new();
    let (sum, mut fast) = (slow.accumulator(0, |a, b| a + b), slow.register(SignalOnly));
    for phase in 1..10 {
        sum.put(&fast, phase);
        fast.signal();
        slow.signal();
        sum.put(&fast, 0);
        assert_eq!(sum.get(&slow), phase - 1);
        assert!(passes(slow.wait()));
    }
}

#[test]
fn results_that_nobody_can_read_are_dropped() {
    let (mut ph, drops) = (Phaser::new(), DropCounter::new());
    let any = ph.accumulator(None, Option::or);
    for _ in 0..100 {
        any.put(&ph, Some(drops.token()));
        assert!(passes(ph.next()));
    }
    assert_eq!(drops.dropped(), 97);
    drop(any);
    drops.assert_all_dropped();
}

#[test]
fn a_panic_of_the_operation_spoils_its_own_phase_and_no_other() {
    let mut ph = Phaser::new();
    let add = |a, b| {
        if b == 0 {
            fail("operation");
        }
        a + b
    };
    let sum = ph.accumulator(0, add);
    sum.put(&ph, 1);
    assert_eq!(panic_message(|| sum.put(&ph, 0)), "operation");
    sum.put(&ph, 2);
    assert!(passes(ph.next()));
    assert_refused("total is missing", || sum.get(&ph));
    [3, 4, 5].into_iter().for_each(|value| sum.put(&ph, value));
    assert!(passes(ph.next()));
    assert_eq!(sum.get(&ph), 12);
}

#[test]
fn an_accumulator_refuses_the_wrong_registration() {
    let ph = Phaser::new();
    let sum = ph.accumulator(0, |a, b| a + b);
    assert_refused("may not put", || sum.put(&ph.register(WaitOnly), 1));
    assert_refused("may not read", || sum.get(&ph.register(SignalOnly)));
    assert_refused("another phaser", || sum.put(&Phaser::new(), 1));
    assert_refused("another phaser", || sum.get(&Phaser::new()));
}
