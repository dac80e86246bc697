//! What observers are told of a blocking call. Its thread has no hooks, so the task that awaits it tells them.

use crate::raw::observe::{self, Awaited, BlockingCall, Event, Logical, Origin, SLOTS};
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

/// Lives in the future that awaits the call, and ends its wait when dropped. Empty unless that is observed.
pub(super) struct Observed([Option<Arc<BlockingCall>>; SLOTS]);

impl Observed {
    pub(super) fn new() -> Observed {
        Observed(std::array::from_fn(|_| Logical::is_wanted().then(Arc::default)))
    }

    fn call(&self) -> Option<&BlockingCall> {
        self.0.first()?.as_deref()
    }

    /// `call`, noting when it begins and ends.
    pub(super) fn timed<T, F: FnOnce() -> T>(&self, call: F) -> impl FnOnce() -> T + use<T, F> {
        let times = self.0.clone();
        move || {
            times.iter().flatten().for_each(|times| _ = times.began.set(Instant::now()));
            let result = call();
            times.iter().flatten().for_each(|times| _ = times.ended.set(Instant::now()));
            result
        }
    }

    pub(super) fn note_wait(&self, waker: &Waker, origin: Origin) {
        if let (Some(Some(call)), Some(site)) = (self.0.first(), origin.site()) {
            let (key, on) = (observe::key_of(&**call), Awaited::Call(call));
            observe::notice(|| Event::Wait { key, on, waker, site, made_at: Some(site) });
        }
    }

    pub(super) fn note_result(&self, origin: Origin) {
        if let Some(call) = self.call()
            && let (Some(&began), Some(&ended), Some(site)) =
                (call.began.get(), call.ended.get(), origin.site())
        {
            observe::notice(|| Event::Unblocked { site, began, ended });
        }
    }
}

impl Drop for Observed {
    fn drop(&mut self) {
        if let Some(call) = self.call() {
            observe::notice(|| Event::StopWaiting { key: observe::key_of(call) });
        }
    }
}
