//! Deadlock reports and dumps.

use crate::common::*;
use futures::future::{Either, select};
use serrano::analysis::{Deadlock, label};
use serrano::{
    Actor, Control, Inbox, Limit, Mode, Phaser, Policy, Promise, Runtime, Shared, Waiting, finish, future,
    join, named, next_all, promise, spawn, spawn_limited, start, start_with, unblock, yield_now,
};
use std::pin::pin;
use std::sync::mpsc::{Receiver, channel};

fn diagnosed(setup: Setup) -> (Runtime, Receiver<Deadlock>) {
    let (found, reports) = channel();
    (setup.builder().on_deadlock(move |deadlock| _ = found.send(deadlock.clone())).build().unwrap(), reports)
}

/// The first report about `program` on each of several runtimes. With `is_busy`, another job never stops running.
fn reports<F: Future<Output: Send> + Send + 'static>(
    is_busy: bool,
    program: impl Fn() -> F + Sync,
) -> Vec<Deadlock> {
    let report = |setup: Setup| {
        let (rt, reports) = diagnosed(setup);
        let _busy = is_busy.then(|| {
            rt.submit(async {
                loop {
                    nap().await
                }
            })
        });
        let _job = rt.submit(program());
        reports.recv().unwrap()
    };
    let blocking = Setup { waiting: BLOCKING, ..Setup::new(2, Policy::HelpFirst) };
    let setups = Setup::all(&[1, 2], Waiting::Cooperative).chain([blocking]);
    watched("a report", || {
        std::thread::scope(|scope| {
            let threads: Vec<_> = setups.map(|setup| scope.spawn(move || report(setup))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    })
}

/// Keeps a task running without taking a core from the other tests.
async fn nap() {
    std::thread::sleep(std::time::Duration::from_millis(1));
    yield_now().await;
}

fn labels(deadlock: &Deadlock) -> Vec<&str> {
    let mut labels: Vec<&str> =
        deadlock.tasks().iter().map(|task| task.label.as_deref().unwrap_or("?")).collect();
    labels.sort_unstable();
    labels
}

fn assert_cycle<F: Future<Output: Send> + Send + 'static>(expected: &[&str], program: impl Fn() -> F + Sync) {
    for deadlock in reports(true, program) {
        assert!(deadlock.is_certain() && labels(&deadlock) == expected, "{deadlock}");
        let text = deadlock.to_string();
        assert!(
            deadlock
                .tasks()
                .iter()
                .all(|task| task.line.file() == file!() && text.contains(&task.line.to_string()))
        );
    }
}

async fn relay(name: &str, claims: bool, input: Shared<()>, output: Promise<()>) {
    label(name);
    serrano::sync::forall(0..1, |_| label("an iteration, which lends no label to its caller"));
    if claims {
        output.claim();
    }
    input.get().await;
    output.put(());
}

async fn two_relays(claims: bool) {
    label("root");
    let ((put_a, a), (put_b, b)) = (promise(), promise());
    finish(async {
        spawn(relay("first", claims, a, put_b));
        spawn(relay("second", claims, b, put_a));
    })
    .await;
}

#[test]
fn a_cycle_of_claimed_promises_is_found_while_other_tasks_run() {
    assert_cycle(&["first", "second"], || two_relays(true));
}

#[test]
fn a_cycle_of_unclaimed_promises_is_found_once_the_pool_is_quiet() {
    for deadlock in reports(false, || two_relays(false)) {
        assert!(!deadlock.is_certain() && labels(&deadlock) == ["first", "root", "second"], "{deadlock}");
        assert!(deadlock.tasks()[0].waits_for.contains("a promise that no task has claimed"), "{deadlock}");
    }
}

#[test]
fn a_cycle_through_a_finish_a_join_and_a_handle_is_found() {
    assert_cycle(&["branch", "future", "root", "task"], || async {
        label("root");
        let (late, value) = promise::<()>();
        late.claim();
        let handle = future(async move { (label("future"), value.get().await).0 });
        let branch = async { (label("branch"), handle.await).1 };
        let unrelated = async {
            loop {
                nap().await
            }
        };
        finish(async { spawn(async { _ = (label("task"), join(branch, unrelated).await) }) }).await;
        late.put(());
    });
}

#[test]
fn handles_that_were_smuggled_to_each_other_need_no_claim() {
    assert_cycle(&["first", "second"], || async {
        let (pass, passed) = promise::<Shared<()>>();
        let first = future(async move { (label("first"), passed.get().await.get().await).0 }).shared();
        pass.put(future(async move { (label("second"), first.get().await).0 }).shared());
    });
}

#[test]
fn a_cycle_of_claimed_registrations_is_found_in_a_later_phase() {
    assert_cycle(&["first", "second"], || async {
        let (a, b) = (Phaser::new(), Phaser::new());
        for (name, early, late) in [("first", &a, &b), ("second", &b, &a)] {
            let (mut early, mut late) = (early.register(Mode::SignalWait), late.register(Mode::SignalWait));
            spawn(async move {
                label(name);
                early.claim();
                late.claim();
                next_all([&mut early, &mut late]).await;
                early.next().await;
                late.next().await;
            });
        }
    });
}

#[test]
fn a_cycle_through_a_limit_is_found_once_every_holder_is_in_it() {
    assert_cycle(&["holder", "root"], || async {
        label("root");
        let (limit, (late, value)) = (Limit::new(2), promise::<()>());
        late.claim();
        for value in [value.clone(), value] {
            named("holder", || spawn_limited(&limit, async move { *value.get().await })).await;
        }
        spawn_limited(&limit, async {}).await;
        late.put(());
    });
}

type Errand = std::pin::Pin<Box<dyn Future<Output = ()> + Send>>;

struct Runner(&'static str);

impl Actor for Runner {
    type Message = Errand;

    async fn on_start(&mut self, _: &mut Control<Errand>) {
        label(self.0);
    }

    async fn handle(&mut self, errand: Errand, _: &mut Control<Errand>) {
        errand.await;
    }
}

#[test]
fn an_actor_that_fills_its_own_mailbox_is_found() {
    assert_cycle(&["actor"], || async {
        let actor = start_with(Inbox::bounded(1), Runner("actor"));
        let own = actor.clone();
        actor
            .send(Box::pin(async move {
                loop {
                    own.send(Box::pin(async {})).await
                }
            }))
            .await;
    });
}

#[test]
fn actors_that_ask_each_other_are_named_first() {
    let program = || async {
        let (a, b) = (start(Runner("a")), start(Runner("b")));
        let back = a.clone();
        let inner = async move { back.ask(|reply| Box::pin(async { reply.send(()) })).await.unwrap() };
        let outer =
            async move { b.ask(|reply| Box::pin(async { (inner.await, reply.send(())).1 })).await.unwrap() };
        a.ask(|reply| Box::pin(async { (outer.await, reply.send(())).1 })).await
    };
    for deadlock in reports(false, program) {
        let [first, second, root] = deadlock.tasks() else { panic!("{deadlock}") };
        assert!(first.label.is_some() && second.label.is_some() && root.label.is_none(), "{deadlock}");
        assert!(first.waits_for.contains("a reply from the actor"), "{deadlock}");
    }
}

#[test]
fn a_finish_that_waits_for_an_actor_which_nobody_tells_to_exit_is_found() {
    for deadlock in reports(false, || async { (finish(async { (start(Runner("idle")),) }).await,) }) {
        assert_eq!(deadlock.tasks()[0].waits_for, "a message", "{deadlock}");
    }
}

/// Runs `innocent`, which waits for a foreign future, until later deadlocks show that it has been looked at for
/// longer than the pool takes to fall quiet.
fn assert_never_accused<F: Future<Output: Send> + Send + 'static>(innocent: impl FnOnce(Gate) -> F) {
    let (rt, reports) = diagnosed(Setup::new(2, Policy::Adaptive));
    let (other, quiet_reports) = diagnosed(Setup::new(1, Policy::Adaptive));
    let foreign = Gate::new();
    let job = rt.submit(innocent(foreign.clone()));
    watched("the looks", || {
        for _ in 0..2 {
            let _stuck = other.submit(two_relays(false));
            quiet_reports.recv().unwrap();
        }
        let _stuck = rt.submit(two_relays(true));
        let first = reports.recv().unwrap();
        assert_eq!(labels(&first), ["first", "second"], "{first}");
        foreign.open();
        futures::executor::block_on(job).unwrap();
    });
    assert!(reports.try_iter().all(|later| labels(&later) == ["first", "second"]));
}

#[test]
fn a_task_that_races_its_own_promise_against_a_foreign_future_is_not_accused() {
    assert_never_accused(async |foreign| {
        let (own, value) = promise::<()>();
        own.claim();
        assert!(matches!(select(pin!(value.get()), foreign.wait()).await, Either::Right(_)));
    });
}

#[test]
fn a_task_that_gave_up_a_wait_for_a_foreign_one_is_not_accused() {
    assert_never_accused(async |foreign| {
        let (own, value) = promise::<()>();
        own.claim();
        assert!(async { futures::poll!(pin!(value.get())) }.await.is_pending());
        foreign.wait().await;
    });
}

#[test]
fn tasks_that_wait_for_one_with_a_timer_are_not_accused() {
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap();
    let timer =
        tokio.block_on(async { (Box::pin(tokio::time::sleep(std::time::Duration::from_secs(3600))),) }).0;
    assert_never_accused(async |foreign| {
        let (promise, value) = promise();
        let waiter = future(async move { *value.get().await });
        spawn(async move { (select(timer, foreign.wait()).await, promise.put(())).1 });
        waiter.await;
    });
}

#[test]
fn a_limit_with_one_holder_that_may_go_on_is_not_accused() {
    assert_never_accused(async |foreign| {
        let (limit, (late, value)) = (Limit::new(2), promise::<()>());
        late.claim();
        spawn_limited(&limit, async move { *value.get().await }).await;
        spawn_limited(&limit, foreign.wait()).await;
        spawn_limited(&limit, async {}).await;
        late.put(());
    });
}

#[test]
fn a_task_that_waits_for_a_blocking_call_is_not_accused() {
    assert_never_accused(|foreign| unblock(move || foreign.block()));
}

#[test]
fn a_deadlock_is_reported_once_and_cancels_nothing() {
    let (rt, reports) = diagnosed(Setup::new(1, Policy::Adaptive));
    let (promise, value) = promise();
    let job = rt.submit(async move { *value.get().await });
    watched("the reports", || {
        assert!(!reports.recv().unwrap().is_certain());
        let _stuck = rt.submit(two_relays(true));
        assert!(reports.recv().unwrap().is_certain());
        let (output, input) = serrano::promise();
        let _next = rt.submit(relay("itself", true, input, output));
        assert_eq!(labels(&reports.recv().unwrap()), ["itself"]);
    });
    promise.put(7);
    assert_eq!(futures::executor::block_on(job).unwrap(), 7);
}

fn dump(rt: &Runtime) -> String {
    let mut text = Vec::new();
    rt.handle().dump_to(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn a_dump_shows_the_finish_tree_and_each_wait() {
    let (rt, _reports) = diagnosed(Setup::new(2, Policy::Adaptive));
    let (_unput, value) = promise::<()>();
    let line = line!();
    let _job = rt.submit(async move {
        finish(async {
            spawn(async move { (label("reader"), value.get().await).0 });
            spawn(Gate::new().wait());
        })
        .await;
    });
    let expected = [
        ("live tasks: 3", ""),
        ("job at {1}", ""),
        ("  root task started at {1}", "waits for the tasks of its finish (at {6}"),
        ("    finish at {6}", ""),
        ("      task \"reader\" started at {3}", "waits for a promise that no task has claimed (at {3}"),
        ("      task started at {4}", "waits for a foreign future"),
    ];
    let fill = |text: &str| {
        (1..7).fold(text.to_owned(), |text, n| {
            text.replace(&format!("{{{n}}}"), &format!("{}:{}:", file!(), line + n))
        })
    };
    let matches = |text: String| {
        let is_line = |(line, (start, part)): (&str, &(&str, &str))| {
            line.starts_with(&fill(start)) && line.contains(&fill(part))
        };
        text.lines().count() == expected.len() && text.lines().zip(&expected).all(is_line)
    };
    watched("the expected dump", || eventually(|| matches(dump(&rt))));
}

#[test]
fn a_dump_without_diagnostics_says_how_to_get_them() {
    assert!(dump(&Runtime::builder().diagnostics(false).build().unwrap()).contains("diagnostics(true)"));
}

#[test]
fn the_environment_turns_diagnostics_on_and_a_bad_value_is_refused() {
    in_own_process(&[("SERRANO_DIAGNOSTICS", "1")], || {
        assert_eq!(dump(&Runtime::builder().build().unwrap()), "live tasks: 0\n");
    });
    in_own_process(&[("SERRANO_DIAGNOSTICS", "yes")], || {
        assert!(Runtime::builder().build().unwrap_err().to_string().contains("must be 0 or 1"));
    });
}
