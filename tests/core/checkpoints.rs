//! Every public future is a point where its task can give way and be cancelled, even if it is always ready.
//!
//! `tests/dist/checkpoints.rs` has the same table for the distributed layer.

use crate::common::*;
use futures::executor::block_on;
use futures::future::{BoxFuture, select};
use futures::{FutureExt, StreamExt, poll, stream};
use serrano::prelude::*;
use serrano::*;
use std::future::{pending, ready};
use std::prelude::v1::test;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Awaits one kind of future again and again, for as long as the closure returns true.
type Loop = fn(Arc<dyn Fn() -> bool + Send + Sync>) -> BoxFuture<'static, ()>;

macro_rules! loops {
    ($($name:ident: $({ $($setup:stmt;)+ })? => $future:expr,)+) => {
        #[allow(redundant_semicolons)]
        const LOOPS: &[(&str, Loop)] = &[$((stringify!($name), |goes_on| Box::pin(async move {
            $($($setup;)+)?
            while goes_on() {
                _ = $future.await;
            }
        }))),+];
    };
}

static LOCAL: TaskLocal<u8> = TaskLocal::new();

struct Sink;

impl Actor for Sink {
    type Message = Option<Reply<()>>;

    async fn handle(&mut self, _: Self::Message, _: &mut Control<Self::Message>) {}
}

fn address_of_nobody() -> Address<Option<Reply<()>>> {
    Inbox::new().address()
}

fn filled() -> Shared<()> {
    let (promise, value) = promise();
    promise.put(());
    value
}

/// Gets past a future that is only the means to another, without its checkpoint.
fn at_once<F: Future>(future: F) -> F::Output {
    future.now_or_never().unwrap()
}

fn finished_handle() -> Handle<()> {
    at_once(future_seq(true, ready(())))
}

fn stopped_runtime() -> RuntimeHandle {
    Runtime::builder().workers(1).build().unwrap().handle()
}

const OK: Result<(), ()> = Ok(());

loops! {
    finish: => finish(ready(())),
    finish_with_a_task: => finish(async { spawn(ready(())) }),
    cancellable: => cancellable(|_| ready(())),
    cancelled: => cancellable(|canceller| async move { canceller.cancel() }),
    finish_search: => finish_search(|search| async move { search.put(()) }),
    try_finish: => try_finish(|_| ready(OK)),
    try_finish_all: => try_finish_all(|_| ready(OK)),
    catch: { let errors = try_finish(|errors: Errors<()>| ready(Ok(errors))).await.unwrap(); } => errors.catch(ready(OK)),
    finish_reduce: => finish_reduce(0, |a, b| a + b, |_| ready(())),
    finish_sum: => finish_sum::<u8, _>(|_| ready(())),
    finish_product: => finish_product::<u8, _>(|_| ready(())),
    finish_min: => finish_min::<u8, _>(|_| ready(())),
    finish_max: => finish_max::<u8, _>(|_| ready(())),
    finish_phased: => finish_phased(|_| ready(())),
    lend: => lend((), |_, ()| {}),
    lend_cancel: => lend((), |_, ()| {}).cancel(),
    submission: { let runtime = stopped_runtime(); } => runtime.submit(ready(())),

    join: => join(ready(()), ready(())),
    try_join: => try_join(ready(OK), ready(OK)),
    try_join_failing: => try_join(ready(Err::<(), ()>(())), ready(OK)),
    fork: => fork(ready(())),
    future: => future(ready(())),
    handle: => finished_handle(),
    handle_result: => finished_handle().result(),
    fork_seq: => fork_seq(true, ready(())),
    future_seq: => future_seq(true, ready(())),
    future_not_seq: => future_seq(false, ready(())),
    join_seq: => join_seq(true, ready(()), ready(())),
    spawn_limited: { let limit = Limit::new(usize::MAX); } => spawn_limited(&limit, ready(())),
    task_local: => LOCAL.scope(0, ready(())),
    yield_now: => yield_now(),
    checkpoint: => checkpoint(),
    unblock: => unblock(|| ()),

    get: { let value = filled(); } => value.get(),
    result: { let value = filled(); } => value.result(),
    broken_result: { let value = promise::<()>().1; } => value.result(),
    wait_all: { let value = filled(); } => wait_all(&value),
    wait_all_of_none: => wait_all(None::<Shared<()>>),
    wait_any: { let value = filled(); } => wait_any([&value]),
    select_of_two: { let value = filled(); } => select(wait_all(&value), wait_all(&value)),

    forall: => forall(0..1, |_| {}),
    iterator: => (0..1).into_par().count(),
    iterator_of_none: => (0..0).into_par().count(),
    sort: => [2, 1].par_mut().sort(),
    forall_of_none: => forall(0..0, |_| {}),
    forall_async: => forall(0..1, |_| ready(())),
    try_forall: => try_forall(0..0, |_| OK),
    forall_with: => forall_with(0..0, || (), |(), _| {}),
    forall_phased: => forall_phased(0..0, |_, _| ready(())),
    map: => map(0..0, |_| ()),
    try_map: => try_map(0..0, |_| OK),
    map_reduce: => map_reduce(0..0, |_| (), |(), ()| ()),
    map_async: => map_async(0..0, 1, ready),
    try_map_async: => try_map_async(0..0, 1, |_| ready(OK)),
    map_stream: { let mut results = map_stream(stream::repeat(()), 4, ready); } => results.next(),
    ended_stream: { let mut results = map_stream_unordered(stream::empty::<()>(), 4, ready); } => results.next(),

    next: { let mut phaser = Phaser::new(); } => phaser.next(),
    next_bounded: { let mut phaser = Phaser::bounded(1); } => phaser.next(),
    next_signal_only: { let mut phaser = Phaser::new().register(Mode::SignalOnly); } => phaser.next(),
    next_single: { let mut phaser = Phaser::new(); } => phaser.next_single(|| {}),
    next_all: { let mut phaser = Phaser::new(); } => next_all([&mut phaser]),
    wait: { let mut phaser = Phaser::new().register(Mode::WaitOnly); } => phaser.wait(),

    with: { let object = Isolated::new(()); } => object.with(|()| ()),
    read: { let object = Isolated::new(()); } => object.read(|()| ()),
    isolated: { let object = Isolated::new(()); } => isolated(&object, |_| ()),
    isolated_global: => isolated_global(|_| ()),

    send: { let sink = start(Sink); } => sink.send(None),
    send_to_nobody: { let nobody = address_of_nobody(); } => nobody.send(None),
    ask: { let sink = start(Sink); } => sink.ask(Some),
    ask_nobody: { let nobody = address_of_nobody(); } => nobody.ask(Some),
}

/// Runs `test` for each loop, on one worker, which only giving way can share.
fn each_loop(policy: Policy, waiting: Waiting, test: impl Fn(&Runtime, Loop)) {
    let runtime = Setup { workers: 1, policy, waiting }.builder().build().unwrap();
    for &(name, spin) in LOOPS {
        watched(&format!("{name}, {policy:?}, {waiting:?}"), || test(&runtime, spin));
    }
}

/// A flag, and a condition for a loop that holds until it is set. `started` opens at the loop's first turn.
fn until_set(started: &Gate) -> (Arc<AtomicBool>, Arc<dyn Fn() -> bool + Send + Sync>) {
    let flag = Arc::new(AtomicBool::new(false));
    let (is_set, started) = (flag.clone(), started.clone());
    let goes_on = move || {
        started.open();
        !is_set.load(SeqCst)
    };
    (flag, Arc::new(goes_on))
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn a_loop_of_ready_awaits_lets_a_sibling_run() {
    for (policy, depth) in [(Policy::HelpFirst, Depth::Root), (Policy::Adaptive, Depth::Task)] {
        each_loop(policy, Waiting::Cooperative, |runtime, spin| {
            let started = Gate::new();
            let (flag, goes_on) = until_set(&started);
            depth.run(runtime, async |cx| {
                cx.spawn(started.wait().map(move |()| flag.store(true, SeqCst)));
                spin(goes_on).await;
            });
        });
    }
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn a_loop_of_ready_awaits_ends_with_its_job() {
    for waiting in [Waiting::Cooperative, BLOCKING] {
        each_loop(Policy::HelpFirst, waiting, |runtime, spin| {
            let (started, ended) = (Gate::new(), Gate::new());
            let (witness, (_, goes_on)) = (ended.clone(), until_set(&started));
            let task = async move {
                let _witness = OnDrop::new(move || witness.open());
                // In a blocking pool, a task that has waited goes on without a worker.
                unblock(|| ()).await;
                spin(goes_on).await;
            };
            // Deep enough that the cancellation has to be passed down.
            let job = runtime
                .submit(async { finish(async { spawn(join(task, pending::<()>()).map(drop)) }).await });
            started.block();
            drop(job);
            ended.block();
        });
    }
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn a_loop_of_ready_awaits_returns_to_another_executor() {
    for &(name, spin) in LOOPS {
        let started = Gate::new();
        let endless = finish(spin(until_set(&started).1)).boxed();
        watched(name, || drop(block_on(select(endless, started.wait()))));
    }
}

/// Holds the worker until a tick has surely asked it to give way.
fn outlast_a_tick() {
    std::thread::sleep(std::time::Duration::from_millis(50));
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn a_caller_that_cannot_suspend_still_gets_what_is_ready() {
    Setup::new(1, Policy::Adaptive).check(|runtime| {
        runtime.run(async |_| {
            let value = filled();
            outlast_a_tick();
            for _ in 0..1000 {
                assert!(value.get().now_or_never().is_some());
                block_on(value.get());
                block_on(finished_handle());
            }
        });
    });
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn a_send_that_gives_way_is_made_once() {
    struct Counter(usize);
    impl Actor for Counter {
        type Message = Option<Reply<usize>>;

        async fn handle(&mut self, reply: Self::Message, _: &mut Control<Self::Message>) {
            match reply {
                Some(reply) => reply.send(self.0),
                None => self.0 += 1,
            }
        }
    }
    Setup::new(1, Policy::Adaptive).check(|runtime| {
        runtime.run(async |cx| {
            let (counter, mut sent) = (cx.start(Counter(0)), 0);
            // The one that gives way is dropped, and must not have been delivered.
            while poll!(counter.send(None).boxed()).is_ready() {
                sent += 1;
            }
            assert_eq!(counter.ask(Some).await.unwrap(), sent);
        });
    });
}
