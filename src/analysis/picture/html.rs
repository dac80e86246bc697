//! The report: one page that fetches nothing. Its script only zooms and chooses, and is given no text of the user's.

use super::by_line::LineGraph;
use super::fold::{Content, fold};
use super::text::{Html, amount, count, written};
use super::{FORMAT_VERSION, curve, lanes, table, tracks};
use crate::Policy;
use crate::analysis::graph::Dag;
use crate::analysis::summary::{Role, Summary};
use crate::analysis::timeline::Timeline;
use crate::analysis::{Access, Cost, Graph, Race};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

/// How many boxes the drawing of the computation graph has room for.
const ROOM: usize = 160;

/// For each of the two timelines of a graph's report, which has its steps to draw too.
const BARS_OF_A_GRAPH: usize = tracks::MOST_BARS / 3;

const MOST_LINES: usize = 8;
const MOST_RACES: usize = 100;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-report'";

pub(in crate::analysis) struct Report<'a> {
    pub(in crate::analysis) summary: &'a Summary,
    pub(in crate::analysis) timeline: Timeline<'a>,
    /// What the reader must know of how the run was recorded.
    pub(in crate::analysis) notes: &'a [String],
    /// `None` if they were not looked for.
    pub(in crate::analysis) races: Option<Vec<Race<'a>>>,
    /// If the summary was read off a graph: that, and the rank of each step's line.
    pub(in crate::analysis) graph: Option<(&'a Graph, &'a [u32])>,
}

impl Graph {
    /// A self-contained report, like that of a [`Profile`](crate::analysis::Profile::to_html). It adds the races and a
    /// simulated schedule, and with abstract costs the graph step by step, which folds by finish if it is large.
    ///
    /// ```
    /// let ((), graph) = serrano::analysis::record(|_| async { serrano::analysis::work(1) });
    /// assert!(graph.to_html().starts_with("<!DOCTYPE html>"));
    /// ```
    pub fn to_html(&self) -> String {
        let graph = &self.partial();
        let (summary, lines) = &Summary::of_graph(graph.dag(), graph.dag().workers());
        let timeline = graph.dag().recorded_timeline(lines);
        let notes: Vec<String> = self.error().map(Graph::note_of).into_iter().collect();
        Report { summary, timeline, notes: &notes, races: Some(graph.races()), graph: Some((graph, lines)) }
            .to_html()
    }
}

impl Report<'_> {
    pub(in crate::analysis) fn to_html(&self) -> String {
        written(|out| self.page(out))
    }

    fn page(&self, out: &mut impl Write) -> fmt::Result {
        let first = self.summary.lines.iter().find(|line| line.role == Role::Start);
        let title = first.map_or("a run with no tasks".into(), |line| {
            line.source.site.map_or(line.source.to_string(), |site| site.file().into())
        });
        writeln!(out, "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">")?;
        writeln!(out, r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#)?;
        writeln!(out, r#"<meta name="generator" content="serrano report, format {FORMAT_VERSION}">"#)?;
        writeln!(out, r#"<meta http-equiv="Content-Security-Policy" content="{POLICY}">"#)?;
        writeln!(
            out,
            "<title>serrano: {}</title>\n<style>\n{}</style>",
            Html(&title),
            include_str!("report.css")
        )?;
        writeln!(out, "</head><body><h1>Analysis of {}</h1>", Html(&title))?;
        self.findings(out)?;
        self.notes.iter().try_for_each(|note| writeln!(out, r#"<p class="note">{}</p>"#, Html(note)))?;
        self.figures(out)?;
        if let Some(races) = &self.races {
            race_table(races, out)?;
        }
        writeln!(out, r#"<section id="lines"><h2>By source line</h2>"#)?;
        table::write(self.summary, out)?;
        writeln!(out, r#"</section><section id="speed-up"><h2>Predicted speed-up</h2>"#)?;
        self.speedups(out)?;
        writeln!(out, r#"</section><section id="recorded"><h2>The recorded run</h2>"#)?;
        tracks::write(
            &self.timeline,
            if self.graph.is_some() { BARS_OF_A_GRAPH } else { tracks::MOST_BARS },
            out,
        )?;
        writeln!(out, r#"</section><section id="graph"><h2>What started what</h2>"#)?;
        writeln!(out, "<p>An orange border marks more than a tenth of the span.</p>")?;
        writeln!(out, r#"<div class="scrolls">"#)?;
        LineGraph::new(self.summary).write(out)?;
        writeln!(out, "</div></section>")?;
        if let Some((graph, lines)) = self.graph {
            simulation(graph, lines, out)?;
            if graph.cost() == Cost::Abstract {
                steps(graph.dag(), out)?;
                critical_lines(graph.dag(), out)?;
            }
        }
        writeln!(out, "<script nonce=\"report\">\n{}</script></body></html>", include_str!("report.js"))
    }

    fn findings(&self, out: &mut impl Write) -> fmt::Result {
        let Summary { cores: chosen, unit, .. } = *self.summary;
        let choices: BTreeSet<usize> = (1..=8).map(|power| 1 << power).chain([chosen]).collect();
        write!(out, r#"<section id="findings"><h2>What to mend first, on <select aria-label="cores">"#)?;
        for &cores in &choices {
            write!(out, "<option{}>{cores}</option>", if cores == chosen { " selected" } else { "" })?;
        }
        writeln!(out, "</select> cores</h2>")?;
        let list = |cores: usize, out: &mut dyn Write| {
            let (findings, time) = (self.summary.findings(cores), self.summary.time(cores));
            if findings.is_empty() {
                return writeln!(out, "<p>Nothing: no line holds this run back on {cores} cores.</p>");
            }
            writeln!(out, "<ol>")?;
            for finding in findings {
                let (title, place, facts) = (finding.title, Html(&finding.place), Html(&finding.facts));
                let (saving, time) = (amount(finding.saving, unit), amount(time as u64, unit));
                write!(out, r#"<li class="finding"><strong>{title} {place}.</strong> "#)?;
                write!(out, "<em>Mending it would save about {saving} of {time}.</em>")?;
                writeln!(out, "<br>{facts} {}</li>", finding.remedy)?;
            }
            writeln!(out, "</ol>")
        };
        writeln!(out, r#"<div id="ranking">"#)?;
        list(chosen, out)?;
        writeln!(out, "</div></section>")?;
        for cores in choices {
            writeln!(out, r#"<template id="cores-{cores}">"#)?;
            list(cores, out)?;
            writeln!(out, "</template>")?;
        }
        Ok(())
    }

    fn figures(&self, out: &mut impl Write) -> fmt::Result {
        let (metrics, unit) = (self.summary.metrics(), self.summary.unit);
        let starts =
            self.summary.lines.iter().filter(|line| matches!(line.role, Role::Start | Role::Handler));
        let figures = [
            ("work", amount(metrics.work(), unit)),
            ("span", amount(metrics.span(), unit)),
            ("parallelism", format!("{:.2}", metrics.parallelism())),
            ("tasks", count(starts.map(|line| line.totals.count()).sum::<u64>())),
        ];
        writeln!(out, "<dl>")?;
        for (name, value) in
            figures.into_iter().chain(self.races.as_ref().map(|races| ("races", count(races.len()))))
        {
            writeln!(out, r#"<div><dt>{name}</dt><dd id="{name}">{value}</dd></div>"#)?;
        }
        writeln!(out, "</dl>")
    }

    fn speedups(&self, out: &mut impl Write) -> fmt::Result {
        let (summary, metrics) = (self.summary, self.summary.metrics());
        let over = |time: f64| if time > 0.0 { metrics.work() as f64 / time } else { 1.0 };
        let free: Vec<(usize, f64)> = match self.graph {
            Some((graph, _)) => graph.speedups(Policy::Adaptive),
            None => (0..=10).map(|power| (1 << power, over(summary.time(1 << power)))).collect(),
        };
        if summary.unit == Cost::Abstract {
            writeln!(out, "<p>With free spawns and steals. Greedy schedules lie in the band.</p>")?;
            return curve::write(metrics, &free, &free, out);
        }
        let charged = free.iter().map(|&(cores, free)| (cores, free.min(over(summary.burdened_time(cores)))));
        write!(
            out,
            "<p>The solid line charges for starting and stealing tasks, and the dashed one does not. "
        )?;
        writeln!(out, "Without that charge, greedy schedules lie in the band.</p>")?;
        curve::write(metrics, &free, &charged.collect::<Vec<_>>(), out)
    }
}

fn simulation(graph: &Graph, lines: &[u32], out: &mut impl Write) -> fmt::Result {
    let processors = (2 * graph.dag().workers()).clamp(4, 16);
    writeln!(out, r#"<section id="simulated"><h2>Simulated on {processors} processors</h2>"#)?;
    tracks::write(
        &graph.dag().simulated_timeline(&graph.schedule(Policy::Adaptive, processors), lines),
        BARS_OF_A_GRAPH,
        out,
    )?;
    writeln!(out, "</section>")
}

fn steps(dag: &Dag, out: &mut impl Write) -> fmt::Result {
    let folded = fold(dag, ROOM);
    let is_folded = folded.boxes.iter().any(|shape| shape.content != Content::Step);
    writeln!(out, r#"<section id="steps"><h2>Computation graph</h2><p>A row for each task. "#)?;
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
    lanes::write(dag, &folded, out)?;
    writeln!(out, "</div></section>")
}

fn critical_lines(dag: &Dag, out: &mut impl Write) -> fmt::Result {
    let (lines, span) = (dag.critical_lines(), dag.metrics().span());
    writeln!(out, r#"<section id="critical"><h2>Critical path by call of <code>work</code></h2>"#)?;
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
        let (share, cost) = (100.0 * cost as f64 / span as f64, amount(cost, dag.unit));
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
