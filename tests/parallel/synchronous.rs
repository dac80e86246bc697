//! The loops that hold their thread.

use crate::common::*;
use serrano::space::{chunks_mut, enumerate};
use serrano::sync;
use std::sync::Mutex;

/// Runs `test` on this thread, and then inside every kind of pool.
fn from_anywhere(test: impl Fn() + Sync) {
    watched("outside any pool", &test);
    everywhere(|runtime, depth| depth.run(runtime, |_| async { test() }));
}

#[test]
fn loops_borrow_locals_and_nest() {
    from_anywhere(|| {
        let (count, width) = (sized(5000, 40), 70);
        let mut table = vec![0; count];
        sync::forall(enumerate(chunks_mut(&mut table, width)), |(i, row)| {
            sync::forall(enumerate(row), |(j, cell)| *cell = i * width + j);
        });
        assert_eq!(sync::map(0..count, |i| i), table);
        assert_eq!(sync::try_map(&table, |&i| Ok::<_, ()>(i)), Ok(Vec::from_iter(0..count)));
        assert_eq!(sync::map_reduce(&table, |&i| vec![i], |a, b| [a, b].concat()).as_ref(), Some(&table));
        let sums = sync::forall_with(&table, || 0, |sum, i| *sum += i);
        assert_eq!(sums.into_iter().sum::<usize>(), count * (count - 1) / 2);
        assert_eq!(sync::map_reduce(0..0, |i| i, |a, b| a + b), None);
    });
}

#[test]
fn an_error_or_a_panic_stops_an_endless_loop() {
    from_anywhere(|| {
        let drops = DropCounter::new();
        let check = |i| if i == 40 { Err(i) } else { Ok(()) };
        assert_eq!(sync::try_forall(0..40, check), Ok(()));
        assert_eq!(sync::try_forall(0..usize::MAX, check), Err(40));
        assert_eq!(sync::try_map(0..sized(1000, 50), |i| check(i).map(|()| drops.token())).err(), Some(40));
        let body = |i| check(i).unwrap_or_else(|_| fail("iteration"));
        assert_eq!(panic_message(|| sync::forall(0..usize::MAX, body)), "iteration");
        let map = |i| (body(i), drops.token());
        assert_eq!(panic_message(|| sync::map_reduce(0..sized(1000, 50), map, |a, _| a)), "iteration");
        drops.assert_all_dropped();
    });
}

#[test]
fn idle_workers_join_a_loop() {
    each_parallel_runtime(|runtime| {
        let (workers, all) = (runtime.workers(), &Gate::after(runtime.workers()));
        runtime.run(|_| async move { sync::forall(0..workers, |_| all.meet()) });
    });
}

#[test]
fn a_mutex_held_across_a_loop_does_not_deadlock() {
    each_runtime(|runtime| {
        let (count, numbers) = (sized(2000, 10), &Mutex::new(vec![0; sized(2000, 10)]));
        runtime.run(async |cx| {
            for _ in 0..16 {
                cx.spawn(async { sync::forall(&mut *numbers.lock().unwrap(), |n| *n += 1) });
            }
        });
        assert_eq!(*numbers.lock().unwrap(), vec![16; count]);
    });
}

#[test]
fn the_helpers_of_an_endless_loop_leave_it_for_other_jobs_and_calls() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    watched("the default pool", || {
        let (is_served, began) = (AtomicBool::new(false), Gate::new());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                sync::try_forall(0..usize::MAX, |_| {
                    serrano::worker_index().inspect(|_| began.open());
                    if is_served.load(Relaxed) { Err(()) } else { Ok(()) }
                })
            });
            began.block();
            for n in 0..20 {
                assert_eq!(serrano::run(|_| async { n }), n);
                assert_eq!(sync::map(0..4, |n| n), [0, 1, 2, 3]);
            }
            is_served.store(true, Relaxed);
        });
    });
}
