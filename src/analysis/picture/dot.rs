//! A computation graph, or a profile's graph by source line, in Graphviz's language.

use super::FORMAT_VERSION;
use super::by_line::LineGraph;
use super::fold::{Content, fold};
use super::text::{Dot, count, written};
use crate::analysis::graph::Dag;
use crate::analysis::summary::Summary;
use crate::analysis::{EdgeKind, Graph};
use std::fmt::{self, Write};

/// Graphviz is slow on the long edges of a wide finish.
const ROOM: usize = 400;

const CRITICAL: &str = ", color=\"#c2410c\", penwidth=2";

impl Graph {
    /// The graph in Graphviz's DOT language, with the critical path marked. Past 400 steps it folds by finish.
    ///
    /// ```
    /// let ((), graph) = serrano::analysis::record(async |cx| cx.spawn(async {}));
    /// assert!(graph.to_dot().contains("s0 -> s1 [class=spawn"));
    /// ```
    pub fn to_dot(&self) -> String {
        written(|out| {
            begin(self.error().map(Graph::note_of).as_slice(), out)?;
            write(self.recorded(), out)
        })
    }
}

pub(in crate::analysis) fn of_lines(summary: &Summary, notes: &[String]) -> String {
    let graph = LineGraph::new(summary);
    written(|out| {
        begin(notes, out)?;
        for &line in &graph.boxes {
            let mark = if graph.is_critical(line) { CRITICAL } else { "" };
            writeln!(out, "  l{line} [label=\"{}\"{mark}];", Dot(&graph.text(line).join("\n")))?;
        }
        for (&(from, to), &times) in &graph.arrows {
            writeln!(out, "  l{from} -> l{to} [tooltip=\"{} times\"];", count(times))?;
        }
        writeln!(out, "}}")
    })
}

fn begin(notes: &[String], out: &mut impl Write) -> fmt::Result {
    writeln!(out, "// serrano computation graph, format {FORMAT_VERSION}\ndigraph computation {{")?;
    if !notes.is_empty() {
        writeln!(out, "  label=\"{}\";", Dot(&notes.join("\n")))?;
    }
    writeln!(out, "  nslimit=2;\n  node [shape=box, style=rounded, fontname=\"sans-serif\"];")
}

fn write(dag: &Dag, out: &mut impl Write) -> fmt::Result {
    let folded = fold(dag, ROOM);
    for shape in &folded.boxes {
        let task = dag.task_of(shape.first);
        let is_first = task.is_some_and(|task| task.first == shape.first);
        let label = dag.task_labels.get(&dag.step(shape.first).task).filter(|_| is_first);
        let heading = task.filter(|_| is_first).map(|task| super::text::short_line(task.site));
        let lines = [label.cloned(), heading, Some(shape.caption(dag))];
        let text = lines.into_iter().flatten().filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
        let form = match shape.content {
            Content::Step if text.is_empty() => ", shape=point",
            Content::Step => "",
            Content::Group | Content::Rest => ", shape=box3d",
        };
        let mark = if shape.is_critical { CRITICAL } else { "" };
        writeln!(out, "  s{} [label=\"{}\"{form}{mark}];", shape.first, Dot(&text))?;
    }
    for (&(from, to), &(kind, is_critical)) in &folded.arrows {
        let style = match kind {
            EdgeKind::Continue => ", weight=4".into(),
            EdgeKind::Spawn => String::new(),
            EdgeKind::Join => ", style=dashed".into(),
            other => format!(", style=dotted, label={}", other.word()),
        };
        let (from, to, mark) =
            (folded.boxes[from].first, folded.boxes[to].first, if is_critical { CRITICAL } else { "" });
        writeln!(out, "  s{from} -> s{to} [class={}{style}{mark}];", kind.word())?;
    }
    writeln!(out, "}}")
}
