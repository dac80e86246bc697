//! The link between the runtime and the two *explorers* of users' tasks: `serrano::model` and `serrano::testing`.
//!
//! Under either, the runtime keeps its native atomics and locks, which loom cannot see. So they order nothing and add
//! no schedules, and the steps that matter to a search are reported through here. In a build with neither, every call
//! is empty.
#![allow(dead_code, reason = "only the explorers listen")]

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::task::{Poll, Waker};

/// Whether `serrano::model` is built. The feature alone is not enough, since another crate may have turned it on.
pub(crate) const HAS_MODEL: bool = cfg!(all(feature = "loom", any(loom, serrano_loom)));

/// Whether either explorer is built.
pub(crate) const AVAILABLE: bool = HAS_MODEL || cfg!(feature = "testing");

/// Something that the running code is about to do. Each is told under no lock of ours.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    /// Wake the task at this address.
    Wake(usize),
    /// Make a task's waker, or for -1 give one up.
    CountWakers(i64),
    /// Take a turn at something that serves its callers in order, such as a section or an accumulator.
    Contend,
    /// Do what depends on how far other tasks have got, or changes it, without waiting for them. See [`interfere`].
    Interfere,
    /// Go on after that.
    Interfered,
    /// Look at what another task may have changed by interfering.
    Look,
    /// Find out whether what it awaits is there yet.
    Await(Arrival),
    /// The same, with no wait if it is not.
    Peek(Arrival),
    /// Pass a checkpoint at which it will not ask again if it is suspended.
    Once,
    /// Return `Pending` until this comes about, for the waits that hooks do not hear of.
    Wait(&'static str),
    /// Pass a checkpoint. The answer is whether to suspend there.
    Checkpoint { is_cancelled: bool, site: &'static Location<'static> },
    /// Suspend at this line, if it does so before it next waits. For futures that do not know who awaits them.
    At(&'static Location<'static>),
    /// Make a choice that on a pool would depend on the workers. The answer is the choice, and false is the usual one.
    Toss,
    /// Cancel a finish or a branch.
    Cancel,
    /// Drop a task, or the body of a finish, because it is cancelled.
    Struck,
    /// Put something into the list at this address, or take from it what another task put there.
    Share(usize),
    /// Go on after the job with this number, which has drained.
    Drained(u64),
    /// Hold its thread. See [`block`].
    Block(Block<'a>),
    /// Learn which turn it is in.
    Locate(&'a Cell<Turn>),
    /// Keep a panic that was caught.
    Panic(&'a (dyn Any + Send)),
}

impl Step<'_> {
    /// Whether it only says where the order of tasks matters, or what is ordered. A seeded run needs neither.
    #[inline(always)]
    fn is_for_loom(self) -> bool {
        use Step::*;
        matches!(
            self,
            Wake(_)
                | Contend
                | Interfere
                | Interfered
                | Look
                | Await(_)
                | Peek(_)
                | Once
                | Share(_)
                | Drained(_)
        )
    }
}

/// A wait that cannot suspend, so that the explorer has to run other tasks further up the same stack.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    pub(crate) what: &'static str,
    pub(crate) site: &'static Location<'static>,
    pub(crate) patience: Patience,
    /// If not, it has left the waker with what it waits for.
    pub(crate) is_over: &'a dyn Fn(&Waker) -> bool,
}

/// What becomes of a [`Block`] when no task can get on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Patience {
    /// That is a deadlock. Every job is cancelled, which is sure to end the wait.
    ForEver,
    /// That is a deadlock too, and the wait is given up.
    UntilDeadlock,
    /// The wait is given up, and the run goes on.
    UntilStuck,
}

/// One poll of a task, or one closure.
#[derive(Clone, Copy, Default)]
pub(crate) struct Turn {
    /// No other turn of the run has it.
    pub(crate) number: u64,
    /// Stands for the index of a worker, and may be larger than any.
    pub(crate) worker: usize,
}

/// What ends a wait.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Arrival {
    /// A promise, a phase or a reply.
    Value,
    /// The end of one task or of a join's two.
    Task,
    /// The end of a finish's last task.
    Finish,
}

/// Its answer matters only for the steps that say so.
type Listener = fn(Step<'_>) -> bool;

#[derive(Clone, Copy)]
enum Mode {
    Native,
    Modelled(Listener),
    Seeded(Listener),
    /// Loom has given up and is unwinding its threads. It must not be called again.
    BrokenDown,
}

// An explorer runs on one of the system's threads, which all of loom's threads share.
std::thread_local!(static MODE: Cell<Mode> = const { Cell::new(Mode::Native) });

#[inline(always)]
fn mode() -> Mode {
    if AVAILABLE { MODE.get() } else { Mode::Native }
}

pub(crate) fn start_model(listener: Listener) {
    MODE.set(Mode::Modelled(listener));
}

pub(crate) fn start_seeded(listener: Listener) {
    MODE.set(Mode::Seeded(listener));
}

pub(crate) fn stop() {
    MODE.set(Mode::Native);
}

pub(crate) fn break_down() {
    MODE.set(Mode::BrokenDown);
}

/// Whether this thread is either explorer's. It then has no worker and no clock.
#[inline(always)]
pub(crate) fn is_exploring() -> bool {
    matches!(mode(), Mode::Modelled(_) | Mode::Seeded(_))
}

#[inline(always)]
pub(crate) fn is_on_loom() -> bool {
    HAS_MODEL && matches!(mode(), Mode::Modelled(_))
}

#[inline(always)]
pub(crate) fn is_seeded() -> bool {
    cfg!(feature = "testing") && matches!(mode(), Mode::Seeded(_))
}

#[inline(always)]
pub(crate) fn has_broken_down() -> bool {
    HAS_MODEL && matches!(mode(), Mode::BrokenDown)
}

#[inline(always)]
pub(crate) fn ask(step: Step<'_>) -> bool {
    match mode() {
        Mode::Seeded(_) if step.is_for_loom() => false,
        Mode::Modelled(listener) | Mode::Seeded(listener) => listener(step),
        Mode::Native | Mode::BrokenDown => false,
    }
}

#[inline(always)]
pub(crate) fn tell(step: Step<'_>) {
    ask(step);
}

/// Holds the running code's thread until `poll` is ready. `None` if the wait was given up.
#[track_caller]
pub(crate) fn block<T>(
    what: &'static str,
    patience: Patience,
    poll: impl FnMut(&Waker) -> Poll<T>,
) -> Option<T> {
    let (poll, value) = (RefCell::new(poll), Cell::new(None));
    let is_over = |waker: &Waker| poll.borrow_mut()(waker).map(|it| value.set(Some(it))).is_ready();
    tell(Step::Block(Block { what, site: Location::caller(), patience, is_over: &is_over }));
    value.into_inner()
}

/// Only a seeded run counts them.
#[inline(always)]
pub(crate) fn count_wakers(change: i64) {
    if is_seeded() {
        tell(Step::CountWakers(change));
    }
}

pub(crate) fn turn() -> Turn {
    let turn = Cell::default();
    tell(Step::Locate(&turn));
    turn.get()
}

/// Tells of a [`Step::Interfere`] that lasts until the guard is dropped. Others inside it are part of the same step,
/// and so add no schedules.
#[inline(always)]
pub(crate) fn interfere() -> Interference {
    tell(Step::Interfere);
    Interference(())
}

#[must_use]
pub(crate) struct Interference(());

#[cfg(all(feature = "loom", any(loom, serrano_loom)))]
impl Drop for Interference {
    fn drop(&mut self) {
        tell(Step::Interfered);
    }
}

/// The line that made a future. It has no size in a build without an explorer.
#[derive(Clone, Copy)]
pub(crate) struct Line([&'static Location<'static>; AVAILABLE as usize]);

impl Line {
    #[inline(always)]
    #[track_caller]
    pub(crate) fn of_caller() -> Line {
        Line([Location::caller(); AVAILABLE as usize])
    }

    #[inline(always)]
    pub(crate) fn tell(self) {
        self.0.into_iter().for_each(|site| tell(Step::At(site)));
    }
}

/// Panics under an explorer, for a call that needs threads which it does not control.
#[inline(always)]
#[track_caller]
pub(crate) fn refuse(call: &str, remedy: &str) {
    let explorer = if is_on_loom() { "serrano::model" } else { "serrano::testing" };
    assert!(!is_exploring(), "{call} needs real threads, so it cannot be used in `{explorer}`; {remedy}");
}
