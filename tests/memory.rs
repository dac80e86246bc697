//! Memory follows the tasks that are alive, and not those that have been. A counting allocator measures it.

mod common;

use common::*;
use serrano::{Cx, Policy, Runtime, Waiting, finish, yield_now};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<std::alloc::System> = &INSTRUMENTED_SYSTEM;

const MANY: usize = 10_000_000;
const BATCH: usize = 1_000;

fn live_bytes() -> usize {
    // Freed first: what is allocated in between can only raise the figure.
    let freed = ALLOCATOR.stats().bytes_deallocated;
    ALLOCATOR.stats().bytes_allocated - freed
}

/// Counts the tasks that have ended, and the most memory in use at any sample.
#[derive(Default)]
struct Meter {
    ended: AtomicUsize,
    peak: AtomicUsize,
}

impl Meter {
    async fn task(&self) {
        if self.ended.fetch_add(1, Relaxed).is_multiple_of(BATCH) {
            self.peak.fetch_max(live_bytes(), Relaxed);
        }
    }
}

/// Checks that `program` ends `tasks` tasks in a few megabytes, which is less than a byte for each of `MANY`.
fn assert_bounded(setup: Setup, tasks: usize, program: fn(&Runtime, &Meter, usize)) {
    setup.check(|rt| {
        let (meter, before) = (Meter::default(), live_bytes());
        program(rt, &meter, tasks);
        let growth = meter.peak.into_inner().saturating_sub(before);
        assert_eq!(meter.ended.into_inner(), tasks);
        assert!(growth < 4 << 20, "{growth} bytes");
    });
}

fn task_count(setup: Setup) -> usize {
    match (setup.policy, is_thorough()) {
        (Policy::Adaptive, true) => MANY,
        (Policy::Adaptive, false) => MANY / 20,
        _ => MANY / 100,
    }
}

async fn batches<'env>(cx: Cx<'env>, meter: &'env Meter, tasks: usize) {
    for started in (BATCH..=tasks).step_by(BATCH) {
        for index in 0..BATCH {
            match index % 16 {
                0 => drop(cx.future(meter.task())),
                1 => cx.spawn(async {
                    yield_now().await;
                    meter.task().await;
                }),
                _ => cx.spawn(meter.task()),
            }
        }
        while meter.ended.load(Relaxed) + BATCH < started {
            yield_now().await;
        }
    }
}

#[test]
fn ten_million_short_tasks_pass_through_one_finish_in_bounded_memory() {
    in_own_process(&[], || {
        for setup in Setup::all(WORKER_COUNTS, Waiting::Cooperative) {
            assert_bounded(setup, task_count(setup), |rt, meter, tasks| {
                Depth::Task.run(rt, move |cx| finish(batches(cx, meter, tasks)));
            });
        }
    });
}

#[test]
fn an_adaptive_loop_of_ten_million_forks_runs_in_bounded_memory() {
    async fn forks<'env>(cx: Cx<'env>, meter: &'env Meter, tasks: usize) {
        for _ in 0..tasks {
            cx.fork(meter.task()).await;
        }
    }
    in_own_process(&[], || {
        for &workers in WORKER_COUNTS {
            let setup = Setup::new(workers, Policy::Adaptive);
            assert_bounded(setup, MANY / 100, |rt, meter, tasks| rt.run(|cx| forks(cx, meter, tasks)));
            assert_bounded(setup, task_count(setup), |rt, meter, tasks| {
                Depth::Task.run(rt, move |cx| forks(cx, meter, tasks));
            });
        }
    });
}

#[test]
fn abandoned_reads_of_a_promise_leave_nothing_behind() {
    in_own_process(&[], || {
        let (_unset, value) = serrano::promise::<u8>();
        let before = live_bytes();
        (0..100_000).for_each(|_| assert!(futures::FutureExt::now_or_never(value.get()).is_none()));
        assert!(live_bytes().saturating_sub(before) < 10_000);
    });
}

#[test]
fn a_runtime_that_is_dropped_with_tasks_waiting_frees_them_and_itself() {
    fn live_and_die(setup: Setup) {
        let (rt, all_waiting) = (setup.builder().build().unwrap(), Gate::after(10));
        let waiter = |all_waiting: Gate| async move {
            all_waiting.open();
            std::future::pending::<()>().await;
        };
        let gate = all_waiting.clone();
        let _submission = rt.submit(async move {
            (0..10).for_each(|_| serrano::spawn(finish(waiter(gate.clone()))));
        });
        all_waiting.block();
        drop(rt);
    }
    in_own_process(&[], || {
        // Deferred reclamation in the queues keeps a varying amount, so look for one round that adds nothing.
        let grows = |_| {
            let before = live_bytes();
            every_setup().for_each(live_and_die);
            live_bytes() > before
        };
        assert!(!(0..50).all(grows));
    });
}

#[test]
fn a_sync_join_that_is_not_stolen_allocates_nothing() {
    fn leaves(depth: u32) -> u32 {
        let (a, b) =
            if depth == 0 { (1, 0) } else { serrano::sync::join(|| leaves(depth - 1), || leaves(depth - 1)) };
        a + b
    }
    in_own_process(&[("SERRANO_WORKERS", "1")], || {
        serrano::run(async |_| {
            leaves(1);
            let before = ALLOCATOR.stats().allocations;
            assert_eq!(leaves(14), 1 << 14);
            // The harness's threads may allocate a little meanwhile.
            assert!(ALLOCATOR.stats().allocations - before < 100);
        })
    });
}

#[test]
fn sync_calls_that_ended_beside_a_held_pool_keep_no_memory() {
    in_own_process(&[("SERRANO_WORKERS", "1")], || {
        let (held, released) = (Gate::new(), Gate::new());
        std::thread::scope(|threads| {
            threads.spawn(|| {
                serrano::run(async |_| {
                    held.open();
                    released.block();
                })
            });
            held.block();
            let before = live_bytes();
            for _ in 0..20_000 {
                serrano::sync::scope(|scope| scope.spawn(|_| ()));
                serrano::sync::join(|| (), || ());
            }
            let growth = live_bytes().saturating_sub(before);
            released.open();
            assert!(growth < 40_000, "{growth} bytes");
        });
    });
}

/// In a release build this also covers the frames that idle workers keep, and the chunks that those are in.
#[test]
fn a_job_that_lives_on_keeps_nothing_of_its_burst_of_waiting_tasks() {
    in_own_process(&[], || {
        let (rt, tasks) = (Runtime::builder().workers(2).build().unwrap(), 100_000);
        let ((release, burst), before) = (serrano::promise(), live_bytes());
        let _job = rt.submit(async move {
            for burst in std::iter::repeat_n(burst, tasks) {
                serrano::spawn(async move { *burst.get().await });
            }
            std::future::pending::<()>().await;
        });
        eventually(|| rt.stats().suspensions > tasks as u64);
        assert!(live_bytes() > before + 50 * tasks);
        release.put(());
        eventually(|| live_bytes() < before + 4 * tasks);
    });
}
