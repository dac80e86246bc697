//! Draws who ran what when, for a recorded run or a simulated one.

use super::lanes::LETTER;
use super::text::{Html, amount, clipped};
use crate::analysis::graph::Dag;
use crate::analysis::log::NONE;
use crate::analysis::{Cost, Schedule};
use std::collections::BTreeMap;
use std::fmt::{self, Write};

const MARGIN: f64 = 100.0;
const WIDTH: f64 = 920.0;
const ROW: f64 = 38.0;
const BAR: f64 = 22.0;

/// Bars narrower than this many pixels merge with their neighbours.
const THIN: f64 = 3.0;

struct Bar {
    step: u32,
    start: u64,
    end: u64,
    is_stolen: bool,
}

pub(super) struct Timeline {
    /// Each row's bars, in order of time.
    rows: BTreeMap<u32, Vec<Bar>>,
    row_name: fn(u32) -> String,
    unit: Cost,
}

pub(super) fn worker_name(worker: u32) -> String {
    if worker == NONE { "other threads".into() } else { format!("worker {worker}") }
}

impl Timeline {
    pub(super) fn recorded(dag: &Dag) -> Timeline {
        let slices = dag.slices_with_steals();
        let origin = slices.first().map_or(0, |(slice, _)| slice.start);
        let mut rows: BTreeMap<u32, Vec<Bar>> = BTreeMap::new();
        for (slice, is_stolen) in slices {
            let bar =
                Bar { step: slice.step, start: slice.start - origin, end: slice.end - origin, is_stolen };
            rows.entry(slice.worker).or_default().push(bar);
        }
        Timeline { rows, row_name: worker_name, unit: Cost::Time }
    }

    pub(super) fn simulated(dag: &Dag, schedule: &Schedule<'_>) -> Timeline {
        let mut rows: BTreeMap<u32, Vec<Bar>> = BTreeMap::new();
        for slot in schedule.slots() {
            let bar =
                Bar { step: slot.step as u32, start: slot.start, end: slot.end, is_stolen: slot.is_stolen };
            rows.entry(slot.processor as u32).or_default().push(bar);
        }
        Timeline { rows, row_name: |processor| format!("processor {}", processor + 1), unit: dag.unit }
    }

    pub(super) fn workers(&self) -> usize {
        self.rows.keys().filter(|&&row| row != NONE).count()
    }

    pub(super) fn steals(&self) -> usize {
        self.rows.values().flatten().filter(|bar| bar.is_stolen).count()
    }

    pub(super) fn length(&self) -> u64 {
        self.rows.values().flatten().map(|bar| bar.end).max().unwrap_or(0)
    }

    pub(super) fn write(&self, dag: &Dag, is_critical: &[bool], out: &mut impl Write) -> fmt::Result {
        let (length, bottom) = (self.length().max(1), self.rows.len() as f64 * ROW + 4.0);
        let x = |time: u64| MARGIN + time as f64 / length as f64 * WIDTH;
        let (width, height) = (MARGIN + WIDTH + 40.0, bottom + 18.0);
        writeln!(
            out,
            r#"<svg viewBox="0 0 {width} {height}" role="img" aria-label="A timeline of each worker">"#
        )?;
        let power = 10u64.pow((length / 10).max(1).ilog10());
        let interval = [1, 2, 5]
            .map(|times| times * power)
            .into_iter()
            .find(|it| length / it <= 10)
            .unwrap_or(10 * power);
        for tick in (0..=length / interval).map(|tick| tick * interval) {
            let (x, y, text) = (x(tick), bottom + 14.0, amount(tick, self.unit));
            writeln!(
                out,
                r#"<path class="grid" d="M{x:.1} 0V{bottom}"/><text class="axis tick" x="{x:.1}" y="{y}">{text}</text>"#
            )?;
        }
        for (row, (&worker, bars)) in self.rows.iter().enumerate() {
            let top = row as f64 * ROW + ROW - BAR - 2.0;
            writeln!(
                out,
                r#"<text class="axis" x="0" y="{}">{}</text>"#,
                top + 15.0,
                (self.row_name)(worker)
            )?;
            let is_thin = |bar: &Bar| x(bar.end) - x(bar.start) < THIN;
            let merge = |a: &&Bar, b: &&Bar| is_thin(a) && is_thin(b) && x(b.start) - x(a.end) < 0.5;
            let busy: Vec<&Bar> = bars.iter().filter(|bar| bar.end > bar.start).collect();
            for stretch in busy.chunk_by(merge) {
                let (first, end) = (stretch[0], stretch.iter().map(|bar| bar.end).max().unwrap_or(0));
                let (left, width) = (x(first.start), (x(end) - x(first.start)).max(0.5));
                let critical = stretch
                    .iter()
                    .filter(|bar| is_critical[bar.step as usize])
                    .map(|bar| bar.end - bar.start);
                let mark = if critical.sum::<u64>() > (end - first.start) / 2 { " critical" } else { "" };
                let name = if stretch.len() == 1 {
                    dag.caption(first.step)
                } else {
                    format!("{} short steps", stretch.len())
                };
                write!(
                    out,
                    r#"<g class="step{mark}"><title>{}: {}</title>"#,
                    Html(&name),
                    amount(end - first.start, self.unit)
                )?;
                write!(out, r#"<rect x="{left:.1}" y="{top}" width="{width:.1}" height="{BAR}"/>"#)?;
                let room = ((width - 4.0) / LETTER) as usize;
                if room >= name.chars().count().min(6) {
                    write!(
                        out,
                        r#"<text x="{:.1}" y="{}">{}</text>"#,
                        left + width / 2.0,
                        top + 15.0,
                        Html(clipped(&name, room))
                    )?;
                }
                writeln!(out, "</g>")?;
            }
            let mut steals: Vec<i64> =
                bars.iter().filter(|bar| bar.is_stolen).map(|bar| x(bar.start) as i64).collect();
            steals.dedup_by(|later, kept| *later - *kept < 3);
            for x in steals {
                writeln!(out, r#"<path class="steal" d="M{x} {top}l-4 -8h8z"><title>steal</title></path>"#)?;
            }
        }
        writeln!(out, "</svg>")
    }
}
