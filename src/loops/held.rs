//! Carries out a loop while its *owner's* thread is held: for a whole `sync` call, or for the slice of one poll.
//!
//! Each runner but the owner is a closure of one `sync` scope. An owner outside the pool starts on the loop itself, so a
//! short one waits for no worker. It steps back from a long one, whose nested calls are cheaper on a worker. In a poll it
//! stays unless there are such calls, since sleeping and being woken in every slice would cost a fifth of the time.

use super::crew::{Carrier, Exit};
use super::engine::{AnyLoop, Loop, Solo};
use super::pipeline::{Sink, Stage};
use super::space::Divisible;
use super::time_slice::{Slice, TokioContext};
use crate::primitives::{Mutex, explorer};
use crate::raw::observe::{Construct, LogicalFinish};
use crate::raw::sync::{AfterPanic, Scope};
use crate::raw::{self, Start, worker_index};
use crate::runtime::Global;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// How long an owner outside the pool takes part, if workers have come.
const STEP_BACK: Duration = Duration::from_micros(100);

impl<P: Divisible, S: Stage<P>, K: Sink<S::Item>> Solo<P, S, K> {
    /// Runs the whole loop.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn hold(mut self) -> (S, K::Output) {
        if self.sprint(false) { self.conclude() } else { self.hold_shared() }
    }

    #[inline(never)]
    #[track_caller]
    fn hold_shared(self) -> (S, K::Output) {
        let Ok(ended) = self.start(None) else { unreachable!("a loop without a slice runs to its end") };
        ended
    }

    /// Runs the loop until it is complete, or else returns what is left when `slice` is over.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn start(self, slice: Option<&mut Slice<'_>>) -> Result<(S, K::Output), Paused<P, S, K>> {
        let ((work, mut opening), mut finish) = (self.share(true), LogicalFinish::new());
        let mut whole = None;
        let mut dash =
            |carrier: &dyn Carrier| whole = opening.take().and_then(|opening| work.dash(opening, carrier));
        let is_complete = run(&work, &mut dash, &mut finish, slice);
        match whole {
            Some(whole) => Ok(work.conclude_dash(whole)),
            None if is_complete => Ok(work.conclude()),
            None => Err(Box::new(HeldLoop { work, finish })),
        }
    }
}

pub(crate) type Paused<P, S, K> = Box<HeldLoop<P, S, K>>;

/// A loop that other threads are in only during `run`, so that it may borrow anything.
pub(crate) struct HeldLoop<P, S: Stage<P>, K: Sink<S::Item>> {
    work: Loop<P, S, K>,
    finish: LogicalFinish,
}

impl<P: Divisible, S: Stage<P>, K: Sink<S::Item>> HeldLoop<P, S, K> {
    /// Runs the loop until it is complete or `slice` is over, and says whether it is complete.
    #[inline]
    #[track_caller]
    pub(crate) fn run(&mut self, slice: Option<&mut Slice<'_>>) -> bool {
        run(&self.work, &mut |_| {}, &mut self.finish, slice)
    }

    #[inline]
    pub(crate) fn conclude(self) -> (S, K::Output) {
        self.work.conclude()
    }
}

/// What the owner does before it takes part.
type Prelude<'a> = &'a mut dyn FnMut(&dyn Carrier);

#[track_caller]
fn run(
    work: &dyn AnyLoop,
    prelude: Prelude<'_>,
    finish: &mut LogicalFinish,
    slice: Option<&mut Slice<'_>>,
) -> bool {
    let (_entered, may_end_early) = (Construct::at(work.site()).enter(), slice.is_some());
    let is_complete = finish.around(|| conduct(work, prelude, slice));
    assert!(is_complete || may_end_early, "the owner of a loop takes whatever its helpers leave");
    is_complete
}

#[track_caller]
fn conduct(work: &dyn AnyLoop, prelude: Prelude<'_>, slice: Option<&mut Slice<'_>>) -> bool {
    work.crew().resume();
    let held = Held {
        work,
        owner: this_thread(),
        slice: slice.map(Mutex::new),
        is_short: work.layout().is_short(),
        tokio: TokioContext::current(),
    };
    let ended = raw::sync::scope::<Global, _>(AfterPanic::DropTheRest, |scope| {
        prelude(&Runner { held: &held, scope, role: Role::Owner });
        if !work.crew().is_complete() {
            held.own(scope);
        }
    });
    if let Err(failure) = ended {
        failure.raise();
    }
    work.crew().is_complete() || !work.has_waiting()
}

fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

struct Held<'a, 'poll> {
    work: &'a dyn AnyLoop,
    owner: usize,
    /// Only the owner uses it.
    slice: Option<Mutex<&'a mut Slice<'poll>>>,
    is_short: bool,
    tokio: TokioContext,
}

struct Runner<'a, 'scope, 'poll> {
    held: &'scope Held<'scope, 'poll>,
    scope: &'a Scope<'scope>,
    role: Role,
}

enum Role {
    Helper,
    Owner,
    /// An owner that is no worker, and since when it has taken part.
    Outsider(Option<Instant>),
}

impl Carrier for Runner<'_, '_, '_> {
    fn invite(&self) {
        let held = self.held;
        // A runner is only a part of the call, like the branch of a join, so an isolated section allows it.
        self.scope.start(Start::Branch, move |scope| {
            if held.work.crew().arrive() && !held.is_over_for_an_explorer() {
                // An explorer runs every closure on the thread of the owner.
                let is_owner = this_thread() == held.owner && !explorer::is_exploring();
                if is_owner { held.own(scope) } else { held.help(scope) }
            }
        });
    }

    fn must_leave(&mut self, now: Option<Instant>) -> bool {
        let held = self.held;
        match (&mut self.role, now) {
            (Role::Helper, now) => now.is_some() && self.scope.should_leave(),
            (Role::Owner, Some(now)) => held.is_slice_over(now),
            // A model may switch threads in this look, so it must not be under the lock.
            (Role::Owner, None) if explorer::is_exploring() => held.slice.is_some() && raw::is_cancelled(),
            (Role::Owner, None) => {
                !held.is_short && held.slice.as_ref().is_some_and(|slice| slice.lock().is_cancelled())
            }
            (Role::Outsider(since), Some(now)) => {
                let stays =
                    || held.slice.is_some() && self.scope.workers() > 1 && !self.scope.has_nested_a_call();
                held.work.crew().busy() > 1 && now >= *since.get_or_insert(now) + STEP_BACK && !stays()
                    || held.is_slice_over(now)
            }
            (Role::Outsider(_), None) => false,
        }
    }

    fn must_leave_explored(&mut self) -> bool {
        // After the first slices the owner stays, or a sort, which cuts its work anew in each, might never get on.
        let may_leave =
            |slice: &Mutex<&mut Slice<'_>>| matches!(self.role, Role::Helper) || slice.lock().is_early();
        if self.held.slice.as_ref().is_some_and(may_leave) {
            return self.held.is_over_for_an_explorer();
        }
        // A finding may come first all the same.
        explorer::tell(explorer::Step::Look);
        false
    }
}

impl<'scope, 'poll> Held<'scope, 'poll> {
    fn help(&'scope self, scope: &Scope<'scope>) {
        let (crew, mut runner) = (self.work.crew(), Runner { held: self, scope, role: Role::Helper });
        // A pause may be called off at any moment, so a piece that is put down always has a runner queued for it.
        if self.tokio.around(|| self.work.take_part(&mut runner)) == Exit::Left && !crew.has_failed() {
            crew.invite(&runner);
        }
    }

    /// The owner's part, both at first and whenever it takes a queued runner while it waits for the scope.
    fn own(&'scope self, scope: &Scope<'scope>) {
        if worker_index().is_none() && !explorer::is_exploring() {
            return self.own_from_outside(scope);
        }
        let (crew, mut runner) = (self.work.crew(), Runner { held: self, scope, role: Role::Owner });
        while self.work.take_part(&mut runner) == Exit::Left && !crew.must_stop() && !self.try_to_pause() {}
    }

    /// Such an owner cannot take runners from the workers' queues, so it waits here, where it can end the slice.
    fn own_from_outside(&'scope self, scope: &Scope<'scope>) {
        let (crew, mut runner) = (self.work.crew(), Runner { held: self, scope, role: Role::Outsider(None) });
        while !crew.must_stop() && (self.work.has_waiting() || crew.busy() > 0) {
            crew.has_outsider.store(true, Relaxed);
            let mut has_left = self.work.take_part(&mut runner) == Exit::Left;
            crew.has_outsider.store(false, Relaxed);
            while has_left || crew.busy() > 0 && !crew.has_failed() {
                if self.slice.is_some() && self.is_slice_over(Instant::now()) && self.try_to_pause() {
                    return;
                }
                if std::mem::take(&mut has_left) || self.work.has_waiting() {
                    crew.invite(&runner);
                }
                let end = self.slice.as_ref().map(|slice| slice.lock().earliest_end(Instant::now()));
                crew.wait_until_idle(end, || _ = self.work.has_waiting());
            }
        }
    }

    /// An explorer has no clock to end a slice, so it may end one at any runner.
    fn is_over_for_an_explorer(&self) -> bool {
        let waker =
            self.slice.as_ref().filter(|_| explorer::is_exploring()).map(|slice| slice.lock().waker());
        waker.is_some_and(|waker| {
            explorer::tell(explorer::Step::Once);
            raw::checkpoint(waker).is_pending()
        })
    }

    fn is_slice_over(&self, now: Instant) -> bool {
        self.slice.as_ref().is_some_and(|slice| slice.lock().is_over(now))
    }

    /// Stops the other runners, unless one of them is in a leaf that takes too long.
    #[cold]
    fn try_to_pause(&self) -> bool {
        let (Some(slice), crew) = (&self.slice, self.work.crew()) else { return false };
        // An explorer's thread cannot sleep. There the poll ends once the other runners have.
        if explorer::is_exploring() {
            return true;
        }
        crew.pause();
        let (began, patience) = (Instant::now(), slice.lock().patience());
        let is_idle =
            crew.wait_until_idle(patience.map(|limit| began + limit), || _ = self.work.has_waiting());
        slice.lock().note_wait(began, Instant::now());
        if !is_idle {
            crew.resume();
        }
        is_idle
    }
}
