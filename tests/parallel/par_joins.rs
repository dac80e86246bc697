//! `par::join` and its kin: futures that borrow, polled side by side.

use crate::common::*;
use futures::channel::{mpsc, oneshot};
use futures::executor::block_on;
use futures::{FutureExt, SinkExt, StreamExt};
use serrano::{TaskLocal, par, yield_now};
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};

/// Runs `test` in a task of every kind of pool, on tokio's only thread, and under a plain `block_on`.
fn on_every_executor<F: Future<Output = ()> + Send>(test: impl Fn() -> F + Sync) {
    each_runtime(|runtime| runtime.run(async |cx| cx.future(test()).await));
    watched("tokio", || tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(test()));
    watched("block_on", || block_on(test()));
}

#[serrano::task]
async fn merge_sort(numbers: &mut [u32]) {
    if numbers.len() > 8 {
        let (left, right) = numbers.split_at_mut(numbers.len() / 2);
        par::join(merge_sort(left), merge_sort(right)).await;
    }
    numbers.sort();
}

#[serrano::task]
async fn fib(n: u32) -> u64 {
    if n < 2 {
        return n.into();
    }
    let (a, b) = par::join(fib(n - 1), fib(n - 2)).await;
    a + b
}

#[test]
fn branches_borrow_their_callers_locals() {
    on_every_executor(|| async {
        let mut numbers: Vec<u32> = (0..3_000).map(|n| n * 7919 % 3_000).collect();
        merge_sort(&mut numbers).await;
        assert!(numbers.into_iter().eq(0..3_000));
        assert_eq!(fib(18).await, 2584);
    });
}

#[test]
fn branches_may_await_each_other() {
    on_every_executor(|| async {
        let ((mut ping, mut pings), (mut pong, mut pongs)) = (mpsc::channel(0), mpsc::channel(0));
        let asks = async {
            for n in 0..200 {
                ping.send(n).await.unwrap();
                assert_eq!(pongs.next().await, Some(n + 1));
            }
        };
        let answers = async {
            for _ in 0..200 {
                pong.send(pings.next().await.unwrap() + 1).await.unwrap();
                yield_now().await;
            }
        };
        par::join(asks, answers).await;
    });
}

/// One branch wakes the other, and then holds its thread until that has run again.
#[test]
fn a_branch_that_is_woken_while_the_other_runs_is_polled_at_once() {
    each_parallel_runtime(|runtime| {
        for (is_swapped, is_nested) in [(false, false), (true, false), (false, true), (true, true)] {
            let exchange = async || {
                let ((ask, asked), has_waited, answered) = (oneshot::channel(), Gate::new(), Gate::new());
                let waits = async {
                    let mut asked = pin!(asked);
                    poll_fn(|cx| (asked.as_mut().poll(cx), has_waited.open()).0).await.unwrap();
                    answered.open();
                };
                let holds = async {
                    has_waited.block();
                    ask.send(()).unwrap();
                    answered.block();
                };
                if is_swapped { par::join(holds, waits).await } else { par::join(waits, holds).await }
            };
            // The join before it has looked at the clock, which lets a nested one take the fast path.
            let nested = async {
                par::join(async {}, async {}).await;
                exchange().await
            };
            runtime.run(async |_| match is_nested {
                true => par::join(nested, async {}).await.0,
                false => exchange().await,
            });
        }
    });
}

#[test]
fn a_wake_polls_only_its_own_branch() {
    let (polls, idle_polls) = (&[const { AtomicUsize::new(0) }; 64], &mut [0; 64]);
    let (mut senders, receivers): (Vec<_>, Vec<_>) = (0..64).map(|_| oneshot::channel::<()>()).unzip();
    let counted = receivers.into_iter().zip(polls).map(|(mut receiver, polls)| {
        poll_fn(move |cx| (polls.fetch_add(1, SeqCst), receiver.poll_unpin(cx)).1)
    });
    let mut all = pin!(par::join_all(counted));
    let mut poll_often = || {
        let mut cx = Context::from_waker(Waker::noop());
        (0..2_000).for_each(|_| assert!(all.as_mut().poll(&mut cx).is_pending()));
    };
    poll_often();
    *idle_polls = polls.each_ref().map(|polls| polls.load(SeqCst));
    assert!(!idle_polls.contains(&0));
    senders.remove(37).send(()).unwrap();
    poll_often();
    idle_polls[37] += 1;
    assert_eq!(polls.each_ref().map(|polls| polls.load(SeqCst)), *idle_polls);
}

#[serrano::task]
async fn lopsided(
    depth: usize,
    is_left: bool,
    bottom: &mut oneshot::Receiver<()>,
    reached: &AtomicBool,
) -> usize {
    if depth == 0 {
        reached.store(true, SeqCst);
        _ = bottom.await;
        return 0;
    }
    let deeper = lopsided(depth - 1, is_left, bottom, reached);
    1 + if is_left { par::join(deeper, async {}).await.0 } else { par::join(async {}, deeper).await.1 }
}

#[test]
fn a_deep_lopsided_tree_is_polled_woken_and_dropped_on_small_stacks() {
    let depth = sized(30_000, 50);
    let runtime = serrano::Runtime::builder().workers(2).stack_size(256 << 10).build().unwrap();
    for (is_left, is_dropped) in [(true, true), (false, true), (true, false), (false, false)] {
        let descend = async || {
            let ((wake, mut bottom), reached) = (oneshot::channel(), AtomicBool::new(false));
            let mut tree = pin!(lopsided(depth, is_left, &mut bottom, &reached));
            while !reached.load(SeqCst) {
                assert!(futures::poll!(tree.as_mut()).is_pending());
                yield_now().await;
            }
            if !is_dropped {
                wake.send(()).unwrap();
                assert_eq!(tree.await, depth);
            }
        };
        watched("on a worker", || runtime.run(async |_| descend().await));
        watched("block_on", || block_on(descend()));
    }
}

#[test]
fn an_endless_recursion_gives_way_and_can_be_dropped() {
    on_every_executor(|| async {
        let mut endless = pin!(fib(90));
        for _ in 0..2 {
            assert!(futures::poll!(endless.as_mut()).is_pending());
        }
    });
}

#[test]
fn an_error_or_a_panic_stops_a_branch_that_would_never_end() {
    on_every_executor(|| async {
        let drops = DropCounter::new();
        let endless = || drops.track(async { Ok(fib(90).await) });
        assert_eq!(par::try_join(async { Err::<(), _>("first") }, endless()).await, Err("first"));
        assert_eq!(par::try_join(endless(), async { Err::<(), _>("second") }).await, Err("second"));
        let fails = async { fail("branch") };
        assert_eq!(caught(par::join(drops.track(pending::<()>()), fails)).await, Err("branch".into()));
        let some_fail =
            (0..9).map(async |n| if n == 6 { Err(n) } else { drops.track(pending::<Result<(), _>>()).await });
        assert_eq!(par::try_join_all(some_fail).await, Err(6));
        drops.assert_all_dropped();
    });
}

#[test]
fn any_number_of_futures_give_their_values_in_order() {
    on_every_executor(|| async {
        for count in [0, 1, 2, 37] {
            let double = async |n: usize| (yield_now().await, 2 * n).1;
            assert!(par::join_all((0..count).map(double)).await.into_iter().eq((0..count).map(|n| 2 * n)));
        }
    });
}

#[test]
fn a_join_under_a_block_on_in_a_branch_ends() {
    each_policy(2, |runtime| {
        let nested = async { block_on(fib(25)) };
        assert_eq!(runtime.run(|_| par::join(nested, fib(20))), (75_025, 6765));
    });
}

#[test]
fn tasks_that_a_branch_starts_may_wait_for_a_later_poll() {
    on_every_executor(|| async {
        let (send, receive) = oneshot::channel();
        let starts = serrano::finish(async { serrano::spawn(async { receive.await.unwrap() }) });
        let mut both = pin!(par::join(starts, async {}));
        assert!(futures::poll!(both.as_mut()).is_pending());
        send.send(()).unwrap();
        both.await;
    });
}

#[test]
fn a_stolen_branch_has_its_pollers_task_locals_and_tokio_context() {
    static NAME: TaskLocal<u8> = TaskLocal::new();
    let meeting = Gate::after(2);
    let look = async || {
        meeting.meet();
        (
            NAME.try_with(|name| *name),
            !cfg!(feature = "tokio") || tokio::runtime::Handle::try_current().is_ok(),
        )
    };
    let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let seen = watched("tokio", || tokio.block_on(NAME.scope(7, par::join(look(), look()))));
    assert_eq!(seen, ((Some(7), true), (Some(7), true)));
}

/// A seeded tree whose leaves yield, wait for a neighbour's thread, fail or panic.
#[serrano::task]
async fn random_tree(seed: u64, cells: &mut [u32], faults: u32, drops: &DropCounter) -> Result<(), ()> {
    let (_token, mut random) = (drops.token(), fastrand::Rng::with_seed(seed));
    for _ in 0..random.u8(..8).saturating_sub(5) {
        yield_now().await;
    }
    if let [cell] = cells {
        *cell += 1;
        match random.u32(..200) {
            fault if fault >= faults => {}
            fault if fault % 2 == 0 => return Err(()),
            _ => fail("leaf"),
        }
        return Ok(());
    }
    let (left, right) = cells.split_at_mut(random.usize(1..cells.len()));
    let (left, right) =
        (random_tree(random.u64(..), left, faults, drops), random_tree(random.u64(..), right, faults, drops));
    par::try_join(left, right).await.map(drop)
}

#[test]
fn random_trees_run_each_leaf_at_most_once_however_they_end() {
    let seeds = AtomicUsize::new(0);
    on_every_executor(|| async {
        for _ in 0..sized(12, 2) {
            let seed = seeds.fetch_add(1, SeqCst) as u64;
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut cells, drops) = (vec![0; 100], DropCounter::new());
            let (faults, mut polls_left) =
                (random.u32(..3) * 2, if random.bool() { random.usize(1..6) } else { usize::MAX });
            let mut tree = Box::pin(caught(random_tree(seed, &mut cells, faults, &drops)));
            let ended = poll_fn(|cx| match polls_left.checked_sub(1) {
                Some(fewer) => (polls_left = fewer, tree.as_mut().poll(cx).map(Some)).1,
                None => Poll::Ready(None),
            });
            let ended = ended.await;
            if ended.is_none() && random.bool() {
                // Nothing may touch the cells once they are gone, which a sanitizer would see.
                std::mem::forget(tree);
                continue;
            }
            drop(tree);
            drops.assert_all_dropped();
            let is_whole = ended == Some(Ok(Ok(())));
            assert!(cells.iter().all(|&cell| cell == 1 || cell == 0 && !is_whole), "seed {seed}");
            assert!(faults > 0 || ended.is_none() || is_whole, "seed {seed}");
        }
    });
}

#[serrano::task]
async fn at_depth(depth: usize, leaf: &(dyn Fn() + Sync)) {
    if depth == 0 { leaf() } else { _ = par::join(at_depth(depth - 1, leaf), async {}).await }
}

#[test]
fn a_leaf_on_a_new_stack_can_call_its_own_runtime_and_another() {
    let other = serrano::Runtime::builder().workers(1).build().unwrap();
    let runtime = serrano::Runtime::builder().workers(2).places(2).stack_size(256 << 10).build().unwrap();
    let leaf = || {
        assert_eq!(std::thread::current().name(), Some("serrano-deep"));
        assert_eq!((serrano::here(), serrano::RuntimeHandle::current().workers()), (1, 2));
        assert_eq!((runtime.run(|_| async { 1 }), other.run(|_| async { 2 })), (1, 2));
        assert_eq!((runtime.install(|| 3), block_on(other.submit(async { 4 })).unwrap()), (3, 4));
    };
    watched("a deep leaf", || runtime.run(async |cx| cx.spawn_at(1, at_depth(2_000, &leaf))));
}
