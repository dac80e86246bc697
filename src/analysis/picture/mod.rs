//! Pictures of a profile or a graph: an HTML report, DOT, and a Chrome trace.

mod by_line;
mod curve;
mod dot;
mod exact;
mod fold;
mod html;
mod lanes;
mod table;
mod text;
mod trace;
mod tracks;

pub(super) use dot::of_lines as dot_of_lines;
pub(super) use html::Report;
pub(super) use text::{amount, clipped, count};
pub(super) use trace::of_timeline as trace_of_timeline;

/// Written into every format, and raised when one changes.
const FORMAT_VERSION: u32 = 2;
