//! Feature `tokio`.
#![cfg(not(miri))]

use crate::common::*;
use futures::executor::block_on;
use serrano::{ErrorKind, Runtime, future, join};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

const AN_HOUR: Duration = Duration::from_secs(3600);

fn both(setup: Setup) -> (tokio::runtime::Runtime, Runtime) {
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let ours = setup.builder().tokio(tokio.handle().clone()).build().unwrap();
    (tokio, ours)
}

fn each_pair(test: impl Fn(tokio::runtime::Runtime, Runtime)) {
    for setup in every_setup() {
        let (tokio, ours) = both(setup);
        watched(&format!("{setup:?}"), || test(tokio, ours));
    }
}

/// Opens `waiting` once `future` has been polled.
async fn announced<F: Future>(waiting: Gate, future: F) -> F::Output {
    futures::future::join(future, async { waiting.open() }).await.0
}

#[test]
fn tasks_use_timers_sockets_and_spawn() {
    each_pair(|_tokio, ours| {
        ours.run(|_| async {
            future(async { sleep(Duration::from_millis(1)).await }).await;
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            let receive = async move { listener.accept().await.unwrap().0.read_u32().await.unwrap() };
            let send = async move { TcpStream::connect(address).await.unwrap().write_u32(7).await.unwrap() };
            assert_eq!(join(receive, send).await.0, 7);
            assert_eq!(future(async { tokio::spawn(async { 8 }).await.unwrap() }).await, 8);
        });
    });
}

#[test]
fn a_tokio_timeout_in_a_task_cancels_a_finish() {
    each_pair(|_tokio, ours| {
        let drops = DropCounter::new();
        ours.run(async |cx| {
            let endless = serrano::finish(async { cx.spawn(drops.track(sleep(AN_HOUR))) });
            assert!(timeout(Duration::from_millis(1), endless).await.is_err());
        });
        drops.assert_all_dropped();
    });
}

#[test]
fn tokio_may_shut_down_first() {
    each_pair(|tokio, ours| {
        let waiting = Gate::after(2);
        let (first, second) = (waiting.clone(), waiting.clone());
        let sleeper = ours.submit(async { announced(first, sleep(AN_HOUR)).await });
        let acceptor = ours.submit(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            announced(second, listener.accept()).await
        });
        waiting.block();
        drop(tokio);
        assert!(block_on(caught(sleeper)).unwrap_err().contains("shutdown"));
        assert!(block_on(acceptor).unwrap().is_err());
        assert_eq!(ours.run(|_| join(async { 1 }, async { 2 })), (1, 2));
    });
}

#[test]
fn serrano_may_shut_down_first_even_inside_tokio() {
    each_pair(|tokio, ours| {
        let (waiting, drops) = (Gate::new(), DropCounter::new());
        let asleep = waiting.clone();
        let job = tokio.spawn(ours.submit(drops.track(async { announced(asleep, sleep(AN_HOUR)).await })));
        tokio.block_on(async {
            waiting.wait().await;
            drop(ours);
            drops.assert_all_dropped();
            assert_eq!(job.await.unwrap().unwrap_err().kind(), ErrorKind::Shutdown);
            sleep(Duration::from_millis(1)).await;
        });
    });
}

#[test]
fn a_call_under_unblock_keeps_the_tokio_context_and_leaves_its_thread_without_one() {
    let one_thread = serrano::UnblockPool::new(1);
    each_pair(|_tokio, ours| {
        let call = || tokio::runtime::Handle::current().block_on(tokio::spawn(async { 42 })).unwrap();
        assert_eq!(ours.run(|_| one_thread.unblock(call)), 42);
        assert!(block_on(one_thread.unblock(|| tokio::runtime::Handle::try_current().is_err())));
    });
}
