//! See a program's parallelism, races and deadlocks. It needs the feature `analysis`.
//!
//! [`record`] runs a program and gives its computation [`Graph`]. Everything else about the graph is worked out
//! afterwards, and holds for every schedule of the same input.
//!
//! ```
//! use serrano::Policy;
//! use serrano::analysis::{self, work};
//!
//! let ((), graph) = analysis::record(async |cx| {
//!     cx.join(async { work(3) }, async { work(5) }).await;
//!     work(1);
//! });
//! assert_eq!((graph.work(), graph.span()), (9, 6));
//! assert_eq!(graph.schedule(Policy::WorkFirst, 2).time(), 6);
//! assert!(graph.races().is_empty());
//! ```
//!
//! | To | Use |
//! |---|---|
//! | see where a real run's time goes, and what to mend | `SERRANO_PROFILE=report.html`, [`RuntimeHandle::start_profile`](crate::RuntimeHandle::start_profile) |
//! | find work and span alone, in little memory | [`measure`] |
//! | choose the runtime, measured time or a size limit | [`Recorder`] |
//! | predict a run | [`Graph::schedule`], [`Graph::speedups`], [`Graph::threads`] |
//! | find determinacy races | [`Tracked`], [`TrackedSlice`], [`Graph::races`] |
//! | find hangs | [`Deadlock`], [`Stall`], [`Dump`], [`Builder::diagnostics`](crate::Builder::diagnostics), [`Runtime::dump`](crate::Runtime::dump) |
//! | draw it | [`Graph::to_html`], [`Graph::to_dot`], [`Graph::to_chrome_trace`] |
#![forbid(unsafe_code)]

mod capture;
mod describe;
mod diagnose;
mod graph;
mod log;
mod metrics;
mod observer;
mod picture;
mod profile;
mod race;
mod recorder;
mod simulate;
mod source;
mod summary;
mod threads;
mod timeline;
mod tracked;

pub use describe::{label, step, work};
pub use diagnose::{Activity, Deadlock, Dump, LiveTask, Stall, Waiter};
pub use graph::{Edge, EdgeKind, Graph, Step, Task};
pub use metrics::{LineCost, Metrics};
pub(crate) use observer::Settings;
pub use profile::{Profile, Profiler};
pub use race::{Access, Race};
pub use recorder::{Cost, Recorder, measure, record};
pub use simulate::{Schedule, Simulation, Slot};
pub use summary::{Finding, FindingKind};
pub use threads::{ThreadCounts, Threads};
pub use tracked::{Tracked, TrackedSlice};

use crate::raw::observe::Site;

/// Whether `site` lies in this crate, rayon or std. A task that starts there is known by the line that led to it.
fn is_ours(site: Site) -> bool {
    const SOURCES: &str = file!().split_at(file!().len() - "analysis/mod.rs".len()).0;
    let is_rayons = |folder: &str| {
        let version = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit());
        matches!(folder, "rayon" | "rayon-core") || folder.strip_prefix("rayon-").is_some_and(version)
    };
    let (file, folders) = (site.file(), || site.file().split(['/', '\\']));
    file.starts_with(SOURCES)
        || file.starts_with("/rustc/")
        || file.contains("rayon")
            && folders().zip(folders().skip(1)).any(|(it, next)| next == "src" && is_rayons(it))
}

/// `site`, unless that means nothing to a user.
fn users_line(site: Site, otherwise: Site) -> Site {
    if is_ours(site) { otherwise } else { site }
}
