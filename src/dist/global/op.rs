//! An array operation that has not been issued yet, and the ways to issue it.

use std::fmt;

use bytemuck::Pod;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Counter;
use super::issue::Single;
use super::op_future::{OpFuture, Stage};
use super::plan::Plan;
use super::record::Head;
use crate::Shared;
use crate::dist::engine::dispatch::start_task;
use crate::dist::engine::payload::Payload;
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
/// An operation on one element is issued as soon as it becomes a future, and dropping that only loses the result. If
/// the future of one on many is dropped, any of its elements may or may not be changed.
///
/// # Panics
/// As for any use of an [`Epoch`]. A panic in a registered update fails the epoch.
#[must_use = "an array operation does nothing until it is awaited, sent, posted or started"]
pub struct Op<'a, R> {
    epoch: &'a Epoch,
    work: Work<'a, R>,
}

enum Work<'a, R> {
    /// With its operand, and how to read the result from the fetched bytes.
    One(Single, Payload, fn(&[u8]) -> R),
    Many(Plan<'a>, Output<R>),
}

/// How to make a result, which fetched values are then written straight into.
struct Output<R> {
    /// Zeroes for this many elements, unless memory is short.
    blank: fn(usize) -> Option<R>,
    bytes: fn(&mut R) -> &mut [u8],
}

impl<'a, R> Op<'a, R> {
    #[inline(always)]
    pub(super) fn one(epoch: &'a Epoch, single: Single, operand: &[u8], read: fn(&[u8]) -> R) -> Self {
        Self { epoch, work: Work::One(single, Payload::new(operand), read) }
    }
}

impl<'a> Op<'a, ()> {
    pub(super) fn many(epoch: &'a Epoch, plan: Plan<'a>) -> Self {
        Self { epoch, work: Work::Many(plan, Output { blank: |_| Some(()), bytes: |()| &mut [] }) }
    }
}

impl<'a, T: Pod> Op<'a, Vec<T>> {
    pub(super) fn fetching_many(epoch: &'a Epoch, mut plan: Plan<'a>) -> Self {
        plan.head.fetch = true;
        let blank = |count| bytemuck::try_zeroed_vec(count).ok();
        Self {
            epoch,
            work: Work::Many(plan, Output { blank, bytes: |values| bytemuck::cast_slice_mut(values) }),
        }
    }
}

impl<R> Op<'_, R> {
    /// Makes each owner raise its `counter` by one for every element, after the operation has reached it.
    pub fn signal(mut self, counter: Counter) -> Self {
        let (Work::One(Single { head, .. }, ..) | Work::Many(Plan { head, .. }, _)) = &mut self.work;
        head.counter = Some(counter.index);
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
    #[inline(always)]
    pub fn send(self) -> impl Future<Output = Result<(), Error>> + Send {
        let epoch = self.epoch;
        // The common case is done here and now, so that its future is a few words.
        let rest: Result<Option<BoxFuture<'_, _>>, Error> = match self.work {
            Work::One(single, operand, _) => match single.owner(epoch) {
                Ok(owner) if epoch.should_pause(single.send(epoch, owner, &operand, None)) => {
                    Ok(Some(epoch.pause([owner]).map(Ok).boxed()))
                }
                outcome => outcome.map(|_| None),
            },
            Work::Many(plan, _) => {
                plan.check(epoch).map(|()| Some(async move { plan.issue(epoch, None).await }.boxed()))
            }
        };
        async move {
            crate::checkpoint().await;
            if let Some(rest) = rest? { rest.await } else { Ok(()) }
        }
    }

    /// Issues the operation one-way, as [`Epoch::post`] does a message.
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[inline(always)]
    pub fn post(self) -> Result<(), Error> {
        match self.work {
            Work::One(single, operand, _) => {
                _ = single.send(self.epoch, single.owner(self.epoch)?, &operand, None)
            }
            Work::Many(plan, _) => plan.post(self.epoch)?,
        }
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
    ///
    /// # Panics
    /// As for any use of an [`Epoch`].
    #[track_caller]
    pub fn start(self) -> Shared<Result<R, Error>>
    where
        R: Send + Sync + 'static,
    {
        let (promise, result) = crate::promise();
        let epoch = self.epoch.clone();
        let work = match self.work {
            Work::One(single, operand, read) => Work::One(single, operand, read),
            Work::Many(plan, output) => Work::Many(plan.into_owned(), output),
        };
        start_task(&self.epoch.state, async move { promise.put(Op { epoch: &epoch, work }.await) });
        result
    }
}

impl<'a, R: Send + 'a> IntoFuture for Op<'a, R> {
    type Output = Result<R, Error>;
    type IntoFuture = OpFuture<'a, R>;

    #[inline(always)]
    fn into_future(self) -> OpFuture<'a, R> {
        let epoch = self.epoch;
        OpFuture(match self.work {
            Work::One(single, operand, read) => match single.owner(epoch) {
                Err(cause) => Stage::Known { result: Some(Err(cause)), yields: false },
                Ok(owner) if owner == epoch.state.node.id => {
                    let result = Some(single.apply_here(epoch, &operand).map(|fetched| read(&fetched)));
                    // A task that polls a local element must let in the operation that it is waiting for.
                    Stage::Known { result, yields: epoch.state.wants_a_turn() }
                }
                Ok(owner) => {
                    let reply = epoch.state.replies.expect(epoch.lane());
                    // The reply is itself the back-pressure: a task has one operation under way at a time.
                    let _ = single.send(epoch, owner, &operand, Some(reply.token.0));
                    Stage::Asked { epoch, reply, array: single.shape.id, owner: owner as u32, read }
                }
            },
            Work::Many(plan, Output { blank, bytes }) => Stage::Many(Box::pin(async move {
                crate::checkpoint().await;
                plan.check(epoch)?;
                let mut result = blank(plan.count()).ok_or_else(|| plan.no_room_for_result(epoch))?;
                plan.issue(epoch, Some(bytes(&mut result))).await.map(|()| result)
            })),
        })
    }
}

impl<R> fmt::Debug for Op<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Work::One(Single { shape, head: Head { action, .. }, .. }, ..)
        | Work::Many(Plan { shape, head: Head { action, .. }, .. }, _)) = &self.work;
        f.debug_struct("Op").field("action", action).field("array", shape).finish()
    }
}
