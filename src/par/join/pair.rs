//! Polling two branches side by side.
//!
//! A first poll is a `sync` join that polls both with the caller's own waker, and most end there. Only a join that is
//! stolen from, or whose first branch must wait, becomes a [`Contest`], in which each branch has a waker of its own.

use super::branch::Step;
use super::turn::{Turn, Turns, is_clear, with_stack};
use super::wakes::{Progress, Start, Wakes};
use crate::primitives::Mutex;
use crate::primitives::explorer;
use crate::raw::sync::{Arming, Lent, can_join_with_bell, join_with_bell, scope_with_bell, with_lent};
use crate::runtime::Global;
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Poll, Waker};

/// A join that is polled this often in a turn that is over must be under a `block_on`, which keeps that turn from
/// ending. It then takes a turn of its own.
const MOST_REFUSALS: u8 = 64;

type Branch<'a> = Pin<&'a mut dyn Step>;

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
    branches: [Mutex<Option<Branch<'a>>>; 2],
}

impl<'a> Contest<'a> {
    #[cold]
    #[expect(clippy::boxed_local, reason = "keeps the deallocation out of the caller's hot path")]
    fn into_wakes(self: Box<Self>) -> Wakes {
        self.wakes
    }

    /// Polls a branch that counts as running. `branch` is `None` if it is in its slot.
    fn run(&self, turn: &Turn, index: usize, start: Start, branch: Option<Branch<'a>>) {
        let poll = |waker: &Waker| {
            let slot = &self.branches[index];
            let mut branch =
                branch.or_else(|| slot.lock().take()).expect("one thread at a time runs a branch");
            let progress = branch.as_mut().poll(waker);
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
        /// If no thread can start for more stack, the branch must still stop counting as running.
        struct LeaveOnUnwind<'w>(&'w Wakes, usize);
        impl Drop for LeaveOnUnwind<'_> {
            fn drop(&mut self) {
                self.0.leave(self.1, Progress::Stopped, false);
            }
        }
        let guard = LeaveOnUnwind(&self.wakes, index);
        turn.enter(|| turn.with_stack(&mut || self.run(turn, index, start, None)));
        std::mem::forget(guard);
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
pub(super) fn poll(
    (mut a, mut b): (Pin<&mut impl Step>, Pin<&mut impl Step>),
    history: &mut Option<Box<History>>,
    waker: &Waker,
) -> Poll<()> {
    if explorer::is_exploring() {
        return poll_explored([a, b], history, waker);
    }
    with_lent(
        #[inline(always)]
        |turn| match turn {
            Some(turn) if history.is_none() && is_clear() && can_join_with_bell() => {
                let first = FirstPoll { turn, waker, contest: OnceLock::new() };
                first.run(a.as_mut(), b.as_mut());
                let wakes = first.contest.into_inner().map(Contest::into_wakes);
                if wakes.is_none() && b.progress() == Progress::Done {
                    return Poll::Ready(());
                }
                end_first_poll([a, b], wakes, history, waker)
            }
            _ => poll_with_care(turn, [a, b], history, waker),
        },
    )
}

/// A first poll on a worker. Unless it begins the `contest`, the first branch is done and the second has been polled
/// with `waker`.
struct FirstPoll<'a> {
    turn: Lent<'a>,
    waker: &'a Waker,
    contest: OnceLock<Box<Contest<'a>>>,
}

impl<'a> FirstPoll<'a> {
    #[inline(always)]
    fn run(&self, a: Pin<&'a mut impl Step>, b: Pin<&'a mut impl Step>) {
        join_with_bell(
            &|index| self.contest().help(Turn::of(self.turn), index, Start::Ring),
            #[inline(always)]
            || {
                let mut a = a;
                let is_done = a.as_mut().poll(self.waker) == Progress::Done;
                if !is_done {
                    self.take_over_first(a);
                }
                is_done
            },
            |&is_done| {
                if is_done {
                    self.contest().wakes.leave(0, Progress::Done, false);
                }
            },
            #[inline(always)]
            |arming| match arming {
                None if self.contest.get().is_none() => _ = b.poll(self.waker),
                arming => self.take_over_second(b, arming),
            },
        );
    }

    #[cold]
    fn contest(&self) -> &Contest<'a> {
        self.contest.get_or_init(|| Box::new(Contest { wakes: Wakes::new(), branches: Default::default() }))
    }

    /// If the branch is pending, this polls it once more, to leave it with its own waker.
    #[cold]
    #[inline(never)]
    fn take_over_first(&self, branch: Branch<'a>) {
        self.contest().run(Turn::of(self.turn), 0, Start::Poll, Some(branch));
    }

    /// On a thief, which brings `arming`, or after the first branch has had to wait.
    #[cold]
    #[inline(never)]
    fn take_over_second(&self, branch: Branch<'a>, arming: Option<Arming<'_>>) {
        let (contest, turn) = (self.contest(), Turn::of(self.turn));
        *contest.branches[1].lock() = Some(branch);
        match arming {
            Some(arming) => {
                contest.wakes.arm(arming);
                contest.help(turn, 1, Start::Poll);
            }
            None => contest.hold(turn, [false, true]),
        }
    }
}

#[cold]
#[inline(never)]
fn end_first_poll(
    branches: [Branch<'_>; 2],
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
    turn: Option<Lent<'_>>,
    [mut a, mut b]: [Branch<'_>; 2],
    history: &mut Option<Box<History>>,
    waker: &Waker,
) -> Poll<()> {
    let (turn, history) = (turn.map(Turn::of), &mut **history.get_or_insert_default());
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
        turn.with_stack(&mut || poll_due(turn, [a.as_mut(), b.as_mut()], history, waker));
        end_poll([a.as_mut(), b.as_mut()], history, waker)
    };
    let polled = match turn.filter(|_| !is_over) {
        Some(turn) => poll_in(turn),
        None => turns.take(waker, &mut poll_in),
    };
    history.turns = turns;
    polled
}

fn poll_due(turn: &Turn, mut branches: [Branch<'_>; 2], history: &mut History, waker: &Waker) {
    history.has_begun = true;
    if let Some(done) = branches.iter().position(|branch| branch.progress() == Progress::Done) {
        // With no other to tell it from, the last branch can do with the join's own waker.
        history.wakes = None;
        branches[1 - done].as_mut().poll(waker);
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

fn end_poll(branches: [Branch<'_>; 2], history: &History, waker: &Waker) -> Poll<()> {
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
pub(super) fn cancel([mut a, mut b]: [Branch<'_>; 2]) {
    with_stack(&mut || [a.as_mut(), b.as_mut()].into_iter().for_each(|branch| branch.cancel()), |code| {
        code()
    });
}

/// An explorer has no workers to ring and no clock to end a turn. There each poll is one plain join of two polls.
#[cold]
#[track_caller]
fn poll_explored(
    [mut a, mut b]: [Branch<'_>; 2],
    history: &mut Option<Box<History>>,
    waker: &Waker,
) -> Poll<()> {
    // On a pool, the turn may be over before the first poll.
    if history.replace(Box::default()).is_none() {
        explorer::tell(explorer::Step::Once);
        std::task::ready!(crate::raw::checkpoint(waker));
    }
    if a.progress() == Progress::Pending && b.progress() == Progress::Pending {
        let has_stopped = std::sync::atomic::AtomicBool::new(false);
        let poll = |branch: &mut Branch<'_>| {
            use std::sync::atomic::Ordering::Relaxed;
            if !has_stopped.load(Relaxed) && branch.as_mut().poll(waker) == Progress::Stopped {
                let _step = explorer::interfere();
                has_stopped.store(true, Relaxed);
            }
        };
        let after_panic = crate::raw::sync::AfterPanic::RunTheRest;
        crate::raw::sync::join::<Global, _, _, _, _>(after_panic, |_| poll(&mut a), |_| poll(&mut b));
    } else {
        a.as_mut().poll(waker);
        b.as_mut().poll(waker);
    }
    let polled = end_poll([a, b], &History::default(), waker);
    if polled.is_pending() {
        explorer::tell(explorer::Step::Wait("a branch of a join"));
    }
    polled
}
