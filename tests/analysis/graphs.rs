//! The graph and its metrics, for each construct, on every kind of runtime.

use crate::common::*;
use crate::graph_on;
use serrano::analysis::{self, Cost, EdgeKind, Recorder, label, record, step, work};
use serrano::{
    Actor, Control, Cx, ErrorKind, Isolated, Mode, Reply, Runtime, finish, finish_phased, promise, run,
    spawn, sync,
};
use std::time::{Duration, Instant};

/// Checks both ways of finding work and span, and that the graph has an edge of the given kind.
macro_rules! assert_metrics {
    ($work:expr, $span:expr, $kind:expr, $root:expr) => {
        each_runtime(|rt| {
            let graph = graph_on(rt, $root);
            assert_eq!((graph.work(), graph.span()), ($work, $span));
            assert_eq!(Recorder::new().runtime(rt).measure($root).1, graph.metrics());
            assert!(
                graph.edges().any(|edge| edge.kind == $kind) && graph.edges().all(|edge| edge.from < edge.to)
            );
            assert_eq!(graph.critical_path().iter().map(|step| step.cost).sum::<u64>(), $span);
        })
    };
}

async fn units(cost: u64) {
    work(cost);
}

#[test]
fn a_finish_joins_its_tasks_at_any_depth() {
    assert_metrics!(14, 13, EdgeKind::Join, async |cx| {
        work(1);
        finish(async {
            cx.spawn(async move { cx.spawn(units(10)) });
            cx.fork(units(1)).await;
        })
        .await;
        work(2);
    });
}

#[test]
fn a_nested_run_joins_its_tasks() {
    assert_metrics!(14, 13, EdgeKind::Join, async |_| {
        work(1);
        run(async |cx| {
            cx.spawn(async move { cx.spawn(units(10)) });
            work(1);
        });
        work(2);
    });
}

#[test]
fn a_join_waits_for_its_branches_but_not_for_their_children() {
    assert_metrics!(29, 20, EdgeKind::Join, async |cx| {
        cx.join(async move { (cx.spawn(units(20)), work(3)) }, units(5)).await;
        work(1);
    });
}

#[test]
fn tasks_that_the_root_closure_starts_count_too() {
    assert_metrics!(6, 4, EdgeKind::Spawn, |cx| {
        work(1);
        cx.spawn(units(3));
        units(2)
    });
}

#[test]
fn six_futures_have_work_6_and_span_4() {
    assert_metrics!(6, 4, EdgeKind::Get, async |cx| {
        let a = cx.future(units(1)).shared();
        let (b, c) = (cx.future_after(&a, units(1)).shared(), cx.future_after(&a, units(1)).shared());
        let (d, e) = (cx.future_after((&b, &c), units(1)), cx.future_after(&c, units(1)));
        cx.spawn(async { (d.await, e.await, work(1)).2 });
    });
}

#[test]
fn a_reader_follows_the_put_and_not_the_rest_of_the_writer() {
    assert_metrics!(15, 12, EdgeKind::Promise, async |cx| {
        let (promise, value) = promise();
        cx.spawn(async move { work(*value.get().await) });
        work(5);
        promise.put(7);
        work(3);
    });
}

async fn two_on_a_phaser(cx: Cx<'_>, signals_early: bool) {
    finish_phased(async |phaser| {
        let (mut first, mut second) = (phaser.register(Mode::SignalWait), phaser.register(Mode::SignalWait));
        cx.spawn(async move {
            work(1);
            if signals_early {
                first.signal();
            }
            work(100);
            first.next().await;
            work(1);
        });
        cx.spawn(async move {
            work(1);
            second.next().await;
            work(101);
        });
    })
    .await;
}

#[test]
fn a_wait_follows_each_signaller_as_it_was_at_its_signal() {
    assert_metrics!(204, 202, EdgeKind::Phaser, |cx| two_on_a_phaser(cx, false));
    assert_metrics!(204, 102, EdgeKind::Phaser, |cx| two_on_a_phaser(cx, true));
}

#[test]
fn a_consumer_follows_its_own_phase_however_far_the_producer_has_run_ahead() {
    assert_metrics!(200, 110, EdgeKind::Phaser, |cx| finish_phased(async move |phaser| {
        let (mut producer, mut consumer) =
            (phaser.register(Mode::SignalOnly), phaser.register(Mode::WaitOnly));
        let has_produced = Gate::new();
        let opener = has_produced.clone();
        cx.spawn(async move {
            has_produced.wait().await;
            for _ in 0..10 {
                consumer.wait().await;
                work(10);
            }
        });
        cx.spawn(async move {
            (0..10).for_each(|_| (work(10), producer.signal()).1);
            opener.open();
        });
    }));
}

#[test]
fn a_single_statement_comes_between_the_signals_and_the_waits() {
    assert_metrics!(16, 13, EdgeKind::Phaser, |cx| finish_phased(async move |phaser| {
        for (before, after) in [(1, 4), (4, 2)] {
            let mut own = phaser.register(Mode::SignalWaitSingle);
            cx.spawn(async move {
                work(before);
                own.next_single(|| work(5)).await;
                work(after);
            });
        }
    }));
}

#[test]
fn a_matrix_product_has_work_8000_and_span_20_however_it_is_chunked() {
    assert_metrics!(8000, 20, EdgeKind::Spawn, |cx| cx
        .forall((0..20, 0..20), |_| (0..20).for_each(|_| work(1))));
    assert_metrics!(101, 3, EdgeKind::Spawn, async |cx| {
        cx.map_reduce(0..50, |_| work(2), |(), ()| ()).await;
        work(1);
    });
    assert_metrics!(60, 2, EdgeKind::Spawn, |cx| cx.forall(0..30, |_| units(2)));
}

#[test]
fn a_seq_body_is_a_task_of_its_own() {
    assert_metrics!(16, 9, EdgeKind::Get, async |cx| {
        cx.fork_seq(true, units(4)).await;
        let later = cx.future_seq(true, units(3)).await;
        cx.join_seq(true, units(5), units(0)).await;
        later.await;
        work(4);
    });
}

#[test]
fn synchronous_joins_and_scopes_have_the_same_shape() {
    assert_metrics!(15, 10, EdgeKind::Join, async |_| {
        sync::join(|| work(2), || work(4));
        sync::scope(|scope| [3, 5].into_iter().for_each(|cost| scope.spawn(move |_| work(cost))));
        work(1);
    });
}

#[test]
fn a_synchronous_loop_joins_its_iterations() {
    assert_metrics!(121, 4, EdgeKind::Join, async |_| {
        sync::forall(0..40, |_| work(3));
        work(1);
    });
}

#[test]
fn a_lend_and_a_submitted_job_are_finishes() {
    let other = Runtime::builder().workers(1).build().unwrap();
    assert_metrics!(12, 12, EdgeKind::Join, async |cx| {
        cx.lend(3, |cx, cost| cx.spawn(units(*cost))).await;
        other.submit(async { spawn(units(8)) }).await.unwrap();
        work(1);
    });
}

#[test]
fn the_tasks_of_a_dropped_finish_are_joined_by_the_enclosing_one() {
    assert_metrics!(8, 8, EdgeKind::Join, async |cx| {
        finish(async {
            let has_worked = Gate::new();
            let opener = has_worked.clone();
            let inner = finish(async move {
                cx.spawn(async move { (work(7), opener.open(), std::future::pending().await).2 })
            });
            futures::future::select(Box::pin(inner), has_worked.wait()).await;
        })
        .await;
        work(1);
    });
}

#[test]
fn sections_that_conflict_add_up_and_others_overlap() {
    let (a, b) = (&Isolated::new(()), &Isolated::new(()));
    assert_metrics!(17, 15, EdgeKind::Exclusion, async |cx| {
        (0..3).for_each(|_| cx.spawn(a.with(|()| work(5))));
        cx.spawn(b.with(|()| work(2)));
    });
    assert_metrics!(16, 6, EdgeKind::Exclusion, async |cx| {
        finish(async { (0..3).for_each(|_| cx.spawn(a.read(|()| work(5)))) }).await;
        a.with(|()| work(1)).await;
    });
}

struct Toiler;

impl Actor for Toiler {
    type Message = (u64, Option<Reply<()>>);

    async fn handle(&mut self, (cost, reply): Self::Message, _: &mut Control<Self::Message>) {
        work(cost);
        reply.into_iter().for_each(|reply| reply.send(()));
    }
}

#[test]
fn a_handler_follows_its_sender_and_the_handler_before_it() {
    assert_metrics!(20, 18, EdgeKind::Message, async |cx| {
        let actor = cx.start(Toiler);
        work(1);
        actor.send((10, None)).await;
        work(2);
        actor.ask(|reply| (3, Some(reply))).await.unwrap();
        work(4);
    });
}

#[test]
fn tasks_carry_their_line_label_and_parent() {
    let line = line!();
    let ((), graph) = record(async |cx| {
        cx.spawn(async { label("spawned") });
        cx.forall(0..1, |_| label("iteration")).await;
        cx.join(async { label("left") }, async { (step("named"), work(3)) }).await;
    });
    let find = |text| graph.tasks().find(|task| task.label == Some(text)).unwrap();
    let lines = ["spawned", "iteration", "left"].map(|text| find(text).line.line() - line);
    assert_eq!((lines, find("spawned").parent), ([2, 3, 4], Some(0)));
    assert!(graph.tasks().all(|task| task.line.file() == file!()), "no task is known by a line of serrano's");
    assert_eq!(graph.steps().find(|step| step.name == Some("named")).unwrap().cost, 3);
}

#[test]
fn the_critical_path_is_split_by_the_lines_of_its_work() {
    let line = line!();
    let ((), graph) = record(async |cx| {
        cx.spawn(async { work(6) });
        (0..3).for_each(|_| work(1));
        work(4);
    });
    let lines: Vec<_> =
        graph.critical_lines().iter().map(|each| (each.line.line() - line, each.cost)).collect();
    assert_eq!(lines, [(4, 4), (3, 3)]);
    assert_eq!(graph.metrics().bounds(2), 7.0..=13.5);
}

#[test]
fn measured_time_counts_running_and_not_waiting() {
    const BUSY: Duration = Duration::from_millis(20);
    let busy = || async { std::thread::sleep(BUSY) };
    let rt = Runtime::builder().workers(1).build().unwrap();
    let (recorder, began) = (Recorder::new().runtime(&rt).cost(Cost::Time), Instant::now());
    let (waits, may_go_on) = (Gate::new(), Gate::new());
    let (_, graph) = std::thread::scope(|scope| {
        // A job that is not recorded holds the only worker, so no recorded task can run meanwhile.
        scope.spawn(|| (waits.block(), rt.run(|_| busy()), may_go_on.open()));
        recorder.record(async |cx| (cx.join(busy(), busy()).await, waits.open(), may_go_on.wait().await))
    });
    let (busy_time, most) = (BUSY.as_nanos() as u64, (began.elapsed() - BUSY).as_nanos() as u64);
    assert!((2 * busy_time..=most).contains(&graph.work()), "{}", graph.metrics());
    assert!((busy_time..=graph.work() - busy_time).contains(&graph.span()), "{}", graph.metrics());
    let (_, metrics) = recorder.measure(|cx| cx.join(busy(), busy()));
    assert!(metrics.span() >= busy_time && metrics.work() >= metrics.span() + busy_time, "{metrics}");
}

#[test]
fn a_recording_past_its_limit_stops_and_leaves_the_result_alone() {
    each_policy(2, |rt| {
        let sum = |cx| Cx::map_reduce(cx, 0..20_000_u64, |n| n, |a, b| a + b);
        let (answer, graph) = Recorder::new().runtime(rt).max_bytes(100_000).record(sum);
        assert_eq!((answer, graph.error().unwrap().kind()), (Some(199_990_000), ErrorKind::RecordingLimit));
        let message = panic_message(|| graph.work());
        assert!(message.contains("100000 bytes") && message.contains("Recorder::max_bytes"), "{message}");
        let part = graph.partial();
        assert!((100..20_000).contains(&part.tasks().len()) && part.races().is_empty(), "{part:?}");
        for picture in [graph.to_html(), graph.to_dot(), graph.to_chrome_trace()] {
            assert!(picture.contains("only the first part of the run") && picture.contains("graphs.rs"));
        }
    });
    assert!(Recorder::new().max_bytes(0).record(|_| async {}).1.error().is_some());
    assert!(Recorder::new().max_bytes(usize::MAX).record(|_| async {}).1.error().is_none());
}

#[test]
fn the_accesses_of_one_endless_step_count_towards_the_limit() {
    let cells = &analysis::TrackedSlice::new([0; 1000]);
    let scatter = async |_| (0..100_000_usize).for_each(|n| cells.set(n * n % 997, 1));
    assert!(Recorder::new().max_bytes(100_000).record(scatter).1.error().is_some());
}

#[test]
fn recordings_on_one_pool_at_once_keep_apart() {
    let (lock, both) = (&Isolated::new(()), &Gate::after(2));
    let program = |cost| {
        let (_, graph) = record(async |cx| {
            both.open();
            both.wait().await;
            cx.forall(0..100, move |_| lock.with(move |()| work(cost))).await;
        });
        (graph.work(), graph.span())
    };
    let (a, b) = std::thread::scope(|scope| {
        let (a, b) = (scope.spawn(|| program(1)), program(1000));
        (a.join().unwrap(), b)
    });
    assert_eq!((a, b), ((100, 100), (100_000, 100_000)));
}

#[test]
fn a_panic_passes_through_and_leaves_nothing_recording() {
    assert_eq!(panic_message(|| record(async |cx| cx.spawn(async { fail("lost") }))), "lost");
    work(5);
    assert_eq!(record(|_| units(1)).1.work(), 1);
}

#[test]
fn a_recording_on_a_worker_is_refused() {
    let message = panic_message(|| run(|_| async { drop(record(|_| async {})) }));
    assert!(message.contains("a recording was started on a serrano worker"), "{message}");
}

#[serrano::task]
async fn nest(depth: usize) {
    work(1);
    if depth > 1 {
        finish(async move { spawn(nest(depth - 1)) }).await;
    }
}

#[test]
fn deep_nests_overflow_no_stack() {
    let depth = sized(30_000, 10);
    let ((), graph) = record(|_| nest(depth));
    assert_eq!((graph.span(), graph.threads().blocking.fewest), (depth as u64, depth..=depth));
    assert!(graph.to_dot().len() < 500_000);
}

#[test]
fn a_finish_joins_every_one_of_many_children_though_one_leaks_a_finish() {
    assert_metrics!(5051, 101, EdgeKind::Join, async |cx| {
        let child = |cost| async move {
            let mut leaked = Box::pin(finish(std::future::pending::<()>()));
            if cost == 99 {
                assert!(futures::poll!(&mut leaked).is_pending());
                KEPT.lock().unwrap().push(leaked);
            }
            work(cost);
        };
        finish(async { (1..=100).for_each(|cost| cx.spawn(child(cost))) }).await;
        work(1);
    });
    static KEPT: std::sync::Mutex<Vec<futures::future::BoxFuture<'static, ()>>> =
        std::sync::Mutex::new(Vec::new());
}

#[test]
fn a_step_of_many_rows_fits_a_small_limit() {
    let cells = &analysis::TrackedSlice::new(vec![0_u8; 10_000]);
    let columns =
        async |_| (0..1000).for_each(|column| (0..10).for_each(|row| cells.set(1000 * row + column, 1)));
    assert!(Recorder::new().max_bytes(1000).record(columns).1.error().is_none());
}

#[test]
fn an_iteration_may_loop_spawn_and_panic_and_its_caller_goes_on() {
    assert_metrics!(6 * 2 + 3 * (1 + 5), 8, EdgeKind::Join, |cx| cx.forall(0..3, move |_| {
        sync::forall(0..2, |_| work(2));
        work(1);
        cx.spawn(units(5));
    }));
    assert_metrics!(7, 7, EdgeKind::Join, async |cx| {
        assert!(caught(cx.forall(0..1, |_| (work(3), fail("lost")).1)).await.is_err());
        work(4);
    });
}
