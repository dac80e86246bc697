//! Task-locals.

use crate::common::*;
use futures::executor::block_on;
use serrano::{TaskLocal, finish, future, join, spawn, yield_now};
use std::future::pending;
use std::sync::{Arc, Mutex};

static ID: TaskLocal<u32> = TaskLocal::new();
static OTHER: TaskLocal<u32> = TaskLocal::new();

async fn id() -> Option<u32> {
    let before = ID.try_with(|id| *id);
    yield_now().await;
    assert_eq!(ID.try_with(|id| *id), before, "a suspension changed the value");
    before
}

#[test]
fn every_kind_of_child_inherits() {
    everywhere(|runtime, depth| {
        let (expect, handle) = (|| async { assert_eq!(id().await, Some(7)) }, runtime.handle());
        depth.run(runtime, |_| {
            ID.scope(7, async move {
                spawn(async move { spawn(expect()) });
                serrano::fork(expect()).await;
                future(expect()).await;
                join(expect(), join(expect(), expect())).await;
                for seq in [false, true] {
                    serrano::fork_seq(seq, expect()).await;
                    serrano::join_seq(seq, expect(), expect()).await;
                }
                serrano::lend((), move |cx, ()| cx.spawn(expect())).await;
                handle.submit(expect()).await.unwrap();
            })
        });
    });
}

#[test]
fn a_task_that_runs_inline_sees_its_own_value_and_not_its_hosts() {
    everywhere(|runtime, depth| {
        depth.run(runtime, |_| async {
            let without = future(id());
            assert_eq!(ID.scope(1, async { (without.await, ID.get()) }).await, (None, 1));
            let with = ID.sync_scope(2, || future(id()));
            assert_eq!(ID.scope(3, async { (with.await, ID.get()) }).await, (Some(2), 3));
            let with = ID.sync_scope(4, || future(id()));
            assert_eq!((with.await, id().await), (Some(4), None));
            assert_eq!(join(ID.scope(5, id()), id()).await, (Some(5), None));
        });
    });
}

#[test]
fn an_inner_scope_hides_only_its_own_key_and_only_for_its_length() {
    let both = || (ID.get(), OTHER.get());
    let inner = async move {
        assert_eq!(ID.scope(3, finish(async move { future(async move { both() }).await })).await, (3, 2));
        assert_eq!(caught(ID.scope(4, async { fail("inner") })).await, Err("inner".into()));
        both()
    };
    assert_eq!(watched("scopes", || block_on(ID.scope(1, OTHER.scope(2, inner)))), (1, 2));
}

#[test]
fn destructors_see_the_value_when_a_scope_or_a_task_is_cancelled() {
    each_runtime(|runtime| {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let stuck = || {
            let seen = seen.clone();
            let guard = OnDrop::new(move || seen.lock().unwrap().push(ID.try_with(|id| *id)));
            async move {
                let _guard = guard;
                pending::<()>().await;
            }
        };
        drop(ID.scope(1, stuck()));
        runtime.run(|_| {
            serrano::cancellable(async |all| {
                ID.sync_scope(2, || spawn(stuck()));
                all.cancel();
            })
        });
        assert_eq!(*seen.lock().unwrap(), [Some(1), Some(2)]);
    });
}

#[test]
fn the_value_outlives_its_scope_for_a_child_and_is_gone_when_the_finish_ends() {
    static HELD: TaskLocal<Token> = TaskLocal::new();
    each_runtime(|runtime| {
        let (drops, gate) = (DropCounter::new(), Gate::new());
        runtime.run(async |cx| {
            finish(async {
                let child = async {
                    gate.wait().await;
                    HELD.with(|_| assert_eq!(drops.dropped(), 0));
                };
                HELD.scope(drops.token(), async { cx.spawn(child) }).await;
                gate.open();
            })
            .await;
            drops.assert_all_dropped();
        });
    });
}

#[test]
fn reading_an_unset_value_names_the_remedy() {
    let message = panic_message(|| ID.get());
    assert!(message.contains("TaskLocal<u32>") && message.contains("try_with"), "{message}");
}

#[test]
fn a_stolen_branch_sees_the_value_and_lets_go_of_it() {
    static HELD: TaskLocal<Token> = TaskLocal::new();
    each_parallel_runtime(|runtime| {
        let (drops, stolen, closure_stolen) = (DropCounter::new(), &Gate::new(), &Gate::new());
        let look = |gate: &Gate| (HELD.try_with(|_| ()), gate.open()).0;
        let seen = Depth::Task.run(runtime, |cx| {
            HELD.scope(drops.token(), async move {
                let (_, branch) = cx.join(async move { stolen.block() }, async move { look(stolen) }).await;
                (branch, serrano::sync::join(|| closure_stolen.block(), || look(closure_stolen)).1)
            })
        });
        assert_eq!(seen, (Some(()), Some(())));
        eventually(|| drops.dropped() == 1);
    });
}
