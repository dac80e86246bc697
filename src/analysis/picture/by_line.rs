//! The graph by source line: a box for each line, and an arrow to each line that its code led to.

use super::lanes::LETTER;
use super::text::{Html, amount, clipped, count};
use super::tracks::COLOURS;
use crate::analysis::summary::{Line, Role, Summary};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

const MOST_BOXES: usize = 60;
const WIDTH: f64 = 270.0;
const HEIGHT: f64 = 36.0;
const COLUMN: f64 = WIDTH + 70.0;
const ROW: f64 = HEIGHT + 10.0;

pub(super) struct LineGraph<'a> {
    summary: &'a Summary,
    /// The numbers of the lines that are drawn.
    pub(super) boxes: BTreeSet<usize>,
    pub(super) arrows: BTreeMap<(usize, usize), u64>,
}

impl<'a> LineGraph<'a> {
    pub(super) fn new(summary: &'a Summary) -> Self {
        let is_drawn = |line: &Line| summary.is_worth_showing(line) && !matches!(line.role, Role::Wait(_));
        let mut boxes: Vec<usize> =
            (0..summary.lines.len()).filter(|&line| is_drawn(&summary.lines[line])).collect();
        let work = summary.inclusive_work();
        boxes.sort_by_key(|&line| Reverse(work[line] as u64));
        let boxes: BTreeSet<usize> = boxes.into_iter().take(MOST_BOXES).collect();
        // An arrow from a line to itself would mostly be the splitting of a loop.
        let arrows = summary.arrows.iter().map(|(&ends, &count)| (ends, count));
        let arrows = arrows
            .filter(|((from, to), _)| from != to && boxes.contains(from) && boxes.contains(to))
            .collect();
        LineGraph { summary, boxes, arrows }
    }

    /// What a box says: its line, and its figures.
    pub(super) fn text(&self, line: usize) -> [String; 2] {
        let line = &self.summary.lines[line];
        let times = Some(line.totals.count()).filter(|&times| times > 1 && line.role != Role::After);
        let work = amount(line.totals.work, self.summary.unit);
        let share = 100.0 * line.span as f64 / self.summary.metrics().span().max(1) as f64;
        let times = times.map_or(String::new(), |times| format!("{}×, ", count(times)));
        [line.name(), format!("{times}{work}, {share:.0}% of the span")]
    }

    pub(super) fn is_critical(&self, line: usize) -> bool {
        self.summary.lines[line].span > self.summary.metrics().span() / 10
    }

    /// Gives `line` and all that it first leads to their columns and rows, as a tree, and returns the next free row.
    fn place(
        &self,
        line: usize,
        column: usize,
        row: usize,
        places: &mut BTreeMap<usize, (usize, usize)>,
    ) -> usize {
        places.insert(line, (column, row));
        let mut next = row;
        for (&(_, child), _) in self.arrows.range((line, 0)..(line + 1, 0)) {
            if !places.contains_key(&child) {
                next = self.place(child, column + 1, next, places);
            }
        }
        next.max(row + 1)
    }

    pub(super) fn write(&self, out: &mut impl Write) -> fmt::Result {
        let (mut places, mut rows) = (BTreeMap::new(), 0);
        for &line in &self.boxes {
            if !places.contains_key(&line) {
                rows = self.place(line, 0, rows, &mut places);
            }
        }
        let corner =
            |line: usize| (places[&line].0 as f64 * COLUMN + 2.0, places[&line].1 as f64 * ROW + 2.0);
        let width = self.boxes.iter().map(|&line| corner(line).0 + WIDTH + 40.0).fold(0.0, f64::max);
        let height = rows as f64 * ROW;
        writeln!(
            out,
            r#"<svg width="{width}" height="{height}" role="img" aria-label="The graph by source line">"#
        )?;
        for &(from, to) in self.arrows.keys() {
            let ((x1, y1), (x2, y2)) = (corner(from), corner(to));
            let (x1, y1, y2) = (x1 + WIDTH, y1 + HEIGHT / 2.0, y2 + HEIGHT / 2.0);
            let (bend1, bend2) = (x1 + 40.0, x2 - 40.0);
            write!(out, r#"<path class="edge spawn" d="M{x1} {y1}C{bend1} {y1} {bend2} {y2} {x2} {y2}"/>"#)?;
            writeln!(out, r#"<path class="head" d="M{x2} {y2}l-7 -4v8z"/>"#)?;
        }
        for &line in &self.boxes {
            let ((x, y), [name, figures]) = (corner(line), self.text(line));
            let critical = if self.is_critical(line) { " critical" } else { "" };
            write!(out, r#"<g class="line c{}{critical}">"#, self.summary.lines[line].rank % COLOURS)?;
            write!(out, "<title>{}</title>", Html(&self.summary.lines[line].source))?;
            write!(out, r#"<rect x="{x}" y="{y}" width="{WIDTH}" height="{HEIGHT}" rx="4"/>"#)?;
            for (text, down) in [(name, 15.0), (figures, 29.0)] {
                let text = clipped(&text, ((WIDTH - 12.0) / LETTER) as usize);
                write!(out, r#"<text x="{}" y="{}">{}</text>"#, x + 7.0, y + down, Html(text))?;
            }
            writeln!(out, "</g>")?;
        }
        writeln!(out, "</svg>")
    }
}
