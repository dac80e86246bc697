//! Profiles of a part of a runtime's life, which its handle starts and stops.

use super::Profile;
use super::process::Process;
use super::session::{MOST_BARS, Session};
use super::strand::Strand;
use crate::RuntimeHandle;
use crate::analysis::observer::Observers;
use crate::error::{Error, ErrorKind};
use crate::primitives::Mutex;
use crate::raw::observe::{Latecomer, Site};
use crate::raw::{Hook, HookSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// What profiles one runtime.
pub(in crate::analysis) struct Profiling {
    process: Option<&'static Process>,
    window: Arc<Mutex<Option<Arc<Session>>>>,
}

impl Profiling {
    pub(in crate::analysis) fn new() -> Result<Profiling, Error> {
        Ok(Profiling { process: Process::from_environment()?, window: Arc::default() })
    }

    pub(in crate::analysis) fn adopt(&self, site: Site) -> Vec<Arc<dyn Hook>> {
        match self.process {
            Some(process) => process.adopt(site),
            None => {
                self.session().and_then(|session| Strand::for_caller(&session, site)).into_iter().collect()
            }
        }
    }

    pub(in crate::analysis) fn adopt_turn(&self, hook_set: Option<&HookSet>) -> Option<Arc<dyn Hook>> {
        // Most tasks are followed already, and must not all take the lock.
        Strand::is_unfollowed(hook_set).then(|| Strand::for_turn(&self.session()?))?
    }

    fn session(&self) -> Option<Arc<Session>> {
        Latecomer::exists().then(|| self.window.lock().clone())?
    }
}

/// A profile that is being taken. Dropping it discards that.
#[must_use = "dropping a profiler ends its profile; call `stop` to get that"]
pub struct Profiler {
    session: Arc<Session>,
    window: Arc<Mutex<Option<Arc<Session>>>>,
    _latecomer: Latecomer,
}

impl Profiler {
    /// Ends the profile and gives it. Tasks that are running count for what they have done so far, and go on.
    pub fn stop(self) -> Profile {
        self.session.snapshot()
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        self.session.end();
        *self.window.lock() = None;
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler").finish_non_exhaustive()
    }
}

impl RuntimeHandle {
    /// Begins a [`Profile`] of this runtime, which may be in the middle of its work. It needs the feature `analysis`.
    ///
    /// A task that is older than the profile is followed from its next turn on, but has no line. Whatever it starts has.
    /// A `sync` call that is already under way is not seen.
    ///
    /// # Errors
    /// [`ErrorKind::AlreadyStarted`] if the runtime is being profiled, by this call or by `SERRANO_PROFILE`.
    pub fn start_profile(&self) -> Result<Profiler, Error> {
        let refuse =
            |why: &str| Error::new(ErrorKind::AlreadyStarted, format!("a profile cannot start, since {why}"));
        let observers =
            Observers::of(self).ok_or_else(|| refuse("a model or a seeded schedule runs this runtime"))?;
        let Profiling { process, window } = &observers.profiling;
        if process.is_some() {
            return Err(refuse("SERRANO_PROFILE is taking one of the whole process; unset it"));
        }
        let mut slot = window.lock();
        if slot.is_some() {
            return Err(refuse("this runtime has one under way; stop that first"));
        }
        let session = slot.insert(Session::new(false, MOST_BARS)).clone();
        Ok(Profiler { session, window: window.clone(), _latecomer: Latecomer::arrive() })
    }

    /// Takes a [`Profile`] of the next `length` of time, and holds this thread meanwhile. From async code, call it in
    /// [`unblock`](crate::unblock()). It needs the feature `analysis`.
    ///
    /// ```
    /// let profile = serrano::RuntimeHandle::current().profile_for(std::time::Duration::from_millis(10))?;
    /// assert!(profile.to_html().starts_with("<!DOCTYPE html>"));
    /// # Ok::<(), serrano::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`start_profile`](Self::start_profile).
    ///
    /// # Panics
    /// On a worker.
    #[track_caller]
    pub fn profile_for(&self, length: Duration) -> Result<Profile, Error> {
        assert!(
            !crate::raw::is_worker(),
            "`profile_for` was called on a serrano worker, which it would block; call it in `unblock`"
        );
        let profiler = self.start_profile()?;
        std::thread::sleep(length);
        Ok(profiler.stop())
    }
}
