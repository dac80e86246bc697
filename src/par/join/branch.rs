//! One future of a join, and then its result.

use super::wakes::Progress;
use crate::raw::{Failure, catch_poll, contain};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

pin_project_lite::pin_project! {
    /// A value for which `stops` holds ends the join.
    pub(super) struct Branch<F: Future, S> {
        #[pin]
        stage: Stage<F>,
        stops: S,
    }
}

pin_project_lite::pin_project! {
    #[project = PinnedStage]
    #[project_replace = OwnedStage]
    enum Stage<F: Future> {
        Running { #[pin] future: F },
        Done { value: F::Output },
        Failed { failure: Failure },
        Gone,
    }
}

/// A branch, whatever its type.
pub(super) trait Step: Send {
    fn poll(self: Pin<&mut Self>, waker: &Waker) -> Progress;

    fn progress(&self) -> Progress;

    /// Drops a future that is unfinished.
    fn cancel(self: Pin<&mut Self>);
}

impl<F: Future, S> Branch<F, S> {
    #[inline(always)]
    pub(super) fn new(future: F, stops: S) -> Self {
        Branch { stage: Stage::Running { future }, stops }
    }

    #[inline(always)]
    pub(super) fn has_failed(&self) -> bool {
        matches!(self.stage, Stage::Failed { .. })
    }

    /// `None` if the branch panicked or was cancelled.
    #[inline(always)]
    pub(super) fn take_value(self: Pin<&mut Self>) -> Option<F::Output> {
        let is_done = matches!(self.stage, Stage::Done { .. });
        match is_done.then(
            #[inline(always)]
            || self.project().stage.project_replace(Stage::Gone),
        ) {
            Some(OwnedStage::Done { value }) => Some(value),
            _ => None,
        }
    }

    /// Leaves nothing in the branch.
    pub(super) fn take_failure(self: Pin<&mut Self>) -> Option<Failure> {
        let mut taken = None;
        contain(|| {
            if let OwnedStage::Failed { failure } = self.project().stage.project_replace(Stage::Gone) {
                taken = Some(failure);
            }
        });
        taken
    }

    #[cold]
    fn fail(self: Pin<&mut Self>, failure: Failure) {
        contain(|| self.project().stage.set(Stage::Failed { failure }));
    }
}

impl<F: Future<Output: Send> + Send, S: Fn(&F::Output) -> bool + Send> Step for Branch<F, S> {
    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, waker: &Waker) -> Progress {
        let mut this = self.as_mut().project();
        let PinnedStage::Running { future } = this.stage.as_mut().project() else { return self.progress() };
        match catch_poll(|| future.poll(&mut Context::from_waker(waker)), Poll::is_pending) {
            Ok(Poll::Pending) => Progress::Pending,
            Ok(Poll::Ready(value)) => {
                let progress = if (this.stops)(&value) { Progress::Stopped } else { Progress::Done };
                // The value is stored even if the future's destructor panics.
                contain(|| this.stage.set(Stage::Done { value }));
                progress
            }
            Err(failure) => {
                self.fail(failure);
                Progress::Stopped
            }
        }
    }

    #[inline(always)]
    fn progress(&self) -> Progress {
        match &self.stage {
            Stage::Running { .. } => Progress::Pending,
            Stage::Done { value } if !(self.stops)(value) => Progress::Done,
            _ => Progress::Stopped,
        }
    }

    fn cancel(self: Pin<&mut Self>) {
        if let Stage::Running { .. } = self.stage {
            contain(|| self.project().stage.set(Stage::Gone));
        }
    }
}
