//! A large future goes through every entry point on default stacks, in a debug build too.
//!
//! There each move of a future is a copy on the stack, and each `async` block that wraps one holds it twice.

#![cfg(not(miri))]

use futures::StreamExt;
use futures::stream::iter;
use serrano::{Actor, Control, Errors, Limit, Runtime, TaskLocal};
use std::hint::black_box;

fn large<T: Send>(value: T) -> impl Future<Output = T> + Send {
    let bytes = [1_u8; 256 << 10];
    async move {
        serrano::yield_now().await;
        assert_eq!(black_box(&bytes)[1_000], 1);
        value
    }
}

/// A body that has captured its future, and so is as large.
fn returning<A, F>(future: F) -> impl FnOnce(A) -> F {
    move |_| future
}

const OK: Result<(), ()> = Ok(());

static LOCAL: TaskLocal<u8> = TaskLocal::new();

struct Large;

impl Actor for Large {
    type Message = ();

    fn handle(&mut self, (): (), _: &mut Control<()>) -> impl Future<Output = ()> + Send {
        large(())
    }

    fn on_start(&mut self, _: &mut Control<()>) -> impl Future<Output = ()> + Send {
        large(())
    }

    fn on_exit(self) -> impl Future<Output = ()> + Send {
        large(())
    }
}

/// Each case is the root of a job, as a program would write it. The test's own thread has 2 MiB.
macro_rules! cases {
    ($($name:ident: $case:expr,)*) => {
        $(#[test]
        fn $name() {
            runtime().run(async |_| { _ = $case; });
        })*
    };
}

fn runtime() -> Runtime {
    Runtime::builder().workers(2).build().unwrap()
}

#[test]
fn run_captured() {
    runtime().run(returning(large(())));
}

#[test]
#[cfg(feature = "analysis")]
fn record_captured() {
    serrano::analysis::record(returning(large(())));
}

cases! {
    run: large(()).await,
    submit: serrano::RuntimeHandle::current().submit(large(())).await,
    spawn: serrano::spawn(large(())),
    spawn_at: serrano::spawn_at(0, large(())),
    spawn_after: serrano::spawn_after(set(), large(())),
    spawn_limited: serrano::spawn_limited(&Limit::new(1), large(())).await,
    fork: serrano::fork(large(())).await,
    fork_seq: serrano::fork_seq(true, large(())).await,
    future: serrano::future(large(())).await,
    future_after: serrano::future_after(set(), large(())).await,
    future_seq: serrano::future_seq(true, large(())).await.await,
    join: serrano::join(large(()), large(())).await,
    join_seq: serrano::join_seq(true, large(()), large(())).await,
    try_join: serrano::try_join(large(OK), large(OK)).await,
    lend: serrano::lend((), |cx, ()| cx.spawn(large(()))).await,
    finish: serrano::finish(large(())).await,
    cancellable: serrano::cancellable(|_| large(())).await,
    cancellable_captured: serrano::cancellable(returning(large(()))).await,
    finish_search: serrano::finish_search::<(), _>(|_| large(())).await,
    finish_search_captured: serrano::finish_search::<(), _>(returning(large(()))).await,
    finish_phased: serrano::finish_phased(|_| large(())).await,
    finish_phased_captured: serrano::finish_phased(returning(large(()))).await,
    finish_reduce: serrano::finish_reduce(0, |a, b| a + b, |_| large(())).await,
    finish_reduce_captured: serrano::finish_reduce(0, |a, b| a + b, returning(large(()))).await,
    finish_sum: serrano::finish_sum::<u8, _>(|_| large(())).await,
    finish_sum_captured: serrano::finish_sum::<u8, _>(returning(large(()))).await,
    finish_product: serrano::finish_product::<u8, _>(|_| large(())).await,
    finish_product_captured: serrano::finish_product::<u8, _>(returning(large(()))).await,
    finish_min: serrano::finish_min::<u8, _>(|_| large(())).await,
    finish_min_captured: serrano::finish_min::<u8, _>(returning(large(()))).await,
    finish_max: serrano::finish_max::<u8, _>(|_| large(())).await,
    finish_max_captured: serrano::finish_max::<u8, _>(returning(large(()))).await,
    try_finish: serrano::try_finish(|_| large(OK)).await,
    try_finish_captured: serrano::try_finish(returning(large(OK))).await,
    try_finish_all: serrano::try_finish_all(|_| large(OK)).await,
    try_finish_all_captured: serrano::try_finish_all(returning(large(OK))).await,
    catch: serrano::try_finish(async |errors: Errors<()>| {
        serrano::spawn(errors.catch(large(OK)));
        OK
    }).await,
    task_local: LOCAL.scope(1, large(())).await,
    forall: serrano::forall(0..4, |_| large(())).await,
    try_forall: serrano::try_forall(0..4, |_| large(OK)).await,
    forall_phased: serrano::forall_phased(0..4, |_, _| large(())).await,
    map_stream: Box::pin(serrano::finish(async {
        serrano::spawn(serrano::map_stream(iter(0..4), 2, large).for_each(async |_| ()));
    })).await,
    map_async: serrano::map_async(0..4, 2, large).await,
    try_map_async: serrano::try_map_async(0..4, 2, |_| large(OK)).await,
    actor: serrano::start(Large).send(()).await,
}

fn set() -> serrano::Shared<()> {
    let (promise, value) = serrano::promise();
    promise.put(());
    value
}

#[cfg(feature = "dist")]
mod dist {
    use super::large;
    use serrano::dist::{Cluster, Error, Placement, Rank};

    const OK: Result<(), Error> = Ok(());

    fn run<F: Future<Output = Result<(), Error>> + Send>(program: impl Fn(Rank) -> F + Sync) {
        Cluster::new().ranks(1).workers(1).run(program).unwrap();
    }

    #[test]
    fn program() {
        run(|_| large(OK));
    }

    #[test]
    fn epochs() {
        run(async |rank| rank.epoch(|_| large(OK)).await);
        run(async |rank| rank.epoch_reduce(|_| large(OK), |()| (), |(), ()| ()).await);
        run(async |rank| rank.lead(|_| large(OK)).await.map(drop));
    }

    #[test]
    fn handlers() {
        run(async |rank| {
            let (handler, procedure) = (rank.handler::<()>("handler"), rank.procedure::<(), ()>("procedure"));
            let each = rank.parallel_loop::<()>("loop");
            rank.on_async(handler, |_, ()| large(()));
            rank.on_request(procedure, |_, ()| large(()));
            rank.on_iteration(each, |_, _, ()| large(OK));
            rank.epoch(async |epoch| {
                epoch.post(handler, 0, ());
                epoch.request(procedure, 0, ()).await;
                epoch.forall(each, 0..2, Placement::Owner(serrano::dist::Distribution::cyclic()), ()).await
            })
            .await
        });
    }
}
