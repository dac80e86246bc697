//! What follows every job of a runtime: its diagnostics, and the profile of the process.

use super::diagnose::{Deadlock, Diagnostics, Handler};
use super::profile::Profile;
use crate::Builder;
use crate::error::{Error, ErrorKind};
use crate::raw::Hook;
use crate::raw::observe::{Observer, Site};
use crate::runtime::from_environment;
use std::fmt;
use std::io::Write;
use std::sync::Arc;

/// The part of a [`Builder`] that concerns analysis.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    diagnostics: Option<bool>,
    on_deadlock: Option<Handler>,
}

pub(super) struct Observers {
    pub(super) diagnostics: Option<Diagnostics>,
    profile: Option<&'static Profile>,
}

impl Settings {
    pub(crate) fn observer(self, thread_name: &str) -> Result<Option<Arc<dyn Observer>>, Error> {
        let profile = Profile::from_environment()?;
        let handler = self.on_deadlock.unwrap_or_else(|| Arc::new(|deadlock| complain(deadlock)));
        let is_diagnosed = self.diagnostics.map_or_else(diagnostics_from_environment, Ok)?;
        let diagnostics = is_diagnosed.then(|| Diagnostics::start(thread_name, handler)).transpose()?;
        Ok((is_diagnosed || profile.is_some()).then(|| Arc::new(Observers { diagnostics, profile }) as _))
    }
}

fn diagnostics_from_environment() -> Result<bool, Error> {
    match from_environment("SERRANO_DIAGNOSTICS").as_deref() {
        None | Some("0") => Ok(false),
        Some("1") => Ok(true),
        Some(text) => Err(Error::new(
            ErrorKind::Config,
            format!("SERRANO_DIAGNOSTICS is {text:?}, but it must be 0 or 1"),
        )),
    }
}

/// Writes to standard error in one piece. Unlike `eprintln!`, it does not panic if nobody reads that.
pub(super) fn complain(text: impl fmt::Display) {
    _ = std::io::stderr().write_all(format!("serrano: {text}\n").as_bytes());
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("diagnostics", &self.diagnostics).finish_non_exhaustive()
    }
}

impl Observer for Observers {
    fn adopt(&self, site: Site) -> Vec<Arc<dyn Hook>> {
        let watch = self.diagnostics.as_ref().map(|diagnostics| diagnostics.adopt(site));
        watch.into_iter().chain(self.profile.and_then(|profile| profile.adopt(site))).collect()
    }
}

impl Builder {
    /// Keeps track of what every task waits for, so that deadlocks are reported on standard error and
    /// [`Runtime::dump`](crate::Runtime::dump) works. The default is `SERRANO_DIAGNOSTICS=1` from the environment,
    /// or else off.
    ///
    /// It costs a thread, and a lock that all workers take at every start, turn and wait of a task. A report
    /// cancels nothing. See [`Deadlock`] for what is found, and [`on_deadlock`](Builder::on_deadlock) for an example.
    pub fn diagnostics(mut self, on: bool) -> Builder {
        self.analysis.diagnostics = Some(on);
        self
    }

    /// Turns [diagnostics](Builder::diagnostics) on, and gives each report to `handler` instead of printing it.
    /// The handler runs on a thread of its own.
    ///
    /// ```
    /// let (found, reports) = std::sync::mpsc::channel();
    /// let builder = serrano::Runtime::builder().on_deadlock(move |deadlock| _ = found.send(deadlock.clone()));
    /// let runtime = builder.build()?;
    /// let _job = runtime.submit(async {
    ///     let (promise, value) = serrano::promise::<u32>();
    ///     promise.claim();
    ///     promise.put(*value.get().await + 1);
    /// });
    /// assert!(reports.recv().unwrap().is_certain());
    /// # Ok::<(), serrano::Error>(())
    /// ```
    pub fn on_deadlock(mut self, handler: impl Fn(&Deadlock) + Send + Sync + 'static) -> Builder {
        self.analysis = Settings { diagnostics: Some(true), on_deadlock: Some(Arc::new(handler)) };
        self
    }
}
