//! Draws a timeline as boxes whose places are percentages, so that `report.js` can zoom by widening their parent.

use super::text::{Html, amount, count};
use crate::analysis::Cost;
use crate::analysis::timeline::{Reel, Timeline};
use std::fmt::{self, Write};

/// How many bars a page can have and still zoom smoothly.
pub(super) const MOST_BARS: usize = 8000;

/// How many colours `report.css` has for source lines.
pub(super) const COLOURS: usize = 8;

pub(super) fn write(timeline: &Timeline<'_>, most_bars: usize, out: &mut impl Write) -> fmt::Result {
    let (origin, end) = timeline.extent();
    let (length, unit) = ((end - origin).max(1), timeline.unit);
    let percent = |time: u64| 100.0 * time as f64 / length as f64;
    let busy =
        || timeline.tracks.iter().zip(0..).filter(|(track, _)| track.bars.iter().any(|bar| bar.busy > 0));
    let room = most_bars / busy().count().max(1);
    let reels: Vec<Reel> = busy()
        .map(|(track, _)| {
            let mut reel = Reel::new(room);
            track.bars.iter().filter(|bar| bar.busy > 0).for_each(|&bar| reel.push(bar));
            reel
        })
        .collect();

    write!(out, "<p>Time: {}. Steals (▼): {}.", amount(end - origin, unit), count(timeline.steals))?;
    let grain = reels.iter().map(|reel| reel.grain).fold(timeline.grain, u64::max);
    if grain > 0 {
        write!(out, " At the size limit, stretches and gaps of up to {} were merged.", amount(grain, unit))?;
    }
    writeln!(
        out,
        r#"</p><div class="timeline" data-length="{length}" data-is-time="{}">"#,
        unit == Cost::Time
    )?;
    out.write_str(
        r#"<div class="zoom"><button data-by="4">Zoom in</button><button data-by="0.25">Zoom out</button>"#,
    )?;
    out.write_str(
        r#"<button data-by="0">Fit</button> or double-click, or scroll with Ctrl</div><div class="names">"#,
    )?;
    busy().try_for_each(|(track, _)| write!(out, "<div>{}</div>", Html(&track.name)))?;
    writeln!(out, r#"</div><div class="window"><div class="sheet">"#)?;
    let steals = || timeline.flows.iter().filter(|flow| flow.is_steal).map(|flow| flow.to);
    let every = steals().count().div_ceil(most_bars / 8).max(1);
    for ((_, track), reel) in busy().zip(&reels) {
        writeln!(out, r#"<div class="track">"#)?;
        for bar in &reel.bars {
            let (caption, length) = ((timeline.describe)(bar.subject), bar.end - bar.start);
            let (left, width, name) = (percent(bar.start - origin), percent(length), Html(&caption.name));
            let sparse = if bar.busy < length / 2 { " sparse" } else { "" };
            let critical = if caption.is_critical { " critical" } else { "" };
            write!(out, r#"<i class="c{}{sparse}{critical}" "#, caption.colour % COLOURS)?;
            write!(out, r#"style="left:{left:.7}%;width:{width:.7}%" "#)?;
            writeln!(out, r#"title="{name}: {}">{name}</i>"#, amount(bar.busy, unit))?;
        }
        for steal in steals().step_by(every).filter(|steal| steal.track == track) {
            write!(out, r#"<b style="left:{:.7}%"></b>"#, percent(steal.time.clamp(origin, end) - origin))?;
        }
        writeln!(out, "</div>")?;
    }
    writeln!(out, r#"<div class="ticks"></div></div></div></div>"#)
}
