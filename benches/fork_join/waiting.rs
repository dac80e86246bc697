//! Cooperative against blocking waits, when a thousand tasks wait at once.

use crate::common::row::Row;
use crate::common::settings::Settings;
use crate::common::time;
use serrano::{Policy, Runtime, Waiting};
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const WAITERS: usize = 1_000;

pub fn report(settings: &Settings, workers: usize) {
    let blocking = Waiting::Blocking { max_threads: WAITERS + workers + 2 };
    let runtimes = [
        ("cooperative", Policy::Adaptive, Waiting::Cooperative),
        ("blocking-deques", Policy::HelpFirst, blocking),
        ("blocking-shared", Policy::WorkSharing, blocking),
    ]
    .map(|(name, policy, waiting)| (name, policy, waiting, Cell::new(0)));

    let mut row = Row::new(settings, "waiting", workers, WAITERS).per(WAITERS as u64, "waiter");
    for (name, policy, waiting, peak_threads) in &runtimes {
        row = row.self_timed(name, move || {
            // A fresh pool each time, or only the first sample would pay for its spare threads.
            let builder = Runtime::builder().workers(workers).policy(*policy).waiting(*waiting);
            let runtime = builder.build().expect("our pool starts");
            let sample = time(|| rendezvous(&runtime));
            peak_threads.set(runtime.stats().peak_threads);
            sample
        });
    }
    let medians = row.report(&[]);
    for (name, .., peak_threads) in runtimes.iter().filter(|(name, ..)| medians.of(name).is_some()) {
        println!("  {:32} {:14}", format!("threads of {name}"), peak_threads.get());
    }
}

/// Every task waits until the last has arrived. Returns how many went on.
fn rendezvous(runtime: &Runtime) -> usize {
    let (promise, all_here) = serrano::promise();
    let promise = Mutex::new(Some(promise));
    let (arrived, left) = (AtomicUsize::new(0), AtomicUsize::new(0));
    runtime.run(async |cx| {
        for _ in 0..WAITERS {
            cx.spawn(async {
                if arrived.fetch_add(1, Relaxed) + 1 == WAITERS {
                    promise.lock().unwrap().take().expect("only one task is the last").put(());
                }
                all_here.get().await;
                left.fetch_add(1, Relaxed);
            });
        }
    });
    left.into_inner()
}
