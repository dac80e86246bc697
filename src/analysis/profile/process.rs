//! `SERRANO_PROFILE`: one profile of every job of the process, written out when that exits or is interrupted.

use super::session::{MOST_BARS, Session};
use super::strand::Strand;
use super::{Profile, lane};
use crate::analysis::capture::{self, Probe, Tracer};
use crate::analysis::observer::complain;
use crate::analysis::recorder::DEFAULT_LIMIT;
use crate::analysis::timeline::Bar;
use crate::analysis::{Cost, Graph};
use crate::error::{Error, ErrorKind};
use crate::primitives::signals::{Signal, on_signal};
use crate::primitives::{Mutex, fork, system};
use crate::raw::Hook;
use crate::raw::observe::Site;
use crate::runtime::from_environment;
use std::ffi::OsStr;
use std::panic::Location;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// The size limit is shared among about this many threads' timelines.
const THREADS: usize = 16;

const UNCHECKED: &str = "A job made a tracked value after it had begun, so its races were not looked for. \
                         Set SERRANO_PROFILE_RACES=1 to look in every job.";

pub(super) struct Process {
    path: PathBuf,
    limit: usize,
    session: Arc<Session>,
    always_looks_for_races: bool,
    /// Races need the exact graph. Its scope encloses every job, each of which follows those that ended before it began.
    graph: OnceLock<(Arc<capture::Session>, Arc<capture::Scope>)>,
    /// A child of `fork()` must not write over its parent's file.
    owner: fork::Process,
    /// An exit must wait for a write that a signal has begun.
    writing: Mutex<()>,
}

static PROCESS: OnceLock<Result<Option<Process>, Error>> = OnceLock::new();

impl Process {
    pub(super) fn from_environment() -> Result<Option<&'static Process>, Error> {
        PROCESS.get_or_init(Process::begin).as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    fn begin() -> Result<Option<Process>, Error> {
        let Some(given) = std::env::var_os("SERRANO_PROFILE").filter(|path| !path.is_empty()) else {
            return Ok(None);
        };
        let refuse = |message: String| Error::new(ErrorKind::Config, message);
        let limit = from_environment("SERRANO_PROFILE_LIMIT").map_or(Ok(DEFAULT_LIMIT), |text| {
            let mistake =
                format!("SERRANO_PROFILE_LIMIT is {text:?}, but it must be a whole number of bytes");
            text.parse().map_err(|_| refuse(mistake))
        })?;
        let always_looks_for_races = match from_environment("SERRANO_PROFILE_RACES").as_deref() {
            None | Some("0") => false,
            Some("1") => true,
            Some(text) => {
                return Err(refuse(format!("SERRANO_PROFILE_RACES is {text:?}, but it must be 0 or 1")));
            }
        };
        // The program may change its directory before it exits.
        let path = std::path::absolute(&given).unwrap_or_else(|_| given.into());
        if !system::at_exit(write_at_exit) {
            return Err(refuse(
                "SERRANO_PROFILE is set, but the system will run nothing more at exit".into(),
            ));
        }
        for signal in [Signal::Interrupt, Signal::Terminate] {
            on_signal(signal, write_at_signal).map_err(|cause| {
                Error::new(
                    ErrorKind::ThreadStart,
                    format!("SERRANO_PROFILE could not listen for signals: {cause}"),
                )
            })?;
        }
        let session = Session::new(true, (limit / THREADS / size_of::<Bar>()).min(MOST_BARS));
        let (graph, owner, writing) = Default::default();
        Ok(Some(Process { path, limit, session, always_looks_for_races, graph, owner, writing }))
    }

    pub(super) fn adopt(&self, site: Site) -> Vec<Arc<dyn Hook>> {
        if !self.owner.is_current() {
            return Vec::new();
        }
        self.trace(site).into_iter().chain(Strand::for_caller(&self.session, site)).collect()
    }

    /// Work that is being recorded already stays with that recording.
    fn trace(&self, site: Site) -> Option<Arc<dyn Hook>> {
        if !(self.always_looks_for_races || Probe::any_was_made()) || Tracer::with_current(|_| ()).is_some() {
            return None;
        }
        let (session, process) = self.graph.get_or_init(|| {
            let session = Arc::new(capture::Session::new(Cost::Abstract, Some(self.limit)));
            (session.clone(), capture::Scope::new(&session, Location::caller(), None))
        });
        session.is_logging().then(|| Tracer::caller(session, site, Some(process)) as _)
    }

    /// `is_last` unless the program may go on, and be written again.
    fn write(&self, is_last: bool) {
        let (_writing, mut profile) = (self.writing.lock(), self.session.snapshot());
        let graph =
            self.graph.get().map(|(session, _)| session.graph_so_far("SERRANO_PROFILE_LIMIT", is_last));
        let mut warnings: Vec<String> = graph.iter().filter_map(Graph::error).map(Graph::note_of).collect();
        warnings.extend(Probe::any_was_missed().then(|| UNCHECKED.into()));
        warnings.iter().for_each(complain);
        profile.notes.extend(warnings);
        profile
            .notes
            .extend((!is_last).then(|| "The program was interrupted. This is the run until then.".into()));

        let (text, path) = (self.text(&profile, graph.as_ref().map(Graph::partial)), self.path.display());
        match std::fs::write(&self.path, text) {
            Ok(()) => complain(format_args!("wrote the profile to {path}")),
            Err(cause) => complain(format_args!("could not write the profile to {path}: {cause}")),
        }
    }

    fn text(&self, profile: &Profile, graph: Option<Graph>) -> String {
        match self.path.extension().and_then(OsStr::to_str) {
            Some("dot" | "gv") => profile.to_dot(),
            Some("json") => profile.to_chrome_trace(),
            _ => profile.page(graph.as_ref().map(Graph::races)),
        }
    }
}

fn write(is_last: bool) {
    if let Some(Ok(Some(process))) = PROCESS.get()
        && process.owner.is_current()
    {
        lane::leave();
        process.write(is_last);
    }
}

fn write_at_signal() {
    write(false);
}

extern "C" fn write_at_exit() {
    // A panic here would turn the program's own exit into an abort. The panic hook has printed it.
    _ = std::panic::catch_unwind(|| write(true));
}
