//! The live tasks and finishes of one runtime, and what each task waits for.
//!
//! A task's waits *explain* its suspension if they account for every waker of it that exists. If one is left over,
//! then a timer, a socket or some other foreign future has it, and may yet wake the task.

use super::seat::{Seat, Stint};
use crate::primitives::Mutex;
use crate::raw::Start;
use crate::raw::observe::{self, BlockingCall, Construct, Site, SyncKind};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Waker;
use std::time::Duration;

/// Names a task or a finish, of any runtime, for ever.
pub(super) type Id = u64;

pub(super) fn new_id() -> Id {
    static ISSUED: AtomicU64 = AtomicU64::new(0);
    ISSUED.fetch_add(1, Relaxed)
}

#[derive(Default)]
pub(super) struct Register {
    pub(super) tasks: BTreeMap<Id, Live>,
    pub(super) finishes: BTreeMap<Id, Finish>,
    /// Counts the turns of all tasks.
    pub(super) turns: u64,
    pub(super) is_closed: bool,
    /// Only the watcher moves it, so a task never reads a clock.
    clock: Duration,
    /// The key and the task of every wait that another task may end: those that linger, and the indirect ones of a turn
    /// that is under way, since another closure may poll the same branch before this one has ended.
    lingerers: BTreeSet<(usize, Id)>,
}

/// How long something has lasted. The watcher starts it when it first sees it.
#[derive(Clone, Copy, Default)]
pub(super) struct Stopwatch {
    since: Option<Duration>,
    pub(super) is_reported: bool,
}

pub(super) struct Live {
    pub(super) site: Site,
    pub(super) how: Start,
    pub(super) label: Option<String>,
    /// The call that started it, if that has no line of the user's and is known by its closure, as rayon's are.
    pub(super) started_in: Option<Construct>,
    /// The library calls that it is in, innermost last.
    pub(super) constructs: Vec<Construct>,
    /// The task that started it.
    pub(super) parent: Option<Id>,
    /// The finish that it belongs to.
    pub(super) home: Id,
    /// The finishes that it is polling, innermost last.
    pub(super) open: Vec<Id>,
    /// It stands for code outside the runtime, which has started no root task.
    pub(super) is_caller: bool,
    pub(super) has_started: bool,
    /// How many turns of it are under way.
    pub(super) turns: usize,
    /// That of the thread of its latest turn.
    pub(super) seat: Option<Arc<Seat>>,
    /// Since a turn last began or ended.
    pub(super) stopwatch: Stopwatch,
    /// The waits of its latest turn, by key.
    pub(super) waits: BTreeMap<usize, Wait>,
    /// Waits from earlier turns, and from closures that polled a part of it. A combinator such as `FuturesUnordered` or
    /// `par::join` polls only what was woken, so the others are not heard of again. They explain nothing.
    pub(super) lingering: BTreeMap<usize, Wait>,
    /// Its own, once it has waited with that.
    pub(super) waker: Option<Waker>,
    pub(super) has_spare_waker: bool,
}

pub(super) struct Finish {
    pub(super) site: Site,
    /// The task that polls it and the finish around it. `None` for a job.
    pub(super) owner: Option<(Id, Id)>,
    /// Its future is gone, so the finish around it waits for its tasks.
    pub(super) is_abandoned: bool,
    /// It is a job, and somebody has asked for its result.
    pub(super) is_awaited: bool,
    /// Its tasks, the finishes within it, and its future.
    pub(super) holders: usize,
}

pub(super) struct Wait {
    pub(super) on: Target,
    pub(super) site: Site,
    pub(super) made_at: Option<Site>,
    pub(super) stopwatch: Stopwatch,
    /// Whether it left the task's own waker, and not one that a combinator made.
    pub(super) is_direct: bool,
}

pub(super) enum Target {
    Task(Id),
    Branch(Id),
    Finish(Id),
    Cancellation,
    Release(Arc<Debt>, SyncKind),
    Reply(Arc<Debt>),
    Room(Arc<Debt>),
    Mail,
    /// Who holds the slots of a limit, and how many it has.
    Slot(Arc<Debt>, usize),
    /// Who is in the section.
    Section(Arc<Debt>),
    Call(Arc<BlockingCall>),
}

/// Who owes a promise, a phase, an actor's attention, a slot or the end of a section: a task for each party.
#[derive(Default)]
pub(super) struct Debt(pub(super) Mutex<BTreeMap<u64, Id>>);

impl Debt {
    pub(super) fn debtors(&self) -> Vec<Id> {
        self.0.lock().values().copied().collect()
    }
}

impl Live {
    pub(super) fn new(site: Site, how: Start, home: Id) -> Live {
        Live {
            site,
            how,
            label: observe::Name::of_child().text().map(String::from),
            started_in: None,
            constructs: Vec::new(),
            parent: None,
            home,
            open: Vec::new(),
            is_caller: false,
            has_started: false,
            turns: 0,
            seat: None,
            stopwatch: Stopwatch::default(),
            waits: BTreeMap::new(),
            lingering: BTreeMap::new(),
            waker: None,
            has_spare_waker: false,
        }
    }

    /// Its waits for something that will happen.
    pub(super) fn real_waits(&self) -> impl Iterator<Item = &Wait> {
        self.waits.values().filter(|wait| !matches!(wait.on, Target::Cancellation))
    }

    /// Whether it is suspended, and only its waits can wake it.
    pub(super) fn is_explained(&self) -> bool {
        let clones =
            self.waits.values().filter(|wait| wait.is_direct && !matches!(wait.on, Target::Mail)).count();
        let known = 1 + clones + usize::from(self.has_spare_waker);
        self.real_waits().next().is_some()
            && self.waits.values().all(|wait| wait.is_direct)
            && self.waker.as_ref().and_then(observe::wakers_if_suspended) == Some(known)
    }

    pub(super) fn is_woken(&self) -> bool {
        self.waker.as_ref().is_some_and(|waker| observe::wakers_if_suspended(waker).is_none())
    }

    /// Whether it is an actor with no message.
    pub(super) fn is_idle(&self) -> bool {
        !self.waits.is_empty() && self.waits.values().all(|wait| matches!(wait.on, Target::Mail))
    }

    /// `None` unless a thread is in its own code. `id` is its own.
    pub(super) fn with_stint<R>(&self, id: Id, action: impl FnOnce(&mut Stint) -> R) -> Option<R> {
        self.seat.as_ref().filter(|_| self.turns > 0)?.with_stint(id, action)
    }

    fn for_each_stopwatch(&mut self, id: Id, action: impl Fn(&mut Stopwatch)) {
        action(&mut self.stopwatch);
        self.with_stint(id, |stint| action(&mut stint.stopwatch));
        self.waits
            .values_mut()
            .chain(self.lingering.values_mut())
            .for_each(|wait| action(&mut wait.stopwatch));
    }

    /// Whether it is outside code with nothing left to do but await its finish.
    pub(super) fn is_bystander(&self) -> bool {
        let awaits_own = |wait: &Wait| matches!(wait.on, Target::Finish(_)) && self.open.is_empty();
        self.is_caller && self.turns == 0 && self.waits.len() == 1 && self.waits.values().all(awaits_own)
    }
}

impl Register {
    pub(super) fn add_task(&mut self, task: Live) -> Id {
        let id = new_id();
        self.hold(task.home);
        self.tasks.insert(id, task);
        id
    }

    /// The caller drops the task once it has let go of the lock.
    pub(super) fn remove_task(&mut self, id: Id) -> Option<Live> {
        let mut task = self.tasks.remove(&id)?;
        self.let_go(task.home);
        task.lingering.keys().chain(task.waits.keys()).for_each(|&key| _ = self.lingerers.remove(&(key, id)));
        // A task that ends while it waits was a closure that polled a future of its parent's.
        if let Some(parent) =
            task.parent.filter(|parent| self.tasks.get(parent).is_some_and(|it| it.turns > 0))
        {
            let waits =
                std::mem::take(&mut task.lingering).into_iter().chain(std::mem::take(&mut task.waits));
            self.keep_lingering(parent, waits);
        }
        Some(task)
    }

    pub(super) fn begin_turn(&mut self, id: Id) -> Option<()> {
        self.turns += 1;
        let task = self.tasks.get_mut(&id)?;
        (task.turns, task.has_started) = (task.turns + 1, true);
        (task.seat, task.stopwatch) = (Seat::of_this_thread(), Stopwatch::default());
        if !task.waits.is_empty() {
            let waits = std::mem::take(&mut task.waits);
            self.keep_lingering(id, waits.into_iter().filter(|(_, wait)| !wait.is_direct));
        }
        Some(())
    }

    pub(super) fn end_turn(&mut self, id: Id) {
        let Some(task) = self.tasks.get_mut(&id) else { return };
        (task.turns, task.stopwatch) = (task.turns - 1, Stopwatch::default());
        task.waits.keys().for_each(|&key| _ = self.lingerers.remove(&(key, id)));
    }

    fn keep_lingering(&mut self, id: Id, waits: impl Iterator<Item = (usize, Wait)>) {
        let Some(task) = self.tasks.get_mut(&id) else { return };
        for (key, wait) in waits.filter(|(_, wait)| !matches!(wait.on, Target::Mail | Target::Cancellation)) {
            if !task.waits.contains_key(&key) {
                task.lingering.insert(key, wait);
                self.lingerers.insert((key, id));
            }
        }
    }

    pub(super) fn add_wait(&mut self, id: Id, key: usize, wait: Wait) {
        let Some(task) = self.tasks.get_mut(&id) else { return };
        task.lingering.remove(&key);
        _ = if wait.is_direct { self.lingerers.remove(&(key, id)) } else { self.lingerers.insert((key, id)) };
        task.waits.insert(key, wait);
    }

    /// The future may have lingered under another task, or have moved, so no wait under `key` lingers on.
    pub(super) fn end_wait(&mut self, id: Id, key: usize) {
        self.tasks.get_mut(&id).map(|task| task.waits.remove(&key));
        while let Some(&(_, id)) = self.lingerers.range((key, 0)..=(key, Id::MAX)).next() {
            self.lingerers.remove(&(key, id));
            self.tasks.get_mut(&id).map(|task| (task.lingering.remove(&key), task.waits.remove(&key)));
        }
    }

    /// Moves the clock on, and starts the stopwatches that are new.
    pub(super) fn advance(&mut self, passed: Duration) {
        self.clock += passed;
        let now = self.clock;
        for (&id, task) in &mut self.tasks {
            task.for_each_stopwatch(id, |stopwatch| _ = stopwatch.since.get_or_insert(now));
        }
    }

    pub(super) fn read(&self, stopwatch: Stopwatch) -> Duration {
        stopwatch.since.map_or(Duration::ZERO, |since| self.clock - since)
    }

    pub(super) fn mark_reported(&mut self, id: Id) {
        if let Some(task) = self.tasks.get_mut(&id) {
            task.for_each_stopwatch(id, |stopwatch| stopwatch.is_reported |= stopwatch.since.is_some());
        }
    }

    pub(super) fn add_finish(&mut self, site: Site, owner: Option<(Id, Id)>) -> Id {
        let id = new_id();
        owner.inspect(|&(_, outer)| self.hold(outer));
        let holders = owner.iter().len();
        self.finishes.insert(id, Finish { site, owner, is_abandoned: false, is_awaited: false, holders });
        id
    }

    pub(super) fn drop_finish(&mut self, id: Id) {
        self.finishes.entry(id).and_modify(|finish| finish.is_abandoned = true);
        self.let_go(id);
    }

    fn hold(&mut self, finish: Id) {
        self.finishes.entry(finish).and_modify(|finish| finish.holders += 1);
    }

    fn let_go(&mut self, mut id: Id) {
        while let Some(finish) = self.finishes.get_mut(&id) {
            finish.holders -= 1;
            let (0, owner) = (finish.holders, finish.owner) else { return };
            self.finishes.remove(&id);
            let Some((_, outer)) = owner else { return };
            id = outer;
        }
    }

    /// The tasks that each finish waits for directly.
    pub(super) fn members(&self) -> BTreeMap<Id, Vec<Id>> {
        // An outer finish has the lower id, so its own heir is known first.
        let mut heirs: BTreeMap<Id, Id> = BTreeMap::new();
        for (&id, finish) in &self.finishes {
            if let Some((_, outer)) = finish.owner.filter(|_| finish.is_abandoned) {
                heirs.insert(id, heirs.get(&outer).copied().unwrap_or(outer));
            }
        }
        let mut members: BTreeMap<Id, Vec<Id>> = BTreeMap::new();
        for (&id, task) in &self.tasks {
            members.entry(heirs.get(&task.home).copied().unwrap_or(task.home)).or_default().push(id);
        }
        members
    }
}
