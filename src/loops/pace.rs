//! How many iterations run between two looks at anything else.
//!
//! | A | is | After it, a runner |
//! |---|---|---|
//! | *leaf* | a plain inner loop, as a rule of 32 iterations or fewer | sees whether a tick or an alarm has come: two loads |
//! | *run* | up to 4,096 iterations | sees whether it must stop or give way |
//! | *stride* | about 50 µs of iterations, which no other worker can take | reads the clock, and takes the next stride |
//!
//! A stride that is *late* was misjudged. What is left of it goes on offer again, which is how a run of slow iterations
//! among cheap ones is shared out.

use super::pipeline::{Cuts, Shape};
use crate::primitives::{CORE_LOOM, HAS_THREADS, explorer, thread_state};
use crate::raw::observe::Logical;
use crate::raw::{demand, ticks};
use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

const STRIDE_NANOSECONDS: u64 = 50_000;

/// A stride has at most this many times the iterations of the one before it.
const GROWTH: usize = 64;

const LATE: Duration = Duration::from_micros(200);

/// Work that is expected to take less than this is a *trifle*, which would end before a thief had started on it.
pub(super) const TRIFLE: Duration = Duration::from_micros(2);

const LONGEST_RUN: usize = 4096;

/// Only a long loop of cheap iterations has longer leaves, which hide the looks even from a vectorised body.
pub(super) const USUAL_LEAF: usize = 32;
const LEAVES_OF_A_LONG_LOOP: usize = 2048;
const LONG_LEAF_NANOSECONDS: u64 = 1000;

const ALIGNMENT: usize = 8;

/// A short loop has at least this many leaves, if it has as many iterations.
const FEWEST_LEAVES: usize = 16;

/// A thief leaves at most this many iterations behind, so that the positions in an endless loop do not overflow.
const LARGEST_HALF: u64 = 1 << 40;

/// A worker that has started this many short loops within one tick is in a *burst* of them.
const BURST: u32 = 16;

/// Under a seeded schedule each piece is a task, so a long loop is cut into about this many.
const SEEDED_PIECES: usize = 64;
const LONGEST_SEEDED_PIECE: usize = 1 << 16;

/// `None` under an explorer, and on the target without threads, which has no clock either.
#[inline]
pub(crate) fn now() -> Option<Instant> {
    (HAS_THREADS && !CORE_LOOM && !explorer::is_exploring()).then(Instant::now)
}

/// How the iterations of a loop reach its runners.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// In strides, from a shelf that thieves halve.
    Adaptive,
    /// Likewise, and each stride is one unit.
    Grained,
    /// A unit at a time from the front, since the length is unknown.
    Stream,
    /// A unit for each runner, so that a model tries every order of them.
    Explored,
}

/// Where a loop may be cut.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) mode: Mode,
    /// A piece that starts without a partial result starts at a multiple of this.
    pub(super) unit: usize,
    block: Option<usize>,
    pub(super) total: usize,
}

impl Layout {
    #[inline(always)]
    pub(super) fn new(shape: Shape, cuts: Cuts) -> Layout {
        let mode = match shape {
            _ if CORE_LOOM || explorer::is_exploring() => Mode::Explored,
            Shape { is_stream: true, .. } => Mode::Stream,
            Shape { grain: Some(_), .. } => Mode::Grained,
            _ => Mode::Adaptive,
        };
        let mut unit = shape.grain.unwrap_or(cuts.unit);
        if explorer::is_seeded() && !shape.is_stream && shape.grain.is_none() {
            unit *= (shape.count / SEEDED_PIECES).min(LONGEST_SEEDED_PIECE).div_ceil(unit).max(1);
        }
        Layout { mode, unit, block: cuts.block, total: shape.count }
    }

    /// Whether a seeded run may start on the later iterations first. An endless loop must get to its early ones.
    #[inline(always)]
    pub(super) fn may_be_shuffled(&self) -> bool {
        explorer::is_seeded() && self.total <= SEEDED_PIECES * LONGEST_SEEDED_PIECE
    }

    /// Whether the loop ends so soon, unless a tick comes, that it need not look for its cancellation. The first such
    /// look in a finish costs as much as a short loop.
    #[inline(always)]
    pub(super) fn is_short(&self) -> bool {
        self.mode == Mode::Adaptive && self.total <= LONGEST_RUN
    }

    /// A power of two leaves a vectorised body no odd iterations.
    #[inline(always)]
    fn usual_leaf(&self) -> usize {
        1 << (self.total / FEWEST_LEAVES).clamp(1, USUAL_LEAF).ilog2()
    }

    /// How many of the `count` iterations from `at` on lie in the same block.
    #[inline(always)]
    pub(super) fn within_block(&self, at: u64, count: usize) -> usize {
        self.block.map_or(count, |block| count.min(block - offset(at, block)))
    }

    /// How many of the `count` iterations from `at` on a thief leaves behind.
    pub(super) fn half(&self, at: u64, count: usize) -> usize {
        let half = (count as u64 / 2).min(LARGEST_HALF) as usize;
        match self.block {
            _ if count <= self.unit => 0,
            Some(block) if half > block => round_up(at, half, block),
            _ => round_up(at, half, self.unit),
        }
    }

    /// The leaf of a dash, if the loop is short enough for one and this worker has thieves.
    #[inline(always)]
    pub(super) fn dash(&self) -> Option<usize> {
        let thieves = if self.is_short() && !Logical::is_wanted() { demand()?.thieves } else { 0 };
        let leaf = if thieves == 1 { (2 * self.usual_leaf()).min(USUAL_LEAF) } else { self.usual_leaf() };
        (thieves > 0).then_some(leaf)
    }

    /// How to run the loop without offering any of it, if no worker would gain from an offer.
    #[inline(always)]
    pub(super) fn sprint(&self, may_suspend: bool) -> Option<Sprint> {
        let whole = Sprint { leaf: usize::MAX, heeds_ticks: false };
        if !matches!(self.mode, Mode::Adaptive | Mode::Grained) || Logical::is_wanted() {
            return None;
        }
        if !HAS_THREADS {
            return Some(whole);
        }
        let demand = demand()?;
        if demand.thieves == 0 && !may_suspend {
            return Some(whole);
        }
        // The inner loops of a recursion: as long as this worker has older work on offer, that is better to take.
        let is_sprint = self.is_short() && (demand.thieves == 0 || demand.has_spare && is_in_burst());
        is_sprint
            .then(|| Sprint { leaf: (self.total / FEWEST_LEAVES).next_power_of_two(), heeds_ticks: true })
    }
}

/// A loop that one thread runs without a clock. At a tick, what is left of it becomes an ordinary loop.
#[derive(Clone, Copy)]
pub(super) struct Sprint {
    pub(super) leaf: usize,
    pub(super) heeds_ticks: bool,
}

thread_state! {
    /// The tick at which this thread last started a short loop, and how many it has started during that tick.
    static RECENT_LOOPS: Cell<(u32, u32)> = Cell::new((0, 0));
}

#[inline(always)]
fn is_in_burst() -> bool {
    RECENT_LOOPS.with(|recent| {
        let (tick, (then, count)) = (ticks(), recent.get());
        let is_burst = tick == then && count >= BURST;
        if !is_burst {
            recent.set((tick, if tick == then { count + 1 } else { 1 }));
        }
        is_burst
    })
}

/// `at % size`, without a division in the common cases.
#[inline(always)]
pub(crate) fn offset(at: u64, size: usize) -> usize {
    match size as u64 {
        size if at < size => at as usize,
        size if size.is_power_of_two() => (at & (size - 1)) as usize,
        size => (at % size) as usize,
    }
}

/// The least count from `count` on that ends at a multiple of `size`, when counted from `at`.
#[inline]
fn round_up(at: u64, count: usize, size: usize) -> usize {
    match offset(at + count as u64, size) {
        0 => count,
        beyond => count.saturating_add(size - beyond),
    }
}

/// Notices ticks, and the alarms of one loop.
#[derive(Clone, Copy)]
pub(super) struct Watch<'a> {
    alarms: &'a AtomicU32,
    seen: u32,
}

impl<'a> Watch<'a> {
    #[inline(always)]
    pub(super) fn new(alarms: &'a AtomicU32) -> Watch<'a> {
        Watch { alarms, seen: alarms.load(Relaxed).wrapping_add(ticks()) }
    }

    #[inline(always)]
    pub(super) fn of_ticks() -> Watch<'static> {
        static NO_ALARMS: AtomicU32 = AtomicU32::new(0);
        Watch { alarms: &NO_ALARMS, seen: ticks() }
    }

    #[inline(always)]
    pub(super) fn has_news(&self) -> bool {
        Watch::new(self.alarms).seen != self.seen
    }
}

/// The lengths of the leaves of one run, which ends early at any news.
pub(super) struct Leaves<'a> {
    left: usize,
    next: usize,
    leaf: usize,
    watch: Watch<'a>,
    has_begun: bool,
}

impl<'a> Leaves<'a> {
    #[inline(always)]
    pub(super) fn new(at: u64, count: usize, leaf: usize, watch: Watch<'a>) -> Self {
        // A short first leaf aligns the others for a vectorised body, also after a reduction has taken its first value.
        let next = leaf.min(ALIGNMENT - offset(at, ALIGNMENT));
        Leaves { left: count, next, leaf, watch, has_begun: false }
    }

    pub(super) fn one(count: usize) -> Self {
        Leaves::new(0, count, count, Watch::of_ticks())
    }

    #[inline(always)]
    pub(super) fn left(&self) -> usize {
        self.left
    }

    /// Takes the next leaf if it is of the usual length.
    #[inline(always)]
    pub(super) fn next_is_usual(&mut self) -> bool {
        let is_usual = self.next == USUAL_LEAF && self.left >= USUAL_LEAF && !self.watch.has_news();
        if is_usual {
            self.left -= USUAL_LEAF;
        }
        is_usual
    }

    #[inline(always)]
    pub(super) fn next(&mut self) -> Option<usize> {
        if self.left == 0 || self.has_begun && self.watch.has_news() {
            return None;
        }
        let count = self.next.min(self.left);
        (self.left, self.next, self.has_begun) = (self.left - count, self.leaf, true);
        Some(count)
    }
}

/// What a runner has learnt of the iterations of its piece.
pub(super) struct Pace<'a> {
    layout: &'a Layout,
    watch: Watch<'a>,
    /// How many iterations to run before the clock is read, and how many have run since it was.
    step: usize,
    done: usize,
    leaf: usize,
    trifle: usize,
    pub(super) began: Option<Instant>,
}

impl<'a> Pace<'a> {
    /// It starts with a single iteration, which therefore hides no other.
    pub(super) fn new(layout: &'a Layout, alarms: &'a AtomicU32) -> Pace<'a> {
        Pace { layout, watch: Watch::new(alarms), step: 1, done: 0, leaf: 1, trifle: 1, began: now() }
    }

    /// How many of the `count` iterations from `at` on make the next stride.
    #[inline]
    pub(super) fn stride(&self, at: u64, count: usize) -> usize {
        let wanted = match self.layout.mode {
            // Towards the end strides shrink, so that all runners finish together.
            Mode::Adaptive => self.step.min(self.trifle.max(count / 2)),
            _ => 1,
        };
        round_up(at, wanted, self.layout.unit)
    }

    /// The next run of a stride that has `count` iterations left from `at` on.
    #[inline]
    pub(super) fn run(&self, at: u64, count: usize) -> Leaves<'a> {
        let mut count = self.layout.within_block(at, count.min(self.step - self.done).min(LONGEST_RUN));
        if self.layout.mode == Mode::Grained {
            count = count.min(self.layout.unit);
        }
        Leaves::new(at, count, self.leaf, self.watch)
    }

    /// Counts the iterations of a run, and says whether to [`look`](Self::look).
    #[inline]
    pub(super) fn is_look_due(&mut self, count: usize, ends_stride: bool) -> bool {
        self.done += count;
        self.done >= self.step || ends_stride && self.layout.mode == Mode::Adaptive || self.watch.has_news()
    }

    /// Reads the clock. Returns the time, and whether the stride is late.
    pub(super) fn look(&mut self, ends_stride: bool, is_thief_hungry: bool) -> (Option<Instant>, bool) {
        self.watch = Watch::new(self.watch.alarms);
        let (Some(began), Some(now)) = (self.began, now()) else {
            self.done = 0;
            return (None, false);
        };
        let elapsed = now.saturating_duration_since(began);
        let is_late = elapsed > if is_thief_hungry { TRIFLE / 2 } else { LATE };
        if is_late {
            (self.step, self.leaf, self.trifle) = (1, 1, 1);
        } else if self.done >= self.step || ends_stride {
            let per_nanosecond = self.done as f32 / elapsed.subsec_nanos().max(1) as f32;
            let within = |nanoseconds: u64| ((nanoseconds as f32 * per_nanosecond) as usize).max(1);
            self.step = within(STRIDE_NANOSECONDS).min(self.step.saturating_mul(GROWTH));
            self.trifle = within(TRIFLE.subsec_nanos().into());
            let long = within(LONG_LEAF_NANOSECONDS).min(self.layout.total / LEAVES_OF_A_LONG_LOOP);
            self.leaf = 1 << self.layout.usual_leaf().max(long).ilog2();
        } else {
            return (Some(now), false);
        }
        (self.done, self.began) = (0, Some(now));
        (Some(now), is_late)
    }
}
