//! Draws the graph from left to right, with a row for each task.

use super::fold::{Content, Folded};
use super::text::{Html, clipped, short_line};
use crate::analysis::graph::{Dag, index};
use crate::analysis::log::NONE;
use std::collections::BTreeSet;
use std::fmt::{self, Write};

const MARGIN: f64 = 160.0;
const ROW: f64 = 34.0;
const GAP: f64 = 22.0;
const DOT: f64 = 8.0;
const HEIGHT: f64 = 22.0;
/// The width of a character of the drawings' font.
pub(super) const LETTER: f64 = 6.7;

struct Placed {
    caption: String,
    left: f64,
    width: f64,
    middle: f64,
}

pub(super) fn write(dag: &Dag, folded: &Folded, out: &mut impl Write) -> fmt::Result {
    // Junctions have no task, and so come last.
    let rows: BTreeSet<u32> = folded.boxes.iter().map(|shape| dag.step(shape.first).task).collect();
    let rows: Vec<u32> = rows.into_iter().collect();
    let middle_of = |row: usize| (row as f64 + 0.5) * ROW;
    let mut row_ends = vec![MARGIN; rows.len()];
    let mut lefts = vec![MARGIN; folded.boxes.len()];
    let mut placed = Vec::new();
    for (at, shape) in folded.boxes.iter().enumerate() {
        let caption = clipped(&shape.caption(dag), 56);
        let width = if caption.is_empty() { DOT } else { caption.chars().count() as f64 * LETTER + 14.0 };
        let row = rows.partition_point(|&task| task < dag.step(shape.first).task);
        let left = lefts[at].max(row_ends[row]);
        row_ends[row] = left + width + GAP;
        for (&(_, to), _) in folded.arrows.range((at, at)..(at + 1, 0)) {
            lefts[to] = lefts[to].max(row_ends[row]);
        }
        placed.push(Placed { caption, left, width, middle: middle_of(row) });
    }

    let (width, height) = (row_ends.iter().copied().fold(MARGIN, f64::max), rows.len() as f64 * ROW);
    writeln!(
        out,
        r#"<svg width="{width:.0}" height="{height:.0}" role="img" aria-label="The computation graph">"#
    )?;
    for (row, &task) in rows.iter().enumerate() {
        let site = index(task).map(|task| dag.tasks[task].site);
        let name = dag.task_labels.get(&task).cloned().or(site.map(short_line)).unwrap_or("junctions".into());
        let full = site.map_or(name.clone(), |site| format!("{name}\nstarted at {site}"));
        let y = middle_of(row) + 4.0;
        writeln!(
            out,
            r#"<text class="axis" x="0" y="{y}">{}<title>{}</title></text>"#,
            Html(clipped(&name, 22)),
            Html(full)
        )?;
    }
    for critical_pass in [false, true] {
        for (&(from, to), &(kind, is_critical)) in
            folded.arrows.iter().filter(|(_, it)| it.1 == critical_pass)
        {
            let (from, to) = (&placed[from], &placed[to]);
            let (x1, y1, x2, y2) = (from.left + from.width, from.middle, to.left, to.middle);
            let bend = (x2 - GAP).max(x1);
            let (word, mark) = (kind.word(), if is_critical { " critical" } else { "" });
            write!(out, r#"<path class="edge {word}{mark}" d="M{x1:.1} {y1}H{bend:.1}"#)?;
            writeln!(
                out,
                r#"C{:.1} {y1} {:.1} {y2} {x2:.1} {y2}"><title>{word}</title></path>"#,
                bend + GAP * 0.7,
                x2 - GAP * 0.7
            )?;
        }
    }
    for (shape, Placed { caption, left, width, middle }) in folded.boxes.iter().zip(&placed) {
        let (height, radius) = if caption.is_empty() { (DOT, DOT / 2.0) } else { (HEIGHT, 4.0) };
        let form = if shape.content == Content::Step { "step" } else { "step folded" };
        let mark = if shape.is_critical { " critical" } else { "" };
        let whose = if dag.step(shape.first).task == NONE { "junction" } else { "step" };
        write!(
            out,
            r#"<g class="{form}{mark}"><title>{whose} {} {}</title>"#,
            shape.first,
            Html(shape.caption(dag))
        )?;
        write!(
            out,
            r#"<rect x="{left:.1}" y="{}" width="{width:.1}" height="{height}" rx="{radius}"/>"#,
            middle - height / 2.0
        )?;
        writeln!(
            out,
            r#"<text x="{:.1}" y="{}">{}</text></g>"#,
            left + width / 2.0,
            middle + 4.0,
            Html(caption)
        )?;
    }
    writeln!(out, "</svg>")
}
