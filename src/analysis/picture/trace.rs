//! A timeline in Chrome's trace format.

use super::FORMAT_VERSION;
use super::text::{Json, written};
use crate::analysis::Graph;
use crate::analysis::timeline::{Flow, Point, Timeline};
use std::fmt::{self, Write};

impl Graph {
    /// The run that was recorded, as Chrome trace JSON for Perfetto: a track for each worker, a slice for each stretch
    /// of a step, and an arrow for each steal and each wait for another thread.
    ///
    /// ```
    /// let ((), graph) = serrano::analysis::record(|_| async { serrano::analysis::label("alone") });
    /// assert!(graph.to_chrome_trace().contains(r#""name":"alone""#));
    /// ```
    pub fn to_chrome_trace(&self) -> String {
        of_timeline(&self.recorded().recorded_timeline(&[]), self.error().map(Graph::note_of).as_slice())
    }
}

pub(in crate::analysis) fn of_timeline(timeline: &Timeline<'_>, notes: &[String]) -> String {
    written(|out| write(timeline, notes, out))
}

/// Shows a number of nanoseconds in the format's unit.
struct AsMicroseconds(u64);

impl fmt::Display for AsMicroseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// The fields that put an event at a point.
struct At(Point);

impl fmt::Display for At {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#""pid":1,"tid":{},"ts":{}"#, self.0.track + 1, AsMicroseconds(self.0.time))
    }
}

fn write(timeline: &Timeline<'_>, notes: &[String], out: &mut impl Write) -> fmt::Result {
    write!(out, r#"{{"displayTimeUnit":"ns","otherData":{{"serranoFormat":{FORMAT_VERSION},"#)?;
    write!(out, r#""mergedBelowNanoseconds":{},"notes":{}}},"#, timeline.grain, Json(&notes.join(" ")))?;
    out.write_str(r#""traceEvents":[{"ph":"M","pid":1,"name":"process_name","args":{"name":"serrano"}}"#)?;
    for (own, track) in timeline.tracks.iter().zip(0..) {
        write!(out, ",\n{{\"ph\":\"M\",\"pid\":1,\"tid\":{},\"name\":\"thread_name\",", track + 1)?;
        write!(out, r#""args":{{"name":{}}}}}"#, Json(&own.name))?;
        for bar in &own.bars {
            let (caption, start) = ((timeline.describe)(bar.subject), At(Point { track, time: bar.start }));
            let category = if caption.is_critical { "critical" } else { "step" };
            write!(out, ",\n{{\"ph\":\"X\",{start},\"dur\":{},", AsMicroseconds(bar.end - bar.start))?;
            write!(out, r#""name":{},"cat":"{category}","args":{{"#, Json(&caption.name))?;
            caption.numbers.iter().try_for_each(|(name, number)| write!(out, r#""{name}":{number},"#))?;
            write!(out, r#""busy":{},"line":{}}}}}"#, bar.busy, Json(&caption.line))?;
        }
    }
    for (id, flow) in timeline.flows.iter().enumerate() {
        if flow.is_steal {
            write!(
                out,
                ",\n{{\"ph\":\"i\",{},\"s\":\"t\",\"name\":\"steal\",\"cat\":\"steal\"}}",
                At(flow.to)
            )?;
        }
        if let Some((from, to)) = within_bars(timeline, flow) {
            let name = if flow.is_steal { "stolen" } else { "awaited" };
            write!(out, ",\n{{\"ph\":\"s\",{},\"id\":{id},\"name\":\"{name}\",\"cat\":\"flow\"}}", At(from))?;
            write!(
                out,
                ",\n{{\"ph\":\"f\",{},\"id\":{id},\"name\":\"{name}\",\"cat\":\"flow\",\"bp\":\"e\"}}",
                At(to)
            )?;
        }
    }
    writeln!(out, "\n]}}")
}

/// A reader binds each end of an arrow to the slice around it, and drops one that has none or that points back in time.
fn within_bars(timeline: &Timeline<'_>, &Flow { from, to, .. }: &Flow) -> Option<(Point, Point)> {
    let bars = |point: Point| timeline.tracks[point.track as usize].bars.as_slice();
    let before = &bars(from)[..bars(from).partition_point(|bar| bar.start < from.time)];
    let from = Point { time: from.time.min(before.iter().rfind(|bar| bar.end > bar.start)?.end) - 1, ..from };
    let after = &bars(to)[bars(to).partition_point(|bar| bar.end <= to.time)..];
    let to = Point { time: to.time.max(after.iter().find(|bar| bar.end > bar.start)?.start), ..to };
    (from.time < to.time).then_some((from, to))
}
