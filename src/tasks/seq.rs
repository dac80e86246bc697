//! The `seq` clause: where a condition holds, the parent runs the body itself and no task is made.

use super::{Cx, Fork, Handle, Join};
use crate::raw::observe::Name;
use crate::raw::{Checkpoint, InOrder, InPlace, Joinable, Unstarted, checkpoint};
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

impl<'env> Cx<'env> {
    /// [`fork`](Cx::fork), unless `seq` holds: then the caller runs `task` to its end as a plain call, and no
    /// task is made. That keeps small work on one worker, in program order. It saves little time, since the body goes
    /// on the heap: for speed, call a plain function once the work is small.
    ///
    /// ```
    /// use serrano::Cx;
    ///
    /// #[serrano::task]
    /// async fn clear<'env>(cx: Cx<'env>, bytes: &'env mut [u8]) {
    ///     if bytes.len() <= 2 {
    ///         return bytes.fill(0);
    ///     }
    ///     let (left, right) = bytes.split_at_mut(bytes.len() / 2);
    ///     cx.fork_seq(left.len() < 100, clear(cx, left)).await;
    ///     cx.fork_seq(right.len() < 100, clear(cx, right)).await;
    /// }
    ///
    /// let mut bytes = [7; 1000];
    /// serrano::run(|cx| clear(cx, &mut bytes));
    /// assert_eq!(bytes, [0; 1000]);
    /// ```
    ///
    /// Like any plain call, a body that is run this way uses the native stack.
    ///
    /// # Cancel safety
    /// As for [`fork`](Cx::fork). Dropping it also drops a body that the caller was running.
    ///
    /// # Panics
    /// As for [`fork`](Cx::fork). A body that the caller runs panics in the caller.
    #[inline(always)]
    pub fn fork_seq<F>(self, seq: bool, task: F) -> impl Future<Output = ()> + Send + use<'env, F>
    where
        F: Future<Output = ()> + Send + 'env,
    {
        if seq {
            ForkSeq::Seq(self, InPlace::new(task), Checkpoint::default())
        } else {
            ForkSeq::Parallel(self.fork(task))
        }
    }

    /// [`future`](Cx::future), unless `seq` holds: then the caller runs `task` to its end, and no task is made.
    /// Either way the `.await` gives a [`Handle`], to be awaited in turn for the value.
    ///
    /// ```
    /// use serrano::Cx;
    ///
    /// #[serrano::task]
    /// async fn sum<'env>(cx: Cx<'env>, numbers: &'env [u64]) -> u64 {
    ///     if numbers.len() <= 4 {
    ///         return numbers.iter().sum();
    ///     }
    ///     let (left, right) = numbers.split_at(numbers.len() / 2);
    ///     let small = numbers.len() < 100;
    ///     let left = cx.future_seq(small, sum(cx, left)).await;
    ///     let right = cx.future_seq(small, sum(cx, right)).await;
    ///     right.await + left.await
    /// }
    ///
    /// let numbers: Vec<u64> = (1..=1000).collect();
    /// assert_eq!(serrano::run(|cx| sum(cx, &numbers)), 500_500);
    /// ```
    ///
    /// # Cancel safety
    /// Dropping it before it gives the handle drops `task`.
    ///
    /// # Panics
    /// A panic in `task` is kept in the handle, whoever ran it.
    #[inline(always)]
    pub fn future_seq<F>(
        self,
        seq: bool,
        task: F,
    ) -> impl Future<Output = Handle<F::Output>> + Send + use<'env, F>
    where
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        if seq {
            FutureSeq::Seq(self, InPlace::new(task), Checkpoint::default())
        } else {
            FutureSeq::Parallel(self, Some(Unstarted::new(task)), Name::of_child())
        }
    }

    /// [`join`](Cx::join), unless `seq` holds: then the caller runs `a` to its end and then `b`, and no task is
    /// made. So `a` must not wait for `b`.
    ///
    /// ```
    /// #[serrano::task]
    /// async fn fib(n: u32) -> u64 {
    ///     if n < 2 {
    ///         return n.into();
    ///     }
    ///     let (a, b) = serrano::join_seq(n < 15, fib(n - 1), fib(n - 2)).await;
    ///     a + b
    /// }
    ///
    /// assert_eq!(serrano::run(|_| fib(20)), 6765);
    /// ```
    ///
    /// # Cancel safety
    /// As for [`join`](Cx::join).
    ///
    /// # Panics
    /// A panic in either branch is raised at the `.await`.
    #[inline(always)]
    pub fn join_seq<A, B>(
        self,
        seq: bool,
        a: A,
        b: B,
    ) -> impl Future<Output = (A::Output, B::Output)> + Send + use<'env, A, B>
    where
        A: Future<Output: Send + 'env> + Send + 'env,
        B: Future<Output: Send + 'env> + Send + 'env,
    {
        if seq {
            JoinSeq::Seq(self, InOrder::new(a, b), Checkpoint::default())
        } else {
            JoinSeq::Parallel(self.join(a, b))
        }
    }
}

/// [`Cx::fork_seq`] for a task that borrows nothing.
///
/// # Cancel safety
/// As for [`Cx::fork_seq`].
///
/// # Panics
/// As for [`Cx::fork_seq`], and if it is awaited outside any finish.
#[inline(always)]
pub fn fork_seq<F>(seq: bool, task: F) -> impl Future<Output = ()> + Send
where
    F: Future<Output = ()> + Send + 'static,
{
    Cx::EVERYWHERE.fork_seq(seq, task)
}

/// [`Cx::future_seq`] for a task that borrows nothing.
///
/// # Cancel safety
/// As for [`Cx::future_seq`].
///
/// # Panics
/// As for [`Cx::future_seq`], and if it is awaited outside any finish.
#[inline(always)]
pub fn future_seq<F>(seq: bool, task: F) -> impl Future<Output = Handle<F::Output>> + Send
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    Cx::EVERYWHERE.future_seq(seq, task)
}

/// [`Cx::join_seq`] for futures that borrow nothing. It works from any executor, but futures that it polls in place
/// get no finish from it.
///
/// # Cancel safety
/// As for [`Cx::join_seq`].
///
/// # Panics
/// As for [`Cx::join_seq`].
#[inline(always)]
pub fn join_seq<A, B>(seq: bool, a: A, b: B) -> impl Future<Output = (A::Output, B::Output)> + Send
where
    A: Future<Output: Send + 'static> + Send + 'static,
    B: Future<Output: Send + 'static> + Send + 'static,
{
    Cx::EVERYWHERE.join_seq(seq, a, b)
}

// Each checks its token even when it makes no task, so that misuse does not depend on the condition.

enum ForkSeq<'env, F: Future> {
    Seq(Cx<'env>, InPlace<F>, Checkpoint),
    Parallel(Fork<F>),
}

impl<F: Future<Output = ()>> Future for ForkSeq<'_, F> {
    type Output = ();

    #[inline(always)]
    #[track_caller]
    fn poll(self: Pin<&mut Self>, waker: &mut Context<'_>) -> Poll<()> {
        match self.get_mut() {
            ForkSeq::Parallel(fork) => Pin::new(fork).poll(waker),
            ForkSeq::Seq(cx, body, checkpoint) => {
                cx.region.check("fork_seq");
                ready!(checkpoint.poll_once(waker.waker()));
                body.poll(waker)
            }
        }
    }
}

enum FutureSeq<'env, F: Future> {
    Seq(Cx<'env>, InPlace<F>, Checkpoint),
    Parallel(Cx<'env>, Option<Unstarted<Joinable<F>>>, Name),
}

impl<'env, F: Future<Output: Send + 'env> + Send + 'env> Future for FutureSeq<'env, F> {
    type Output = Handle<F::Output>;

    #[inline(always)]
    #[track_caller]
    fn poll(self: Pin<&mut Self>, waker: &mut Context<'_>) -> Poll<Self::Output> {
        match self.get_mut() {
            FutureSeq::Seq(cx, body, checkpoint) => {
                cx.region.check("future_seq");
                ready!(checkpoint.poll_once(waker.waker()));
                body.poll_into_handle(waker).map(Handle::new)
            }
            FutureSeq::Parallel(cx, frame, name) => {
                ready!(checkpoint(waker.waker()));
                let frame = frame
                    .take()
                    .expect("a future was polled again after it gave its result; await it only once");
                if name.text().is_some() {
                    let start = || cx.region.future_in(frame, "future_seq");
                    return Poll::Ready(Handle::new(name.introduce(Some(Location::caller()), start)));
                }
                Poll::Ready(Handle::new(cx.region.future_in(frame, "future_seq")))
            }
        }
    }
}

enum JoinSeq<'env, A: Future, B: Future> {
    Seq(Cx<'env>, InOrder<A, B>, Checkpoint),
    Parallel(Join<A, B>),
}

impl<A: Future, B: Future> Future for JoinSeq<'_, A, B> {
    type Output = (A::Output, B::Output);

    #[inline(always)]
    #[track_caller]
    fn poll(self: Pin<&mut Self>, waker: &mut Context<'_>) -> Poll<Self::Output> {
        match self.get_mut() {
            JoinSeq::Parallel(join) => Pin::new(join).poll(waker),
            JoinSeq::Seq(cx, bodies, checkpoint) => {
                if !cx.region.is_everywhere() {
                    cx.region.check("join_seq");
                }
                ready!(checkpoint.poll_once(waker.waker()));
                bodies.poll(waker)
            }
        }
    }
}
