//! One workload, run by several contenders in turn.

use super::settings::Settings;
use super::{median, time, verdict};
use std::fmt::Debug;

const USUAL_SAMPLES: usize = 7;
const FEWEST_SAMPLES: usize = 3;
/// A contender that has had this long, and the fewest samples, gets no more.
const ENOUGH_NANOSECONDS: f64 = 1e9;

/// The most that our time may be over a peer's, on one worker and on more.
pub struct Target {
    peer: &'static str,
    label: &'static str,
    limits: [f64; 2],
}

/// A limit that we must keep.
pub const fn target(peer: &'static str, limits: [f64; 2]) -> Target {
    Target { peer, label: "target", limits }
}

/// A tighter limit that tuning aims for.
pub const fn goal(peer: &'static str, limits: [f64; 2]) -> Target {
    Target { peer, label: "goal", limits }
}

#[must_use = "a row does nothing until it is measured"]
pub struct Row<'a, A> {
    settings: &'a Settings,
    name: String,
    workers: usize,
    expected: A,
    count: u64,
    unit: &'static str,
    /// The first contender, even if the settings leave it out.
    subject: Option<String>,
    contenders: Vec<Contender<'a, A>>,
}

struct Contender<'a, A> {
    name: String,
    sample: Box<dyn FnMut() -> (f64, A) + 'a>,
    count: u64,
    nanoseconds: Vec<f64>,
}

impl<'a, A: PartialEq + Debug> Row<'a, A> {
    /// A workload whose every run must answer `expected`.
    pub fn new(settings: &'a Settings, name: impl Into<String>, workers: usize, expected: A) -> Self {
        Self {
            settings,
            name: name.into(),
            workers,
            expected,
            count: 1,
            unit: "run",
            subject: None,
            contenders: Vec::new(),
        }
    }

    /// Divides the times of the contenders that follow by the `count` of `unit`s in one run.
    pub fn per(self, count: u64, unit: &'static str) -> Self {
        Self { count, unit, ..self }
    }

    pub fn contender(self, name: impl ToString, mut work: impl FnMut() -> A + 'a) -> Self {
        self.self_timed(name, move || time(&mut work))
    }

    /// A contender that calls [`time`] itself, to leave out its preparation or its checking.
    pub fn self_timed(mut self, name: impl ToString, sample: impl FnMut() -> (f64, A) + 'a) -> Self {
        let name = name.to_string();
        self.subject.get_or_insert_with(|| name.clone());
        if self.settings.wants_row(&self.name) && self.settings.wants_contender(&name) {
            let sample = Box::new(sample);
            self.contenders.push(Contender { name, sample, count: self.count, nanoseconds: Vec::new() });
        }
        self
    }

    /// Takes a sample of each contender in turn, so that a change in the machine's speed touches all alike.
    pub fn measure(self) -> Medians {
        let Self { settings, name, workers, expected, unit, mut contenders, .. } = self;
        let fewest = settings.repetitions.unwrap_or(FEWEST_SAMPLES);
        for round in 0..settings.repetitions.unwrap_or(USUAL_SAMPLES) {
            for contender in &mut contenders {
                if round < fewest || contender.nanoseconds.iter().sum::<f64>() < ENOUGH_NANOSECONDS {
                    let (nanoseconds, answer) = (contender.sample)();
                    assert_eq!(answer, expected, "the answer of {} to {name}", contender.name);
                    contender.nanoseconds.push(nanoseconds);
                }
            }
        }
        let per_unit =
            |mut each: Contender<'a, A>| (each.name, median(&mut each.nanoseconds) / each.count as f64);
        Medians { name, workers, unit, times: contenders.into_iter().map(per_unit).collect() }
    }

    /// Measures, and prints each time beside the first contender's ratio to it. `targets` bind that one.
    pub fn report(self, targets: &[Target]) -> Medians {
        let subject = self.subject.clone().unwrap_or_default();
        let medians = self.measure();
        medians.print(&subject, targets);
        medians
    }
}

/// Nanoseconds per unit, for each contender that ran.
pub struct Medians {
    name: String,
    workers: usize,
    unit: &'static str,
    times: Vec<(String, f64)>,
}

impl Medians {
    pub fn of(&self, contender: &str) -> Option<f64> {
        self.times.iter().find(|(name, _)| name == contender).map(|&(_, nanoseconds)| nanoseconds)
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    fn print(&self, subject: &str, targets: &[Target]) {
        if self.is_empty() {
            return;
        }
        let heading = format!("{}, workers: {}", self.name, self.workers);
        println!("\n{heading:34} {:>14}   {subject} over it", format!("ns per {}", self.unit));
        for (name, theirs) in &self.times {
            let mut line = format!("  {name:32} {theirs:14.1}");
            if let Some(ours) = self.of(subject)
                && name != subject
            {
                line += &format!("   {:6.3}", ours / theirs);
                for Target { label, limits, .. } in targets.iter().filter(|target| target.peer == name) {
                    let limit = limits[usize::from(self.workers > 1)];
                    line += &format!("   {label} {}", verdict(ours / theirs, limit));
                }
            }
            println!("{line}");
        }
    }
}
