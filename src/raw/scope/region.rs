//! Regions: which tasks may borrow what. Rules R1 and R2 are kept here.
//!
//! `run` and `lend` each begin a region: one scope and all below it, during which some lifetime `'env` is known to
//! last. `Region<'env>` ties that lifetime to the region's number. The token is `Copy` and can be carried into any
//! other scope, so each start of a task checks at run time that the current scope lies in the token's region.

use super::count::{ScopePtr, ScopeRef};
use crate::raw::Scheduler;
use crate::raw::sync::Holder;
use crate::raw::worker::Current;
use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The region of tasks that borrow nothing, which contains every scope.
const EVERYWHERE: u64 = 0;

/// Tells jobs apart: it is the same for a root scope and all below it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct JobId(u64);

impl JobId {
    /// That of no job.
    pub(in crate::raw) const NONE: JobId = JobId(u64::MAX);

    /// What explorers know it by.
    pub(crate) fn number(self) -> u64 {
        self.0
    }
}

impl ScopeRef {
    /// For a root scope, its job, which has the number of its region.
    pub(crate) fn as_job(&self) -> JobId {
        JobId(self.scope().region)
    }
}

/// What the scopes of one region have in common. The scope that began the region owns it.
pub(in crate::raw) struct RegionData {
    /// Never reused, so a token that outlives its region is harmless.
    pub(in crate::raw) region: u64,
    pub(in crate::raw) job: JobId,
    /// The region around this one, or `None` for a job's.
    /// Who waits for the job, if it is held (see `sync/job.rs`). It is set before the job has a task or another region.
    pub(in crate::raw) holder: Cell<Option<Holder>>,
    outer: Option<NonNull<RegionData>>,
    /// From `Arc::into_raw`. The outermost region owns that reference.
    scheduler: *const dyn Scheduler,
}

impl RegionData {
    pub(super) fn outermost(scheduler: Arc<dyn Scheduler>) -> RegionData {
        let region = RegionData::next_region();
        RegionData {
            region,
            job: JobId(region),
            holder: Cell::new(None),
            outer: None,
            scheduler: Arc::into_raw(scheduler),
        }
    }

    /// For a scope whose parent is in `outer`.
    pub(super) fn inside(outer: &RegionData) -> RegionData {
        RegionData {
            region: RegionData::next_region(),
            job: outer.job,
            holder: outer.holder.clone(),
            outer: Some(outer.into()),
            scheduler: outer.scheduler,
        }
    }

    fn next_region() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(EVERYWHERE + 1);
        NEXT.fetch_add(1, Relaxed)
    }

    #[inline(always)]
    pub(in crate::raw) fn scheduler(&self) -> &dyn Scheduler {
        // SAFETY: a region is reached through an open scope, so by S2 the outermost one still exists.
        unsafe { &*self.scheduler }
    }

    pub(in crate::raw) fn share_scheduler(&self) -> Arc<dyn Scheduler> {
        // SAFETY: the pointer is from `Arc::into_raw`, and alive as in `scheduler`.
        unsafe {
            Arc::increment_strong_count(self.scheduler);
            Arc::from_raw(self.scheduler)
        }
    }

    /// Whether this is `region`, or is nested in it.
    #[cold]
    fn lies_in(&self, region: u64) -> bool {
        // SAFETY: by S2 the scopes that own the outer regions are open.
        let mut outwards =
            std::iter::successors(Some(self), |region_data| Some(unsafe { region_data.outer?.as_ref() }));
        outwards.any(|region_data| region_data.region == region)
    }
}

impl Drop for RegionData {
    fn drop(&mut self) {
        if self.outer.is_none() {
            // SAFETY: this is the reference that `outermost` took.
            drop(unsafe { Arc::from_raw(self.scheduler) });
        }
    }
}

/// A region with its lifetime erased.
#[derive(Clone, Copy, Debug)]
pub(in crate::raw) struct RegionId(u64);

impl RegionId {
    /// The current scope, if it lies in this region.
    #[inline(always)]
    pub(in crate::raw) fn admitted_scope(self, current: &Current) -> Option<ScopePtr> {
        let scope = current.scope.get()?;
        (self.0 == EVERYWHERE || self.0 == scope.region || scope.region_data().lies_in(self.0))
            .then_some(scope)
    }

    /// The scope for a task that `call` is about to start.
    #[inline(always)]
    #[track_caller]
    pub(in crate::raw) fn scope_for(self, current: &Current, call: &'static str) -> ScopePtr {
        match self.admitted_scope(current) {
            Some(scope) => scope,
            None => self.refuse(call),
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn refuse(self, call: &str) -> ! {
        if self.is_everywhere() {
            panic!(
                "`{call}` was used outside any finish; \
                 wrap the caller in `serrano::finish(..).await` or `serrano::run(..)`"
            )
        }
        panic!(
            "`{call}` was used outside the `run` or `lend` that made its `Cx`; \
             use the `Cx` of the enclosing `run` or `lend`, or `serrano::{call}` for work that borrows nothing"
        )
    }

    pub(in crate::raw) fn is_everywhere(self) -> bool {
        self.0 == EVERYWHERE
    }
}

/// Permission to start tasks that borrow for `'env`, in the scopes of one region.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region<'env> {
    pub(in crate::raw) id: RegionId,
    /// If `'env` could shrink, a task could borrow a local that ends before the region does.
    _invariant: PhantomData<fn(&'env ()) -> &'env ()>,
}

impl Region<'static> {
    pub(crate) const EVERYWHERE: Region<'static> =
        Region { id: RegionId(EVERYWHERE), _invariant: PhantomData };
}

impl<'env> Region<'env> {
    /// # Safety
    /// `scope` began a region, and `'env` lasts until it has closed (R1).
    pub(in crate::raw) unsafe fn of(scope: ScopePtr) -> Region<'env> {
        Region { id: RegionId(scope.region), _invariant: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn is_everywhere(self) -> bool {
        self.id.is_everywhere()
    }

    /// Panics as starting a task by `call` would.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn check(self, call: &'static str) {
        self.id.scope_for(Current::get(), call);
    }
}
