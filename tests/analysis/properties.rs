//! The analyses against brute force, on seeded random programs.

use crate::common::*;
use crate::graph_on;
use crate::random::{Block, CELLS, Generator, Model, World, interpret};
use serrano::analysis::{Graph, Recorder, Simulation};
use serrano::{Policy, Runtime};
use std::collections::{BTreeSet, HashMap};

/// Gives `test` a program and its number of promises for each seed, on runtimes of every kind in turn.
fn each_program(
    count: usize,
    depth: usize,
    takes_turns: bool,
    mut test: impl FnMut(&Runtime, &Block, usize),
) {
    let runtimes: Vec<Runtime> =
        Setup::all(&[1, 3], serrano::Waiting::Cooperative).map(|it| it.builder().build().unwrap()).collect();
    each_seed(sized(count, 2), |rng| {
        let mut generator = Generator { rng, promises: 0, takes_turns };
        let program = generator.block(depth);
        let runtime = &runtimes[generator.rng.usize(..runtimes.len())];
        // One watchdog for each program: on a crowded machine, all of them together may take any time.
        watched("a random program", || test(runtime, &program, generator.promises));
    });
}

fn graph_of(rt: &Runtime, program: &Block, promises: usize) -> Graph {
    let world = World::new(promises);
    graph_on(rt, |cx| interpret(cx, &world, program))
}

#[test]
fn the_detector_finds_exactly_the_locations_that_brute_force_does() {
    let (mut racy, mut clean) = (0, 0);
    each_program(3000, 4, true, |rt, program, promises| {
        let found: Vec<usize> =
            graph_of(rt, program, promises).races().iter().map(|race| race.index.unwrap()).collect();
        assert_eq!(found, Vec::from_iter(Model::of(program).racy), "{program:#?}");
        (racy, clean) = (racy + found.len(), clean + CELLS - found.len());
    });
    println!("{racy} locations with races, {clean} without");
}

#[test]
fn work_and_span_are_those_of_the_program() {
    each_program(500, 4, false, |rt, program, promises| {
        let (model, world) = (Model::of(program), World::new(promises));
        let ((), measured) = Recorder::new().runtime(rt).measure(|cx| interpret(cx, &world, program));
        assert_eq!((measured.work(), measured.span()), (model.work, model.span), "{program:#?}");
        assert_eq!(graph_of(rt, program, promises).metrics(), measured);
    });
}

fn assert_valid_and_greedy(graph: &Graph, rules: Simulation, processors: usize) {
    let (schedule, steps) = (graph.schedule(rules, processors), graph.steps().collect::<Vec<_>>());
    let slots: HashMap<usize, _> = schedule.slots().iter().map(|slot| (slot.step, slot)).collect();
    assert_eq!(slots.len(), steps.iter().filter(|step| step.task.is_some()).count());
    let mut busy = vec![BTreeSet::new(); schedule.time() as usize];
    for slot in schedule.slots() {
        assert!(slot.end - slot.start == steps[slot.step].cost && slot.processor < processors);
        assert!(
            (slot.start..slot.end).all(|time| busy[time as usize].insert(slot.processor)),
            "two steps at once"
        );
    }
    let mut ready = vec![0; steps.len()];
    for edge in graph.edges() {
        ready[edge.to] = ready[edge.to].max(slots.get(&edge.from).map_or(ready[edge.from], |slot| slot.end));
    }
    for slot in schedule.slots() {
        assert!(slot.start >= ready[slot.step], "a step began too early");
        assert!(
            (ready[slot.step]..slot.start).all(|time| busy[time as usize].len() == processors),
            "not greedy"
        );
    }
    assert!(graph.metrics().bounds(processors).contains(&(schedule.time() as f64)));
}

#[test]
fn every_schedule_is_valid_greedy_and_within_the_bounds() {
    each_program(200, 4, true, |rt, program, promises| {
        let graph = graph_of(rt, program, promises);
        for (&policy, processors) in
            Policy::ALL.iter().flat_map(|policy| [1, 2, 3, 64].map(|it| (policy, it)))
        {
            assert_valid_and_greedy(&graph, Simulation::new(policy).seed(promises as u64), processors);
        }
    });
}

/// Goes through every set of steps that can have ended. Gives the most cooperative threads, and the fewest and
/// the most blocking ones.
fn threads_by_brute_force(graph: &Graph) -> [usize; 3] {
    let steps: Vec<_> = graph.steps().collect();
    let (mut before, mut tasks) = (vec![0_u64; steps.len()], vec![0_u64; graph.tasks().len()]);
    graph.edges().for_each(|edge| before[edge.to] |= 1 << edge.from);
    steps.iter().for_each(|step| step.task.into_iter().for_each(|task| tasks[task] |= 1 << step.id));
    let live =
        |begun: u64, ended: u64| tasks.iter().filter(|&&own| own & begun != 0 && own & !ended != 0).count();
    let (mut cooperative, mut blocking, mut peaks) = (0, 0, HashMap::from([(0_u64, 0)]));
    for _ in &steps {
        let mut next = HashMap::new();
        for (ended, peak) in peaks {
            let ready =
                steps.iter().filter(|step| ended >> step.id & 1 == 0 && before[step.id] & !ended == 0);
            cooperative = cooperative.max(ready.clone().filter(|step| step.task.is_some()).count());
            blocking = blocking.max(live(ready.clone().fold(ended, |all, step| all | 1 << step.id), ended));
            for after in ready.map(|step| ended | 1 << step.id) {
                let best = next.entry(after).or_insert(usize::MAX);
                *best = live(after, ended).max(peak).min(*best);
            }
        }
        peaks = next;
    }
    [cooperative, peaks.into_values().sum(), blocking]
}

#[test]
fn thread_counts_of_small_graphs_are_exact() {
    each_program(400, 2, true, |rt, program, promises| {
        let graph = graph_of(rt, program, promises);
        if graph.steps().len() <= 36 {
            let threads = graph.threads();
            let found = [threads.cooperative.most, threads.blocking.fewest, threads.blocking.most];
            assert_eq!(found, threads_by_brute_force(&graph).map(|count| count..=count), "{program:#?}");
        }
    });
}

#[test]
fn any_graph_can_be_drawn_and_diagnostics_accuse_no_program_that_ends() {
    let (reports, found) = std::sync::mpsc::channel();
    let rt = Runtime::builder()
        .workers(2)
        .on_deadlock(move |it| _ = reports.send(it.to_string()))
        .build()
        .unwrap();
    each_program(100, 7, true, |_, program, promises| {
        let graph = graph_of(&rt, program, promises);
        assert!(graph.to_html().ends_with("</html>\n") && graph.to_dot().ends_with("}\n"));
    });
    let mut dump = Vec::new();
    rt.handle().dump_to(&mut dump).unwrap();
    assert_eq!((String::from_utf8(dump).unwrap().as_str(), found.try_recv().ok()), ("live tasks: 0\n", None));
}
