//! `SERRANO_PROFILE`: one recording of every job of the process, written out when the process exits.

use super::Cost;
use super::capture::{Scope, Session, Tracer};
use super::observer::complain;
use super::recorder::DEFAULT_LIMIT;
use crate::error::{Error, ErrorKind};
use crate::primitives::system;
use crate::raw::Hook;
use crate::raw::observe::Site;
use crate::runtime::from_environment;
use std::ffi::OsStr;
use std::panic::Location;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

pub(super) struct Profile {
    path: PathBuf,
    session: Arc<Session>,
    /// Encloses every job. Each job follows those that ended before it began.
    process: Arc<Scope>,
}

static PROFILE: OnceLock<Result<Option<Profile>, Error>> = OnceLock::new();

impl Profile {
    pub(super) fn from_environment() -> Result<Option<&'static Profile>, Error> {
        PROFILE.get_or_init(Profile::begin).as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    fn begin() -> Result<Option<Profile>, Error> {
        let Some(given) = std::env::var_os("SERRANO_PROFILE").filter(|path| !path.is_empty()) else {
            return Ok(None);
        };
        let refuse = |message: String| Error::new(ErrorKind::Config, message);
        let limit = from_environment("SERRANO_PROFILE_LIMIT").map_or(Ok(DEFAULT_LIMIT), |text| {
            let mistake =
                format!("SERRANO_PROFILE_LIMIT is {text:?}, but it must be a whole number of bytes");
            text.parse().map_err(|_| refuse(mistake))
        })?;
        // The program may change its directory before it exits.
        let path = std::path::absolute(&given).unwrap_or_else(|_| given.into());
        if !system::at_exit(write_at_exit) {
            return Err(refuse(
                "SERRANO_PROFILE is set, but the system will run nothing more at exit".into(),
            ));
        }
        let session = Arc::new(Session::new(Cost::Time, Some(limit)));
        Ok(Some(Profile { path, process: Scope::new(&session, Location::caller(), None), session }))
    }

    /// Work that is being recorded already stays with that recording.
    pub(super) fn adopt(&self, site: Site) -> Option<Arc<dyn Hook>> {
        let is_free = self.session.is_logging() && Tracer::with_current(|_| ()).is_none();
        is_free.then(|| Tracer::caller(&self.session, site, Some(&self.process)) as _)
    }

    fn write(&self) {
        let (graph, path) = (self.session.graph("SERRANO_PROFILE_LIMIT"), self.path.display());
        if let Some(error) = graph.error() {
            return complain(format_args!("no profile was written to {path}: {error}"));
        }
        let text = match self.path.extension().and_then(OsStr::to_str) {
            Some("dot" | "gv") => graph.to_dot(),
            Some("json") => graph.to_chrome_trace(),
            _ => graph.to_html(),
        };
        match std::fs::write(&self.path, text) {
            Ok(()) => complain(format_args!("wrote the profile to {path}")),
            Err(cause) => complain(format_args!("could not write the profile to {path}: {cause}")),
        }
    }
}

extern "C" fn write_at_exit() {
    if let Some(Ok(Some(profile))) = PROFILE.get() {
        // A panic here would turn the program's own exit into an abort. The panic hook has printed it.
        _ = std::panic::catch_unwind(|| profile.write());
    }
}
