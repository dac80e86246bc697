//! Measuring work and span keeps nothing of a task that has ended.

use crate::common::*;
use serrano::analysis::{Recorder, work};
use serrano::{Isolated, Mode, Phaser, Runtime, finish, promise};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<std::alloc::System> = &INSTRUMENTED_SYSTEM;

fn live_bytes() -> usize {
    let freed = ALLOCATOR.stats().bytes_deallocated;
    ALLOCATOR.stats().bytes_allocated - freed
}

#[test]
fn memory_follows_the_live_tasks() {
    const ROUNDS: u64 = 20_000;
    in_own_process(&[], || {
        let (rt, lock) = (Runtime::builder().workers(2).build().unwrap(), &Isolated::new(()));
        let (growth, metrics) = Recorder::new().runtime(&rt).measure(async |cx| {
            let (mut phaser, before) = (Phaser::new().register(Mode::SignalWait), live_bytes());
            for _ in 0..ROUNDS {
                let (promise, value) = promise();
                cx.join(async { (work(1), promise.put(1)) }, async move { work(*value.get().await) }).await;
                finish(async { cx.spawn(lock.read(|()| work(1))) }).await;
                phaser.next().await;
            }
            live_bytes().saturating_sub(before)
        });
        assert_eq!((metrics.work(), metrics.span()), (3 * ROUNDS, 3 * ROUNDS));
        assert!(growth < 3 * ROUNDS as usize, "{growth} bytes, which is more than one for each task");
    });
}
