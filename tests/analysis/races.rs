//! Race verdicts, which must be the same on every runtime. The first shapes are from LLNL's DataRaceBench.

use crate::common::*;
use crate::graph_on;
use serrano::analysis::{Tracked, TrackedSlice, label, record};
use serrano::{Actor, Address, Control, Cx, Isolated, Mode, Phaser, finish, isolated_global, sync};
use std::collections::BTreeSet;

/// Checks which elements of a fresh slice, bound to `$cells`, have races.
macro_rules! assert_races {
    ($expected:expr, $cells:ident, $root:expr) => {
        each_runtime(|rt| {
            let $cells = &TrackedSlice::new([0_u32; 64]);
            let graph = graph_on(rt, $root);
            let found: Vec<usize> = graph.races().iter().map(|race| race.index.unwrap()).collect();
            assert_eq!(found, Vec::<usize>::from_iter($expected), "{:#?}", graph.races());
        })
    };
}

#[test]
fn siblings_that_write_one_cell_race_and_the_report_has_both_lines() {
    each_runtime(|rt| {
        let (line, cell) = (line!(), &Tracked::new(String::new()));
        let graph = graph_on(rt, async |cx| {
            cx.spawn(async { (label("early"), cell.set("a".into())).1 });
            cx.spawn(async { cell.update(|text| text.push('b')) });
        });
        let [race] = graph.races()[..] else { panic!("{:?}", graph.races()) };
        let lines = [race.made_at, race.first.line, race.second.line].map(|site| site.line() - line);
        assert_eq!((lines, race.index, race.first.task.label), ([0, 2, 3], None, Some("early")));
        let text = race.to_string();
        assert!(
            [race.first.line, race.second.line].iter().all(|line| text.contains(&format!("write at {line}")))
        );
    });
}

#[test]
fn siblings_do_not_race_if_the_second_awaits_the_first() {
    assert_races!([], cells, async |cx| {
        let first = cx.future(async { cells.set(0, 1) });
        cx.spawn(async { (first.await, cells.set(0, 2)).1 });
    });
}

#[test]
fn parallel_reads_do_not_race_but_any_of_them_races_with_a_write() {
    assert_races!([1], cells, async |cx| {
        let readers: Vec<_> = (0..5).map(|_| cx.future(async { cells.get(0) + cells.get(1) })).collect();
        for reader in readers.into_iter().enumerate().filter(|(number, _)| *number != 2) {
            reader.1.await;
        }
        cells.set(1, 1);
    });
}

/// The results form a heap: the children of `at` are at `2 * at` and `2 * at + 1`.
#[serrano::task]
async fn fib<'env>(cx: Cx<'env>, n: u32, cells: &'env TrackedSlice<u32>, at: usize, reads_early: bool) {
    if n < 2 {
        return cells.set(at, n);
    }
    let sum = move || cells.get(2 * at) + cells.get(2 * at + 1);
    let early = finish(async move {
        cx.spawn(fib(cx, n - 1, cells, 2 * at, reads_early));
        cx.spawn(fib(cx, n - 2, cells, 2 * at + 1, reads_early));
        reads_early.then(sum)
    });
    cells.set(at, early.await.unwrap_or_else(sum));
}

#[test]
fn fibonacci_races_on_each_cell_only_if_it_reads_before_the_finish_ends() {
    assert_races!([], cells, |cx| fib(cx, 4, cells, 1, false));
    assert_races!(2..=9, cells, |cx| fib(cx, 4, cells, 1, true));
}

#[test]
fn isolation_is_a_lock_set_and_not_an_order() {
    let (a, b) = (&Isolated::new(()), &Isolated::new(()));
    let add = |cells: &TrackedSlice<u32>, at| cells.update(at, |n| *n += 1);
    assert_races!([1, 2, 3], cells, async |cx| {
        for own in [a, b] {
            cx.spawn(async move {
                add(cells, 1);
                a.with(|()| add(cells, 0)).await;
                own.with(|()| add(cells, 2)).await;
                a.read(|()| add(cells, 3)).await;
                own.with(|()| cells.get(4)).await;
            });
        }
        cx.spawn(isolated_global(move |_| add(cells, 4)));
    });
}

#[test]
fn a_loop_that_needs_no_task_may_run_in_a_section_and_holds_its_lock() {
    let (lock, cells) = (&Isolated::new(()), &TrackedSlice::new([0]));
    each_cooperative_runtime(|rt| {
        let section = || lock.with(|()| sync::forall(0..1, |at| cells.set(at, 1)));
        assert_eq!(graph_on(rt, async |cx| (0..2).for_each(|_| cx.spawn(section()))).races(), []);
    });
}

#[test]
fn iterations_race_however_they_were_chunked() {
    assert_races!(1..63, cells, |cx| cx.forall(0..63, |i| cells.set(i, cells.get(i + 1))));
    assert_races!([], cells, |cx| cx.forall(0..64, |i| cells.update(i, |n| *n += 1)));
    assert_races!([0], cells, |cx| cx.map_reduce(0..2, |_| cells.set(0, 1), |(), ()| ()));
    assert_races!([0], cells, |cx| cx.forall(serrano::space::grain(0..2, 2), |_| async { cells.set(0, 1) }));
    assert_races!([1], cells, async |cx| {
        cx.forall(0..1, |_| cells.set(0, 1)).await;
        cx.forasync(0..1, |_| cells.set(1, 1));
        cells.get(0) + cells.get(1)
    });
}

#[test]
fn a_synchronous_loop_races_with_itself_but_not_with_what_follows() {
    assert_races!([63], cells, async |_| {
        sync::forall(0..40, |i| [i, 63].into_iter().for_each(|at| cells.set(at, 1)));
        cells.to_vec()
    });
}

#[test]
fn join_branches_and_seq_bodies_race_though_they_run_in_turn() {
    assert_races!([0, 1, 2, 3, 4], cells, async |cx| {
        let write = |at| async move { cells.set(at, 1) };
        cx.join(write(0), write(0)).await;
        cx.join_seq(true, write(1), write(1)).await;
        sync::join(|| cells.set(2, 1), || cells.set(2, 2));
        cx.fork_seq(true, write(3)).await;
        let unread = cx.future_seq(true, write(4)).await;
        cx.future_seq(true, write(5)).await.await;
        (3..6).for_each(|at| cells.set(at, 2));
        unread.await;
    });
}

#[test]
fn strides_up_and_down_touch_only_their_own_elements() {
    assert_races!([0, 15, 30, 45, 60], cells, async |cx| {
        cx.spawn(async { (0..64).step_by(3).for_each(|at| cells.set(at, 1)) });
        cx.spawn(async { (0..=60).rev().step_by(5).for_each(|at| _ = cells.get(at)) });
    });
}

#[test]
fn a_bounded_phaser_protects_a_ring_buffer_of_its_size_and_no_smaller() {
    let pipeline = async |cx: Cx<'_>, cells: &'static TrackedSlice<u32>, slots: usize| {
        let phaser = Phaser::bounded(2);
        let (mut producer, mut consumer) =
            (phaser.register(Mode::SignalOnly), phaser.register(Mode::WaitOnly));
        cx.spawn(async move {
            for item in 0..12 {
                cells.set(item % slots, 1);
                producer.next().await;
            }
        });
        cx.spawn(async move {
            for item in 0..12 {
                consumer.wait().await;
                cells.get(item % slots);
            }
        });
    };
    // The producer writes before it asks for room, and the consumer reads after it has made room.
    for (slots, races) in [(4, 0), (3, 3)] {
        each_policy(2, |rt| {
            let cells = &*Box::leak(Box::new(TrackedSlice::new([0; 4])));
            assert_eq!(graph_on(rt, |cx| pipeline(cx, cells, slots)).races().len(), races);
        });
    }
}

type Task<'a> = std::pin::Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

/// Runs whatever it is sent.
struct Runner<'a>(std::marker::PhantomData<&'a ()>);

impl<'a> Actor for Runner<'a> {
    type Message = Task<'a>;

    async fn handle(&mut self, task: Task<'a>, _: &mut Control<Task<'a>>) {
        task.await;
    }
}

fn runner<'a>(cx: Cx<'a>) -> Address<Task<'a>> {
    cx.start(Runner(std::marker::PhantomData))
}

fn write(cells: &TrackedSlice<u32>, at: usize) -> Task<'_> {
    Box::pin(async move { cells.set(at, 1) })
}

#[test]
fn an_actor_is_a_lock_and_not_an_order() {
    assert_races!([1, 2], cells, async |cx| {
        let (actor, other) = (runner(cx), runner(cx));
        let (first, second) = (actor.clone(), actor.clone());
        cx.spawn(async move {
            cells.set(1, 1);
            first.send(write(cells, 0)).await;
        });
        cx.spawn(
            async move { second.send(Box::pin(async { (0..3).for_each(|at| cells.set(at, 2)) })).await },
        );
        other.send(write(cells, 2)).await;
    });
}

#[test]
fn a_reply_comes_after_every_message_that_was_sent_before_the_request() {
    assert_races!([40], cells, async |cx| {
        let actor = runner(cx);
        let sender = |at| {
            let actor = actor.clone();
            async move { actor.send(write(cells, at)).await }
        };
        cx.spawn(sender(40));
        finish(async { (0..39).for_each(|at| cx.spawn(sender(at))) }).await;
        sender(39).await;
        actor.ask(|reply| Box::pin(async { reply.send(()) })).await.unwrap();
        cells.to_vec()
    });
}

#[test]
fn tasks_within_a_handler_share_its_lock_but_race_with_each_other() {
    assert_races!([1, 2], cells, async |cx| {
        let actor = runner(cx);
        for is_buggy in [false, true] {
            let actor = actor.clone();
            let handler = async move {
                cx.join(write(cells, 0), write(cells, 3)).await;
                cx.forall(0..1 + usize::from(is_buggy), |_| cells.set(1, 1)).await;
                cx.spawn(write(cells, 2));
            };
            cx.spawn(async move { actor.send(Box::pin(handler)).await });
        }
    });
}

#[test]
fn tracked_values_work_unrecorded_and_refuse_a_bad_index() {
    let (cell, cells) = (Tracked::new(vec![1]), TrackedSlice::new([(1_u8, 2.0_f64); 2]));
    assert_eq!(cell.update(|list| (list.push(2), cell.get().len()).1), 1);
    cells.update(1, |pair| pair.0 = 9);
    assert_eq!((cell.get(), cells.to_vec(), cells.len()), (vec![1, 2], vec![(1, 2.0), (9, 2.0)], 2));
    assert!(panic_message(|| record(|_| async { cells.get(2) })).contains("out of bounds"));
}

#[test]
fn many_locked_writers_and_then_many_readers_are_checked_in_linear_time() {
    let (tasks, lock, cell) = (sized(20_000, 5), &Isolated::new(()), &Tracked::new(0));
    let (_, graph) = record(async |cx| {
        cx.forall(0..tasks, |_| lock.with(|()| cell.set(1))).await;
        cx.forall(0..tasks, |_| _ = cell.get()).await;
        cell.set(2);
    });
    assert_eq!(watched("quadratic checks", || graph.races().len()), 0);
}

/// Rows of evenly spaced elements, themselves evenly spaced, either of them upwards or downwards.
fn lattice(rng: &mut fastrand::Rng, length: usize) -> Vec<usize> {
    let mut spacing = || {
        let step = [0, 1, 1, 2, 7, 4096, 30_000, 70_000][rng.usize(..8)] * if rng.bool() { 1 } else { -1 };
        (step, rng.isize(1..20))
    };
    let ((pitch, rows), (stride, columns)) = (spacing(), spacing());
    let start = rng.isize(0..3) * 65_536 + rng.isize(-9..9);
    let elements = (0..rows).flat_map(|row| (0..columns).map(move |at| start + row * pitch + at * stride));
    elements.filter_map(|at| usize::try_from(at).ok()).filter(|&at| at < length).collect()
}

#[test]
fn rows_and_columns_of_a_large_slice_race_exactly_where_they_meet() {
    let (cells, mut met) = (&TrackedSlice::new(vec![0_u8; sized(200_000, 100)]), 0);
    each_seed(sized(150, 2), |mut rng| {
        let [writes, reads] = &[(); 2].map(|()| [(); 3].map(|()| lattice(&mut rng, cells.len())).concat());
        let (_, graph) = record(async |cx| {
            cx.spawn(async { writes.iter().for_each(|&at| cells.set(at, 1)) });
            reads.iter().for_each(|&at| _ = cells.get(at));
        });
        let found: Vec<usize> = graph.races().iter().map(|race| race.index.unwrap()).collect();
        assert_eq!(
            found,
            Vec::from_iter(&BTreeSet::from_iter(writes.clone()) & &BTreeSet::from_iter(reads.clone()))
        );
        met += found.len();
    });
    assert!(met > 100 || cfg!(miri), "only {met} elements were shared");
}

#[test]
fn one_line_that_goes_through_many_slices_in_turn_confuses_none_of_them() {
    let slices = &[(); 300].map(|()| TrackedSlice::new([0; 8]));
    let (_, graph) = record(async |cx| {
        cx.spawn(async { (0..4).for_each(|at| slices.iter().for_each(|slice| slice.set(2 * at, 1))) });
        slices.iter().enumerate().for_each(|(number, slice)| _ = slice.get(number % 8));
    });
    let found: Vec<usize> = graph.races().iter().map(|race| race.index.unwrap()).collect();
    assert_eq!(found, Vec::from_iter((0..300).step_by(2).map(|number| number % 8)));
}
