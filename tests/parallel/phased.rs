//! The loop whose iterations share a phaser.

use crate::common::*;
use serrano::space::grain;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[test]
fn no_iteration_passes_a_phase_before_all_have_reached_it_whatever_the_grain() {
    each_cooperative_runtime(|runtime| {
        for count in [0, 1, sized(1000, 5)] {
            let (arrived, singles) = (&[0; 3].map(AtomicUsize::new), &AtomicUsize::new(0));
            runtime.run(|cx| {
                cx.forall_phased(grain(0..count, 50), move |_, mut ph| async move {
                    for phase in arrived {
                        phase.fetch_add(1, Relaxed);
                        ph.next_single(|| _ = singles.fetch_add(1, Relaxed)).await;
                        assert_eq!(phase.load(Relaxed), count);
                    }
                })
            });
            assert_eq!(singles.load(Relaxed), 3 * count.min(1));
        }
    });
}

#[test]
fn iterations_may_leave_early_and_register_children() {
    each_runtime(|runtime| {
        let phases = runtime.run(|_| {
            serrano::finish_sum(|phases| {
                serrano::forall_phased((0..3, 0..4), move |(i, j), mut ph| async move {
                    let mut child = ph.register(serrano::Mode::SignalWait);
                    serrano::spawn(async move { child.next().await });
                    for _ in 0..i * 4 + j {
                        ph.next().await;
                    }
                    phases.put(ph.phase());
                })
            })
        });
        assert_eq!(phases, (0..12).sum());
    });
}

#[test]
fn a_panic_frees_the_iterations_that_wait_at_the_barrier() {
    each_runtime(|runtime| {
        let drops = &DropCounter::new();
        let body = move |i, mut ph: serrano::Phaser| {
            drops.track(async move {
                ph.next().await;
                if i == 7 {
                    fail("in a phase");
                }
                loop {
                    ph.next().await;
                }
            })
        };
        assert_eq!(panic_message(|| runtime.run(|cx| cx.forall_phased(0..20, body))), "in a phase");
        drops.assert_all_dropped();
    });
}
