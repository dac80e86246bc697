//! Sums a computation graph by source line.

use super::{Line, Part, Role, SPAWN_COST, STEAL_COST, Summary, Totals};
use crate::analysis::graph::{Dag, index};
use crate::analysis::source::{Source, SourceKey};
use crate::analysis::{Cost, EdgeKind};
use crate::raw::Start;
use crate::raw::observe::Site;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

#[derive(Default)]
struct Lines {
    all: Vec<Line>,
    numbers: FxHashMap<(SourceKey, Role), usize>,
}

impl Lines {
    fn number(&mut self, source: Source, role: Role) -> usize {
        *self.numbers.entry((source.key(), role)).or_insert_with(|| {
            self.all.push(Line::new(source, role));
            self.all.len() - 1
        })
    }

    fn at(&mut self, site: Site, role: Role) -> usize {
        self.number(Source::at(site), role)
    }
}

/// Where a task stands, as the steps are read in serial order.
#[derive(Clone, Copy)]
struct Place {
    own: usize,
    line: usize,
    phase: usize,
    is_root: bool,
    has_children: bool,
    /// The line of its latest child or finish.
    latest: usize,
}

impl Summary {
    /// Also gives the rank of each step's line.
    pub(in crate::analysis) fn of_graph(dag: &Dag, workers: usize) -> (Summary, Vec<u32>) {
        let (mut lines, mut arrows) = (Lines::default(), BTreeMap::new());
        let mut parts: BTreeMap<(usize, usize), (Totals, u64)> = BTreeMap::new();
        let (mut places, mut line_of) = (Vec::<Place>::new(), vec![0; dag.steps.len()]);
        let (is_critical, mut edges) = (dag.criticality(), dag.edges.iter().peekable());
        for (node, step) in dag.steps.iter().zip(0..) {
            let arrivals = std::iter::from_fn(|| edges.next_if(|edge| edge.to == step));
            let joins =
                arrivals.filter(|edge| matches!(edge.kind, EdgeKind::Join | EdgeKind::Get)).count() > 0;
            let (Some(number), Some(task)) = (index(node.task), dag.task_of(step)) else { continue };
            let mut totals = Totals { work: node.cost, ..Totals::default() };
            if task.first == step {
                let own =
                    lines.at(task.site, if task.how == Start::Handler { Role::Handler } else { Role::Start });
                let mut phase = own;
                if let Some(parent) = index(task.parent).map(|parent| &mut places[parent]) {
                    if parent.is_root && !parent.has_children {
                        parent.phase = own;
                    }
                    (phase, parent.has_children, parent.latest) = (parent.phase, true, own);
                    lines.all[parent.line].next.get_or_insert(own);
                    *arrows.entry((parent.own, own)).or_default() += 1;
                }
                let is_root = index(task.parent).is_none();
                places.push(Place { own, line: own, phase, is_root, has_children: false, latest: own });
                *match task.how {
                    _ if task.is_internal => &mut totals.pieces,
                    Start::Root | Start::Handler => &mut totals.calls,
                    Start::Iteration | Start::Seq => &mut totals.iterations,
                    _ => &mut totals.tasks,
                } += 1;
                let label = &mut lines.all[own].label;
                *label = label.take().or_else(|| dag.task_labels.get(&node.task).cloned());
            }
            let place = &mut places[number];
            if joins && place.latest != place.own {
                place.line = lines.number(lines.all[place.latest].source.clone(), Role::After);
                *arrows.entry((place.own, place.line)).or_default() += 1;
            }
            if joins && place.is_root {
                (place.phase, place.has_children) = (place.line, false);
            }
            let section = dag.sections.get(&step).map(|site| lines.at(site, Role::Section));
            if let Some(section) = section {
                totals.calls += 1;
                *arrows.entry((place.own, section)).or_default() += 1;
            }
            let line = section.unwrap_or(place.line);
            let part = parts.entry((line, place.phase)).or_default();
            part.0 += totals;
            part.1 = part.1.saturating_add(if is_critical[step as usize] { node.cost } else { 0 });
            line_of[step as usize] = line as u32;
        }
        let parts =
            parts.into_iter().map(|((line, phase), (totals, span))| Part { line, phase, totals, span });
        let summary = Summary::new(dag.unit, lines.all, parts.collect(), arrows, burden(dag), workers);
        line_of.iter_mut().for_each(|line| *line = summary.lines[*line as usize].rank as u32);
        (summary, line_of)
    }
}

/// Nothing is charged in abstract units. A loop schedules few of its iterations, so they cost their parent nothing.
fn burden(dag: &Dag) -> u64 {
    if dag.unit == Cost::Abstract {
        return 0;
    }
    let mut charges = vec![0; dag.steps.len()];
    for task in &dag.tasks {
        let Some(parent) = index(dag.step(task.first).after) else { continue };
        charges[task.first as usize] = STEAL_COST;
        if let Some(next) = index(dag.steps[parent].next).filter(|_| task.how != Start::Iteration) {
            charges[next] = SPAWN_COST;
        }
    }
    let cost = |step: usize| dag.steps[step].cost + charges[step];
    let mut lengths: Vec<u64> = (0..dag.steps.len()).map(cost).collect();
    for edge in &dag.edges {
        let (from, to) = (edge.from as usize, edge.to as usize);
        lengths[to] = lengths[to].max(lengths[from] + cost(to));
    }
    lengths.into_iter().max().unwrap_or(0) - dag.metrics().span()
}
