//! The hook on each recorded task. It cuts the task into steps wherever an edge leaves or arrives.

use super::gather::{Gather, LockHistory, Mark, Opening, Scope, note};
use super::pending;
use super::session::Session;
use crate::analysis::log::{Charge, Delivery, Link, LockSet, NONE, Name, Opened, Run, Slice, Started};
use crate::analysis::{Cost, EdgeKind, is_ours, users_line};
use crate::primitives::Mutex;
use crate::task::observe::{Beacon, Carrier, Event, Site};
use crate::task::{Context, Hook, Start};
use std::sync::{Arc, OnceLock};
use std::thread::{self, ThreadId};

pub(in crate::analysis) struct Tracer {
    session: Arc<Session>,
    track: Mutex<Track>,
    /// The caller of `run` and the root task are one task to us. This is the caller, once it only waits.
    waiting_caller: OnceLock<ThreadId>,
}

struct Track {
    task: u32,
    site: Site,
    /// The present step, and the path to where the task is now.
    at: Mark,
    work: u64,
    /// The finish that it belongs to. `None` once it has ended.
    home: Option<Arc<Scope>>,
    /// The finishes that it is polling, innermost last.
    open: Vec<Arc<Opening>>,
    /// For the root of a job that a recorded task submitted: that job.
    job: Option<Arc<Scope>>,
    locks: LockSet,
    is_caller: bool,
    /// The present step has no work and no name.
    is_blank: bool,
}

impl Tracer {
    /// The hook for code that is about to start a job. It follows whatever has ended in `earlier`.
    pub(in crate::analysis) fn caller(
        session: &Arc<Session>,
        site: Site,
        earlier: Option<&Arc<Scope>>,
    ) -> Arc<Tracer> {
        let ends = earlier.and_then(|earlier| earlier.ends.as_ref());
        let before = ends.map_or(Mark { step: NONE, path: 0 }, |ends| ends.share(session, EdgeKind::Join));
        let home =
            earlier.map_or_else(|| Scope::outermost(site), |earlier| Scope::new(site, Some(earlier.clone())));
        let mut track = Track::start(session, Start::Root, site, Mark { step: NONE, ..before }, home);
        track.is_caller = true;
        track.link(session, &[before.step], EdgeKind::Join);
        Tracer::of(session, track)
    }

    fn of(session: &Arc<Session>, track: Track) -> Arc<Tracer> {
        Arc::new(Tracer {
            session: session.clone(),
            track: Mutex::new(track),
            waiting_caller: OnceLock::new(),
        })
    }

    pub(in crate::analysis) fn with_current<R>(action: impl FnOnce(&Tracer) -> R) -> Option<R> {
        Context::current()?.hooks::<Tracer>().next().map(action)
    }

    /// Accounts for what the task has done so far, and then changes its track. `None` if it is not running.
    #[inline]
    fn update<R>(&self, change: impl FnOnce(&mut Track, &Arc<Session>) -> R) -> Option<R> {
        let (session, since) = (&self.session, pending::since()?);
        let now = session.now().max(since);
        let mut track = self.track.lock();
        track.settle(session, since, now);
        let changed = change(&mut track, session);
        drop(track);
        if pending::since().is_some() {
            // Measured time leaves out the time that recording takes, as far as it can.
            pending::start(
                if session.cost == Cost::Time { session.now() } else { now },
                session.is_logging(),
            );
        }
        Some(changed)
    }

    pub(super) fn catch_up(&self) {
        self.update(|_, _| {});
    }

    pub(in crate::analysis) fn keeps_names(&self) -> bool {
        self.session.is_logging()
    }

    pub(in crate::analysis) fn name(&self, text: String, is_for_task: bool) {
        self.update(|track, session| {
            if !is_for_task {
                if !track.is_blank {
                    track.cut(session);
                }
                track.is_blank = false;
            }
            session.write(|pen| {
                pen.log.bytes_of_names += text.len();
                pen.log.names.push(Name { step: track.at.step, is_for_task, text });
            });
        });
    }
}

impl Track {
    fn start(session: &Session, how: Start, site: Site, parent: Mark, home: Arc<Scope>) -> Track {
        let task = session.write(|pen| {
            let task = pen.begin_step(|step| step, NONE, parent.step);
            pen.log.tasks.push(Started { task, how, site });
            task
        });
        let task = task.unwrap_or(NONE);
        Track {
            task,
            site,
            at: Mark { step: task, path: parent.path },
            work: 0,
            home: Some(home),
            open: Vec::new(),
            job: None,
            locks: LockSet::new(),
            is_caller: false,
            is_blank: true,
        }
    }

    fn settle(&mut self, session: &Session, start: u64, end: u64) {
        let (step, mut cost) = (self.at.step, if session.cost == Cost::Time { end - start } else { 0 });
        pending::drain(|backlog| {
            self.is_blank &= backlog.charges.is_empty();
            if session.cost == Cost::Time {
                backlog.charges.clear();
            }
            cost = backlog.charges.iter().fold(cost, |sum, (_, units)| sum.saturating_add(*units));
            let locks = if backlog.runs.is_empty() { 0 } else { session.number_lock_set(&self.locks) };
            session.write(|pen| {
                pen.log.charges.extend(backlog.charges.iter().map(|&(site, units)| Charge {
                    step,
                    site,
                    units,
                }));
                pen.log.runs.extend(backlog.runs.iter().map(|&run| Run { step, locks, ..run }));
            });
        });
        session.write(|pen| {
            let worker = crate::worker_index().map_or(NONE, |worker| worker as u32);
            match pen.log.slices.last_mut() {
                Some(last) if (last.step, last.worker, last.end) == (step, worker, start) => last.end = end,
                _ => pen.log.slices.push(Slice { step, worker, start, end }),
            }
        });
        self.work = self.work.saturating_add(cost);
        self.at.path = self.at.path.saturating_add(cost);
    }

    /// Begins a new step, and returns the end of the one before.
    fn cut(&mut self, session: &Session) -> Mark {
        let (ended, finish) = (self.at, self.open.last().map_or(NONE, |opening| opening.number));
        self.at.step = session.write(|pen| pen.begin_step(|_| self.task, finish, ended.step)).unwrap_or(NONE);
        self.is_blank = true;
        ended
    }

    /// Draws edges to the present step, which began after each of `steps` had ended.
    fn link(&self, session: &Session, steps: &[u32], kind: EdgeKind) {
        let known = steps.iter().filter(|&&from| from != NONE);
        session.write(|pen| pen.log.links.extend(known.map(|&from| Link { from, to: self.at.step, kind })));
    }

    /// Begins a step that follows `steps`, the longest path through which is `path`.
    fn follow(&mut self, session: &Session, path: u64, steps: &[u32], kind: EdgeKind) {
        self.at.path = self.at.path.max(path);
        self.cut(session);
        self.link(session, steps, kind);
    }

    fn scope(&self) -> Option<&Arc<Scope>> {
        self.open.last().map(|opening| &opening.scope).or(self.home.as_ref())
    }

    /// The nearest line of the user's.
    fn line(&self) -> Site {
        self.open.last().map_or(self.site, |opening| opening.scope.site)
    }

    fn enter_finish(&mut self, session: &Arc<Session>, finish: &Beacon, site: Site) {
        let opening = note(finish, session, || {
            let (site, after) = (users_line(site, self.line()), self.at.step);
            let number = session.write(|pen| {
                let finish = pen.begin_step(|_| self.task, NONE, after);
                pen.log.finishes.push(Opened { finish, site });
                finish
            });
            (self.at.step, self.is_blank) = (number.unwrap_or(NONE), true);
            Opening { scope: Scope::new(site, self.scope().cloned()), number: self.at.step }
        });
        self.open.push(opening);
    }

    fn lock(&mut self, session: &Arc<Session>, history: &LockHistory, exclusive: bool, carrier: Carrier) {
        let writer = history.writer.share(session, EdgeKind::Exclusion);
        let (path, mut steps) = if exclusive { history.readers.take() } else { (0, Vec::new()) };
        steps.push(writer.step);
        self.follow(session, path.max(writer.path), &steps, EdgeKind::Exclusion);
        // A handler's children may be under its actor's lock too, which only the whole graph can tell.
        if carrier != Carrier::Actor {
            self.locks.push((history.number, exclusive));
            self.locks.sort_unstable();
        }
    }

    fn unlock(&mut self, session: &Session, history: &LockHistory, exclusive: bool) {
        self.locks.retain(|&(number, _)| number != history.number);
        if exclusive {
            history.writer.take();
        }
        (if exclusive { &history.writer } else { &history.readers }).add(self.cut(session));
    }

    fn notice(&mut self, session: &Arc<Session>, event: Event<'_>) {
        let history = |lock| {
            let (writer, readers) = Default::default();
            note(lock, session, || LockHistory { number: session.number_lock(), writer, readers })
        };
        match event {
            Event::EnterFinish { finish, site } => self.enter_finish(session, finish, site),
            Event::LeaveFinish { ended, .. } => {
                let opening = self.open.pop().filter(|_| ended);
                if let Some((path, steps)) = opening.and_then(|it| it.scope.ends.as_ref().map(Gather::take)) {
                    self.follow(session, path, &steps, EdgeKind::Join);
                }
            }
            Event::Release(beacon, _) => note(beacon, session, Gather::default).add(self.cut(session)),
            Event::Acquire(beacon, carrier) => {
                let kind = match carrier {
                    Carrier::Promise => EdgeKind::Promise,
                    Carrier::Phaser => EdgeKind::Phaser,
                    Carrier::Isolation => EdgeKind::Exclusion,
                    Carrier::Actor => EdgeKind::Message,
                };
                let released = note(beacon, session, Gather::default).share(session, kind);
                self.follow(session, released.path, &[released.step], kind);
            }
            Event::Lock { lock, exclusive, carrier } => {
                self.lock(session, &history(lock), exclusive, carrier)
            }
            Event::Unlock { lock, exclusive } => self.unlock(session, &history(lock), exclusive),
            Event::Deliver { letter, actor, mailbox } => {
                let sent = note(letter, session, Gather::default).share(session, EdgeKind::Message).step;
                let (step, actor, mailbox) = (self.at.step, history(actor).number, mailbox as u32);
                session.write(|pen| pen.log.deliveries.push(Delivery { step, sent, actor, mailbox }));
            }
            _ => {}
        }
    }
}

impl Hook for Tracer {
    fn spawn(&self, how: Start, site: Site) -> Option<Arc<dyn Hook>> {
        let child = self.update(|track, session| {
            if how == Start::Root && track.is_caller && (site == track.site || is_ours(site)) {
                track.is_caller = false;
                _ = self.waiting_caller.set(thread::current().id());
                pending::stop();
                return None;
            }
            let site = users_line(site, track.line());
            let job = (how == Start::Root).then(|| Scope::new(site, None));
            let home = job.as_ref().or(track.scope())?.clone();
            let parent = track.cut(session);
            Some(Track { job, ..Track::start(session, how, site, parent, home) })
        });
        match child {
            Some(child) => Some(Tracer::of(&self.session, child?)),
            // Code that outlives its task, such as a destructor, starts tasks that are not recorded.
            None => Some(Arc::new(Unrecorded)),
        }
    }

    fn enter(&self) {
        let only_waits = self.waiting_caller.get().is_some_and(|caller| *caller == thread::current().id());
        if !only_waits && self.track.lock().home.is_some() {
            pending::start(self.session.now(), self.session.is_logging());
        }
    }

    fn exit(&self) {
        self.update(|_, _| pending::stop());
    }

    fn end(&self) {
        self.update(|track, session| {
            pending::stop();
            session.add_task(track.work, track.at.path);
            if let Some(ends) = track.home.take().as_ref().and_then(|home| home.ends.as_ref()) {
                ends.add(track.at);
            }
        });
    }

    fn join(&self, ended: &Context) {
        let is_peer =
            |other: &&Tracer| Arc::ptr_eq(&other.session, &self.session) && !std::ptr::eq(*other, self);
        let Some(ended) = ended.hooks::<Tracer>().find(is_peer) else { return };
        let theirs = ended.track.lock();
        let (last, job) =
            (theirs.at, theirs.job.as_ref().and_then(|job| job.ends.as_ref().map(Gather::take)));
        drop(theirs);
        self.update(|track, session| match job {
            Some((path, steps)) => track.follow(session, path, &steps, EdgeKind::Join),
            None => track.follow(session, last.path, &[last.step], EdgeKind::Get),
        });
    }

    fn observes(&self) -> bool {
        true
    }

    fn notice(&self, event: Event<'_>) {
        if !matches!(
            event,
            Event::Wait { .. } | Event::StopWaiting { .. } | Event::Claim { .. } | Event::SpareWaker(_)
        ) {
            self.update(|track, session| track.notice(session, event));
        }
    }
}

struct Unrecorded;

impl Hook for Unrecorded {}
