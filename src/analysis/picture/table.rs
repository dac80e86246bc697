//! The table by source line.

use super::text::{Html, amount, count};
use super::tracks::COLOURS;
use crate::analysis::summary::{Role, Summary};
use std::cmp::Reverse;
use std::fmt::{self, Write};

const MOST_ROWS: usize = 100;

pub(super) fn write(summary: &Summary, out: &mut impl Write) -> fmt::Result {
    let (metrics, unit) = (summary.metrics(), summary.unit);
    let (mut shown, mut rest): (Vec<_>, Vec<_>) =
        summary.lines.iter().partition(|line| summary.is_worth_showing(line));
    shown.sort_by_key(|line| Reverse((line.totals.work, line.totals.waited)));
    rest.extend(shown.drain(MOST_ROWS.min(shown.len())..));

    out.write_str("<table><tr><th>line</th>")?;
    for heading in ["tasks", "work", "mean size", "of the span", "waiting"] {
        write!(out, r#"<th class="number">{heading}</th>"#)?;
    }
    writeln!(out, "</tr>")?;
    let share = |span: u64| format!("{:.1}%", 100.0 * span as f64 / metrics.span().max(1) as f64);
    let end_row = |out: &mut dyn Write, cells: [String; 5]| {
        cells.iter().try_for_each(|cell| write!(out, r#"<td class="number">{cell}</td>"#))?;
        writeln!(out, "</tr>")
    };
    for line in shown {
        let (totals, is_code) = (line.totals, !matches!(line.role, Role::Wait(_)));
        let swatch = if is_code { format!("c{}", line.rank % COLOURS) } else { String::new() };
        write!(out, r#"<tr><td><span class="swatch {swatch}"></span>{} "#, line.kind())?;
        write!(out, "<code>{}</code>", Html(&line.source))?;
        line.label.iter().try_for_each(|label| write!(out, "<small>{}</small>", Html(label)))?;
        out.write_str("</td>")?;
        let has_tasks = totals.count() > 0 && !matches!(line.role, Role::After | Role::Before);
        let cell = |is_shown: bool, text: String| if is_shown { text } else { String::new() };
        let cells = [
            cell(has_tasks, count(totals.count())),
            cell(is_code, amount(totals.work, unit)),
            cell(is_code && has_tasks, amount(totals.work / totals.count().max(1), unit)),
            cell(is_code, share(line.span)),
            cell(totals.waited > 0, amount(totals.waited, unit)),
        ];
        end_row(out, cells)?;
    }
    let sum = |of: fn(u64, u64) -> u64| rest.iter().map(|line| of(line.totals.work, line.span)).sum::<u64>();
    let (work, span) = (sum(|work, _| work), sum(|_, span| span));
    if work > 0 {
        out.write_str(r#"<tr><td><span class="swatch"></span>everything else</td>"#)?;
        end_row(out, [String::new(), amount(work, unit), String::new(), share(span), String::new()])?;
    }
    writeln!(out, "</table>")
}
