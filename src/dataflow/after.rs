//! Data-driven tasks, and waiting for several values at once.

use super::shared::{Settled, Shared};
use crate::raw::{Checkpoint, checkpoint};
use crate::tasks::{Cx, Handle};
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

/// A set of values to wait for: a [`Shared`], a reference to one, a [`Handle`], or an array, vector, slice,
/// `Option` or tuple (of up to six) of such sets. No other type can implement this.
///
/// A value has *settled* once it is there or never will be: its promise was dropped, or its task panicked or was
/// cancelled. Waiting does not count as looking at a panic, so one that no reader sees still fails a finish.
pub trait Inputs {
    /// What is kept while the values are awaited: a clone of each `Shared`, and no borrow of the set. It is `Send`
    /// if the values are `Send` and `Sync`. Name it only in bounds, since the type itself may change.
    type Wait: Wait;

    #[doc(hidden)]
    fn into_wait(self, _: Seal) -> Self::Wait;
}

/// Other crates cannot name it, so they cannot implement `Inputs`.
#[derive(Debug)]
pub struct Seal;

pub trait Wait: Unpin {
    /// Waits for one input at a time, and lets go of those that have settled.
    fn poll_settled(&mut self, waker: &Waker) -> Poll<()>;
}

impl<T> Wait for Settled<T> {
    #[inline]
    fn poll_settled(&mut self, waker: &Waker) -> Poll<()> {
        self.poll(waker)
    }
}

impl<W: Wait> Wait for Option<W> {
    #[inline]
    fn poll_settled(&mut self, waker: &Waker) -> Poll<()> {
        if let Some(wait) = self {
            ready!(wait.poll_settled(waker));
            *self = None;
        }
        Poll::Ready(())
    }
}

impl<W: Wait, const N: usize> Wait for [Option<W>; N] {
    #[inline]
    fn poll_settled(&mut self, waker: &Waker) -> Poll<()> {
        if self.iter_mut().all(|wait| wait.poll_settled(waker).is_ready()) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

impl<W: Wait> Wait for Vec<W> {
    fn poll_settled(&mut self, waker: &Waker) -> Poll<()> {
        while let Some(last) = self.last_mut() {
            ready!(last.poll_settled(waker));
            self.pop();
        }
        Poll::Ready(())
    }
}

impl<T> Inputs for Shared<T> {
    type Wait = Settled<T>;

    fn into_wait(self, _: Seal) -> Settled<T> {
        Settled::new(self)
    }
}

impl<T> Inputs for Handle<T> {
    type Wait = Settled<T>;

    fn into_wait(self, _: Seal) -> Settled<T> {
        Settled::new(self.shared())
    }
}

impl<I: Inputs + Clone> Inputs for &I {
    type Wait = I::Wait;

    fn into_wait(self, _: Seal) -> I::Wait {
        I::into_wait(self.clone(), Seal)
    }
}

impl<I: Inputs> Inputs for Option<I> {
    type Wait = Option<I::Wait>;

    fn into_wait(self, _: Seal) -> Self::Wait {
        self.map(|inputs| inputs.into_wait(Seal))
    }
}

impl<I: Inputs, const N: usize> Inputs for [I; N] {
    type Wait = [Option<I::Wait>; N];

    fn into_wait(self, _: Seal) -> Self::Wait {
        self.map(|inputs| Some(inputs.into_wait(Seal)))
    }
}

impl<I: Inputs> Inputs for Vec<I> {
    type Wait = Vec<I::Wait>;

    fn into_wait(self, _: Seal) -> Self::Wait {
        self.into_iter().map(|inputs| inputs.into_wait(Seal)).collect()
    }
}

impl<I: Inputs + Clone> Inputs for &[I] {
    type Wait = Vec<I::Wait>;

    fn into_wait(self, _: Seal) -> Self::Wait {
        self.to_vec().into_wait(Seal)
    }
}

macro_rules! tuples {
    ($(($($name:ident $index:tt),+))+) => {$(
        impl<$($name: Wait),+> Wait for ($(Option<$name>,)+) {
            #[inline]
            fn poll_settled(&mut self, waker: &Waker) -> Poll<()> {
                $(ready!(self.$index.poll_settled(waker));)+
                Poll::Ready(())
            }
        }

        impl<$($name: Inputs),+> Inputs for ($($name,)+) {
            type Wait = ($(Option<$name::Wait>,)+);

            fn into_wait(self, _: Seal) -> Self::Wait {
                ($(Some(self.$index.into_wait(Seal)),)+)
            }
        }
    )+};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

pin_project_lite::pin_project! {
    struct After<W, F> {
        wait: Option<W>,
        #[pin]
        task: F,
    }
}

impl<W: Wait, F> After<W, F> {
    #[inline]
    fn new(inputs: impl Inputs<Wait = W>, task: F) -> Self {
        After { wait: Some(inputs.into_wait(Seal)), task }
    }
}

impl<W: Wait, F: Future> Future for After<W, F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        ready!(this.wait.poll_settled(cx.waker()));
        this.task.poll(cx)
    }
}

impl<'env> Cx<'env> {
    /// Habanero's `asyncAwait`: like [`spawn`](Cx::spawn), but `task` is first polled once all of its
    /// [`Inputs`] have settled, even those that failed. The enclosing finish waits for it from this call on.
    ///
    /// ```
    /// let ((put_width, width), (put_height, height)) = (serrano::promise(), serrano::promise());
    /// let mut area = None;
    /// serrano::run(|cx| {
    ///     cx.spawn_after([&width, &height], async {
    ///         area = width.try_get().zip(height.try_get()).map(|(w, h)| w * h);
    ///     });
    ///     put_width.put(6);
    ///     put_height.put(7);
    ///     async {}
    /// });
    /// assert_eq!(area, Some(42));
    /// ```
    ///
    /// # Panics
    /// As for [`spawn`](Cx::spawn).
    #[inline]
    #[track_caller]
    pub fn spawn_after(
        self,
        inputs: impl Inputs<Wait: Send + 'env>,
        task: impl Future<Output = ()> + Send + 'env,
    ) {
        self.region.check("spawn_after");
        self.spawn(After::new(inputs, task));
    }

    /// Like [`spawn_after`](Cx::spawn_after), with a [`Handle`] to await the task's result.
    ///
    /// ```
    /// let answer = serrano::run(async |cx| {
    ///     let half = cx.future(async { 21 }).shared();
    ///     cx.future_after(half.clone(), async move { half.try_get().map(|n| 2 * n) }).await
    /// });
    /// assert_eq!(answer, Some(42));
    /// ```
    ///
    /// # Cancel safety
    /// Dropping the handle does not cancel the task, which belongs to the enclosing finish.
    ///
    /// # Panics
    /// Awaiting the handle raises a panic of the task. If the handle is dropped instead, the finish raises it.
    #[inline]
    #[track_caller]
    pub fn future_after<F>(self, inputs: impl Inputs<Wait: Send + 'env>, task: F) -> Handle<F::Output>
    where
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        self.region.check("future_after");
        self.future(After::new(inputs, task))
    }
}

/// [`Cx::spawn_after`] for a task that borrows nothing.
///
/// # Panics
/// Outside any finish.
#[inline]
#[track_caller]
pub fn spawn_after(
    inputs: impl Inputs<Wait: Send + 'static>,
    task: impl Future<Output = ()> + Send + 'static,
) {
    Cx::EVERYWHERE.spawn_after(inputs, task);
}

/// [`Cx::future_after`] for a task that borrows nothing.
///
/// # Cancel safety
/// As for [`Cx::future_after`].
///
/// # Panics
/// As for [`Cx::future_after`], and outside any finish.
#[inline]
#[track_caller]
pub fn future_after<F>(inputs: impl Inputs<Wait: Send + 'static>, task: F) -> Handle<F::Output>
where
    F: Future<Output: Send + 'static> + Send + 'static,
{
    Cx::EVERYWHERE.future_after(inputs, task)
}

/// Waits until all of the [`Inputs`] have settled, even those that failed. It works on any executor.
///
/// ```
/// serrano::run(async |cx| {
///     let (name, age) = (cx.future(async { "Ada" }).shared(), cx.future(async { 36 }).shared());
///     serrano::wait_all((&name, &age)).await;
///     assert_eq!((name.try_get(), age.try_get()), (Some(&"Ada"), Some(&36)));
/// });
/// ```
///
/// # Cancel safety
/// Dropping it loses nothing but the inputs that it was given.
///
/// # Panics
/// Never.
#[doc(alias = "join_all")]
pub fn wait_all<I: Inputs>(inputs: I) -> impl Future<Output = ()> + Unpin {
    After::new(inputs, Checkpoint::default())
}

/// Waits until one of `choices` has settled, even by failing, and gives the position of the first that has.
/// The others go on. It works on any executor.
///
/// ```
/// let ((_slow, never), (quick, soon)) = (serrano::promise::<u32>(), serrano::promise());
/// quick.put(7);
/// assert_eq!(serrano::run(|_| serrano::wait_any([&never, &soon])), 1);
/// ```
///
/// # Cancel safety
/// Dropping it loses nothing but the inputs that it was given.
///
/// # Panics
/// If there are no choices, since it would wait for ever.
#[doc(alias = "select", alias = "select_all")]
#[track_caller]
pub fn wait_any<I: Inputs>(choices: impl IntoIterator<Item = I>) -> impl Future<Output = usize> + Unpin {
    let mut waits: Vec<I::Wait> = choices.into_iter().map(|inputs| inputs.into_wait(Seal)).collect();
    assert!(
        !waits.is_empty(),
        "`wait_any` was given nothing, so it would wait for ever; give it at least one input"
    );
    poll_fn(move |cx| {
        let first = waits.iter_mut().position(|wait| wait.poll_settled(cx.waker()).is_ready());
        first.map_or(Poll::Pending, |first| checkpoint(cx.waker()).map(|()| first))
    })
}
