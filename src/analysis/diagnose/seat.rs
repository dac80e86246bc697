//! Which task's code each thread is running. It changes at every inline child and iteration, so it is kept apart from
//! the register, under a lock that only its thread and the watcher take.

use super::register::{Id, Stopwatch};
use crate::primitives::Mutex;
use crate::raw::observe::Site;
use std::sync::Arc;

pub(super) struct Seat {
    pub(super) thread: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    stint: Option<Stint>,
    /// The logical tasks that are being called on this thread, innermost last, each with the task that calls it.
    calls: Vec<(Id, Site)>,
}

/// A stretch of one task's own code. It ends when the task suspends, runs or waits for a child, or ends an iteration.
pub(super) struct Stint {
    task: Id,
    pub(super) worker: Option<usize>,
    /// The line of the iteration, handler or `seq` body that the task is in.
    pub(super) part: Option<Site>,
    pub(super) stopwatch: Stopwatch,
}

thread_local! {
    static SEAT: Arc<Seat> = {
        let thread = std::thread::current();
        let thread = thread.name().map_or_else(|| format!("{:?}", thread.id()), String::from);
        Arc::new(Seat { thread, state: Mutex::default() })
    };
}

/// A thread that is ending has no seat any more.
fn change(action: impl FnOnce(&mut State)) {
    _ = SEAT.try_with(|seat| action(&mut seat.state.lock()));
}

impl State {
    fn begin_stint(&mut self, task: Id, part: Option<Site>) {
        let called = self.calls.last().filter(|(caller, _)| *caller == task).map(|&(_, site)| site);
        let (worker, stopwatch) = (crate::raw::worker_index(), Stopwatch::default());
        self.stint = Some(Stint { task, worker, part: part.or(called), stopwatch });
    }
}

impl Seat {
    pub(super) fn of_this_thread() -> Option<Arc<Seat>> {
        SEAT.try_with(Arc::clone).ok()
    }

    pub(super) fn enter(task: Id, part: Option<Site>) {
        change(|state| state.begin_stint(task, part));
    }

    pub(super) fn exit() {
        change(|state| state.stint = None);
    }

    pub(super) fn call(task: Id, site: Site) {
        change(|state| {
            state.calls.push((task, site));
            state.begin_stint(task, None);
        });
    }

    /// `part` is as for `enter`.
    pub(super) fn take_back(task: Id, part: Option<Site>) {
        change(|state| {
            state.calls.pop();
            state.begin_stint(task, part);
        });
    }

    /// `None` unless the thread is in the code of `task`.
    pub(super) fn with_stint<R>(&self, task: Id, action: impl FnOnce(&mut Stint) -> R) -> Option<R> {
        self.state.lock().stint.as_mut().filter(|stint| stint.task == task).map(action)
    }
}
