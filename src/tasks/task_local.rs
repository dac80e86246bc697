//! Task-locals, which children inherit.

use crate::raw::{Checkpoint, Hook, HookSet};
use std::any::{Any, type_name};
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::{self, Poll, ready};

/// A value that a future sees, and with it every task that it starts, at any depth and on any worker.
///
/// Declare it as a `static`. A child keeps the value that was set where it was started, even once that
/// [`scope`](TaskLocal::scope) has ended. Join branches and submitted jobs are children too. All of them share the
/// one value, which is dropped after the last.
///
/// ```
/// use serrano::TaskLocal;
///
/// static REQUEST: TaskLocal<u64> = TaskLocal::new();
///
/// serrano::run(|_| {
///     REQUEST.scope(7, async {
///         let seen = serrano::future(async { REQUEST.get() }).await;
///         assert_eq!(seen, 7);
///     })
/// });
/// assert_eq!(REQUEST.try_with(|id| *id), None);
/// ```
#[doc(alias = "task_local", alias = "LocalKey")]
pub struct TaskLocal<T> {
    /// The key is this field's address. Being a cell, it also keeps a `const`, which has no one address, from
    /// being borrowed for `'static`.
    identity: AtomicBool,
    _value: PhantomData<fn(T) -> T>,
}

impl<T: Send + Sync + 'static> TaskLocal<T> {
    /// A key that has no value anywhere yet.
    #[expect(clippy::new_without_default, reason = "only a `static` is of any use")]
    pub const fn new() -> Self {
        TaskLocal { identity: AtomicBool::new(false), _value: PhantomData }
    }

    /// Sets the value while `future` is polled or dropped. It hides any outer value, and works on any executor.
    ///
    /// # Cancel safety
    /// Dropping it drops `future`, whose destructors still see the value. It is no finish, and cancels no task.
    ///
    /// # Panics
    /// A panic in `future` passes through, and the outer value is back in force.
    pub fn scope<F: Future>(
        &'static self,
        value: T,
        future: F,
    ) -> impl Future<Output = F::Output> + use<T, F> {
        Bound { binding: self.bind(value), future: Some(future), checkpoint: Checkpoint::default() }
    }

    /// Sets the value during a plain call, such as one of [`run`](crate::run).
    ///
    /// ```
    /// static USER: serrano::TaskLocal<&str> = serrano::TaskLocal::new();
    ///
    /// assert_eq!(USER.sync_scope("root", || serrano::run(|_| async { USER.get() })), "root");
    /// ```
    pub fn sync_scope<R>(&'static self, value: T, code: impl FnOnce() -> R) -> R {
        self.bind(value).around(code)
    }

    /// Calls `read` with the value, or returns `None` if there is none.
    pub fn try_with<R>(&'static self, read: impl FnOnce(&T) -> R) -> Option<R> {
        let context = HookSet::current()?;
        let locals = context.hooks::<Locals>().next()?;
        locals.0.iter().find(|binding| binding.key == self.key())?.value.downcast_ref().map(read)
    }

    /// Calls `read` with the value.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn with<R>(&'static self, read: impl FnOnce(&T) -> R) -> R {
        match self.try_with(read) {
            Some(result) => result,
            None => panic!(
                "a `TaskLocal<{}>` was read where it has no value; set it with `scope`, or read it with `try_with`",
                type_name::<T>()
            ),
        }
    }

    /// A clone of the value.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn get(&'static self) -> T
    where
        T: Clone,
    {
        self.with(T::clone)
    }

    fn key(&'static self) -> usize {
        std::ptr::from_ref(&self.identity).addr()
    }

    fn bind(&'static self, value: T) -> Binding {
        Binding { key: self.key(), value: Arc::new(value) }
    }
}

opaque_debug!(TaskLocal<T>);

#[derive(Clone)]
struct Binding {
    key: usize,
    value: Arc<dyn Any + Send + Sync>,
}

impl Binding {
    fn around<R>(&self, code: impl FnOnce() -> R) -> R {
        let mut locals = Locals::current();
        locals.0.retain(|other| other.key != self.key);
        locals.0.push(self.clone());
        locals.around(code)
    }
}

/// Every value that is set, one for each key. Children share their parent's.
#[derive(Clone, Default)]
pub(crate) struct Locals(Vec<Binding>);

impl Hook for Locals {
    fn is_passive(&self) -> bool {
        true
    }
}

impl Locals {
    pub(crate) fn current() -> Locals {
        HookSet::current().and_then(|context| context.hooks::<Locals>().next().cloned()).unwrap_or_default()
    }

    pub(crate) fn around<R>(self, code: impl FnOnce() -> R) -> R {
        if self.0.is_empty() {
            return code();
        }
        HookSet::current_with(Arc::new(self), |hook| hook.is::<Locals>()).overlay(code)
    }
}

pin_project_lite::pin_project! {
    struct Bound<F> {
        binding: Binding,
        checkpoint: Checkpoint,
        #[pin]
        future: Option<F>,
    }

    impl<F> PinnedDrop for Bound<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if this.future.is_some() {
                this.binding.around(|| this.future.set(None));
            }
        }
    }
}

impl<F: Future> Future for Bound<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<F::Output> {
        let mut this = self.project();
        ready!(this.checkpoint.poll_once(cx.waker()));
        this.binding.around(|| {
            let future = this.future.as_mut().as_pin_mut();
            let future = future.expect("a `scope` was polled again after it gave its result; await it once");
            let output = ready!(future.poll(cx));
            this.future.set(None);
            Poll::Ready(output)
        })
    }
}
