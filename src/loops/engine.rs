//! The one engine of every loop with a plain body: those of tasks, those of `sync`, and the iterators of `par`.
//!
//! All that is unfinished lives in the [`Loop`], so a *runner* can join or leave between any two leaves. A runner takes
//! a piece, keeps a stride of it, puts the rest on a shelf, and invites one more runner. That one takes half a shelf and
//! does the same. So a loop splits only as often as a worker comes for it.
//!
//! A short loop tries two cheaper ways first, and goes on as an ordinary one if it turns out to take long. A *sprint*
//! offers nothing, where no worker would gain from an offer. A *dash* makes one offer, and reads no clock.

use super::Site;
use super::crew::{Carrier, Crew, Exit};
use super::pace::{Layout, Leaves, Mode, Pace, Watch};
use super::pieces::{Assignment, Part, Pieces, Shelf};
use super::pipeline::{Piece, Pipeline, Shape, Sink, Stage};
use super::space::Divisible;
use crate::primitives::Mutex;
use crate::primitives::explorer::{self, Step};
use crate::raw::observe::Logical;
use crate::raw::{Contained, demand};
use std::mem::replace;
use std::sync::Arc;

/// A loop that one thread still has to itself.
pub(crate) struct Solo<P, S: Stage<P>, K: Sink<S::Item>> {
    piece: Piece<P, K::Room>,
    partial: Contained<K::Partial>,
    pipeline: Pipeline<S, K>,
}

impl<P: Divisible, S: Stage<P>, K: Sink<S::Item>> Solo<P, S, K> {
    #[inline(always)]
    pub(crate) fn new(site: Site, items: P, stage: S, mut sink: K) -> Self {
        let shape = Shape {
            count: items.count(),
            grain: items.grain(),
            is_stream: items.is_stream(),
            yields: S::YIELD,
        };
        let (room, cuts) = sink.open(shape);
        let (stage, sink) = (Contained::new(stage), Contained::new(sink));
        Solo {
            piece: Piece { at: 0, items, room },
            partial: Contained::default(),
            pipeline: Pipeline { site, layout: Layout::new(shape, cuts), stage, sink },
        }
    }

    #[inline(always)]
    fn is_complete(&self) -> bool {
        self.piece.count() == 0 || self.piece.at >= self.pipeline.sink.cutoff()
    }

    /// Runs the loop here if there is no use in sharing it, and says whether it is complete.
    #[inline(always)]
    pub(crate) fn sprint(&mut self, may_suspend: bool) -> bool {
        if self.is_complete() {
            return true;
        }
        let Some(sprint) = self.pipeline.layout.sprint(may_suspend) else { return false };
        let (mut scratch, watch) = (Contained::new(self.pipeline.stage.take_scratch()), Watch::of_ticks());
        // If all the iterations are slow, the first one shows it.
        let mut most = if sprint.heeds_ticks && sprint.leaf > 1 { 1 } else { usize::MAX };
        let is_complete = loop {
            let count = self.pipeline.layout.within_block(self.piece.at, self.piece.count().min(most));
            let leaves = Leaves::new(self.piece.at, count, sprint.leaf, watch);
            self.pipeline.run(&mut scratch, &mut self.partial, &mut self.piece, leaves);
            if self.is_complete() || sprint.heeds_ticks && watch.has_news() {
                break self.is_complete();
            }
            most = usize::MAX;
        };
        self.pipeline.stage.put_scratch(scratch.into_inner());
        is_complete
    }

    pub(super) fn has_begun(&self) -> bool {
        self.piece.at > 0
    }

    /// For a loop that is complete.
    #[inline(always)]
    pub(crate) fn conclude(self) -> (S, K::Output) {
        drop(self.piece);
        let output = self.pipeline.sink.into_inner().conclude(self.partial.into_inner());
        (self.pipeline.stage.into_inner(), output)
    }

    /// The loop, and its opening if it is to start with a [dash](Loop::dash). Only the caller's thread may run that.
    #[inline(always)]
    #[expect(clippy::type_complexity, reason = "a name would only hide the pair")]
    pub(super) fn share(self, may_dash: bool) -> (Loop<P, S, K>, Option<Opening<P, K::Room>>) {
        let Solo { mut piece, partial, pipeline } = self;
        let dash = if may_dash && piece.at == 0 { pipeline.layout.dash() } else { None };
        let (begun, opening, crew) = match dash
            .and_then(|leaf| Some((leaf, piece.split_off(pipeline.layout.unit)?)))
        {
            Some((leaf, rest)) => {
                (None, Some(Opening { piece: replace(&mut piece, rest), leaf }), Crew::dashing())
            }
            None => {
                ((piece.at > 0).then_some(Part { positions: 0..piece.at, partial }), None, Crew::default())
            }
        };
        (Loop { pieces: Mutex::new(Pieces::new(Assignment { piece, begun })), pipeline, crew }, opening)
    }
}

/// The first iteration of a dash.
pub(super) struct Opening<P, R> {
    piece: Piece<P, R>,
    leaf: usize,
}

/// A loop in which any number of runners take part.
pub(crate) struct Loop<P, S: Stage<P>, K: Sink<S::Item>> {
    pieces: Mutex<Pieces<P, K::Room, K::Partial>>,
    pipeline: Pipeline<S, K>,
    crew: Crew,
}

/// A loop as its carrier sees it, which is therefore compiled only once.
pub(super) trait AnyLoop: Sync {
    fn crew(&self) -> &Crew;

    fn layout(&self) -> &Layout;

    fn site(&self) -> Site;

    /// Whether any piece waits for a runner. With no runner about, the loop is otherwise complete.
    fn has_waiting(&self) -> bool;

    /// Runs iterations until there are none to take, or until `carrier` or the crew says to leave.
    fn take_part(&self, carrier: &mut dyn Carrier) -> Exit;
}

struct FailOnUnwind<'a>(&'a Crew);

impl Drop for FailOnUnwind<'_> {
    fn drop(&mut self) {
        self.0.fail();
    }
}

impl<P: Divisible, S: Stage<P>, K: Sink<S::Item>> AnyLoop for Loop<P, S, K> {
    fn crew(&self) -> &Crew {
        &self.crew
    }

    fn layout(&self) -> &Layout {
        &self.pipeline.layout
    }

    fn site(&self) -> Site {
        self.pipeline.site
    }

    fn has_waiting(&self) -> bool {
        !self.pieces.lock().waiting.is_empty()
    }

    fn take_part(&self, carrier: &mut dyn Carrier) -> Exit {
        let guard = FailOnUnwind(&self.crew);
        let (mut scratch, mut ended) = (Contained::new(None), None);
        let exit = loop {
            let (offers, has_run) = (self.crew.offers(), ended.is_some());
            match self.exchange(ended.take()) {
                Some(assignment) => match self.run_piece(assignment, &mut scratch, has_run, carrier) {
                    Some(part) => ended = Some(part),
                    None => break Exit::Left,
                },
                None if self.crew.linger(offers) => {}
                None => break Exit::Idle,
            }
        };
        if let Some(scratch) = scratch.into_inner() {
            self.pipeline.stage.put_scratch(scratch);
        }
        std::mem::forget(guard);
        exit
    }
}

impl<P: Divisible, S: Stage<P>, K: Sink<S::Item>> Loop<P, S, K> {
    /// Runs the opening while the rest is on offer, and then takes that back and runs it in one stride. Returns the
    /// result, or `None` if a thief or a tick came first: the caller then takes part in the ordinary way.
    #[inline(always)]
    pub(super) fn dash(
        &self,
        opening: Opening<P, K::Room>,
        carrier: &dyn Carrier,
    ) -> Option<Contained<K::Partial>> {
        let (Loop { pipeline, crew, .. }, Opening { mut piece, leaf }) = (self, opening);
        let (guard, watch) = (FailOnUnwind(crew), Watch::new(&crew.alarms));
        carrier.invite();
        let (mut scratch, mut part) = (Contained::new(pipeline.stage.take_scratch()), Part::empty(0));
        let mut has_rest = false;
        let is_complete = loop {
            let leaves =
                Leaves::new(piece.at, pipeline.layout.within_block(piece.at, piece.count()), leaf, watch);
            pipeline.run(&mut scratch, &mut part.partial, &mut piece, leaves);
            let is_over = piece.count() == 0 || piece.at >= pipeline.sink.cutoff();
            if is_over && has_rest || watch.has_news() {
                break is_over && has_rest;
            }
            if is_over {
                let Some(rest) = self.take_rest(piece.at) else { break false };
                (piece, has_rest) = (rest, true);
            }
        };
        pipeline.stage.put_scratch(scratch.into_inner());
        crew.end_dash(is_complete);
        std::mem::forget(guard);
        if is_complete {
            return Some(part.partial);
        }
        part.positions.end = piece.at;
        self.put_down(Assignment { piece, begun: Some(part) }, true);
        None
    }

    /// For a dash that has got to `at`: the rest of the loop, unless a thief has been at it or it is not to be run.
    #[inline(always)]
    fn take_rest(&self, at: u64) -> Option<Piece<P, K::Room>> {
        let mut pieces = self.pieces.lock();
        let is_wanted = self.crew.offers() == 0 && at < self.pipeline.sink.cutoff();
        Some(pieces.waiting.take_least(|_| is_wanted.then_some(0))?.piece)
    }

    /// For a dash that has given `whole`.
    #[inline(always)]
    pub(super) fn conclude_dash(self, whole: Contained<K::Partial>) -> (S, K::Output) {
        drop(self.pieces);
        let output = self.pipeline.sink.into_inner().conclude(whole.into_inner());
        (self.pipeline.stage.into_inner(), output)
    }

    /// Hands in the result of a runner's piece, and gets it another.
    fn exchange(&self, ended: Option<Part<K::Partial>>) -> Option<Assignment<P, K::Room, K::Partial>> {
        // A model does not see the lock, so there one runner must not touch what another has made.
        let is_explored = self.pipeline.layout.mode == Mode::Explored;
        let may_go_on = !is_explored || self.may_go_on_explored();
        let (mut pieces, was_busy) = (self.pieces.lock(), ended.is_some());
        if let Some(mut part) = ended.filter(|part| !part.positions.is_empty()) {
            let end = part.positions.end;
            if may_go_on
                && let Some(Assignment { piece, .. }) = pieces
                    .waiting
                    .take_least(|next| (next.piece.at == end && next.begun.is_none()).then_some(0))
            {
                return Some(Assignment { piece, begun: Some(part) });
            }
            while !is_explored && let Some(other) = pieces.parts.take_least(|other| other.touches(&part)) {
                drop(pieces);
                part = part.merge(other, &*self.pipeline.sink);
                pieces = self.pieces.lock();
            }
            pieces.parts.push(part);
        }
        let may_take =
            !self.crew.must_stop() && (!was_busy || may_go_on && !(is_explored && pieces.has_begun()));
        let next = if may_take { pieces.take_any(&self.pipeline.layout) } else { None };
        self.crew.note_busy(was_busy, next.is_some());
        if may_take && next.is_none() {
            self.crew.note_nothing_left();
        }
        next
    }

    /// Whether an explorer must vary which units one runner takes, since they share a state or a result. Otherwise
    /// each unit has a runner of its own.
    fn varies_runs(&self) -> bool {
        explorer::is_exploring() && (size_of::<S::Scratch>() > 0 || self.pipeline.sink.shows_runs())
    }

    /// Whether a runner may take another unit, ahead of the runner that was invited for it.
    fn may_go_on_explored(&self) -> bool {
        self.varies_runs() && {
            explorer::tell(Step::Contend);
            !(explorer::is_seeded() && explorer::ask(Step::Toss))
        }
    }

    /// Returns the result, or `None` if the runner has put the piece down and must leave.
    fn run_piece(
        &self,
        Assignment { mut piece, begun }: Assignment<P, K::Room, K::Partial>,
        scratch: &mut Option<S::Scratch>,
        has_run: bool,
        carrier: &mut dyn Carrier,
    ) -> Option<Part<K::Partial>> {
        let Loop { pipeline, crew, .. } = self;
        // Nothing switches tasks inside a plain body, so the order is varied by who takes what.
        while (pipeline.layout.may_be_shuffled() || explorer::is_on_loom() && self.varies_runs())
            && begun.is_none()
            && let half @ 1.. = pipeline.layout.half(piece.at, piece.count())
            && explorer::ask(Step::Toss)
            && let Some(back) = piece.split_off(half)
        {
            self.put_down(Assignment { piece: std::mem::replace(&mut piece, back), begun: None }, false);
            crew.invite(carrier);
        }
        let mut part = begun.unwrap_or_else(|| Part::empty(piece.at));
        let (mut pace, mut shelf) = (Pace::new(&pipeline.layout, &crew.alarms), None);
        let mut must_leave = has_run && (crew.must_stop() || carrier.must_leave(pace.began));
        let mut must_offer = true;
        loop {
            if piece.at >= pipeline.sink.cutoff() {
                crew.raise_alarm();
                drop(shelf.as_deref().and_then(Shelf::take_all));
                return Some(part);
            }
            if must_leave || must_offer {
                let rest = shelf.take().as_deref().and_then(Shelf::take_all);
                match rest {
                    Some(rest) if piece.count() == 0 => piece = rest,
                    Some(rest) => self.put_down(Assignment { piece: rest, begun: None }, false),
                    None if piece.count() == 0 => return Some(part),
                    None => {}
                }
                if must_leave {
                    let begun = (!part.positions.is_empty()).then_some(part);
                    self.put_down(Assignment { piece, begun }, true);
                    return None;
                }
                let count = piece.count();
                shelf = self.offer_rest(&mut piece, &pace, carrier);
                // On a pool later units can run without this one, if the loop is stopped. A seeded run shuffles.
                if explorer::is_on_loom() && piece.count() < count {
                    must_leave = carrier.must_leave_explored();
                    // The runner that was invited may come before this unit is put down, or after.
                    let _step = must_leave.then(explorer::interfere);
                    if must_leave || piece.at >= pipeline.sink.cutoff() {
                        continue;
                    }
                }
            }
            if piece.count() == 0 {
                let Some((stride, has_more)) = shelf.as_ref().and_then(|shelf| shelf.take_stride(&pace))
                else {
                    return Some(part);
                };
                piece = stride;
                shelf = shelf.filter(|_| has_more);
            }
            let scratch = scratch.get_or_insert_with(|| pipeline.stage.take_scratch());
            let leaves = pace.run(piece.at, piece.count());
            if Logical::is_wanted() {
                pipeline.run_observed(scratch, &mut part.partial, &mut piece, leaves);
            } else {
                pipeline.run(scratch, &mut part.partial, &mut piece, leaves);
            }
            let count = (piece.at - std::mem::replace(&mut part.positions.end, piece.at)) as usize;
            let ends_stride = piece.count() == 0;
            if ends_stride && shelf.is_none() && piece.at < pipeline.sink.cutoff() {
                return Some(part);
            }
            let is_look_due = pace.is_look_due(count, ends_stride);
            let (now, is_late) =
                if is_look_due { pace.look(ends_stride, crew.is_hungry()) } else { (None, false) };
            must_offer = is_late && piece.count() > pipeline.layout.unit;
            must_leave = crew.must_stop() || carrier.must_leave(now);
        }
    }

    /// Leaves `piece` with one stride, and puts the rest where other runners can take it.
    fn offer_rest(
        &self,
        piece: &mut Piece<P, K::Room>,
        pace: &Pace<'_>,
        carrier: &dyn Carrier,
    ) -> Option<Arc<Shelf<P, K::Room>>> {
        let (mode, has_thieves) =
            (self.pipeline.layout.mode, demand().is_none_or(|demand| demand.thieves > 0));
        let is_shelved = matches!(mode, Mode::Adaptive | Mode::Grained);
        if is_shelved && !has_thieves {
            return None;
        }
        let mut shelf = None;
        match piece.split_off(pace.stride(piece.at, piece.count())) {
            Some(rest) if is_shelved => {
                let mut pieces = self.pieces.lock();
                shelf = Some(pieces.shelve(rest));
                self.crew.note_offer();
            }
            Some(rest) => self.put_down(Assignment { piece: rest, begun: None }, false),
            // Other pieces may have more to take, unless this one is the whole loop.
            None if mode == Mode::Explored || self.crew.offers() == 0 => return None,
            None => {}
        }
        if mode == Mode::Explored {
            self.crew.invite(carrier);
        } else if has_thieves {
            self.crew.recruit(carrier);
        }
        shelf
    }

    fn put_down(&self, assignment: Assignment<P, K::Room, K::Partial>, is_leaving: bool) {
        let mut pieces = self.pieces.lock();
        pieces.waiting.push(assignment);
        self.crew.note_offer();
        self.crew.note_busy(is_leaving, false);
    }

    /// For a loop that is complete.
    #[inline]
    pub(crate) fn conclude(self) -> (S, K::Output) {
        let (pipeline, mut pieces) = (self.pipeline, self.pieces.lock());
        let mut whole = Part::empty(0);
        while let Some(next) = pieces.parts.take_least(|other| other.touches(&whole)) {
            whole = if whole.positions.is_empty() { next } else { whole.merge(next, &*pipeline.sink) };
        }
        drop(pieces);
        drop(self.pieces);
        let output = pipeline.sink.into_inner().conclude(whole.partial.into_inner());
        (pipeline.stage.into_inner(), output)
    }
}
