//! The calls with which a program describes itself to a recording.

use super::capture::{Tracer, pending};
use super::{diagnose, profile};
use crate::raw::observe;
use std::fmt::Display;
use std::panic::Location;

/// Adds to the [abstract cost](super::Cost::Abstract) of the running step. Outside a recording it does nothing.
///
/// ```
/// use serrano::analysis::{measure, work};
///
/// let ((), metrics) = measure(|cx| cx.forall(0..10, |_| work(3)));
/// assert_eq!((metrics.work(), metrics.span()), (30, 3));
/// ```
#[inline]
#[track_caller]
pub fn work(units: u64) {
    pending::charge(units, Location::caller());
}

/// Names the running task in graphs, reports and dumps. `text` is formatted only if somebody is listening.
///
/// ```
/// use serrano::analysis::{label, record};
///
/// let ((), graph) = record(async |cx| cx.spawn(async { label(format_args!("row {}", 7)) }));
/// assert_eq!(graph.tasks().last().unwrap().label, Some("row 7"));
/// ```
#[inline]
pub fn label(text: impl Display) {
    if observe::may_be_observed() {
        Tracer::name(|| text.to_string(), true);
        profile::name(|| text.to_string(), None);
        diagnose::label(&text);
    }
}

/// Begins a step that schedules and pictures call `name`. Outside a recording it does nothing.
///
/// A step ends by itself wherever an edge leaves or reaches its task, so this is needed only to tell steps apart.
/// In a profile it gives the code that follows a line of its own.
///
/// ```
/// use serrano::analysis::{record, step};
///
/// let ((), graph) = record(|_| async { ["read", "write"].into_iter().for_each(step) });
/// assert_eq!(graph.steps().filter_map(|step| step.name).collect::<Vec<_>>(), ["read", "write"]);
/// ```
#[inline]
#[track_caller]
pub fn step(name: impl Display) {
    if observe::may_be_observed() {
        Tracer::name(|| name.to_string(), false);
        profile::name(|| name.to_string(), Some(Location::caller()));
    }
}
