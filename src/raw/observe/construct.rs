//! Library calls that start tasks from lines of ours, such as a sort. Observers charge those tasks to the user's call.

use super::{Event, Origin, SLOTS, Site, may_be_observed, notice};
use crate::raw::worker::Current;
use std::any::TypeId;
use std::cell::Cell;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};

/// Only the feature `analysis` listens.
const IS_WANTED: bool = cfg!(feature = "analysis");

#[derive(Clone, Copy)]
pub(crate) struct Construct {
    pub(crate) site: Site,
    /// Describes the type of its closure, which has the user's functions in its name even if `site` is rayon's.
    pub(crate) closure: Option<fn() -> (TypeId, &'static str)>,
    pub(crate) manner: Manner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manner {
    /// It divides its work as it sees fit.
    Splits,
    /// It runs two branches that the user gave.
    Forks,
    /// It is a poll of something that is counted elsewhere: a finish, or one of those after its first.
    GoesOn,
    /// It runs one closure on a worker, and waits for that.
    MovesToPool,
    /// It starts a job, and does not wait.
    Submits,
}

std::thread_local! {
    /// For a caller that has no hooks to tell yet.
    static INNERMOST: Cell<Option<Construct>> = const { Cell::new(None) };
}

/// Until it is dropped, this thread is in a construct.
pub(crate) struct Entered([Option<(Option<Construct>, bool)>; SLOTS]);

impl Construct {
    #[inline(always)]
    pub(crate) fn at(site: Site) -> Construct {
        Construct { site, closure: None, manner: Manner::Splits }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn of_caller(manner: Manner) -> Construct {
        Construct { manner, ..Construct::at(Location::caller()) }
    }

    /// Names it after the type `F` too.
    #[inline(always)]
    pub(crate) fn running<F>(self, _closure: &F) -> Construct {
        #[cfg(feature = "analysis")]
        return Construct { closure: Some(|| (typeid::of::<F>(), std::any::type_name::<F>())), ..self };
        #[cfg(not(feature = "analysis"))]
        self
    }

    /// The one that this thread is in, for [`Observer::adopt`](super::Observer::adopt).
    pub(crate) fn innermost() -> Option<Construct> {
        INNERMOST.get()
    }

    #[inline(always)]
    pub(crate) fn enter(self) -> Entered {
        Entered(std::array::from_fn(|_| {
            IS_WANTED.then(|| {
                let is_told = may_be_observed() && self.manner != Manner::Submits;
                if is_told {
                    notice(|| Event::Enter(self));
                }
                (INNERMOST.replace(Some(self)), is_told)
            })
        }))
    }
}

impl Drop for Entered {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(&Some((outer, is_told))) = self.0.first() {
            INNERMOST.set(outer);
            if is_told {
                notice(|| Event::Leave);
            }
        }
    }
}

pin_project_lite::pin_project! {
    /// A future whose every poll is a construct at the line that made it.
    pub(crate) struct Attributed<F> {
        #[pin]
        future: F,
        origin: Origin,
        manner: [Manner; SLOTS],
    }
}

impl<F> Attributed<F> {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn new(manner: Manner, future: F) -> Self {
        Attributed { future, origin: Origin::of_caller(), manner: [manner; SLOTS] }
    }
}

impl<F: Future> Future for Attributed<F> {
    type Output = F::Output;

    #[inline(always)]
    #[track_caller]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        // Outside any finish an observer may be about to adopt it.
        let is_heard = IS_WANTED && (may_be_observed() || Current::get().scope.get().is_none());
        let _entered =
            this.origin.site().zip(this.manner.first_mut()).filter(|_| is_heard).map(|(site, manner)| {
                Construct { manner: std::mem::replace(manner, Manner::GoesOn), ..Construct::at(site) }.enter()
            });
        this.future.poll(cx)
    }
}
