//! When a loop with a plain body splits, and when it looks up from its iterations.
//!
//! A loop is first cut into a few pieces for each worker. A piece then runs in *strides* that double in length,
//! and between two strides it splits in half if its worker has nothing else for a thief to take. Each piece also
//! times its first iterations, so that work which would end before a thief had started on it is not offered.

use super::job::Job;
use super::space::Split;
use super::{Site, chunk};
use crate::primitives::MODELLED;
use crate::task::{demand, is_cancelled};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

const PIECES_PER_WORKER: usize = 4;

/// Long enough to hide the look between two strides, even from a vectorised body.
const LONGEST_STRIDE: usize = 256;

/// How many iterations are timed.
const SAMPLE: usize = 32;

/// Work that is expected to take less than this is a *trifle*, and stays with its worker.
const TRIFLE_NANOSECONDS: usize = 8_000;

/// No more iterations than this are taken for a trifle, since later ones may cost more than the sample.
const LARGEST_TRIFLE: usize = 4096;

/// A trifle that has taken this long was misjudged.
const MISJUDGED: Duration = Duration::from_micros(50);

/// A first iteration that ends this soon lets a long loop take its sample with nothing on offer.
const QUICK: Duration = Duration::from_micros(1);

/// The first check for cancellation in a finish costs as much as a short loop, which leaves it to the tick.
const UNCHECKED_ITERATIONS: usize = 4096;

/// What the pieces of one loop share.
pub(super) struct Loop<J> {
    pub(super) job: J,
    site: Site,
    /// Pieces start at multiples of this.
    unit: usize,
    has_grain: bool,
    total: usize,
    /// How many iterations make a trifle, by the latest sample. Only a hint.
    trifle: AtomicUsize,
}

/// Consecutive iterations that have yet to run, and the result of those that came before them in this piece.
pub(super) struct Piece<P, T> {
    items: P,
    at: usize,
    pub(super) partial: T,
    /// Whether the loop's first iteration has just been seen to be quick.
    is_promising: bool,
}

/// Why a piece stopped running.
pub(super) enum Next<P, T> {
    Done,
    /// These later iterations have left it, to be offered to other workers.
    Offer(Piece<P, T>),
    GiveWay,
}

/// Whether the caller of [`Loop::advance`] can suspend.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caller {
    Task,
    #[allow(dead_code)]
    Thread,
}

/// When and where a loop's first iteration began.
#[derive(Clone, Copy)]
pub(super) struct Probe(Instant, Option<usize>);

impl<P: Split, T: Default> Piece<P, T> {
    pub(super) fn whole(items: P) -> Self {
        Piece { items, at: 0, partial: T::default(), is_promising: false }
    }

    fn split_off(&mut self, count: usize) -> Self {
        Piece { at: self.at + count, ..Piece::whole(self.items.split_off(count)) }
    }

    /// For the piece that was on offer during the first iteration, as it starts.
    pub(super) fn after(mut self, Probe(began, worker): Probe) -> Self {
        self.is_promising = self.items.count() >= 8 * SAMPLE
            && worker == crate::worker_index()
            && began.elapsed() < QUICK * self.at as u32;
        self
    }
}

impl<J> Loop<J> {
    pub(super) fn new<P: Split>(site: Site, items: &P, job: J) -> Self
    where
        J: Job<P::Item>,
    {
        let unit = job.block().or(items.grain()).unwrap_or(1);
        // A model has no clock, and must try every order of the iterations.
        let has_grain = MODELLED || items.grain().is_some();
        Loop { job, site, unit, has_grain, total: items.count(), trifle: AtomicUsize::new(1) }
    }

    /// Leaves `whole` with the loop's first iteration, and returns the others to be offered while it runs.
    /// That shows whether the loop is worth sharing, without hiding anything behind an iteration that is slow.
    #[inline]
    pub(super) fn probe<P: Split, T: Default>(
        &self,
        whole: &mut Piece<P, T>,
    ) -> Option<(Piece<P, T>, Probe)> {
        let is_worthwhile = !self.has_grain && self.total > 1 && demand()?.thieves > 0;
        is_worthwhile.then(|| (whole.split_off(self.unit), Probe(Instant::now(), crate::worker_index())))
    }

    /// Runs iterations of `piece` until there is something else to do.
    #[inline]
    pub(super) fn advance<P: Split>(
        &self,
        piece: &mut Piece<P, J::Partial>,
        caller: Caller,
    ) -> Next<P, J::Partial>
    where
        J: Job<P::Item>,
    {
        let mut scratch = None;
        let next = self.run_strides(piece, &mut scratch, caller);
        if let Some(scratch) = scratch {
            self.job.put_scratch(scratch);
        }
        next
    }

    fn run_strides<P: Split>(
        &self,
        piece: &mut Piece<P, J::Partial>,
        scratch: &mut Option<J::Scratch>,
        caller: Caller,
    ) -> Next<P, J::Partial>
    where
        J: Job<P::Item>,
    {
        let thieves = demand().map_or(0, |demand| demand.thieves);
        let largest = match thieves {
            0 if !MODELLED => usize::MAX,
            _ if self.has_grain => self.unit,
            _ => self.total / (PIECES_PER_WORKER * (thieves + 1)),
        };
        let is_timed = thieves > 0 && !self.has_grain && piece.items.count() > SAMPLE;
        let (first, mut began, mut is_sampled) = (piece.at, None::<Instant>, false);
        let mut is_promising = std::mem::take(&mut piece.is_promising);
        let (mut stride, mut trifle) = (if is_promising { SAMPLE / 8 } else { 1 }, self.trifle.load(Relaxed));

        while let left @ 1.. = piece.items.count() {
            let (is_bare, must_give_way) =
                demand().map_or((false, false), |is| (is.is_bare, is.must_give_way));
            let is_kept = is_promising || left <= trifle;
            if must_give_way && is_kept && left > 1 && began.is_some_and(|began| began.elapsed() > MISJUDGED)
            {
                (trifle, is_promising) = (self.note_trifle(1), false);
                continue;
            }
            if piece.at > first && caller == Caller::Task && self.must_stop(piece.at, must_give_way) {
                return Next::GiveWay;
            }
            if (is_bare || left > largest)
                && !is_kept
                && let Some(half) = self.half(piece.at, left)
            {
                return Next::Offer(piece.split_off(half));
            }
            if is_timed && began.is_none() {
                began = Some(Instant::now());
            }
            // Towards its end, a piece that matters looks for thieves more often.
            let most = if thieves > 0 && !is_kept { left.div_ceil(4) } else { left };
            self.run_stride(piece, scratch.get_or_insert_with(|| self.job.take_scratch()), stride.min(most));
            stride = (2 * stride).min(LONGEST_STRIDE);

            if let Some(began) = began.filter(|_| !is_sampled && piece.at - first >= SAMPLE) {
                let nanoseconds = usize::try_from(began.elapsed().as_nanos()).unwrap_or(usize::MAX);
                trifle = self.note_trifle((piece.at - first) * TRIFLE_NANOSECONDS / nanoseconds.max(1));
                (stride, is_sampled, is_promising) = (trifle.clamp(stride, LONGEST_STRIDE), true, false);
            }
        }
        Next::Done
    }

    fn note_trifle(&self, iterations: usize) -> usize {
        let trifle = iterations.clamp(1, LARGEST_TRIFLE);
        self.trifle.store(trifle, Relaxed);
        trifle
    }

    #[inline(always)]
    fn must_stop(&self, at: usize, must_give_way: bool) -> bool {
        must_give_way || (at >= UNCHECKED_ITERATIONS || demand().is_none()) && is_cancelled()
    }

    /// How many of the `count` iterations from `at` on stay behind in a split, if one is possible.
    fn half(&self, at: usize, count: usize) -> Option<usize> {
        let (first, end) = (at / self.unit, (at + count).div_ceil(self.unit));
        (end - first > 1).then(|| first.midpoint(end) * self.unit - at)
    }

    #[inline(always)]
    fn run_stride<P: Split>(&self, piece: &mut Piece<P, J::Partial>, scratch: &mut J::Scratch, count: usize)
    where
        J: Job<P::Item>,
    {
        let end = piece.at + count;
        let mut room = self.job.block().map_or(count, |block| block - piece.at % block);
        while piece.at < end {
            let count = room.min(end - piece.at);
            chunk::run(self.site, &self.job, scratch, &mut piece.partial, &mut piece.items, piece.at, count);
            piece.at += count;
            room = self.unit;
        }
    }
}
