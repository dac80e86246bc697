//! Feature `tracing`.

use crate::common::*;
use futures::executor::block_on;
use serrano::{Runtime, TaskLocal, finish, future, join, spawn, sync, yield_now};
use std::fmt;
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use tracing::span::Id;
use tracing::{Event, Instrument, Span, info, info_span};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

#[derive(Clone, Default)]
struct Log {
    /// The spans around each event, outermost first.
    events: Arc<Mutex<Vec<String>>>,
    closed: Arc<Mutex<Vec<&'static str>>>,
    entered: Arc<AtomicIsize>,
}

impl Layer<Registry> for Log {
    fn on_event(&self, event: &Event<'_>, cx: Context<'_, Registry>) {
        let spans = cx.event_scope(event).into_iter().flat_map(|scope| scope.from_root());
        self.events.lock().unwrap().push(spans.map(|span| span.name()).collect::<Vec<_>>().join("/"));
    }

    fn on_enter(&self, _: &Id, _: Context<'_, Registry>) {
        self.entered.fetch_add(1, SeqCst);
    }

    fn on_exit(&self, _: &Id, _: Context<'_, Registry>) {
        self.entered.fetch_sub(1, SeqCst);
    }

    fn on_close(&self, id: Id, cx: Context<'_, Registry>) {
        self.closed.lock().unwrap().push(cx.span(&id).unwrap().name());
    }
}

/// Runs `test` under a subscriber that only this thread has.
fn logged(test: impl FnOnce()) -> Log {
    let log = Log::default();
    tracing::subscriber::with_default(Registry::default().with(log.clone()), test);
    assert_eq!(log.entered.load(SeqCst), 0, "spans entered, less spans left");
    log
}

fn current() -> &'static str {
    Span::current().metadata().map_or("none", |span| span.name())
}

async fn current_in_task() -> &'static str {
    let before = current();
    yield_now().await;
    assert_eq!(current(), before, "a suspension changed the span");
    before
}

#[test]
fn the_span_and_the_subscriber_follow_every_kind_of_child() {
    everywhere(|runtime, depth| {
        let log = logged(|| {
            let say = || async { info!("here") };
            let children = async move {
                spawn(async move { spawn(say()) });
                serrano::fork(say()).await;
                future(say()).await;
                join(say(), say()).await;
                serrano::fork_seq(true, say()).await;
            };
            info_span!("request")
                .in_scope(|| depth.run(runtime, |_| async { children.instrument(info_span!("step")).await }));
        });
        assert_eq!(*log.events.lock().unwrap(), ["request/step"; 6]);
        assert_eq!(*log.closed.lock().unwrap(), ["step", "request"]);
    });
}

#[test]
fn a_finish_on_another_executor_passes_its_span_on_with_or_without_task_locals() {
    static KEY: TaskLocal<()> = TaskLocal::new();
    let body =
        || finish(async { (future(current_in_task()).await, join(current_in_task(), async {}).await.0) });
    logged(|| {
        let both = async { [body().await, KEY.scope((), body()).await] };
        let seen = watched("finish", || block_on(both.instrument(info_span!("outside"))));
        assert_eq!(seen, [("outside", "outside"); 2]);
    });
}

#[test]
fn a_task_that_runs_inline_neither_sees_nor_disturbs_its_hosts_spans() {
    static KEY: TaskLocal<()> = TaskLocal::new();
    everywhere(|runtime, depth| {
        logged(|| {
            depth.run(runtime, |_| async {
                let bare = future(async { current() });
                let outer = async {
                    let of_outer = future(async { current() });
                    let inner = async {
                        assert_eq!((of_outer.await, current()), ("outer", "inner"));
                        assert_eq!((bare.await, current()), ("none", "inner"));
                        assert_eq!((KEY.scope((), current_in_task()).await, current()), ("inner", "inner"));
                    };
                    inner.instrument(info_span!("inner")).await;
                    assert_eq!(current(), "outer");
                };
                outer.instrument(info_span!("outer")).await;
            });
        });
    });
}

#[test]
fn a_cancelled_task_is_dropped_in_its_span_and_workers_keep_no_subscriber() {
    each_runtime(|runtime| {
        let log = logged(|| {
            runtime.run(|_| {
                serrano::cancellable(async |all| {
                    let guard = OnDrop::new(|| info!("dropped"));
                    info_span!("doomed").in_scope(|| {
                        spawn(async move {
                            let _guard = guard;
                            std::future::pending::<()>().await;
                        });
                    });
                    all.cancel();
                })
            });
        });
        runtime.run(|_| async { info!("unheard") });
        assert_eq!(*log.events.lock().unwrap(), ["doomed"]);
    });
}

#[test]
fn a_blocking_call_runs_in_its_callers_span() {
    logged(|| {
        let call = serrano::unblock(current).instrument(info_span!("caller"));
        assert_eq!(watched("unblock", || block_on(call)), "caller");
    });
}

/// Runs `test` in a process whose global subscriber is a `Log`.
fn logged_globally(test: impl FnOnce(&Log)) {
    in_own_process(&[], || {
        let log = Log::default();
        tracing::subscriber::set_global_default(Registry::default().with(log.clone())).unwrap();
        test(&log);
        assert_eq!(log.entered.load(SeqCst), 0, "spans entered, less spans left");
    });
}

fn fib(n: u32) -> u32 {
    if n < 2 {
        return n;
    }
    let (a, b) = sync::join(|| fib(n - 1), || fib(n - 2));
    a + b
}

/// What a child sees that has to run on another worker, for each way to start one.
async fn spans_of_stolen_children() -> [&'static str; 4] {
    let gates = [(); 4].map(|()| Gate::after(2));
    let meet = |index: usize| {
        let gate = gates[index].clone();
        move || (gate.meet(), current()).1
    };
    let of_closure = sync::join(meet(0), meet(0)).1;
    let mut of_spawned = "";
    sync::scope(|scope| {
        scope.spawn(|_| of_spawned = meet(1)());
        meet(1)();
    });
    let (task, a, b) = (meet(2), meet(3), meet(3));
    let task = future(async move { task() });
    meet(2)();
    [of_closure, of_spawned, task.await, join(async move { a() }, async move { b() }).await.1]
}

#[test]
fn a_span_that_a_task_enters_reaches_its_stolen_children_however_many_joins_came_before() {
    let check = || {
        each_policy(2, |runtime| {
            let seen = Depth::Task.run(runtime, |_| async {
                fib(18);
                let inside = spans_of_stolen_children().instrument(info_span!("phase")).await;
                (inside, spans_of_stolen_children().await)
            });
            assert_eq!(seen, (["phase"; 4], ["none"; 4]));
        });
    };
    logged(check);
    logged_globally(|_| check());
}

#[test]
fn a_span_deep_in_a_recursion_reaches_a_stolen_closure() {
    fn descend(levels: u32, both: &Gate) -> &'static str {
        let meet = || (both.meet(), current()).1;
        match levels {
            0 => info_span!("deep").in_scope(|| sync::join(meet, meet).1),
            _ => sync::join(|| descend(levels - 1, both), || ()).0,
        }
    }
    logged_globally(|_| {
        each_policy(2, |runtime| assert_eq!(runtime.run(async |_| descend(50, &Gate::after(2))), "deep"));
    });
}

#[test]
fn under_a_global_subscriber_a_child_has_the_span_of_its_start_and_not_of_its_host() {
    logged_globally(|log| {
        everywhere(|runtime, depth| {
            depth.run(runtime, |_| async {
                let bare = future(async { current() });
                assert_eq!(bare.instrument(info_span!("host")).await, "none");
                sync::scope(|scope| info_span!("brief").in_scope(|| scope.spawn(|_| info!("here"))));
            });
            assert_eq!(std::mem::take(&mut *log.events.lock().unwrap()), ["brief"]);
        });
    });
}

#[test]
fn a_subscriber_that_a_task_sets_reaches_its_stolen_closures() {
    let inner = Log::default();
    let outer = logged(|| {
        Setup::new(2, serrano::Policy::Adaptive).check(|runtime| {
            let both = Gate::after(2);
            let say = || (both.meet(), info!("here"));
            let subscriber = Registry::default().with(inner.clone());
            runtime.run(async |_| tracing::subscriber::with_default(subscriber, || sync::join(say, say)));
        });
    });
    assert_eq!([inner, outer].map(|log| log.events.lock().unwrap().len()), [2, 0]);
}

/// Formats each event's fields, as a logger does.
struct Formats;

impl<S: tracing::Subscriber> Layer<S> for Formats {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &tracing::field::Field, value: &dyn fmt::Debug| drop(format!("{value:?}")));
    }
}

#[test]
fn a_logged_value_may_compute_in_parallel_and_log() {
    struct Computed;

    impl fmt::Display for Computed {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            info!("nested");
            sync::scope(|scope| scope.spawn(|_| ()));
            write!(f, "{}", fib(12) + serrano::run(|_| async { future(async { 1 }).await }))
        }
    }

    let say = || {
        let runtime = Runtime::builder().workers(2).build().unwrap();
        info_span!("request").in_scope(|| runtime.run(async |cx| cx.spawn(async { info!("{Computed}") })));
    };
    in_own_process(&[], || {
        let log = Log::default();
        tracing::subscriber::set_global_default(Registry::default().with(log.clone()).with(Formats)).unwrap();
        say();
        assert_eq!(*log.events.lock().unwrap(), ["request"; 2]);
    });
    tracing::subscriber::with_default(Registry::default().with(Formats), say);
}

#[test]
fn a_chain_of_instrumented_tasks_keeps_few_spans_open() {
    const STEPS: usize = 20_000;

    fn step(left: usize, log: Log) -> futures::future::BoxFuture<'static, ()> {
        Box::pin(async move {
            let _step = info_span!("step").entered();
            if left > 0 {
                return spawn(step(left - 1, log));
            }
            assert!(log.closed.lock().unwrap().len() > STEPS - 200);
            info!("last");
        })
    }
    logged_globally(|log| {
        let runtime = Runtime::builder().workers(1).build().unwrap();
        info_span!("request").in_scope(|| runtime.run(|_| step(STEPS, log.clone())));
        assert!(log.events.lock().unwrap()[0].starts_with("request/step"));
    });
}

/// `.ci/run` has valgrind watch this, since the fault would be a read of the task that has just ended.
#[test]
fn a_subscriber_may_ask_about_cancellation_between_two_tasks() {
    static ASKED: AtomicIsize = AtomicIsize::new(0);
    struct Asks;
    impl Layer<Registry> for Asks {
        fn on_enter(&self, _: &Id, _: Context<'_, Registry>) {
            ASKED.fetch_add(isize::from(!serrano::is_cancelled()), SeqCst);
        }
    }
    in_own_process(&[], || {
        tracing::subscriber::set_global_default(Registry::default().with(Asks)).unwrap();
        Runtime::builder().workers(1).build().unwrap().run(async |_| {
            spawn(async {});
            let span = info_span!("held");
            let _held = span.enter();
            yield_now().await;
        });
        assert!(ASKED.load(SeqCst) > 1, "the span was not entered again after the task");
    });
}
