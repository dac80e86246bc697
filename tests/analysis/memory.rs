//! Measuring work and span, or profiling, keeps nothing of a task that has ended.

use crate::common::*;
use serrano::analysis::{Recorder, work};
use serrano::{Isolated, Mode, Phaser, Runtime, finish, promise, sync};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<std::alloc::System> = &INSTRUMENTED_SYSTEM;

fn live_bytes() -> usize {
    let freed = ALLOCATOR.stats().bytes_deallocated;
    ALLOCATOR.stats().bytes_allocated - freed
}

/// Whatever is kept for each task shows in every stretch, even in a list that doubles, since the stretches double
/// too. What a worker allocates once, whenever it happens to start, shows in only one.
#[test]
fn memory_follows_the_live_tasks() {
    const STRETCHES: [u64; 5] = [125, 125, 250, 500, 1000];
    in_own_process(&[], || {
        let (rt, lock) = (Runtime::builder().workers(2).build().unwrap(), &Isolated::new(()));
        let (growths, metrics) = Recorder::new().runtime(&rt).measure(async |cx| {
            let (mut phaser, mut growths) = (Phaser::new().register(Mode::SignalWait), [0; STRETCHES.len()]);
            for (rounds, growth) in STRETCHES.into_iter().zip(&mut growths) {
                let before = live_bytes();
                for _ in 0..rounds {
                    let (promise, value) = promise();
                    let reader = async move { work(*value.get().await) };
                    cx.join(async { (work(1), promise.put(1)) }, reader).await;
                    finish(async { cx.spawn(lock.read(|()| work(1))) }).await;
                    phaser.next().await;
                }
                *growth = live_bytes().saturating_sub(before) as u64;
            }
            growths
        });
        let tasks = 3 * STRETCHES.iter().sum::<u64>();
        assert_eq!((metrics.work(), metrics.span()), (tasks, tasks));
        let is_flat = growths.iter().zip(STRETCHES).any(|(&growth, rounds)| growth < 3 * rounds);
        assert!(is_flat, "{growths:?} bytes, which is more than one for each task in every stretch");
    });
}

#[test]
fn a_profile_keeps_its_lines_and_a_bounded_timeline() {
    fn respawn<'s>(scope: &sync::Scope<'s>, left: u32, peak: &'s std::sync::OnceLock<usize>) {
        match left {
            0 => _ = peak.set(live_bytes()),
            _ => scope.spawn(move |scope| respawn(scope, left - 1, peak)),
        }
    }
    in_own_process(&[], || {
        let (rt, peak) = (Runtime::builder().workers(2).build().unwrap(), &Default::default());
        let (before, profiler) = (live_bytes(), rt.handle().start_profile().unwrap());
        rt.run(async |cx| {
            assert_eq!(cx.map_reduce(0..2_000_000_u64, |_| 1, |a, b| a + b).await, Some(2_000_000));
            for _ in 0..25_000 {
                cx.join(async {}, finish(async move { cx.spawn(async {}) })).await;
            }
            sync::scope(|scope| respawn(scope, 50_000, peak));
        });
        let growth = peak.get().unwrap() - before;
        assert!(growth < 2 << 20, "{growth} bytes");
        let page = profiler.stop().to_html();
        assert!(page.contains("At the size limit") && page.contains(">2,000,000<") && page.len() < 2 << 20);
    });
}
