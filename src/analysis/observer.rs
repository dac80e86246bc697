//! What follows every job of a runtime: its diagnostics, and its profile.

use super::diagnose::{self, Diagnostics};
use super::profile::Profiling;
use crate::RuntimeHandle;
use crate::error::Error;
use crate::raw::observe::{Observer, Site};
use crate::raw::{Hook, HookSet, Scheduler};
use std::any::Any;
use std::fmt;
use std::io::Write;
use std::sync::Arc;

/// The part of a [`Builder`](crate::Builder) that concerns analysis.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(super) diagnostics: diagnose::Settings,
}

pub(super) struct Observers {
    pub(super) diagnostics: Option<Diagnostics>,
    pub(super) profiling: Profiling,
}

impl Settings {
    pub(crate) fn observer(self, thread_name: &str) -> Result<Option<Arc<dyn Observer>>, Error> {
        let profiling = Profiling::new()?;
        let diagnostics = self.diagnostics.start(thread_name)?;
        Ok(Some(Arc::new(Observers { diagnostics, profiling })))
    }
}

impl Observers {
    pub(super) fn of(runtime: &RuntimeHandle) -> Option<&Observers> {
        (runtime.pool.observer()? as &dyn Any).downcast_ref()
    }
}

/// Writes to standard error in one piece. Unlike `eprintln!`, it does not panic if nobody reads that.
pub(super) fn complain(text: impl fmt::Display) {
    let text = format!("serrano: {text}\n");
    // A thread that is stuck may hold std's lock.
    #[cfg(unix)]
    if let Ok(own) = std::os::fd::AsFd::as_fd(&std::io::stderr()).try_clone_to_owned() {
        _ = std::fs::File::from(own).write_all(text.as_bytes());
        return;
    }
    _ = std::io::stderr().write_all(text.as_bytes());
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("diagnostics", &self.diagnostics.is_on).finish_non_exhaustive()
    }
}

impl Observer for Observers {
    fn adopt(&self, site: Site) -> Vec<Arc<dyn Hook>> {
        let watch = self.diagnostics.as_ref().map(|diagnostics| diagnostics.adopt(site));
        watch.into_iter().chain(self.profiling.adopt(site)).collect()
    }

    fn adopt_turn(&self, hook_set: Option<&HookSet>) -> Option<Arc<dyn Hook>> {
        self.profiling.adopt_turn(hook_set)
    }
}
