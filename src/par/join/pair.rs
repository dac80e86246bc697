//! Polling two branches side by side.
//!
//! A first poll is a `sync` join that polls both with the caller's own waker, and most end there. Only a join that is
//! stolen from, or whose first branch must wait, becomes a [`Contest`], in which each branch has a waker of its own.

use super::turn::{Turn, Turns, with_stack, with_turn};
use super::wakes::{Progress, Start, Wakes};
use crate::primitives::Mutex;
use crate::primitives::explorer;
use crate::raw::sync::{Arming, can_join_with_bell, join_with_bell, scope_with_bell};
use crate::raw::{Boxed, Failure, catch_poll, contain};
use crate::runtime::Global;
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll, Waker};

/// A join that is polled this often in a turn that is over must be under a `block_on`, which keeps that turn from
/// ending. It then takes a turn of its own.
const MOST_REFUSALS: u8 = 64;

/// One future of a join, and then its result. A value for which `stops` holds ends the join.
pub(super) struct Branch<F: Future, S> {
    stage: Stage<F>,
    stops: S,
}

enum Stage<F: Future> {
    Running(Boxed<F>),
    Done(F::Output),
    Failed(Failure),
    Gone,
}

/// A branch, whatever its type.
pub(super) trait Step: Send {
    fn poll(&mut self, waker: &Waker) -> Progress;

    fn progress(&self) -> Progress;

    /// Drops a future that is unfinished.
    fn cancel(&mut self);
}

impl<F: Future + Send, S> Branch<F, S> {
    #[inline(always)]
    pub(super) fn new(future: F, stops: S) -> Self {
        Branch { stage: Stage::Running(Boxed::new(future)), stops }
    }
}

impl<F: Future, S> Branch<F, S> {
    /// The value, unless the branch was cancelled.
    #[inline(always)]
    pub(super) fn take(&mut self) -> Result<Option<F::Output>, Failure> {
        match std::mem::replace(&mut self.stage, Stage::Gone) {
            Stage::Done(value) => Ok(Some(value)),
            Stage::Failed(failure) => Err(failure),
            Stage::Running(_) | Stage::Gone => Ok(None),
        }
    }
}

impl<F: Future<Output: Send>, S: Fn(&F::Output) -> bool + Send> Step for Branch<F, S> {
    #[inline(always)]
    fn poll(&mut self, waker: &Waker) -> Progress {
        let Stage::Running(future) = &mut self.stage else { return self.progress() };
        match catch_poll(|| Pin::new(future).poll(&mut Context::from_waker(waker)), Poll::is_pending) {
            Ok(Poll::Pending) => Progress::Pending,
            Ok(Poll::Ready(value)) => {
                let stops = (self.stops)(&value);
                // A `Boxed` that was ready has freed its future, so there is nothing to drop.
                std::mem::forget(std::mem::replace(&mut self.stage, Stage::Done(value)));
                if stops { Progress::Stopped } else { Progress::Done }
            }
            Err(failure) => {
                let future = std::mem::replace(&mut self.stage, Stage::Failed(failure));
                contain(|| drop(future));
                Progress::Stopped
            }
        }
    }

    #[inline(always)]
    fn progress(&self) -> Progress {
        match &self.stage {
            Stage::Running(_) => Progress::Pending,
            Stage::Done(value) if !(self.stops)(value) => Progress::Done,
            _ => Progress::Stopped,
        }
    }

    fn cancel(&mut self) {
        if let Stage::Running(_) = self.stage {
            let future = std::mem::replace(&mut self.stage, Stage::Gone);
            contain(|| drop(future));
        }
    }
}

/// What a join keeps once it has needed more than one plain poll.
#[derive(Default)]
pub(super) struct History {
    has_begun: bool,
    refusals: u8,
    wakes: Option<Wakes>,
    turns: Turns,
}

/// A poll in which either branch may be polled by any thread, and more than once.
struct Contest<'a> {
    wakes: Wakes,
    /// A branch is here whenever it is unfinished and no thread is polling it.
    branches: [Mutex<Option<&'a mut dyn Step>>; 2],
}

impl<'a> Contest<'a> {
    #[cold]
    fn of<'c>(lazy: &'c OnceLock<Box<Contest<'a>>>) -> &'c Contest<'a> {
        lazy.get_or_init(|| {
            Box::new(Contest { wakes: Wakes::new(), branches: [Mutex::new(None), Mutex::new(None)] })
        })
    }

    #[cold]
    #[expect(clippy::boxed_local, reason = "keeps the deallocation out of the caller's hot path")]
    fn into_wakes(self: Box<Self>) -> Wakes {
        self.wakes
    }

    /// The second branch of a first poll: on a thief, which brings `arming`, or after the first has had to wait.
    #[cold]
    fn take_over_second(&self, turn: &Turn, branch: &'a mut dyn Step, arming: Option<Arming<'_>>) {
        *self.branches[1].lock() = Some(branch);
        match arming {
            Some(arming) => {
                self.wakes.arm(arming);
                self.help(turn, 1, Start::Poll);
            }
            None => self.hold(turn, [false, true]),
        }
    }

    /// Polls a branch that counts as running. `branch` is `None` if it is in its slot.
    fn run(&self, turn: &Turn, index: usize, start: Start, branch: Option<&'a mut dyn Step>) {
        let poll = |waker: &Waker| {
            let slot = &self.branches[index];
            let branch = branch.or_else(|| slot.lock().take()).expect("one thread at a time runs a branch");
            let progress = branch.poll(waker);
            *slot.lock() = Some(branch);
            if progress == Progress::Stopped {
                turn.end();
            }
            progress
        };
        self.wakes.run(index, start, poll, || turn.check());
    }

    /// Like `run`, on a thread that may not have been in the turn.
    fn help(&self, turn: &Turn, index: usize, start: Start) {
        turn.enter(|| turn.with_stack(&mut || self.run(turn, index, start, None)));
    }

    /// Runs the `due` branches, and any that is woken meanwhile.
    fn hold(&self, turn: &Turn, due: [bool; 2]) {
        let on_ring = |index| self.help(turn, index, Start::Ring);
        let held = scope_with_bell::<Global>(&on_ring, |scope, arming| {
            self.wakes.arm(arming);
            if due == [true; 2] {
                scope.spawn(|_| self.help(turn, 1, Start::Poll));
            }
            self.run(turn, usize::from(!due[0]), Start::Poll, None);
        });
        held.unwrap_or_else(|failure| failure.raise());
    }
}

/// Polls the branches that may make progress. `Ready` once both are done, or one has stopped and the other is gone.
#[inline(always)]
#[cfg_attr(any(feature = "testing", all(feature = "loom", any(loom, serrano_loom))), track_caller)]
pub(super) fn poll<A: Step, B: Step>(
    (a, b): (&mut A, &mut B),
    history: &mut Option<Box<History>>,
    waker: &Waker,
) -> Poll<()> {
    if explorer::is_exploring() {
        return poll_explored([a, b], waker);
    }
    with_turn(|turn, is_clear| match turn {
        Some(turn) if is_clear && history.is_none() && can_join_with_bell() => {
            let contest = OnceLock::new();
            first_poll(turn, &contest, &mut *a, &mut *b, waker);
            let wakes = contest.into_inner().map(Contest::into_wakes);
            if wakes.is_none() && b.progress() == Progress::Done {
                return Poll::Ready(());
            }
            end_first_poll([a, b], wakes, history, waker)
        }
        _ => poll_with_care(turn, [a, b], history.get_or_insert_default(), waker),
    })
}

/// On a worker. Unless this begins the `contest`, `a` is done and `b` was polled with `waker`.
#[inline(always)]
fn first_poll<'a>(
    turn: &Turn,
    contest: &OnceLock<Box<Contest<'a>>>,
    a: &'a mut impl Step,
    b: &'a mut impl Step,
    waker: &Waker,
) {
    let on_ring = |index| Contest::of(contest).help(turn, index, Start::Ring);
    let first = || {
        let branch = a;
        let is_done = branch.poll(waker) == Progress::Done;
        if !is_done {
            // If it is pending, this polls it once more, to leave it with its own waker.
            Contest::of(contest).run(turn, 0, Start::Poll, Some(branch));
        }
        is_done
    };
    let before_waiting = |&is_done: &bool| {
        if is_done {
            Contest::of(contest).wakes.leave(0, Progress::Done, false);
        }
    };
    join_with_bell(&on_ring, first, before_waiting, |arming| {
        if arming.is_none() && contest.get().is_none() {
            b.poll(waker);
        } else {
            Contest::of(contest).take_over_second(turn, b, arming);
        }
    });
}

#[cold]
#[inline(never)]
fn end_first_poll(
    branches: [&mut dyn Step; 2],
    wakes: Option<Wakes>,
    history: &mut Option<Box<History>>,
    waker: &Waker,
) -> Poll<()> {
    end_poll(
        branches,
        history.insert(Box::new(History { has_begun: true, wakes, ..History::default() })),
        waker,
    )
}

/// The way for the outermost join, for any later poll, and whenever the clock or the stack needs a look.
#[cold]
#[inline(never)]
fn poll_with_care(
    turn: Option<&Turn>,
    [a, b]: [&mut dyn Step; 2],
    history: &mut History,
    waker: &Waker,
) -> Poll<()> {
    // Only new work asks the clock, so that a turn always gets as far as some.
    let is_over = |turn: &&Turn| if history.has_begun { turn.is_over() } else { turn.check() };
    let is_over = turn.as_ref().is_some_and(is_over);
    if is_over && history.refusals < MOST_REFUSALS {
        history.refusals += 1;
        waker.wake_by_ref();
        return Poll::Pending;
    }
    history.refusals = if is_over { MOST_REFUSALS } else { 0 };
    let mut turns = std::mem::take(&mut history.turns);
    let mut poll_in = |turn: &Turn| {
        turn.with_stack(&mut || poll_due(turn, [&mut *a, &mut *b], history, waker));
        end_poll([&mut *a, &mut *b], history, waker)
    };
    let polled = match turn.filter(|_| !is_over) {
        Some(turn) => poll_in(turn),
        None => turns.take(waker, &mut poll_in),
    };
    history.turns = turns;
    polled
}

fn poll_due(turn: &Turn, branches: [&mut dyn Step; 2], history: &mut History, waker: &Waker) {
    history.has_begun = true;
    if let Some(done) = branches.iter().position(|branch| branch.progress() == Progress::Done) {
        // With no other to tell it from, the last branch can do with the join's own waker.
        history.wakes = None;
        branches[1 - done].poll(waker);
        return;
    }
    let due = history.wakes.as_ref().map_or([true; 2], Wakes::begin_poll);
    if due.contains(&true) {
        let wakes = history.wakes.take().unwrap_or_else(Wakes::new);
        let [a, b] = branches;
        let contest = Contest { wakes, branches: [Mutex::new(Some(a)), Mutex::new(Some(b))] };
        contest.hold(turn, due);
        history.wakes = Some(contest.wakes);
    }
}

fn end_poll(branches: [&mut dyn Step; 2], history: &History, waker: &Waker) -> Poll<()> {
    let progress = branches.each_ref().map(|branch| branch.progress());
    if progress.contains(&Progress::Stopped) {
        cancel(branches);
    } else if progress != [Progress::Done; 2] {
        history.wakes.iter().for_each(|wakes| wakes.end_poll(waker));
        return Poll::Pending;
    }
    Poll::Ready(())
}

/// Drops the unfinished branches. They may hold a chain of joins that is too deep for this thread's stack.
#[cold]
#[inline(never)]
pub(super) fn cancel([a, b]: [&mut dyn Step; 2]) {
    with_stack(&mut || [&mut *a, &mut *b].into_iter().for_each(|branch| branch.cancel()), |code| code());
}

/// An explorer has no workers to ring and no clock to end a turn. There each poll is one plain join of two polls.
#[cold]
#[track_caller]
fn poll_explored([a, b]: [&mut dyn Step; 2], waker: &Waker) -> Poll<()> {
    if a.progress() == Progress::Pending && b.progress() == Progress::Pending {
        crate::raw::sync::join::<Global, _, _, _, _>(
            crate::raw::sync::AfterPanic::RunTheRest,
            |_| a.poll(waker),
            |_| b.poll(waker),
        );
    } else {
        a.poll(waker);
        b.poll(waker);
    }
    let polled = end_poll([a, b], &History::default(), waker);
    if polled.is_pending() {
        explorer::tell(explorer::Step::Wait("a branch of a join"));
    }
    polled
}
