//! The computation graph, and its parts as users see them.

mod adjacency;
mod dag;

pub(super) use adjacency::{Adjacency, Ancestry};
pub(super) use dag::{Dag, index};

use super::Cost;
use super::log::Log;
use crate::error::Error;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// What a program did, as steps and the edges that order them. [`record`](super::record) makes one.
///
/// A step is a stretch of one task that no edge leaves or reaches. Each loop iteration, join branch, `seq` body
/// and handling of a message is a task here, however it was run.
///
/// # Panics
/// If the recording passed its size limit, a call that gives figures or races panics with that [`error`](Graph::error),
/// so that a part is not taken for the whole. The pictures say so instead, and [`partial`](Graph::partial) answers all.
pub struct Graph {
    dag: Arc<Dag>,
    error: Option<Error>,
}

/// A task of a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Task<'g> {
    /// Its place in [`Graph::tasks`].
    pub id: usize,
    /// The task that started it.
    pub parent: Option<usize>,
    /// Where it was started.
    pub line: &'static Location<'static>,
    /// What it last passed to [`label`](super::label).
    pub label: Option<&'g str>,
}

/// A step of a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step<'g> {
    /// Its place in [`Graph::steps`].
    pub id: usize,
    /// `None` for a junction: a step of no cost through which many steps come before many others, as in a phase.
    pub task: Option<usize>,
    /// In the graph's [unit](Graph::cost).
    pub cost: u64,
    /// What was passed to [`step`](super::step).
    pub name: Option<&'g str>,
}

/// Says that one step of a [`Graph`] ends before another begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edge {
    /// The earlier step, which has the lower id.
    pub from: usize,
    /// The later step.
    pub to: usize,
    /// The reason.
    pub kind: EdgeKind,
}

/// The reason for an [`Edge`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EdgeKind {
    /// To the next step of the same task.
    Continue,
    /// To the first step of a child.
    Spawn,
    /// From the end of a task to the end of its finish, or from a branch to the end of its join.
    Join,
    /// From the end of a task to a reader of its result.
    Get,
    /// From the `put` of a promise to a reader.
    Promise,
    /// From a signal to a wait for that phase.
    Phaser,
    /// From the sending of a message or a reply to its receipt, or from a handler to its actor's exit.
    Message,
    /// Between two isolated sections that conflict, or two handlers of one actor. Another run may order them the
    /// other way, so it counts towards the span but prevents no race.
    Exclusion,
}

impl Graph {
    pub(super) fn of(log: Log, error: Option<Error>, unit: Cost) -> Graph {
        Graph { dag: Arc::new(Dag::new(log, unit)), error }
    }

    #[track_caller]
    pub(super) fn dag(&self) -> &Dag {
        match &self.error {
            None => &self.dag,
            Some(error) => {
                panic!("there is no graph to ask: {error}. `Graph::partial` has what was recorded until then")
            }
        }
    }

    /// Whole or not.
    pub(super) fn recorded(&self) -> &Dag {
        &self.dag
    }

    /// What a picture says of its graph's error.
    pub(super) fn note_of(error: &Error) -> String {
        format!("The computation graph has only the first part of the run, because {error}.")
    }

    /// What was recorded until the size limit, as if the program had ended there. It is the whole graph if there was
    /// no [`error`](Graph::error).
    ///
    /// ```
    /// let recorder = serrano::analysis::Recorder::new().max_bytes(10_000);
    /// let ((), graph) = recorder.record(async |cx| (0..1000).for_each(|_| cx.spawn(async {})));
    /// assert!((2..1000).contains(&graph.partial().tasks().len()));
    /// ```
    pub fn partial(&self) -> Graph {
        Graph { dag: self.dag.clone(), error: None }
    }

    /// Why the recording stopped early, if it did.
    ///
    /// ```
    /// let recorder = serrano::analysis::Recorder::new().max_bytes(10_000);
    /// let (answer, graph) = recorder.record(async |cx| {
    ///     (0..1000).for_each(|_| cx.spawn(async {}));
    ///     42
    /// });
    /// assert_eq!((answer, graph.error().unwrap().kind()), (42, serrano::ErrorKind::RecordingLimit));
    /// ```
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// What its costs are counted in.
    #[track_caller]
    pub fn cost(&self) -> Cost {
        self.dag().unit
    }

    /// The tasks, each after its parent.
    #[track_caller]
    pub fn tasks(&self) -> impl ExactSizeIterator<Item = Task<'_>> {
        let dag = self.dag();
        (0..dag.tasks.len()).map(|id| Task::of(dag, id))
    }

    /// The steps, in an order in which one processor could run them.
    #[track_caller]
    pub fn steps(&self) -> impl ExactSizeIterator<Item = Step<'_>> {
        let dag = self.dag();
        (0..dag.steps.len()).map(|id| Step::of(dag, id as u32))
    }

    /// The edges, in the order of their targets.
    #[track_caller]
    pub fn edges(&self) -> impl ExactSizeIterator<Item = Edge> {
        self.dag().edges.iter().map(|link| Edge {
            from: link.from as usize,
            to: link.to as usize,
            kind: link.kind,
        })
    }
}

impl Task<'_> {
    pub(super) fn of(dag: &Dag, id: usize) -> Task<'_> {
        let (task, label) = (&dag.tasks[id], dag.task_labels.get(&(id as u32)).map(String::as_str));
        Task { id, parent: index(task.parent), line: task.site, label }
    }
}

impl Step<'_> {
    pub(super) fn of(dag: &Dag, id: u32) -> Step<'_> {
        let (node, name) = (dag.step(id), dag.step_names.get(&id).map(String::as_str));
        Step { id: id as usize, task: index(node.task), cost: node.cost, name }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut graph = f.debug_struct("Graph");
        match &self.error {
            None => graph.field("tasks", &self.dag.tasks.len()).field("steps", &self.dag.steps.len()),
            Some(error) => graph.field("error", error),
        };
        graph.finish_non_exhaustive()
    }
}
