//! Logical tasks: code that its parent runs as a plain call, but that might have run in parallel, such as one
//! iteration of a loop. Observers see each as a child, so that what they find does not depend on how a loop was
//! split.

use super::{Event, SLOTS, Site, may_be_observed};
use crate::raw::hooks::{HookSet, Start};
use std::borrow::Borrow;
use std::pin::Pin;
use std::task::{self, Poll};

/// A child of the enclosing finish in the eyes of observers, and nothing if there are none. Dropping it ends it.
pub(crate) struct Logical([Option<HookSet>; SLOTS]);

impl Logical {
    /// Whether `start` would make anything. A hot loop asks once, before it begins.
    #[inline(always)]
    pub(crate) fn is_wanted() -> bool {
        may_be_observed() && HookSet::is_observed()
    }

    /// Whether every observer would take a whole run of a loop's iterations for one child.
    pub(crate) fn may_be_a_run() -> bool {
        HookSet::observers_take_runs()
    }

    #[inline(always)]
    pub(crate) fn start(how: Start, site: Site) -> Logical {
        Logical(std::array::from_fn(|_| Logical::is_wanted().then(|| HookSet::derive(how, site)).flatten()))
    }

    /// Runs the whole of a child, for a caller that has asked `is_wanted`. It shares its parent's hook set.
    pub(crate) fn run<R>(how: Start, site: Site, code: impl FnOnce() -> R) -> R {
        struct Ending;
        impl Drop for Ending {
            fn drop(&mut self) {
                HookSet::tell(Event::Return);
            }
        }
        HookSet::tell(Event::Call { how, site });
        let _ending = Ending;
        code()
    }

    #[inline(always)]
    fn hook_set(&self) -> Option<&HookSet> {
        self.0.first()?.as_ref()
    }

    #[inline(always)]
    pub(crate) fn exists(&self) -> bool {
        self.hook_set().is_some()
    }

    /// Runs a part of the child.
    #[inline(always)]
    pub(crate) fn around<R>(&self, code: impl FnOnce() -> R) -> R {
        let _switch = self.hook_set().map(HookSet::switch);
        code()
    }
}

impl Drop for Logical {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(hook_set) = self.hook_set() {
            hook_set.around(|| hook_set.end());
        }
    }
}

pin_project_lite::pin_project! {
    /// A future that is made and polled as a part of a logical task, which it owns or borrows.
    pub(crate) struct Within<L, F> {
        #[pin]
        future: F,
        task: L,
    }
}

impl<L: Borrow<Logical>, F: Future> Within<L, F> {
    #[inline(always)]
    pub(crate) fn new(task: L, make: impl FnOnce() -> F) -> Self {
        Within { future: task.borrow().around(make), task }
    }
}

impl<L: Borrow<Logical>, F: Future> Future for Within<L, F> {
    type Output = F::Output;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        L::borrow(this.task).around(|| this.future.poll(cx))
    }
}
