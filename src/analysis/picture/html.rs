//! The report: one page that has no script and fetches nothing.

use super::fold::{Content, fold};
use super::text::{Html, amount, count, written};
use super::timeline::Timeline;
use super::{FORMAT_VERSION, curve, lanes};
use crate::Policy;
use crate::analysis::{Access, Graph, Race};
use std::collections::BTreeMap;
use std::fmt::{self, Write};

/// How many boxes the drawing of the graph has room for.
const ROOM: usize = 160;

const MOST_LINES: usize = 8;
const MOST_RACES: usize = 100;

impl Graph {
    /// A self-contained report: the graph with its critical path marked, a timeline for each worker with its
    /// steals, the speed-up curve and the races. A large graph folds by finish.
    ///
    /// ```
    /// let ((), graph) = serrano::analysis::record(|_| async { serrano::analysis::work(1) });
    /// assert!(graph.to_html().starts_with("<!DOCTYPE html>"));
    /// ```
    #[track_caller]
    pub fn to_html(&self) -> String {
        self.dag();
        written(|out| page(self, out))
    }
}

fn page(graph: &Graph, out: &mut impl Write) -> fmt::Result {
    let (dag, metrics, races) = (graph.dag(), graph.metrics(), graph.races());
    let title = graph.tasks().next().map_or("a run with no tasks".into(), |root| root.line.to_string());
    writeln!(out, "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">")?;
    writeln!(out, r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#)?;
    writeln!(out, r#"<meta name="generator" content="serrano report, format {FORMAT_VERSION}">"#)?;
    writeln!(
        out,
        r#"<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#
    )?;
    writeln!(
        out,
        "<title>serrano: {}</title>\n<style>\n{}</style></head><body>",
        Html(&title),
        include_str!("report.css")
    )?;
    writeln!(out, "<h1>Analysis of {}</h1>\n<dl>", Html(&title))?;
    for (name, value) in [
        ("work", amount(metrics.work(), dag.unit)),
        ("span", amount(metrics.span(), dag.unit)),
        ("parallelism", format!("{:.2}", metrics.parallelism())),
        ("tasks", count(dag.tasks.len())),
        ("steps", count(dag.steps.len())),
        ("races", count(races.len())),
    ] {
        writeln!(out, r#"<div><dt>{name}</dt><dd id="{name}">{value}</dd></div>"#)?;
    }
    writeln!(out, "</dl>")?;
    drawing(graph, out)?;
    timelines(graph, out)?;
    writeln!(out, r#"<div class="pair"><section id="speed-up"><h2>Predicted speed-up</h2>"#)?;
    writeln!(out, "<p>With free spawns and steals. Greedy schedules lie in the band.</p>")?;
    curve::write(metrics, &graph.speedups(Policy::Adaptive), out)?;
    writeln!(out, "</section>")?;
    critical_lines(graph, metrics.span(), out)?;
    writeln!(out, "</div>")?;
    race_table(&races, out)?;
    writeln!(out, "</body></html>")
}

fn drawing(graph: &Graph, out: &mut impl Write) -> fmt::Result {
    let folded = fold(graph.dag(), ROOM);
    let is_folded = folded.boxes.iter().any(|shape| shape.content != Content::Step);
    writeln!(out, r#"<section id="graph"><h2>Computation graph</h2><p>A row for each task. "#)?;
    writeln!(
        out,
        r#"<span class="is-critical">Orange is the critical path</span>, dashed edges are joins, and "#
    )?;
    writeln!(
        out,
        r#"<span class="is-other">dotted ones</span> are futures, promises, phasers, locks and messages."#
    )?;
    writeln!(
        out,
        "{}</p>",
        if is_folded { "A thick box is folded, and gives the work inside it." } else { "" }
    )?;
    writeln!(out, r#"<div class="scrolls">"#)?;
    lanes::write(graph.dag(), &folded, out)?;
    writeln!(out, "</div></section>")
}

fn timelines(graph: &Graph, out: &mut impl Write) -> fmt::Result {
    let (dag, policy) = (graph.dag(), Policy::Adaptive);
    let (is_critical, recorded) = (dag.criticality(), Timeline::recorded(dag));
    let (length, steals) = (amount(recorded.length(), crate::analysis::Cost::Time), count(recorded.steals()));
    writeln!(
        out,
        r#"<section id="recorded"><h2>The recorded run</h2><p>Time: {length}. Steals (▼): {steals}.</p>"#
    )?;
    recorded.write(dag, &is_critical, out)?;
    let processors = (2 * recorded.workers()).clamp(4, 16);
    drop(recorded);
    let schedule = graph.schedule(policy, processors);
    let (time, steals) = (amount(schedule.time(), dag.unit), count(schedule.steals()));
    writeln!(out, r#"</section><section id="simulated"><h2>Simulated on {processors} processors</h2>"#)?;
    writeln!(out, "<p>Time: {time}. Steals (▼): {steals}.</p>")?;
    Timeline::simulated(dag, &schedule).write(dag, &is_critical, out)?;
    writeln!(out, "</section>")
}

fn critical_lines(graph: &Graph, span: u64, out: &mut impl Write) -> fmt::Result {
    let lines = graph.critical_lines();
    writeln!(out, r#"<section id="lines"><h2>Critical path by line</h2>"#)?;
    if lines.is_empty() {
        return writeln!(
            out,
            "<p>No step has a cost. Call <code>work</code>, or record measured time.</p></section>"
        );
    }
    writeln!(out, r#"<p>Only shortening these can lower the span.</p><table>"#)?;
    writeln!(
        out,
        r#"<tr><th>line</th><th class="number">cost</th><th class="number">of the span</th></tr>"#
    )?;
    let rest = lines.iter().skip(MOST_LINES).map(|each| each.cost).reduce(u64::saturating_add);
    let listed = lines.iter().take(MOST_LINES).map(|each| (each.line.to_string(), each.cost));
    for (line, cost) in listed.chain(rest.map(|cost| ("all others".into(), cost))) {
        let (share, cost) = (100.0 * cost as f64 / span as f64, amount(cost, graph.cost()));
        writeln!(
            out,
            r#"<tr><td><code>{}</code></td><td class="number">{cost}</td><td class="number">{share:.0}%</td></tr>"#,
            Html(line)
        )?;
    }
    writeln!(out, "</table></section>")
}

fn race_table(races: &[Race<'_>], out: &mut impl Write) -> fmt::Result {
    writeln!(out, r#"<section id="race-list"><h2>Races</h2>"#)?;
    if races.is_empty() {
        return writeln!(out, "<p>None on any tracked location.</p></section>");
    }
    // Locations that race between the same two lines share a row.
    let mut rows: BTreeMap<_, (&Race<'_>, usize)> = BTreeMap::new();
    for race in races {
        rows.entry((race.made_at, race.first.line, race.second.line)).or_insert((race, 0)).1 += 1;
    }
    writeln!(out, "<table><tr><th>location</th><th>one access</th><th>the other</th></tr>")?;
    for (race, locations) in rows.values().take(MOST_RACES) {
        let what = race.index.map_or("variable".into(), |index| format!("element {index}"));
        let more = if *locations > 1 { format!(" and {} more", count(locations - 1)) } else { String::new() };
        write!(out, "<tr><td>{what}{more}<small>made at {}</small></td>", Html(race.made_at))?;
        for Access { line, is_write, task } in [race.first, race.second] {
            let whose = task.label.map_or(format!("the task started at {}", task.line), str::to_owned);
            let verb = if is_write { "write" } else { "read" };
            write!(out, "<td>{verb} at <code>{}</code><small>by {}</small></td>", Html(line), Html(whose))?;
        }
        writeln!(out, "</tr>")?;
    }
    writeln!(out, "</table>")?;
    if rows.len() > MOST_RACES {
        writeln!(out, "<p>And {} more pairs of lines.</p>", count(rows.len() - MOST_RACES))?;
    }
    writeln!(out, "</section>")
}
