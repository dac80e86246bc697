//! The hook that keeps a task's entry in the register up to date.

use super::Office;
use super::register::{Debt, Id, Live, Register, Target, Wait};
use crate::analysis::users_line;
use crate::raw::observe::{self, Awaited, Event, HookSlot, Site};
use crate::raw::{Hook, HookSet, Start};
use std::any::Any;
use std::fmt::Display;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub(super) struct Watch {
    office: Arc<Office>,
    id: Id,
    /// It is a logical task, whose waits are those of the real task that runs it.
    is_alias: bool,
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
        self.office.register.lock().tasks.entry(self.id).and_modify(|task| task.turns -= 1);
    }
}

/// For a job that a watched task submits to a runtime without diagnostics.
struct Unwatched;

impl Hook for Unwatched {}

pub(in crate::analysis) fn label(text: &dyn Display) {
    let Some(context) = HookSet::current() else { return };
    let is_real = |watch: &&Watch| !watch.is_alias && watch.calls.load(Relaxed) == 0;
    if let Some(watch) = context.hooks::<Watch>().next().filter(is_real) {
        let text = text.to_string();
        watch.edit(|task| task.label = Some(text));
    }
}

fn debt(hook_slot: &HookSlot) -> Arc<Debt> {
    hook_slot.note(Arc::<Debt>::default).clone()
}

impl Watch {
    /// The hook for code that is about to start a job.
    pub(super) fn caller(office: &Arc<Office>, site: Site) -> Arc<dyn Hook> {
        let mut register = office.register.lock();
        let job = register.add_finish(site, None);
        let id = register.add_task(Live { is_caller: true, ..Live::new(site, Start::Root, job) });
        drop(register);
        office.news.notify_all();
        Watch::of(office, id, false)
    }

    fn of(office: &Arc<Office>, id: Id, is_alias: bool) -> Arc<dyn Hook> {
        Arc::new(Watch { office: office.clone(), id, is_alias, calls: AtomicUsize::new(0) })
    }

    fn edit<R>(&self, change: impl FnOnce(&mut Live) -> R) -> Option<R> {
        self.office.register.lock().tasks.get_mut(&self.id).map(change)
    }

    /// The innermost finish, and the nearest line of the user's.
    fn surroundings(&self, register: &Register) -> Option<(Id, Site)> {
        let task = register.tasks.get(&self.id)?;
        let inner = task.open.last().and_then(|&id| Some((id, register.finishes.get(&id)?.site)));
        Some(inner.unwrap_or((task.home, task.site)))
    }

    fn finish_id(&self, finish: &HookSlot, site: Site) -> Option<Id> {
        let opened = finish.note(OnceLock::<Option<Opened>>::new).get_or_init(|| {
            let mut register = self.office.register.lock();
            let (outer, line) = self.surroundings(&register)?;
            let id = register.add_finish(users_line(site, line), Some((self.id, outer)));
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
            Awaited::Slot { .. } | Awaited::Section(_) | Awaited::Call(_) => return None,
        })
    }
}

impl Hook for Watch {
    fn spawn(&self, how: Start, site: Site) -> Option<Arc<dyn Hook>> {
        let child = |id, is_alias| Some(Watch::of(&self.office, id, is_alias));
        if matches!(how, Start::Seq | Start::Iteration | Start::Handler) {
            return if self.is_alias { None } else { child(self.id, true) };
        }
        let mut register = self.office.register.lock();
        if how == Start::Root {
            // The caller of `run` becomes its root task. Any other job has been adopted by its own runtime.
            let caller = register.tasks.get_mut(&self.id).filter(|task| task.is_caller && task.site == site);
            return caller.map_or(Some(Arc::new(Unwatched)), |caller| {
                caller.is_caller = false;
                None
            });
        }
        let Some((home, line)) = self.surroundings(&register) else { return Some(Arc::new(Unwatched)) };
        child(register.add_task(Live::new(users_line(site, line), how, home)), false)
    }

    fn begin_turn(&self) -> Option<Box<dyn Any>> {
        let mut register = (!self.is_alias).then(|| self.office.register.lock())?;
        register.turns += 1;
        let task = register.tasks.get_mut(&self.id)?;
        task.waits.clear();
        (task.turns, task.has_started) = (task.turns + 1, true);
        Some(Box::new(Turn { office: self.office.clone(), id: self.id }))
    }

    fn end(&self) {
        if !self.is_alias {
            let _ended = self.office.register.lock().remove_task(self.id);
        }
    }

    fn observes(&self) -> bool {
        true
    }

    fn notice(&self, event: Event<'_>) {
        match event {
            Event::Call { .. } => _ = self.calls.fetch_add(1, Relaxed),
            Event::Return => _ = self.calls.fetch_sub(1, Relaxed),
            Event::EnterFinish { finish, site } => {
                let id = self.finish_id(finish, site);
                self.edit(|task| task.open.extend(id));
            }
            Event::LeaveFinish { .. } => _ = self.edit(|task| task.open.pop()),
            Event::Wait { key, on, waker, site, .. } => {
                let Some(on) = self.target(on, site) else { return };
                let is_direct = observe::is_a_tasks_own(waker);
                self.edit(|task| {
                    let is_direct =
                        is_direct && task.waker.get_or_insert_with(|| waker.clone()).will_wake(waker);
                    task.waits.insert(key, Wait { on, site, is_direct });
                });
            }
            Event::StopWaiting { key } => _ = self.edit(|task| task.waits.remove(&key)),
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
