//! The hook on each recorded task. It brings the task's track up to date at every event.

use super::gather::{Gather, Mark};
use super::journal::Pen;
use super::pending::{self, Detail};
use super::scope::Scope;
use super::session::Session;
use super::track::Track;
use crate::analysis::log::NONE;
use crate::analysis::{Cost, EdgeKind, is_ours};
use crate::primitives::Mutex;
use crate::raw::observe::{Event, Site};
use crate::raw::{Hook, HookSet, Start};
use std::cell::RefCell;
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

pub(in crate::analysis) struct Tracer {
    /// Tells recordings apart.
    session: u64,
    /// The caller of `run` and the root task are one task to us. This is the caller, once it only waits.
    waiting_caller: OnceLock<ThreadId>,
    state: Mutex<State>,
}

struct State {
    /// The finish that it belongs to. `None` once it has ended.
    home: Option<Arc<Scope>>,
    track: Track,
}

thread_local! {
    /// The tasks on this thread whose tracers are lent to the logical tasks that they call, innermost last.
    static CALLERS: RefCell<Vec<State>> = const { RefCell::new(Vec::new()) };
}

impl Tracer {
    /// The hook for code that is about to start a job. It follows whatever has ended in `earlier`.
    pub(in crate::analysis) fn caller(
        session: &Arc<Session>,
        site: Site,
        earlier: Option<&Arc<Scope>>,
    ) -> Arc<Tracer> {
        let (pen, ends) = (&mut session.pen(), earlier.and_then(|earlier| earlier.ends.as_ref()));
        let before = ends.map_or(Mark { step: NONE, path: 0 }, |ends| ends.share(pen, EdgeKind::Join));
        let mut track = Track::start(pen, Start::Root, site, false, Mark { step: NONE, ..before });
        track.is_caller = true;
        track.link(pen, &[before.step], EdgeKind::Join);
        let home = if earlier.is_some() {
            Scope::new(session, site, earlier)
        } else {
            Scope::outermost(session, site)
        };
        Tracer::of(session.id, home, track)
    }

    #[inline]
    fn of(session: u64, home: Arc<Scope>, track: Track) -> Arc<Tracer> {
        let state = Mutex::new(State { home: Some(home), track });
        Arc::new(Tracer { session, waiting_caller: OnceLock::new(), state })
    }

    pub(in crate::analysis) fn with_current<R>(action: impl FnOnce(&Tracer) -> R) -> Option<R> {
        HookSet::current()?.hooks::<Tracer>().next().map(action)
    }

    /// Accounts for what the task has done so far, and then changes its track. `None` if it is not running.
    #[inline]
    fn update<R>(&self, change: impl FnOnce(&mut Track, &mut Pen<'_>, &Arc<Scope>) -> R) -> Option<R> {
        let since = pending::since()?;
        self.state.lock().update(since, change)
    }

    /// Stands for a new logical task until `take_back`. Neither does anything unless its task is running.
    fn lend(&self, callers: &mut Vec<State>, how: Start, site: Site) {
        let Some(since) = pending::since() else { return };
        let mut state = self.state.lock();
        if let Some((track, home)) = state.update(since, |track, pen, home| track.spawn(pen, home, how, site))
        {
            callers.push(std::mem::replace(&mut state, State { home: Some(home), track }));
        }
    }

    fn take_back(&self, callers: &mut Vec<State>) {
        let Some(since) = pending::since() else { return };
        let mut state = self.state.lock();
        if let Some(caller) =
            state.update(since, |track, _, home| track.end(home)).and_then(|()| callers.pop())
        {
            *state = caller;
        }
    }

    pub(super) fn catch_up(&self) {
        self.update(|_, _, _| {});
    }

    /// Names the running task, or else begins a step of that name. `text` is called only if there is a log.
    pub(in crate::analysis) fn name(text: impl FnOnce() -> String, is_for_task: bool) {
        if pending::detail() == Detail::Everything {
            let text = text();
            Tracer::with_current(|tracer| {
                tracer.update(|track, pen, home| track.name(pen, text, is_for_task, home.session.now()))
            });
        }
    }
}

impl State {
    #[inline]
    fn update<R>(
        &mut self,
        since: u64,
        change: impl FnOnce(&mut Track, &mut Pen<'_>, &Arc<Scope>) -> R,
    ) -> Option<R> {
        let home = self.home.as_ref()?;
        let session = &*home.session;
        let (now, mut pen) = (session.now().max(since), session.pen());
        self.track.settle(&mut pen, session.cost, since, now);
        let changed = change(&mut self.track, &mut pen, home);
        drop(pen);
        if pending::detail() != Detail::Nothing {
            // Measured time leaves out the time that recording takes, as far as it can.
            pending::start(if session.cost == Cost::Time { session.now() } else { now }, session.detail());
        }
        Some(changed)
    }
}

impl Hook for Tracer {
    fn spawn(&self, how: Start, site: Site) -> Option<Arc<dyn Hook>> {
        let child = self.update(|track, pen, home| {
            if how == Start::Root && track.is_caller && (site == track.site || is_ours(site)) {
                track.is_caller = false;
                _ = self.waiting_caller.set(thread::current().id());
                pending::stop();
                return None;
            }
            let (child, home) = track.spawn(pen, home, how, site);
            Some(Tracer::of(self.session, home, child) as Arc<dyn Hook>)
        });
        // Code that outlives its task, such as a destructor, starts tasks that are not recorded.
        child.unwrap_or_else(|| Some(Arc::new(Unrecorded)))
    }

    fn enter(&self) {
        let only_waits = self.waiting_caller.get().is_some_and(|caller| *caller == thread::current().id());
        if !only_waits && let Some(home) = &self.state.lock().home {
            pending::start(home.session.now(), home.session.detail());
        }
    }

    fn exit(&self) {
        self.update(|_, _, _| pending::stop());
    }

    fn end(&self) {
        let Some(since) = pending::since() else { return };
        let mut state = self.state.lock();
        state.update(since, |track, _, home| {
            pending::stop();
            track.end(home);
        });
        state.home = None;
    }

    fn join(&self, ended: &HookSet) {
        let is_peer = |other: &&Tracer| other.session == self.session && !std::ptr::eq(*other, self);
        let Some(ended) = ended.hooks::<Tracer>().find(is_peer) else { return };
        let theirs = ended.state.lock();
        let job = theirs.track.extras.as_ref().and_then(|extras| extras.job.as_ref()?.ends.as_ref());
        let (last, job) = (theirs.track.at, job.map(Gather::take));
        drop(theirs);
        self.update(|track, pen, _| match job {
            Some((path, steps)) => track.follow(pen, path, &steps, EdgeKind::Join),
            None => track.follow(pen, last.path, &[last.step], EdgeKind::Get),
        });
    }

    fn observes(&self) -> bool {
        true
    }

    fn notice(&self, event: Event<'_>) {
        match event {
            Event::Wait { .. } | Event::StopWaiting { .. } | Event::Claim { .. } | Event::SpareWaker(_) => {}
            Event::Enter(_) | Event::Leave => {}
            // On a thread that is ending, a logical task is a part of its caller.
            Event::Call { how, site } => {
                _ = CALLERS.try_with(|it| self.lend(&mut it.borrow_mut(), how, site))
            }
            Event::Return => _ = CALLERS.try_with(|it| self.take_back(&mut it.borrow_mut())),
            _ => _ = self.update(|track, pen, home| track.notice(pen, home, event)),
        }
    }
}

struct Unrecorded;

impl Hook for Unrecorded {}
