//! A pool's counters.

/// What a runtime has done since it was built. See [`Runtime::stats`](crate::Runtime::stats).
///
/// Each worker keeps its own counts, so reading them disturbs nobody. While jobs are running they may lag.
#[doc(alias = "RuntimeMetrics")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Each `spawn`, `fork` and `future`, and one for each `join`. Not the futures given to `run` and `submit`,
    /// nor the bodies of `seq` clauses that held.
    pub tasks: u64,
    /// Tasks that a worker took from another.
    pub steals: u64,
    /// Times that a task stopped to wait. A yield is not a wait.
    pub suspensions: u64,
    /// Forks on a worker at which the parent went first.
    pub help_first: u64,
    /// Forks on a worker at which the child went first.
    pub work_first: u64,
    /// The most threads that the pool has had for running tasks.
    pub peak_threads: usize,
}
