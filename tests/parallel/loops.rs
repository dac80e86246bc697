//! What `forall` and its relatives run, wait for and give back.

use crate::common::*;
use serrano::space::{chunks_mut, enumerate, grain};
use serrano::{Cx, finish, promise, yield_now};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[test]
fn every_iteration_runs_once_with_a_plain_or_an_async_body() {
    everywhere(|runtime, depth| {
        for count in [0, 1, 2, sized(33, 3), sized(1000, 34)] {
            let runs: &Vec<_> = &(0..count).map(|_| AtomicUsize::new(0)).collect();
            depth.run(runtime, async |cx| {
                cx.forall(0..runs.len(), |i| _ = runs[i].fetch_add(1, Relaxed)).await;
                cx.forall(runs, async |run| _ = run.fetch_add(10, Relaxed)).await;
                cx.forall(grain(runs, 7), |run| async move { _ = run.fetch_add(100, Relaxed) }).await;
                assert!(runs.iter().all(|run| run.load(Relaxed) == 111));
            });
        }
    });
}

#[test]
fn forasync_leaves_its_iterations_to_the_enclosing_finish() {
    each_cooperative_runtime(|runtime| {
        let (gate, done) = (&Gate::new(), &AtomicUsize::new(0));
        runtime.run(async |cx| {
            finish(async {
                cx.forasync((0..5, 0..4), move |_| async move {
                    gate.wait().await;
                    done.fetch_add(1, Relaxed);
                });
                assert_eq!(done.load(Relaxed), 0);
                cx.forasync(0..100, |_| _ = done.fetch_add(1, Relaxed));
                gate.open();
            })
            .await;
            assert_eq!(done.load(Relaxed), 120);
        });
    });
}

#[test]
fn a_loop_waits_for_the_tasks_that_its_iterations_start() {
    everywhere(|runtime, depth| {
        let done = &AtomicUsize::new(0);
        depth.run(runtime, async |cx| {
            let start = move |_| cx.spawn(async move { _ = done.fetch_add(1, Relaxed) });
            let count = sized(50, 4);
            cx.forall(0..count, start).await;
            assert_eq!(done.load(Relaxed), count);
            cx.map(0..count, start).await;
            assert_eq!(done.load(Relaxed), 2 * count);
            cx.map_reduce(0..count, start, |(), ()| ()).await;
            assert_eq!(done.load(Relaxed), 3 * count);
        });
    });
}

#[test]
fn an_async_iteration_may_wait_for_a_later_one() {
    each_cooperative_runtime(|runtime| {
        let count = sized(5000, 20);
        let (promises, values): (Vec<_>, Vec<_>) = (0..count).map(|_| promise::<usize>()).unzip();
        let values = &values;
        runtime.run(|cx| {
            cx.forall(enumerate(promises), move |(i, promise)| async move {
                let next = if i + 1 < count { *values[i + 1].get().await } else { 0 };
                promise.put(next + 1);
            })
        });
        assert_eq!(values[0].try_get(), Some(&count));
    });
}

#[serrano::task]
async fn fill<'env>(cx: Cx<'env>, table: &'env mut [usize], width: usize) {
    cx.forall(enumerate(chunks_mut(table, width)), move |(i, row)| {
        cx.forall(enumerate(row), move |(j, cell)| *cell = i * width + j)
    })
    .await;
}

#[test]
fn loops_nest_inside_tasks_and_over_lent_data() {
    each_cooperative_runtime(|runtime| {
        let count = sized(10_000, 100);
        let mut table = vec![0; count];
        let borrowed = &mut table;
        let lent = runtime.run(async move |cx| {
            cx.spawn(fill(cx, borrowed, 70));
            cx.lend(vec![0; count], |cx, table| cx.forasync(enumerate(table), |(i, cell)| *cell = i)).await
        });
        assert!(table.iter().copied().eq(0..count) && lent == table);
    });
}

/// Also gives `test` the length of a loop that only stopping early can end. A blocking pool takes no turns between
/// the pieces of a loop, and might never reach the iteration that stops it, so there the loop does end.
fn everywhere_with_an_endless_loop(test: impl Fn(&serrano::Runtime, Depth, usize)) {
    for setup in every_setup() {
        let endless = if setup.waiting == BLOCKING { sized(10_000, 50) } else { usize::MAX };
        setup.check(|runtime| DEPTHS.into_iter().for_each(|depth| test(runtime, depth, endless)));
    }
}

#[test]
fn a_panic_stops_the_loop_and_is_raised_once_the_body_is_gone() {
    everywhere_with_an_endless_loop(|runtime, depth, endless| {
        let drops = &DropCounter::new();
        depth.run(runtime, async |cx| {
            let token = drops.token();
            let plain = cx.forall(0..endless, move |i| {
                let _held = &token;
                if i == 40 {
                    fail("plain");
                }
            });
            assert_eq!(caught(plain).await, Err("plain".into()));
            let suspended = cx.forall(0..20, move |i| {
                drops.track(async move { if i == 13 { fail("async") } else { std::future::pending().await } })
            });
            assert_eq!(caught(suspended).await, Err("async".into()));
            drops.assert_all_dropped();
            assert_eq!(caught(cx.forall(0..1, |_| panic!("always"))).await, Err("always".into()));
        });
    });
}

#[test]
fn each_worker_makes_its_scratch_state_once() {
    each_cooperative_runtime(|runtime| {
        let count = sized(200_000, 100);
        let states = runtime.run(|cx| {
            let record = |(owner, seen): &mut (_, Vec<usize>), i| {
                assert_eq!(*owner, serrano::worker_index());
                seen.push(i);
            };
            cx.forall_with(0..count, || (serrano::worker_index(), Vec::new()), record)
        });
        let owners: std::collections::HashSet<_> = states.iter().map(|(owner, _)| *owner).collect();
        assert_eq!(owners.len(), states.len());
        let mut seen: Vec<_> = states.into_iter().flat_map(|(_, seen)| seen).collect();
        seen.sort_unstable();
        assert!(seen.into_iter().eq(0..count));
        assert_eq!(runtime.run(|cx| cx.forall_with(0..0, || 1, |_, _| {})), []);
    });
}

#[test]
fn an_error_ends_a_fallible_loop_early() {
    everywhere_with_an_endless_loop(|runtime, depth, endless| {
        let drops = &DropCounter::new();
        depth.run(runtime, async |cx| {
            let check = |i| if i == 40 { Err(i) } else { Ok(()) };
            assert_eq!(cx.try_forall(0..40, check).await, Ok(()));
            assert_eq!(cx.try_forall(0..endless, check).await, Err(40));
            assert_eq!(cx.try_map(0..40, move |i| check(i).map(|()| i)).await, Ok((0..40).collect()));
            let tokens = cx.try_map(0..sized(1000, 50), move |i| check(i).map(|()| drops.token())).await;
            assert_eq!(tokens.err(), Some(40));
            let suspended = cx.try_forall(0..50, move |i| async move {
                let _token = drops.token();
                yield_now().await;
                check(i)?;
                std::future::pending().await
            });
            assert_eq!(suspended.await, Err(40));
            drops.assert_all_dropped();
        });
    });
}

#[test]
fn an_error_wins_over_the_promise_that_it_broke() {
    each_parallel_runtime(|runtime| {
        let (writer, reader) = promise::<()>();
        let body = |writer: Option<serrano::Promise<()>>| async {
            let Some(writer) = writer else {
                reader.get().await;
                return Ok(());
            };
            drop(writer);
            // The reader's panic gets in first.
            eventually(serrano::is_cancelled);
            Err("cause")
        };
        assert_eq!(runtime.run(|cx| cx.try_forall(vec![None, Some(writer)], body)), Err("cause"));
    });
}

#[test]
fn an_error_hides_no_panic() {
    each_parallel_runtime(|runtime| {
        let both = &Gate::after(2);
        let body = |i| {
            both.meet();
            if i == 1 {
                fail("worse");
            }
            Err(i)
        };
        assert_eq!(panic_message(|| runtime.run(|cx| cx.try_forall(0..2, body))), "worse");
    });
}

#[test]
fn the_free_loops_work_from_another_executor_and_never_run_on_its_thread() {
    let on_a_worker = || assert!(serrano::worker_index().is_some());
    let count = Arc::new(AtomicUsize::new(0));
    let counted = count.clone();
    watched("the default pool", || {
        futures::executor::block_on(async {
            serrano::forall(0..100, move |_| on_a_worker()).await;
            serrano::forall(0..100, move |_| async move { on_a_worker() }).await;
            finish(async { serrano::forasync(0..100, move |_| _ = counted.fetch_add(1, Relaxed)) }).await;
            assert_eq!(serrano::map(vec![1, 2], |n| -n).await, [-1, -2]);
            assert_eq!(serrano::map_reduce(1..5, |n| n, |a, b| a * b).await, Some(24));
            assert_eq!(serrano::forall_with(0..1, || 5, |sum, _| *sum += 1).await, [6]);
            assert_eq!(serrano::try_forall(0..1, Err).await, Err(0));
            assert_eq!(serrano::try_map(0..2, Ok::<_, ()>).await, Ok(vec![0, 1]));
        });
    });
    assert_eq!(count.load(Relaxed), 100);
}

#[test]
fn a_loop_with_a_stale_token_panics_even_if_it_would_not_split() {
    each_policy(1, |runtime| {
        let stale: Cx<'static> = runtime.run(|cx| async move { cx });
        let message = panic_message(|| Depth::Task.run(runtime, move |_| stale.forall(0..1, |_| {})));
        assert!(message.contains("`forall` was used outside the `run`"), "{message}");
    });
    assert!(
        panic_message(|| serrano::forasync(0..1, |_| {})).contains("`forasync` was used outside any finish")
    );
}
