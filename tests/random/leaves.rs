//! Runs the constructs that have no children.

use crate::common::fail;
use crate::program::{Construct, Node};
use crate::world::{ACCOUNTS, INJECTED, World, foreign_wake};
use futures::FutureExt;
use serrano::space::{enumerate, grain};
use serrano::*;
use std::future::{poll_fn, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::Poll;

/// Yields as another crate would, by waking itself.
async fn foreign_yield() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        cx.waker().wake_by_ref();
        if std::mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Awaits something that is ready, for as long as `goes_on` says.
pub async fn spin_while(node: &Node, mut goes_on: impl FnMut() -> bool) {
    let ((promise, value), object) = (promise(), Isolated::new(()));
    promise.put(());
    while goes_on() {
        match node.style / 64 % 5 {
            0 => *value.get().await,
            1 => wait_all(&value).await,
            2 if !node.is_held => object.with(|()| ()).await,
            3 => finish(ready(())).await,
            _ => fork_seq(true, ready(())).boxed().await,
        }
    }
}

pub async fn spin(node: &Node) {
    // Waiting for a turn can take a few ticks, so most only count.
    if !node.style.is_multiple_of(8) {
        let mut turns = 0..30 * node.count;
        return spin_while(node, || turns.next().is_some()).await;
    }
    let has_run = Arc::new(AtomicBool::new(false));
    let flag = has_run.clone();
    let both = async move {
        spawn(async move { flag.store(true, Relaxed) });
        spin_while(node, || !has_run.load(Relaxed)).await;
    };
    finish(both).await;
}

pub async fn pause(node: &Node) {
    match node.style % 4 {
        0 => foreign_wake().await,
        1 if node.count == 1 => unblock(|| {}).await,
        2 if node.count == 1 => foreign_yield().await,
        _ => {
            for _ in 1..node.count * (node.style % 4) {
                yield_now().await;
            }
        }
    }
}

pub async fn isolate(world: &World, node: &Node) {
    let ends = [node.count % ACCOUNTS, (node.count + 1 + node.style / 3 % 2) % ACCOUNTS];
    let occupy = move |used: &[usize]| {
        let was_free = used.iter().all(|&account| !world.in_use[account].swap(true, Relaxed));
        world.require(was_free, || format!("the section of node {} overlapped another", node.id));
        std::thread::yield_now();
        used.iter().for_each(|&account| world.in_use[account].store(false, Relaxed));
    };
    let [from, to] = ends.map(|account| &world.accounts[account]);
    let transfer = move |section: &Section<'_>| {
        *section.write(from) -= 1;
        occupy(&ends);
        *section.write(to) += 1;
    };
    match node.style % 3 {
        0 => isolated((from, to), transfer).await,
        1 => isolated_global(transfer).await,
        _ => from.with(move |_| occupy(&ends[..1])).await,
    }
}

pub async fn plain_loop<'env>(cx: Cx<'env>, node: &'env Node) -> u64 {
    let all = 0..node.count;
    let item = move |index| {
        if node.construct == Construct::FailingLoop && index + 1 == node.count {
            fail(INJECTED);
        }
        node.item(index)
    };
    match node.style % 8 {
        0 => cx.map_reduce(all, item, |a, b| a + b).await.unwrap(),
        1 => cx.map(grain(all, node.count.div_ceil(5)), item).await.into_iter().sum(),
        2 => cx.forall_with(all, || 0, move |sum, index| *sum += item(index)).await.into_iter().sum(),
        3 => finish_sum(move |sum| cx.forall((0..1, all), move |(_, index)| sum.put(item(index)))).await,
        4 => {
            let values = cx.lend(vec![0; node.count], move |cx, values| {
                cx.forasync(enumerate(values), move |(index, value)| *value = item(index));
            });
            values.await.into_iter().sum()
        }
        5 => cx.try_map(all, move |index| Ok::<_, ()>(item(index))).await.unwrap().into_iter().sum(),
        6 => sync::map_reduce(all, item, |a, b| a + b).unwrap(),
        _ => {
            let sum = &AtomicU64::new(0);
            sync::scope(|scope| {
                for first in 0..3 {
                    let third = all.clone().skip(first).step_by(3);
                    scope.spawn(move |_| _ = sum.fetch_add(third.map(item).sum(), Relaxed));
                }
            });
            sum.load(Relaxed)
        }
    }
}
