//! An array operation that has not been issued yet, and the ways to issue it.

use std::fmt;
use std::pin::Pin;

use super::Counter;
use super::plan::{Indices, Plan};
use super::record::Record;
use crate::Shared;
use crate::dist::engine::coalesce::Duties;
use crate::dist::engine::dispatch::start_task;
use crate::dist::{Epoch, Error};

/// An operation on an [`Array`](super::Array), which does nothing until it is issued in one of four ways.
///
/// | Form | Gives | Has taken effect |
/// |---|---|---|
/// | `op.await` | the result | on return |
/// | [`op.send().await`](Self::send) | nothing, and waits only for credit | when the epoch ends |
/// | [`op.post()`](Self::post) | nothing, and never waits | when the epoch ends |
/// | [`op.start()`](Self::start) | a promise of the result | when that is kept, and the epoch waits for it |
///
/// # Errors
/// An index out of range, or a freed array, is an error at the caller in every form, and nothing of that operation
/// is applied. The epoch carries on.
///
/// # Cancel safety
/// If an operation's future is dropped after its first poll, any of its elements may or may not be changed.
///
/// # Panics
/// As for any use of an [`Epoch`]. A panic in a registered update fails the epoch.
#[must_use = "an array operation does nothing until it is awaited, sent, posted or started"]
pub struct Op<'a, R> {
    epoch: &'a Epoch,
    plan: Plan<'a>,
    /// Makes the result from the fetched bytes.
    decode: fn(&[u8]) -> R,
}

impl<'a> Op<'a, ()> {
    #[inline]
    pub(super) fn new(epoch: &'a Epoch, plan: Plan<'a>) -> Self {
        Self { epoch, plan, decode: |_| () }
    }
}

impl<'a, R> Op<'a, R> {
    #[inline]
    pub(super) fn fetching(epoch: &'a Epoch, mut plan: Plan<'a>, decode: fn(&[u8]) -> R) -> Self {
        plan.head.fetch = true;
        Self { epoch, plan, decode }
    }

    /// Makes each owner raise its `counter` by one for every element, after the operation has reached it.
    pub fn signal(mut self, counter: Counter) -> Self {
        self.plan.head.counter = Some(counter.index);
        self
    }

    /// Issues the operation one-way, as [`Epoch::send`] does a message.
    #[inline]
    pub async fn send(self) -> Result<(), Error> {
        let Self { epoch, plan, .. } = self;
        let Indices::One(index) = plan.indices else {
            return Box::pin(issue_many(epoch, &plan, false)).await.map(drop);
        };
        let (owner, duties) = post_one(epoch, &plan, index)?;
        if epoch.should_pause(duties) {
            Box::pin(epoch.pause([owner])).await;
        }
        Ok(())
    }

    /// Issues the operation one-way, as [`Epoch::post`] does a message.
    #[inline]
    pub fn post(self) -> Result<(), Error> {
        let Self { epoch, plan, .. } = self;
        if let Indices::One(index) = plan.indices {
            return post_one(epoch, &plan, index).map(drop);
        }
        let mut progress = plan.begin(epoch, false)?;
        while plan.step(epoch, &mut progress)?.is_some() {}
        Ok(())
    }

    /// Issues the operation in a task of the epoch, and gives a promise of its result. This is the one-way form
    /// of a read: after the epoch, [`Shared::try_get`] has the value. If the epoch fails, the promise is broken.
    ///
    /// ```
    /// # use serrano::dist::{Cluster, Distribution};
    /// # Cluster::new().ranks(2).run(async |rank| {
    /// # let array = rank.allocate::<u64>("array", 4, Distribution::cyclic()).await?;
    /// let later = rank.epoch(async |epoch| Ok(array.get(&epoch, 3).start())).await?;
    /// assert_eq!(later.try_get(), Some(&Ok(0)));
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn start(self) -> Shared<Result<R, Error>>
    where
        R: Send + Sync + 'static,
    {
        let (promise, result) = crate::promise();
        let (epoch, plan, decode) = (self.epoch.clone(), self.plan.into_owned(), self.decode);
        start_task(&self.epoch.state, async move { promise.put(Op { epoch: &epoch, plan, decode }.await) });
        result
    }
}

impl<'a, R: 'a> IntoFuture for Op<'a, R> {
    type Output = Result<R, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    #[inline]
    fn into_future(self) -> Self::IntoFuture {
        let Self { epoch, plan, decode } = self;
        let Indices::One(index) = plan.indices else {
            return Box::pin(
                async move { issue_many(epoch, &plan, true).await.map(|fetched| decode(&fetched)) },
            );
        };
        Box::pin(async move {
            plan.check(epoch)?;
            let (owner, index) = (plan.owner(epoch, index), [index.to_le_bytes()]);
            if owner == epoch.state.node.id {
                let mut fetched = Vec::new();
                plan.apply_here(
                    epoch,
                    &Record { head: plan.head, ..plan.single(&index, None) },
                    &mut fetched,
                )?;
                // A task that polls a local element must let in the operation that it is waiting for.
                if epoch.state.wants_a_turn() {
                    crate::yield_now().await;
                }
                return Ok(decode(&fetched));
            }
            let reply = epoch.state.replies.expect(epoch.lane());
            // The reply is itself the back-pressure: a task has one operation under way at a time.
            let _ = plan.send(epoch, owner, &plan.single(&index, Some(reply.token.0)));
            plan.unpack(epoch, owner, 1, &reply.await).map(decode)
        })
    }
}

#[inline]
fn post_one(epoch: &Epoch, plan: &Plan<'_>, index: u64) -> Result<(usize, Duties), Error> {
    plan.check(epoch)?;
    let owner = plan.owner(epoch, index);
    Ok((owner, plan.send(epoch, owner, &plan.single(&[index.to_le_bytes()], None))))
}

/// Gives the fetched bytes, if the operation is `awaited`.
async fn issue_many(epoch: &Epoch, plan: &Plan<'_>, awaited: bool) -> Result<Vec<u8>, Error> {
    let mut progress = plan.begin(epoch, awaited)?;
    while let Some(duties) = plan.step(epoch, &mut progress)? {
        if epoch.should_pause(duties) || epoch.state.wants_a_turn() {
            epoch.pause(std::mem::take(&mut progress.sent_to)).await;
        }
    }
    plan.collect(epoch, &mut progress).await?;
    Ok(progress.fetched)
}

impl<R> fmt::Debug for Op<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Op").field("action", &self.plan.head.action).field("array", &self.plan.shape).finish()
    }
}
