//! When a loop with a plain body splits, and when it looks up from its iterations.
//!
//! A loop is first cut into a few pieces for each worker. A piece then runs in *strides* that grow in length, and
//! between two strides it splits in half if its worker has nothing else for a thief to take. Each piece also times
//! some of its iterations, so that work which would end before a thief had started on it is not offered.
//!
//! A short loop that has no thief to wait for is a *sprint*, which only looks whether it must give way.

use super::consumer::Consumer;
use super::space::Split;
use super::{Site, chunk};
use crate::primitives::{CORE_LOOM, explorer};
use crate::raw::{demand, is_cancelled};
use crate::tasks::worker_index;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

const PIECES_PER_WORKER: usize = 4;

/// Long enough to hide the look between two strides, even from a vectorised body that streams from memory.
const LONGEST_STRIDE: usize = 4096;

/// From this length on, a piece is timed even with no thief about, so that slow iterations get short strides.
const ALWAYS_TIMED: usize = 4096;

/// How many iterations are timed at first.
const SAMPLE: usize = 32;

/// Work that is expected to take less than this is a *trifle*, and stays with its worker.
const TRIFLE_NANOSECONDS: u64 = 8_000;

/// No more iterations than this are taken for a trifle, since later ones may cost more than the sample.
const LARGEST_TRIFLE: usize = 4096;

/// A trifle that has taken this long was misjudged.
const MISJUDGED: Duration = Duration::from_micros(50);

/// A first iteration that ends this soon lets a long loop take its sample with nothing on offer.
const QUICK: Duration = Duration::from_micros(1);

/// The first check for cancellation in a finish costs as much as a short loop, which leaves it to the tick.
const UNCHECKED_ITERATIONS: usize = 4096;

/// What the pieces of one loop share. The atomics are only hints.
pub(crate) struct Loop<C> {
    pub(crate) consumer: C,
    site: Site,
    /// Pieces start at multiples of this.
    unit: usize,
    has_grain: bool,
    total: usize,
    /// How many iterations make a trifle, by the latest sample.
    trifle: AtomicUsize,
    is_first_done: AtomicBool,
}

/// Consecutive iterations that have yet to run, and the result of those that came before them in this piece.
pub(crate) struct Piece<P, T> {
    items: P,
    at: usize,
    pub(crate) partial: T,
    /// Whether the loop's first iteration has just been seen to be quick.
    is_promising: bool,
}

/// Why a piece stopped running.
pub(crate) enum Next<P, T> {
    Done,
    /// These later iterations have left it, to be offered to other workers.
    Offer(Piece<P, T>),
    /// A task is to give way, and a thread to give up.
    Stop,
}

/// Who calls [`Loop::advance`].
#[derive(Clone, Copy)]
pub(crate) enum Caller<'a> {
    Task,
    /// It cannot suspend, and gives up once the flag is set.
    Thread(&'a AtomicBool),
}

/// When and where a loop's first iteration began.
#[derive(Clone, Copy)]
pub(crate) struct Probe(Instant, Option<usize>);

/// How many other workers could take part. A thread outside the pool cannot tell, and assumes a few.
#[inline(always)]
pub(crate) fn thieves() -> usize {
    demand().map_or(3, |demand| demand.thieves)
}

#[inline(always)]
fn must_give_way() -> bool {
    demand().is_some_and(|demand| demand.must_give_way)
}

impl<P: Split, T: Default> Piece<P, T> {
    pub(crate) fn whole(items: P) -> Self {
        Piece { items, at: 0, partial: T::default(), is_promising: false }
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.at > 0
    }

    fn split_off(&mut self, count: usize) -> Self {
        Piece { at: self.at + count, ..Piece::whole(self.items.split_off(count)) }
    }

    /// For the rest of a loop whose first iteration was quick, and gave `partial`.
    pub(crate) fn taking_over(self, partial: T) -> Self {
        Piece { partial, is_promising: true, ..self }
    }
}

impl<C> Loop<C> {
    #[inline]
    pub(crate) fn new<P: Split>(site: Site, items: &P, consumer: C) -> Self
    where
        C: Consumer<P::Item>,
    {
        Loop {
            site,
            unit: items.grain().unwrap_or(consumer.unit()),
            // A model has no clock, and must try every order of the iterations.
            has_grain: CORE_LOOM || explorer::is_exploring() || items.grain().is_some(),
            total: items.count(),
            trifle: AtomicUsize::new(1),
            is_first_done: AtomicBool::new(false),
            consumer,
        }
    }

    /// Whether the whole loop will stay with the caller, and needs neither a clock nor a second block.
    #[inline(always)]
    pub(crate) fn is_sprint<Item>(&self) -> bool
    where
        C: Consumer<Item>,
    {
        self.total <= ALWAYS_TIMED.min(self.consumer.block().unwrap_or(usize::MAX))
            && !self.has_grain
            && thieves() == 0
    }

    /// Runs all the `items` of a sprint, unless its task must give way first.
    #[inline(always)]
    pub(crate) fn sprint<P: Split>(&self, items: &mut P, caller: Caller<'_>) -> C::Partial
    where
        C: Consumer<P::Item>,
    {
        let mut partial = C::Partial::default();
        if self.total > 0 {
            let (mut scratch, mut at) = (self.consumer.take_scratch(), 0);
            let mut end = if matches!(caller, Caller::Task) { 1 } else { self.total };
            loop {
                chunk::run(self.site, &self.consumer, &mut scratch, &mut partial, items, at, end - at);
                if end == self.total || must_give_way() {
                    break;
                }
                // Strides that end at powers of four leave a vectorised body no odd iterations.
                (at, end) = (end, self.total.min(4 * end));
            }
            self.consumer.put_scratch(scratch);
        }
        partial
    }

    /// The piece for the `items` that are left of the whole loop, after those that gave `partial`.
    #[inline]
    pub(crate) fn rest<P: Split, T>(&self, items: P, partial: T) -> Piece<P, T> {
        Piece { at: self.total - items.count(), items, partial, is_promising: false }
    }

    /// Leaves `whole` with the loop's first iteration, and returns the others to be offered while it runs.
    /// That shows whether the loop is worth sharing, without hiding anything behind an iteration that is slow.
    #[inline]
    pub(crate) fn probe<P: Split, T: Default>(
        &self,
        whole: &mut Piece<P, T>,
    ) -> Option<(Piece<P, T>, Probe)> {
        let is_worthwhile = !self.has_grain && self.total > 1 && !whole.has_begun() && thieves() > 0;
        is_worthwhile.then(|| (whole.split_off(self.unit), Probe(Instant::now(), worker_index())))
    }

    /// For what `probe` returned, as it starts: whether it had better carry on from the first iteration.
    #[inline]
    pub(crate) fn was_quick(&self, Probe(began, worker): Probe) -> bool {
        self.total > 8 * SAMPLE
            && self.is_first_done.load(Relaxed)
            && worker == worker_index()
            && began.elapsed() < QUICK * self.unit as u32
    }

    /// Runs iterations of `piece` until there is something else to do.
    pub(crate) fn advance<P: Split>(
        &self,
        piece: &mut Piece<P, C::Partial>,
        caller: Caller<'_>,
    ) -> Next<P, C::Partial>
    where
        C: Consumer<P::Item>,
    {
        let (first, mut scratch) = (piece.at, None);
        let mut splitter = Splitter::new(self, piece);
        let next = loop {
            let left = piece.items.count();
            if left == 0 {
                break Next::Done;
            }
            let (is_bare, must_give_way) =
                demand().map_or((false, false), |is| (is.is_bare, is.must_give_way));
            if must_give_way {
                splitter.reconsider(left);
            }
            let must_stop = match caller {
                Caller::Task => piece.at > first && must_suspend(piece.at),
                Caller::Thread(has_failed) => has_failed.load(Relaxed),
            };
            if must_stop {
                break Next::Stop;
            }
            if (is_bare || left > splitter.largest_piece)
                && !splitter.keeps(left)
                && let Some(half) = self.half(piece.at, left)
            {
                break Next::Offer(piece.split_off(half));
            }
            let mut count = splitter.next_stride(left, self.total);
            if let Some(block) = self.consumer.block().filter(|&block| count >= block) {
                count -= (piece.at + count) % block;
            }
            self.run_stride(piece, scratch.get_or_insert_with(|| self.consumer.take_scratch()), count);
            splitter.note_progress(piece.at - first, left - count);
        };
        if first == 0 && matches!(next, Next::Done) {
            self.is_first_done.store(true, Relaxed);
        }
        if let Some(scratch) = scratch {
            self.consumer.put_scratch(scratch);
        }
        next
    }

    /// How many of the `count` iterations from `at` on stay behind in a split, if one is possible.
    fn half<Item>(&self, at: usize, count: usize) -> Option<usize>
    where
        C: Consumer<Item>,
    {
        let unit = self.consumer.block().filter(|&block| count / 2 > block).unwrap_or(self.unit);
        let (first, end) = (at / unit, (at + count).div_ceil(unit));
        (end - first > 1).then(|| first.midpoint(end) * unit - at)
    }

    #[inline(always)]
    fn run_stride<P: Split>(&self, piece: &mut Piece<P, C::Partial>, scratch: &mut C::Scratch, count: usize)
    where
        C: Consumer<P::Item>,
    {
        let end = piece.at + count;
        while piece.at < end {
            let room = self.consumer.block().map_or(count, |block| block - piece.at % block);
            let count = room.min(end - piece.at);
            chunk::run(
                self.site,
                &self.consumer,
                scratch,
                &mut piece.partial,
                &mut piece.items,
                piece.at,
                count,
            );
            piece.at += count;
        }
    }
}

/// Whether a task that has run a loop up to `position` must give way, or be destroyed.
#[inline(always)]
pub(crate) fn must_suspend(position: usize) -> bool {
    match demand() {
        Some(demand) if !demand.never_inlines => {
            demand.must_give_way || position >= UNCHECKED_ITERATIONS && is_cancelled()
        }
        // A blocking pool would need another thread for each task that gave way.
        _ => is_cancelled(),
    }
}

/// What a piece has learnt since it last stopped.
struct Splitter<'a> {
    is_shared: bool,
    is_promising: bool,
    largest_piece: usize,
    stride: usize,
    longest_stride: usize,
    trifle: usize,
    latest_trifle: Option<&'a AtomicUsize>,
    began: Option<Instant>,
    /// After how many iterations to read the clock, if ever.
    next_sample: Option<usize>,
}

impl<'a> Splitter<'a> {
    #[inline(always)]
    fn new<C, P: Split, T>(work: &'a Loop<C>, piece: &mut Piece<P, T>) -> Self {
        let (thieves, is_promising) = (thieves(), std::mem::take(&mut piece.is_promising));
        let fewest_timed = if thieves > 0 && !work.has_grain { SAMPLE } else { ALWAYS_TIMED };
        let is_timed = !CORE_LOOM && piece.items.count() > fewest_timed;
        Splitter {
            is_shared: thieves > 0,
            is_promising,
            largest_piece: match thieves {
                0 if !(CORE_LOOM || explorer::is_exploring()) => usize::MAX,
                _ if work.has_grain => work.unit,
                _ => work.total / (PIECES_PER_WORKER * (thieves + 1)),
            },
            stride: if is_promising { SAMPLE / 4 } else { 1 },
            longest_stride: LONGEST_STRIDE,
            trifle: work.trifle.load(Relaxed),
            latest_trifle: (!work.has_grain).then_some(&work.trifle),
            began: None,
            next_sample: is_timed.then_some(SAMPLE),
        }
    }

    /// Whether the `left` iterations are too little to offer.
    #[inline(always)]
    fn keeps(&self, left: usize) -> bool {
        self.is_promising || left <= self.trifle
    }

    /// After a tick, which suggests that the iterations are slower than they were.
    #[cold]
    fn reconsider(&mut self, left: usize) {
        if self.keeps(left) && self.began.is_some_and(|began| began.elapsed() > MISJUDGED) {
            self.set_trifle(1);
            self.stride = 1;
        }
    }

    #[inline(always)]
    fn next_stride(&mut self, left: usize, total: usize) -> usize {
        if self.next_sample.is_some() && self.began.is_none() {
            self.began = Some(Instant::now());
        }
        let stride = self.stride.min(self.longest_stride);
        self.stride = if stride < 2 * SAMPLE { 4 * stride } else { 2 * stride };
        // Towards its end, a piece of a loop that matters looks for thieves more often.
        stride.min(if self.is_shared && !self.keeps(total) { left.div_ceil(4) } else { left })
    }

    #[inline(always)]
    fn note_progress(&mut self, done: usize, left: usize) {
        if let (Some(began), Some(due)) = (self.began, self.next_sample)
            && done >= due
        {
            let nanoseconds = u64::try_from(began.elapsed().as_nanos()).unwrap_or(u64::MAX);
            let trifle = (done as u64).saturating_mul(TRIFLE_NANOSECONDS) / nanoseconds.max(1);
            let trifle = trifle.clamp(1, LARGEST_TRIFLE as u64) as usize;
            self.set_trifle(trifle);
            self.longest_stride = trifle.clamp(4, LONGEST_STRIDE);
            self.stride = self.longest_stride;
            self.next_sample = done.checked_mul(8).filter(|_| left > self.trifle);
        }
    }

    /// A loop with a grain has no trifles: each of its chunks is on offer.
    fn set_trifle(&mut self, iterations: usize) {
        if let Some(latest) = self.latest_trifle {
            (self.trifle, self.is_promising) = (iterations, false);
            latest.store(iterations, Relaxed);
        }
    }
}
