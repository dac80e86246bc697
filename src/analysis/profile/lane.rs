//! What one thread has recorded. Only that thread writes it, so its lock is free but for a snapshot.

use super::callers::LastCall;
use super::clocks::{self, Clock};
use super::path::Path;
use super::rows::{Row, Target};
use super::session::Session;
use super::state::State;
use crate::analysis::summary::Totals;
use crate::analysis::timeline::{Bar, Flow, Point, Reel};
use crate::primitives::Mutex;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::sync::{Arc, Weak};

/// A stretch of at least this many nanoseconds may have lost its core for long enough to look like serial code.
const LONG_STRETCH: u64 = 1_000_000;

pub(super) struct Lane {
    /// The task that is running, with the address of its hook.
    pub(super) running: Option<(usize, Box<State>)>,
    pub(super) book: Book,
}

pub(super) struct Book {
    pub(super) number: u32,
    pub(super) worker: Option<usize>,
    pub(super) thread_name: Option<String>,
    clock: Clock,
    /// When the running task's present stretch began.
    pub(super) since: u64,
    /// The cost of the stretch before it.
    latest_cost: u64,
    /// What measuring adds to a stretch, at least.
    bias: u64,
    /// When the system was last asked how long this thread has gone without a core, and what it said.
    delay: (u64, u64),
    /// By row.
    pub(super) tallies: Vec<Tally>,
    /// By the row that it comes from, the target and the phase.
    pub(super) ways: FxHashMap<(u32, [usize; 2], u32), Way>,
    pub(super) reel: Reel,
    pub(super) flows: Flows,
    /// Of the tasks that have run here, whether or not they have ended.
    pub(super) longest: Path,
    pub(super) last_call: Option<LastCall>,
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    pub(super) totals: Totals,
    pub(super) label: Option<String>,
    /// The longest of its stretches that ended at a parallel call, and the row of that call.
    pub(super) next: Option<(u64, u32)>,
}

#[derive(Clone, Copy)]
pub(super) struct Way {
    pub(super) to: Row,
    pub(super) is_internal: bool,
    pub(super) is_split_by_threads: bool,
    pub(super) count: u64,
}

/// An even sample of the flows that arrive at a lane.
#[derive(Default)]
pub(super) struct Flows {
    pub(super) kept: Vec<Flow>,
    pub(super) steals: u64,
    seen: u64,
    halvings: u32,
    most: usize,
}

impl Flows {
    fn push(&mut self, flow: Flow) {
        self.steals += u64::from(flow.is_steal);
        self.seen += 1;
        if self.seen.trailing_zeros() >= self.halvings {
            self.kept.push(flow);
            if self.kept.len() > self.most {
                self.kept = self.kept.iter().copied().step_by(2).collect();
                self.halvings += 1;
            }
        }
    }
}

/// In place of the number of a row or a phase.
pub(super) const NONE: u32 = u32::MAX;

impl Book {
    pub(super) fn new(number: u32, worker: Option<usize>, clock: Clock, most_bars: usize) -> Book {
        Book {
            number,
            worker,
            thread_name: std::thread::current().name().map(String::from),
            clock,
            since: 0,
            latest_cost: 0,
            bias: 2 * clocks::cost_of_reading(),
            delay: (0, 0),
            tallies: Vec::new(),
            ways: FxHashMap::default(),
            reel: Reel::new(most_bars),
            flows: Flows { most: most_bars / 8, ..Flows::default() },
            longest: Path::default(),
            last_call: None,
        }
    }

    /// See [`Rows::find`](super::rows::Rows::find).
    #[inline]
    pub(super) fn go(
        &mut self,
        session: &Session,
        from: Option<Row>,
        target: Target,
        phase: Option<u32>,
    ) -> Way {
        let key = (from.map_or(NONE, |from| from.number), target.key(), phase.unwrap_or(NONE));
        // Unlike `entry`, this is inlined.
        if let Some(way) = self.ways.get_mut(&key) {
            way.count += 1;
            return *way;
        }
        *self.ways.entry(key).or_insert(session.find_way(from, target, phase))
    }

    #[inline]
    pub(super) fn tally(&mut self, row: Row) -> &mut Tally {
        if self.tallies.len() <= row.number as usize {
            self.tallies.resize(row.number as usize + 1, Tally::default());
        }
        &mut self.tallies[row.number as usize]
    }

    #[inline]
    pub(super) fn here(&self) -> Point {
        Point { track: self.number, time: self.since }
    }

    /// Begins a stretch, after a pause.
    #[inline]
    pub(super) fn resume(&mut self) {
        self.begin_stretch(self.clock.now());
    }

    /// Gives the time that the thread has gone without a core up to `now`, if a long stretch has passed since it asked.
    #[inline]
    fn begin_stretch(&mut self, now: u64) -> u64 {
        self.since = now;
        if now.abs_diff(self.delay.0) >= LONG_STRETCH { self.new_delay(now) } else { 0 }
    }

    /// Asking is a system call, at which a thread often loses its core. That delay is of neither stretch.
    #[cold]
    fn new_delay(&mut self, now: u64) -> u64 {
        let (_, before) = std::mem::replace(&mut self.delay, self.clock.with_time_without_a_core());
        self.since = self.delay.0;
        self.delay.1.saturating_sub(before + self.since.saturating_sub(now))
    }

    /// Charges the stretch that ends `now` to `row` as work, begins the next, and gives the cost.
    #[inline]
    pub(super) fn end_stretch(&mut self, row: Row, now: u64) -> u64 {
        let bar = Bar::new(self.since.min(now), now, row.number);
        let delay = self.begin_stretch(now);
        self.charge(row, bar, bar.busy.saturating_sub(delay + self.bias))
    }

    #[inline]
    pub(super) fn charge(&mut self, row: Row, bar: Bar, cost: u64) -> u64 {
        self.tally(row).totals.work += cost;
        self.reel.push(bar);
        self.latest_cost = cost;
        cost
    }

    /// Notes that the latest stretch, which was in `row`, has ended at the parallel call `next`.
    #[inline]
    pub(super) fn note_next(&mut self, row: Row, next: Row) {
        let candidate = Some((self.latest_cost, next.number));
        let tally = self.tally(row);
        tally.next = tally.next.max(candidate);
    }

    /// Notes that what is running here has had to wait for `path`, or was stolen from its end.
    #[inline]
    pub(super) fn note_flow(&mut self, path: &Path, is_steal: bool) {
        if let Some(from) = path.end().filter(|from| from.track != self.number) {
            self.flows.push(Flow { from, to: self.here(), is_steal });
        }
    }
}

/// A thread's lane in the session that it last worked for.
struct Seat {
    session: Weak<Session>,
    id: u64,
    lane: Arc<Mutex<Lane>>,
}

thread_local! {
    static SEAT: RefCell<Option<Seat>> = const { RefCell::new(None) };
}

impl Drop for Seat {
    fn drop(&mut self) {
        if let Some(session) = self.session.upgrade() {
            session.end_thread(&mut self.lane.lock().book);
            session.free_lane(&self.lane);
        }
    }
}

/// Makes this thread's lane one of `session`. It fails on a thread that is ending, and in the middle of a task of another
/// session, whose state is in the present lane.
#[inline]
pub(super) fn take_seat(session: &Arc<Session>) -> bool {
    let take = |seat: &RefCell<Option<Seat>>| {
        let mut seat = seat.borrow_mut();
        match &*seat {
            Some(seat) if seat.id == session.id => return true,
            Some(seat) if seat.lane.lock().running.is_some() => return false,
            _ => *seat = None,
        }
        let lane = session.take_lane();
        // What delayed this thread before, or the lane's last thread, is of no stretch.
        lane.lock().book.new_delay(0);
        *seat = Some(Seat { session: Arc::downgrade(session), id: session.id, lane });
        true
    };
    SEAT.try_with(take) == Ok(true)
}

/// This thread's lane, whichever session it is of.
#[inline]
pub(super) fn with_own_lane<R>(action: impl FnOnce(&mut Lane) -> Option<R>) -> Option<R> {
    SEAT.try_with(|seat| action(&mut seat.borrow().as_ref()?.lane.lock())).ok()?
}

/// Ends this thread's part in its session, as the thread's own end would.
pub(super) fn leave() {
    _ = SEAT.try_with(RefCell::take);
}
