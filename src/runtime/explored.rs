//! Runtimes under an explorer, which runs their jobs itself.
//!
//! For as long as a run lasts, each runtime that the program uses has a [`Guest`] in place of its own scheduler. That
//! keeps what tells one runtime from another, which is its places and its shutdown, and leaves the rest to the explorer.
#![allow(dead_code, reason = "only the explorers begin a run")]

use super::{Builder, RuntimeHandle};
use crate::error::Error;
use crate::primitives::Mutex;
use crate::primitives::explorer::{self, Patience, Step};
use crate::raw::observe::Observer;
use crate::raw::sync::{Loose, Posted};
use crate::raw::{self, Arrival, Failure, JobId, PoolId, Runnable, Scheduler, ScopeRef};
use crate::scheduler::Pool;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Poll, Waker};

std::thread_local!(static RUNTIMES: RefCell<Option<Runtimes>> = const { RefCell::new(None) });

/// Those of one run.
struct Runtimes {
    host: Arc<dyn Scheduler>,
    guests: Vec<Arc<Guest>>,
    /// Each run has its own, so that each can call `build_global`.
    default: Option<Arc<Pool>>,
}

struct Guest {
    pool: Arc<Pool>,
    host: Arc<dyn Scheduler>,
    jobs: Mutex<Jobs>,
}

#[derive(Default)]
struct Jobs {
    /// By the host's keys.
    open: BTreeMap<usize, ScopeRef>,
    all: Vec<JobId>,
    /// Of the task that waits for the shutdown.
    waker: Option<Waker>,
}

/// A run begins on this thread, with `host` as the explorer's scheduler.
pub(crate) fn begin_run(host: Arc<dyn Scheduler>) {
    RUNTIMES.set(Some(Runtimes { host, guests: Vec::new(), default: None }));
}

pub(crate) fn end_run() {
    RUNTIMES.take();
}

fn runtimes<R>(user: impl FnOnce(&mut Runtimes) -> R) -> Option<R> {
    RUNTIMES.with_borrow_mut(|runtimes| runtimes.as_mut().map(user))
}

fn guest_of(pool: &Arc<Pool>) -> Option<Arc<Guest>> {
    runtimes(|Runtimes { host, guests, .. }| {
        guests.iter().rfind(|guest| Arc::ptr_eq(&guest.pool, pool)).cloned().unwrap_or_else(|| {
            let guest = Arc::new(Guest { pool: pool.clone(), host: host.clone(), jobs: Mutex::default() });
            guests.push(guest.clone());
            guest
        })
    })
}

/// What takes the jobs of `pool` during this run.
pub(super) fn scheduler_for(pool: &Arc<Pool>) -> Option<Arc<dyn Scheduler>> {
    Some(guest_of(pool)?)
}

/// The runtime whose job is running, or else the run's default pool.
pub(super) fn in_force() -> Result<RuntimeHandle, Error> {
    let running = raw::current_scheduler().map(|scheduler| PoolId::of(&*scheduler));
    let known = runtimes(|Runtimes { guests, default, .. }| {
        let guest = guests.iter().rfind(|&guest| Some(PoolId::of(&**guest)) == running);
        guest.map(|guest| &guest.pool).or(default.as_ref()).cloned()
    });
    if let Some(pool) = known.flatten() {
        return Ok(RuntimeHandle { pool });
    }
    let pool = Pool::start_later(Builder::default().check()?);
    set_default(&pool);
    Ok(RuntimeHandle { pool })
}

/// False if the run has a default pool already.
pub(super) fn set_default(pool: &Arc<Pool>) -> bool {
    explorer::tell(Step::Contend);
    runtimes(|runtimes| Arc::ptr_eq(runtimes.default.get_or_insert_with(|| pool.clone()), pool)) == Some(true)
}

/// Ends the explored jobs of `pool`, which has just shut down.
pub(super) fn halt_jobs(pool: &Arc<Pool>) {
    let Some(guest) = guest_of(pool) else { return };
    let _step = explorer::interfere();
    let roots = Vec::from_iter(guest.jobs.lock().open.values().cloned());
    ScopeRef::fail_together(&roots, || Failure::halt(Error::shutdown()));
}

/// Waits for those, as a join of the pool's threads would. False if one cannot end before the caller has gone on.
#[track_caller]
pub(super) fn join_jobs(pool: &Arc<Pool>) -> bool {
    let Some(guest) = guest_of(pool) else { return true };
    let ended = |waker: &Waker| {
        let mut jobs = guest.jobs.lock();
        jobs.waker = Some(waker.clone());
        if jobs.open.is_empty() { Poll::Ready(std::mem::take(&mut jobs.all)) } else { Poll::Pending }
    };
    if raw::is_inside(PoolId::of(&*guest)) {
        return false;
    }
    let jobs = explorer::block("the end of a runtime's jobs", Patience::UntilStuck, ended);
    jobs.iter().flatten().for_each(|job| explorer::tell(Step::Drained(job.number())));
    jobs.is_some()
}

impl Scheduler for Guest {
    fn schedule(&self, task: Runnable, place: usize, why: Arrival) {
        self.host.schedule(task, place, why);
    }

    fn schedule_closure(&self, closure: Loose) {
        self.host.schedule_closure(closure);
    }

    fn wait_for_closures(&self, call: usize) {
        self.host.wait_for_closures(call);
    }

    fn posted(&self, _: usize) -> &Posted {
        self.host.posted(0)
    }

    fn admit(&self, root: ScopeRef) -> Option<usize> {
        // The job may come before a shutdown, or after.
        explorer::tell(Step::Contend);
        if self.pool.is_shut_down() {
            return None;
        }
        let key = self.host.admit(root.clone())?;
        let mut jobs = self.jobs.lock();
        jobs.all.push(root.as_job());
        jobs.open.insert(key, root);
        Some(key)
    }

    fn retire(&self, key: usize) {
        let mut jobs = self.jobs.lock();
        let (_root, waker) = (jobs.open.remove(&key), jobs.waker.take());
        drop(jobs);
        waker.into_iter().for_each(Waker::wake);
        self.host.retire(key);
    }

    fn places(&self) -> usize {
        self.pool.places()
    }

    fn observer(&self) -> Option<&dyn Observer> {
        self.host.observer()
    }
}

/// Tells another executor's `block_on`, which would park the explorer's only thread, from a combinator that merely has
/// a waker of its own. A pending future wakes both at once, and only the first then polls it without end.
#[derive(Default)]
pub(super) struct BlockOnProbe {
    /// The caller's turn at the first such poll.
    turn: Option<u64>,
    polls: u32,
}

impl BlockOnProbe {
    const POLLS: u32 = 32;

    /// For a poll that is about to return `Pending`.
    pub(super) fn begin(&mut self, waker: &Waker) {
        // A waker with no data is a no-op, as in `now_or_never`.
        if self.turn.is_none() && !raw::observe::is_a_tasks_own(waker) && !waker.data().is_null() {
            self.turn = Some(explorer::turn().number);
            waker.wake_by_ref();
        }
    }

    /// `Pending`, with `waker` woken, while it cannot tell yet. Then it says whether the poll must wait.
    pub(super) fn poll_must_block(&mut self, waker: &Waker) -> Poll<bool> {
        if self.turn != Some(explorer::turn().number) || waker.data().is_null() {
            return Poll::Ready(false);
        }
        self.polls += 1;
        if self.polls >= BlockOnProbe::POLLS {
            return Poll::Ready(true);
        }
        waker.wake_by_ref();
        Poll::Pending
    }
}
