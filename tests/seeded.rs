//! `serrano::testing`. Its outcomes are compared with a real pool's and the model's in `loom-tests/downstream`.
#![cfg(feature = "testing")]

use serrano::prelude::*;
use serrano::testing::{cancel_anywhere, elapsed, explore, replay, sleep, timeout};
use serrano::{
    Cx, ErrorKind, Isolated, Runtime, RuntimeHandle, checkpoint, finish, future, join, promise, run, spawn,
    sync, unblock, yield_now,
};
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

#[track_caller]
fn panic_of(code: impl FnOnce()) -> String {
    let payload = catch_unwind(AssertUnwindSafe(code)).expect_err("it passed");
    payload
        .downcast::<String>()
        .map_or_else(|text| text.downcast_ref::<&str>().unwrap().to_string(), |text| *text)
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in {text}"));
}

async fn lose_an_update() {
    let count = Arc::new(Isolated::new(0));
    let add_one = |count: Arc<Isolated<u32>>| async move {
        let seen = count.read(|count| *count).await;
        count.with(|count| *count = seen + 1).await;
    };
    join(add_one(count.clone()), add_one(count.clone())).await;
    assert_eq!(count.read(|count| *count).await, 2, "an update was lost");
}

#[test]
fn a_failure_tells_its_story_and_its_seed_repeats_it() {
    let found = panic_of(|| explore(100, lose_an_update));
    let parts =
        ["an update was lost", "task 1 (started at tests/seeded.rs", "runs the section at tests/seeded.rs"];
    assert_has(&found, &parts);
    assert!(!found.contains("warning"), "{found}");
    let seed = found.rsplit_once("SERRANO_SEED=").unwrap().1;
    let replayed = panic_of(|| replay(seed.parse().unwrap(), lose_an_update));
    assert_eq!(replayed.split_once(": ").unwrap().1, found.split_once(": ").unwrap().1);

    if !cfg!(miri) {
        let with_seed = |seed| {
            let mut test = Command::new(std::env::current_exe().unwrap());
            let ran =
                test.args(["--ignored", "--exact", "fails"]).env("SERRANO_SEED", seed).output().unwrap();
            String::from_utf8(ran.stdout).unwrap()
        };
        assert_has(&with_seed(seed), &[&replayed]);
        assert_has(&with_seed("seven"), &["SERRANO_SEED is \"seven\"; set it to a whole number"]);
    }
}

#[serrano::test(explore = 100)]
#[ignore = "fails, for another test to read"]
async fn fails() {
    lose_an_update().await;
}

#[serrano::test(explore = 20)]
async fn the_attribute_gives_a_token_and_takes_a_result(cx: Cx<'_>) -> Result<(), std::num::ParseIntError> {
    assert_eq!(cx.future(async { "42".parse::<u32>() }).await?, 42);
    Ok(())
}

#[serrano::test(explore = 20)]
#[should_panic(expected = "the test returned a failure")]
async fn the_attribute_fails_on_an_error() -> Result<(), &'static str> {
    Err("no route")
}

#[test]
fn a_failing_schedule_is_made_plainer() {
    let found = panic_of(|| {
        explore(1000, || async {
            for _ in 0..100 {
                checkpoint().await;
            }
            lose_an_update().await;
        })
    });
    assert!(found.matches("gives way").count() < 10, "{found}");
}

async fn order_of_five() -> Vec<u32> {
    let order = Arc::new(Isolated::new(Vec::new()));
    let add = |n, order: Arc<Isolated<Vec<u32>>>| spawn(async move { order.with(|it| it.push(n)).await });
    finish(async { (0..5).for_each(|n| add(n, order.clone())) }).await;
    order.read(Vec::clone).await
}

#[test]
fn a_seed_decides_the_order_and_seeds_differ() {
    let orders = || (0..100).map(|seed| replay(seed, order_of_five)).collect::<Vec<_>>();
    let first = orders();
    assert_eq!(first, orders());
    assert!(BTreeSet::from_iter(first).len() > 50);
}

#[test]
fn a_fault_that_needs_one_task_held_up_for_long_is_found() {
    let found = panic_of(|| {
        explore(100, || async {
            let late = future(async {});
            for _ in 0..200 {
                checkpoint().await;
            }
            assert!(late.is_finished(), "it never ran");
        })
    });
    assert_has(&found, &["it never ran"]);
}

#[test]
fn a_deadlock_names_each_waiting_task_and_drops_it() {
    let kept = Arc::new(());
    let held = kept.clone();
    let found = panic_of(|| {
        explore(1, move || {
            let held = held.clone();
            async move {
                let ((put_a, a), (put_b, b)) = (promise::<u32>(), promise::<u32>());
                spawn(async move { (put_b.put(*a.get().await), drop(held)).0 });
                put_a.put(*b.get().await);
            }
        })
    });
    let waits =
        ["the root task waits for a promise at tests/seeded.rs", ") waits for a promise at tests/seeded.rs"];
    assert_has(&found, &["deadlock: every task is waiting", waits[0], waits[1]]);
    assert_eq!(Arc::strong_count(&kept), 1);
}

#[test]
fn an_inversion_of_tokios_locks_is_found() {
    async fn nest(outer: Arc<tokio::sync::Mutex<()>>, inner: Arc<tokio::sync::Mutex<()>>) {
        let _outer = outer.lock().await;
        checkpoint().await;
        drop(inner.lock().await);
    }
    let program = |is_inverted: bool| async move {
        let [a, b] = [(); 2].map(|()| Arc::new(tokio::sync::Mutex::new(())));
        spawn(nest(a.clone(), b.clone()));
        if is_inverted { nest(b, a).await } else { nest(a, b).await }
    };
    explore(100, move || program(false));
    assert_has(
        &panic_of(|| explore(100, move || program(true))),
        &["waits for something outside this crate"],
    );
}

#[serrano::test(explore = 100)]
async fn another_crates_channel_works() {
    let (sender, receiver) = async_channel::bounded(1);
    for (sender, n) in [(sender.clone(), 1), (sender, 2)] {
        spawn(async move { sender.send(n).await.unwrap() });
    }
    assert_eq!(receiver.recv().await.unwrap() + receiver.recv().await.unwrap(), 3);
    assert!(receiver.recv().await.is_err());
}

#[serrano::test(explore = 20)]
async fn the_clock_jumps_from_timer_to_timer() {
    assert_eq!(timeout(2 * SECOND, sleep(SECOND)).await, Ok(()));
    assert!(timeout(SECOND, sleep(Duration::MAX)).await.is_err());
    join(sleep(SECOND), sleep(3 * SECOND)).await;
    assert_eq!(elapsed(), 5 * SECOND);
}

#[serrano::test(explore = 8)]
async fn spin_loops_let_other_tasks_and_the_clock_get_on() {
    let flags = Arc::new([AtomicBool::new(false), AtomicBool::new(false)]);
    let setter = flags.clone();
    spawn(async move {
        setter[0].store(true, Relaxed);
        sleep(SECOND).await;
        setter[1].store(true, Relaxed);
    });
    while !flags[0].load(Relaxed) {
        checkpoint().await;
    }
    while !flags[1].load(Relaxed) {
        yield_now().await;
    }
}

#[test]
fn a_marked_future_is_cancelled_at_each_await_and_at_none() {
    let reached = Arc::new(Mutex::new(BTreeSet::new()));
    let seen = reached.clone();
    explore(300, move || {
        let seen = seen.clone();
        async move {
            let (mut steps, object) = (0, Isolated::new(()));
            let ended = cancel_anywhere(async {
                object.with(|()| ()).await;
                steps += 1;
                yield_now().await;
                steps += 1;
                future(async {}).await;
                steps += 1;
                sleep(SECOND).await;
                steps += 1;
            });
            assert_eq!(ended.await.is_some(), steps == 4);
            seen.lock().unwrap().insert(steps);
        }
    });
    assert_eq!(*reached.lock().unwrap(), BTreeSet::from([0, 1, 2, 3, 4]));
}

#[serrano::test(explore = 10)]
async fn loops_closures_and_blocking_calls_give_their_results() {
    let mut numbers: Vec<u64> = (0..3000_u64).into_par().map(|n| n * 7 % 3000).collect::<Vec<_>>().await;
    assert!(numbers.iter().zip(0..).all(|(&it, n)| it == n * 7 % 3000));
    sync::sort(&mut numbers);
    assert_eq!(numbers, serrano::map(0..3000, |n: u64| n).await);
    assert_eq!(sync::map_reduce(&numbers, |&n| n, |a, b| a + b), Some(3000 * 2999 / 2));
    let naps = (1..9).map(|n| async move { (sleep(n * SECOND).await, n).1 });
    assert_eq!(serrano::par::join_all(naps).await, Vec::from_iter(1..9));
    assert_eq!((elapsed(), unblock(|| 7).await), (8 * SECOND, 7));
    assert!(future(async { std::panic::resume_unwind(Box::new(())) }).result().await.map(|()| 0).is_err());
}

#[test]
fn what_cannot_work_says_why() {
    assert_has(&panic_of(|| drop(sleep(SECOND))), &["`testing::sleep` was called outside a seeded run"]);
    assert_has(&panic_of(|| explore(0, || async {})), &["give it at least 1"]);
    assert_has(&panic_of(|| replay(0, || async { replay(0, || async {}) })), &["a test of its own"]);
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let once = panic_of(|| explore(1, || async { assert!(RUNS.fetch_add(1, Relaxed) > 0) }));
    assert_has(&once, &["the seed alone does not decide this run"]);
}

/// Plain code, whose tasks borrow its locals.
fn count_to_two(is_atomic: bool) -> u32 {
    let count = Isolated::new(0);
    let add_one = async || {
        let seen = count.read(|count| *count).await;
        count.with(|count| *count = if is_atomic { *count } else { seen } + 1).await;
    };
    run(async |cx| (0..2).for_each(|_| cx.spawn(add_one())));
    count.into_inner()
}

#[test]
fn the_tasks_of_a_run_are_explored() {
    explore(100, || async { assert_eq!(count_to_two(true), 2) });
    let found = panic_of(|| explore(100, || async { assert_eq!(count_to_two(false), 2) }));
    assert_has(&found, &["the root task starts, waits for a job at tests/seeded.rs", "runs the section"]);
    assert!(!found.contains("warning"), "{found}");
}

#[serrano::test(explore = 50)]
async fn a_runtime_keeps_its_settings_and_starts_no_thread() {
    let (runtime, home) = (Runtime::builder().workers(6).places(3).build().unwrap(), thread::current().id());
    let whereabouts = || {
        assert!(serrano::worker_index().unwrap() < 6 && thread::current().id() == home);
        (serrano::here(), serrano::places(), RuntimeHandle::current().workers())
    };
    runtime.run(async |cx| {
        cx.spawn_at(2, async move {
            sleep(SECOND).await;
            assert_eq!(finish(cx.join(async move { whereabouts() }, async {})).await.0, (2, 3, 6));
            assert_eq!(sync::join(whereabouts, || ()).0, (2, 3, 6));
        })
    });
    assert_eq!(runtime.install(whereabouts), (0, 3, 6));
    assert_eq!(runtime.install(|| run(|_| async { whereabouts() })), (0, 3, 6));
    assert_eq!(runtime.submit(async { unblock(|| count_to_two(true)).await }).await.unwrap(), 2);
    assert_eq!(futures::executor::block_on(runtime.submit(async { sleep(SECOND).await })).ok(), Some(()));
    assert_eq!(elapsed(), 2 * SECOND);

    Runtime::builder().workers(5).build_global().unwrap();
    assert_eq!(RuntimeHandle::current().workers(), 5);
    assert_eq!(Runtime::builder().build_global().unwrap_err().kind(), ErrorKind::AlreadyStarted);
}

#[serrano::test(explore = 50)]
async fn dropping_a_runtime_ends_its_jobs_and_no_others() {
    let (runtime, held) = (Runtime::builder().build().unwrap(), Arc::new(()));
    let (handle, other) = (runtime.handle(), RuntimeHandle::current().submit(async { sleep(SECOND).await }));
    let job = runtime.submit({
        let held = held.clone();
        async move { (std::future::pending::<()>().await, held).0 }
    });
    yield_now().await;
    drop(runtime);
    assert!(handle.is_shut_down() && Arc::strong_count(&held) == 1);
    assert_eq!(job.await.unwrap_err().kind(), ErrorKind::Shutdown);
    assert_eq!(handle.submit(async {}).await.unwrap_err().kind(), ErrorKind::Shutdown);
    other.await.unwrap();
}

#[test]
fn submitted_jobs_take_turns_with_a_run_and_with_each_other() {
    use futures::stream::{FuturesUnordered, StreamExt};
    let orders = BTreeSet::from_iter((0..100).map(|seed| {
        replay(seed, || async {
            let (runtime, log) =
                (Runtime::builder().build().unwrap(), Arc::new(Isolated::new(String::new())));
            let own = log.clone();
            let job = runtime.submit(async move { own.with(|log| log.push('X')).await });
            runtime.run(async |_| {
                log.with(|log| log.push('a')).await;
                log.with(|log| log.push('b')).await;
            });
            job.await.unwrap();
            let jobs = FuturesUnordered::from_iter([1, 2].map(|n| runtime.submit(async move { n })));
            (log.read(String::clone).await, jobs.map(Result::unwrap).collect::<Vec<u32>>().await)
        })
    }));
    assert_eq!(orders.len(), 3 * 2, "{orders:?}");
}

#[serrano::test(explore = 50)]
async fn a_task_may_hold_a_lock_of_std_during_a_run() {
    let cell = Arc::new(OnceLock::new());
    for cell in vec![cell; 3] {
        spawn(async move { assert_eq!(*cell.get_or_init(|| count_to_two(true)), 2) });
    }
}

#[serrano::test(explore = 4)]
async fn a_run_may_wait_for_another_task_or_for_the_clock() {
    let ((put, value), flag) = (promise(), Arc::new(AtomicBool::new(false)));
    spawn(async { put.put(()) });
    run(|_| value.get());
    let setter = flag.clone();
    spawn(async move { setter.store(true, Relaxed) });
    run(async |_| {
        while !flag.load(Relaxed) {
            yield_now().await;
        }
    });
    (0..2000).for_each(|_| spawn(async { run(async |_| sleep(SECOND).await) }));
}

#[test]
fn a_deadlock_in_a_run_is_reported() {
    let stuck = |program: fn()| panic_of(|| explore(20, move || async move { program() }));
    let parts = ["deadlock", "the root task waits for a job at tests/seeded.rs"];
    assert_has(&stuck(|| run(|_| std::future::pending())), &parts);
    let submit = || RuntimeHandle::current().submit(std::future::pending::<()>());
    assert_has(
        &stuck(|| {
            _ = futures::executor::block_on(RuntimeHandle::current().submit(std::future::pending::<()>()))
        }),
        &parts[..1],
    );
    // One that the program leaves behind is none.
    explore(10, move || async move { std::mem::forget(submit()) });
    let buried = stuck(|| {
        let ((put_a, a), (put_b, b)) = (promise(), promise());
        spawn(async move {
            run(async |_| {
                put_a.put(());
                b.get().await;
            })
        });
        run(|_| a.get());
        put_b.put(());
    });
    assert_has(&buried, &["the root task could go on, but task 1 (started at", "await a `finish`"]);
}

#[test]
fn a_runtime_works_both_inside_and_outside_a_run_wherever_it_was_built() {
    static SHARED: LazyLock<Runtime> = LazyLock::new(|| Runtime::builder().workers(2).build().unwrap());
    let thread_of = |runtime: &Runtime| runtime.run(async |_| thread::current().id());
    let earlier = Arc::new(Runtime::builder().workers(1).build().unwrap());
    let kept = earlier.clone();
    explore(3, move || {
        let threads = [thread_of(&SHARED), thread_of(&kept)];
        async move { assert_eq!(threads, [thread::current().id(); 2]) }
    });
    assert_ne!(thread_of(&SHARED), thread::current().id());
    assert_ne!(thread_of(&earlier), thread::current().id());
}

#[test]
fn the_caller_may_be_a_task_and_is_left_as_it_was() {
    let orders = || (0..20).map(|seed| replay(seed, order_of_five)).collect::<Vec<_>>();
    assert_eq!(run(async |_| orders()), orders());
    assert_has(&panic_of(|| explore(100, lose_an_update)), &["an update was lost"]);
    assert_eq!(serrano::worker_index(), None);
    assert_ne!(run(async |_| thread::current().id()), thread::current().id());
}

/// Tokio's channels stop answering once the task of tokio's that is running has used up its budget.
#[test]
fn the_caller_may_be_a_task_of_tokios() {
    let lock = || async { drop(tokio::sync::Mutex::new(()).lock().await) };
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        explore(1000, lock);
        explore(1000, move || async move { timeout(SECOND, lock()).await.unwrap() });
    });
    // On this thread tokio has nowhere to leave a waker, and wakes it at once.
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap().block_on(async {
        explore(1000, move || async move { timeout(SECOND, lock()).await.unwrap() });
    });
}

#[test]
fn a_story_names_the_line_of_a_loop() {
    let found = panic_of(|| explore(1, || serrano::forall(0..2, |n: u32| assert_eq!(n, 0))));
    assert_has(&found, &["(started at tests/seeded.rs", "runs items of the loop at tests/seeded.rs"]);
    assert!(!found.contains("panics, cancels"), "{found}");
}

#[test]
fn a_run_ends_though_another_thread_is_the_last_in_its_job() {
    use std::task::{Context, Poll, Waker};
    let program = || async {
        let ((is_inside, inside), mut is_first) = (std::sync::mpsc::channel(), true);
        let body = std::future::poll_fn(move |_| {
            if std::mem::take(&mut is_first) {
                spawn(async {});
                return Poll::Pending;
            }
            is_inside.send(()).unwrap();
            // The run cancels its job once it has given up waiting for that.
            while !serrano::is_cancelled() {
                thread::yield_now();
            }
            Poll::Ready(())
        });
        let mut strayed = Box::pin(finish(body));
        let mut poll = move || _ = strayed.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        poll();
        thread::spawn(poll);
        inside.recv().unwrap();
    };
    assert_has(&panic_of(|| replay(1, program)), &["Look for a real thread"]);
}
