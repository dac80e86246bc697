//! Feature `tracing`.

use crate::common::*;
use futures::executor::block_on;
use serrano::{TaskLocal, finish, future, join, spawn, yield_now};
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
