//! Who ran what when, in the form that the report and the trace both draw.

use super::Cost;

/// A stretch of time on one track.
#[derive(Clone, Copy)]
pub(super) struct Bar {
    pub(super) start: u64,
    pub(super) end: u64,
    /// Less than its length if it has been merged across gaps.
    pub(super) busy: u64,
    /// What [`Timeline::describe`] is asked about. A merged bar has that of its longest part.
    pub(super) subject: u32,
}

/// The bars of one thread in order of time, merged as far as it takes to keep their number bounded.
#[derive(Clone)]
pub(super) struct Reel {
    pub(super) bars: Vec<Bar>,
    /// Bars and gaps up to this long are merged.
    pub(super) grain: u64,
    most: usize,
}

impl Reel {
    pub(super) fn new(most: usize) -> Reel {
        Reel { bars: Vec::new(), grain: 0, most: most.max(2) }
    }

    #[inline]
    pub(super) fn push(&mut self, mut bar: Bar) {
        if let Some(last) = self.bars.last_mut() {
            bar.start = bar.start.max(last.end);
            if bar.end <= bar.start || last.absorb(&bar, self.grain) {
                return;
            }
        }
        self.bars.push(bar);
        if self.bars.len() >= self.most {
            self.coarsen();
        }
    }

    #[cold]
    fn coarsen(&mut self) {
        while self.bars.len() > self.most / 2 {
            // It grows from the finest, since a run that is mostly idle can keep its bursts in detail.
            self.grain = (self.grain * 2).max(1);
            self.bars.dedup_by(|bar, last| last.absorb(bar, self.grain));
        }
    }
}

impl Bar {
    #[inline]
    pub(super) fn new(start: u64, end: u64, subject: u32) -> Bar {
        Bar { start, end, busy: end - start, subject }
    }

    #[inline]
    fn absorb(&mut self, next: &Bar, grain: u64) -> bool {
        let goes_on = self.subject == next.subject && next.start - self.end <= grain;
        let merges = goes_on || next.end - self.start <= grain;
        if merges {
            let subject = if next.busy > self.busy { next.subject } else { self.subject };
            *self = Bar { start: self.start, end: next.end, busy: self.busy + next.busy, subject };
        }
        merges
    }
}

/// An instant on a track.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) track: u32,
    pub(super) time: u64,
}

/// Work that went on on another track: a task that was stolen, or one that waited for another.
#[derive(Clone, Copy)]
pub(super) struct Flow {
    pub(super) from: Point,
    pub(super) to: Point,
    pub(super) is_steal: bool,
}

#[derive(Clone)]
pub(super) struct Track {
    pub(super) name: String,
    /// In order of time. None overlaps another.
    pub(super) bars: Vec<Bar>,
}

/// What a bar stands for.
pub(super) struct Caption {
    pub(super) name: String,
    pub(super) line: String,
    /// Bars of one source line have one colour.
    pub(super) colour: usize,
    pub(super) is_critical: bool,
    /// For a trace.
    pub(super) numbers: Vec<(&'static str, u64)>,
}

pub(super) struct Timeline<'a> {
    pub(super) tracks: Vec<Track>,
    pub(super) flows: Vec<Flow>,
    /// All of them, of which `flows` may have only some.
    pub(super) steals: u64,
    /// The coarsest [`Reel::grain`] of its tracks.
    pub(super) grain: u64,
    pub(super) unit: Cost,
    pub(super) describe: Box<dyn Fn(u32) -> Caption + 'a>,
}

impl Timeline<'_> {
    /// When the first bar starts, and the last ends.
    pub(super) fn extent(&self) -> (u64, u64) {
        let starts = self.tracks.iter().filter_map(|track| track.bars.first()).map(|bar| bar.start);
        let ends = self.tracks.iter().filter_map(|track| track.bars.last()).map(|bar| bar.end);
        (starts.min().unwrap_or(0), ends.max().unwrap_or(0))
    }
}
