//! Draws the speed-up curves, on logarithmic axes, within the bounds of a greedy schedule.

use crate::analysis::Metrics;
use std::fmt::{self, Write};

const LEFT: f64 = 44.0;
const TOP: f64 = 22.0;
const WIDTH: f64 = 640.0;
const HEIGHT: f64 = 150.0;

/// `curve` charges for spawns and steals, and `free` does not.
pub(super) fn write(
    metrics: Metrics,
    free: &[(usize, f64)],
    curve: &[(usize, f64)],
    out: &mut impl Write,
) -> fmt::Result {
    let most = curve.last().map_or(2, |&(processors, _)| processors) as f64;
    let doublings = metrics.parallelism().min(most).log2().floor() + 1.0;
    let x = |processors: usize| LEFT + (processors as f64).log2() / most.log2() * WIDTH;
    let y = |speedup: f64| TOP + HEIGHT - speedup.max(1.0).log2() / doublings * HEIGHT;
    let (width, bottom) = (LEFT + WIDTH + 24.0, TOP + HEIGHT);
    writeln!(
        out,
        r#"<svg class="chart" viewBox="0 0 {width} {}" role="img" aria-label="Speed-up against cores">"#,
        bottom + 36.0
    )?;
    for speedup in (0..=doublings as u32).map(|power| 1u32 << power) {
        let y = y(speedup.into());
        write!(out, r#"<path class="grid" d="M{LEFT} {y:.1}h{WIDTH}"/>"#)?;
        writeln!(out, r#"<text class="axis end" x="{}" y="{:.1}">{speedup}×</text>"#, LEFT - 8.0, y + 4.0)?;
    }
    let points = |points: &mut dyn Iterator<Item = (usize, f64)>| {
        points
            .map(|(processors, speedup)| format!("{:.1},{:.1} ", x(processors), y(speedup)))
            .collect::<String>()
    };
    let over = |time: f64| if time > 0.0 { metrics.work() as f64 / time } else { 1.0 };
    let best = curve.iter().map(|&(processors, _)| (processors, over(*metrics.bounds(processors).start())));
    let worst =
        curve.iter().rev().map(|&(processors, _)| (processors, over(*metrics.bounds(processors).end())));
    writeln!(out, r#"<polygon class="bounds" points="{}"/>"#, points(&mut best.chain(worst)))?;
    writeln!(out, r#"<polyline class="curve free" points="{}"/>"#, points(&mut free.iter().copied()))?;
    writeln!(out, r#"<polyline class="curve" points="{}"/>"#, points(&mut curve.iter().copied()))?;
    for &(processors, speedup) in curve {
        let (x, y, digits) = (x(processors), y(speedup), usize::from(speedup < 100.0));
        write!(out, r#"<circle class="point" cx="{x:.1}" cy="{y:.1}" r="3"/>"#)?;
        write!(out, r#"<text class="tick value" x="{x:.1}" y="{:.1}">{speedup:.digits$}</text>"#, y - 8.0)?;
        writeln!(out, r#"<text class="axis tick" x="{x:.1}" y="{}">{processors}</text>"#, bottom + 16.0)?;
    }
    writeln!(
        out,
        r#"<text class="axis tick" x="{}" y="{}">cores</text></svg>"#,
        LEFT + WIDTH / 2.0,
        bottom + 32.0
    )
}
