//! The hook on each profiled task. While the task runs its state is in its thread's lane, so an event takes one lock.

use super::lane::{Book, take_seat, with_own_lane};
use super::rows::{Row, Target};
use super::session::Session;
use super::state::State;
use crate::analysis::is_ours;
use crate::analysis::picture::clipped;
use crate::primitives::Mutex;
use crate::primitives::system::time_on_a_core;
use crate::raw::observe::{Construct, Event, Manner, Name, Site};
use crate::raw::{Hook, HookSet, Start};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

/// A name in a report is cut off after this many characters.
const LONGEST_LABEL: usize = 200;

pub(super) struct Strand {
    session: u64,
    /// The row at which it was started.
    row: Row,
    /// Whether it is a blocking call that nothing waits for any more.
    is_abandoned: AtomicBool,
    /// `None` while it runs. Apart, each is small enough for an allocator to pass between threads without a lock.
    state: Mutex<Option<Box<State>>>,
}

/// Takes the place of a strand in the children of a task whose profile is over, and costs them nothing.
struct Unprofiled;

impl Hook for Unprofiled {
    fn is_passive(&self) -> bool {
        true
    }
}

impl Strand {
    #[inline]
    fn of(session: u64, state: State) -> Arc<dyn Hook> {
        Arc::new(Strand {
            session,
            row: state.named_row(true),
            is_abandoned: AtomicBool::new(false),
            state: Mutex::new(Some(Box::new(state))),
        })
    }

    /// For a task that is not running: whether it lacks the strand of a session that is still on.
    pub(super) fn is_unfollowed(hook_set: Option<&HookSet>) -> bool {
        let strand = hook_set.and_then(|hook_set| hook_set.hooks::<Strand>().next());
        !strand.is_some_and(|strand| strand.state.lock().as_ref().is_some_and(|state| state.is_live()))
    }

    /// The hook for code that is about to bring work to a pool at `site`, unless the session follows it already.
    pub(super) fn for_caller(session: &Arc<Session>, site: Site) -> Option<Arc<dyn Hook>> {
        let follows =
            |hook_set: HookSet| hook_set.hooks::<Strand>().any(|strand| strand.session == session.id);
        if HookSet::current().is_some_and(follows) || !take_seat(session) {
            return None;
        }
        let told = Construct::innermost().filter(|construct| {
            // Any other is that of a call further up the stack, which began before the profile.
            is_ours(site)
                || construct.site == site
                || construct.manner == Manner::GoesOn && !is_ours(construct.site)
        });
        let construct = told.unwrap_or(Construct::at(site));
        let state =
            with_own_lane(|lane| Some(State::of_caller(session, &mut lane.book, construct, told.is_some())));
        Some(Strand::of(session.id, state?))
    }

    /// The hook for one turn of a task that the session does not follow.
    pub(super) fn for_turn(session: &Arc<Session>) -> Option<Arc<dyn Hook>> {
        take_seat(session).then_some(())?;
        let row = with_own_lane(|lane| {
            let row = lane.book.go(session, None, Target::Earlier, None).to;
            lane.book.tally(row).totals.calls += 1;
            Some(row)
        });
        Some(Strand::of(session.id, State::adrift(session, row?)))
    }

    #[inline]
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// `None` unless this task is running here.
    #[inline]
    fn update<R>(&self, change: impl FnOnce(&mut State, &mut Book) -> R) -> Option<R> {
        with_own_lane(|lane| {
            let (_, state) = lane.running.as_mut().filter(|(address, _)| *address == self.address())?;
            Some(change(state, &mut lane.book))
        })
    }

    /// Takes its state back from the lane, and says whether it was there.
    #[inline]
    fn stop(&self, has_ended: bool) -> bool {
        let stopped = with_own_lane(|lane| {
            let (_, state) = lane.running.as_mut().filter(|(address, _)| *address == self.address())?;
            if !self.is_abandoned.load(Relaxed) {
                state.settle(&mut lane.book, state.now());
            }
            if !state.is_blocking_call() {
                lane.book.longest.follow(&state.path);
            }
            if let Some(last) = lane.book.last_call.as_mut().filter(|_| state.is_caller) {
                last.left_at = time_on_a_core();
            }
            if has_ended {
                state.end();
            }
            *self.state.lock() = lane.running.take().map(|(_, state)| state);
            Some(())
        });
        stopped.is_some()
    }

    #[inline]
    fn peer_in<'a>(&self, hook_set: &'a HookSet) -> Option<&'a Strand> {
        hook_set.hooks::<Strand>().find(|other| other.session == self.session && !std::ptr::eq(*other, self))
    }
}

/// Names the running task's row, or with `step` begins a row of that name at that line. The first name of a row stands,
/// so `text` is seldom called.
pub(in crate::analysis) fn name(text: impl FnOnce() -> String, step: Option<Site>) {
    let unnamed = with_own_lane(|lane| {
        let ((_, state), book) = (lane.running.as_mut()?, &mut lane.book);
        step.into_iter().for_each(|site| state.step(book, site));
        Some(state.named_row(step.is_none())).filter(|&row| book.tally(row).label.is_none())
    });
    if let Some(row) = unnamed {
        let text = clipped(&text(), LONGEST_LABEL);
        with_own_lane(|lane| lane.book.tally(row).label.replace(text));
    }
}

impl Hook for Strand {
    fn spawn(&self, how: Start, site: Site) -> Option<Arc<dyn Hook>> {
        static UNPROFILED: LazyLock<Arc<dyn Hook>> = LazyLock::new(|| Arc::new(Unprofiled));
        let child = self.update(|state, book| {
            let child = state.spawn(book, how, site);
            if let Some(name) = Name::of_child().text() {
                book.tally(child.named_row(true)).label.get_or_insert_with(|| clipped(name, LONGEST_LABEL));
            }
            let child = Strand::of(self.session, child);
            // The time that this has taken is no work of the program's.
            book.resume();
            child
        });
        Some(child.unwrap_or_else(|| UNPROFILED.clone()))
    }

    fn stand_in(&self) -> Option<Arc<dyn Hook>> {
        Some(Strand::of(self.session, State::adrift(&Session::with_id(self.session)?, self.row)))
    }

    fn follow_blocking_call(&self, site: Site) -> Option<Arc<dyn Hook>> {
        self.update(|state, book| Strand::of(self.session, state.start_blocking_call(book, site)))
    }

    fn enter(&self) {
        let state =
            self.state.lock().take_if(|state| state.is_live() && state.session().is_some_and(take_seat));
        if let Some(state) = state {
            with_own_lane(|lane| {
                let (_, state) = lane.running.insert((self.address(), state));
                state.resume(&mut lane.book);
                Some(())
            });
        }
    }

    fn exit(&self) {
        self.stop(false);
    }

    fn end(&self) {
        if !self.stop(true) {
            self.is_abandoned.store(true, Relaxed);
        }
    }

    fn join(&self, ended: &HookSet) {
        if let Some(ended) = self.peer_in(ended) {
            self.update(|state, book| ended.state.lock().iter().for_each(|ended| state.join(book, ended)));
        }
    }

    fn absorb(&self, ended: &HookSet) -> bool {
        let absorb = |other: &Strand| {
            let (mut own, other) = (self.state.lock(), other.state.lock());
            own.as_mut().zip(other.as_ref()).map(|(own, other)| own.absorb(other))
        };
        self.peer_in(ended).and_then(absorb).is_some()
    }

    fn observes(&self) -> bool {
        true
    }

    fn takes_runs(&self) -> bool {
        true
    }

    #[inline]
    fn notice(&self, event: Event<'_>) {
        if !matches!(
            event,
            Event::StopWaiting { .. } | Event::Claim { .. } | Event::SpareWaker(_) | Event::Deliver { .. }
        ) {
            self.update(|state, book| state.notice(book, event));
        }
    }
}

impl Drop for Strand {
    /// The caller of a job is dropped without an end.
    fn drop(&mut self) {
        self.state.lock().iter_mut().for_each(|state| state.end());
    }
}
