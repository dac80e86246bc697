//! Carries out the loops of tasks. Each runner is a task of the enclosing finish, so none holds a thread for another.

use super::Site;
use super::crew::{Carrier, Exit};
use super::engine::{AnyLoop, Loop, Solo};
use super::pipeline::{Sink, Stage};
use super::space::{Divisible, Split};
use crate::raw::observe::{Logical, Within};
use crate::raw::{Contained, Start, demand};
use crate::tasks::{Cx, is_cancelled, yield_now};
use std::sync::Arc;
use std::time::Instant;

/// A loop that is complete once the finish around it has ended.
pub(super) enum Started<P, S: Stage<P>, K: Sink<S::Item>> {
    Solo(Solo<P, S, K>),
    /// With its result, if it was completed in a dash.
    Shared(Arc<Loop<P, S, K>>, Option<Contained<K::Partial>>),
}

impl<P: Divisible, S: Stage<P>, K: Sink<S::Item>> Started<P, S, K> {
    #[inline(always)]
    pub(super) fn conclude(self) -> (S, K::Output) {
        match self {
            Started::Solo(solo) => solo.conclude(),
            Started::Shared(work, whole) => {
                let work = Arc::into_inner(work).expect("a finish outlasts its tasks");
                match whole {
                    Some(whole) => work.conclude_dash(whole),
                    None => work.conclude(),
                }
            }
        }
    }
}

/// Runs a loop with a plain body, perhaps leaving some of it to tasks of the enclosing finish, and gives it to `then`.
#[inline(always)]
#[expect(clippy::manual_async_fn, reason = "an `async fn` would keep a second copy of its arguments")]
pub(super) fn start<'env, P, S, K, T>(
    cx: Cx<'env>,
    mut solo: Solo<P, S, K>,
    then: impl FnOnce(Started<P, S, K>) -> T + Send,
) -> impl Future<Output = T> + Send
where
    P: Divisible + 'env,
    S: Stage<P> + 'env,
    K: Sink<S::Item, Partial: 'env, Room: 'env> + 'env,
{
    async move {
        // Another executor's thread, or a job's root, must not run iterations itself.
        let may_inline = demand().is_some_and(|demand| demand.may_inline);
        if may_inline && solo.sprint(true) {
            return then(Started::Solo(solo));
        }
        let mut must_give_way = solo.has_begun();
        let work = {
            let (work, opening) = solo.share(may_inline);
            let work = Arc::new(work);
            if let Some(opening) = opening {
                let shared: Shared<'env> = work.clone();
                if let whole @ Some(_) = work.dash(opening, &Tasks { cx, work: &shared, is_short: true }) {
                    return then(Started::Shared(work, whole));
                }
                must_give_way = must_suspend(true);
            }
            work
        };
        if must_give_way {
            give_way().await;
        }
        if may_inline {
            take_part(cx, work.clone()).await;
        } else {
            cx.spawn(take_part(cx, work.clone()));
        }
        then(Started::Shared(work, None))
    }
}

type Shared<'env> = Arc<dyn AnyLoop + Send + 'env>;

struct Tasks<'a, 'env> {
    cx: Cx<'env>,
    work: &'a Shared<'env>,
    is_short: bool,
}

impl Carrier for Tasks<'_, '_> {
    fn invite(&self) {
        let (cx, work) = (self.cx, self.work.clone());
        cx.spawn(async move {
            if work.crew().arrive() {
                take_part(cx, work).await;
            }
        });
    }

    fn must_leave(&mut self, _: Option<Instant>) -> bool {
        must_suspend(self.is_short)
    }
}

async fn take_part<'env>(cx: Cx<'env>, work: Shared<'env>) {
    let is_short = work.layout().is_short();
    while work.take_part(&mut Tasks { cx, work: &work, is_short }) == Exit::Left {
        give_way().await;
    }
}

/// Whether the running task must give way, or be destroyed. A short loop leaves its cancellation to the tick.
#[inline(always)]
fn must_suspend(is_short: bool) -> bool {
    match demand() {
        Some(demand) if !demand.never_inlines => demand.must_give_way || !is_short && is_cancelled(),
        // A blocking pool would need another thread for each task that gave way.
        _ => is_cancelled(),
    }
}

/// Lets the worker look around, or destroy the caller if it is cancelled.
async fn give_way() {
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
        // Otherwise a seeded run could never let a later chunk go first.
        #[cfg(feature = "testing")]
        if crate::primitives::explorer::is_seeded() {
            crate::raw::Checkpoint::default().await;
        }
        while items.count() > 0 {
            let start = |item| Within::new(Logical::start(Start::Iteration, site), || body(item));
            let Some(iteration) = items.take_front(1).next().map(start) else { return };
            iteration.await;
            if items.count() > 0 && must_suspend(false) {
                give_way().await;
            }
        }
    }
}
