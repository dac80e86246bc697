//! `#[main]` and `#[test]`. The macros' own crate tests `#[task]` and the error messages.

use crate::common::{in_own_process, panic_message};
use crate::programs::fib;
use futures::StreamExt;
use serrano::{Cx, fork, spawn, worker_index};
use std::error::Error;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

#[serrano::test]
async fn a_test_runs_on_a_worker() {
    assert!(worker_index().is_some());
    assert_eq!(fib(10).await, 55);
}

#[serrano::test(workers = 2)]
async fn a_test_may_take_the_token_and_return_an_error_that_is_not_send(
    cx: Cx<'_>,
) -> Result<(), Box<dyn Error>> {
    assert_eq!(cx.future(async { "7".parse::<u8>() }).await?, 7);
    Ok(())
}

#[serrano::test]
#[should_panic(expected = "in a child")]
async fn a_test_fails_when_its_task_does() {
    spawn(async { panic!("in a child") });
}

async fn forked_child_runs_first() -> bool {
    let ran = std::sync::Arc::new(AtomicBool::new(false));
    let flag = ran.clone();
    fork(async move { flag.store(true, SeqCst) }).await;
    ran.load(SeqCst)
}

#[serrano::test(workers = 1, policy = "work-first")]
async fn the_options_can_choose_work_first() {
    assert!(forked_child_runs_first().await);
}

#[serrano::test(policy = "help-first", workers = 1)]
async fn the_options_can_choose_help_first() {
    assert!(!forked_child_runs_first().await);
}

#[test]
fn main_waits_for_its_tasks_and_turns_an_error_into_the_exit_status() {
    static RAN: AtomicBool = AtomicBool::new(false);
    #[serrano::main(workers = 1, policy = "adaptive")]
    async fn main(cx: Cx<'_>) -> Result<(), Box<dyn Error>> {
        cx.spawn(async { RAN.store(true, SeqCst) });
        Err("expected".into())
    }
    assert_eq!(main(), ExitCode::FAILURE);
    assert!(RAN.load(SeqCst));
}

#[test]
#[cfg_attr(miri, ignore = "the default pool outlives the process")]
fn a_main_by_another_name_returns_its_value() {
    #[serrano::main]
    async fn compute() -> u64 {
        fib(10).await
    }
    assert_eq!(compute(), 55);
}

#[test]
fn main_names_the_setting_that_kept_its_pool_from_starting() {
    #[serrano::main(policy = "work-sharing")]
    async fn main() {}
    in_own_process(&[("SERRANO_WORKERS", "many")], || {
        assert!(panic_message(main).contains("SERRANO_WORKERS"))
    });
}

#[test]
fn a_task_may_recurse_through_every_loop_with_an_async_body() {
    static LEAVES: AtomicUsize = AtomicUsize::new(0);

    #[serrano::task]
    async fn walk(depth: u32) {
        let below = move |_: u32| walk(depth - 1);
        match depth {
            0 => _ = LEAVES.fetch_add(1, SeqCst),
            1 => serrano::forall(0..2, below).await,
            2 => serrano::forasync(0..2, below),
            3 => serrano::forall_phased(0..2, move |index, _| below(index)).await,
            4 => serrano::map_stream(futures::stream::iter(0..2), 2, below).collect().await,
            _ => serrano::try_forall(0..2, move |_| fallible(depth - 1, 1)).await.unwrap(),
        }
    }

    #[serrano::task]
    async fn fallible(depth: u32, levels: u32) -> Result<(), ()> {
        match levels {
            0 => serrano::future(walk(depth)).result().await.map_err(drop),
            _ => serrano::try_forall(0..1, move |_| fallible(depth, levels - 1)).await,
        }
    }

    #[serrano::task]
    async fn borrowing<'env>(cx: Cx<'env>, depth: u32, leaves: &'env AtomicUsize) {
        match depth {
            0 => _ = leaves.fetch_add(1, SeqCst),
            _ => cx.forall(0..3, move |_| borrowing(cx, depth - 1, leaves)).await,
        }
    }

    let leaves = AtomicUsize::new(0);
    serrano::run(|_| walk(5));
    serrano::run(|cx| borrowing(cx, 3, &leaves));
    assert_eq!((LEAVES.load(SeqCst), leaves.into_inner()), (32, 27));
}
