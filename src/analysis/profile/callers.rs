//! The serial code of the threads that start jobs: before the first, between two, and after the last.
//!
//! No hook sees that code, so it is measured by the thread's time on a core. Time off a core is harder to judge: a batch
//! program that reads a file is held up by it, and a service that waits for a request is not. A service comes back to
//! the same line again and again, so such time counts only ahead of a line to which the program comes once.

use super::lane::Book;
use super::path::Path;
use super::rows::{Row, Target};
use super::scope::Job;
use super::session::Session;
use crate::analysis::summary::Role;
use crate::analysis::timeline::Bar;
use crate::primitives::system::time_on_a_core;
use crate::raw::observe::{Construct, Manner};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Less time off a core than this many nanoseconds may only be how long the caller took to wake.
pub(super) const SHORTEST_BLOCK: u64 = 10_000_000;

/// What a thread that is no worker last did in the pool.
pub(super) struct LastCall {
    job: Arc<Job>,
    row: Row,
    was_waited_for: bool,
    /// The thread's time on a core when it left.
    pub(super) left_at: u64,
}

#[derive(Default)]
pub(super) struct Jobs {
    running: usize,
    /// The longest path through those that have ended, and when the last of them did.
    pub(super) ended: Path,
    ended_at: u64,
    /// By the row of the job that follows.
    pub(super) pauses: FxHashMap<u32, Pause>,
}

/// The times at which a caller was off its core while no job ran.
pub(super) struct Pause {
    count: u64,
    pub(super) total: u64,
    /// The first of them.
    pub(super) row: Row,
    pub(super) lane: u32,
    pub(super) start: u64,
}

impl Pause {
    pub(super) fn is_serial_code(&self) -> bool {
        self.count == 1 && self.total >= SHORTEST_BLOCK
    }
}

impl Session {
    /// For a thread that enters the pool. The job follows that thread's code, and every job that has ended.
    pub(super) fn begin_job(&self, book: &mut Book, construct: Construct) -> (Arc<Job>, Row) {
        let is_caller = !crate::raw::is_worker();
        let (last, now) = (book.last_call.take().filter(|_| is_caller), self.now());
        let serial_row = match &last {
            Some(last) => Some(Target::After(last.row)),
            None => (is_caller && self.is_whole_process).then_some(Target::Within(construct, Role::Before)),
        };
        let serial_row = serial_row.map(|target| book.go(self, None, target, None).to);
        let (mut start, busy) =
            serial_row.map_or_else(Default::default, |row| serial_code(book, &last, row, now));
        let row = book.go(self, None, Target::Within(construct, Role::Start), None).to;
        serial_row.into_iter().for_each(|serial| book.note_next(serial, row));

        let mut jobs = self.jobs.lock();
        let was_waited_for = construct.manner != Manner::Submits;
        if let Some((last, serial)) = last.zip(serial_row) {
            let (quiet_since, is_quiet) = (jobs.ended_at, jobs.running == 0);
            let pause = jobs.pauses.entry(row.number);
            let pause = pause.or_insert(Pause {
                count: 0,
                total: 0,
                row: serial,
                lane: book.number,
                start: quiet_since,
            });
            pause.count += if last.was_waited_for && self.is_whole_process { 1 } else { 2 };
            pause.total += if is_quiet { now.saturating_sub(quiet_since + busy) } else { 0 };
        }
        start.follow(&jobs.ended);
        jobs.running += 1;
        drop(jobs);
        let job = Arc::new(Job { start, end: Default::default() });
        book.last_call = Some(LastCall { job: job.clone(), row, was_waited_for, left_at: time_on_a_core() });
        (job, row)
    }

    pub(super) fn end_job(&self, job: &Job, path: &Path) {
        let (now, mut jobs) = (self.now(), self.jobs.lock());
        _ = job.end.set((path.clone(), now));
        jobs.ended.follow(path);
        (jobs.running, jobs.ended_at) = (jobs.running - 1, jobs.ended_at.max(now));
    }

    /// Counts this thread's code since its last job.
    pub(super) fn end_thread(&self, book: &mut Book) {
        let last = book.last_call.take().filter(|_| self.is_whole_process && book.worker.is_none());
        if let Some(target) = last.as_ref().map(|last| Target::After(last.row)) {
            let row = book.go(self, None, target, None).to;
            let (path, _) = serial_code(book, &last, row, self.now());
            self.note_path(&path);
        }
    }
}

/// Charges this thread's code since `last` to `row`. Gives the path to here, and how much of that code lies on it.
fn serial_code(book: &mut Book, last: &Option<LastCall>, row: Row, now: u64) -> (Path, u64) {
    let busy = time_on_a_core().saturating_sub(last.as_ref().map_or(0, |last| last.left_at));
    let (mut path, serial) = match last.as_ref().map(|last| (&last.job, last.job.end.get())) {
        // What it did before its job ended was done beside that job.
        Some((_, Some((path, ended_at)))) => (path.clone(), busy.min(now.saturating_sub(*ended_at))),
        Some((job, None)) => (job.start.clone(), busy),
        None => (Path::default(), busy),
    };
    // A thread that waits for its job spins at first, which is no work.
    let work = if last.as_ref().is_some_and(|last| last.was_waited_for) { serial } else { busy };
    book.charge(row, Bar::new(now.saturating_sub(work), now, row.number), work);
    book.tally(row).totals.calls += 1;
    path.add(row.number, serial);
    (path, serial)
}
