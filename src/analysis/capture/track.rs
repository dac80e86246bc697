//! Where one recorded task stands. It is cut into steps wherever an edge leaves or arrives.

use super::gather::{Gather, LockHistory, Mark, note};
use super::journal::Pen;
use super::scope::Scope;
use super::session::Session;
use super::{pending, probe};
use crate::analysis::log::{Charge, Delivery, Link, LockSet, NONE, Name, Opened, Run, Slice, Started};
use crate::analysis::{Cost, EdgeKind, is_ours, users_line};
use crate::raw::Start;
use crate::raw::observe::{self, Event, HookSlot, Site, SyncKind};
use std::sync::Arc;

/// After this many children in a row, a task puts each so many more in a batch.
const BATCH: u8 = 32;

pub(super) struct Track {
    task: u32,
    pub(super) site: Site,
    /// The present step, and the path to where the task is now.
    pub(super) at: Mark,
    work: u64,
    /// Apart, because an allocator passes small blocks between threads without a lock.
    pub(super) extras: Option<Box<Extras>>,
    /// Those since its last batch or finish began.
    children: u8,
    pub(super) is_caller: bool,
    /// The present step has no work and no name.
    is_blank: bool,
}

/// What a task that only computes does not need.
#[derive(Default)]
pub(super) struct Extras {
    /// The finishes that it is polling, innermost last.
    open: Vec<Arc<Opening>>,
    /// Stands for the innermost finish.
    batch: Option<Arc<Scope>>,
    locks: LockSet,
    /// For the root of a job that a recorded task submitted: that job.
    pub(super) job: Option<Arc<Scope>>,
}

/// A finish as its own task sees it.
struct Opening {
    scope: Arc<Scope>,
    number: u32,
}

impl Track {
    #[inline]
    pub(super) fn start(pen: &mut Pen<'_>, how: Start, site: Site, is_internal: bool, parent: Mark) -> Track {
        let task = pen.begin_step(|step| step, NONE, parent.step);
        pen.write(|log| log.tasks.push(Started { task, how, is_internal, site }));
        let at = Mark { step: task, path: parent.path };
        Track { task, site, at, work: 0, extras: None, children: 0, is_caller: false, is_blank: true }
    }

    fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[inline]
    fn innermost(&self) -> Option<&Opening> {
        self.extras.as_ref()?.open.last().map(|opening| &**opening)
    }

    /// The nearest line of the user's.
    #[inline]
    fn line(&self) -> Site {
        self.innermost().map_or(self.site, |opening| opening.scope.site)
    }

    /// Starts a child, and gives it with its scope. `home` is this task's own.
    #[inline]
    pub(super) fn spawn(
        &mut self,
        pen: &mut Pen<'_>,
        home: &Arc<Scope>,
        how: Start,
        site: Site,
    ) -> (Track, Arc<Scope>) {
        let (is_internal, parent) = (is_ours(site), self.cut(pen));
        let site = if is_internal { self.line() } else { site };
        let mut child = Track::start(pen, how, site, is_internal, parent);
        if let Some(name) = observe::Name::of_child().text() {
            child.name(pen, name.into(), true, home.session.now());
        }
        // A section can start no real task, so this is an iteration that runs within it.
        if let Some(extras) = self.extras.as_ref().filter(|extras| !extras.locks.is_empty()) {
            child.extras().locks.clone_from(&extras.locks);
        }
        let scope = match how {
            Start::Root => child.extras().job.insert(Scope::new(&home.session, site, None)).clone(),
            _ => self.scope_for_child(home),
        };
        (child, scope)
    }

    #[inline]
    pub(super) fn end(&mut self, home: &Scope) {
        self.close_batch();
        home.session.add_task(self.work, self.at.path);
        home.ends.iter().for_each(|ends| ends.add(self.at));
    }

    #[inline]
    fn scope_for_child(&mut self, home: &Arc<Scope>) -> Arc<Scope> {
        self.children += 1;
        if self.children > BATCH {
            let batch = self.innermost().map_or(home, |opening| &opening.scope).batch();
            (self.extras().batch, self.children) = (Some(batch), 1);
        }
        let batch = self.extras.as_ref().and_then(|extras| extras.batch.as_ref());
        batch.or(self.innermost().map(|opening| &opening.scope)).unwrap_or(home).clone()
    }

    #[inline]
    fn close_batch(&mut self) {
        self.children = 0;
        if let Some(extras) = &mut self.extras {
            extras.batch = None;
        }
    }

    /// Accounts for what the task did on this thread from `start` to `end`.
    #[inline]
    pub(super) fn settle(&mut self, pen: &mut Pen<'_>, unit: Cost, start: u64, end: u64) {
        let (step, mut cost) = (self.at.step, if unit == Cost::Time { end - start } else { 0 });
        pending::drain_charges(|site, units| {
            self.is_blank = false;
            if unit == Cost::Abstract {
                cost = cost.saturating_add(units);
                pen.write(|log| log.charges.push(Charge { step, site, units }));
            }
        });
        if probe::has_runs() {
            let locks = self.extras.as_ref().map_or(0, |extras| pen.number_lock_set(&extras.locks));
            probe::drain_runs(|run| pen.write(|log| log.add_run(Run { step, locks, ..run })));
        }
        pen.write(|log| {
            let worker = crate::worker_index().map_or(NONE, |worker| worker as u32);
            match log.slices.last_mut() {
                Some(last) if (last.step, last.worker, last.end) == (step, worker, start) => last.end = end,
                _ => log.slices.push(Slice { step, worker, start, end }),
            }
        });
        self.work = self.work.saturating_add(cost);
        self.at.path = self.at.path.saturating_add(cost);
    }

    /// Begins a new step, and returns the end of the one before.
    #[inline]
    fn cut(&mut self, pen: &mut Pen<'_>) -> Mark {
        let (ended, finish) = (self.at, self.innermost().map_or(NONE, |opening| opening.number));
        self.at.step = pen.begin_step(|_| self.task, finish, ended.step);
        self.is_blank = true;
        ended
    }

    /// Draws edges to the present step, which began after each of `steps` had ended.
    pub(super) fn link(&self, pen: &mut Pen<'_>, steps: &[u32], kind: EdgeKind) {
        let known = steps.iter().filter(|&&from| from != NONE);
        pen.write(|log| log.links.extend(known.map(|&from| Link { from, to: self.at.step, kind })));
    }

    /// Begins a step that follows `steps`, the longest path through which is `path`.
    pub(super) fn follow(&mut self, pen: &mut Pen<'_>, path: u64, steps: &[u32], kind: EdgeKind) {
        self.at.path = self.at.path.max(path);
        self.cut(pen);
        self.link(pen, steps, kind);
    }

    pub(super) fn name(&mut self, pen: &mut Pen<'_>, text: String, is_for_task: bool, time: u64) {
        if !is_for_task {
            if !self.is_blank {
                self.cut(pen);
            }
            self.is_blank = false;
        }
        pen.write(|log| {
            log.bytes_elsewhere += text.len();
            log.names.push(Name { step: self.at.step, is_for_task, time, text });
        });
    }

    fn enter_finish(&mut self, pen: &mut Pen<'_>, home: &Arc<Scope>, finish: &HookSlot, site: Site) {
        self.close_batch();
        let opening = note(finish, &home.session, || {
            let site = users_line(site, self.line());
            let number = pen.begin_step(|_| self.task, NONE, self.at.step);
            pen.write(|log| log.finishes.push(Opened { finish: number, site }));
            (self.at.step, self.is_blank) = (number, true);
            let outer = self.innermost().map_or(home, |opening| &opening.scope);
            Opening { scope: Scope::new(&home.session, site, Some(outer)), number }
        });
        self.extras().open.push(opening);
    }

    fn leave_finish(&mut self, pen: &mut Pen<'_>, has_ended: bool) {
        self.close_batch();
        let opening = self.extras().open.pop().filter(|_| has_ended);
        if let Some((path, steps)) = opening.and_then(|it| it.scope.ends.as_ref().map(Gather::take)) {
            self.follow(pen, path, &steps, EdgeKind::Join);
        }
    }

    fn lock(&mut self, pen: &mut Pen<'_>, history: &LockHistory, exclusive: bool, sync_kind: SyncKind) {
        let writer = history.writer.share(pen, EdgeKind::Exclusion);
        let (path, readers) = if exclusive { history.readers.take() } else { (0, Vec::new()) };
        self.follow(pen, path.max(writer.path), &readers, EdgeKind::Exclusion);
        self.link(pen, &[writer.step], EdgeKind::Exclusion);
        // A handler's children may be under its actor's lock too, which only the whole graph can tell.
        if sync_kind != SyncKind::Actor {
            let locks = &mut self.extras().locks;
            locks.push((history.number, exclusive));
            locks.sort_unstable();
        }
    }

    fn unlock(&mut self, pen: &mut Pen<'_>, history: &LockHistory, exclusive: bool) {
        if let Some(extras) = &mut self.extras {
            extras.locks.retain(|&(number, _)| number != history.number);
        }
        if exclusive {
            history.writer.take();
        }
        (if exclusive { &history.writer } else { &history.readers }).add(self.cut(pen));
    }

    pub(super) fn notice(&mut self, pen: &mut Pen<'_>, home: &Arc<Scope>, event: Event<'_>) {
        let session: &Arc<Session> = &home.session;
        let gather = |hook_slot| note(hook_slot, session, Gather::default);
        let history = |lock| {
            let (writer, readers) = Default::default();
            note(lock, session, || LockHistory { number: session.number_lock(), writer, readers })
        };
        match event {
            Event::EnterFinish { finish, site, .. } => self.enter_finish(pen, home, finish, site),
            Event::LeaveFinish { ended, .. } => self.leave_finish(pen, ended),
            Event::Release(hook_slot, _) => gather(hook_slot).add(self.cut(pen)),
            Event::Acquire(hook_slot, sync_kind) => {
                let kind = match sync_kind {
                    SyncKind::Promise => EdgeKind::Promise,
                    SyncKind::Phaser => EdgeKind::Phaser,
                    SyncKind::Isolation => EdgeKind::Exclusion,
                    SyncKind::Actor => EdgeKind::Message,
                };
                let released = gather(hook_slot).share(pen, kind);
                self.follow(pen, released.path, &[released.step], kind);
            }
            Event::Lock { lock, exclusive, sync_kind, section } => {
                let before = self.at.step;
                self.lock(pen, &history(lock), exclusive, sync_kind);
                pen.write(|log| {
                    // A section with several locks begins once it has the last.
                    log.sections.pop_if(|(step, _)| *step == before);
                    log.sections.extend(section.map(|site| (self.at.step, site)));
                });
            }
            Event::Unlock { lock, exclusive } => self.unlock(pen, &history(lock), exclusive),
            Event::Deliver { letter, actor, mailbox } => {
                let sent = gather(letter).share(pen, EdgeKind::Message).step;
                let (step, actor, mailbox) = (self.at.step, history(actor).number, mailbox as u32);
                pen.write(|log| log.deliveries.push(Delivery { step, sent, actor, mailbox }));
            }
            _ => {}
        }
    }
}
