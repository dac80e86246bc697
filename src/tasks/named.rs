//! Naming a task as it is started.

use crate::raw::observe::Name;
use std::fmt::Display;

/// Calls `start`, and gives `name` to each task that it starts, for reports of hangs and dumps.
///
/// The task has the name even while it is still queued. Its own children do not inherit it. Without the feature
/// `analysis` this only calls `start`, and `name` is never formatted.
///
/// It works for every call that starts a task, an actor, a job or a `sync` closure, and for those that start one task
/// when they are awaited, such as [`fork`](crate::fork()) and [`spawn_limited`](crate::spawn_limited). To name the
/// branches of an awaited join, or the tasks of a map, call `analysis::label` in them.
///
/// ```
/// use serrano::named;
///
/// let limit = serrano::Limit::new(2);
/// let sum = serrano::run(async |cx| {
///     for row in 0..4 {
///         // `format_args!` would live across this `.await`, and is not `Send`.
///         named(format!("row {row}"), || cx.spawn_limited(&limit, async {})).await;
///     }
///     named("sum", || cx.future(async { 6 * 7 })).await
/// });
/// assert_eq!(sum, 42);
/// ```
#[doc(alias = "name", alias = "spawn_named")]
#[inline]
pub fn named<R>(name: impl Display, start: impl FnOnce() -> R) -> R {
    Name::new(&name).introduce(None, start)
}
