//! Stalls of every kind, and the healthy programs that have none.

use crate::common::*;
use crate::hangs::says;
use futures::StreamExt;
use futures::executor::block_on;
use futures::stream::FuturesUnordered;
use serrano::analysis::{Activity, Stall};
use serrano::prelude::*;
use serrano::{
    Actor, Control, ErrorKind, Isolated, Runtime, Shared, Submission, UnblockPool, analysis, finish, future,
    join, named, par, promise, spawn, start, sync, unblock, yield_now,
};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

const HERE: (&str, &str) = (file!(), include_str!("stalls.rs"));

const PATIENCE: Duration = Duration::from_millis(400);

/// A runtime with a stream of its stalls. It also has an idle listener, so that it is never quiet.
fn patient() -> (Runtime, Receiver<Stall>, Submission<()>) {
    let (found, stalls) = channel();
    let builder = Runtime::builder().workers(2).stall_after(PATIENCE);
    let rt = builder.on_stall(move |stall| _ = found.send(stall.clone())).build().unwrap();
    let listener = rt.submit(Gate::new().wait());
    (rt, stalls, listener)
}

/// Calls `program` on a thread named "caller", waits for the `expected` report, and then opens the program's gate.
fn assert_stall(expected: &[&str], program: impl FnOnce(&Runtime, Gate) + Send) {
    let ((rt, stalls, _listener), release) = (patient(), Gate::new());
    watched("a stall", || {
        std::thread::scope(|scope| {
            let _release = OnDrop::new(|| release.open());
            let caller = std::thread::Builder::new().name("caller".into());
            caller.spawn_scoped(scope, || program(&rt, release.clone())).unwrap();
            let mut reports = stalls.iter().map(|stall| stall.to_string()).inspect(|it| eprintln!("{it}"));
            reports.find(|report| says(report, HERE, expected));
        })
    });
}

/// A promise that is put once `gate` opens, by a thread that no runtime knows.
fn put_at(gate: Gate) -> Shared<()> {
    let (promise, value) = promise();
    std::thread::spawn(move || (gate.block(), promise.put(())));
    value
}

#[test]
fn a_blocking_call_that_runs_is_told_from_one_that_has_no_thread() {
    let expected = [
        r#"the task "first" * has waited * s for a blocking call (at {first call})"#,
        r#"the task "second" * has waited * s for a thread for a blocking call (at {second call})"#,
    ];
    assert_stall(&expected, |rt, gate| {
        let (pool, began) = (UnblockPool::new(1), Gate::new());
        let first = began.clone();
        let first = pool.unblock(move || _ = (first.open(), gate.block())); // first call
        let second = pool.unblock(|| {}); // second call
        rt.run(async |cx| {
            named("first", || cx.spawn(first));
            began.wait().await;
            named("second", || cx.spawn(second));
        });
    });
}

#[test]
fn a_section_that_blocks_is_named_by_those_behind_it() {
    let expected = [
        r#"worker * has been inside the task "insider" *"#,
        r#"the root task * has waited * s for the isolated object made at {object}, held by the task "insider" *"#,
    ];
    assert_stall(&expected, |rt, gate| {
        let (object, inside) = (Isolated::<u8>::default(), Gate::new()); // object
        rt.run(async |cx| {
            named("insider", || cx.spawn(object.with(|_| _ = (inside.open(), gate.block()))));
            inside.wait().await;
            object.read(|_| {}).await;
        });
    });
}

#[test]
fn a_closure_of_a_sync_scope_is_found_and_its_waiting_owner_is_not() {
    assert_stall(
        &[r#"worker * has been inside the task "closure" started at {closure} for * s"#],
        |rt, gate| {
            rt.install(|| sync::scope(|scope| named("closure", || scope.spawn(|_| gate.block())))); // closure
        },
    );
}

#[test]
fn an_iteration_of_a_sync_loop_is_found() {
    assert_stall(&["worker * has been inside the * started at {sync loop}"], |rt, gate| {
        let body = |index| _ = (index == 40).then(|| gate.block());
        rt.install(|| sync::forall(0..64, body)); // sync loop
    });
}

#[test]
fn a_comparison_that_blocks_is_known_by_the_line_of_its_sort() {
    assert_stall(&["worker * has been inside the branch started at {sort}"], |rt, gate| {
        let (mut numbers, is_first) = ((0..100_000).rev().collect::<Vec<u32>>(), AtomicBool::new(true));
        numbers.swap(5, 500);
        let key = |&number: &u32| {
            (number == 77 && is_first.swap(false, Relaxed)).then(|| gate.block()).map_or(number, |()| number)
        };
        rt.install(|| {
            sync::sort_by_key(&mut numbers, key); // sort
        });
    });
}

#[test]
fn calls_from_another_executor_have_their_own_lines() {
    let expected = [
        "* has been inside the * started at {joined} for *",
        "* has been inside the * started at {joined} for *",
        "the call started at {finished} has waited * s for a promise *",
        "thread * has been inside the call started at {scoped} for *",
    ];
    in_own_process(&[], || {
        let ((found, stalls), gate) = (channel(), Gate::new());
        let builder = Runtime::builder().workers(2).stall_after(PATIENCE);
        builder.on_stall(move |stall| _ = found.send(stall.to_string())).build_global().unwrap();
        let (other, third, (_unput, value)) = (gate.clone(), gate.clone(), promise::<()>());
        std::thread::spawn(move || block_on(finish(async { *value.get().await }))); // finished
        std::thread::spawn(move || sync::scope(|_| third.block())); // scoped
        let both = par::join(async move { gate.block() }, async move { other.block() }); // joined
        std::thread::spawn(|| block_on(both));
        stalls.iter().inspect(|report| eprintln!("{report}")).find(|report| says(report, HERE, &expected));
    });
}

/// Through a pointer, a call has a line of ours, as one that rayon makes has a line of rayon's.
#[test]
fn closures_of_rayon_are_known_by_their_function() {
    use serrano::rayon_support::{self, Pool};
    fn library_join<A: FnOnce(bool) + Send, B: FnOnce(bool) + Send>(a: A, b: B) {
        (rayon_support::join as fn(A, B) -> ((), ()))(a, b);
    }
    fn load(gate: &Gate) {
        library_join(|_| gate.block(), |_| {});
    }
    let expected = [
        "worker * has been inside the branch *in analysis::stalls::closures_of_rayon*::load for *",
        "worker * has been inside the root task started at {detached} for *",
    ];
    in_own_process(&[], || {
        let ((found, stalls), gate) = (channel(), Gate::new());
        let builder = Runtime::builder().workers(2).stall_after(PATIENCE);
        builder.on_stall(move |stall| _ = found.send(stall.to_string())).build_global().unwrap();
        let other = gate.clone();
        Pool::current().spawn(None, move || other.block()); // detached
        std::thread::spawn(move || load(&gate));
        stalls.iter().inspect(|report| eprintln!("{report}")).find(|report| says(report, HERE, &expected));
    });
}

#[test]
fn an_item_of_a_parallel_iterator_is_found() {
    assert_stall(&["worker * has been inside the *{chain}"], |rt, gate| {
        let body = |index| _ = (index == 40).then(|| gate.block());
        let chain = async { (0..64).par().for_each(body).await }; // chain
        rt.run(|_| chain);
    });
}

#[test]
fn a_wait_in_a_branch_that_is_not_polled_again_is_remembered() {
    let expected = ["the root task * has waited * s for a promise * (at {stuck})"];
    async fn stuck(value: &Shared<()>) {
        value.get().await; // stuck
    }
    async fn restless() {
        for _ in 0..10 {
            unblock(|| {}).await;
        }
    }
    assert_stall(&expected, |rt, gate| {
        let value = put_at(gate);
        rt.run(async |_| par::join(restless(), stuck(&value)).await);
    });
    assert_stall(&expected, |rt, gate| {
        let value = put_at(gate);
        let parts =
            [futures::future::Either::Left(stuck(&value)), futures::future::Either::Right(restless())];
        rt.run(|_| FuturesUnordered::from_iter(parts).count());
    });
}

#[test]
fn handles_that_wait_for_each_other_are_found_where_a_foreign_future_could_end_that() {
    let expected = [
        r#"the task "first" * has waited * s for the task "second" *"#,
        r#"the task "second" * has waited * s for the task "first" *"#,
    ];
    async fn unless(gate: Gate, other: Shared<()>) {
        futures::future::select(std::pin::pin!(async { *other.get().await }), gate.wait()).await;
    }
    assert_stall(&expected, |rt, gate| {
        rt.run(async |_| {
            let ((pass, passed), own) = (promise::<Shared<()>>(), gate.clone());
            let first = async move { unless(own, passed.get().await.clone()).await };
            let first = named("first", || future(first)).shared();
            pass.put(named("second", || future(unless(gate, first))).shared());
        })
    });
}

struct Idler;

impl Actor for Idler {
    type Message = ();

    async fn handle(&mut self, (): (), _: &mut Control<()>) {}
}

/// Starts an actor whose address another thread keeps until `gate` opens.
fn start_kept(gate: Gate) {
    let address = named("idler", || start(Idler));
    std::thread::spawn(move || (gate.block(), drop(address)));
}

#[test]
fn a_finish_or_a_job_that_waits_only_for_idle_actors_is_found() {
    let idler = r#"the task "idler" * has waited * s for a message"#;
    assert_stall(&[idler, "the root task * has waited * s for the tasks of its finish"], |rt, gate| {
        rt.run(|_| finish(async { start_kept(gate) }))
    });
    assert_stall(&[idler], |rt, gate| rt.run(async |_| start_kept(gate)));
}

/// Waits until a stall that begins now has been reported, and checks that nothing else is in any report.
fn assert_only_a_new_stall(rt: &Runtime, stalls: &Receiver<Stall>) {
    let (_unput, value) = promise::<()>();
    let _witness = named("witness", || rt.submit(async move { *value.get().await }));
    for stall in stalls {
        // A busy machine can keep any thread inside a task.
        let mut waiting =
            stall.tasks().iter().filter(|task| matches!(task.activity, Activity::Waiting { .. }));
        if let Some(first) = waiting.next() {
            assert!(first.label.as_deref() == Some("witness") && waiting.next().is_none(), "{stall}");
            return assert!(first.duration >= PATIENCE / 2, "{stall}");
        }
    }
}

#[test]
fn an_idle_service_is_neither_stalled_nor_deadlocked() {
    let ((found, stalls), (accused, deadlocks), end) = (channel(), channel(), Gate::new());
    let builder = Runtime::builder().stall_after(2 * PATIENCE).on_stall(move |it| _ = found.send(it.clone()));
    let rt = builder.on_deadlock(move |it| _ = accused.send(it.to_string())).build().unwrap();
    let (first, second) = (end.clone(), end.clone());
    watched("the looks", || {
        // With only actors, the pool is quiet.
        let _actors = rt.submit(async { start_kept(first) });
        let has_rested = |task: &analysis::LiveTask| task.duration >= 2 * PATIENCE;
        eventually(|| rt.handle().snapshot().unwrap().tasks().iter().any(has_rested));
        let _listener = rt.submit(finish(async {
            start_kept(second.clone());
            spawn(async move { join(second.wait(), second.wait()).await.0 });
        }));
        assert_only_a_new_stall(&rt, &stalls);
    });
    assert_eq!(deadlocks.try_recv().ok(), None);
    end.open();
}

#[test]
fn waits_that_ended_or_were_given_up_are_forgotten() {
    let ((rt, stalls, _listener), resting) = (patient(), Gate::new());
    let rests = resting.clone();
    let _job = rt.submit(async move {
        // They are all kept, so that no later wait has the address of an earlier one.
        let (promises, values): (Vec<_>, Vec<_>) = (0..200).map(|_| promise::<()>()).unzip();
        for (promise, value) in promises.into_iter().zip(&values) {
            par::join(async { *value.get().await }, async { (yield_now().await, promise.put(())).1 }).await;
        }
        let (_unput, never) = promise::<()>();
        let mut parts = FuturesUnordered::from_iter([never.get()]);
        assert!(futures::poll!(parts.next()).is_pending());
        yield_now().await;
        drop(parts);
        rests.open();
        Gate::new().wait().await;
    });
    watched("the looks", || (resting.block(), assert_only_a_new_stall(&rt, &stalls)));
}

#[test]
fn a_loop_that_goes_on_holds_no_thread_for_long() {
    let rt = Runtime::builder().workers(1).diagnostics(true).stall_after(Duration::MAX).build().unwrap();
    let handle = rt.handle();
    let running = || {
        let dump = handle.snapshot().unwrap();
        dump.tasks().iter().find(|task| matches!(task.activity, Activity::Running { .. })).unwrap().duration
    };
    watched("the looks", || {
        rt.install(|| {
            sync::forall(0..2, |index| match index {
                0 => eventually(|| running() >= PATIENCE),
                _ => assert!(running() < PATIENCE),
            })
        });
    });
}

#[test]
fn a_wait_causes_one_report_and_the_next_at_its_line_must_last_longer() {
    let ((rt, stalls, _listener), (promise, value)) = (patient(), promise::<()>());
    let reader = |name| {
        let value = value.clone();
        named(name, || rt.submit(async move { *value.get().await }))
    };
    let next_waits = || {
        let waits = |stall: Stall| -> Vec<Duration> {
            let waiting =
                stall.tasks().iter().filter(|task| matches!(task.activity, Activity::Waiting { .. }));
            waiting.map(|task| task.duration).collect()
        };
        stalls
            .iter()
            .map(waits)
            .find(|waits| waits.iter().all(|&it| it >= PATIENCE) && !waits.is_empty())
            .unwrap()
    };
    watched("the reports", || {
        let first = reader("first");
        let [alone] = next_waits()[..] else { panic!("one task waits") };
        let second = reader("second");
        let [older, newer] = next_waits()[..] else { panic!("the first wait was reported again") };
        assert!(newer >= 2 * alone && older > newer, "{alone:?}, {older:?}, {newer:?}");
        promise.put(());
        (block_on(first).unwrap(), block_on(second).unwrap())
    });
}

#[test]
fn a_patience_that_is_no_time_is_refused() {
    let refusal = Runtime::builder().diagnostics(true).stall_after(Duration::ZERO).build().unwrap_err();
    assert!(refusal.kind() == ErrorKind::Config && refusal.to_string().contains("`stall_after` is 0"));
    for text in ["0", "-1", "2s", "NaN", "1e99", "never", "0.5"] {
        in_own_process(&[("SERRANO_DIAGNOSTICS", "1"), ("SERRANO_STALL_AFTER", text)], || {
            let refusal = Runtime::builder().build().err().map(|error| error.to_string());
            assert_eq!(
                refusal.is_some_and(|it| it.contains("number of seconds")),
                !["never", "0.5"].contains(&text)
            );
        });
    }
}
