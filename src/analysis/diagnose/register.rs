//! The live tasks and finishes of one runtime, and what each task waits for.
//!
//! A task's waits *explain* its suspension if they account for every waker of it that exists. If one is left over,
//! then a timer, a socket or some other foreign future has it, and may yet wake the task.

use crate::primitives::Mutex;
use crate::raw::Start;
use crate::raw::observe::{self, Site, SyncKind};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Waker;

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
}

pub(super) struct Live {
    pub(super) site: Site,
    pub(super) how: Start,
    pub(super) label: Option<String>,
    /// The finish that it belongs to.
    pub(super) home: Id,
    /// The finishes that it is polling, innermost last.
    pub(super) open: Vec<Id>,
    /// It stands for code outside the runtime, which has started no root task.
    pub(super) is_caller: bool,
    pub(super) has_started: bool,
    /// How many turns of it are under way.
    pub(super) turns: usize,
    /// The waits of its latest turn, by key.
    pub(super) waits: BTreeMap<usize, Wait>,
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
    /// Its tasks, the finishes within it, and its future.
    pub(super) holders: usize,
}

pub(super) struct Wait {
    pub(super) on: Target,
    pub(super) site: Site,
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
}

/// Who has claimed to owe a promise, a phase or an actor's attention: a task for each party.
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
            label: None,
            home,
            open: Vec::new(),
            is_caller: false,
            has_started: false,
            turns: 0,
            waits: BTreeMap::new(),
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
        self.tasks.remove(&id).inspect(|task| self.let_go(task.home))
    }

    pub(super) fn add_finish(&mut self, site: Site, owner: Option<(Id, Id)>) -> Id {
        let id = new_id();
        owner.inspect(|&(_, outer)| self.hold(outer));
        self.finishes.insert(id, Finish { site, owner, is_abandoned: false, holders: owner.iter().len() });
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
