//! The graph in Graphviz's language.

use super::FORMAT_VERSION;
use super::fold::{Content, fold};
use super::text::{Dot, written};
use crate::analysis::graph::Dag;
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
    #[track_caller]
    pub fn to_dot(&self) -> String {
        let dag = self.dag();
        written(|out| write(dag, out))
    }
}

fn write(dag: &Dag, out: &mut impl Write) -> fmt::Result {
    let folded = fold(dag, ROOM);
    writeln!(out, "// serrano computation graph, format {FORMAT_VERSION}")?;
    writeln!(
        out,
        "digraph computation {{\n  nslimit=2;\n  node [shape=box, style=rounded, fontname=\"sans-serif\"];"
    )?;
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
