//! The traits that users may rely on.

use serrano::analysis::*;
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};

#[test]
fn every_type_may_cross_threads_and_panics() {
    fn plain<T: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    plain::<(Graph, Task<'_>, Step<'_>, Edge, EdgeKind, Metrics, LineCost, Cost, Recorder<'_>)>();
    plain::<(Simulation, Schedule<'_>, Slot, Threads, ThreadCounts)>();
    plain::<(Tracked<String>, TrackedSlice<u8>, Race<'_>, Access<'_>, Deadlock, Waiter)>();
    plain::<(Profile, Profiler, Finding, FindingKind)>();
    plain::<(Stall, Dump, LiveTask, Activity)>();
}
