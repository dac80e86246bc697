//! The recorded run in Chrome's trace format.

use super::FORMAT_VERSION;
use super::text::{Json, written};
use crate::analysis::Graph;
use crate::analysis::graph::Dag;
use crate::analysis::log::NONE;
use std::collections::BTreeSet;
use std::fmt::{self, Write};

impl Graph {
    /// The run that was recorded, as Chrome trace JSON for Perfetto: a track for each worker, with an event for
    /// each stretch of a step and for each steal.
    ///
    /// ```
    /// let ((), graph) = serrano::analysis::record(|_| async { serrano::analysis::label("alone") });
    /// assert!(graph.to_chrome_trace().contains(r#""name":"alone""#));
    /// ```
    #[track_caller]
    pub fn to_chrome_trace(&self) -> String {
        let dag = self.dag();
        written(|out| write(dag, out))
    }
}

/// Shows a number of nanoseconds in the format's unit.
struct AsMicroseconds(u64);

impl fmt::Display for AsMicroseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

fn write(dag: &Dag, out: &mut impl Write) -> fmt::Result {
    write!(
        out,
        r#"{{"displayTimeUnit":"ns","otherData":{{"serranoFormat":{FORMAT_VERSION}}},"traceEvents":["#
    )?;
    out.write_str(r#"{"ph":"M","pid":1,"name":"process_name","args":{"name":"serrano"}}"#)?;
    // Threads that are no workers share track 1.
    let track = |worker: u32| if worker == NONE { 1 } else { worker + 2 };
    for worker in dag.slices.iter().map(|slice| slice.worker).collect::<BTreeSet<_>>() {
        let (track, name) = (track(worker), super::timeline::worker_name(worker));
        write!(
            out,
            ",\n{{\"ph\":\"M\",\"pid\":1,\"tid\":{track},\"name\":\"thread_name\",\"args\":{{\"name\":\"{name}\"}}}}"
        )?;
    }
    let is_critical = dag.criticality();
    for (slice, is_stolen) in dag.slices_with_steals() {
        let (step, node) = (slice.step, dag.step(slice.step));
        let place = format!(r#""pid":1,"tid":{},"ts":{}"#, track(slice.worker), AsMicroseconds(slice.start));
        if is_stolen {
            write!(out, ",\n{{\"ph\":\"i\",{place},\"s\":\"t\",\"name\":\"steal\",\"cat\":\"steal\"}}")?;
        }
        let (length, name) = (AsMicroseconds(slice.end - slice.start), dag.caption(step));
        let category = if is_critical[step as usize] { "critical" } else { "step" };
        let line = dag.task_of(step).map_or(String::new(), |task| task.site.to_string());
        write!(
            out,
            ",\n{{\"ph\":\"X\",{place},\"dur\":{length},\"name\":{},\"cat\":\"{category}\",",
            Json(&name)
        )?;
        write!(
            out,
            r#""args":{{"step":{step},"task":{},"cost":{},"line":{}}}}}"#,
            node.task,
            node.cost,
            Json(&line)
        )?;
    }
    writeln!(out, "\n]}}")
}
