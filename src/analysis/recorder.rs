//! Starting a recording.

use super::capture::{Session, Tracer};
use super::{Graph, Metrics};
use crate::raw::HookSet;
use crate::raw::observe::Site;
use crate::{Cx, Runtime};
use std::panic::Location;
use std::sync::Arc;

/// About five million plain tasks.
pub(super) const DEFAULT_LIMIT: usize = 1 << 30;

/// What the cost of a step is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cost {
    /// The units that it passes to [`work`](super::work).
    #[default]
    Abstract,
    /// The nanoseconds for which it holds a thread. Time spent suspended does not count.
    Time,
}

/// Settings for a recording.
///
/// ```
/// use serrano::analysis::{Cost, Recorder};
///
/// let runtime = serrano::Runtime::builder().workers(1).build()?;
/// let recorder = Recorder::new().runtime(&runtime).cost(Cost::Time);
/// let (sums, graph) = recorder.record(|cx| cx.join(async { (0..100).sum::<u32>() }, async { 7 }));
/// assert_eq!(sums, (4950, 7));
/// assert!(graph.span() <= graph.work());
/// # Ok::<(), serrano::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "a recorder does nothing until `record` or `measure` is called"]
pub struct Recorder<'r> {
    runtime: Option<&'r Runtime>,
    cost: Cost,
    max_bytes: usize,
}

impl Default for Recorder<'_> {
    fn default() -> Self {
        Recorder::new()
    }
}

impl<'r> Recorder<'r> {
    /// The default pool, abstract costs and a limit of 1 GiB.
    pub fn new() -> Self {
        Recorder { runtime: None, cost: Cost::Abstract, max_bytes: DEFAULT_LIMIT }
    }

    /// The runtime on which the program runs.
    pub fn runtime(self, runtime: &'r Runtime) -> Self {
        Recorder { runtime: Some(runtime), ..self }
    }

    /// What a step costs.
    pub fn cost(self, cost: Cost) -> Self {
        Recorder { cost, ..self }
    }

    /// The most bytes of events to keep, up to 16 GiB. A plain task takes about 200, and the analyses need up to
    /// three times as much again.
    ///
    /// Past the limit the recording stops and keeps what it has, and the program runs on. See [`Graph::partial`].
    pub fn max_bytes(self, bytes: usize) -> Self {
        Recorder { max_bytes: bytes, ..self }
    }

    /// Runs a program as [`Runtime::run`] does, and gives its result with its computation graph.
    ///
    /// # Panics
    /// As `run` does.
    #[track_caller]
    pub fn record<'env, F>(self, root: impl FnOnce(Cx<'env>) -> F) -> (F::Output, Graph)
    where
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        let session = Arc::new(Session::new(self.cost, Some(self.max_bytes)));
        let output = self.run(&session, Location::caller(), Box::new(root));
        (output, session.graph_so_far("`Recorder::max_bytes`", true))
    }

    /// Like [`record`](Recorder::record), for work and span alone. It keeps nothing of a task that has ended, so
    /// [`max_bytes`](Recorder::max_bytes) does not apply.
    ///
    /// # Panics
    /// As `run` does.
    #[track_caller]
    pub fn measure<'env, F>(self, root: impl FnOnce(Cx<'env>) -> F) -> (F::Output, Metrics)
    where
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        let session = Arc::new(Session::new(self.cost, None));
        let output = self.run(&session, Location::caller(), Box::new(root));
        (output, session.metrics())
    }

    #[track_caller]
    fn run<'env, F>(self, session: &Arc<Session>, site: Site, root: impl FnOnce(Cx<'env>) -> F) -> F::Output
    where
        F: Future<Output: Send + 'env> + Send + 'env,
    {
        assert!(
            !crate::raw::is_worker(),
            "a recording was started on a serrano worker, which it would block; \
             start it outside, in place of the `run` that encloses this task"
        );
        let context = HookSet::current_with(Tracer::caller(session, site, None), |hook| hook.is::<Tracer>());
        context.around(|| match self.runtime {
            Some(runtime) => runtime.run(root),
            None => crate::run(root),
        })
    }
}

/// [`Recorder::record`] with the default settings.
///
/// ```
/// use serrano::analysis::{record, work};
///
/// let ((), graph) = record(async |cx| (1..=4).for_each(|n| cx.spawn(async move { work(n) })));
/// assert_eq!((graph.work(), graph.span(), graph.tasks().len()), (10, 4, 5));
/// ```
///
/// # Panics
/// As [`run`](crate::run) does.
#[track_caller]
pub fn record<'env, F>(root: impl FnOnce(Cx<'env>) -> F) -> (F::Output, Graph)
where
    F: Future<Output: Send + 'env> + Send + 'env,
{
    Recorder::new().record(root)
}

/// [`Recorder::measure`] with the default settings.
///
/// ```
/// use serrano::analysis::{measure, work};
///
/// let ((), metrics) = measure(async |cx| (0..1000).for_each(|_| cx.spawn(async { work(2) })));
/// assert_eq!(metrics.parallelism(), 1000.0);
/// ```
///
/// # Panics
/// As [`run`](crate::run) does.
#[track_caller]
pub fn measure<'env, F>(root: impl FnOnce(Cx<'env>) -> F) -> (F::Output, Metrics)
where
    F: Future<Output: Send + 'env> + Send + 'env,
{
    Recorder::new().measure(root)
}
