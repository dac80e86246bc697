//! What observers are told of a blocking call. The task that awaits it tells most, since few hooks follow the call itself.

use crate::raw::HookSet;
use crate::raw::observe::{self, Awaited, BlockingCall, Event, Logical, Origin, SLOTS};
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

/// Lives in the future that awaits the call, and ends its wait when dropped. Empty unless that is observed.
pub(super) struct Observed([Option<Call>; SLOTS]);

#[derive(Clone)]
struct Call {
    progress: Arc<BlockingCall>,
    hook_set: Option<HookSet>,
}

impl Observed {
    pub(super) fn new(origin: Origin) -> Observed {
        let call = || Call {
            progress: Arc::default(),
            hook_set: origin.site().and_then(HookSet::for_blocking_call),
        };
        Observed(std::array::from_fn(|_| Logical::is_wanted().then(call)))
    }

    fn call(&self) -> Option<&Call> {
        self.0.first()?.as_ref()
    }

    /// `code`, under the call's hooks, and noting when it begins and ends.
    pub(super) fn timed<T, F: FnOnce() -> T>(&self, code: F) -> impl FnOnce() -> T + use<T, F> {
        let call = self.0.clone();
        move || {
            let Some(Some(Call { progress, hook_set })) = call.first() else { return code() };
            _ = progress.began.set(Instant::now());
            let result = match hook_set {
                Some(hook_set) => hook_set.around(code),
                None => code(),
            };
            _ = progress.ended.set(Instant::now());
            result
        }
    }

    pub(super) fn note_wait(&self, waker: &Waker, origin: Origin) {
        if let Some((Call { progress, .. }, site)) = self.call().zip(origin.site()) {
            let (key, on) = (observe::key_of(&**progress), Awaited::Call(progress));
            observe::notice(|| Event::Wait { key, on, waker, site, made_at: Some(site) });
        }
    }

    pub(super) fn note_result(&self) {
        self.call().and_then(|call| call.hook_set.clone()).into_iter().for_each(HookSet::joined);
    }
}

impl Drop for Observed {
    fn drop(&mut self) {
        if let Some(Call { progress, hook_set }) = self.call() {
            observe::notice(|| Event::StopWaiting { key: observe::key_of(&**progress) });
            hook_set.iter().for_each(HookSet::end);
        }
    }
}
