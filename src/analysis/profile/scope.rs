//! Where the paths of tasks gather as they end: a job, a finish, or a batch of one task's children.

use super::path::Path;
use super::session::Session;
use crate::primitives::Mutex;
use crate::raw::observe::HookSlot;
use std::sync::{Arc, OnceLock};

/// Its tasks keep it until they end. When the last lets go, its longest path passes to its parent.
pub(super) struct Scope {
    pub(super) session: Arc<Session>,
    pub(super) ends: Mutex<Path>,
    parent: Option<Arc<Scope>>,
    /// The nearest scope around it that is a `Kind::Phase` or a job.
    phase: Option<Arc<Scope>>,
    kind: Kind,
}

pub(super) enum Kind {
    /// Work from outside the pool, with the path on which it began.
    Job(Arc<Job>),
    /// A finish of a job's root task, with the same.
    Phase(Box<Path>),
    Finish,
    /// Stands in for its parent, so that threads do not all count on one cache line. It was made on this lane.
    Batch(u32),
}

pub(super) struct Job {
    pub(super) start: Path,
    /// Its longest path, and when it ended.
    pub(super) end: OnceLock<(Path, u64)>,
}

impl Scope {
    pub(super) fn outermost(session: &Arc<Session>, kind: Kind) -> Arc<Scope> {
        Arc::new(Scope { session: session.clone(), ends: Mutex::default(), parent: None, phase: None, kind })
    }

    pub(super) fn child(self: &Arc<Scope>, kind: Kind) -> Arc<Scope> {
        // A finish may be leaked, and must not keep a batch from its parent for ever.
        let parent = self.whole();
        let phase = matches!(kind, Kind::Finish).then(|| parent.phase.as_ref().unwrap_or(parent).clone());
        let (session, parent) = (self.session.clone(), Some(parent.clone()));
        Arc::new(Scope { session, ends: Mutex::default(), parent, phase, kind })
    }

    /// Itself, unless it is a batch.
    pub(super) fn whole(self: &Arc<Scope>) -> &Arc<Scope> {
        self.parent.as_ref().filter(|_| matches!(self.kind, Kind::Batch(_))).unwrap_or(self)
    }

    #[inline]
    pub(super) fn is_batch_of(&self, lane: u32) -> bool {
        matches!(self.kind, Kind::Batch(own) if own == lane)
    }

    /// Notes that a task has held `lock` alone, for `cost` in `row`.
    ///
    /// The holders of a lock could have come in any order, so none is made to follow the one that happened to be before
    /// it. Whatever the order, their phase lasts at least as long as all their turns together.
    pub(super) fn note_turn(self: &Arc<Scope>, lock: &HookSlot, row: u32, cost: u64) {
        struct Turns;
        let phase = self.whole().phase.as_ref().unwrap_or(self.whole());
        self.session.with_note::<Turns, _>(lock, |turns| {
            match &phase.kind {
                Kind::Job(job) => _ = turns.follow(&job.start),
                Kind::Phase(start) => _ = turns.follow(start),
                Kind::Finish | Kind::Batch(_) => {}
            }
            turns.add(row, cost);
            turns.set_end(None);
            phase.ends.lock().follow(turns);
        });
    }

    fn bequeath(&mut self) -> Option<Arc<Scope>> {
        self.phase = None;
        let parent = self.parent.take()?;
        parent.ends.lock().follow(&self.ends.lock());
        Some(parent)
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        match &self.kind {
            Kind::Job(job) => self.session.end_job(job, &self.ends.lock()),
            _ if self.parent.is_none() => self.session.note_path(&self.ends.lock()),
            _ => {}
        }
        // A loop, since finishes nest to any depth.
        let mut parent = self.bequeath();
        while let Some(mut last) = parent.and_then(Arc::into_inner) {
            parent = last.bequeath();
        }
    }
}
