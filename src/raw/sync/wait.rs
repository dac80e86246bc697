//! What a thread does while others run closures of its call.
//!
//! A worker steals descendants of the call, from whichever worker has them. The end of the call and a closure posted
//! to it always wake the owner. For other descendants the owner asks, fences and looks again. A worker that queues one
//! has no fence of its own, except in the models, so it can miss the request. That only costs the rest of a nap.
//!
//! Models: `waiting_owner_runs_a_descendant`, `post_against_a_sleeping_owner`.

use super::call::Call;
use super::help::Claim;
use super::within;
use crate::primitives::atomic::{Ordering::*, fence};
use crate::primitives::{CORE_LOOM, yield_unless_crowded};
use crate::raw::ops::AbortOnUnwind;
use crate::raw::worker::{ATTEMPTS_PER_FORCE, Current, Local, Remote};
use crate::raw::{PoolId, Scheduler};
use std::time::Duration;

/// Rounds of looking before a worker sleeps, and before a thread does that could not help anyway.
const WORKER_ROUNDS: u64 = if CORE_LOOM { 0 } else { 64 };
const OUTSIDER_ROUNDS: u64 = if CORE_LOOM { 0 } else { 16 };

/// A worker's naps double from the first to the longest.
const FIRST_NAP: Duration = Duration::from_micros(250);
const LONGEST_NAP: Duration = Duration::from_millis(32);

/// Whether the owner may run posted closures of its call itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Posts {
    TakeBack,
    /// They must run on the threads of the call's pool, and the owner is none of them.
    LeaveToThePool,
}

/// Returns once no closure of `call` is posted or with a helper. This thread owns the call.
#[cold]
#[inline(never)]
pub(super) fn wait_for(call: &Call, posts: Posts) {
    let guard = AbortOnUnwind;
    let local = Current::get().local();
    let (mut round, mut nap) = (0, FIRST_NAP);
    while !call.is_done() {
        round += 1;
        let is_sleepy = round > if local.is_some() { WORKER_ROUNDS } else { OUTSIDER_ROUNDS };
        if is_sleepy && !call.prepare_to_sleep() {
            break;
        }
        // A helper that the next look misses must see that we are asleep.
        if is_sleepy {
            fence(SeqCst);
        }
        let has_helped = match local {
            Some(local) => {
                // Two pools whose workers all wait for each other would wait for ever.
                let is_stuck = nap == LONGEST_NAP && call.crosses_pools;
                let force = is_sleepy || round.is_multiple_of(ATTEMPTS_PER_FORCE);
                let claim = find_descendant(local, call, force, is_sleepy, is_stuck);
                claim.map(|claim| claim.run_nested(local)).is_some()
            }
            None => posts == Posts::TakeBack && run_posted(call),
        };
        if has_helped {
            (round, nap) = (0, FIRST_NAP);
        } else if !is_sleepy {
            if !pause(round) {
                round = WORKER_ROUNDS;
            }
        } else if local.is_some() && !CORE_LOOM {
            call.parker().park_for(nap);
            nap = LONGEST_NAP.min(2 * nap);
        } else {
            call.parker().park();
        }
    }
    guard.disarm();
}

/// For an owner that is no worker: returns once `call` is done, or after about `limit`. It runs nothing meanwhile.
pub(super) fn wait_a_while(call: &Call, limit: Duration) {
    (1..).take(OUTSIDER_ROUNDS as usize).all(|round| !call.is_done() && pause(round));
    if call.prepare_to_sleep() {
        call.parker().park_for(limit);
    }
}

/// Says whether to go on looking, or to sleep.
fn pause(round: u64) -> bool {
    (0..16).for_each(|_| std::hint::spin_loop());
    round <= 2 || yield_unless_crowded()
}

/// For an owner that is no worker: takes a closure of its call back, and runs it.
pub(super) fn run_posted(call: &Call) -> bool {
    let (current, scope) = (Current::get(), call.surroundings.scope);
    let scheduler = scope.scheduler();
    // This thread may be holding a worker that is hidden, for which the call has a closure.
    let pinned = || {
        let index =
            current.home_worker.get().filter(|_| current.home.get() == Some(PoolId::of(scheduler)))?;
        worker_of(scheduler, index)?.1.helping.pinned.take_back(call)
    };
    let closure = scheduler.posted(call.place).take_back(call).or_else(pinned);
    // SAFETY: we own the call, and the closure came with its count.
    let run = |closure| unsafe {
        within(call.surroundings.scope, || call.run(closure));
        Call::release(call.into());
    };
    closure.map(run).is_some()
}

/// The place and the remote of a pool's worker.
pub(super) fn worker_of(scheduler: &dyn Scheduler, index: usize) -> Option<(usize, &Remote)> {
    let of_place = |place| scheduler.remotes(place).iter().map(move |remote| (place, &**remote));
    (0..scheduler.places()).flat_map(of_place).nth(index)
}

/// With `subscribe`, the workers that help with `call` are asked to wake its owner when they next queue something.
fn find_descendant(
    local: Local<'_>,
    call: &Call,
    force: bool,
    subscribe: bool,
    is_stuck: bool,
) -> Option<Claim> {
    let worker = Current::get().worker()?;
    let (scheduler, place) = (worker.scheduler(), worker.place());
    let is_wanted = |other: &Call| other.descends_from(call) || is_stuck && other.crosses_pools;
    let steal_from = |victim: &Remote| {
        if subscribe {
            victim.want_work();
            fence(SeqCst);
        }
        let claim = (victim.steal_spawned(force, |other| other.descends_from(call))).or_else(|| {
            victim.steal_offered_closure(force, |outer| outer.is_some_and(|outer| outer.descends_from(call)))
        });
        let claim = claim.or_else(|| {
            (call.holds_job && victim.post_oldest_of(call, force).is_some())
                .then(|| scheduler.posted(place).claim(true, is_wanted))?
        });
        claim.inspect(|_| local.counters.steals.bump())
    };
    let may_descend = |victim: &&Remote| {
        victim.helping.owners.load(Relaxed) & local.helping.bit != 0 && !std::ptr::eq(*victim, &*local)
    };
    (local.helping.pinned.claim(false, |_| true))
        .or_else(|| scheduler.posted(place).claim(true, is_wanted))
        .or_else(|| {
            scheduler.remotes(place).iter().map(|remote| &**remote).filter(may_descend).find_map(steal_from)
        })
}

/// Where [`run_queued_closure`] looks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    ThisWorker,
    ThePool,
}

/// On a worker, runs one queued closure of any call, related to the caller or not. False if it found none.
pub(crate) fn run_queued_closure(reach: Reach) -> bool {
    let Some(worker) = Current::get().worker() else { return false };
    let (local, scheduler, place) = (worker.local(), worker.scheduler(), worker.place());
    let steal_from = |victim: &Remote, force: bool| {
        victim.steal_spawned(force, |_| true).or_else(|| victim.steal_offered_closure(force, |_| true))
    };
    // It steals from itself, since the new end of its deques belongs to the calls on its stack.
    local.publish();
    let claim =
        local.helping.pinned.claim(false, |_| true).or_else(|| steal_from(&local, false)).or_else(|| {
            let mut others = scheduler.remotes(place).iter().filter(|_| reach == Reach::ThePool);
            let posted = (reach == Reach::ThePool).then(|| scheduler.posted(place).claim(false, |_| true));
            posted.flatten().or_else(|| others.find_map(|victim| steal_from(victim, true)))
        });
    claim.map(|claim| claim.run_nested(local)).is_some()
}
