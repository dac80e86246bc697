//! `spawn` and `future`: a new task is queued in the current scope, and its parent goes on.

use crate::raw::Arrival;
use crate::raw::hooks::{HookSet, Start};
use crate::raw::scope::Region;
use crate::raw::task::{Detached, Joinable, RawHandle, Snapshot, Unstarted};
use crate::raw::worker::Current;

impl<'env> Region<'env> {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn spawn<F: Future<Output = ()> + Send + 'env>(self, future: F) {
        let (frame, current) = (Unstarted::<Detached<F>>::new(future), Current::get());
        let scope = self.id.scope_for(current, "spawn");
        let hook_set = HookSet::for_child(current, Start::Spawn);
        // SAFETY: the future is `Send`, and the current scope lies in the region that it borrows from (R2).
        let task = unsafe { Detached::start(frame, current, scope, hook_set) };
        current.push_new(task);
    }

    #[track_caller]
    pub(crate) fn spawn_at<F: Future<Output = ()> + Send + 'env>(self, place: usize, future: F) {
        let (frame, current) = (Unstarted::<Detached<F>>::new(future), Current::get());
        let scope = self.id.scope_for(current, "spawn_at");
        let places = scope.scheduler().places();
        assert!(
            place < places,
            "`spawn_at` was given place {place}, but the runtime has {places}, numbered from 0; \
             ask for more with `Builder::places`"
        );
        let hook_set = HookSet::for_child(current, Start::Spawn);
        // SAFETY: the future is `Send`, and the current scope lies in the region that it borrows from (R2).
        let task = unsafe { Detached::start(frame, current, scope, hook_set) };
        if place == current.place.get() {
            current.push_new(task);
        } else {
            scope.scheduler().schedule(task, place, Arrival::Outside);
        }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn future<F>(self, future: F) -> RawHandle<F::Output>
    where
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        self.future_in(Unstarted::new(future), "future")
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn future_in<F>(
        self,
        frame: Unstarted<Joinable<F>>,
        call: &'static str,
    ) -> RawHandle<F::Output>
    where
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        let current = Current::get();
        let scope = self.id.scope_for(current, call);
        let hook_set = HookSet::for_child(current, Start::Future);
        // SAFETY: the future and its output are `Send`, and the current scope lies in the region that they borrow
        // from (R2).
        let (task, handle) = unsafe { Joinable::start(frame, Snapshot::JOINABLE, current, scope, hook_set) };
        current.push_new(task);
        handle
    }
}
