//! What a finish, promise, phase or lock remembers of the steps that led to it.
//!
//! The construct itself puts each release before the acquire that needs it, so no ordering is needed here.

use super::session::{Session, raise};
use crate::analysis::EdgeKind;
use crate::analysis::log::{Link, NONE};
use crate::primitives::Mutex;
use crate::task::observe::{Beacon, Site};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// The end of a step, with the length of the longest path to it. Without a log the step is `NONE`.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub(super) step: u32,
    pub(super) path: u64,
}

#[derive(Default)]
pub(super) struct Gather {
    path: AtomicU64,
    steps: Mutex<Vec<u32>>,
}

impl Gather {
    pub(super) fn add(&self, mark: Mark) {
        raise(&self.path, mark.path);
        if mark.step != NONE {
            self.steps.lock().push(mark.step);
        }
    }

    /// For the only task that will ask: the longest path, and every step.
    pub(super) fn take(&self) -> (u64, Vec<u32>) {
        (self.path.load(Relaxed), std::mem::take(&mut self.steps.lock()))
    }

    /// For one of many tasks that may ask: a single step that follows all of those here.
    pub(super) fn share(&self, session: &Session, kind: EdgeKind) -> Mark {
        let mut steps = self.steps.lock();
        if steps.len() > 1 {
            let junction = session.write(|pen| {
                let to = pen.begin_step(|_| NONE, NONE, NONE);
                pen.log.links.extend(steps.iter().map(|&from| Link { from, to, kind }));
                to
            });
            *steps = Vec::from_iter(junction);
        }
        Mark { step: steps.first().copied().unwrap_or(NONE), path: self.path.load(Relaxed) }
    }
}

/// A finish, or a whole job. Its tasks keep it until they end.
pub(in crate::analysis) struct Scope {
    /// The line of the finish, or the nearest one that is the user's.
    pub(super) site: Site,
    /// `None` if nothing comes after it.
    pub(super) ends: Option<Gather>,
    parent: Option<Arc<Scope>>,
}

impl Scope {
    pub(in crate::analysis) fn new(site: Site, parent: Option<Arc<Scope>>) -> Arc<Scope> {
        Arc::new(Scope { site, ends: Some(Gather::default()), parent })
    }

    pub(in crate::analysis) fn outermost(site: Site) -> Arc<Scope> {
        Arc::new(Scope { site, ends: None, parent: None })
    }

    /// A finish that was dropped leaves its tasks to the enclosing one.
    fn bequeath(&mut self) -> Option<Arc<Scope>> {
        let parent = self.parent.take()?;
        if let (Some(own), Some(theirs)) = (&self.ends, &parent.ends) {
            let (path, steps) = own.take();
            raise(&theirs.path, path);
            if !steps.is_empty() {
                theirs.steps.lock().extend(steps);
            }
        }
        Some(parent)
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // A loop, since finishes nest to any depth.
        let mut parent = self.bequeath();
        while let Some(mut last) = parent.and_then(Arc::into_inner) {
            parent = last.bequeath();
        }
    }
}

/// A finish as its own task sees it.
pub(super) struct Opening {
    pub(super) scope: Arc<Scope>,
    pub(super) number: u32,
}

pub(super) struct LockHistory {
    pub(super) number: u32,
    /// The last exclusive holder.
    pub(super) writer: Gather,
    /// The other holders since then.
    pub(super) readers: Gather,
}

/// An object may outlive a recording, or take part in several at once.
struct PerSession<T>(Mutex<Vec<(Weak<Session>, Arc<T>)>>);

/// What `session` knows of `beacon`. `make` may write to the log, but must not ask for another note of it.
pub(super) fn note<T: Send + Sync + 'static>(
    beacon: &Beacon,
    session: &Arc<Session>,
    make: impl FnOnce() -> T,
) -> Arc<T> {
    let mut notes = beacon.note(|| PerSession::<T>(Mutex::default())).0.lock();
    if let Some((_, note)) = notes.iter().find(|(owner, _)| owner.as_ptr() == Arc::as_ptr(session)) {
        return note.clone();
    }
    notes.retain(|(owner, _)| owner.strong_count() > 0);
    let note = Arc::new(make());
    notes.reserve_exact(1);
    notes.push((Arc::downgrade(session), note.clone()));
    note
}
