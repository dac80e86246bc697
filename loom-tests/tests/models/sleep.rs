//! No worker sleeps beside queued work, and a busy one gives way to an outside job.
//!
//! Where a task holds its worker at a gate, only another worker can go on, so a lost wake-up is a deadlock.

use crate::support::*;
use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use serrano::Policy;
use std::sync::Arc;

/// The wake-up has arrived, so what follows needs no search.
fn last_step(gate: &Gate) {
    loom::skip_branch();
    gate.open();
}

fn spawn_and_hold_the_worker(policy: Policy) {
    check(2, &["the other worker ran it"], move || {
        let (runtime, gate) = (asleep(workers(2).policy(policy)), &Gate::default());
        on_a_worker(&runtime, async |cx| {
            cx.spawn(async { last_step(gate) });
            gate.wait();
            saw("the other worker ran it");
        });
    });
}

#[test]
fn spawn_against_going_to_sleep() {
    spawn_and_hold_the_worker(Policy::HelpFirst);
}

#[test]
fn shared_queue_against_going_to_sleep() {
    spawn_and_hold_the_worker(Policy::WorkSharing);
}

#[test]
fn branch_against_going_to_sleep() {
    check(1, &["the other worker ran it"], || {
        let (runtime, gate) = (asleep(workers(2)), &Gate::default());
        on_a_worker(&runtime, async |cx| {
            cx.join(async { gate.wait() }, async { last_step(gate) }).await;
            saw("the other worker ran it");
        });
    });
}

#[test]
fn woken_task_against_going_to_sleep() {
    check(2, &["the other worker ran it"], || {
        let (runtime, gate) = (asleep(workers(2)), &Gate::default());
        let (promise, signal) = serrano::promise();
        runtime.run(async |cx| {
            let mut reader = cx.future(async {
                signal.get().await;
                last_step(gate);
            });
            while runtime.stats().suspensions == 0 {
                loom::thread::yield_now();
            }
            // Rouses the other worker again, with nothing for it to do but go back to sleep.
            cx.spawn(async {});
            loom::explore();
            promise.put(());
            gate.wait();
            saw("the other worker ran it");
            (&mut reader).await;
        });
    });
}

#[test]
fn outside_job_against_going_to_sleep() {
    check(2, &["the job ran"], || {
        let runtime = workers(1).build().unwrap();
        loom::explore();
        runtime.run(async |_| {
            loom::skip_branch();
            saw("the job ran");
        });
    });
}

/// Both pushes may find the same searcher, which must then wake the third worker.
#[test]
fn last_searcher_passes_the_wake_up_on() {
    check(1, &["three workers were busy at once"], || {
        let runtime = asleep(workers(3));
        let [parent, sibling] = &[Gate::default(), Gate::default()];
        on_a_worker(&runtime, async |cx| {
            cx.spawn(async {
                sibling.wait();
                parent.open();
            });
            cx.spawn(async { last_step(sibling) });
            parent.wait();
            saw("three workers were busy at once");
        });
    });
}

/// The only worker joins for ever unless it lets the job in. A model has no ticks to fall back on.
#[test]
fn outside_job_against_inline_work() {
    check(2, &["the worker gave way"], || {
        let (runtime, done) = (asleep(workers(1)), Arc::new(AtomicBool::new(false)));
        let (outside, flag) = (runtime.handle(), done.clone());
        on_a_worker(&runtime, async |cx| {
            loom::thread::spawn(move || block_on(outside.submit(async move { flag.store(true, Relaxed) })));
            while !done.load(Relaxed) {
                cx.join(async {}, async {}).await;
                loom::thread::yield_now();
            }
            saw("the worker gave way");
        });
    });
}

/// One worker gives way to two outside jobs and sorts them, while the other runs out of work. The first job holds
/// its worker until the second has run.
#[test]
fn sorting_against_going_to_sleep() {
    check(1, &["both jobs ran"], || {
        let runtime = asleep(workers(2));
        let [both_busy, submitted, second_ran] = [(); 3].map(|()| Arc::new(Gate::default()));
        let (outside, hold, open) = (runtime.handle(), second_ran.clone(), second_ran);
        let jobs = runtime.run(async |cx| {
            cx.spawn(async {
                both_busy.open();
                submitted.wait();
            });
            both_busy.wait();
            let jobs =
                [outside.submit(async move { hold.wait() }), outside.submit(async move { last_step(&open) })];
            submitted.open();
            loom::explore();
            jobs
        });
        jobs.into_iter().for_each(|job| block_on(job).0.unwrap());
        saw("both jobs ran");
    });
}
