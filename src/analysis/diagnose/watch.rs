//! The hook that keeps a task's entry in the register up to date.

use super::Office;
use super::register::{Debt, Id, Live, Register, Stopwatch, Target, Wait};
use super::seat::Seat;
use super::words::shown;
use crate::raw::observe::{self, Awaited, Construct, Event, HookSlot, Site, SyncKind};
use crate::raw::{Hook, HookSet, Start};
use std::any::Any;
use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub(super) struct Watch {
    office: Arc<Office>,
    id: Id,
    /// The line of a logical task. Its waits are those of the real task that runs it.
    alias: Option<Site>,
    /// The job that it began and where it was adopted, if it is a caller or a root task.
    job: Option<(Id, Site)>,
    /// How many logical tasks its task is in the middle of calling.
    calls: AtomicUsize,
}

/// A finish's entry lasts as long as its future, and then as long as its tasks.
struct Opened {
    office: Arc<Office>,
    id: Id,
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.office.register.lock().drop_finish(self.id);
    }
}

struct Turn {
    office: Arc<Office>,
    id: Id,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.office.register.lock().end_turn(self.id);
    }
}

/// For a job that a watched task submits to a runtime without diagnostics.
struct Unwatched;

impl Hook for Unwatched {}

pub(in crate::analysis) fn label(text: &dyn Display) {
    let Some(context) = HookSet::current() else { return };
    let is_real = |watch: &&Watch| watch.alias.is_none() && watch.calls.load(Relaxed) == 0;
    if let Some(watch) = context.hooks::<Watch>().next().filter(is_real) {
        let text = text.to_string();
        watch.edit(|task| task.label = Some(text));
    }
}

fn debt(hook_slot: &HookSlot) -> Arc<Debt> {
    hook_slot.note(Arc::<Debt>::default).clone()
}

/// The tasks that are in a section under `lock`. An actor's slot is a lock too, so they are kept apart from its debt.
fn insiders(lock: &HookSlot) -> &Arc<Debt> {
    #[derive(Default)]
    struct Insiders(Arc<Debt>);
    &lock.note(Insiders::default).0
}

impl Watch {
    /// The hook for code that is about to start a job.
    pub(super) fn caller(office: &Arc<Office>, site: Site) -> Arc<dyn Hook> {
        // Outside any finish, `site` may be that of the executor which polls the call.
        let call =
            Construct::innermost().filter(|_| shown(site).is_none() || !crate::raw::sync::is_in_a_finish());
        let line = call.and_then(|call| shown(call.site)).unwrap_or(site);
        let started_in = call.filter(|_| shown(line).is_none());
        let mut register = office.register.lock();
        let job = register.add_finish(line, None);
        let id = register.add_task(Live { is_caller: true, started_in, ..Live::new(line, Start::Root, job) });
        drop(register);
        office.news.notify_all();
        Arc::new(Watch {
            office: office.clone(),
            id,
            alias: None,
            job: Some((job, site)),
            calls: AtomicUsize::new(0),
        })
    }

    fn child(&self, id: Id, alias: Option<Site>) -> Arc<dyn Hook> {
        Arc::new(Watch { office: self.office.clone(), id, alias, job: None, calls: AtomicUsize::new(0) })
    }

    fn edit<R>(&self, change: impl FnOnce(&mut Live) -> R) -> Option<R> {
        self.office.register.lock().tasks.get_mut(&self.id).map(change)
    }

    /// The innermost finish, and the nearest line of the user's.
    fn surroundings(&self, register: &Register) -> Option<(Id, Site)> {
        let task = register.tasks.get(&self.id)?;
        let inner = task.open.last().and_then(|&id| Some((id, register.finishes.get(&id)?.site)));
        let (finish, line) = inner.unwrap_or((task.home, task.site));
        Some((finish, task.constructs.iter().rev().find_map(|call| shown(call.site)).unwrap_or(line)))
    }

    fn finish_id(&self, finish: &HookSlot, site: Site) -> Option<Id> {
        let opened = finish.note(OnceLock::<Option<Opened>>::new).get_or_init(|| {
            let mut register = self.office.register.lock();
            let (outer, line) = self.surroundings(&register)?;
            // The finish that a caller was adopted for has the line of its job.
            let is_adopted = self.job.is_some_and(|(_, adopted_at)| adopted_at == site);
            let line = shown(site).filter(|_| !is_adopted).unwrap_or(line);
            let id = register.add_finish(line, Some((self.id, outer)));
            Some(Opened { office: self.office.clone(), id })
        });
        opened.as_ref().map(|opened| opened.id)
    }

    fn target(&self, awaited: Awaited<'_>, site: Site) -> Option<Target> {
        let id_of = |context: &HookSet| context.hooks::<Watch>().next().map(|watch| watch.id);
        Some(match awaited {
            Awaited::Task(context) => Target::Task(id_of(context)?),
            Awaited::Branch(context) => Target::Branch(id_of(context)?),
            Awaited::Finish(finish) => Target::Finish(self.finish_id(finish, site)?),
            Awaited::Cancellation => Target::Cancellation,
            Awaited::Release(hook_slot, sync_kind) => Target::Release(debt(hook_slot), sync_kind),
            Awaited::Reply(actor) => Target::Reply(debt(actor)),
            Awaited::Room(actor) => Target::Room(debt(actor)),
            Awaited::Mail => Target::Mail,
            Awaited::Slot { holders, slots } => Target::Slot(debt(holders), slots),
            Awaited::Section(lock) => Target::Section(insiders(lock).clone()),
            Awaited::Call(call) => Target::Call(call.clone()),
        })
    }
}

impl Hook for Watch {
    fn spawn(&self, how: Start, site: Site) -> Option<Arc<dyn Hook>> {
        let child = |id, alias| Some(self.child(id, alias));
        if matches!(how, Start::Seq | Start::Iteration | Start::Handler) {
            return child(self.id, Some(site));
        }
        let mut register = self.office.register.lock();
        if how == Start::Root {
            // The caller of `run` becomes its root task. Any other job has been adopted by its own runtime.
            let is_own = self.job.is_some_and(|(_, adopted_at)| adopted_at == site);
            let caller = register.tasks.get_mut(&self.id).filter(|task| task.is_caller && is_own);
            return caller.map_or(Some(Arc::new(Unwatched)), |caller| {
                // It has had turns as the caller, but is only queued as a task.
                (caller.is_caller, caller.has_started) = (false, false);
                None
            });
        }
        let Some((home, line)) = self.surroundings(&register) else { return Some(Arc::new(Unwatched)) };
        let parent = &register.tasks[&self.id];
        let call = parent.constructs.last().copied();
        let own_line = shown(site).or(call.and_then(|call| shown(call.site)));
        let started_in =
            call.filter(|call| call.closure.is_some()).or(parent.started_in).filter(|_| own_line.is_none());
        let line = own_line.or(self.alias.and_then(shown)).unwrap_or(line);
        let task = Live { parent: Some(self.id), started_in, ..Live::new(line, how, home) };
        child(register.add_task(task), None)
    }

    fn stand_in(&self) -> Option<Arc<dyn Hook>> {
        self.spawn(Start::Branch, std::panic::Location::caller())
    }

    fn enter(&self) {
        Seat::enter(self.id, self.alias);
    }

    fn exit(&self) {
        Seat::exit();
    }

    fn begin_turn(&self) -> Option<Box<dyn Any>> {
        self.alias.is_none().then(|| self.office.register.lock().begin_turn(self.id))??;
        Some(Box::new(Turn { office: self.office.clone(), id: self.id }))
    }

    fn end(&self) {
        if self.alias.is_none() {
            let _ended = self.office.register.lock().remove_task(self.id);
        }
    }

    fn job_is_awaited(&self) {
        if let Some((job, _)) = self.job {
            self.office.register.lock().finishes.entry(job).and_modify(|job| job.is_awaited = true);
        }
    }

    fn observes(&self) -> bool {
        true
    }

    fn notice(&self, event: Event<'_>) {
        match event {
            Event::Call { site, .. } => {
                self.calls.fetch_add(1, Relaxed);
                Seat::call(self.id, site);
            }
            Event::Return => {
                self.calls.fetch_sub(1, Relaxed);
                Seat::take_back(self.id, self.alias);
            }
            Event::Lock { lock, sync_kind: SyncKind::Isolation, .. } => {
                _ = insiders(lock).0.lock().insert(self.id, self.id)
            }
            Event::Unlock { lock, .. } => _ = insiders(lock).0.lock().remove(&self.id),
            Event::Enter(construct) => _ = self.edit(|task| task.constructs.push(construct)),
            Event::Leave => _ = self.edit(|task| task.constructs.pop()),
            Event::EnterFinish { finish, site, written_at } => {
                // What polls it may be an executor or a combinator, whose line says nothing.
                let written_at = written_at.and_then(shown).filter(|written| written.file() != site.file());
                let id = self.finish_id(finish, written_at.unwrap_or(site));
                self.edit(|task| task.open.extend(id));
            }
            Event::LeaveFinish { .. } => _ = self.edit(|task| task.open.pop()),
            Event::Wait { key, on, waker, site, made_at } => {
                let Some(on) = self.target(on, site) else { return };
                let mut register = self.office.register.lock();
                let Some(task) = register.tasks.get_mut(&self.id) else { return };
                let is_direct = observe::is_a_tasks_own(waker)
                    && task.waker.get_or_insert_with(|| waker.clone()).will_wake(waker);
                register.add_wait(
                    self.id,
                    key,
                    Wait { on, site, made_at, stopwatch: Stopwatch::default(), is_direct },
                );
            }
            Event::StopWaiting { key } => self.office.register.lock().end_wait(self.id, key),
            Event::Claim { hook_slot, party, is_owed: true } => {
                _ = debt(hook_slot).0.lock().insert(party, self.id)
            }
            Event::Claim { hook_slot, party, is_owed: false } => _ = debt(hook_slot).0.lock().remove(&party),
            Event::SpareWaker(is_kept) => _ = self.edit(|task| task.has_spare_waker = is_kept),
            _ => {}
        }
    }
}

/// A job whose root was never made ends without being told.
impl Drop for Watch {
    fn drop(&mut self) {
        self.end();
    }
}
