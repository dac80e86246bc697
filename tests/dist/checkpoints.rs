//! Every future of the distributed layer lets other tasks run, even where one rank makes it ready at once.

use crate::kit::{Outcome, ranks, run};
use futures::FutureExt;
use serrano::dist::{Distribution, Map, Placement, Rank};
use std::future::{IntoFuture, poll_fn};
use std::pin::pin;
use std::task::Poll;

/// Ends once `endless` has suspended, which is where it could be cancelled too.
async fn suspends(endless: impl Future<Output = ()>) {
    let mut endless = pin!(endless);
    poll_fn(|cx| Poll::Ready(assert!(endless.poll_unpin(cx).is_pending()))).await;
}

/// Awaits each future in a loop, until that has suspended. The loop then ends between two turns, since a collective
/// call must not be dropped.
macro_rules! each_suspends {
    ($($future:expr,)+) => {$({
        let has_suspended = std::sync::atomic::AtomicBool::new(false);
        let mut turns = Box::pin(async {
            while !has_suspended.load(std::sync::atomic::Ordering::Relaxed) {
                _ = $future.await;
            }
        });
        suspends(&mut turns).await;
        has_suspended.store(true, std::sync::atomic::Ordering::Relaxed);
        turns.await;
    })+};
}

async fn every_future(rank: Rank) -> Outcome {
    let (handler, procedure) = (rank.handler::<u8>("handler"), rank.procedure::<(), ()>("procedure"));
    let (each, map) = (rank.parallel_loop::<()>("loop"), Map::<u8, u8>::new(&rank, "map", |_, _| {}));
    rank.on(handler, |_, _| {});
    rank.on_request(procedure, |_, ()| async {});
    rank.on_iteration(each, |_, _, ()| async { Ok(()) });
    let array = rank.allocate::<u64>("array", 4, Distribution::cyclic()).await?;
    let freed = rank.allocate::<u64>("freed", 4, Distribution::cyclic()).await?;
    rank.free(freed).await?;
    each_suspends! {
        rank.barrier(),
        rank.gather(0, 1),
        map.len(),
        rank.lines([""; 0]),
        rank.all_reduce(1, |a, b| a + b),
        rank.allocate::<u8>("empty", 0, Distribution::cyclic()),
        rank.free(freed),
        rank.epoch(async |_| Ok(())),
        rank.epoch_reduce(async |_| Ok(()), |()| (), |(), ()| ()),
        rank.lead(async |_| Ok(())),
    }
    rank.epoch(|epoch| async move {
        each_suspends! {
            epoch.send(handler, 0, 1),
            epoch.broadcast(handler, 1),
            epoch.send_all(handler, [(0, 1); 0]),
            epoch.fence(0),
            epoch.quiet(),
            epoch.request(procedure, 0, ()),
            epoch.request_all(procedure, ()),
            epoch.forall(each, 0..0, Placement::Here, ()),
            epoch.allocate::<u8>("empty", 0, Distribution::cyclic()),
            epoch.free(freed),
            map.insert(&epoch, 1, 1),
            map.update(&epoch, 1, 1),
            map.get(&epoch, 1),
            map.get_many(&epoch, []),
            map.remove(&epoch, 1),
            array.get(&epoch, 0).into_future(),
            array.get(&epoch, 99).into_future(),
            array.get_range(&epoch, 0..0).into_future(),
            array.get_range(&epoch, 0..99).into_future(),
            array.put(&epoch, 0, 1).send(),
            array.put(&epoch, 99, 1).send(),
            array.put_range(&epoch, 0, &[]).send(),
        }
        Ok(())
    })
    .await
}

#[test]
#[cfg_attr(miri, ignore = "too long")]
fn a_loop_of_any_await_suspends() {
    run(ranks(1), every_future);
}
