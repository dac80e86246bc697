//! What holds a program back, and how much mending it would save.

use super::{Line, Part, Phase, Role, SLOWDOWN, Summary};
use crate::analysis::Cost;
use crate::analysis::picture::{amount, count};
use crate::analysis::source::Source;
use std::cmp::Reverse;
use std::fmt;
use std::panic::Location;

/// A line on the span is a finding if mending it would save this much of the predicted time.
const SMALLEST_SHARE: f64 = 0.1;

/// And if it has this many nanoseconds of the span. Starting a process and its workers can take almost as long.
const SHORTEST_SPAN: u64 = 5_000_000;

/// Tasks are too fine if there are at least this many, with less work each than this many nanoseconds. Up to half
/// of that is what measuring leaves in a join.
const MANY_TASKS: u64 = 10_000;
const FINE: f64 = 1500.0 * SLOWDOWN as f64;

/// Something that keeps a program from using its cores. It prints as a few plain sentences.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What is wrong.
    pub kind: FindingKind,
    /// Where. For serial code it is the parallel call before it, or the one after if there is none before.
    /// A rayon iterator has no line, and is named in the text by its function.
    pub line: Option<&'static Location<'static>>,
    /// About how many nanoseconds mending it would save.
    pub saving: u64,
    pub(in crate::analysis) title: &'static str,
    pub(in crate::analysis) place: String,
    pub(in crate::analysis) facts: String,
    pub(in crate::analysis) remedy: &'static str,
}

/// The kind of a [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// Code that runs while other cores have nothing to do: a serial phase, a few long tasks, or blocking calls.
    Serial,
    /// Many tasks, each with hardly more work than it takes to start one.
    TooFine,
    /// An isolated section or an actor, at which tasks must take turns.
    Contended,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}. {} {}", self.title, self.place, self.facts, self.remedy)
    }
}

impl Summary {
    /// The one that would save most comes first.
    pub(in crate::analysis) fn findings(&self, cores: usize) -> Vec<Finding> {
        let (phases, inclusive, whole) = (self.phases(), self.inclusive_work(), self.time(cores));
        let cores = cores as f64;
        // For each line, what would be saved if its code were spread evenly, and if its tasks cost nothing to start.
        let mut savings = vec![(0.0, 0.0); self.lines.len()];
        for part @ &Part { line, phase, span, .. } in &self.parts {
            let phase = phases[phase];
            let spread = Phase { span: phase.span - span as f64 * (1.0 - 1.0 / cores), ..phase };
            savings[line].0 += phase.time(cores) - spread.time(cores);
            savings[line].1 += self.overhead(part) / cores;
        }
        let is_timed = self.unit == Cost::Time;
        let judge = |(line, ((spread, overhead), work)): (&Line, ((f64, f64), f64))| {
            let (starts, size) = (line.totals.starts(), work / line.totals.starts() as f64);
            if is_timed && line.role == Role::Start && starts >= MANY_TASKS && size < FINE {
                return Some(self.too_fine(line, size, spread.max(overhead)));
            }
            let is_long = line.span >= if is_timed { SHORTEST_SPAN } else { 1 };
            (is_long && spread >= SMALLEST_SHARE * whole).then(|| self.on_the_span(line, spread))
        };
        let mut findings: Vec<Finding> =
            self.lines.iter().zip(savings.into_iter().zip(inclusive)).filter_map(judge).collect();
        findings.sort_by_key(|finding| Reverse(finding.saving));
        findings
    }

    fn too_fine(&self, line: &Line, size: f64, saving: f64) -> Finding {
        let (starts, size) = (count(line.totals.starts()), amount(size as u64, self.unit));
        let (what, remedy) = match line.totals {
            totals if totals.tasks > 0 => (
                "tasks",
                "Give each task more to do: use a loop, which chooses its own grain, or stop splitting below some size.",
            ),
            totals if totals.pieces > 4 * totals.calls => {
                ("pieces", "Raise the loop's grain. A loop with a plain body and no grain chooses its own.")
            }
            _ => ("calls and pieces", "Do this much work serially, and run the code around it in parallel."),
        };
        Finding {
            kind: FindingKind::TooFine,
            line: line.source.site,
            saving: saving as u64,
            title: "A grain that is too fine",
            place: at(line),
            facts: format!(
                "Its {starts} {what} have {size} of work each, too little beside the cost of starting and stealing one."
            ),
            remedy,
        }
    }

    fn on_the_span(&self, line: &Line, saving: f64) -> Finding {
        let Line { source, totals, .. } = line;
        let (span, times) = (amount(line.span, self.unit), count(totals.count()));
        let next = line.next.map(|next| &self.lines[next].source).filter(|next| next.key() != source.key());
        let alone = format!("It runs for {span} while the other cores have nothing to do.");
        let divide = "Divide it with a loop or a join, or run it beside the work before or after it.";
        let (kind, title, facts, remedy) = match line.role {
            Role::Section => {
                let waited = amount(totals.waited, self.unit);
                let waits = if totals.waited > 0 {
                    format!(" Tasks waited {waited} for it in all.")
                } else {
                    "".into()
                };
                (
                    FindingKind::Contended,
                    "A contended section",
                    format!("It is entered {times} times by one task at a time, which takes {span}.{waits}"),
                    "Move work out of the section, split its object, or gather results apart and merge them once.",
                )
            }
            Role::Handler => (
                FindingKind::Contended,
                "A contended actor",
                format!("Its {times} messages are handled one at a time, which takes {span}."),
                "Move work out of its handlers, or share the messages among several actors.",
            ),
            Role::Blocking => (
                FindingKind::Serial,
                "A blocking call",
                format!("The program waits {span} for it while the cores have nothing to do."),
                "Start it earlier, make several at once, or do other work meanwhile.",
            ),
            Role::Start | Role::Earlier if totals.count() > totals.calls || totals.pieces > 0 => (
                FindingKind::Serial,
                "Too few tasks, or uneven ones,",
                format!("Of {} of work, {span} lies on one chain.", amount(totals.work, self.unit)),
                "Divide the longest tasks further.",
            ),
            _ => (FindingKind::Serial, "A serial phase", alone, divide),
        };
        let place = match (line.role, next) {
            (Role::After | Role::Start, Some(next)) if title == "A serial phase" => {
                format!("between {} and {}", call(source), call(next))
            }
            (Role::After, None) => format!("after {}", call(source)),
            (Role::Before, _) => format!("before {}", call(source)),
            _ => at(line),
        };
        Finding { kind, line: source.site, saving: saving as u64, title, place, facts, remedy }
    }
}

fn call(source: &Source) -> String {
    if source.is_only_a_function() { format!("the call in {source}") } else { source.to_string() }
}

fn at(line: &Line) -> String {
    match line.role {
        Role::Earlier => "in tasks that were started before the profile".into(),
        _ if line.source.is_only_a_function() => format!("in {}", line.source),
        _ => format!("at {}", line.source),
    }
}
