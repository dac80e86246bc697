//! A profile by time, cheap enough for a whole run: it adds time up by source line as it goes, and keeps no graph.
//!
//! | File | Has |
//! |---|---|
//! | `strand.rs`, `state.rs` | the hook on each task, and what each event does to the task's `path.rs` |
//! | `scope.rs` | where the paths of tasks gather |
//! | `rows.rs`, `lane.rs` | what time is charged to, and each thread's sums |
//! | `callers.rs` | the serial code around jobs |
//! | `clocks.rs` | the time, and how much of it a thread had a core |
//! | `session.rs` | what the threads share, and the snapshot of it |
//! | `window.rs`, `process.rs` | profiles that a handle starts, and the one of `SERRANO_PROFILE` |

mod callers;
mod clocks;
mod lane;
mod path;
mod process;
mod rows;
mod scope;
mod session;
mod state;
mod strand;
mod window;

pub(super) use strand::name;
pub use window::Profiler;
pub(super) use window::Profiling;

use super::picture::{self, Report, amount};
use super::summary::Summary;
use super::timeline::{Caption, Flow, Timeline, Track};
use super::{Cost, Finding, Metrics, Race};
use std::fmt;

/// Where the time of a run went, by source line. [`Profiler::stop`] gives one, and `SERRANO_PROFILE` writes one.
///
/// ```
/// use serrano::analysis::FindingKind;
///
/// let runtime = serrano::Runtime::builder().build()?;
/// let profiler = runtime.handle().start_profile()?;
/// runtime.run(|_| async { std::thread::sleep(std::time::Duration::from_millis(50)) });
/// let profile = profiler.stop();
/// assert_eq!(profile.findings(8)[0].kind, FindingKind::Serial);
/// # Ok::<(), serrano::Error>(())
/// ```
#[derive(Clone)]
pub struct Profile {
    summary: Summary,
    /// The subject of a bar is a line of the summary.
    tracks: Vec<Track>,
    flows: Vec<Flow>,
    steals: u64,
    grain: u64,
    notes: Vec<String>,
}

impl Profile {
    /// Its work and span, in nanoseconds.
    pub fn metrics(&self) -> Metrics {
        self.summary.metrics()
    }

    /// What would hold the run back on that many cores. The one whose mending would save most comes first.
    ///
    /// # Panics
    /// If `cores` is 0.
    #[track_caller]
    pub fn findings(&self, cores: usize) -> Vec<Finding> {
        assert!(cores > 0, "findings were asked for 0 cores; give at least 1");
        self.summary.findings(cores)
    }

    /// A report in one file that works offline: the findings, a table and a graph by source line, the predicted
    /// speed-up, and a timeline that zooms.
    pub fn to_html(&self) -> String {
        self.page(None)
    }

    /// The graph by source line, in Graphviz's DOT language.
    pub fn to_dot(&self) -> String {
        picture::dot_of_lines(&self.summary, &self.notes)
    }

    /// The timeline as Chrome trace JSON for Perfetto, with a track for each thread and arrows between them.
    pub fn to_chrome_trace(&self) -> String {
        picture::trace_of_timeline(&self.timeline(), &self.notes)
    }

    fn page(&self, races: Option<Vec<Race<'_>>>) -> String {
        Report { summary: &self.summary, timeline: self.timeline(), notes: &self.notes, races, graph: None }
            .to_html()
    }

    fn timeline(&self) -> Timeline<'_> {
        let describe = |number: u32| {
            let line = &self.summary.lines[number as usize];
            Caption {
                name: line.name(),
                line: line.source.to_string(),
                colour: line.rank,
                is_critical: false,
                numbers: Vec::new(),
            }
        };
        let Profile { steals, grain, .. } = *self;
        let (tracks, flows) = (self.tracks.clone(), self.flows.clone());
        Timeline { tracks, flows, steals, grain, unit: Cost::Time, describe: Box::new(describe) }
    }
}

/// What a report says of the time for which callers were blocked between their jobs.
fn note_of_idleness(idle: u64) -> Option<String> {
    let time = amount(idle, Cost::Time);
    (idle >= callers::SHORTEST_BLOCK).then(|| {
        format!("For {time} no job ran and the next caller was blocked, as in a service that is idle. That is not counted.")
    })
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile").field("metrics", &self.metrics()).finish_non_exhaustive()
    }
}
