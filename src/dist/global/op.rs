//! An array operation that has not been issued yet, and the ways to issue it.

use std::fmt;
use std::pin::Pin;

use bytemuck::Pod;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Counter;
use super::plan::{Indices, Plan, Progress};
use super::record::Record;
use crate::Shared;
use crate::dist::engine::coalesce::Duties;
use crate::dist::engine::dispatch::start_task;
use crate::dist::{Epoch, Error};

/// Records of one operation whose replies may be outstanding, so that replies take a bounded amount of memory.
const MOST_UNANSWERED: usize = 64;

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
    output: Output<R>,
}

/// How to make a result, which fetched values are then written straight into.
struct Output<R> {
    /// Zeroes for this many elements, unless memory is short.
    blank: fn(usize) -> Option<R>,
    bytes: fn(&mut R) -> &mut [u8],
}

impl<'a> Op<'a, ()> {
    #[inline]
    pub(super) fn new(epoch: &'a Epoch, plan: Plan<'a>) -> Self {
        Self { epoch, plan, output: Output { blank: |_| Some(()), bytes: |()| &mut [] } }
    }
}

impl<'a, T: Pod> Op<'a, T> {
    #[inline]
    pub(super) fn fetching_one(epoch: &'a Epoch, mut plan: Plan<'a>) -> Self {
        plan.head.fetch = true;
        Self { epoch, plan, output: Output { blank: |_| Some(T::zeroed()), bytes: bytemuck::bytes_of_mut } }
    }
}

impl<'a, T: Pod> Op<'a, Vec<T>> {
    pub(super) fn fetching_many(epoch: &'a Epoch, mut plan: Plan<'a>) -> Self {
        plan.head.fetch = true;
        let blank = |count| bytemuck::try_zeroed_vec(count).ok();
        Self { epoch, plan, output: Output { blank, bytes: |values| bytemuck::cast_slice_mut(values) } }
    }
}

impl<R> Op<'_, R> {
    /// Makes each owner raise its `counter` by one for every element, after the operation has reached it.
    pub fn signal(mut self, counter: Counter) -> Self {
        self.plan.head.counter = Some(counter.index);
        self
    }

    /// Issues the operation one-way, as [`Epoch::send`] does a message. An operation on one element is sent by the
    /// call itself, and one on many as the future is polled.
    ///
    /// # Cancel safety
    /// If the future of an operation on many elements is dropped, only some of it may have been sent.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[inline]
    pub fn send(self) -> impl Future<Output = Result<(), Error>> + Send {
        let Self { epoch, plan, .. } = self;
        // The common case is done here and now, so that its future is two words and never copies the plan.
        let rest: Result<Option<BoxFuture<'_, _>>, Error> = match plan.indices {
            Indices::One(index) => post_one(epoch, &plan, index).map(|(owner, duties)| {
                epoch.should_pause(duties).then(|| epoch.pause([owner]).map(Ok).boxed())
            }),
            _ => {
                plan.check(epoch).map(|()| Some(async move { issue_many(epoch, &plan, None).await }.boxed()))
            }
        };
        async move { if let Some(rest) = rest? { rest.await } else { Ok(()) } }
    }

    /// Issues the operation one-way, as [`Epoch::post`] does a message.
    #[inline]
    pub fn post(self) -> Result<(), Error> {
        let Self { epoch, plan, .. } = self;
        if let Indices::One(index) = plan.indices {
            return post_one(epoch, &plan, index).map(drop);
        }
        plan.check(epoch)?;
        let mut progress = Progress::default();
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
        let (epoch, plan, output) = (self.epoch.clone(), self.plan.into_owned(), self.output);
        start_task(&self.epoch.state, async move { promise.put(Op { epoch: &epoch, plan, output }.await) });
        result
    }
}

impl<'a, R: Send + 'a> IntoFuture for Op<'a, R> {
    type Output = Result<R, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send + 'a>>;

    #[inline]
    fn into_future(self) -> Self::IntoFuture {
        let Indices::One(index) = self.plan.indices else {
            return Box::pin(async move {
                let mut result = self.blank()?;
                issue_many(self.epoch, &self.plan, Some((self.output.bytes)(&mut result)))
                    .await
                    .map(|()| result)
            });
        };
        Box::pin(async move {
            let (epoch, plan, mut result) = (self.epoch, &self.plan, self.blank()?);
            let owner = plan.owner(epoch, index);
            if owner == epoch.state.node.id {
                let (index, mut fetched) = ([index.to_le_bytes()], Vec::new());
                plan.apply_here(
                    epoch,
                    &Record { head: plan.head, ..plan.single(&index, None) },
                    &mut fetched,
                )?;
                (self.output.bytes)(&mut result).copy_from_slice(&fetched);
            } else {
                let reply = epoch.state.replies.expect(epoch.lane());
                // The reply is itself the back-pressure: a task has one operation under way at a time.
                let _ = plan.send(epoch, owner, &plan.single(&[index.to_le_bytes()], Some(reply.token.0)));
                let reply = reply.await?;
                (self.output.bytes)(&mut result).copy_from_slice(plan.unpack(epoch, owner, 1, &reply)?);
                return Ok(result);
            }
            // A task that polls a local element must let in the operation that it is waiting for.
            if epoch.state.wants_a_turn() {
                crate::yield_now().await;
            }
            Ok(result)
        })
    }
}

impl<R> Op<'_, R> {
    /// Checks the operation, and makes room for its result.
    #[inline]
    fn blank(&self) -> Result<R, Error> {
        self.plan.check(self.epoch)?;
        (self.output.blank)(self.plan.count()).ok_or_else(|| self.plan.no_room_for_result(self.epoch))
    }
}

#[inline]
fn post_one(epoch: &Epoch, plan: &Plan<'_>, index: u64) -> Result<(usize, Duties), Error> {
    plan.check(epoch)?;
    let owner = plan.owner(epoch, index);
    Ok((owner, plan.send(epoch, owner, &plan.single(&[index.to_le_bytes()], None))))
}

/// The operation is awaited if there is somewhere for `fetched` values to go, be it empty.
async fn issue_many(epoch: &Epoch, plan: &Plan<'_>, fetched: Option<&mut [u8]>) -> Result<(), Error> {
    let mut progress = Progress::default();
    progress.fetched = fetched;
    while let Some(duties) = plan.step(epoch, &mut progress)? {
        if epoch.should_pause(duties) || epoch.state.wants_a_turn() {
            epoch.pause(std::mem::take(&mut progress.sent_to)).await;
        }
        plan.collect(epoch, &mut progress, MOST_UNANSWERED).await?;
    }
    plan.collect(epoch, &mut progress, 0).await
}

impl<R> fmt::Debug for Op<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Op").field("action", &self.plan.head.action).field("array", &self.plan.shape).finish()
    }
}
