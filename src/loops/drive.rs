//! Turns the pieces of a loop into join branches and tasks.

use super::consumer::Consumer;
use super::space::Split;
use super::splitter::{Caller, Loop, Next, Piece};
use super::{Site, chunk};
use crate::raw::demand;
use crate::tasks::{Cx, is_cancelled, yield_now};
use std::sync::Arc;

/// Runs a whole loop with a plain body, in the enclosing finish.
#[inline(always)]
#[expect(clippy::manual_async_fn, reason = "an `async fn` would keep a second copy of its arguments")]
pub(super) fn run<'env, P, C>(cx: Cx<'env>, work: Loop<C>, mut items: P) -> impl Future<Output = C::Output>
where
    P: Split + 'env,
    C: Consumer<P::Item, Partial: 'env> + 'env,
{
    async move {
        // Another executor's thread, or a job's root, must not run iterations itself.
        let may_inline = demand().is_some_and(|demand| demand.may_inline);
        let partial = if may_inline && work.is_sprint() {
            work.sprint(&mut items, Caller::Task)
        } else {
            Default::default()
        };
        if items.count() == 0 {
            return work.consumer.conclude(partial);
        }
        let (rest, work) = (work.rest(items, partial), Arc::new(work));
        let partial = if may_inline {
            start(cx, work.clone(), rest).await
        } else {
            cx.future(start(cx, work.clone(), rest)).await
        };
        work.consumer.conclude(partial)
    }
}

async fn start<'env, P, C>(cx: Cx<'env>, work: Arc<Loop<C>>, mut first: Piece<P, C::Partial>) -> C::Partial
where
    P: Split + 'env,
    C: Consumer<P::Item, Partial: 'env> + 'env,
{
    if first.has_begun() {
        give_way().await;
    }
    let Some((rest, probe)) = work.probe(&mut first) else { return run_piece(cx, work, first).await };
    let shared = work.clone();
    let rest = async move {
        if shared.was_quick(probe) { Err(rest) } else { Ok(run_piece(cx, shared, rest).await) }
    };
    match cx.join(run_piece(cx, work.clone(), first), rest).await {
        (mut partial, Ok(later)) => {
            work.consumer.append(&mut partial, later);
            partial
        }
        (partial, Err(rest)) => run_piece(cx, work, rest.taking_over(partial)).await,
    }
}

#[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proved `Send`")]
fn run_piece<'env, P, C>(
    cx: Cx<'env>,
    work: Arc<Loop<C>>,
    mut piece: Piece<P, C::Partial>,
) -> impl Future<Output = C::Partial> + Send + 'env
where
    P: Split + 'env,
    C: Consumer<P::Item, Partial: 'env> + 'env,
{
    async move {
        let later = loop {
            match work.advance(&mut piece, Caller::Task) {
                Next::Done => return piece.partial,
                Next::Offer(later) => break later,
                Next::Stop => {}
            }
            give_way().await;
        };
        let halves = cx.join(run_piece(cx, work.clone(), piece), run_piece(cx, work.clone(), later));
        let (mut partial, later) = halves.await;
        work.consumer.append(&mut partial, later);
        partial
    }
}

/// Lets the worker look around, or destroy the caller if it is cancelled.
pub(super) async fn give_way() {
    if is_cancelled() {
        yield_now().await;
    } else {
        // A join steps aside and keeps its worker. A yield would make the next worker give way in turn.
        crate::tasks::join(async {}, async {}).await;
    }
}

/// A task that runs a whole loop with an async body. Each chunk gets a task of the enclosing finish, since any
/// may wait for any other.
#[expect(clippy::manual_async_fn, reason = "a recursive `async fn` cannot be proved `Send`")]
pub(super) fn fan_out<'env, P, F, R>(
    cx: Cx<'env>,
    site: Site,
    body: Arc<F>,
    mut items: P,
) -> impl Future<Output = ()> + Send + 'env
where
    P: Split + 'env,
    F: Fn(P::Item) -> R + Send + Sync + 'env,
    R: Future<Output = ()> + Send + 'env,
{
    async move {
        let grain = items.grain().unwrap_or(1);
        while let chunks @ 2.. = items.count().div_ceil(grain) {
            cx.spawn(fan_out(cx, site, body.clone(), items.split_off(chunks / 2 * grain)));
        }
        chunk::run_async(site, &*body, items).await;
    }
}
