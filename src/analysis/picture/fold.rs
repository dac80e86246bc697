//! Makes a graph small enough to draw, by folding inner finishes and tasks into single boxes.
//!
//! Every step lies in a *group*: the innermost finish of its task, or else the task. Groups nest, and are opened
//! from the outside in for as long as there is room. One that is too long to show ends in a box for the rest.

use super::text::{amount, count, short_line};
use crate::analysis::EdgeKind;
use crate::analysis::graph::{Adjacency, Dag, index};
use crate::analysis::log::NONE;
use std::collections::{BTreeMap, VecDeque};

pub(super) struct Folded {
    /// In the order of their first steps.
    pub(super) boxes: Vec<Shape>,
    /// From one box to another, with whether the critical path goes that way.
    pub(super) arrows: BTreeMap<(usize, usize), (EdgeKind, bool)>,
}

pub(super) struct Shape {
    pub(super) first: u32,
    pub(super) content: Content,
    pub(super) cost: u64,
    /// How many tasks start in it.
    pub(super) tasks: usize,
    pub(super) is_critical: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Step,
    Group,
    Rest,
}

impl Shape {
    /// Empty for a step that has nothing to say.
    pub(super) fn caption(&self, dag: &Dag) -> String {
        let cost = amount(self.cost, dag.unit);
        let tasks = format!("{} task{}", count(self.tasks), if self.tasks == 1 { "" } else { "s" });
        match (self.content, dag.finishes.get(&self.first), dag.step_names.get(&self.first)) {
            (Content::Step, _, Some(name)) => format!("{name}: {cost}"),
            (Content::Step, _, None) if self.cost == 0 => String::new(),
            (Content::Step, _, None) => cost,
            (Content::Group, Some(site), _) => format!("finish {}, {tasks}: {cost}", short_line(site)),
            (Content::Group, None, _) => format!("{tasks}: {cost}"),
            (Content::Rest, ..) => format!("and {tasks} more: {cost}"),
        }
    }
}

/// How groups nest. A group has the number of its first step, and the whole graph the number after the last.
struct Nesting {
    is_group: Vec<bool>,
    /// For a group the one around it, and for any other step its own.
    outer: Vec<u32>,
}

impl Nesting {
    fn new(dag: &Dag) -> Nesting {
        let whole = dag.steps.len() as u32;
        let mut nesting =
            Nesting { is_group: vec![false; dag.steps.len()], outer: vec![whole; dag.steps.len()] };
        let firsts = dag.tasks.iter().map(|task| task.first).chain(dag.finishes.keys().copied());
        firsts.for_each(|first| nesting.is_group[first as usize] = true);
        for edge in dag.edges.iter().filter(|edge| dag.step(edge.from).task == NONE) {
            // Marks a junction with a step that follows it, to be placed beside that one below.
            nesting.outer[edge.from as usize] = edge.to;
        }
        for (step, node) in dag.steps.iter().enumerate() {
            nesting.outer[step] = match (dag.task_of(step as u32), index(node.after)) {
                (None, _) => continue,
                (Some(_), Some(after)) if nesting.is_group[step] => nesting.group_of(after),
                (Some(_), None) => whole,
                (Some(task), _) => {
                    if node.finish == NONE {
                        task.first
                    } else {
                        node.finish
                    }
                }
            };
        }
        for step in (0..dag.steps.len()).rev().filter(|&step| dag.steps[step].task == NONE) {
            let mut group = nesting.outer[step];
            while group != whole && group as usize > step {
                group = nesting.outer[group as usize];
            }
            nesting.outer[step] = group;
        }
        nesting
    }

    fn group_of(&self, step: usize) -> u32 {
        if self.is_group[step] { step as u32 } else { self.outer[step] }
    }
}

/// Folds until there are at most about `room` boxes.
pub(super) fn fold(dag: &Dag, room: usize) -> Folded {
    let (nesting, whole) = (Nesting::new(dag), dag.steps.len() as u32);
    let contents = Adjacency::new(dag.steps.len() + 1, nesting.outer.iter().copied().zip(0..));
    // How many of its contents each open group shows.
    let mut shown: BTreeMap<u32, usize> = BTreeMap::new();
    let (mut left, mut closed) = (room, VecDeque::from([whole]));
    while let Some(group) = closed.pop_front() {
        let inside = contents.of(group);
        let is_finish = dag.finishes.contains_key(&group);
        let taken = match inside.len() {
            all if all <= left => all,
            // A finish stays whole, unless the picture would be all but empty without it.
            _ if left < room / 2 || is_finish && left < room - room / 10 => continue,
            _ => room / 8,
        };
        left -= taken + usize::from(taken < inside.len());
        shown.insert(group, taken);
        closed.extend(inside[..taken].iter().filter(|&&step| nesting.is_group[step as usize]));
    }

    let is_critical = dag.criticality();
    let (mut boxes, mut box_of) = (Vec::<Shape>::new(), vec![0u32; dag.steps.len()]);
    let mut rests: BTreeMap<u32, u32> = BTreeMap::new();
    for (node, step) in dag.steps.iter().zip(0u32..) {
        let (outer, at) = (nesting.outer[step as usize], step as usize);
        let mut add = |content| {
            boxes.push(Shape { first: step, content, cost: 0, tasks: 0, is_critical: false });
            boxes.len() as u32 - 1
        };
        box_of[at] = match shown.get(&outer).map(|&taken| contents.of(outer).get(taken)) {
            None => box_of[outer as usize],
            Some(Some(&hidden)) if step >= hidden => {
                *rests.entry(outer).or_insert_with(|| add(Content::Rest))
            }
            Some(_)
                if nesting.is_group[at] && !shown.contains_key(&step) && !contents.of(step).is_empty() =>
            {
                add(Content::Group)
            }
            Some(_) => add(Content::Step),
        };
        let shape = &mut boxes[box_of[at] as usize];
        shape.cost = shape.cost.saturating_add(node.cost);
        shape.tasks += usize::from(dag.task_of(step).is_some_and(|task| task.first == step));
        shape.is_critical |= is_critical[at];
    }

    let mut arrows = BTreeMap::new();
    let ends = |from: u32, to: u32| (box_of[from as usize] as usize, box_of[to as usize] as usize);
    for edge in dag.edges.iter().filter(|edge| box_of[edge.from as usize] != box_of[edge.to as usize]) {
        arrows.entry(ends(edge.from, edge.to)).or_insert((edge.kind, false));
    }
    for pair in dag.critical_path().windows(2) {
        arrows.entry(ends(pair[0], pair[1])).and_modify(|(_, is_critical)| *is_critical = true);
    }
    Folded { boxes, arrows }
}

impl EdgeKind {
    pub(super) fn word(self) -> &'static str {
        match self {
            EdgeKind::Continue => "continue",
            EdgeKind::Spawn => "spawn",
            EdgeKind::Join => "join",
            EdgeKind::Get => "get",
            EdgeKind::Promise => "promise",
            EdgeKind::Phaser => "phaser",
            EdgeKind::Message => "message",
            EdgeKind::Exclusion => "exclusion",
        }
    }
}
