//! The simulator and the thread counts, against the worked examples of COMP 322.

#[path = "../../examples/schedule/programs.rs"]
mod programs;
#[path = "../../examples/threads_needed/program.rs"]
mod threads_needed;

use crate::common::*;
use crate::graph_on;
use programs::{Q1, Q2};
use serrano::Policy::{self, *};
use serrano::analysis::{Graph, Simulation, record, step, work};
use serrano::{finish, promise};

#[test]
fn the_four_tables_are_exact_however_the_recording_ran() {
    each_runtime(|rt| {
        for (program, policy, first, second, time) in [
            (Q1, WorkFirst, "A@0 B@1 D@2", "F@1 C@11 E@12", 13),
            (Q1, HelpFirst, "A@0 C@1 E@2 F@3", "B@1 D@2", 13),
            (Q2, WorkFirst, "A@0 C@1 E@2 B@3 D@4", "F@1", 14),
            (Q2, HelpFirst, "A@0 B@1 D@2", "C@1 E@2 F@3", 13),
        ] {
            let graph = graph_on(rt, |cx| programs::run(cx, program));
            assert_eq!((graph.work(), graph.span(), graph.metrics().parallelism()), (24, 12, 2.0));
            let table = format!("processor 1: {first}\nprocessor 2: {second}\ntime: {time}");
            assert_eq!(graph.schedule(policy, 2).to_string(), table);
        }
    });
}

fn order(graph: &Graph, policy: Policy) -> String {
    let steps: Vec<_> = graph.steps().collect();
    graph.schedule(policy, 1).slots().iter().filter_map(|slot| steps[slot.step].name).collect()
}

#[test]
fn one_processor_runs_q1_in_the_order_of_one_real_worker() {
    let ((), graph) = record(|cx| programs::run(cx, Q1));
    let orders = [WorkFirst, HelpFirst, WorkSharing, Adaptive].map(|policy| order(&graph, policy));
    assert_eq!(orders, ["ABDFCE", "ACEFBD", "ABDFCE", "ABDFCE"]);
}

#[test]
fn work_first_may_switch_at_five_points_and_help_first_at_two() {
    let ((), graph) = record(async |cx| {
        finish(async {
            cx.fork(async { step("A1") }).await;
            step("1");
            finish(async {
                cx.fork(async { step("A3") }).await;
                step("2");
                cx.fork(async { step("A4") }).await;
                step("3");
            })
            .await;
            step("4");
            step("S5");
        })
        .await;
        step("5");
    });
    let points =
        |policy| graph.switch_points(policy).iter().map(|step| step.name.unwrap()).collect::<String>();
    assert_eq!([WorkFirst, Adaptive, HelpFirst, WorkSharing].map(points), ["12345", "12345", "45", "45"]);
}

#[test]
fn threads_needed_takes_1_to_6_cooperative_threads_and_3_to_6_blocking_ones() {
    each_runtime(|rt| {
        let threads = graph_on(rt, |cx| threads_needed::threads_needed(cx, &|_| work(1))).threads();
        assert_eq!((threads.cooperative.fewest, threads.cooperative.most), (1..=1, 6..=6));
        assert_eq!((threads.blocking.fewest, threads.blocking.most), (3..=3, 6..=6));
    });
}

#[test]
fn tasks_that_wait_for_each_other_all_need_threads() {
    let ((), graph) = record(async |cx| {
        let ((to_b, at_b), (to_a, at_a)) = (promise(), promise());
        cx.spawn(async move { (to_b.put(()), at_a.get().await).0 });
        cx.spawn(async move { (to_a.put(()), at_b.get().await).0 });
    });
    assert_eq!(graph.threads().blocking.fewest, 2..=2);
}

#[test]
fn a_large_graph_gets_bounds_that_hold_the_truth() {
    let (_, graph) = record(async |cx| {
        for _ in 0..2 {
            finish(async { (0..1000).for_each(|_| cx.spawn(async {})) }).await;
        }
    });
    let threads = graph.threads();
    assert!(threads.cooperative.most.contains(&1001) && threads.blocking.most.contains(&1001), "{threads:?}");
    assert!(*threads.blocking.most.start() >= 1000, "{threads:?}");
    assert_eq!(threads.blocking.fewest, 2..=2);
}

fn flat(tasks: usize, cost: u64) -> Graph {
    record(async |cx| (0..tasks).for_each(|_| cx.spawn(async move { work(cost) }))).1
}

#[test]
fn steals_cost_work_first_more_than_help_first_in_a_flat_loop() {
    let time = |policy| flat(8, 100).schedule(Simulation::new(policy).steal_cost(10), 8).time();
    // Thieves take children side by side, but the one continuation only in turn.
    assert_eq!((time(HelpFirst), time(WorkFirst)), (110, 170));
    assert_eq!(flat(8, 100).schedule(Simulation::new(HelpFirst).spawn_cost(3), 1).time(), 824);
}

#[test]
fn adaptive_lets_a_long_loop_wait_for_its_children() {
    let graph = record(async |cx| (0..1000).for_each(|_| (cx.spawn(async { work(1000) }), work(1)).1)).1;
    let steps: Vec<_> = graph.steps().collect();
    let first_child_of_parent = |policy| {
        let schedule = graph.schedule(policy, 2);
        schedule
            .slots()
            .iter()
            .find(|slot| slot.processor == 0 && steps[slot.step].cost == 1000)
            .unwrap()
            .start
    };
    // The one theft, of the first child, excuses the first streak of 256 forks but not the second.
    assert_eq!([WorkFirst, Adaptive, HelpFirst].map(first_child_of_parent), [0, 513, 1000]);
}

#[serrano::task]
async fn uneven(n: u64) {
    work(n * n % 7 + 1);
    if n > 1 {
        serrano::join(uneven(n - 1), uneven(n - 2)).await;
    }
}

#[test]
fn a_seed_fixes_the_schedule_whichever_run_was_recorded() {
    let table = |graph: &Graph, seed| graph.schedule(Simulation::new(WorkFirst).seed(seed), 5).to_string();
    let ((), first) = record(|_| uneven(9));
    each_runtime(|rt| assert_eq!(table(&graph_on(rt, |_| uneven(9)), 7), table(&first, 7)));
    assert!((0..7).any(|seed| table(&first, seed) != table(&first, 7)));
}

#[test]
fn the_curve_goes_to_1024_processors_and_levels_off_at_the_parallelism() {
    let expected: Vec<_> = (0..=10).map(|power| (1 << power, f64::from(1 << power.min(8)))).collect();
    Policy::ALL.iter().for_each(|&policy| assert_eq!(flat(256, 3).speedups(policy), expected));
    assert_eq!(flat(256, 3).schedule(Adaptive, usize::MAX).time(), 3);
    assert_eq!(flat(0, 0).speedups(Adaptive)[10], (1024, 1.0));
}

#[test]
fn no_processors_is_refused() {
    assert!(panic_message(|| flat(1, 1).schedule(Adaptive, 0).time()).contains("0 processors"));
    assert!(panic_message(|| flat(1, 1).metrics().bounds(0)).contains("0 processors"));
}
